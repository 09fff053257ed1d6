"""Baskets from tables with a row a basket: one-hot columns, or categorical ones."""

from collections.abc import Iterator, Sequence
from functools import reduce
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
from orebody.patterns.baskets.evidence import ABSENT, PRESENT
from orebody.patterns.baskets.items import tidy
from orebody.tables.letter_case import caseless


def rows_with_item(
    name: object, column: pa.Array, quantities: bool = False, present: str = "1"
) -> NDArray[np.intp]:
    """The rows where a column marks its item. A missing value marks none.

    With `quantities`, any number above 0 is a mark. `present` is one more spelling of a mark.
    """
    kind = column.type
    if pa.types.is_decimal(kind):
        column = column.cast(kind := pa.float64())
    if pa.types.is_boolean(kind) or pa.types.is_integer(kind) or pa.types.is_floating(kind):
        values = to_numpy(column)
        marked = values if values.dtype == bool else (values != 0) & (values == values)
        marked = values > 0 if quantities else marked
        rows = np.flatnonzero(marked & to_numpy(column.is_valid()) if column.null_count else marked)
        odd = [] if quantities else values[rows][values[rows] != 1][:1].tolist()
    else:
        codes, spellings = encode(cells.or_else(cells.plain_text(column), ""))
        marks, yes = caseless(spellings).to_pylist(), (present, *PRESENT)
        rows = np.flatnonzero(np.array([mark in yes for mark in marks], bool)[codes])
        odd = [mark for mark in marks if mark not in yes + ABSENT]
    if odd:
        holds = "only numbers" if quantities else "only 0 and 1, or true and false"
        header = "If the first row names the items, say so with --header.\n" * (name == "column1")
        raise InputError(
            f"A table with a column an item holds {holds}, and its column {name!r} holds "
            f"{odd[0]!r}.\n{header}Give that column to --basket if it names the baskets, or leave "
            "it out with --columns.\nFor quantities, use --layout quantities; in Python, "
            'ob.as_baskets(frame, layout="quantities").'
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


@task("patterns.baskets.wide:code_one_hot", stage="reading baskets", light=True)
def code_one_hot(part: Partition, context: Context) -> Iterator[pa.Table]:
    """Every column but the `keys` is an item, which `labels` names."""
    table = part.table.drop_columns(context.params["keys"])
    named = zip(table.column_names, table.columns, strict=True)
    marks = {key: context.params[key] for key in context.params.keys() & {"quantities", "present"}}
    rows = [rows_with_item(name, one_chunk(column), **marks) for name, column in named]
    yield _with_ids(one_hot(rows, part.table.num_rows, context.shared["labels"]), part, context)


@task("patterns.baskets.wide:code_categories", stage="reading baskets", light=True)
def code_categories(part: Partition, context: Context) -> Iterator[pa.Table]:
    """Every cell outside the `keys` is the item `column=value`, or with `bare` just its value."""
    table = part.table.drop_columns(context.params["keys"])
    names, codes = [], np.empty((table.num_rows, table.num_columns), np.int32)
    known = 0
    for index, name in enumerate(table.column_names):
        codes[:, index], values = encode(table.column(index))
        codes[:, index] += known
        values = _spelled(values, name, context)
        prefix = "" if "bare" in context.params else f"{name}="
        names.append(cells.join(prefix, nulled(values, pc.is_in(values, texts([""])))))
        known += len(values)
    items = tidy(pa.concat_arrays([texts([]), *names]))
    offsets = np.arange(table.num_rows + 1, dtype=np.int32) * np.int32(table.num_columns)
    coded = Coded(offsets, codes.ravel(), items)
    # Empty cells pad a short basket, and are not counted as missing items.
    coded = coded.renamed(items) if "bare" in context.params else coded.without_missing(items)
    yield _with_ids(coded, part, context)


def _spelled(values: pa.Array, name: str, context: Context) -> pa.Array:
    """A column's distinct values as text, or the names of their ranges if it has been cut."""
    floats = pa.types.is_floating(values.type)
    values = nulled(values, pc.is_nan(values)) if floats else values
    if (tops := context.shared.get(f"{name} tops")) is not None:
        above = (pc.greater(values, top).cast(pa.int32()) for top in tops)
        return context.shared[f"{name} names"].take(reduce(pc.add, above))
    if floats and "bare" in context.params:  # pandas turns integers with gaps into floats.
        return pc.replace_substring_regex(cells.plain_text(values), r"\.0$", "")
    return tidy(cells.plain_text(values))
