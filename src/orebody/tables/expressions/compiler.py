"""Turns a syntax tree into typed SQL. Whatever is not listed here is refused."""

from __future__ import annotations

import re
from collections.abc import Callable, Sequence

import pyarrow as pa
from sqlglot import exp

from orebody._support.wording import shortened
from orebody.errors import UsageError
from orebody.files.read.column_names import UnknownColumnError
from orebody.files.types.formats import type_word
from orebody.files.types.strings import WIDE
from orebody.tables.expressions import functions, operators
from orebody.tables.expressions.aggregates import AGGREGATES, Layers, canonical
from orebody.tables.expressions.ordering import sort_key
from orebody.tables.expressions.spelling import name_text
from orebody.tables.expressions.syntax import CALL, is_sql_function, parse
from orebody.tables.expressions.values import (
    Value,
    balanced,
    literal,
    required,
    unified,
    unsupported,
)
from orebody.tables.expressions.windows import MAX_OFFSET, WINDOW_FUNCTIONS, Window, WindowFrame
from orebody.tables.relation import Key, Relation, input_under
from orebody.tables.run import QueryRun
from orebody.tables.selectors import columns_of
from orebody.tables.sql import row_sum_type
from orebody.tables.sql_types import BIG_INTEGER

Aggregator = Callable[[str, Sequence[Value]], Value]

_MAX_SQL = 8 << 20
_MAX_TERMS = 200
_ARITHMETIC = {
    exp.Add: "+",
    exp.Sub: "-",
    exp.Mul: "*",
    exp.Div: "/",
    exp.Mod: "%",
    exp.DPipe: "||",
}
_COMPARISONS = {
    exp.EQ: "=",
    exp.NEQ: "<>",
    exp.LT: "<",
    exp.LTE: "<=",
    exp.GT: ">",
    exp.GTE: ">=",
    exp.NullSafeEQ: "IS NOT DISTINCT FROM",
    exp.NullSafeNEQ: "IS DISTINCT FROM",
}
_TYPE_WORDS = {"timestampntz": "timestamp", "smallint": "integer", "char": "text"}


