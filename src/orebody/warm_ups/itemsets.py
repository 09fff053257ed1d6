"""Reading baskets, and mining itemsets by each plan."""

from pathlib import Path

import numpy as np

import orebody as ob
from orebody._support.arrays import texts
from orebody.files.numbering import groups_of
from orebody.patterns.itemsets.packed import CodedSets, could_be_packed, pack
from orebody.patterns.itemsets.request import Request


def warm_up(folder: Path) -> None:
    file = folder / "baskets.csv"
    file.write_text("tea,jam,salt\ntea,jam\nsalt\n" * 9)
    sparse = [[number, number + 1] for number in range(40)]
    for baskets in (ob.read_baskets(file), sparse):
        ob.frequent_itemsets(baskets, min_count=1).to_arrow()
        ob.frequent_itemsets(baskets, min_count=1, chunk_size=20).to_arrow()
    ob.frequent_itemsets(sparse, min_count=2, algorithm="son", engine=ob.Local(partitions=2))
    # Rows hold integers in their narrowest type, and sets of hundreds of items go their own way.
    for bits in (0, 8, 16, 32):
        ob.frequent_itemsets([[1 << bits]], min_count=1).to_arrow()
    ob.frequent_itemsets([range(600)], min_count=1, kind="closed").to_arrow()

    # Only millions of distinct items, and volunteers' outputs, would lead to these.
    groups_of(texts(["tea"]), 2)
    codes = np.zeros(1, np.int32)
    for packed in pack(CodedSets(np.arange(2), codes, np.ones(1, np.int64))):
        could_be_packed(packed.to_table(), Request(None, 1).goal(1), codes, 1)
