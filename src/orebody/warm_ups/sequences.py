"""Reading sequences, mining them, and applying their rules."""

from pathlib import Path

import numpy as np
import pyarrow as pa

import orebody as ob
from orebody._support.arrays import frozen, to_arrow
from orebody.patterns.sequences.kernels.steps import StepArray
from orebody.patterns.sequences.packed import could_be_packed
from orebody.patterns.sequences.ranked_sequences import volumes_of
from orebody.patterns.sequences.search import misses_table


def warm_up(folder: Path) -> None:
    file = folder / "sequences.txt"
    file.write_text("1 2 -1 3 -1 -2\n1 -1 3 -1 -2\n")
    rules = ob.sequential_rules(file, min_count=1, max_gap=2, with_items=1)
    rules.recommend(file).to_arrow()
    ob.frequent_sequences(file, min_count=1, kind="closed")
    ob.frequent_sequences([range(15)], min_count=1).write(folder / "patterns.csv")
    offsets, values = to_arrow(np.arange(2, dtype=np.int32)), (np.ones(1, np.int64), np.ones(1) / 2)
    lists = [pa.ListArray.from_arrays(offsets, to_arrow(some)) for some in values]
    fractional = pa.Table.from_arrays(lists, ["events", "times"])
    rules.recommend(fractional).to_arrow()
    # Rows hold integers in their narrowest type.
    for bits in (0, 8, 16, 32):
        found = ob.frequent_sequences([[1 << bits]], min_count=1)
        found.to_arrow()

    # Only data beyond memory, and volunteers' outputs, would lead to these.
    data = StepArray(frozen(np.array([-4, 0], np.int32)), frozen(np.zeros(0, np.int32)))
    misses_table(data, 1, [0])
    volumes_of(data, 1)
    for packed in found._found.packs():
        could_be_packed(packed.to_table(), 1, range(2))
