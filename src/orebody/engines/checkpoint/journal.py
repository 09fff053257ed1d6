"""The journal: the jobs, stages and units that an engine runs, in the log and the checkpoint."""

import re
import threading
import time
from collections.abc import Callable, Iterable, Iterator, Mapping
from contextlib import ExitStack, contextmanager, nullcontext
from pathlib import Path
from typing import TYPE_CHECKING, Any

import pyarrow as pa

from orebody._support import progress
from orebody.engines import code
from orebody.engines.checkpoint import events
from orebody.engines.checkpoint.keys import derived_key
from orebody.engines.checkpoint.saved_units import UnitFile
from orebody.engines.protocol import JobKind, Partition, Position, Source
from orebody.files.places import local_path
from orebody.files.read.inputs import PathLike

if TYPE_CHECKING:
    from orebody.engines.checkpoint.folder import Checkpoint


class Journal:
    """`layout` holds the engine's settings that decide how data is cut."""

    def __init__(
        self, checkpoint: PathLike | None, log: PathLike | None, layout: Mapping[str, Any]
    ) -> None:
        self.checkpoint: Checkpoint | None = None
        if checkpoint is not None:
            from orebody.engines.checkpoint import folder as folders

            self.checkpoint = folders.Checkpoint(local_path(checkpoint, "A checkpoint"))
        self._log = None if log is None else events.Log(local_path(log, "The log"))
        self._layout = layout
        self._lock = threading.RLock()
        self._claim: dict[str, Any] | None = None
        self._jobs = self._users = 0
        self._held = ExitStack()

    @property
    def enabled(self) -> bool:
        return self.checkpoint is not None or self._log is not None

    @property
    def claimed(self) -> "Checkpoint | None":
        """The checkpoint, once a job that can resume has taken it."""
        return self.checkpoint if self._claim else None

    @contextmanager
    def job(
        self, kind: JobKind, options: Mapping[str, Any], source: Source | None
    ) -> Iterator[None]:
        if not self.enabled:
            yield
            return
        with ExitStack() as stack:
            with self._lock:
                outermost = not self._jobs
                if outermost and self.checkpoint and kind.resumable and source is not None:
                    # The options win, since an engine that wraps this one names itself there.
                    settings = {**options, **self._layout, **options}
                    claim = {"kind": kind.name, "options": settings, "input": source.fingerprint()}
                    self.checkpoint.acquire(claim)
                    stack.callback(self.checkpoint.release)
                    self._claim = claim
                    self.checkpoint.explain_redoing()
                elif outermost and self.checkpoint and not kind.resumable:
                    progress.note(f"{kind.name.capitalize()} are not checkpointed.")
                stack.enter_context(self.open())
                self._jobs += 1
                stack.callback(self._leave_job)
            if outermost:
                details = {"options": dict(options), "version": code.release()}
                stack.enter_context(self.span("job", {"kind": kind.name}, **details))
            yield

    @contextmanager
    def open(self) -> Iterator[None]:
        """Hold the checkpoint and copy messages to the log. A lazy result does so after its job."""
        with self._lock:
            if not self._users and self.checkpoint and self._claim:
                self.checkpoint.acquire(self._claim)
                self._held.callback(self.checkpoint.release)
            self._users += 1
        try:
            with progress.copying(self._log) if self._log else nullcontext():
                yield
        finally:
            with self._lock:
                self._users -= 1
                if not self._users:
                    self._held.close()

    @contextmanager
    def span(self, what: str, identity: Mapping[str, Any], **details: Any) -> Iterator[None]:
        """Record that a job, stage or unit starts, and how it ends."""
        self.record(what, **identity, state="running", **details)
        started = time.perf_counter()
        ending: dict[str, Any] = {"state": "stopped"}
        try:
            yield
            ending = {"state": "done"}
        except Exception as error:
            ending = {"state": "failed", "error": str(error)}
            raise
        finally:
            self.record(what, **identity, **ending, seconds=round(time.perf_counter() - started, 4))

    def record(self, what: str, /, **fields: Any) -> None:
        if self._log:
            self._log.event(what, fields)
        if self.checkpoint and self._claim and self._users:
            with self.checkpoint.writing():
                events.append(self.checkpoint.history, what, fields)

    def source_key(self, source: Source) -> str | None:
        if self.checkpoint is None:
            return None
        return derived_key(source.fingerprint(), "load", self._layout)

    def _leave_job(self) -> None:
        with self._lock:
            self._jobs -= 1


