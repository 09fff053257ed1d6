"""The conditions that subgroups are made of.

Each feature's values fall into numbered *cells*: a category each, or the stretches between cuts.
The last cell is for missing values, and the one before it for all greater numbers or all other
categories. A condition is a range of one feature's cells.
"""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from orebody._support.arrays import to_arrow, to_numpy
from orebody.files.types.arrow import type_name
from orebody.patterns.subgroups.quantiles import Keys, key_values, sort_keys
from orebody.patterns.subgroups.survey import MOST_CATEGORIES, CommonValues, KeySample

Conjunctions = NDArray[np.int32]
"""A subgroup in each row, as the numbers of its conditions. Short ones are padded with `ALWAYS`."""
ALWAYS = 0
"""The condition that every row meets."""
_FEW_CUTS = 24


class Feature(NamedTuple):
    field: pa.Field
    marks: pa.Array
    """Its categories as text, or the sort keys of its cuts. Both ascend."""
    least_count: int = 1
    """The rows that a category needs to give a condition."""

    @staticmethod
    def of_categories(field: pa.Field, common: CommonValues, rows: int) -> "Feature":
        least = rows // MOST_CATEGORIES + 1 if common.error else 1
        values = common.values.filter(to_arrow(common.counts + common.error >= least))
        if type_name(field.type) == "number":  # NaN and infinity are no ids.
            values = values.filter(pc.match_substring_regex(values, r"\d"))
        return Feature(field, values.sort(), least)

    @staticmethod
    def of_numbers(field: pa.Field, summary: KeySample, quantiles: Keys | None) -> "Feature":
        """Without `quantiles`, it is cut between all its values."""
        cuts = summary.distinct[:-1]
        if quantiles is not None:
            # A cut at the greatest value would split nothing, so it moves down to the next.
            cuts = np.unique(np.minimum(quantiles, cuts[-1]))
        return Feature(field, to_arrow(cuts))

    @property
    def is_cut(self) -> bool:
        return bool(self.marks.type == pa.int64())

    @property
    def n_cells(self) -> int:
        return len(self.marks) + 2

    def ranges(self) -> list[tuple[int, int]]:
        """The first and last cell of each condition. Lower bounds come before upper bounds."""
        marks, last = range(len(self.marks)), len(self.marks)
        missing = (last + 1, last + 1)
        if not self.is_cut:
            return [*((mark, mark) for mark in marks), missing]
        return [*((mark + 1, last) for mark in marks), *((0, mark) for mark in marks), missing]

    def text(self, low: int, high: int) -> str:
        """The condition, as `Table.where` takes it."""
        from orebody.tables.expressions.spelling import name_text, value_text

        name, kind = name_text(self.field.name), self.field.type
        if low > len(self.marks):
            return f"{name} is null"
        if self.is_cut:
            cuts = key_values(to_numpy(self.marks), kind)
            operator, cut = (">", cuts[low - 1]) if low else ("<=", cuts[high])
            return f"{name} {operator} {value_text(cut)}"
        bare = type_name(kind) in ("integer", "number", "boolean")
        return f"{name} = {self.marks[low].as_py() if bare else value_text(self.marks[low])}"


def find_cells(values: pa.Array, marks: pa.Array, cells: NDArray[np.uint8 | np.uint16]) -> None:
    """Fill in the cell of each of a feature's values."""
    if pa.types.is_dictionary(values.type):
        places = pc.index_in(values.dictionary.cast(marks.type), marks)
        known = np.where(to_numpy(places.is_valid()), to_numpy(places), len(marks))
        # The codes of nulls may be anything.
        np.append(known, 0).astype(cells.dtype).take(to_numpy(values.indices), None, cells, "clip")
    elif len(marks) > _FEW_CUTS:
        cells[:] = np.searchsorted(to_numpy(marks), sort_keys(values))
    else:
        keys, cells[:] = sort_keys(values), 0
        for cut in to_numpy(marks):
            cells += (keys > cut).view(np.uint8)
    if values.null_count:
        cells[to_numpy(values.is_null())] = len(marks) + 1


class Conditions:
    """All features' conditions, numbered in the order of the features, after `ALWAYS`."""

    def __init__(self, features: Sequence[Feature]) -> None:
        self.features = features
        self.n_cells = np.array([feature.n_cells for feature in features], np.int32)
        own = [(n, *cells) for n, feature in enumerate(features) for cells in feature.ranges()]
        self.ranges = np.array([(0, 0, features[0].n_cells - 1), *own], np.int32)
        """For each condition: its feature, its first cell and its last."""
        self.feature_of = self.ranges[:, 0].copy()

    def __len__(self) -> int:
        return len(self.ranges)

    def text(self, conjunction: Conjunctions) -> str:
        ranges = self.ranges[conjunction[conjunction != ALWAYS]].tolist()
        return " and ".join(self.features[n].text(low, high) for n, low, high in ranges)

    def conjunctions_by_size(self, usable: Conjunctions, max_size: int) -> NDArray[np.float64]:
        """How many conjunctions of 0, 1, ... `max_size` can be made of some conditions."""
        sizes = np.append(1.0, np.zeros(max_size))
        each = np.bincount(self.feature_of[usable], minlength=len(self.features))
        for feature, alone in zip(self.features, each.tolist(), strict=True):
            cuts = len(feature.marks) * feature.is_cut
            sizes = np.convolve(sizes, [1, alone, cuts * (cuts - 1) // 2])[: max_size + 1]
        return sizes
