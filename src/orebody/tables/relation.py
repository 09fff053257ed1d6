"""A bound step: its columns, its row order, and the SQL layers that compute them.

Every column has an id like `c12` that is unique in its run, and only ids appear in SQL. So a
layer's text tells exactly which columns it needs from below, and files yield only those.
"""

import re
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from typing import NamedTuple

import pyarrow as pa

from orebody.engines.protocol import Partitions
from orebody.files.read.column_names import matching, resolve
from orebody.files.read.dataset import Dataset
from orebody.files.types.lookalikes import Lookalike
from orebody.tables.sql_types import OrderedCategories

IDS = re.compile(r"\bc\d+\b")


class Column(NamedTuple):
    name: str
    type: pa.DataType
    id: str
    origin: tuple[Dataset, str] | None = None
    """The file column that it repeats unchanged."""
    verbatim: str | None = None
    """The id of its text as the file has it, where that may tell equal numbers apart."""
    categories: OrderedCategories | None = None
    """The order of a categorical, whose id then holds a rank with each value."""

    @property
    def lookalike(self) -> Lookalike | None:
        return self.origin[0].lookalike(self.origin[1]) if self.origin else None

    @property
    def holds_codes(self) -> bool:
        """Whether it is text like 1.1 and 1.10, which serves as a number where one is needed."""
        return bool((lookalike := self.lookalike) and lookalike.kind == "codes")

    @property
    def as_written(self) -> "Column":
        """The column as its file's text, if it is decimals that could be codes."""
        return Column(self.name, pa.string(), self.verbatim) if self.verbatim else self

    @property
    def field(self) -> pa.Field:
        """The column as it is outside SQL."""
        return pa.field(self.name, self.categories.type if self.categories else self.type)


def categories_of(columns: Sequence[Column]) -> dict[str, OrderedCategories]:
    return {column.id: column.categories for column in columns if column.categories}


class Key(NamedTuple):
    id: str
    descending: bool = False
    missing_first: bool = False

    def reversed(self) -> "Key":
        return Key(self.id, not self.descending, not self.missing_first)


def order_sql(keys: Sequence[Key]) -> str:
    return ", ".join(
        f"{key.id} {'DESC' if key.descending else 'ASC'} "
        f"NULLS {'FIRST' if key.missing_first else 'LAST'}"
        for key in keys
    )


@dataclass(frozen=True, eq=False)
class InputNode:
    """Rows that come from outside SQL."""

    types: Mapping[str, pa.DataType]
    open: Callable[[Mapping[str, str]], Partitions]
    """Takes the names to give, each with a column's id. There is at least one."""
    position: str
    start: "Callable[[int], InputNode] | None" = None
    """The same input cut short after at least so many rows, if that saves reading it all."""
    sums: dict[str, Sequence[str]] = field(default_factory=dict)
    """Further ids, each the sum across a row of some others. Wide sums are slow in SQL."""
    categories: Mapping[str, OrderedCategories] = field(default_factory=dict)


@dataclass(frozen=True, eq=False)
class Layer:
    """`SELECT ... FROM {tail}`, where `tail` calls the layers below `{0}` and `{1}`."""

    below: "Sequence[Node]"
    outputs: Mapping[str, str] = field(default_factory=dict)
    """The SQL for each new id. Any other id passes through."""
    tail: str = "{0}"


@dataclass(frozen=True, eq=False)
class Union:
    """The rows of layers that all define the same ids."""

    below: Sequence[Layer]


Node = InputNode | Layer | Union


def defined_in(node: Node) -> set[str]:
    if isinstance(node, InputNode):
        return {*node.types, node.position, *node.sums}
    own = set(node.outputs) if isinstance(node, Layer) else set()
    return own.union(*map(defined_in, node.below))


def input_under(node: Node) -> InputNode | None:
    """The input whose rows these still are, some of them perhaps left out."""
    while (
        isinstance(node, Layer)
        and len(node.below) == 1
        and "GROUP BY" not in node.tail
        and "" not in node.outputs
    ):
        node = node.below[0]
    return node if isinstance(node, InputNode) else None


class _RelationFields(NamedTuple):
    node: Node
    columns: Sequence[Column]
    order: Sequence[Key]
    """Sorting by these gives the rows' one right order."""
    streamed: bool
    """Whether DuckDB yields that order unasked, as it does for filters and projections."""
    most_rows: float
    """An estimate that errs on the high side."""


class Relation(_RelationFields):
    """A subclass, because a named tuple cannot keep the index that wide tables need."""

    @cached_property
    def _by_name(self) -> dict[str, Column]:
        return {column.name: column for column in self.columns}

    @property
    def names(self) -> list[str]:
        return list(self._by_name)

    @property
    def schema(self) -> pa.Schema:
        return pa.schema([column.field for column in self.columns])

    def matching(self, name: str) -> list[str]:
        """The names that this one could stand for, in any letter case."""
        return matching(name, self._by_name)

    def column(self, name: str) -> Column:
        return self._by_name[resolve(name, self._by_name)]

    def layered(self, outputs: Mapping[str, str] = {}, tail: str = "{0}") -> "Relation":
        if not outputs and tail == "{0}":
            return self
        return self._replace(node=Layer([self.node], outputs, tail))
