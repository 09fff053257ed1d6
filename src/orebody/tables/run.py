"""One attempt to evaluate a plan, and the loop that tries again when a type guess was wrong."""

import itertools
import re
from collections.abc import Callable, Iterable, Mapping, Sequence
from typing import Any, Literal, Protocol, TypeVar, cast

import pyarrow as pa

from orebody._support import progress
from orebody.engines.protocol import (
    Engine,
    Partition,
    Partitions,
    Query,
    QueryMemoryError,
    SqlInput,
)
from orebody.engines.tasks import Context, task
from orebody.errors import InputError, UsageError
from orebody.files.read.column_names import UnknownColumnError
from orebody.files.read.reader import WrongGuess
from orebody.files.types.arrow import usable
from orebody.files.types.lookalikes import LookalikeError
from orebody.tables.dialects import FORMS
from orebody.tables.relation import (
    IDS,
    Column,
    InputNode,
    Key,
    Relation,
    categories_of,
    order_sql,
)
from orebody.tables.sql import rendered
from orebody.tables.sql_types import BIG_INTEGER, Overflow, Restore, Tables

T = TypeVar("T")
Constant = str | int | float | bool
Effort = Literal["none", "sample", "all"]
"""How much binding may run: nothing, the first block of `generate`, or whatever it needs."""
_SHORT_LIST = 64
_PARAMETERS = re.compile(r"[$:](p\d+)\b")


class TypeMismatchError(UsageError):
    """An expression or a step got a column of the wrong type."""


class NeedsRunning(Exception):
    """The columns depend on a pivot's rows or a user's function, and this run only looks."""


class Step(Protocol):
    """A frozen dataclass. Its name and fields are in the fingerprints that checkpoints keep."""

    def bind(self, run: "QueryRun") -> Relation: ...


class Guess(Protocol):
    """Something about the input that a run has assumed."""

    @property
    def certain(self) -> bool: ...

    def confirm(self) -> None:
        """Every row has been read, and none disagreed."""

    def reconsider(self, error: Exception) -> bool:
        """Look at the data again, and say whether the assumption has changed."""


