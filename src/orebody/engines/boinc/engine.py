"""The BOINC engine: portable tasks go to volunteers, and all else runs on the submitter."""

import functools
import shlex
import threading
from collections.abc import Generator, Iterator, Mapping
from contextlib import closing, contextmanager, suppress
from numbers import Real
from pathlib import Path
from typing import Any

import pyarrow as pa

from orebody._support import progress
from orebody._support.arguments import whole_number
from orebody._support.scratch import Scratch
from orebody._support.wording import listed
from orebody.engines import tasks
from orebody.engines.base import fold
from orebody.engines.boinc import account, templates
from orebody.engines.boinc.ledger import Ledger
from orebody.engines.boinc.project import Bounds, Project
from orebody.engines.boinc.stage import Policy, Stage, cancel
from orebody.engines.boinc.transport import Transport
from orebody.engines.boinc.units import Order
from orebody.engines.boinc.waiting import Patience, wait
from orebody.engines.boinc.work import Work, read_output
from orebody.engines.checkpoint.folder import Checkpoint
from orebody.engines.checkpoint.keys import task_key
from orebody.engines.local.engine import Local, Reader
from orebody.engines.protocol import (
    Combine,
    Dialect,
    JobKind,
    Partition,
    Partitions,
    Query,
    Source,
    Task,
)
from orebody.errors import EngineError, UsageError
from orebody.files.read.inputs import PathLike

_HOUR, _DAY = 3600, 86400
_VOLUNTEER_TASK_BYTES = 256 << 20
_WORKER_BYTES = 512 << 20
"""The worker itself: in memory as it compiles, and on disk as it unpacks."""


