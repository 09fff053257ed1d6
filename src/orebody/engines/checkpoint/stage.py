"""One stage's units in the journal: keeping their outputs, and giving them back on resuming."""

import re
from collections.abc import Callable, Iterable, Iterator
from contextlib import ExitStack, contextmanager, nullcontext
from pathlib import Path

import pyarrow as pa

from orebody.engines.checkpoint.journal import Journal
from orebody.engines.checkpoint.records import Record
from orebody.engines.protocol import Partition, Position


@contextmanager
def journaled(journal: Journal, name: str, key: str | None, units: int | None) -> Iterator["Stage"]:
    """Bracket the computing of the collection `key`, from at least `units` pieces."""
    with journal.open():
        stage = Stage(journal, name, key)
        with journal.span("stage", stage.identity, units=units):
            yield stage


class Stage:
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
        return self._folder is not None and unit_record(self._folder, _label(position)).intact()

    def all_finished(self) -> list[Position]:
        names = [path.stem for path in self._folder.glob("*.unit")] if self._folder else []
        return list(filter(self.finished, filter(None, map(position_of, names))))

    def keep(self, position: Position, outputs: Iterable[Partition], seconds: float) -> None:
        """Keep the outputs of a unit that ran elsewhere."""
        if self._folder:
            self._guarded(unit_record(self._folder, _label(position)).write, outputs)
        self._journal.record(
            "unit", **self._unit(position), state="done", seconds=round(seconds, 4)
        )

    def replay(self, position: Position) -> Iterator[Partition]:
        """The outputs of a `finished` unit."""
        assert self._folder is not None
        self._journal.record("unit", **self._unit(position), state="reused")
        return unit_record(self._folder, _label(position)).read()

    def run(self, position: Position, outputs: Iterable[Partition]) -> Iterator[Partition]:
        """Pass a unit's outputs on as they come, and keep them if it ran to its end."""
        with ExitStack() as stack:
            stack.enter_context(self._journal.span("unit", self._unit(position)))
            writer = None
            if self._folder:
                with self._writing():
                    writer = unit_record(self._folder, _label(position)).writer()
                stack.callback(self._guarded, writer.close)
            for part in outputs:
                if writer:
                    self._guarded(writer.add, part)
                yield part
            if writer:
                self._guarded(writer.commit)

    def inputs(self, split: int) -> list[Position] | None:
        """The positions that a split held, if it was once read to its end."""
        if self._folder and (record := Record(self._folder / f"{split}.split")).intact():
            return [part.position for part in record.read()]
        return None

    def note_inputs(self, split: int, positions: Iterable[Position]) -> None:
        if self._folder:
            marks = (Partition(position, pa.schema([]).empty_table()) for position in positions)
            self._guarded(Record(self._folder / f"{split}.split").write, marks)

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


def unit_record(stage_folder: Path, unit: str) -> Record:
    return Record(stage_folder / f"{unit}.unit")