class QueryRun:
    """What the steps of one attempt share: the engine, the guesses, and names for the SQL."""

    def __init__(
        self, engine: Engine, effort: Effort, big: Iterable[str], finished: dict[int, Any]
    ) -> None:
        """`big` has the ids of integer columns that have turned out to need over 64 bits."""
        self.engine, self.spark = engine, engine.dialect == "spark"
        self.effort, self.only_looking = effort, effort != "all"
        self.guesses: list[Guess] = []
        self.mentioned: list[Column] = []
        """The columns whose type guesses a type mismatch puts in question."""
        self.picks_by_type = False
        self.may_overflow = False
        self.staged = False
        """Whether sorts, groups, joins and windows run one at a time, which takes less memory."""
        self.keeps_order = not self.spark
        """Whether a `streamed` relation's rows arrive in order with no ORDER BY."""
        self.warnings: dict[str, None] = {}
        self._big, self._finished = set(big), finished
        self._ids = itertools.count()
        self._parameters: dict[str, Constant] = {}

    def once(self, owner: Step, source: Step, action: "Callable[[QueryRun, Relation], T]") -> T:
        """Evaluate `source` in runs of its own. A later attempt of this run reuses the answer."""
        if id(owner) not in self._finished:
            answer = evaluate(source, self.engine, action, finished=self._finished)
            self._finished[id(owner)] = answer
        return cast(T, self._finished[id(owner)])

    def new_id(self) -> str:
        return f"c{next(self._ids)}"

    def new_column(self, name: str, kind: pa.DataType) -> Column:
        return Column(name, usable(kind), self.new_id())

    def columns_for(self, schema: pa.Schema) -> list[Column]:
        return [self.new_column(field.name, field.type) for field in schema]

    def parameter(self, value: Constant) -> str:
        name = f"p{len(self._parameters)}"
        self._parameters[name] = value
        return self.form("parameter", name)

    def form(self, name: str, *arguments: object) -> str:
        """One of `dialects.FORMS`, in the engine's dialect."""
        template: str = getattr(FORMS[name], self.engine.dialect)
        return template.format(*arguments)

    def among(self, sql: str, items: Sequence[str]) -> str:
        """`sql IN (items)`. DuckDB searches a long list quickly only as a join."""
        if self.spark or len(items) <= _SHORT_LIST:
            return f"{sql} IN ({', '.join(items)})"
        self.keeps_order = False
        return f"{sql} IN (SELECT unnest([{', '.join(items)}]))"

    @property
    def certain(self) -> bool:
        """Whether the rows can be read with no `WrongGuess`. Ask once the partitions are made."""
        return not self.may_overflow and all(guess.certain for guess in self.guesses)

    def confirm(self) -> None:
        for guess in self.guesses:
            guess.confirm()

    def final(self, relation: Relation) -> Relation:
        """The relation with the types that its rows will have outside SQL."""
        columns = [
            c._replace(type=BIG_INTEGER) if c.id in self._big else c for c in relation.columns
        ]
        return relation._replace(columns=columns)

    def settled(self, relation: Relation) -> Partitions:
        """Rows that no revision can change. They are cached if that was needed to be sure."""
        parts = self.partitions(relation)
        if not (self.certain and isinstance(relation.node, InputNode) and relation.streamed):
            parts = self.engine.cache(parts)
            self.confirm()
        return parts

    def partitions(self, relation: Relation) -> Partitions:
        """The rows in order, lazily. Reading them may raise `WrongGuess`."""
        if isinstance(relation.node, InputNode) and relation.streamed:
            return relation.node.open({column.name: column.id for column in relation.columns})
        relation = self.final(relation)
        ids = [column.id for column in relation.columns]
        return self.sql(
            relation, ids, Restore(ids, relation.schema, categories_of(relation.columns))
        )

    def sql(
        self,
        relation: Relation,
        ids: Sequence[str],
        finish: Callable[[Tables], Tables],
        groups: Sequence[str] = (),
    ) -> Partitions:
        """Run the relation's layers, for tables whose columns are `ids` in their SQL types.

        Rows that are equal in `groups`, the first keys of the order, go to one call of `finish`.
        """
        keys = [] if relation.streamed and self.keeps_order else relation.order
        wanted = list(dict.fromkeys(ids))
        needed = list(dict.fromkeys([*wanted, *(key.id for key in keys)]))
        inputs: dict[str, SqlInput] = {}
        stages: dict[str, str] | None = {} if self.staged else None
        text = rendered(self.engine, relation.node, needed, inputs, stages)
        if groups and self.spark:
            ranges = f"SELECT /*+ REPARTITION_BY_RANGE({', '.join(groups)}) */ * FROM ({text})"
            text = f"SELECT {', '.join(wanted)} FROM ({ranges}) SORT BY {order_sql(keys)}"
        elif keys:
            text = f"SELECT {', '.join(wanted)} FROM ({text}) ORDER BY {order_sql(keys)}"
        names = _PARAMETERS.findall(" ".join([*(stages or {}).values(), text]))
        parameters = {name: self._parameters[name] for name in names}
        return self.engine.sql(Query(text, parameters, inputs, finish, stages))

    def relation_of(
        self, parts: Partitions, columns: Sequence[Column], most_rows: float
    ) -> Relation:
        """Partitions that hold these columns, perhaps of another run, as the start of steps."""
        columns = [column._replace(id=self.new_id(), verbatim=None) for column in columns]
        names = {column.id: column.name for column in columns}

        def open(wanted: Mapping[str, str]) -> Partitions:
            chosen = {name: names[id] for name, id in wanted.items()}
            return self.picked(parts, list(names.values()), chosen)

        return self.relation_over(columns, open, most_rows)

    def picked(self, parts: Partitions, names: list[str], chosen: Mapping[str, str]) -> Partitions:
        """Of partitions with the columns `names`, the values of `chosen` under its keys."""
        if list(chosen) == list(chosen.values()) == names:
            return parts
        return self.engine.map(
            pick({"names": list(chosen), "columns": list(chosen.values())}), parts
        )

    def relation_over(
        self,
        columns: Sequence[Column],
        open: Callable[[Mapping[str, str]], Partitions],
        most_rows: float,
    ) -> Relation:
        types = {column.id: column.type for column in columns}
        types |= {column.verbatim: pa.string() for column in columns if column.verbatim}
        node = InputNode(types, open, self.new_id(), categories=categories_of(columns))
        return Relation(node, columns, [Key(node.position)], True, most_rows)


@task("tables.crossing:pick", stage="reading")
def pick(part: Partition, context: Context) -> Tables:
    yield part.table.select(context.params["columns"]).rename_columns(context.params["names"])


def evaluate(
    step: Step,
    engine: Engine,
    action: Callable[[QueryRun, Relation], T],
    effort: Effort = "all",
    finished: dict[int, Any] | None = None,
) -> T:
    """Bind the plan and call `action`, again and again until no guess turns out wrong.

    One guess is that the whole query fits in memory at once.

    `action` must leave nothing behind when it raises.
    """
    big: set[str] = set()
    finished, staged = {} if finished is None else finished, False
    while True:
        run = QueryRun(engine, effort, big, finished)
        run.staged = staged
        try:
            answer = action(run, step.bind(run))
        except QueryMemoryError:
            if staged:
                raise
            staged = True
        except Overflow as error:
            if (ids := set(IDS.findall(str(error))[:1])) <= big:
                raise InputError("An integer is too large.\nCast it to a number.") from error
            big |= ids
        except (WrongGuess, LookalikeError, TypeMismatchError, UnknownColumnError) as error:
            if not sum(guess.reconsider(error) for guess in run.guesses):
                raise
            big.clear()
        else:
            for warning in [] if run.only_looking else run.warnings:
                progress.warn(warning)
            return answer
