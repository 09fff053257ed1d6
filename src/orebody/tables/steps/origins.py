"""Where rows come from: files, memory, a Spark frame, or a cache."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import partial

import pyarrow as pa

from orebody.engines.protocol import Engine, Partitions, Source
from orebody.engines.sources import TableSource
from orebody.files.read.column_names import UnknownColumnError
from orebody.files.read.dataset import Dataset
from orebody.files.read.reader import WrongGuess
from orebody.files.read.scan import Output, Scan
from orebody.files.types.arrow import usable_table
from orebody.files.types.formats import AsIs
from orebody.tables.partitioned import Batches, Partitioned
from orebody.tables.relation import Column, InputNode, Relation
from orebody.tables.run import QueryRun, Step, evaluate
from orebody.tables.sql_types import OrderedCategories


@dataclass(frozen=True)
class Files:
    dataset: Dataset

    def bind(self, run: QueryRun) -> Relation:
        if not run.only_looking:
            self.dataset.refresh()
            while self.dataset.must_survey:
                _survey(run.engine, self.dataset, self.dataset.names)
        guess = _TypeGuess(run, self.dataset)
        run.guesses.append(guess)
        relation = run.relation_over(guess.columns, guess.open, self.dataset.most_rows)
        return with_start(relation, guess.open)


def _survey(engine: Engine, dataset: Dataset, names: list[str]) -> None:
    survey = dataset.survey(names)
    dataset.learn(survey, (part.table for part in engine.collect(engine.load(survey))))


class _TypeGuess:
    """One run's use of a dataset, which is a guess until its columns have been verified."""

    def __init__(self, run: QueryRun, dataset: Dataset) -> None:
        self._run, self._dataset, self._revision = run, dataset, dataset.revision
        self._scans: list[Scan] = []
        self._outputs: dict[str, Output] = {}
        self._spelled: dict[str, str] = {}
        self.columns: list[Column] = []
        formats = dataset.formats
        for name in dataset.names:
            column = run.new_column(name, formats[name].type)._replace(origin=(dataset, name))
            if (levels := dataset.levels(name)) is not None:
                column = column._replace(categories=OrderedCategories(formats[name].type, levels))
            self._outputs[column.id] = Output("", name, formats[name])
            if dataset.may_hide_names(name):
                column = column._replace(verbatim=(id := run.new_id()))
                self._spelled[id] = name
            self.columns.append(column)

    def open(self, wanted: Mapping[str, str], rows: int | None = None) -> Partitions:
        outputs = [self._output(id)._replace(name=name) for name, id in wanted.items()]
        # A column that was not picked by its type must be checked to have that type, too.
        checked = self._dataset.names if self._run.picks_by_type else []
        scan = self._dataset.scan(outputs, [n for n in checked if not self._dataset.verified([n])])
        self._scans.append(scan := replace(scan, enough_rows=rows))
        return self._run.engine.load(scan)

    def _output(self, id: str) -> Output:
        """A column's spelling is chosen late, as it depends on whether a step uses it as an id."""
        if name := self._spelled.get(id):
            return Output("", name, self._dataset.spelling(name))
        return self._outputs[id]

    def _scanned(self) -> list[str]:
        names = (
            name
            for scan in self._scans
            for name in [*(o.column for o in scan.outputs), *scan.checks]
        )
        return list(dict.fromkeys(names))

    @property
    def certain(self) -> bool:
        return self._dataset.verified(self._scanned())

    def confirm(self) -> None:
        for scan in self._scans:
            if scan.enough_rows is None:
                self._dataset.confirm(scan)

    def reconsider(self, error: Exception) -> bool:
        dataset = self._dataset
        if isinstance(error, WrongGuess):
            names = self._scanned()
        elif isinstance(error, UnknownColumnError):
            names = dataset.names[:1] if dataset.may_gain_columns else []
        else:
            origins = {column.origin for column in self._run.mentioned}
            names = [
                n for n in dataset.names if (dataset, n) in origins and dataset.formats[n] != AsIs()
            ]
        unsure = isinstance(error, WrongGuess) or not dataset.verified(names)
        if names and unsure and dataset.revision == self._revision:
            _survey(self._run.engine, dataset, names)
        return dataset.revision != self._revision


@dataclass(frozen=True)
class Memory:
    table: pa.Table

    def bind(self, run: QueryRun) -> Relation:
        columns = [
            run.new_column(name, values.type)._replace(categories=OrderedCategories.of(values))
            for name, values in zip(self.table.column_names, self.table.columns, strict=True)
        ]
        places = {column.id: place for place, column in enumerate(columns)}

        def open(wanted: Mapping[str, str], rows: int | None = None) -> Partitions:
            table = self.table.slice(0, rows).select([places[id] for id in wanted.values()])
            table = usable_table(table, keep_order=True).rename_columns(list(wanted))
            return run.engine.load(TableSource(table))

        relation = run.relation_over(columns, open, self.table.num_rows)
        return with_start(relation, open)


def with_start(relation: Relation, open: Callable[..., Partitions]) -> Relation:
    """For an input whose `open` can stop after a number of `rows`."""
    node = relation.node
    assert isinstance(node, InputNode)
    return relation._replace(
        node=replace(node, start=lambda rows: replace(node, open=partial(open, rows=rows)))
    )


@dataclass(frozen=True)
class Frame:
    """A Spark DataFrame."""

    source: Source
    schema: pa.Schema

    def bind(self, run: QueryRun) -> Relation:
        parts = None if run.only_looking else run.engine.load(self.source)
        return run.relation_of(parts, run.columns_for(self.schema), float("inf"))


@dataclass(frozen=True)
class ResultRows:
    """The rows of a result: its `parts` on a cluster, or else streamed through the driver."""

    schema: pa.Schema
    batches: Batches
    parts: Partitions | None = None

    def bind(self, run: QueryRun) -> Relation:
        parts = self.parts or Partitioned.of(run.engine, self.schema, self.batches).parts
        return run.relation_of(parts, run.columns_for(self.schema), float("inf"))


@dataclass(frozen=True)
class HeldRows:
    """Rows that an engine keeps."""

    engine: Engine
    parts: Partitions
    columns: Sequence[Column]
    rows: float

    def relation(self, run: QueryRun) -> Relation:
        return run.relation_of(self.parts, self.columns, self.rows)

    def readable_on(self, engine: Engine) -> bool:
        return engine is self.engine or engine.dialect == self.engine.dialect == "duckdb"


def hold(run: QueryRun, relation: Relation) -> HeldRows:
    parts = run.engine.cache(run.partitions(relation))
    run.confirm()
    return HeldRows(run.engine, parts, run.final(relation).columns, relation.most_rows)


@dataclass(frozen=True)
class Cached:
    """An engine that cannot reach the rows computes and keeps its own."""

    source: Step
    copies: list[HeldRows] = field(repr=False)

    def bind(self, run: QueryRun) -> Relation:
        held = next((c for c in self.copies if run.only_looking or c.readable_on(run.engine)), None)
        if held is None:
            self.copies.append(held := evaluate(self.source, run.engine, hold))
        return held.relation(run)
