"""Runs one stage on BOINC: submits its units, waits, fetches outputs, and sends failures again.

Every step may be cut off and repeated. A batch is written down before the project hears of it,
and only jobs that the project does not list are submitted, so nothing is sent twice.
"""

import secrets
import time
from collections import Counter
from datetime import timedelta
from typing import NamedTuple

from orebody._support import progress
from orebody._support.wording import counted
from orebody.engines.boinc import templates
from orebody.engines.boinc.envelope import UnitFileError
from orebody.engines.boinc.ledger import Ledger, OpenBatch, StageRecord, UnitRecord, UnitState
from orebody.engines.boinc.project import (
    REQUEST_BYTES,
    BatchState,
    JobLimits,
    Project,
    RemoteBatch,
    RemoteJob,
    job_xml,
)
from orebody.engines.boinc.transport import OutageError, RejectedError
from orebody.engines.boinc.workload import Workload
from orebody.errors import CheckpointError, EngineError, OrebodyError

_DOWNLOAD_TRIES = 5


class Policy(NamedTuple):
    """The settings that `Boinc` documents."""

    replicas: int
    attempts: int
    limits: JobLimits
    poll: float
    stall: float
    timeout: float


class Submission:
    """A workload on its way through a project. It takes up where its record left off."""

    def __init__(self, work: Workload, ledger: Ledger, project: Project, policy: Policy) -> None:
        self._work, self._ledger, self._project, self._policy = work, ledger, project, policy
        now, fresh = time.time(), [UnitRecord(name) for name in work.units]
        self.record = ledger.stage(work.id) or StageRecord(
            work.id, work.definition.stage, project.url, now, now, fresh
        )
        _check_project(self.record, project)
        self.record.url = project.url
        self._units = {unit.name: unit for unit in self.record.units}
        self._failures, self._bad_downloads = Counter[str](), Counter[str]()
        self._saved = ""
        self._reconcile()

    def _reconcile(self) -> None:
        """Correct the record: a unit is done only if its output is on disk."""
        for batch in self.record.open:
            batch.jobs = {job: u for job, u in batch.jobs.items() if self._work.units[u].pieces}
        sent = self._in_batches()
        for name, unit in self._units.items():
            if not self._work.units[name].pieces:
                self._move(unit, "done")
            elif name not in sent:
                self._move(unit, "waiting")

    def _in_batches(self) -> set[str]:
        return {unit for batch in self.record.open for unit in batch.jobs.values()}

    def _states(self) -> Counter[UnitState]:
        return Counter(unit.state for unit in self.record.units)

    def wait(self) -> None:
        """Return once every unit is done, which may take days. Outages are waited out."""
        record, policy, began, reported = self.record, self._policy, time.time(), 0.0
        outage: OutageError | None = None
        while True:
            try:
                self._step()
                outage = None
            except OutageError as error:
                if not self._project.has_answered:  # A wrong address is likelier than an outage.
                    raise
                if outage is None:
                    progress.warn(f"{error}\nTrying again.")
                outage = error
            done = self._states()["done"]
            progress.advance(record.stage, done, len(record.units))
            if done == len(record.units) and not record.open:
                return
            now = time.time()
            quiet = now - max(record.changed, began)
            if quiet > policy.timeout:
                raise EngineError(self._stall_report(outage))
            if now - max(record.changed, reported) > policy.stall:
                progress.warn(self._stall_report(outage))
                reported = now
            # Ask often while things move, and seldom when they do not.
            time.sleep(min(policy.poll, max(1, quiet / 10)))

    def _stall_report(self, outage: OutageError | None) -> str:
        states = self._states()
        batches = ", ".join(str(batch.id or batch.name) for batch in self.record.open)
        quiet = timedelta(seconds=round(time.time() - self.record.changed))
        if outage is not None:
            cause = str(outage)
        elif states["running"]:
            cause = "Volunteers hold the running units; BOINC sends them to others at the deadline."
        else:
            cause = (
                "Check that the project's daemons run and that enough volunteers are attached: "
                "each replica needs a different one, and a disagreement needs one more."
            )
        return (
            f"BOINC batch {batches} has stalled for {quiet}, with {states['queued']:,} units "
            f"queued, {states['running']:,} running and {states['done']:,} done.\n{cause}"
        )

    def _step(self) -> None:
        """Do all that can be done without waiting."""
        try:
            self._plan_batches()
            for batch in list(self.record.open):
                self._advance(batch)
        finally:
            self._save()

    def _save(self) -> None:
        if self._saved != repr(self.record):
            self._ledger.save(self.record)
            self._saved = repr(self.record)

    def _move(self, unit: UnitRecord, state: UnitState) -> None:
        if unit.state != state:
            unit.state, self.record.changed = state, time.time()

    def _plan_batches(self) -> None:
        """One batch for all the units that lack one, unless that would overflow a request."""
        sent, room = self._in_batches(), 0
        for name, unit in self._units.items():
            if unit.state == "done" or name in sent:
                continue
            batch_name = f"{templates.APP}_{secrets.token_hex(8)}"
            size = len(self._job_xml(f"{batch_name}_{len(self._units)}", name))
            if size > room:
                self.record.open.append(OpenBatch(batch_name, {}))
                room = REQUEST_BYTES
            batch = self.record.open[-1]
            batch.jobs[f"{batch.name}_{len(batch.jobs)}"] = name
            room -= size
        self._save()

    def _job_xml(self, job: str, unit: str) -> str:
        task, partition = self._work.task_pieces, self._work.units[unit].pieces
        names = [piece.name for piece in task], [piece.name for piece in partition]
        return job_xml(job, *names, self._policy.replicas)

    def _advance(self, batch: OpenBatch) -> None:
        """Create the batch, submit its jobs, collect them or retire it: whichever comes next."""
        found = self._project.find_batch(batch.name, batch.id)
        if batch.id is None:
            found = found or RemoteBatch(self._project.create_batch(batch.name), BatchState.NEW, {})
            batch.id = found.id
            self.record.batches.append(found.id)
            for name in batch.jobs.values():
                self._units[name].batch = found.id
                self._units[name].attempts += 1
            self._save()
        if found and found.state == BatchState.NEW and batch.jobs.keys() - found.jobs.keys():
            self._submit(batch, found)
            return
        for name in list(batch.jobs):
            job = found.jobs.get(name) if found else None
            if found and found.state >= BatchState.ABORTED and not (job and job.result):
                raise self._give_up(
                    EngineError(
                        f"Batch {found.id} was aborted or retired on the project.\n"
                        "Run the job again to send its unfinished units anew."
                    )
                )
            self._follow(batch, name, job)
        if not batch.jobs:
            if found:
                self._project.retire(found.id)
            self.record.open.remove(batch)

    def _submit(self, batch: OpenBatch, found: RemoteBatch) -> None:
        jobs = {job: unit for job, unit in batch.jobs.items() if job not in found.jobs}
        pieces = [piece for unit in jobs.values() for piece in self._work.units[unit].pieces]
        self._project.upload(list(dict.fromkeys([*self._work.task_pieces, *pieces])))
        try:
            described = (self._job_xml(job, unit) for job, unit in jobs.items())
            self._project.submit(found.id, described, self._policy.limits)
        except RejectedError:
            # The request of a submitter that was killed may have got there first.
            again = self._project.find_batch(batch.name, batch.id)
            if again is None or again.jobs.keys() == found.jobs.keys():
                raise
        for unit in jobs.values():
            self._move(self._units[unit], "queued")
        sent = counted(len(jobs), "unit")
        progress.note(f"{self.record.stage}: sent {sent} as BOINC batch {found.id}.")
        progress.event("batch", stage=self.record.stage, batch=found.id, units=len(jobs))

    def _follow(self, batch: OpenBatch, name: str, job: RemoteJob | None) -> None:
        """Update a unit from its job. A job that has succeeded or failed leaves the batch."""
        unit = self._units[batch.jobs[name]]
        if job is None:
            failure = "the project no longer has it"
        elif job.result:
            failure = self._fetch(unit, job)
        elif job.status == "error":
            failure = f"BOINC reports {job.errors}"
        else:
            self._move(unit, "running" if job.status == "in_progress" else "queued")
            return
        if failure or unit.state == "done":
            del batch.jobs[name]
        if failure:
            self._fail(unit, failure)

    def _fetch(self, unit: UnitRecord, job: RemoteJob) -> str:
        """Download and keep the job's output. Returns why the unit failed, or "" if it has not.

        A bad download counts as a failure only after several tries, as the file may be on the move.
        """
        fault = "is empty"
        limit = templates.file_bytes(self._work.task_file.output_bytes)
        for data in filter(None, self._project.downloads(job, limit)):
            try:
                error = self._work.check(unit.name, data).error
            except UnitFileError as file_error:
                fault = str(file_error)
                continue
            if isinstance(error, EngineError):
                raise self._give_up(error)
            if error is not None and not isinstance(error, OrebodyError):
                return f"the worker met {error}"
            # A task's refusal is its answer: it is kept, so that a rerun does not ask again.
            self._work.keep(unit.name, data)
            self._move(unit, "done")
            unit.seconds = job.seconds
            if error is not None:
                raise self._give_up(error)
            return ""
        self._bad_downloads[unit.name] += 1
        if self._bad_downloads[unit.name] % _DOWNLOAD_TRIES:
            return ""
        return f"its output {fault}"

    def _fail(self, unit: UnitRecord, failure: str) -> None:
        self._move(unit, "failed")
        self._failures[unit.name] += 1
        progress.event("unit failed", unit=unit.name, batch=unit.batch, reason=failure)
        if self._failures[unit.name] >= self._policy.attempts:
            raise self._give_up(
                EngineError(
                    f"A unit failed {self._policy.attempts} times, last in batch {unit.batch}: "
                    f"{failure}.\nThe batch's page on the project shows each volunteer's errors. "
                    "With a checkpoint, another run sends only the unfinished units."
                )
            )
        if self._failures.total() == 1:
            progress.warn(f"A unit of batch {unit.batch} failed: {failure}. Sending it again.")

    def _give_up(self, error: Exception) -> Exception:
        """Abort the rest of a stage that cannot finish, and return `error` to be raised."""
        try:
            cancel(self.record, self._ledger, self._project)
        except EngineError as outage:
            progress.warn(f"The stage's batches could not be aborted. {outage}")
        return error


def _check_project(record: StageRecord, project: Project) -> None:
    if record.open and record.url != project.url:
        raise CheckpointError(
            f"The checkpoint has batches at {record.url}, not at {project.url}.\n"
            "Give that URL, or use a new checkpoint folder."
        )


def cancel(record: StageRecord, ledger: Ledger, project: Project) -> list[int]:
    """Abort and retire the stage's open batches, and return their ids."""
    _check_project(record, project)
    aborted = []
    for batch in list(record.open):
        found = project.find_batch(batch.name, batch.id)
        if found and found.state < BatchState.ABORTED:
            project.abort(found.id)
            aborted.append(found.id)
        if found:
            project.retire(found.id)
        record.open.remove(batch)
        dropped = set(batch.jobs.values())
        for unit in record.units:
            if unit.name in dropped and unit.state != "done":
                unit.state = "waiting"
        ledger.save(record)
    return aborted
