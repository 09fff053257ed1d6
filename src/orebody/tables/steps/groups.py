"""Grouping, with aggregates and conditions on them."""

import re
from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass

import pyarrow as pa

from orebody.errors import UsageError
from orebody.tables.expressions.aggregates import AGGREGATES, Aggregation, canonical
from orebody.tables.expressions.values import Value, required
from orebody.tables.relation import Key, Relation
from orebody.tables.run import QueryRun, Step
from orebody.tables.selectors import picked
from orebody.tables.steps.column_steps import Named, as_column, named_items, projected, with_columns

_CALL = re.compile(r"(\w++)\s*+\(\s*+(distinct\s)?(.*)\)", re.IGNORECASE | re.DOTALL)
_CONSTANT = re.compile(r"'[^']*'|-?[\d.]+|true|false", re.IGNORECASE)
_LEVEL = re.compile(r"\d{1,9}(\.\d{0,20})?|\.\d{1,20}")


@dataclass(frozen=True)
class Aggregate:
    source: Step
    keys: tuple[Named, ...]
    items: tuple[Named, ...]
    conditions: tuple[str, ...] = ()

    def bind(self, run: QueryRun) -> Relation:
        return self.of(run, self.source.bind(run))

    def of(self, run: QueryRun, rows: Relation) -> Relation:
        for name, text in named_items(self.keys, rows):
            if name and rows.matching(name) and _CONSTANT.fullmatch(text):
                raise UsageError(
                    f"{name}={text} names a constant, which makes one group.\n"
                    f"To group by the condition, put it in brackets: ({name} = {text})."
                )
        keyed = projected(run, rows, self.keys) if self.keys else rows._replace(columns=[])
        keys = [column._replace(verbatim=None) for column in keyed.columns]
        run.mentioned += keys
        for dataset, name in (key.origin for key in keys if key.origin):
            dataset.check_key(name)
        rows = rows._replace(node=keyed.node)
        ids = list(dict.fromkeys(column.id for column in keys))
        aggregation = Aggregation(run, rows, ids)

        groups = keyed._replace(columns=keys)
        results = [
            result
            for name, text in named_items(self.items, rows)
            for result in list(_simple(aggregation, name, text))
            or [(name or text, "", _general(aggregation, groups, text))]
        ]
        repeats = Counter(name for name, _, _ in results)
        outputs: dict[str, str] = {}
        columns = keys + [
            as_column(
                run, f"{name}_{level}" if repeats[name] > 1 and level else name, value, outputs
            )
            for name, level, value in results
        ]
        named = with_columns(groups, columns)
        tests = [
            required(run, _general(aggregation, named, text), "boolean", "A condition").sql
            for text in self.conditions
        ]
        relation = aggregation.relation().layered(outputs)
        for test in tests:
            relation = relation.layered(tail=f"{{0}} WHERE {test}")
        return Relation(
            relation.node, columns, [Key(id) for id in ids], False, rows.most_rows if ids else 1
        )


def _simple(
    aggregation: Aggregation, name: str | None, text: str
) -> Iterator[tuple[str, str, Value]]:
    """`sum(price)` and `sum(sales_*)`: the name, any quantile level, and the value of each."""
    run = aggregation.run
    if "".join(text.lower().split()) in ("count", "count()", "count(*)"):
        yield name or "count", "", aggregation("count", [])
        return
    if not (call := _CALL.fullmatch(text)):
        return
    function = call[1].lower() + ("_distinct" if call[2] else "")
    if canonical(function) not in AGGREGATES:
        return
    selector, comma, level = (part.strip() for part in call[3].rpartition(","))
    if not (function == "quantile" and comma and _LEVEL.fullmatch(level)):
        selector, level = call[3].strip(), ""
    columns = picked(run, aggregation.rows, selector) or []
    if len(columns) > 1:
        columns = [column for column in columns if column.id not in aggregation.keys]
    if name and len(columns) > 1:
        raise UsageError(
            f"{text} gives {len(columns):,} columns, so it cannot be called {name}.\n"
            f"Leave the name out, or total across each row: sum(row_sum('{selector}'))."
        )
    run.mentioned += columns
    extra = [Value("", pa.float64(), float(level))] if level else []
    for column in columns:
        value = aggregation(function, [Value.of(column), *extra])
        yield name or f"{column.name}_{function}", level, value


def _general(aggregation: Aggregation, groups: Relation, text: str) -> Value:
    from orebody.tables.expressions.compiler import Compiler

    return Compiler(aggregation.run, groups, (aggregation.rows, aggregation)).compile(text)