class Compiler:
    """With `groups`, aggregates read its relation's rows, and all else reads `relation`.

    Windows are allowed if there are `windows` to add their SQL to.
    """

    def __init__(
        self,
        run: QueryRun,
        relation: Relation,
        groups: tuple[Relation, Aggregator] | None = None,
        windows: Layers | None = None,
    ) -> None:
        self.run, self.relation, self.groups, self.windows = run, relation, groups, windows

    def compile(self, text: str) -> Value:
        try:
            return self.value(parse(text))
        except RecursionError:
            raise _too_large() from None

    def value(self, node: exp.Expr) -> Value:
        value = self._value(node)
        if len(value.sql) > _MAX_SQL:
            raise _too_large()
        return value

    def _value(self, node: exp.Expr) -> Value:
        match node:
            case exp.Paren():
                return self.value(node.this)
            case exp.Column():
                return self._column(node)
            case exp.Identifier():  # how sqlglot 25 reads the list in `x in items`
                return self._column(exp.column(node))
            case (
                exp.Literal()
                | exp.Boolean()
                | exp.Null()
                | exp.Neg(this=exp.Literal(is_string=False))
            ):
                return self._literal(node)
            case exp.Neg():
                value = functions.numeric(self.run, self.value(node.this), "The operator -")
                return Value(f"(- {value.sql})", value.type)
            case exp.Anonymous():
                return self._call(node.name.removeprefix(CALL), node.expressions)
            case exp.Extract():
                return self._call(node.name.lower(), [node.expression])
            case exp.Window(this=exp.Anonymous()) if not node.args.get("alias"):
                return self._window(node)
            case exp.Cast() if not node.to.args.get("nested"):
                named = node.to.args.get("kind") or node.to.this
                word = named if isinstance(named, str) else named.name
                word = type_word(_TYPE_WORDS.get(word.lower(), word))
                if word == "number" and node.to.expressions:
                    raise unsupported(_spelled(node.to), "For so many digits, use round(x, 2).")
                return operators.cast(self.run, self.value(node.this), word, type(node) is exp.Cast)
            case exp.Case():
                return self._case(node)
        if type(node) in _ARITHMETIC:
            return self._arithmetic(node)
        negation = "NOT " if node.args.get("negate") else ""
        return Value(f"({negation}({self._condition(node)}))", pa.bool_())

    def _condition(self, node: exp.Expr) -> str:
        run = self.run
        match node:
            case exp.And() | exp.Or():
                word = "AND" if isinstance(node, exp.And) else "OR"
                return balanced([self._boolean(term, word) for term in node.flatten()], word)
            case exp.Not():
                return f"NOT {self._boolean(node.this, 'NOT')}"
            case exp.Is(expression=exp.Null()):
                return f"{self.value(node.this).sql} IS NULL"
            case exp.Is(expression=exp.Boolean()):
                truth = "TRUE" if node.expression.this else "FALSE"
                return f"{self._boolean(node.this, 'IS')} IS {truth}"
            case exp.Between() if not node.args.get("symmetric"):
                ends = [self.value(node.args[name]) for name in ("this", "low", "high")]
                return "{} BETWEEN {} AND {}".format(
                    *operators.comparable(run, ends, "BETWEEN", True)
                )
            case exp.In() if node.expressions:
                values = [self.value(item) for item in [node.this, *node.expressions]]
                first, *rest = operators.comparable(run, values, "IN", False)
                return run.among(first, rest)
            case exp.In() if isinstance(
                field := node.args.get("field"), exp.Column | exp.Identifier
            ):
                return functions.in_list(run, self.value(field), self.value(node.this), "IN").sql
            case exp.Like() | exp.ILike():
                text, pattern = (
                    required(run, self.value(n), "text", "LIKE").sql
                    for n in (node.this, node.expression)
                )
                pattern = run.form("like_pattern", pattern)
                return f"{text} {'LIKE' if isinstance(node, exp.Like) else 'ILIKE'} {pattern}"
        if operator := _COMPARISONS.get(type(node)):  # type: ignore[arg-type]
            values = [self.value(node.this), self.value(node.expression)]
            if operator in ("=", "<>") and isinstance(node.expression, exp.Null):
                raise UsageError(f"{operator} null is never true.\nWrite is null, or is not null.")
            ordered = operator in ("<", "<=", ">", ">=")
            return f" {operator} ".join(
                operators.comparable(run, values, f"The operator {operator}", ordered)
            )
        if isinstance(node, exp.BitwiseAnd | exp.BitwiseOr | exp.BitwiseNot):
            raise unsupported(_spelled(node), "Combine conditions with and, or and not.")
        raise unsupported(_spelled(node))

    def _boolean(self, node: exp.Expr, user: str) -> str:
        return required(self.run, self.value(node), "boolean", user).sql

    def _column(self, node: exp.Column) -> Value:
        name = ".".join(part.name for part in node.parts)
        try:
            column = self.relation.column(name)
        except UnknownColumnError as error:
            if self.groups and self.groups[0].matching(name):
                raise UsageError(
                    f"A group may have several values of {name}.\n"
                    f"Put it inside an aggregate, such as max({name_text(name)})."
                ) from None
            raise UnknownColumnError(f"{error}\nText goes in 'single quotes'.") from None
        self.run.mentioned.append(column)
        return Value.of(column)

    def _literal(self, node: exp.Expr) -> Value:
        if isinstance(node, exp.Null):
            return Value("CAST(NULL AS STRING)", pa.null())
        if isinstance(node, exp.Boolean):
            return literal(self.run, bool(node.this), pa.bool_())
        if node.is_string:
            if re.search("[\ud800-\udfff]", node.name):
                raise UsageError(f"The text {node.name!a} is not UTF-8.")
            return literal(self.run, node.name, pa.string())
        digits = f"-{node.this.name}" if isinstance(node, exp.Neg) else node.name
        if re.fullmatch(r"-?\d{1,38}", digits):
            whole = int(digits)
            return literal(
                self.run, whole, pa.int64() if -(2**63) <= whole < 2**63 else BIG_INTEGER
            )
        try:
            return literal(self.run, float(digits), pa.float64())
        except ValueError:
            raise UsageError(f"{shortened(digits)} is not a number.") from None

    def _arithmetic(self, node: exp.Expr) -> Value:
        """A chain like `a + b + c` is walked in a loop, since it can be long."""
        chain = []
        while type(node) in _ARITHMETIC:
            chain.append((_ARITHMETIC[type(node)], node.expression))  # type: ignore[index]
            node = node.this
        if len(chain) > _MAX_TERMS:
            raise UsageError(f"An expression may chain at most {_MAX_TERMS} terms.\nUse row_sum.")
        value = self.value(node)
        for operator, term in reversed(chain):
            if (
                isinstance(term, exp.Interval)
                and operator in "+-"
                and term.this
                and re.fullmatch(r"-?\d{1,12}", term.this.name)
            ):
                value = operators.shifted(
                    self.run,
                    value,
                    int(term.this.name) * (1 if operator == "+" else -1),
                    term.text("unit"),
                )
            else:
                value = operators.arithmetic(self.run, operator, value, self.value(term))
        return value

    def _case(self, node: exp.Case) -> Value:
        branches = node.args["ifs"]
        tests = [
            b.this if node.this is None else exp.EQ(this=node.this.copy(), expression=b.this.copy())
            for b in branches
        ]
        outcomes = [*(b.args["true"] for b in branches), node.args.get("default") or exp.Null()]
        *results, default = unified(self.run, [self.value(n) for n in outcomes], "CASE")
        whens = [
            f"WHEN {self._boolean(test, 'WHEN')} THEN {result.sql}"
            for test, result in zip(tests, results, strict=True)
        ]
        return Value(
            f"(CASE {' '.join(whens)} ELSE {default.sql} END)" if whens else default.sql,
            default.type,
        )

    def _call(self, name: str, arguments: Sequence[exp.Expr]) -> Value:
        if canonical(name) in AGGREGATES:
            return self._aggregate(name, arguments)
        if name in WINDOW_FUNCTIONS:
            raise UsageError(f"{name} needs a window, as in {name}(...) over (order by day).")
        others = [*AGGREGATES, *WINDOW_FUNCTIONS]
        name = functions.function_named(name, others, is_sql_function(name))
        values: list[Value] = []
        for argument in arguments:
            if name.startswith("row_") and argument.is_string:
                values += map(Value.of, columns_of(self.run, self.relation, [argument.name]))
            else:
                values.append(self.value(argument))
        if name == "row_sum" and (total := self._summed_early(values)):
            return total
        return functions.call(self.run, name, values)

    def _summed_early(self, values: Sequence[Value]) -> Value | None:
        """Many columns straight from an input are added before they reach SQL."""
        source = input_under(self.relation.node)
        if source is None or len(values) < WIDE:
            return None
        kinds = {source.types.get(value.sql) for value in values}
        if not kinds <= {pa.int64(), pa.float64()}:
            return None
        source.sums[id := self.run.new_id()] = [value.sql for value in values]
        return Value(id, row_sum_type(kinds))

    def _aggregate(self, name: str, arguments: Sequence[exp.Expr]) -> Value:
        if self.groups is None:
            raise UsageError(
                f"{name} is an aggregate, so it belongs in --agg (in Python, agg), and not inside "
                f"another.\nTo give it to each row, write {name}(...) over (partition by ...). "
                "Within one row, use row_sum, row_mean, row_min, row_max or row_count."
            )
        return self._over_rows(*self.groups, name, arguments)

    def _over_rows(
        self, rows: Relation, aggregator: Aggregator, name: str, arguments: Sequence[exp.Expr]
    ) -> Value:
        match arguments:
            case [exp.Star()] if name == "count":
                arguments = []
            case [exp.Distinct(expressions=inside)] if name == "count":
                name, arguments = "count_distinct", inside
        return aggregator(name, [Compiler(self.run, rows).value(node) for node in arguments])

    def _window(self, node: exp.Window) -> Value:
        name = node.this.name.removeprefix(CALL)
        if self.windows is None:
            raise unsupported(
                "a window in this place",
                "Make it a column first, with --with (in Python, with_columns).",
            )
        if name not in WINDOW_FUNCTIONS and canonical(name) not in AGGREGATES:
            known = ", ".join(WINDOW_FUNCTIONS)
            raise unsupported(f"{name} over a window", f"Use an aggregate, or one of {known}.")
        plain = Compiler(self.run, self.relation)
        partition = [plain.value(key) for key in node.args.get("partition_by") or []]
        for dataset, key in (v.column.origin for v in partition if v.column and v.column.origin):
            dataset.check_key(key)
        order = []
        for term in node.args["order"].expressions if node.args.get("order") else []:
            if (value := plain.value(term.this)).literal is not None:
                raise UsageError(f"Cannot order a window by the constant {value}.\nName a column.")
            sql = sort_key(self.run, value, "A window")
            order.append(Key(sql, bool(term.args.get("desc")), bool(term.args.get("nulls_first"))))
        frame = _frame(spec) if (spec := node.args.get("spec")) else None
        window = Window(self.run, self.relation, self.windows, partition, order, frame)
        return self._over_rows(self.relation, window, name, node.this.expressions)


