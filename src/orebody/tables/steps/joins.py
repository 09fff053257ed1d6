"""Steps that combine tables: joins, as-of joins and concatenation."""

from collections.abc import Sequence
from dataclasses import dataclass

import pyarrow as pa

from orebody._support.wording import listed
from orebody.errors import UsageError
from orebody.files.read.column_names import folded, matching, unique_names
from orebody.tables.expressions.ordering import ordered, ranks
from orebody.tables.expressions.values import Value, cast_sql, null_sql, unified
from orebody.tables.relation import Column, Key, Layer, Relation, Union, order_sql
from orebody.tables.run import QueryRun, Step
from orebody.tables.selectors import separate

KINDS = {"inner": "INNER", "left": "LEFT", "right": "RIGHT", "outer": "FULL", "full": "FULL"}
Pair = tuple[Column, Column]


def _pairs(run: QueryRun, left: Relation, right: Relation, keys: Sequence[str]) -> list[Pair]:
    """Each key is a name that both tables have, or `left_name=right_name`."""
    pairs = []
    for key in separate(keys, left):
        one, _, other = (key, "", "") if left.matching(key) else key.partition("=")
        pairs.append((left.column(one), right.column(other or one)))
        run.mentioned += pairs[-1]
        for dataset, name in (column.origin for column in pairs[-1] if column.origin):
            dataset.check_key(name)
    return pairs


def _join_keys(run: QueryRun, left: Relation, right: Relation, keys: Sequence[str]) -> list[Pair]:
    if not keys:
        shared = [name for name in left.names if right.matching(name)]
        choice = f"Both tables have {listed(shared)}." if shared else "Write it as left=right."
        raise UsageError(f"A join needs the columns to match, given by --on.\n{choice}")
    return _pairs(run, left, right, keys)


def _unified(run: QueryRun, columns: Sequence[Column], user: str = "A join") -> list[Value]:
    """Columns in one type, with no value changed on the way."""
    if any(column.holds_codes for column in columns):
        columns = [column.as_written for column in columns]
    values = list(map(Value.of, columns))
    if any(value.kind in ("integer", "number") for value in values):
        values = [_as_number(run, value) for value in values]
    return unified(run, values, user, lossless=True)


def _as_number(run: QueryRun, value: Value) -> Value:
    """A basket's key may be text only to keep the spelling of a file's decimals."""
    origin = value.column.origin if value.column and value.kind == "text" else None
    if not (origin and origin[0].may_hide_names(origin[1])):
        return value
    return Value(cast_sql(run, value.sql, pa.float64()), pa.float64())


def merged_column(run: QueryRun, name: str, parts: Sequence[Column]) -> tuple[Column, list[str]]:
    """One column that holds the values of all the parts, and the SQL that each gives it."""
    first = parts[0]
    if first.categories and all(first.categories.same_as(part.categories) for part in parts):
        return first._replace(name=name, id=run.new_id()), [part.id for part in parts]
    values = _unified(run, parts, f"Column {name}")
    # If one part is a lookalike, so is the whole. But codes are numbers only if all parts are.
    numbers = all(part.holds_codes or part.verbatim for part in parts)
    lookalikes = (part for part in parts if part.lookalike and (numbers or not part.holds_codes))
    origin = next((part.origin for part in lookalikes), None)
    column = run.new_column(name, values[0].type)._replace(origin=origin)
    return column, [value.sql for value in values]


def _beside(left: Sequence[Column], right: Sequence[Column], suffix: str) -> list[Column]:
    """A right name that clashes gets the suffix, and a number too if an earlier join made that."""
    taken = {folded(column.name) for column in left}
    names = [c.name + suffix * (folded(c.name) in taken) for c in right]
    names = unique_names([*(column.name for column in left), *names])[len(left) :]
    return [*left, *(c._replace(name=name) for c, name in zip(right, names, strict=True))]


@dataclass(frozen=True)
class Join:
    left: Step
    right: Step
    keys: tuple[str, ...]
    how: str
    suffix: str

    def bind(self, run: QueryRun) -> Relation:
        left, right = self.left.bind(run), self.right.bind(run)
        pairs = _join_keys(run, left, right, self.keys)
        outputs: dict[str, str] = {}
        tests, merged = [], {}
        for pair in pairs:
            one, other = _unified(run, pair)
            tests.append(f"{one.sql} = {other.sql}")
            if KINDS[self.how] in ("RIGHT", "FULL"):
                column, sides = merged_column(run, pair[0].name, pair)
                merged[column.name], outputs[column.id] = column, f"coalesce({', '.join(sides)})"
        keys = {other.name for _, other in pairs}
        columns = _beside(
            [merged.get(c.name, c) for c in left.columns],
            [c for c in right.columns if c.name not in keys],
            self.suffix,
        )

        if KINDS[self.how] == "FULL" and not left.streamed:
            # The left's own order may lack values, and could not then put the right's extras last.
            marked = left.layered({(mark := run.new_id()): "0"})
            left = marked._replace(order=[Key(mark), *left.order])
        kind, nodes = KINDS[self.how], [left.node, right.node]
        if right.most_rows > left.most_rows:
            # DuckDB holds the second table in its hash table.
            kind, nodes = {"LEFT": "RIGHT", "RIGHT": "LEFT"}.get(kind, kind), nodes[::-1]
        node = Layer(nodes, outputs, f"{{0}} AS l {kind} JOIN {{1}} AS r ON {' AND '.join(tests)}")
        first, second = (right, left) if self.how == "right" else (left, right)
        most_rows = (left.most_rows + 1) * (right.most_rows + 1)
        return Relation(node, columns, [*first.order, *second.order], False, most_rows)


