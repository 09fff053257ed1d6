"""Writes a relation's layers as one SQL query, which asks each input for only what it needs."""

import re
from collections.abc import Iterable, Sequence
from functools import reduce

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from orebody._support.arrays import to_arrow
from orebody.engines.protocol import Engine, Partition, SqlInput
from orebody.engines.tasks import Context, task
from orebody.errors import InputError
from orebody.tables.relation import IDS, InputNode, Node, Union, defined_in
from orebody.tables.sql_types import Tables, sql_type, to_sql_types

_HOLDS_ROWS = re.compile("PARTITION BY|GROUP BY|ORDER BY|JOIN")


def rendered(
    engine: Engine,
    node: Node,
    ids: Sequence[str],
    inputs: dict[str, SqlInput],
    stages: dict[str, str] | None,
) -> str:
    """A query for the node's `ids`. The partitions that it reads are added to `inputs`.

    Given `stages`, each layer that must hold its rows is moved there.
    """
    if isinstance(node, Union):
        return " UNION ALL ".join(
            f"({rendered(engine, layer, ids, inputs, stages)})" for layer in node.below
        )
    if isinstance(node, InputNode):
        name = f"t{len(inputs)}"
        inputs[name] = _sql_input(engine, node, ids)
        return f"SELECT {', '.join(ids) or '1 AS one'} FROM {{{name}}}"
    selected = [node.outputs.get(id, id) for id in ids]
    used = dict.fromkeys(IDS.findall(" ".join([*selected, node.tail])))
    sources = []
    for below in node.below:
        defined = defined_in(below) if len(node.below) > 1 else used
        wanted = [id for id in used if id in defined]
        sources.append(f"({rendered(engine, below, wanted, inputs, stages)})")
    items = (sql if sql == id else f"{sql} AS {id}" for id, sql in zip(ids, selected, strict=True))
    tail = re.sub(r"\{(\d)\}", lambda found: sources[int(found[1])], node.tail)
    # With no column to give, an aggregate must still make one row and not one for each input.
    filler = node.outputs.get("", "1")
    query = f"SELECT {', '.join(items) or f'{filler} AS one'} FROM {tail}"
    if stages is None or not _HOLDS_ROWS.search(" ".join([*selected, node.tail])):
        return query
    stages[name := f"s{len(stages)}"] = query
    return f"SELECT * FROM {name}"


def _sql_input(engine: Engine, node: InputNode, ids: Sequence[str]) -> SqlInput:
    stored = [id for id in ids if id != node.position] or [next(iter(node.types))]
    sums = {id: node.sums[id] for id in stored if id in node.sums}
    parts = node.open({id: id for each in stored for id in sums.get(each, [each])})
    types = [
        row_sum_type(node.types[term] for term in sums[id]) if id in sums else node.types[id]
        for id in stored
    ]
    if sums:
        parts = engine.map(with_row_sums({"columns": stored, "sums": sums}), parts)
    dialect = engine.dialect
    categories = {id: node.categories[id] for id in stored if id in node.categories}
    schema = pa.schema(
        (id, categories[id].sql_type(dialect) if id in categories else sql_type(kind, dialect))
        for id, kind in zip(stored, types, strict=True)
    )
    if schema.types != types:
        parts = engine.map(to_sql_types({}, {"schema": schema, "categories": categories}), parts)
    return SqlInput(parts, schema, node.position if node.position in ids else None)


def row_sum_type(terms: Iterable[pa.DataType]) -> pa.DataType:
    return pa.float64() if pa.float64() in set(terms) else pa.int64()


@task("tables.crossing:with_row_sums", stage="reading")
def with_row_sums(part: Partition, context: Context) -> Tables:
    columns = dict(zip(part.table.column_names, part.table.columns, strict=True))
    zeros = to_arrow(np.zeros(part.table.num_rows, np.int64))
    for id, terms in context.params["sums"].items():
        values = [columns[term] for term in terms]
        values = [pc.coalesce(v, zeros.cast(v.type)) if v.null_count else v for v in values]
        try:
            total = reduce(pc.add_checked, [v for v in values if v.type == zeros.type], zeros)
        except pa.ArrowInvalid:
            raise InputError(
                "row_sum is too large for an integer.\nRead a column with --type COLUMN=number."
            ) from None
        if floats := [v for v in values if v.type != zeros.type]:
            total = reduce(pc.add, floats, total.cast(pa.float64(), safe=False))
        columns[id] = total
    names = context.params["columns"]
    yield pa.Table.from_arrays([columns[id] for id in names], names)
