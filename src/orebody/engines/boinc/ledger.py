"""The `boinc` folder of a checkpoint: what was sent, in which batch, and what came back.

stages/ID.json   a stage's units and batches
inputs/NAME      pieces of input, named by content, until their stage ends
outputs/UNIT     outputs that passed every check
"""

import json
import os
import zlib
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import asdict, dataclass, field
from pathlib import Path
from typing import Any, Literal

import filelock

from orebody.errors import CheckpointError
from orebody.files.read.inputs import PathLike
from orebody.files.write.atomic import atomic_file, cannot_write

FORMAT = 1
UnitState = Literal["waiting", "queued", "running", "done", "failed"]


@dataclass
class UnitRecord:
    name: str
    state: UnitState = "waiting"
    batch: int | None = None
    attempts: int = 0
    seconds: float | None = None
    """The CPU time of the replica that was accepted."""


@dataclass
class OpenBatch:
    """A batch that is not yet retired. It is recorded before the project hears of it."""

    name: str
    jobs: dict[str, str]
    """The name of each job that is not yet settled, with its unit's."""
    id: int | None = None


@dataclass
class StageRecord:
    id: str
    stage: str
    url: str
    started: float
    changed: float
    """When a unit last changed its state."""
    units: list[UnitRecord]
    batches: list[int] = field(default_factory=list)
    open: list[OpenBatch] = field(default_factory=list)


def read_stages(checkpoint: PathLike) -> list[StageRecord]:
    """The stages that a checkpoint has sent to BOINC, oldest first."""
    return Ledger(Path(checkpoint)).stages()


class Ledger:
    """Reads and writes the folder. Hold `locked` to change it."""

    def __init__(self, checkpoint: Path) -> None:
        self._folder = checkpoint / "boinc"
        self._lock = filelock.FileLock(self._folder / "lock", timeout=0)

    @contextmanager
    def locked(self) -> Iterator[None]:
        with ExitStack() as stack:
            try:
                stack.enter_context(self._lock)
            except filelock.Timeout:
                raise CheckpointError(
                    f"Another run is using {self._folder.parent}.\nStop it first."
                ) from None
            except OSError as error:
                raise cannot_write(self._folder, error) from error
            yield

    def input(self, name: str) -> Path:
        return self._folder / "inputs" / name

    def output(self, unit: str) -> Path:
        return self._folder / "outputs" / unit

    def stages(self) -> list[StageRecord]:
        return sorted(map(_read, self._folder.glob("stages/*.json")), key=lambda s: s.started)

    def stage(self, stage_id: str) -> StageRecord | None:
        path = self._folder / "stages" / f"{stage_id}.json"
        return _read(path) if path.exists() else None

    def save(self, record: StageRecord) -> None:
        fields = asdict(record)
        text = json.dumps({"format": FORMAT, "checksum": _checksum(fields), **fields})
        write(self._folder / "stages" / f"{record.id}.json", text.encode())


def write(path: Path, data: bytes, *, durable: bool = True) -> None:
    """Write a file whole. `durable` waits for the disk, as the project will delete its own copy."""
    try:
        path.parent.mkdir(parents=True, exist_ok=True)
    except OSError as error:
        raise cannot_write(path, error) from error
    with atomic_file(path) as stream:
        stream.write(data)
        if durable:
            stream.flush()
            os.fsync(stream.fileno())


def _checksum(fields: dict[str, Any]) -> int:
    """Guards the batch ids: one wrong digit would abort or retire another batch."""
    return zlib.crc32(json.dumps(fields, sort_keys=True).encode())


def _read(path: Path) -> StageRecord:
    try:
        fields = json.loads(path.read_bytes())
        if fields.pop("format") != FORMAT:
            raise CheckpointError(
                f"{path} was written by another version of Orebody.\n"
                "Finish the job with that version, or use a new checkpoint folder."
            )
        if fields.pop("checksum") != _checksum(fields):
            raise ValueError("wrong checksum")
        fields["units"] = [UnitRecord(**unit) for unit in fields["units"]]
        fields["open"] = [OpenBatch(**batch) for batch in fields["open"]]
        return StageRecord(**fields)
    except (OSError, ValueError, LookupError, TypeError, AttributeError, RecursionError) as error:
        raise CheckpointError(
            f"{path} is damaged, so it is not known which units were sent.\n"
            "Abort the job's batches on the project's web site, delete this file and run again: "
            "outputs that came back are kept."
        ) from error
