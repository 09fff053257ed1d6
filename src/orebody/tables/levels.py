"""Ordered categoricals. SQL carries each value with its rank, as a struct that sorts by rank."""

from dataclasses import dataclass

import pyarrow as pa
import pyarrow.compute as pc

from orebody._support.arrays import one_chunk
from orebody.engines.protocol import Dialect
from orebody.files.types.arrow import TYPES, is_ordered, type_name
from orebody.tables.carriers import carrier

RANK, VALUE = "r", "v"


@dataclass(frozen=True, eq=False)
class Levels:
    type: pa.DictionaryType
    values: pa.Array
    """Every category, used or not, from the least."""

    @classmethod
    def of(cls, column: pa.ChunkedArray) -> "Levels | None":
        """For a column whose chunks share their dictionary."""
        if not is_ordered(column.type):
            return None
        return cls(column.type, one_chunk(column[:1]).dictionary)

    @property
    def ascend(self) -> bool:
        """Whether the values' own order is the same, so that a comparison needs no ranks."""
        values = self.values.to_pylist()
        return type_name(self.type) in TYPES and values == sorted(values)

    def same_as(self, other: "Levels | None") -> bool:
        return other is not None and self.values.equals(other.values)

    def carrier(self, dialect: Dialect) -> pa.DataType:
        return pa.struct([(RANK, pa.int64()), (VALUE, carrier(self.type, dialect))])

    def carried(self, column: pa.DictionaryArray, kind: pa.StructType) -> pa.StructArray:
        ranks = column.indices
        if not column.dictionary.equals(self.values):
            ranks = pc.index_in(column.dictionary, self.values).take(ranks)
        if ranks.null_count > column.null_count:
            raise pa.ArrowInvalid("an ordered categorical has a value that is not in its order")
        values = getattr(self.values, "storage", self.values).cast(kind[VALUE].type).take(ranks)
        return pa.StructArray.from_arrays(
            [ranks.cast(pa.int64()), values], fields=list(kind), mask=ranks.is_null()
        )

    def restored(self, carried: pa.Array) -> pa.DictionaryArray:
        missing = carried.null_count == len(carried)
        ranks = pa.nulls(len(carried)) if missing else carried.flatten()[0]
        values = self.values.cast(self.type.value_type)
        return pa.DictionaryArray.from_arrays(
            ranks.cast(self.type.index_type), values, ordered=True
        )
