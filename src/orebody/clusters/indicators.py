"""Text as coordinates: each value of a category, and each item, gets one that is 0 or 1."""

from collections.abc import Iterator, Sequence
from functools import partial
from typing import NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from orebody._support.arrays import is_list, one_chunk, texts, to_arrow, to_numpy
from orebody.clusters.kernels.aliases import Doubles
from orebody.clusters.sparse import SparseMatrix
from orebody.engines.protocol import Engine, Partition, Partitions
from orebody.engines.tasks import Context, task
from orebody.errors import InputError, TooLargeError
from orebody.files.write.cells import plain_text

_UNKNOWN, _MISSING = -1, -2
_BYTES_A_VALUE = 1000
"""For its name, and for its coordinate in a few centers and their sums."""


class Indicators(NamedTuple):
    """These coordinates come after those of the numbers."""

    values: dict[str, list[str]]
    """Those of each column, as text, in the order of their coordinates."""
    baskets: bool = False
    """Whether there is one column, which holds lists of items."""

    @staticmethod
    def found_in(
        engine: Engine, parts: Partitions, names: list[str], baskets: bool
    ) -> "Indicators":
        """With the sorted values of the partitions' columns, which have these `names`."""
        most = engine.limit // _BYTES_A_VALUE
        table = engine.reduce(_list_values(), parts, partial(_distinct_values, most + 1))
        if table is None:
            raise InputError("There are no points to cluster.")
        found = {n: one_chunk(c).flatten() for n, c in zip(names, table.columns, strict=True)}
        if sum(map(len, found.values())) > most:
            raise TooLargeError(
                f"Column {max(names, key=lambda name: len(found[name]))} has too many different "
                f"values: the memory limit has room for {most:,}.\n"
                "Leave it out if it holds ids. Otherwise drop its rare values, or raise --memory."
            )
        values = {name: sorted(some.to_pylist()) for name, some in found.items()}
        if empty := [name for name, some in values.items() if not some]:
            raise InputError(f"Column {empty[0]} has no values to cluster by.")
        return Indicators(values, baskets)

    @property
    def names(self) -> list[str]:
        return [
            value if self.baskets else f"{column}={value}"
            for column, values in self.values.items()
            for value in values
        ]

    def spans(self, dims: int) -> dict[str, slice]:
        """Each column's coordinates, among `dims` in all."""
        ends = np.cumsum([0, *map(len, self.values.values())])
        ends = (ends + dims - ends[-1]).tolist()
        return dict(zip(self.values, map(slice, ends, ends[1:]), strict=False))

    def points(self, table: pa.Table, columns: Sequence[str], numbers: Doubles) -> SparseMatrix:
        """Each row's `numbers`, and then its indicators, which are read from `columns`.

        A missing category gives NaN. A value that is not known here sets no indicator.
        """
        rows, first = numbers.shape
        dims = first + sum(map(len, self.values.values()))
        cells = [one_chunk(table.column(name)) for name in columns]
        if self.baskets:
            return _baskets(cells[0], *self.values.values())
        places, values = [np.broadcast_to(np.arange(first), numbers.shape)], [numbers]
        spans = self.spans(dims).values()
        for column, known, span in zip(cells, self.values.values(), spans, strict=True):
            codes = _codes(column, known)
            places.append(span.start + np.maximum(codes, 0))
            values.append(np.where(codes == _MISSING, np.nan, codes >= 0))
        flat = (np.column_stack(arrays).ravel() for arrays in (places, values))
        offsets = np.arange(rows + 1) * (first + len(cells))
        return SparseMatrix.of(offsets, next(flat), next(flat), dims)


def _baskets(lists: pa.Array, items: list[str]) -> SparseMatrix:
    codes, dims = _codes(lists.flatten(), items), len(items)
    cells = np.sort((flattened_rows(lists) * dims + codes)[codes >= 0])
    rows, columns = np.divmod(cells[np.diff(cells, prepend=-1) > 0], dims)
    offsets = rows.searchsorted(np.arange(len(lists) + 1))
    return SparseMatrix.of(offsets, columns, np.ones(len(columns)), dims)


def flattened_rows(lists: pa.Array) -> NDArray[np.int64]:
    """The row of each value of `lists.flatten()`, which skips any that a null list spans."""
    lengths = to_numpy(pc.list_value_length(lists)) * to_numpy(lists.is_valid())
    return np.repeat(np.arange(len(lists)), lengths)


def _codes(cells: pa.Array, known: list[str]) -> NDArray[np.int64]:
    """Each cell's place among the known values, or else _UNKNOWN or _MISSING."""
    cells = cells.dictionary_decode() if pa.types.is_dictionary(cells.type) else cells
    coded = _hashable(cells).dictionary_encode(null_encoding="encode")
    spelled = as_text(coded.dictionary)
    places = pc.index_in(spelled, value_set=texts(known))
    others = np.where(to_numpy(spelled.is_valid()), np.int64(_UNKNOWN), _MISSING)
    codes = np.where(to_numpy(places.is_valid()), to_numpy(places), others)
    return codes.take(to_numpy(coded.indices))


def _hashable(values: pa.Array) -> pa.Array:
    """Arrow finds no distinct values in an extension type, such as a UUID or a pandas period."""
    return plain_text(values) if isinstance(values.type, pa.BaseExtensionType) else values


def as_text(values: pa.Array) -> pa.Array:
    """A value's one spelling. A gap makes floats of a column of whole numbers, so 1.0 is 1."""
    values = values.dictionary_decode() if pa.types.is_dictionary(values.type) else values
    spelled = pc.utf8_trim_whitespace(plain_text(values))
    if not pa.types.is_floating(values.type):
        return spelled
    numbers = to_numpy(values.cast(pa.float64()))
    whole = to_numpy(values.is_valid()) & (numbers == np.rint(numbers)) & (abs(numbers) < 2**63)
    digits = to_arrow(np.where(whole, numbers, 0).astype(np.int64)).cast(pa.string())
    spelled = pc.if_else(to_arrow(whole), digits, spelled)
    return pc.if_else(to_arrow(np.isnan(numbers)), pa.nulls(len(values), pa.string()), spelled)


def _as_row(columns: list[pa.Array], most: int | None = None) -> pa.Table:
    lists = [
        pa.LargeListArray.from_arrays(to_arrow(np.array([0, len(values)])), values)
        for values in (column.unique().drop_null()[:most] for column in columns)
    ]
    return pa.Table.from_arrays(lists, list(map(str, range(len(lists)))))


@task("clusters:list_values", stage="listing values", light=True)
def _list_values(part: Partition, context: Context) -> Iterator[pa.Table]:
    """One row, with a list of each column's distinct values."""
    columns = map(one_chunk, part.table.columns)
    flat = (column.flatten() if is_list(column.type) else column for column in columns)
    yield _as_row([as_text(_hashable(column).unique()) for column in flat])


def _distinct_values(most: int, tables: Sequence[pa.Table]) -> pa.Table:
    columns = pa.concat_tables(tables).columns
    return _as_row([one_chunk(column).flatten() for column in columns], most)
