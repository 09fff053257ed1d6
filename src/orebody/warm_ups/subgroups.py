"""Finding subgroups, for both kinds of target."""

from pathlib import Path

import orebody as ob


def warm_up(folder: Path) -> None:
    rows = range(600)
    # A column of over 254 values makes cells two bytes wide.
    for values in (3, 300):
        table = {"x": list(rows), "kind": [str(row % values) for row in rows]}
        ob.subgroups(table | {"y": [row % 2 for row in rows]}, "y", prune=False)
        ob.subgroups(table | {"y": list(rows)}, "y", prune=False)