class Boinc:
    """Mines on the volunteers of the BOINC project at `url`.

    The account key is read from `key_file`, or else from `$OREBODY_BOINC_KEY`. With a `checkpoint`
    folder, a job that is interrupted goes on at the project, and the same call picks it up again;
    without one, interrupting it aborts its batch. `memory`, `threads`, `partitions` and `log` are
    the submitter's, as for `Local`. Plans cut their work for `slots` volunteers.

    A unit needs `replicas` outputs that agree, and is submitted at most `attempts` times. The rest
    are seconds: a volunteer has `deadline` for a unit; the project is asked at least every `poll`;
    a batch that stands still is reported every `stall`, and ends the call after `timeout`.
    """

    in_process = False
    dialect: Dialect = Local.dialect

    def __init__(
        self,
        url: str | None,
        checkpoint: PathLike | None = None,
        *,
        key_file: PathLike | None = None,
        memory: str | int | None = None,
        threads: int | None = None,
        partitions: int | None = None,
        log: PathLike | None = None,
        slots: int = 16,
        replicas: int = templates.REPLICAS,
        attempts: int = 3,
        deadline: float = 3 * _DAY,
        poll: float = 60,
        stall: float = _HOUR,
        timeout: float = 7 * _DAY,
    ) -> None:
        _require_seconds(deadline=deadline, poll=poll, stall=stall, timeout=timeout)
        self.url = None if url is None else account.project_url(url)
        self._key_file = key_file
        self._local = Local(memory, threads, partitions, checkpoint, log)
        self.limit, self.usable = self._local.limit, self._local.usable
        self.memory, self.partitions = self._local.memory, self._local.partitions
        self.task_memory = min(self._local.task_memory, _VOLUNTEER_TASK_BYTES)
        self.slots = whole_number(slots, "slots")
        self._output_bytes = min(self.memory // 2, templates.MAX_OUTPUT_BYTES)
        files = templates.MAX_PIECES * templates.PIECE_BYTES + self._output_bytes
        bounds = Bounds(
            delay_bound=max(1, round(deadline)),
            rsc_memory_bound=_WORKER_BYTES + self.task_memory,
            rsc_disk_bound=_WORKER_BYTES + templates.file_bytes(files),
        )
        self._policy = Policy(
            whole_number(replicas, "replicas"), whole_number(attempts, "attempts"), bounds
        )
        self._patience = Patience(poll, stall, timeout)
        self._checkpoint = None if checkpoint is None else Path(checkpoint).expanduser().absolute()
        self._mining = list[None]()
        self._one_stage = threading.RLock()

    def __repr__(self) -> str:
        return f"Boinc({self.url!r}, checkpoint={self._checkpoint and str(self._checkpoint)!r})"

    @property
    def driver(self) -> Local:
        return self._local.driver

    @contextmanager
    def job(
        self, kind: JobKind, options: Mapping[str, Any], source: Source | None = None
    ) -> Iterator[None]:
        # Within mining, a query is the reading and filtering of its input, on the submitter.
        if kind.why_not_portable and not self._mining:
            raise UsageError(
                f"BOINC cannot run {kind.name}: {kind.why_not_portable}.\n"
                "Use the local or the Spark engine."
            )
        self._credentials()
        # Work that is cut another way is other units, which would all be submitted again.
        layout = {"engine": "Boinc", "slots": self.slots}
        self._mining.append(None)
        try:
            with self._local.job(kind, {**options, **layout}, source):
                yield
        finally:
            self._mining.pop()

    def load(self, source: Source) -> Partitions:
        return self._local.load(source)

    def map(self, task: Task, parts: Partitions) -> Partitions:
        if not tasks.definition(task.name).portable:
            return self._local.map(task, parts)
        readers = functools.cache(lambda: self._run_stage(task, parts))
        return self._local.adopt(readers, task_key(self._local.key_of(parts), task))

    def shuffle(self, parts: Partitions, key: str, groups: int) -> Partitions:
        return self._local.shuffle(parts, key, groups)

    def cache(self, parts: Partitions) -> Partitions:
        return self._local.cache(parts)

    def collect(self, parts: Partitions) -> Generator[Partition, None, None]:
        return self._local.collect(parts)

    def reduce(self, task: Task, parts: Partitions, combine: Combine) -> pa.Table | None:
        return fold((part.table for part in self.collect(self.map(task, parts))), combine)

    def sql(self, query: Query) -> Partitions:
        """A query whose rows are the input of mining. `job` refuses any other."""
        return self._local.sql(query)

    def cancel(self) -> list[int]:
        """Abort the checkpoint's batches, and return their ids. Finished units are kept."""
        if self._checkpoint is not None:
            Checkpoint(self._checkpoint).job()  # Refuses a folder that is no checkpoint.
        with self._connect() as project, self._ledger.locked():
            return self._abort_batches(project)

    def _abort_batches(self, project: Project) -> list[int]:
        stages = self._ledger.stages()
        return [batch for record in stages for batch in cancel(record, self._ledger, project)]

    @functools.cached_property
    def _ledger(self) -> Ledger:
        if self._checkpoint is not None:
            return Ledger(self._checkpoint)
        self._scratch = Scratch()
        return Ledger(self._scratch.path)

    def _credentials(self) -> tuple[str, str]:
        if self.url is None:
            raise UsageError("BOINC needs a project.\nGive its URL with --master.")
        return self.url, account.read_key(self._key_file)

    @contextmanager
    def _connect(self) -> Iterator[Project]:
        with closing(Transport(*self._credentials())) as transport:
            yield Project(transport)

    def _run_stage(self, task: Task, parts: Partitions) -> list[Reader]:
        with self._one_stage, self._ledger.locked(), self._connect() as project:
            work = Work(self._ledger, Order(task, self._output_bytes), self.collect(parts))
            if work.units:
                # Stages run in turn, so a batch that is still open as a new stage begins is of
                # work that was cut another way, as by another version. Nobody will fetch it.
                if not self._ledger.stage(work.id) and (unwanted := self._abort_batches(project)):
                    progress.note(f"Aborted batch {listed(unwanted)}, which this run cannot use.")
                stage = Stage(work, self._ledger, project, self._policy)
                try:
                    wait(stage, project, self._patience)
                except BaseException:
                    self._leave(stage, project)
                    raise
                work.remove_inputs()
        return [functools.partial(read_output, self._ledger, unit) for unit in work.units.values()]

    def _leave(self, stage: Stage, project: Project) -> None:
        """Batches run on only if a checkpoint can come back for them."""
        batches = ", ".join(str(batch.id) for batch in stage.record.open if batch.id)
        if batches and self._checkpoint:
            progress.note(
                f"BOINC batch {batches} goes on. Run the same job to pick it up, or abort it: "
                f"orebody boinc cancel {shlex.quote(str(self._checkpoint))} --master {self.url}"
            )
        elif batches:
            with suppress(EngineError):
                cancel(stage.record, self._ledger, project)


def _require_seconds(**settings: float) -> None:
    for name, value in settings.items():
        if not (isinstance(value, Real) and 0 < settings[name] < 2**31):
            raise UsageError(f"{name} must be a number of seconds above 0, not {value!r}.")
