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
from orebody.engines.base import fold, names_for_users
from orebody.engines.boinc import account, templates
from orebody.engines.boinc.ledger import Ledger, StageRecord
from orebody.engines.boinc.project import JobLimits, Project
from orebody.engines.boinc.submission import Policy, Submission, cancel
from orebody.engines.boinc.transport import Transport
from orebody.engines.boinc.unit_files import TaskFile
from orebody.engines.boinc.workload import Workload, read_output
from orebody.engines.checkpoint.folder import Checkpoint
from orebody.engines.local.engine import Local, Reader, computed_elsewhere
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
from orebody.files.places import local_path
from orebody.files.read.inputs import PathLike

_HOUR, _DAY = 3600, 86400
_VOLUNTEER_TASK_BYTES = 256 << 20
_WORKER_BYTES = 512 << 20
"""The worker itself: in memory as it compiles, and on disk as it unpacks."""


class Boinc:
    """Mines on the volunteers of a BOINC project, which must have Orebody's kit installed.

    Pass it as `engine` to `frequent_itemsets` or `association_rules`. It connects to nothing until
    then. Times are in seconds.

    Args:
        url: The project's address, as volunteers attach to it.
        checkpoint: A folder. With one, an interrupted job goes on at the project, and the same call
            picks it up again. Without one, interrupting a job aborts its batch.
        key_file: A file that holds the account key. By default the key is `$OREBODY_BOINC_KEY`.
        memory: This machine's limit, as for `Local`. So are `threads`, `partitions` and `log`.
        slots: How many volunteers to cut the work for.
        replicas: How many volunteers must return the same output for a unit.
        attempts: How often a unit that fails is submitted.
        deadline: A volunteer's time for a unit, after which BOINC asks another.
        poll: The longest pause between two queries to the project.
        stall: How long a batch may stand still before a warning.
        timeout: How long it may stand still before the call ends.

    >>> import orebody as ob
    >>> ob.Boinc("https://example.org/project", key_file="boinc.key", replicas=3)
    Boinc('https://example.org/project/', checkpoint=None)
    """

    shares_memory = False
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
        # Absolute paths let the printed `boinc cancel` command run from any folder.
        self._key_file = None if key_file is None else local_path(key_file, "The key file")
        self._local = Local(memory, threads, partitions, checkpoint, log)
        self.limit = self._local.limit
        self.memory, self.partitions = self._local.memory, self._local.partitions
        self.task_memory = min(self._local.task_memory, _VOLUNTEER_TASK_BYTES)
        self.slots = whole_number(slots, "slots")
        self._output_bytes = min(self.memory // 2, templates.MAX_OUTPUT_BYTES)
        files = templates.MAX_PIECES * templates.PIECE_BYTES + self._output_bytes
        limits = JobLimits(
            delay_bound=max(1, round(deadline)),
            rsc_memory_bound=_WORKER_BYTES + self.task_memory,
            rsc_disk_bound=_WORKER_BYTES + templates.file_bytes(files),
        )
        replicas, attempts = whole_number(replicas, "replicas"), whole_number(attempts, "attempts")
        self._policy = Policy(replicas, attempts, limits, poll, stall, timeout)
        self._checkpoint = None if checkpoint is None else Path(checkpoint).expanduser().absolute()
        self._jobs = list[JobKind]()
        self._one_stage = threading.RLock()

    def __repr__(self) -> str:
        return f"Boinc({self.url!r}, checkpoint={self._checkpoint and str(self._checkpoint)!r})"

    def __dir__(self) -> list[str]:
        return names_for_users(self)

    @property
    def driver(self) -> Local:
        return self._local.driver

    @contextmanager
    def job(
        self, kind: JobKind, options: Mapping[str, Any], source: Source | None = None
    ) -> Iterator[None]:
        # A query inside a mining job only reads and filters its input, on the submitter.
        if kind.why_not_portable and not self._jobs:
            raise UsageError(
                f"BOINC cannot run {kind.name}: {kind.why_not_portable}.\n"
                "Use the local or the Spark engine."
            )
        self._credentials()
        # Another number of slots would cut other units, so a checkpoint must refuse it.
        layout = {"engine": "Boinc", "slots": self.slots}
        self._jobs.append(kind)
        try:
            with self._local.job(kind, {**options, **layout}, source):
                yield
        finally:
            self._jobs.pop()

    def load(self, source: Source) -> Partitions:
        return self._local.load(source)

    def map(self, task: Task, parts: Partitions) -> Partitions:
        if not tasks.definition(task.name).portable:
            return self._local.map(task, parts)
        readers = functools.cache(lambda: self._run_stage(task, parts))
        return computed_elsewhere(task, parts, readers)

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
        """Abort the batches of a stopped job, and return their ids. Finished units are kept.

        >>> import orebody as ob
        >>> engine = ob.Boinc("https://example.org/project/", checkpoint="job/")
        >>> engine.cancel()  # doctest: +SKIP
        [17]
        """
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
            work = Workload(self._ledger, TaskFile(task, self._output_bytes), self.collect(parts))
            if work.units:
                # Stages run in turn. A batch that is open as a new stage begins was left by another
                # version of Orebody, and nobody will fetch its outputs.
                if not self._ledger.stage(work.id) and (unwanted := self._abort_batches(project)):
                    progress.note(f"Aborted batch {listed(unwanted)}, which this run cannot use.")
                submission = Submission(work, self._ledger, project, self._policy)
                try:
                    submission.wait()
                except BaseException:
                    self._leave(submission.record, project)
                    raise
                work.remove_inputs()
        return [functools.partial(read_output, self._ledger, unit) for unit in work.units.values()]

    def _leave(self, record: StageRecord, project: Project) -> None:
        """Leave open batches running if a checkpoint can resume them, or else abort them."""
        batches = ", ".join(str(batch.id) for batch in record.open if batch.id)
        if batches and self._checkpoint:
            command = ["orebody", "boinc", "cancel", str(self._checkpoint), "--master", project.url]
            if self._key_file:
                command += ["--key-file", str(self._key_file)]
            progress.note(
                f"BOINC batch {batches} goes on. Run the same job to pick it up, or abort it: "
                + shlex.join(command)
            )
        elif batches:
            with suppress(EngineError):
                cancel(record, self._ledger, project)


def _require_seconds(**settings: float) -> None:
    for name, value in settings.items():
        if not (isinstance(value, Real) and 0 < settings[name] < 2**31):
            raise UsageError(f"{name} must be a number of seconds above 0, not {value!r}.")
