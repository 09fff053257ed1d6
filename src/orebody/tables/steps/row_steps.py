"""Steps that choose and order rows."""

import re
from collections.abc import Iterable
from dataclasses import dataclass
from numbers import Integral
from typing import Any

from orebody.errors import UsageError
from orebody.tables.expressions.ordering import ordered
from orebody.tables.expressions.values import Value, balanced, required
from orebody.tables.relation import InputNode, Key, Relation, order_sql
from orebody.tables.run import QueryRun, Step
from orebody.tables.selectors import columns_of, picked, separate
from orebody.tables.steps.column_steps import Computation, as_column, compiled

_DIRECTION = re.compile(r"(.*\S)\s++(asc|desc)(?:ending)?", re.IGNORECASE | re.DOTALL)
_NULLS = re.compile(r"(.*\S)\s++nulls\s++(first|last)", re.IGNORECASE | re.DOTALL)
_LAST_ROW = 2**62
_FEW_ROWS = 1_000_000


@dataclass(frozen=True)
class Where:
    source: Step
    condition: str

    def bind(self, run: QueryRun) -> Relation:
        relation = self.source.bind(run)
        computation = Computation(run, relation)
        test = required(run, computation.value(self.condition, relation), "boolean", "A condition")
        return computation.relation().layered(tail=f"{{0}} WHERE {test.sql}")


@dataclass(frozen=True)
class Sort:
    source: Step
    keys: tuple[str, ...]
    descending: bool

    def bind(self, run: QueryRun) -> Relation:
        if not self.keys:
            raise UsageError("sort_by needs at least one column.")
        if self.descending not in (True, False):
            raise UsageError(
                'descending is True or False.\nGive each key its own way, as in "a desc, b".'
            )
        relation = self.source.bind(run)
        outputs: dict[str, str] = {}
        keys = []
        for text in separate(self.keys, relation):
            text, nulls = _without(_NULLS, text, relation)
            text, direction = _without(_DIRECTION, text, relation)
            down = direction == "desc" if direction else self.descending
            columns = picked(run, relation, text) or []
            run.mentioned += columns
            for value in list(map(Value.of, columns)) or [compiled(run, relation, text)]:
                if value.literal is not None:
                    raise UsageError(f"Cannot sort by the constant {text}.\nName a column.")
                if value.kind == "text":
                    [value] = ordered(run, [value], "Sorting")
                keys.append(Key(as_column(run, "", value, outputs).id, down, nulls == "first"))
        # The order so far breaks ties, which makes the sort stable.
        order = {key.id: key for key in reversed([*keys, *relation.order])}
        ids = dict.fromkeys(key.id for key in [*keys, *relation.order])
        return relation.layered(outputs)._replace(order=[order[id] for id in ids], streamed=False)


def _without(ending: re.Pattern[str], key: str, relation: Relation) -> tuple[str, str]:
    """A sort key and the word that ends it, unless that is part of a column's name."""
    match = None if relation.matching(key) else ending.fullmatch(key)
    return (match[1], match[2].lower()) if match else (key, "")


@dataclass(frozen=True)
class Limit:
    source: Step
    count: int

    def bind(self, run: QueryRun) -> Relation:
        if self.count >= 2**31:  # Spark's LIMIT takes 32 bits.
            return Rows(self.source, (range(min(self.count, _LAST_ROW)),)).bind(run)
        return limited(self.source.bind(run), self.count)


def limited(relation: Relation, count: int) -> Relation:
    node = relation.node
    if isinstance(node, InputNode) and node.start and relation.streamed and count <= _FEW_ROWS:
        relation = relation._replace(node=node.start(count))
    if not relation.order or count >= 2**31:
        return relation if count else relation.layered(tail="{0} LIMIT 0")
    # Ordering makes the engine read, and so check, every row, whichever thread finishes first.
    relation = relation.layered(tail=f"{{0}} ORDER BY {order_sql(relation.order)} LIMIT {count:d}")
    return relation._replace(streamed=False, most_rows=min(count, relation.most_rows))


