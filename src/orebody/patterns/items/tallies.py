"""Counts of items, and adding them up."""

from collections.abc import Sequence
from typing import NamedTuple, Self

import pyarrow as pa

from orebody._support.arrays import one_chunk, to_arrow
from orebody.patterns.itemsets.kernels.ranking import Longs
from orebody.patterns.itemsets.packing import add_up, values_of


class Tally(NamedTuple):
    items: pa.Array
    counts: Longs

    @classmethod
    def of(cls, table: pa.Table) -> Self:
        return cls(one_chunk(table.column("item")), values_of(table, "count"))

    @classmethod
    def joined(cls, tallies: Sequence[Self]) -> Self:
        if len(tallies) == 1:
            return tallies[0]
        return cls.of(pa.concat_tables(tally.table() for tally in tallies))

    @property
    def nbytes(self) -> int:
        return int(self.items.nbytes) + self.counts.nbytes

    def table(self) -> pa.Table:
        return pa.Table.from_arrays([self.items, to_arrow(self.counts)], ["item", "count"])

    def at_least(self, count: int) -> Self:
        (rows,) = (self.counts >= count).nonzero()
        if len(rows) == len(self.counts):
            return self
        return type(self)(self.items.take(to_arrow(rows)), self.counts[rows])


class Room(NamedTuple):
    """The bytes of tallies that the driver adds up faster than a shuffle would."""

    integers: int
    others: int

    def of(self, tally: Tally) -> int:
        return self.integers if pa.types.is_integer(tally.items.type) else self.others


class RunningTotal:
    """Adds up partitions' tallies, until their distinct items outgrow `room`."""

    def __init__(self, room: Room) -> None:
        self._room = room
        self.outgrown = False
        self._held: list[Tally] = []
        self._held_bytes = 0

    def add(self, tally: Tally) -> None:
        if self.outgrown:
            return
        # A matrix's partitions share one dictionary, so nothing need be hashed.
        if self._held and self._held[-1].items.equals(tally.items):
            self._held[-1] = Tally(tally.items, self._held[-1].counts + tally.counts)
            return
        self._held.append(tally)
        self._held_bytes += tally.nbytes
        if self._held_bytes > 2 * self._room.of(tally):
            self._held = self.total()
            self._held_bytes = self._held[0].nbytes
            self.outgrown = self._held_bytes > self._room.of(tally)

    def total(self) -> list[Tally]:
        """One tally, or none if none was added."""
        if len(self._held) < 2:
            return self._held
        return [Tally.of(add_up(tally.table() for tally in self._held))]
