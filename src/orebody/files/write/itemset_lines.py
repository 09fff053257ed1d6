"""Millions of itemsets as lines, several times faster than Arrow's functions join them.

Rows with the same count differ only in their items. So each count's row is formatted once, with no
items, as a frame, and a kernel copies the items into it.
"""

import numpy as np
import pyarrow as pa

from orebody._support.arrays import frozen, text_bytes, to_arrow, to_numpy
from orebody.files.kernels.joining import CodedTexts, fill_frames, total_length
from orebody.files.kernels.words import WORD
from orebody.files.write.line_formats import LineFormat, Lines


class ItemsetLines:
    """Gives the same bytes as the format that it wraps."""

    def __init__(self, form: LineFormat) -> None:
        self._form = form
        self.header, self.warning = form.header, form.warning
        self.joiners, self.opening = form.joiners, form.opening

    def lines(self, batch: pa.RecordBatch) -> Lines:
        lists, offsets = batch.column(0), to_numpy(batch.column(0).offsets)
        codes, spelled = self.joiners[0].coded(lists.flatten())
        ends, letters = text_bytes(spelled)
        items = CodedTexts(frozen(codes, np.int32), frozen(ends), frozen(letters))
        frames = self._frames(batch)
        out = pa.allocate_buffer(total_length(frames) + total_length(items) + WORD)
        gap, offsets = len(self.opening.encode()), frozen(offsets - offsets[0], np.int32)
        size = fill_frames(frames, gap, offsets, items, np.frombuffer(out, np.uint8))
        return Lines(out.slice(0, size))

    def _frames(self, batch: pa.RecordBatch) -> CodedTexts:
        counts = batch.column("count").dictionary_encode()
        codes, examples = to_numpy(counts.indices), np.empty(len(counts.dictionary), np.int32)
        examples[codes] = np.arange(len(codes), dtype=np.int32)
        no_items = pa.ListArray.from_arrays(
            to_arrow(np.zeros(len(examples) + 1, np.int32)), to_arrow(examples[:0])
        )
        rows = batch.drop_columns("items").take(to_arrow(examples)).add_column(0, "items", no_items)
        letters = np.frombuffer(self._form.lines(rows).data.to_pybytes() + bytes(WORD), np.uint8)
        ends = np.append(0, np.flatnonzero(letters == ord("\n")) + 1)
        return CodedTexts(codes, frozen(ends, np.int32), letters)
