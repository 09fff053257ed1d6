"""Waits for a stage, for days if need be, through the project's outages, and reports a stall."""

import time
from datetime import timedelta
from typing import NamedTuple

from orebody._support import progress
from orebody.engines.boinc.project import Project
from orebody.engines.boinc.stage import Stage
from orebody.engines.boinc.transport import OutageError
from orebody.errors import EngineError


class Patience(NamedTuple):
    """Seconds."""

    poll: float
    stall: float
    timeout: float


def wait(stage: Stage, project: Project, patience: Patience) -> None:
    record, began, reported = stage.record, time.time(), 0.0
    outage: OutageError | None = None
    while True:
        try:
            stage.step()
            outage = None
        except OutageError as error:
            if not project.has_answered:  # A wrong address is likelier than an outage.
                raise
            if outage is None:
                progress.warn(f"{error}\nTrying again.")
            outage = error
        progress.advance(record.stage, stage.states()["done"], len(record.units))
        if stage.is_finished():
            return
        now = time.time()
        quiet = now - max(record.changed, began)
        if quiet > patience.timeout:
            raise EngineError(_stall_report(stage, outage))
        if now - max(record.changed, reported) > patience.stall:
            progress.warn(_stall_report(stage, outage))
            reported = now
        # Ask often while things move, and seldom when they do not.
        time.sleep(min(patience.poll, max(1, quiet / 10)))


def _stall_report(stage: Stage, outage: OutageError | None) -> str:
    record, states = stage.record, stage.states()
    batches = ", ".join(str(batch.id or batch.name) for batch in record.open)
    quiet = timedelta(seconds=round(time.time() - record.changed))
    if outage is not None:
        cause = str(outage)
    elif states["running"]:
        cause = "Volunteers hold the running units; BOINC sends them to others at the deadline."
    else:
        cause = (
            "Check that the project's daemons run and that enough volunteers are attached: each "
            "replica needs a different one, and a disagreement needs one more."
        )
    return (
        f"BOINC batch {batches} has stalled for {quiet}, with {states['queued']:,} units queued, "
        f"{states['running']:,} running and {states['done']:,} done.\n{cause}"
    )
