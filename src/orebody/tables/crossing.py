"""What happens to partitions on their way into SQL, and out of it."""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from functools import reduce

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from orebody.engines.protocol import Partition
from orebody.engines.tasks import Context, task
from orebody.errors import InputError
from orebody.files.arrays import one_chunk, to_arrow
from orebody.files.tabular.cells import Surprise
from orebody.tables.carriers import restored

Tables = Iterator[pa.Table]


class Overflow(Surprise):
    """An exact integer, in the column whose id is the message, does not fit in 64 bits."""


def row_sum_type(terms: Iterable[pa.DataType]) -> pa.DataType:
    return pa.float64() if pa.float64() in set(terms) else pa.int64()


@task("Reading")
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


@task("Reading")
def pick(part: Partition, context: Context) -> Tables:
    yield part.table.select(context.params["columns"]).rename_columns(context.params["names"])


@task("Reading")
def carry(part: Partition, context: Context) -> Tables:
    try:
        yield part.table.cast(context.shared["schema"])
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

    def __call__(self, tables: Tables) -> Tables:
        return map(self.table, tables)

    def table(self, table: pa.Table) -> pa.Table:
        carried = dict(zip(table.column_names, table.columns, strict=True))
        columns = []
        for id, field in zip(self.ids, self.schema, strict=True):
            try:
                columns.append(restored(one_chunk(carried[id]), field.type))
            except pa.ArrowInvalid as error:
                if field.type == pa.int64():
                    raise Overflow(id) from None
                raise InputError(f"Column {field.name} cannot hold a value: {error}.") from error
        return pa.Table.from_arrays(columns, schema=self.schema)
