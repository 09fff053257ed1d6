"""What happens to partitions on their way into SQL, and out of it."""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from functools import reduce

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from orebody._support.arrays import one_chunk, to_arrow
from orebody.engines.protocol import Partition
from orebody.engines.tasks import Context, task
from orebody.errors import InputError
from orebody.files.read.reader import WrongGuess
from orebody.tables.carriers import restored
from orebody.tables.levels import Levels

Tables = Iterator[pa.Table]


class Overflow(WrongGuess):
    """An exact integer, in the column whose id is the message, does not fit in 64 bits."""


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
                "row_sum is too large for an integer.\nGive the columns --type number."
            ) from None
        if floats := [v for v in values if v.type != zeros.type]:
            total = reduce(pc.add, floats, total.cast(pa.float64(), safe=False))
        columns[id] = total
    names = context.params["columns"]
    yield pa.Table.from_arrays([columns[id] for id in names], names)


@task("tables.crossing:pick", stage="reading")
def pick(part: Partition, context: Context) -> Tables:
    yield part.table.select(context.params["columns"]).rename_columns(context.params["names"])


@task("tables.crossing:carry", stage="reading")
def carry(part: Partition, context: Context) -> Tables:
    table, schema = part.table, context.shared["schema"]
    try:
        for id, levels in context.shared["levels"].items():
            ranked = levels.carried(one_chunk(table[id]), schema.field(id).type)
            table = table.set_column(schema.get_field_index(id), id, ranked)
        yield table.cast(schema)
    except (pa.ArrowInvalid, pa.ArrowNotImplementedError) as error:
        raise InputError(
            f"This engine cannot hold a column's values exactly: {error}.\n"
            "Leave the column out, or give it another type."
        ) from error


@dataclass(frozen=True)
class Restore:
    """Gives a query's tables their names and types."""

    ids: Sequence[str]
    schema: pa.Schema
    levels: Mapping[str, Levels] = field(default_factory=dict)

    def __call__(self, tables: Tables) -> Tables:
        return map(self.table, tables)

    def table(self, table: pa.Table) -> pa.Table:
        carried = dict(zip(table.column_names, table.columns, strict=True))
        columns = []
        for id, name, kind in zip(self.ids, self.schema.names, self.schema.types, strict=True):
            values, levels = one_chunk(carried[id]), self.levels.get(id)
            try:
                columns.append(levels.restored(values) if levels else restored(values, kind))
            except pa.ArrowInvalid as error:
                if kind == pa.int64():
                    raise Overflow(id) from None
                raise InputError(f"Column {name} cannot hold a value: {error}.") from error
        return pa.Table.from_arrays(columns, schema=self.schema)
