"""A packed answer as lines of text, with no rows made on the way.

A line is an opening, its pattern's items, and an ending that depends only on the count. The format
spells each of these once, and a miner's own kernel copies them into place.
"""

from collections.abc import Callable, Iterable, Iterator
from contextlib import closing
from queue import SimpleQueue
from typing import NamedTuple

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from orebody._support.arrays import frozen, text_bytes, texts, to_arrow, to_numpy
from orebody._support.threads import begun_in_order
from orebody.engines.protocol import Partition
from orebody.files.write.line_formats import LineFormat, Lines
from orebody.patterns.items.answer import Answer, Pack
from orebody.patterns.items.counts import FrequentItems

BLOCK_BYTES = 2 << 20
"""About the most text to hand over at once."""
_MOST_AHEAD = 32 << 20
"""The text that a thread may make before its turn. Only packs of long names have more."""
SPARE = 64
"""The bytes that a kernel's copies may read or write beyond the end of a text."""
_PATTERNS_PER_COUNT = 32
"""With this many patterns for each count that could occur, all those are spelled beforehand."""
MANY_ITEMS = 1 << 17
"""An answer with fewer items in all is written as rows, so that it needs no kernel of its own."""


class Texts(NamedTuple):
    """Text i is `letters[ends[i] : ends[i + 1]]`. One comma precedes them, and `SPARE` follow."""

    ends: NDArray[np.int32]
    letters: NDArray[np.uint8]
    widest: int


def _padded(cells: pa.StringArray) -> Texts:
    ends, letters = text_bytes(cells)
    spare = np.full(SPARE, ord(","), np.uint8)
    letters = np.concatenate([spare[:1], letters, spare])
    return Texts(frozen(ends + 1), frozen(letters), int(np.diff(ends).max(initial=0)))


class LinePieces:
    """What one answer's lines are made of, in one format."""

    def __init__(
        self, form: LineFormat, frequent: FrequentItems, min_count: int, patterns: int
    ) -> None:
        self._form, self._baskets, self._least = form, frequent.n_baskets, min_count
        self.opening = _padded(texts([form.opening]))
        """One text: all that stands before the first item, such as `"[`."""
        self.items = _padded(form.joiners[0].tokens(frequent.items)[: len(frequent.items)])
        """By code, each followed by a comma."""
        possible = range(min_count, int(frequent.counts.max(initial=0)) + 1)
        few = len(possible) * _PATTERNS_PER_COUNT <= patterns and not form.ending
        self._known = self._spelled(np.arange(possible.start, possible.stop)) if few else None

    def endings(self, counts: NDArray[np.int64]) -> tuple[NDArray[np.int32], Texts]:
        """The texts that follow a line's last item, and which of them goes with each count."""
        if self._form.ending:
            return frozen(np.zeros(len(counts), np.int32)), _padded(texts([self._form.ending]))
        # The counts of a loaded answer need not lie between its threshold and its items' counts.
        if self._known and len(counts):
            places = counts - self._least
            if places.min() >= 0 and places.max() < len(self._known.ends) - 1:
                return frozen(places, np.int32), self._known
        distinct = to_arrow(counts).dictionary_encode()
        return to_numpy(distinct.indices), self._spelled(to_numpy(distinct.dictionary))

    def _spelled(self, counts: NDArray[np.int64]) -> Texts:
        """The format's own lines for rows of no items, less their opening."""
        offsets = to_arrow(np.zeros(len(counts) + 1, np.int32))
        lists = pa.ListArray.from_arrays(offsets, offsets[:0])
        columns = [lists, to_arrow(counts), to_arrow(counts / max(1, self._baskets))]
        lines = self._form.lines(pa.RecordBatch.from_arrays(columns, ["items", "count", "support"]))
        text = (b"\n" + lines.data).replace(f"\n{self._form.opening}".encode(), b"\n")
        ends = np.flatnonzero(np.frombuffer(text, np.uint8) == ord("\n")).astype(np.int32)
        return _padded(
            pa.StringArray.from_buffers(len(counts), *map(pa.py_buffer, (ends, text[1:])))
        )


Speller = Callable[[Pack], Iterable[tuple[int, NDArray[np.uint8]]]]
"""Gives a pack's lines in blocks of about `BLOCK_BYTES`, each after its number of lines."""


class _PackText:
    """One pack's lines, which can be written while a thread is still spelling the later ones."""

    def __init__(self, part: Partition, spell: Speller, room: int) -> None:
        self._part, self._spell, self._room = part, spell, room
        self._ready: SimpleQueue[Lines | None] = SimpleQueue()

    def spell_ahead(self) -> Iterator[Lines]:
        """Spell up to `room` bytes for `ready`. Returns the rest, which are spelled when read."""
        try:
            spelled, size = self._spell(Pack.from_table(self._part.table)), 0
            blocks = (Lines(text.data, rows) for rows, text in spelled)
            while size < self._room and (block := next(blocks, None)):
                self._ready.put(block)
                size += len(block.data)
            return blocks
        finally:
            self._ready.put(None)

    def ready(self) -> Iterator[Lines]:
        return iter(self._ready.get, None)


def packed_lines(answer: Answer, spell: Speller) -> Iterator[Lines]:
    """The answer's lines. They are made on the driver's threads, since packs travel cheaper."""
    engine, driver = answer.engine, answer.engine.driver
    room = min(_MOST_AHEAD, driver.task_memory // 4)
    for parts in answer.parts:
        with closing(engine.collect(parts)) as packs:
            waiting = (_PackText(part, spell, room) for part in packs)
            with closing(begun_in_order(_PackText.spell_ahead, waiting, driver.slots)) as begun:
                for text, rest in begun:
                    yield from text.ready()
                    yield from rest.result()
