"""Cutting number and date columns into ranges of about equal count."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
import pyarrow as pa

from orebody._support.arrays import texts, to_arrow, to_numpy
from orebody.files.write.cells import plain_text
from orebody.tables.table import Table


class ValueRanges(NamedTuple):
    tops: pa.Array
    """Each range's greatest value."""
    names: pa.Array
    """Its least and greatest values, as in `1.5..4.0`."""


def ranges_of(table: Table, names: Sequence[str], bins: int) -> dict[str, ValueRanges]:
    """For each number or date column with over `bins` values. Equal values share a range."""
    schema = (table := table.as_numbers(list(names))).select(*names).schema
    tests = (pa.types.is_integer, pa.types.is_floating, pa.types.is_decimal, pa.types.is_temporal)
    if not (ordered := [x.name for x in schema if any(test(x.type) for test in tests)]):
        return {}
    held, found = table.select(*ordered).cache(), {}
    for name in ordered:
        values = held.select(name).rename({name: "x"}).where("x is not null")
        if pa.types.is_floating(schema.field(name).type):
            values = values.where("not isnan(x)")
        counts = values.group_by("x").agg(n="count(*)").cache()
        (whole,) = counts.agg(values="count(*)", rows="sum(n)")
        if whole["values"] > bins:
            found[name] = _ranges(counts, int(whole["rows"]), bins)
    return found


def _ranges(counts: Table, rows: int, bins: int) -> ValueRanges:
    """A value belongs to the range in which the middle of its rows falls."""
    least: dict[int, pa.Array] = {}
    greatest: dict[int, pa.Array] = {}
    before = 0
    for batch in filter(len, counts.batches()):
        sizes = to_numpy(batch["n"])
        ends = before + np.cumsum(sizes)
        places, before = (2 * ends - sizes) * bins // (2 * rows), int(ends[-1])
        for place in np.unique(places).tolist():
            edges = batch["x"].take(to_arrow(np.flatnonzero(places == place)[[0, -1]]))
            least.setdefault(place, edges[:1])
            greatest[place] = edges[1:]
    lows, tops = (pa.concat_arrays(list(some.values())) for some in (least, greatest))
    spans = zip(plain_text(lows).to_pylist(), plain_text(tops).to_pylist(), strict=True)
    return ValueRanges(tops, texts([low if low == top else f"{low}..{top}" for low, top in spans]))
