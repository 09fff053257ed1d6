"""One pass that learns each column's values: its common categories, or a sample of its numbers."""

from collections.abc import Iterator, Sequence
from functools import partial
from typing import NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from orebody._support.arrays import one_chunk, to_arrow, to_numpy
from orebody.engines.protocol import Partition
from orebody.engines.tasks import Context, task
from orebody.patterns.items.array_tables import cells_of, row_of
from orebody.patterns.subgroups.features import FeatureRows
from orebody.patterns.subgroups.quantiles import (
    Keys,
    Selection,
    sample_stride,
    sampled,
    sorted_keys,
)

MOST_CATEGORIES = 1000
"""Of a column with more values, only those in over one in so many rows give conditions."""
TAIL = 1000
"""So many of a column's greatest values show whether they are running numbers."""


class CommonValues(NamedTuple):
    """A Misra-Gries summary: it holds every value that is in over 1 / MOST_CATEGORIES of rows."""

    values: pa.Array
    counts: Keys
    error: int
    """The most by which a count is too low. It is 0 unless there are too many values to hold."""

    def trimmed(self) -> "CommonValues":
        if len(self.counts) <= MOST_CATEGORIES:
            return self
        cut = int(np.partition(self.counts, -MOST_CATEGORIES - 1)[-MOST_CATEGORIES - 1])
        kept = self.counts > cut
        values = self.values.filter(to_arrow(kept))
        return CommonValues(values, self.counts[kept] - cut, self.error + cut)


class KeySample(NamedTuple):
    """The sort keys of a column of numbers, dates or times."""

    sample: Keys
    tail: Keys
    """Ascending: the least key, some distinct ones near the top, and the `TAIL` greatest."""
    n_values: int

    @property
    def distinct(self) -> Keys:
        """All the distinct keys if they are few. Otherwise the least, and the greatest few."""
        return np.unique(self.tail)

    def selection(self, rows: FeatureRows, ranks: Keys) -> Selection:
        sample = np.sort(self.sample, kind="stable")  # which is quick on ascending runs
        return Selection(ranks, sample, sample_stride(rows, rows.rows), self.n_values)


Summary = CommonValues | KeySample


def survey(rows: FeatureRows, few: int) -> list[Summary]:
    """A summary of the target and of each feature, with at least `few` distinct keys if it can."""
    params = {"stride": sample_stride(rows, rows.rows), "few": few}
    surveying = _survey(params, inline=rows.inline)
    return _summaries(rows.engine.reduce(surveying, rows.parts, partial(_merged, few)))


@task("subgroups:survey", stage="surveying columns")
def _survey(part: Partition, context: Context) -> Iterator[pa.Table]:
    stride, few, summaries = context.params["stride"], context.params["few"], list[Summary]()
    for column in part.table.columns:
        if pa.types.is_dictionary(column.type):
            coded = one_chunk(column)
            codes = to_numpy(coded.indices.drop_null()).astype(np.intp)
            counts = np.bincount(codes, minlength=len(coded.dictionary))
            used = coded.dictionary.filter(to_arrow(counts > 0))
            summaries.append(CommonValues(used, counts[counts > 0], 0).trimmed())
        else:
            keys = sorted_keys(column)
            summaries.append(KeySample(sampled(keys, stride, part), _tail(keys, few), len(keys)))
    yield _table(summaries)


def _tail(keys: Keys, few: int) -> Keys:
    """Of ascending keys."""
    lower = np.union1d(keys[:1], keys[:-1][keys[:-1] != keys[1:]][-few:])
    return np.append(lower[lower < keys[-TAIL:][:1]], keys[-TAIL:])


def _merged(few: int, tables: Sequence[pa.Table]) -> pa.Table:
    merged: list[Summary] = []
    for summary in _summaries(pa.concat_tables(tables)):
        if isinstance(summary, KeySample):
            merged.append(summary._replace(tail=_tail(np.sort(summary.tail), few)))
            continue
        coded = pc.dictionary_encode(summary.values)
        counts = np.zeros(len(coded.dictionary), np.int64)
        np.add.at(counts, to_numpy(coded.indices), summary.counts)
        merged.append(CommonValues(coded.dictionary, counts, summary.error).trimmed())
    return _table(merged)


def _table(summaries: Sequence[Summary]) -> pa.Table:
    """Categories travel as text, whatever their type."""
    cells = []
    for first, second, number in summaries:
        values = first if isinstance(first, np.ndarray) else first.cast(pa.large_string())
        cells += [values, second, np.array([number], np.int64)]
    return row_of(cells)


def _summaries(table: pa.Table) -> list[Summary]:
    """Of a table with several rows, their arrays end to end and their numbers added up."""
    cells, summaries = cells_of(table), list[Summary]()
    for first, second, numbers in zip(cells[::3], cells[1::3], cells[2::3], strict=True):
        rest = to_numpy(second), int(to_numpy(numbers).sum())
        is_text = first.type == pa.large_string()
        summaries.append(
            CommonValues(first, *rest) if is_text else KeySample(to_numpy(first), *rest)
        )
    return summaries