@contextmanager
def journaled(
    journal: Journal, name: str, key: str | None, units: int | None
) -> Iterator["StageJournal"]:
    """Bracket the computing of the collection `key`, from at least `units` pieces."""
    with journal.open():
        stage = StageJournal(journal, name, key)
        with journal.span("stage", stage.identity, units=units):
            yield stage


class StageJournal:
    """The units of one collection. Without a checkpoint or a key, they are only logged."""

    def __init__(self, journal: Journal, name: str, key: str | None) -> None:
        self._journal, checkpoint = journal, journal.claimed
        self.identity = {"stage": name, "key": key}
        self._folder = checkpoint.stages / key if checkpoint and key else None
        self._writing = checkpoint.writing if checkpoint else nullcontext
        if self._folder:
            with self._writing():
                self._folder.mkdir(parents=True, exist_ok=True)

    def finished(self, position: Position) -> bool:
        return self._folder is not None and unit_file(self._folder, _label(position)).intact()

    def all_finished(self) -> list[Position]:
        names = [path.stem for path in self._folder.glob("*.unit")] if self._folder else []
        return list(filter(self.finished, filter(None, map(position_of, names))))

    def keep(self, position: Position, outputs: Iterable[Partition], seconds: float) -> None:
        """Keep the outputs of a unit that ran elsewhere."""
        if self._folder:
            self._guarded(unit_file(self._folder, _label(position)).write, outputs)
        self._journal.record(
            "unit", **self._unit(position), state="done", seconds=round(seconds, 4)
        )

    def replay(self, position: Position) -> Iterator[Partition]:
        """The outputs of a `finished` unit."""
        assert self._folder is not None
        self._journal.record("unit", **self._unit(position), state="reused")
        return unit_file(self._folder, _label(position)).read()

    def run(self, position: Position, outputs: Iterable[Partition]) -> Iterator[Partition]:
        """Pass a unit's outputs on as they come, and keep them if it ran to its end."""
        with ExitStack() as stack:
            stack.enter_context(self._journal.span("unit", self._unit(position)))
            writer = None
            if self._folder:
                with self._writing():
                    writer = unit_file(self._folder, _label(position)).writer()
                stack.callback(self._guarded, writer.close)
            for part in outputs:
                if writer:
                    self._guarded(writer.add, part)
                yield part
            if writer:
                self._guarded(writer.commit)

    def inputs(self, split: int) -> list[Position] | None:
        """The positions that a split held, if it was once read to its end."""
        if self._folder and (file := UnitFile(self._folder / f"{split}.split")).intact():
            return [part.position for part in file.read()]
        return None

    def note_inputs(self, split: int, positions: Iterable[Position]) -> None:
        if self._folder:
            marks = (Partition(position, pa.schema([]).empty_table()) for position in positions)
            self._guarded(UnitFile(self._folder / f"{split}.split").write, marks)

    def _unit(self, position: Position) -> dict[str, str | None]:
        return {**self.identity, "unit": _label(position)}

    def _guarded(self, write: Callable[..., None], *arguments: object) -> None:
        with self._writing():
            write(*arguments)


def _label(position: Position) -> str:
    return ".".join(map(str, position))


def position_of(unit: str) -> Position | None:
    """The inverse of `_label`."""
    return tuple(map(int, unit.split("."))) if re.fullmatch(r"[0-9]+(\.[0-9]+)*", unit) else None


def unit_file(stage_folder: Path, unit: str) -> UnitFile:
    return UnitFile(stage_folder / f"{unit}.unit")
