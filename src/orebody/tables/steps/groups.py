"""Grouping, with aggregates and conditions on them."""

import re
from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass

from orebody.errors import UsageError
from orebody.tables.expressions import as_column
from orebody.tables.expressions.aggregates import AGGREGATES, Aggregation, canonical
from orebody.tables.expressions.values import Value, required
from orebody.tables.relation import Key, Relation
from orebody.tables.run import Run, Step
from orebody.tables.selectors import picked
from orebody.tables.steps.columns import Named, named_items, projected, with_columns

_SIMPLE = re.compile(
    r"(\w+)\s*\(\s*(distinct\s)?(.*?)(?:,\s*([\d.]{1,20})\s*)?\)", re.IGNORECASE | re.DOTALL
)


@dataclass(frozen=True)
class Aggregate:
    source: Step
    keys: tuple[Named, ...]
    items: tuple[Named, ...]
    conditions: tuple[str, ...] = ()

    def bind(self, run: Run) -> Relation:
        rows = self.source.bind(run)
        keyed = projected(run, rows, self.keys) if self.keys else rows._replace(columns=[])
        keys = [column._replace(verbatim=None) for column in keyed.columns]
        run.mentioned += keys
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
    if re.fullmatch(r"count\s*(\(\s*\*?\s*\))?", text, re.IGNORECASE):
        yield name or "count", "", aggregation("count", [])
        return
    match = _SIMPLE.fullmatch(text)
    function = match[1].lower() + ("_distinct" if match[2] else "") if match else ""
    if (
        not match
        or canonical(function) not in AGGREGATES
        or (match[4] or "").count(".") > 1
        or match[4] == "."
    ):
        return
    columns = picked(run, aggregation.rows, match[3].strip()) or []
    if len(columns) > 1:
        columns = [column for column in columns if column.id not in aggregation.keys]
    if name and len(columns) > 1:
        raise UsageError(
            f"{text} gives {len(columns):,} columns, so it cannot be called {name}.\n"
            f"Leave the name out, or total across each row: sum(row_sum('{match[3]}'))."
        )
    run.mentioned += columns
    level = [Value("", columns[0].type, float(match[4]))] if match[4] and columns else []
    for column in columns:
        value = aggregation(function, [Value.of(column), *level])
        yield name or f"{column.name}_{function}", match[4] or "", value


def _general(aggregation: Aggregation, groups: Relation, text: str) -> Value:
    from orebody.tables.expressions.compiler import Compiler

    return Compiler(aggregation.run, groups, (aggregation.rows, aggregation)).compile(text)
