"""Steps that choose, compute and rename columns."""

import re
from collections import Counter
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass

from orebody.errors import UsageError
from orebody.tables.expressions.aggregates import Layers, new_layers
from orebody.tables.expressions.values import Value, required
from orebody.tables.relation import IDS, Column, Relation
from orebody.tables.run import QueryRun, Step
from orebody.tables.selectors import Names, as_list, columns_of, one_text, picked, separate

Named = tuple[str | None, str]
"""An expression or a selector, and the name that the user has given it by keyword."""

_NAMED = re.compile(r"""\s*(?:"([^"]+)"|([^\s=<>!'"(][^=<>!'"(]*+))\s*=(?!=)(.+)""", re.DOTALL)


def compiled(run: QueryRun, relation: Relation, text: str, windows: Layers | None = None) -> Value:
    """An expression over one row. A column's bare name needs no quotes, and no sqlglot."""
    if relation.matching(text):
        run.mentioned.append(column := relation.column(text))
        return Value.of(column)
    from orebody.tables.expressions.compiler import Compiler

    return Compiler(run, relation, windows=windows).compile(text)


def as_column(run: QueryRun, name: str, value: Value, outputs: dict[str, str]) -> Column:
    """The value under a name. If it needs computing, its SQL is added to `outputs`."""
    if value.column and value == Value.of(value.column):
        return value.column._replace(name=name)
    column = run.new_column(name, value.type)
    outputs[column.id] = value.sql
    return column


class Computation:
    """Expressions over a relation's rows. They share SQL layers, so like windows sort once."""

    def __init__(self, run: QueryRun, relation: Relation) -> None:
        self._run, self._below = run, relation
        self._windows = new_layers()
        self._outputs: dict[str, str] = {}

    def value(self, text: str, columns: Relation) -> Value:
        """An expression over the columns of `columns`, some of which may have been added here."""
        value = compiled(self._run, columns, text, windows := new_layers())
        used = IDS.findall(" ".join([value.sql, *(sql for layer in windows for sql in layer)]))
        if not self._outputs.keys().isdisjoint(used):
            self._below, self._windows, self._outputs = self.relation(), new_layers(), {}
        for shared, own in zip(self._windows, windows, strict=True):
            shared |= {id: sql for sql, id in own.items()}
        return value

    def column(self, name: str, text: str, columns: Relation) -> Column:
        value = self.value(text, columns)
        return as_column(self._run, name, value, self._outputs)

    def relation(self) -> Relation:
        relation = self._below
        for outputs in [*self._windows, self._outputs]:
            relation = relation.layered(outputs)
        return relation._replace(streamed=False) if any(self._windows) else relation


def named_texts(items: Iterable[Names], named: Mapping[str, str]) -> tuple[Named, ...]:
    return (
        *((None, item) for item in as_list(*items)),
        *((k, one_text(v)) for k, v in named.items()),
    )


def named_items(items: Iterable[Named], relation: Relation) -> list[Named]:
    """Split lists, and take the name off each `name=expression`."""
    result: list[Named] = []
    for name, text in items:
        for item in [text] if name is not None else separate([text], relation):
            match = None if name is not None or relation.matching(item) else _NAMED.fullmatch(item)
            result.append(
                (match[1] or match[2].strip(), match[3].strip()) if match else (name, item)
            )
    return result


def projected(run: QueryRun, relation: Relation, items: Iterable[Named]) -> Relation:
    """The relation with only these columns."""
    computation = Computation(run, relation)
    columns: list[Column] = []
    for name, text in named_items(items, relation):
        if name is None and (found := picked(run, relation, text)):
            columns += found
        elif name is None and re.fullmatch(r"[\w ]*\*|\*[\w ]*|[^\W\d]\w*(?: \w+)?", text):
            columns += columns_of(run, relation, [text])
        else:
            columns.append(computation.column(name or text, text, relation))
    return with_columns(computation.relation(), list(dict.fromkeys(columns)))


def with_columns(relation: Relation, columns: Sequence[Column]) -> Relation:
    if not columns:
        raise UsageError("A table needs at least one column.")
    name, uses = Counter(column.name for column in columns).most_common(1)[0]
    if uses > 1:
        raise UsageError(f"Two columns would be called {name!r}.\nName one, as in 'other={name}'.")
    return relation._replace(columns=columns)


@dataclass(frozen=True)
class Select:
    source: Step
    items: tuple[Named, ...]

    def bind(self, run: QueryRun) -> Relation:
        return projected(run, self.source.bind(run), self.items)


@dataclass(frozen=True)
class Drop:
    source: Step
    selectors: tuple[str, ...]

    def bind(self, run: QueryRun) -> Relation:
        relation = self.source.bind(run)
        dropped = {column.name for column in columns_of(run, relation, self.selectors)}
        return with_columns(relation, [c for c in relation.columns if c.name not in dropped])


@dataclass(frozen=True)
class Rename:
    source: Step
    names: tuple[tuple[str, str], ...]

    def bind(self, run: QueryRun) -> Relation:
        relation = self.source.bind(run)
        new = {relation.column(old).name: name for old, name in self.names}
        return with_columns(
            relation, [c._replace(name=new.get(c.name, c.name)) for c in relation.columns]
        )


@dataclass(frozen=True)
class Compute:
    """Each new column can use those before it, and takes the place of one of the same name."""

    source: Step
    items: tuple[Named, ...]

    def bind(self, run: QueryRun) -> Relation:
        relation = self.source.bind(run)
        computation = Computation(run, relation)
        for name, text in named_items(self.items, relation):
            if name is None:
                raise UsageError(f"The new column {text!r} needs a name, as in 'total={text}'.")
            columns, column = list(relation.columns), computation.column(name, text, relation)
            if relation.matching(name):
                columns[columns.index(relation.column(name))] = column
            else:
                columns.append(column)
            relation = relation._replace(columns=columns)
        return computation.relation()._replace(columns=relation.columns)


@dataclass(frozen=True)
class AsNumbers:
    source: Step
    selectors: tuple[str, ...]

    def bind(self, run: QueryRun) -> Relation:
        relation = self.source.bind(run)
        outputs: dict[str, str] = {}
        numbers = {
            c.name: as_column(run, c.name, required(run, Value.of(c), "number", c.name), outputs)
            for c in columns_of(run, relation, self.selectors)
            if c.holds_codes
        }
        columns = [numbers.get(column.name, column) for column in relation.columns]
        return relation.layered(outputs)._replace(columns=columns)