def _frame(spec: exp.WindowSpec) -> WindowFrame:
    kind, offsets = spec.text("kind").lower(), list[int | None]()
    for end, open_side in [("start", "preceding"), ("end", "following")]:
        size, side = spec.text(end).lower(), spec.text(f"{end}_side").lower()
        if size == "current row" or not spec.args.get(end):
            offsets.append(0)
        elif (size, side) == ("unbounded", open_side):
            offsets.append(None)
        elif (
            kind == "rows"
            and side
            and re.fullmatch("[0-9]{1,10}", size)
            and int(size) <= MAX_OFFSET
        ):
            offsets.append(-int(size) if side == "preceding" else int(size))
    if len(offsets) < 2 or kind == "groups" or spec.args.get("exclude"):
        raise unsupported(
            f"the frame {_spelled(spec)}",
            "Count rows, as in rows between 6 preceding and current row.",
        )
    first, last = offsets
    if first is not None and last is not None and first > last:
        raise UsageError(f"The frame {_spelled(spec)} ends before it starts.")
    return WindowFrame(first, last, with_ties=kind == "range")


def _spelled(node: exp.Expr) -> str:
    return shortened(re.sub(CALL, "", node.sql(), flags=re.IGNORECASE))


def _too_large() -> UsageError:
    return UsageError("The expression is too deep.\nCompute its parts as columns of their own.")