def numbered(run: QueryRun, relation: Relation) -> Relation:
    """The relation, ordered by one column that counts its rows from 1."""
    streamed = relation.streamed and run.keeps_order
    window = "" if streamed else f"ORDER BY {order_sql(relation.order) or 'NULL'}"
    id = run.new_id()
    relation = relation.layered({id: f"row_number() OVER ({window})"})
    return relation._replace(order=[Key(id)], streamed=streamed)


def with_one_key(run: QueryRun, relation: Relation) -> Relation:
    """The relation, ordered by one ascending column that is never missing."""
    in_input_order = relation.streamed and len(relation.order) == 1
    return relation if in_input_order else numbered(run, relation)


def row_ranges(items: Iterable[Any]) -> tuple[range, ...]:
    """Indices, ranges, slices and text like `0,5,10:20`, as ranges."""
    ranges: list[range] = []
    for item in items:
        if isinstance(item, str):
            ranges += (_range(piece) for piece in item.split(","))
        elif isinstance(item, Integral) and not isinstance(item, bool):
            ranges.append(range(int(item), int(item) + 1))
        elif isinstance(item, slice | range):
            stop = _LAST_ROW if item.stop is None else item.stop
            ranges.append(range(item.start or 0, stop, item.step or 1))
        elif isinstance(item, Iterable):
            ranges += row_ranges(item)
        else:
            raise UsageError(f"Rows are chosen by whole numbers and ranges, not by {item!r}.")
    if any(
        min(r.start, r.stop, r.step - 1) < 0 or max(r.stop, r.step, r.start) > _LAST_ROW
        for r in ranges
    ):
        raise UsageError("Rows count up from 0.\nFor the last rows, sort in reverse and limit.")
    return tuple(ranges)


def _range(text: str) -> range:
    if not (match := re.fullmatch(r"\s*(?:(\d{1,18})|(\d{0,18}):(\d{0,18}))\s*", text)):
        raise UsageError(
            f"Cannot read {text!r} as rows.\nWrite them like 0,5,10:20, counting from 0."
        )
    if match[1]:
        return range(int(match[1]), int(match[1]) + 1)
    return range(int(match[2] or 0), int(match[3] or _LAST_ROW))


@dataclass(frozen=True)
class Rows:
    source: Step
    ranges: tuple[range, ...]

    def bind(self, run: QueryRun) -> Relation:
        end = max((r.stop for r in self.ranges), default=0)
        relation = self.source.bind(run)
        # A short prefix spares Spark from numbering all the rows on one executor.
        relation = numbered(run, limited(relation, end) if end <= _FEW_ROWS else relation)
        index = f"({relation.order[0].id} - 1)"
        singles = [f"{r.start:d}" for r in self.ranges if len(r) == 1]
        tests = [run.among(index, singles or ["-1"])] + [
            f"({index} >= {r.start:d} AND {index} < {r.stop:d} "
            f"AND ({index} - {r.start:d}) % {r.step:d} = 0)"
            for r in self.ranges
            if len(r) > 1
        ]
        return relation.layered(tail=f"{{0}} WHERE {balanced(tests, 'OR')}")


@dataclass(frozen=True)
class Distinct:
    """Keeps the first row of each combination of values."""

    source: Step
    selectors: tuple[str, ...]

    def bind(self, run: QueryRun) -> Relation:
        relation = self.source.bind(run)
        columns = columns_of(run, relation, self.selectors) or relation.columns
        ids = ", ".join(dict.fromkeys(column.id for column in columns))
        first = run.new_id()
        if len(columns) == len(relation.columns):
            relation = with_one_key(run, relation)
            relation = relation.layered(
                {first: f"min({relation.order[0].id})"}, f"{{0}} GROUP BY {ids}"
            )
            columns = [column._replace(verbatim=None) for column in relation.columns]
            return relation._replace(columns=columns, order=[Key(first)], streamed=False)
        window = f"PARTITION BY {ids} ORDER BY {order_sql(relation.order) or 'NULL'}"
        relation = relation.layered({first: f"row_number() OVER ({window})"})
        return relation.layered(tail=f"{{0}} WHERE {first} = 1")._replace(streamed=False)
