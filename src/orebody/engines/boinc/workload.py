"""Turns a task and its partitions into units, and checks the outputs that come back."""

from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import NamedTuple

from orebody.engines import tasks
from orebody.engines.boinc import ledger, templates, unit_files
from orebody.engines.boinc.envelope import UnitFileError
from orebody.engines.protocol import Partition, Position
from orebody.errors import CheckpointError, TooLargeError


class WorkUnit(NamedTuple):
    name: str
    position: Position
    pieces: list[Path]
    """Its partition's files. A unit that an earlier run finished has none."""


class Workload:
    """One stage's units, with their files in the checkpoint.

    A unit is named by a digest of its input, so the same work always has the same name. One that an
    earlier release finished keeps the name that it had then.
    """

    def __init__(
        self, files: ledger.Ledger, task_file: unit_files.TaskFile, parts: Iterable[Partition]
    ) -> None:
        self._files, self.task_file = files, task_file
        self.definition = tasks.definition(task_file.task.name)
        task_data = unit_files.encode_task(task_file)
        task_digest = unit_files.digest(task_data)
        earlier = [
            unit_files.digest(unit_files.encode_task(task_file, old))
            for old in unit_files.EARLIER_RELEASES
        ]
        self.units: dict[str, WorkUnit] = {}
        for part in parts:
            data = unit_files.encode_partition(part)
            content = unit_files.digest(data)
            names = [unit_files.unit_id(digest, content) for digest in (task_digest, *earlier)]
            if name := next(filter(self._is_finished, names), None):
                pieces = []
            else:
                name, pieces = names[0], self._cut(data, beside=task_data)
            self.units[name] = WorkUnit(name, part.position, pieces)
        unfinished = any(unit.pieces for unit in self.units.values())
        self.task_pieces = self._cut(task_data) if unfinished else []
        self.id = unit_files.digest("".join([task_digest, *self.units]).encode())

    def _is_finished(self, name: str) -> bool:
        try:
            output = unit_files.decode_output(name, self._files.output(name).read_bytes())
        except (OSError, UnitFileError):
            return False
        if output.error is not None:
            raise output.error
        return True

    def _cut(self, data: bytes, beside: bytes = b"") -> list[Path]:
        """Write `data` in pieces that can be uploaded. `beside` is the unit's other input."""
        step = templates.PIECE_BYTES
        starts = range(0, len(data), step)
        if len(starts) + len(range(0, len(beside), step)) > templates.MAX_PIECES:
            raise TooLargeError(
                f"One work unit needs {len(data) + len(beside):,} bytes of input; BOINC takes "
                f"{templates.MAX_PIECES * step:,}.\n"
                "Raise the threshold, or cut the work finer with --partitions or --chunk-size."
            )
        paths = []
        for start in starts:
            piece = data[start : start + step]
            paths.append(self._files.input(f"{templates.APP}_in_{unit_files.digest(piece)}"))
            ledger.write(paths[-1], piece, durable=False)
        return paths

    def check(self, name: str, data: bytes) -> unit_files.UnitOutput:
        """The output in `data`. Raises `UnitFileError` unless it could be this unit's."""
        output = unit_files.decode_output(name, data, self.task_file.output_bytes)
        plausible = self.definition.plausible
        if output.error is None and plausible is not None:
            part = unit_files.decode_partition(
                b"".join(p.read_bytes() for p in self.units[name].pieces)
            )
            try:
                possible = plausible(self.task_file.task, part, output.tables)
            except MemoryError:
                raise
            except Exception:  # A check need not foresee a stranger's columns and types.
                possible = False
            if not possible:
                raise UnitFileError("cannot be true of its input")
        return output

    def keep(self, name: str, data: bytes) -> None:
        ledger.write(self._files.output(name), data)

    def remove_inputs(self) -> None:
        for pieces in [self.task_pieces, *(unit.pieces for unit in self.units.values())]:
            for piece in pieces:
                piece.unlink(missing_ok=True)


def read_output(files: ledger.Ledger, unit: WorkUnit) -> Iterator[Partition]:
    path = files.output(unit.name)
    try:
        output = unit_files.decode_output(unit.name, path.read_bytes())
    except (OSError, UnitFileError) as error:
        raise CheckpointError(
            f"{path} changed while the job ran.\nRun the job again, which redoes that unit."
        ) from error
    if output.error is not None:
        raise output.error
    for index, table in enumerate(output.tables):
        yield Partition((*unit.position, index), table)
