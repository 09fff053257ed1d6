"""Baskets from tables with a row a basket: one-hot columns, or categorical ones."""

from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from orebody._support.arrays import one_chunk, texts, to_numpy
from orebody.engines.protocol import Partition
from orebody.engines.tasks import Context, task
from orebody.errors import InputError
from orebody.files.write import cells
from orebody.patterns.baskets.coded import Coded, basket_ids, encode, nulled
from orebody.patterns.baskets.items import tidy
from orebody.tables.letter_case import caseless

PRESENT = ("1", "1.0", "1,0", "true", "t", "yes", "y", "x")
ABSENT = ("0", "0.0", "0,0", "false", "f", "no", "n", "", "?")


def rows_with_item(name: object, column: pa.Array) -> NDArray[np.intp]:
    """The rows where a one-hot column marks its item. A missing value marks none."""
    kind = column.type
    if pa.types.is_boolean(kind) or pa.types.is_integer(kind) or pa.types.is_floating(kind):
        values = to_numpy(column)
        marked = values if values.dtype == bool else (values != 0) & (values == values)
        rows = np.flatnonzero(marked & to_numpy(column.is_valid()) if column.null_count else marked)
        odd = values[rows][values[rows] != 1][:1].tolist()
    else:
        codes, spellings = encode(cells.or_else(cells.plain_text(column), ""))
        marks = caseless(spellings).to_pylist()
        rows = np.flatnonzero(np.array([mark in PRESENT for mark in marks], bool)[codes])
        odd = [mark for mark in marks if mark not in PRESENT + ABSENT]
    if odd and name == "column1":
        raise InputError(
            f"A one-hot table holds only 0 and 1, and its first column holds {odd[0]!r}.\n"
            "If the first row names the items, say so with --header. "
            "If that column names the baskets, give --basket column1."
        )
    if odd:
        raise InputError(
            f"A one-hot table holds only 0 and 1, or true and false, and its column {name!r} "
            f"holds {odd[0]!r}.\nIf that column names the baskets, drop it or give it to --basket. "
            "For quantities, pass `frame > 0`.\nFor order lines, use "
            "ob.Table(frame).baskets(basket=, item=), or --basket and --item."
        )
    return rows


def one_hot(rows: Sequence[NDArray[Any]], count: int, labels: pa.Array) -> Coded:
    """Turn each item's rows into each row's items."""
    codes = np.repeat(np.arange(len(rows), dtype=np.int32), [len(some) for some in rows])
    # NumPy sorts 16-bit keys by radix, in linear time.
    keys = np.concatenate([np.zeros(0, np.intp), *rows]).astype(np.min_scalar_type(count))
    offsets = np.zeros(count + 1, np.int32)
    np.cumsum(np.bincount(keys, minlength=count), out=offsets[1:])
    return Coded(offsets, codes[np.argsort(keys, kind="stable")], labels).without_missing(labels)


def _with_ids(coded: Coded, part: Partition, context: Context) -> pa.Table:
    ids = basket_ids(part.table.select(context.params["keys"])) if context.params["ids"] else None
    return coded._replace(ids=ids).table()


@task("patterns.baskets.wide:code_one_hot", stage="reading baskets")
def code_one_hot(part: Partition, context: Context) -> Iterator[pa.Table]:
    """Every column but the `keys` is an item, which `labels` names."""
    table = part.table.drop_columns(context.params["keys"])
    named = zip(table.column_names, table.columns, strict=True)
    rows = [rows_with_item(name, one_chunk(column)) for name, column in named]
    yield _with_ids(one_hot(rows, part.table.num_rows, context.shared["labels"]), part, context)


@task("patterns.baskets.wide:code_categories", stage="reading baskets")
def code_categories(part: Partition, context: Context) -> Iterator[pa.Table]:
    """Every cell outside the `keys` is the item `column=value`."""
    table = part.table.drop_columns(context.params["keys"])
    names, codes = [], np.empty((table.num_rows, table.num_columns), np.int32)
    known = 0
    for index, name in enumerate(table.column_names):
        codes[:, index], values = encode(table.column(index))
        codes[:, index] += known
        values = tidy(cells.plain_text(values))
        names.append(cells.join(f"{name}=", nulled(values, pc.is_in(values, texts([""])))))
        known += len(values)
    items = tidy(pa.concat_arrays([texts([]), *names]))
    offsets = np.arange(table.num_rows + 1, dtype=np.int32) * np.int32(table.num_columns)
    yield _with_ids(Coded(offsets, codes.ravel(), items).without_missing(items), part, context)