@dataclass(frozen=True)
class FilterJoin:
    """The left rows that have a match (`semi`), or that have none (`anti`)."""

    left: Step
    right: Step
    keys: tuple[str, ...]
    how: str

    def bind(self, run: QueryRun) -> Relation:
        left, right = self.left.bind(run), self.right.bind(run)
        pairs = (_unified(run, pair) for pair in _join_keys(run, left, right, self.keys))
        tests = " AND ".join(f"{one.sql} = {other.sql}" for one, other in pairs)
        tail = f"{{0}} AS l {run.form(self.how)} JOIN {{1}} AS r ON {tests}"
        return left._replace(node=Layer([left.node, right.node], tail=tail), streamed=False)


@dataclass(frozen=True)
class AsOfJoin:
    """Sorts both tables together, and carries each right row onto the left rows that follow it.

    Spark has no as-of join, and DuckDB's picks any of the right rows that tie.
    """

    left: Step
    right: Step
    on: str
    by: tuple[str, ...]
    forward: bool
    suffix: str

    def bind(self, run: QueryRun) -> Relation:
        left, right = self.left.bind(run), self.right.bind(run)
        times, pairs = _pairs(run, left, right, [self.on]), _pairs(run, left, right, self.by)
        if len(times) != 1:
            raise UsageError("An as-of join is on one column.\nGive exact matches with --by.")
        moments, user = list(map(Value.of, times[0])), "An as-of join"
        moments = unified(run, ranks(moments, user) or ordered(run, moments, user), user)
        is_left, *keys, time = (run.new_id() for _ in range(len(pairs) + 2))
        lefts, rights = {is_left: "1"}, {is_left: "0"}
        matches = [*(_unified(run, pair) for pair in pairs), moments]
        for id, (one, other) in zip([*keys, time], matches, strict=True):
            lefts[id], rights[id] = one.sql, other.sql
        lefts |= dict.fromkeys(
            [*(c.id for c in right.columns), *(k.id for k in right.order)], "NULL"
        )
        rights |= dict.fromkeys(
            [*(c.id for c in left.columns), *(k.id for k in left.order)], "NULL"
        )
        both = Union([Layer([left.node], lefts), Layer([right.node], rights)])

        ties = [key.reversed() if self.forward else key for key in right.order]
        order = order_sql([Key(time, self.forward), Key(is_left), *ties])
        window = (
            f"PARTITION BY {', '.join(keys)} " * bool(keys)
            + f"ORDER BY {order} ROWS UNBOUNDED PRECEDING"
        )
        complete = " AND ".join(f"{id} IS NOT NULL" for id in [*keys, time])
        matched, found, outputs = [], {}, {}
        for column in right.columns:
            if column not in [other for _, other in pairs]:
                latest, result = run.new_id(), column._replace(id=run.new_id(), verbatim=None)
                # The box keeps a missing value of the latest row from being skipped.
                boxed = f"CASE WHEN {is_left} = 0 THEN {run.form('box', column.id)} END"
                found[latest] = f"{run.form('last_present', boxed)} OVER ({window})"
                outputs[result.id] = f"CASE WHEN {complete} THEN {latest}.v END"
                matched.append(result)
        node = Layer([Layer([both], found)], outputs, f"{{0}} WHERE {is_left} = 1")
        columns = _beside([c._replace(verbatim=None) for c in left.columns], matched, self.suffix)
        return left._replace(node=node, columns=columns, streamed=False)


@dataclass(frozen=True)
class Concat:
    """Columns are matched by name. One that a table lacks is missing in its rows."""

    sources: tuple[Step, ...]

    def bind(self, run: QueryRun) -> Relation:
        relations = [source.bind(run) for source in self.sources]
        found: dict[str, dict[int, Column]] = {}
        for number, relation in enumerate(relations):
            own = set(relation.names)
            known = [name for name in found if name not in own]
            for column in relation.columns:
                alike = [] if column.name in found else matching(column.name, known)
                name = alike[0] if alike else column.name
                found.setdefault(name, {})[number] = column
                run.mentioned.append(column)

        table = run.new_id()
        branches = [{table: str(number)} for number in range(len(relations))]
        columns = []
        for name, parts in found.items():
            column, sources = merged_column(run, name, list(parts.values()))
            columns.append(column)
            given = dict(zip(parts, sources, strict=True))
            absent = "NULL" if column.categories else null_sql(run, column.type)
            for number, branch in enumerate(branches):
                branch[column.id] = given.get(number, absent)

        streamed = all(relation.streamed for relation in relations)
        shared = run.new_id()
        order = [Key(table), Key(shared)]
        for relation, branch in zip(relations, branches, strict=True):
            plain = relation.streamed and len(relation.order) == 1
            branch[shared] = relation.order[0].id if plain else "0"
            for key in [] if plain else relation.order:
                order.append(key._replace(id=run.new_id()))
                for other in branches:
                    other[order[-1].id] = key.id if other is branch else "NULL"
        node = Union(
            [Layer([r.node], branch) for r, branch in zip(relations, branches, strict=True)]
        )
        return Relation(node, columns, order, streamed, sum(r.most_rows for r in relations))
