"""One run of a command: its engine, its messages, and the way out for its result."""

import sys
from collections.abc import Iterator, Sequence
from contextlib import AbstractContextManager, contextmanager, suppress
from dataclasses import dataclass
from itertools import chain
from typing import TYPE_CHECKING

from orebody._support import progress
from orebody._support.wording import counted, listed, printable
from orebody.cli.console import Console
from orebody.cli.options import Running
from orebody.errors import InputError, UsageError
from orebody.files.places import is_file, is_same_file, local_path, locate, real_place
from orebody.files.write.atomic import check_output, is_stream, write_errors

if TYPE_CHECKING:
    from orebody.engines.protocol import Engine
    from orebody.tables.result import Result

_BYTES_PER_WRITER = 64 << 20
_STANDARD_OUTPUT = "-"


@dataclass
class Session:
    engine: "Engine"
    console: Console
    source: str
    """What is read, as a workbook or a report says it."""
    outcome: str = "Done"

    def deliver(
        self, result: "Result", output: str | None, noun: str = "row", terminal_rows: int = 20
    ) -> None:
        """Write the result to a file, show its start on a terminal, or send it down a pipe."""
        if output and output != _STANDARD_OUTPUT:
            result._source = self.source
            self.outcome = f"Wrote {counted(result.write(output), noun)} to {output}"
            return
        with write_errors("standard output"):
            if sys.stdout.isatty() and not output:
                size = result._size()
                text, rows = result.to_text(terminal_rows), size.rows if size else len(result)
                self.console.stop_bar()
                print(text.encode(sys.stdout.encoding, "replace").decode(sys.stdout.encoding))
                if rows > terminal_rows:
                    progress.note("For every row, add -o FILE or send the output down a pipe.")
            else:
                from orebody.files.write.output import Format, write_stream

                rows = write_stream(sys.stdout.buffer, result._outgoing(), Format(".csv"))
            sys.stdout.flush()
        self.outcome = counted(rows, noun)

    def deliver_extra(self, result: "Result", output: str, noun: str = "row") -> None:
        """Deliver a result beside the main one, which keeps the closing summary."""
        outcome = self.outcome
        self.deliver(result, output, noun)
        progress.note(f"{self.outcome}.")
        self.outcome = outcome


@contextmanager
def session(
    running: Running,
    inputs: Sequence[str | None],
    outputs: Sequence[str | None] = (),
    pages: Sequence[str | None] = (),
    where: Sequence[str] = (),
) -> Iterator[Session]:
    """Check the paths before any work, and close with a summary if all goes well.

    `outputs` will hold tables, and `pages` anything else, such as a report or a plot.
    `where` has the conditions on the input's rows, for a workbook or a report to say.
    """
    with Console(running.quiet) as console, progress.listening(console):
        read = [locate(path) for path in inputs if path]
        _check_paths(read, outputs, pages, running.log)
        source = " where ".join([printable(listed(read, 3)), *where])
        run = Session(running.make_engine(), console, source)
        _limit_writers(running)
        try:
            with _making_room_to_compile(running):
                yield run
        finally:
            getattr(run.engine, "_stop", lambda: None)()  # no result outlives a command
        console.stop_bar()
        console.summarize(run.outcome)


def check_report(report: str | None, title: str | None) -> None:
    """Refuse now, and not after the work, a report that cannot be written."""
    if report:
        from orebody.report.page import check_page

        check_page(report)
    elif title is not None:
        raise UsageError("--title is the heading of a report.\nAdd --report OUT.html.")


def _limit_writers(running: Running) -> None:
    """Arrow's number of threads holds for the whole process, so only a command may change it."""
    import pyarrow

    from orebody.engines.machine import cores
    from orebody.engines.memory import divide

    # The writers use that many threads, and each holds a few batches.
    fitting = max(2, divide(running.memory).usable // _BYTES_PER_WRITER)
    pyarrow.set_cpu_count(min(running.threads or cores(), fitting))


def _making_room_to_compile(running: Running) -> AbstractContextManager[None]:
    """A job does so too, but a command may need kernels before and after its job."""
    from orebody.engines.memory import CompilerRoom

    return progress.copying(CompilerRoom(None if running.engine == "spark" else running.memory))


def _check_paths(
    inputs: Sequence[str],
    outputs: Sequence[str | None],
    pages: Sequence[str | None],
    log: str | None,
) -> None:
    from orebody.files.read.paths import expand
    from orebody.files.write.output import check_format

    if _STANDARD_OUTPUT in pages or outputs.count(_STANDARD_OUTPUT) > 1:
        raise UsageError(
            "Only one table can go to standard output, as -.\nGive any other output a file's name."
        )
    tables = [path for path in outputs if path and path != _STANDARD_OUTPUT]
    written = [*tables, *filter(None, pages)]
    for path in tables:
        check_format(path)
    for path in written:
        check_output(path)
    if log:  # It is appended to, and so it need not be replaceable.
        written.append(str(local_path(log, "The log")))
    files = [place for place in written if not is_stream(place)]
    if len(set(map(real_place, files))) < len(files):
        raise UsageError("Two outputs have the same name.\nGive each its own.")
    for place in files:
        with suppress(InputError):  # The reader explains an input that is missing.
            read = chain.from_iterable(map(expand, inputs)) if is_file(place) else ()
            if any(is_same_file(place, each) for each in read):
                raise UsageError(f"{place} is also an input.\nGive the output another name.")
