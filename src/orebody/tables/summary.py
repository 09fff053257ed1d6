"""What `describe` says of each column, from one pass that needs no sorting."""

import math
from collections.abc import Iterator
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from orebody._support.arrays import one_chunk, to_numpy
from orebody.engines.protocol import Engine, Partitions
from orebody.files.types.arrow import TYPES, is_ordered, type_name
from orebody.tables.sql_types import sql_type
from orebody.tables.steps.user_code import map_reduce

_SCHEMA = pa.schema(
    {
        "column": pa.string(),
        "type": pa.string(),
        "valid": pa.int64(),
        "missing": pa.int64(),
        "min": pa.string(),
        "max": pa.string(),
        "mean": pa.float64(),
        "std": pa.float64(),
    }
)


class _Facts(NamedTuple):
    valid: int = 0
    missing: int = 0
    ends: tuple[Any, ...] = ()
    mean: float = 0.0
    squares: float = 0.0
    """The sum of squared distances from the mean."""


def summary(engine: Engine, parts: Partitions, schema: pa.Schema) -> pa.Table:
    found = map_reduce(engine, parts, _facts, _merged)
    rows = []
    for index, field in enumerate(schema):
        facts, kind = found.get(index, _Facts()), type_name(field.type)
        count = facts.valid if kind in ("integer", "number") else 0
        ends = [end[1] for end in facts.ends] if is_ordered(field.type) else list(facts.ends)
        ends = [str(end).lower() if kind == "boolean" else str(end) for end in ends]
        least, most = ends or (None, None)
        mean = facts.mean if count else None
        std = math.sqrt(facts.squares / (count - 1)) if count > 1 else None
        values = [field.name, kind, facts.valid, facts.missing, least, most, mean, std]
        rows.append(dict(zip(_SCHEMA.names, values, strict=True)))
    return pa.Table.from_pylist(rows, _SCHEMA)


def without_ranges(facts: pa.Table, columns: list[str]) -> pa.Table:
    """Text that stands for numbers or dates has no least and greatest value worth showing."""
    blank, names = {"min": None, "max": None}, set(columns)
    rows = [row | blank if row["column"] in names else row for row in facts.to_pylist()]
    return pa.Table.from_pylist(rows, _SCHEMA)


def _facts(batch: pa.Table) -> Iterator[tuple[int, _Facts]]:
    for index, column in enumerate(batch.columns):
        facts = _Facts(len(column) - column.null_count, column.null_count)
        kind = type_name(column.type)
        if facts.valid and is_ordered(column.type):
            coded = one_chunk(column)
            ranks = pc.min_max(coded.indices).as_py().values()
            facts = facts._replace(ends=tuple((r, coded.dictionary[r].as_py()) for r in ranks))
        if facts.valid and kind in TYPES:
            if kind != "timestamp" and (plain := sql_type(column.type, "duckdb")) != column.type:
                column = column.cast(plain)
            facts = facts._replace(ends=facts.ends or tuple(pc.min_max(column).as_py().values()))
        if facts.valid and kind in ("integer", "number"):
            numbers = (
                column.cast(pa.float64(), safe=False)
                if pa.types.is_decimal(column.type)
                else column
            )
            mean = pc.mean(numbers).as_py()
            facts = facts._replace(mean=mean, squares=_squares(numbers, mean))
        yield index, facts


@np.errstate(all="ignore")
def _squares(numbers: pa.ChunkedArray, mean: float) -> float:
    """Arrow's variance would do, but its last bit differs between Arm and x86-64."""
    present = numbers.drop_null() if numbers.null_count else numbers
    distances = np.subtract(to_numpy(one_chunk(present)), mean, dtype=np.float64)
    return float(np.square(distances, out=distances).sum())


def _merged(one: _Facts, other: _Facts) -> _Facts:
    """Chan's update, which does not cancel as a sum of squares would."""
    valid, step = one.valid + other.valid, other.mean - one.mean
    share = other.valid / max(1, valid)
    ends = [end for end in (*one.ends, *other.ends) if end == end] or [*one.ends, *other.ends]
    return _Facts(
        valid,
        one.missing + other.missing,
        (min(ends), max(ends)) if ends else (),
        one.mean + step * share,
        one.squares + other.squares + step * step * one.valid * share,
    )
