"""Writing answers so large that kernels format them."""

from pathlib import Path

import orebody as ob


def warm_up(folder: Path) -> None:
    ob.frequent_itemsets([range(15)], min_count=1).write(folder / "sets.txt")
