"""What a checkpoint folder says about its job's stages and units."""

from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, NamedTuple

from orebody.engines.checkpoint import events
from orebody.engines.checkpoint.folder import Checkpoint, plain_options
from orebody.engines.checkpoint.journal import position_of, unit_file


class UnitStatus(NamedTuple):
    name: str
    state: str
    started: str | None = None
    seconds: float | None = None
    attempts: int = 0
    batch: int | None = None


@dataclass
class StageStatus:
    name: str
    state: str = "running"
    expected: int = 0
    """It has at least this many units; those not listed have yet to start."""
    units: dict[str, UnitStatus] = field(default_factory=dict)


class JobStatus(NamedTuple):
    kind: str
    options: dict[str, Any]
    state: str
    stages: list[StageStatus]


def read_status(folder: Path) -> JobStatus:
    checkpoint = Checkpoint(folder)
    job, live = checkpoint.job(), checkpoint.in_use()
    overall, in_job, stages = "running", True, dict[str, StageStatus]()
    version, abandoned = None, set[str]()
    for event in events.read(checkpoint.history) if checkpoint.history.exists() else ():
        match event:
            case {"event": "job", "state": str(state)}:
                overall, in_job = state, state == "running"
                if in_job and event.get("version") != version:  # it starts afresh
                    version, stages = event.get("version"), {}
                if in_job:
                    abandoned = {key for key in stages if stages[key].state != "done"}
                elif state == "done":  # It had no use for them, since its input has changed.
                    stages = {key: stages[key] for key in stages if key not in abandoned}
            case {"event": "stage", "key": str(key), "stage": str(name), "state": str(state)}:
                stage = stages.setdefault(key, StageStatus(name))
                stage.state = state
                abandoned.discard(key)
                overall = overall if in_job else state  # a lazy result is computed afterwards
                if isinstance(expected := event.get("units"), int):
                    stage.expected = expected
            case {"event": "unit", "key": str(key), "unit": str(name), "state": str()} if (
                key in stages and position_of(name)
            ):
                units = stages[key].units
                units[name] = _updated(units.get(name, UnitStatus(name, "running")), event)
    for key, stage in stages.items():
        stage.state = _settled(stage.state, live)
        names = sorted(stage.units, key=lambda name: position_of(name) or ())
        stage.units = {n: _verified(stage.units[n], checkpoint.stages / key, live) for n in names}
    overall = "running" if live else _settled(overall, live)
    listed = [*stages.values(), *_volunteers_stages(folder)]
    return JobStatus(str(job.get("kind")), plain_options(job), overall, listed)


def _updated(unit: UnitStatus, event: dict[str, Any]) -> UnitStatus:
    match event:
        case {"state": "running", "time": str(time)}:
            return UnitStatus(unit.name, "running", time, None, unit.attempts + 1)
        case {"state": str(state), "seconds": int(seconds) | float(seconds)}:
            return unit._replace(state=state, seconds=seconds, attempts=max(unit.attempts, 1))
    return unit


def _settled(state: str, live: bool) -> str:
    """A killed run leaves its work marked as running."""
    return "interrupted" if state == "stopped" or (state == "running" and not live) else state


def _verified(unit: UnitStatus, stage_folder: Path, live: bool) -> UnitStatus:
    """The unit's file has the last word, as it does when the job resumes."""
    if unit_file(stage_folder, unit.name).intact():
        return unit._replace(state="done")
    return unit._replace(state="damaged" if unit.state == "done" else _settled(unit.state, live))


def _volunteers_stages(folder: Path) -> list[StageStatus]:
    if not (folder / "boinc").is_dir():
        return []
    from orebody.engines.boinc.ledger import read_stages

    stages = []
    for record in read_stages(folder):
        units = {
            unit.name: UnitStatus(
                unit.name, unit.state, None, unit.seconds, unit.attempts, unit.batch
            )
            for unit in record.units
        }
        states = {unit.state for unit in units.values()}
        unfinished = "failed" if "failed" in states else "running" if record.open else "interrupted"
        state = "done" if states <= {"done"} else unfinished
        stages.append(StageStatus(f"{record.stage} (BOINC)", state, len(units), units))
    return stages
