"""The two sides of a table of rules, as lists of item codes."""

from typing import NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from orebody.files.arrays import one_chunk, to_numpy
from orebody.files.batches import plain_schema
from orebody.patterns.candidates import SetList

SIDES = ("antecedent", "consequent")
NAMES = ("antecedent_names", "consequent_names")


class Sides(NamedTuple):
    items: pa.Array
    """Ascending. An item's code is its place here."""
    antecedents: SetList
    consequents: SetList

    @staticmethod
    def of(rules: pa.Table) -> "Sides":
        both = rules.select(SIDES)
        lists = [one_chunk(column) for column in both.cast(plain_schema(both.schema)).columns]
        members = [side.flatten() for side in lists]
        items = pa.chunked_array(members).unique()
        items = items.take(pc.array_sort_indices(items))
        coded = [
            SetList(
                np.append(0, np.cumsum(to_numpy(side.value_lengths()), dtype=np.int64)),
                to_numpy(pc.index_in(values, value_set=items)).copy(),
            )
            for side, values in zip(lists, members, strict=True)
        ]
        return Sides(items, *coded)

    def joined(self) -> SetList:
        """Each rule's antecedent, followed by its consequent."""
        (left, left_codes), (right, right_codes) = self.antecedents, self.consequents
        codes = np.empty(len(left_codes) + len(right_codes), np.int32)
        codes[np.arange(len(left_codes)) + np.repeat(right[:-1], np.diff(left))] = left_codes
        codes[np.arange(len(right_codes)) + np.repeat(left[1:], np.diff(right))] = right_codes
        return SetList(left + right, codes)
