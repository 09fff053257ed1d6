"""Calling the user's own functions: `map_batches`, `generate` and `map_reduce`."""

import pickle
from collections.abc import Callable, Hashable, Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from dataclasses import dataclass, field
from itertools import pairwise
from traceback import format_exception_only
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa

from orebody._support.arrays import texts, to_arrow, to_numpy
from orebody.engines.protocol import Engine, Partition, Partitions, Position
from orebody.engines.tasks import Context, task
from orebody.errors import UserFunctionError
from orebody.files.read.reader import WrongGuess
from orebody.files.types.arrow import common_schema, conformed_table, usable_table
from orebody.tables.fingerprints import identity
from orebody.tables.in_memory import arrow_table
from orebody.tables.relation import Relation
from orebody.tables.run import NeedsRunning, QueryRun, Step
from orebody.tables.sql_types import Tables
from orebody.tables.steps.origins import HeldRows, with_start

Pairs = Iterable[tuple[Hashable, Any]] | Mapping[Any, Any]
Mapper = Callable[[pa.Table], Pairs]
Reducer = Callable[[Any, Any], Any]
BLOCK_ROWS = 1 << 16
"""`generate` seeds each block of rows by its number, so changing this changes its rows."""


@contextmanager
def blaming(function: Callable[..., Any], where: str) -> Iterator[None]:
    """Name the function and the place, and keep the user's traceback as the cause."""
    try:
        yield
    except Exception as error:
        name = getattr(function, "__name__", repr(function))
        cause = "".join(format_exception_only(error)).strip()
        raise UserFunctionError(f"The function {name} failed {where}: {cause}") from error


def on_partition(position: Position) -> str:
    first, *rest = position
    while rest and not rest[-1]:
        rest.pop()
    return f"on partition {'.'.join(map(str, [first, *rest]))}"


@task("tables:apply", stage="running your function")
def apply(part: Partition, context: Context) -> Tables:
    function, schema = context.shared["function"], context.shared["schema"]
    with blaming(function, on_partition(part.position)):
        table = arrow_table(function(part.table))
        table = table if schema is None else table.select(schema.names).cast(schema)
    yield usable_table(table)


@task("tables:schema_of", stage="checking types")
def schema_of(part: Partition, context: Context) -> Tables:
    schema = part.table.schema.serialize().to_pybytes().hex()
    yield pa.Table.from_arrays([texts([schema]), texts([str(len(part.table))])], ["schema", "rows"])


@task("tables:conform", stage="checking types")
def conform(part: Partition, context: Context) -> Tables:
    yield _conformed(part.table, context.shared["schema"])


def _conformed(table: pa.Table, schema: pa.Schema) -> pa.Table:
    try:
        if set(table.column_names) <= set(schema.names):
            return conformed_table(table, schema)
    except ValueError as error:
        raise WrongGuess(
            f"Your function's batches do not fit one set of types: {error}."
        ) from error
    raise WrongGuess("Your function's batches do not all have the same columns.")


def _surveyed(engine: Engine, parts: Partitions) -> tuple[pa.Schema, int]:
    """The schema that holds every partition, and their rows. Empty ones have little say."""
    found = [part.table.to_pylist()[0] for part in engine.collect(engine.map(schema_of(), parts))]
    written = dict.fromkeys(
        row["schema"] for row in [r for r in found if r["rows"] != "0"] or found
    )
    schemas = (pa.ipc.read_schema(pa.py_buffer(bytes.fromhex(text))) for text in written)
    return common_schema(schemas, "your function's batches"), sum(int(row["rows"]) for row in found)


@dataclass(frozen=True)
class MapBatches:
    """The function gets only settled rows, so a revision never repeats a call.

    With no schema given, its results are held until all their types have been seen.
    """

    source: Step
    function: Callable[[pa.Table], Any]
    schema: pa.Schema | None

    def bind(self, run: QueryRun) -> Relation:
        if run.only_looking and self.schema is None:
            raise NeedsRunning
        if self.schema is None:
            return run.once(self, self.source, self._hold).relation(run)
        columns = run.columns_for(self.schema)
        if run.only_looking:
            return run.relation_of(None, columns, float("inf"))
        names = {column.id: column.name for column in columns}

        def open(wanted: Mapping[str, str]) -> Partitions:
            # By now every step is bound. Another input's wrong guess would repeat the calls.
            parts = run.once(self, self.source, self._cached if run.guesses else self._results)
            return run.picked(
                parts, list(names.values()), {n: names[id] for n, id in wanted.items()}
            )

        return run.relation_over(columns, open, float("inf"))

    def _results(self, run: QueryRun, rows: Relation) -> Partitions:
        call = apply({}, {"function": self.function, "schema": self.schema})
        return run.engine.map(call, run.settled(rows))

    def _cached(self, run: QueryRun, rows: Relation) -> Partitions:
        return run.engine.cache(self._results(run, rows))

    def _hold(self, run: QueryRun, rows: Relation) -> HeldRows:
        parts = self._cached(run, rows)
        schema, count = _surveyed(run.engine, parts)
        if not schema.names:
            with blaming(self.function, "on an empty table"):
                empty = arrow_table(self.function(run.final(rows).schema.empty_table()))
            schema = usable_table(empty).schema
        parts = run.engine.map(conform({}, {"schema": schema}), parts)
        return HeldRows(run.engine, parts, run.columns_for(schema), count)


class _GeneratedRows(NamedTuple):
    """Generated rows from `start` to `end`: an engine's source, and each of its splits."""

    plan: "Generate"
    start: int
    end: int
    schema: pa.Schema | None = None
    columns: Mapping[str, str] = {}

    def splits(self, partition_bytes: int, partitions: int | None) -> Sequence["_GeneratedRows"]:
        blocks = -(-self.end // BLOCK_ROWS)
        count = max(partitions or 1, min(blocks, -(-blocks // 4), 4096))
        unit, units = (BLOCK_ROWS, blocks) if count <= blocks else (1, self.end)
        cuts = sorted({min(self.end, units * n // count * unit) for n in range(count + 1)})
        return [self._replace(start=start, end=end) for start, end in pairwise(cuts)]

    def fingerprint(self) -> str:
        return f"{identity(self.plan.function)} {self.plan.rows} {self.plan.seed} {self[1:]}"

    def read(self) -> Tables:
        for first in range(self.start - self.start % BLOCK_ROWS, self.end, BLOCK_ROWS):
            table = self.plan.block(first)[max(0, self.start - first) : self.end - first]
            if self.schema is not None:
                table = _conformed(table, self.schema).select(list(self.columns.values()))
            yield table.rename_columns(list(self.columns) or table.column_names)


@dataclass(frozen=True)
class Generate:
    rows: int
    function: "Callable[[np.ndarray, np.random.Generator], Any]"
    seed: int
    schemas: list[pa.Schema] = field(default_factory=list, repr=False)
    """That of the first block, then that of all the blocks once they have been seen."""

    def block(self, first: int) -> pa.Table:
        indices = np.arange(first, min(self.rows, first + BLOCK_ROWS))
        number = first // BLOCK_ROWS
        with blaming(self.function, f"on partition {number}, from row {first:,}"):
            table = arrow_table(self.function(indices, np.random.default_rng([self.seed, number])))
            if table.num_rows != len(indices):
                raise ValueError(
                    f"it returned {table.num_rows:,} rows for {len(indices):,} indices"
                )
        return usable_table(table)

    def bind(self, run: QueryRun) -> Relation:
        if not self.schemas:
            if run.effort == "none":
                raise NeedsRunning
            self.schemas.append(self.block(0).schema)
        schema = self.schemas[-1]
        run.guesses.append(_BlockTypes(run.engine, self, schema))
        columns = run.columns_for(schema)
        names = {column.id: column.name for column in columns}

        def open(wanted: Mapping[str, str], rows: int = self.rows) -> Partitions:
            chosen = {name: names[id] for name, id in wanted.items()}
            return run.engine.load(_GeneratedRows(self, 0, min(rows, self.rows), schema, chosen))

        return with_start(run.relation_over(columns, open, self.rows), open)


class _BlockTypes(NamedTuple):
    engine: Engine
    plan: Generate
    schema: pa.Schema

    @property
    def certain(self) -> bool:
        return self.plan.rows <= BLOCK_ROWS or len(self.plan.schemas) > 1

    def confirm(self) -> None:
        """A run may have read only the first blocks, so it proves nothing."""

    def reconsider(self, error: Exception) -> bool:
        if not self.certain and (isinstance(error, WrongGuess) or pa.null() in self.schema.types):
            blocks = self.engine.load(_GeneratedRows(self.plan, 0, self.plan.rows))
            self.plan.schemas.append(_surveyed(self.engine, blocks)[0])
        return not self.plan.schemas[-1].equals(self.schema)


def map_reduce(engine: Engine, parts: Partitions, map: Mapper, reduce: Reducer) -> dict[Any, Any]:
    """Values are reduced in the rows' order, so `reduce` need only be associative."""
    totals: dict[Any, Any] = {}
    combined = engine.map(combine({}, {"map": map, "reduce": reduce}), parts)
    for part in engine.collect(combined):
        pairs = pickle.loads(to_numpy(part.table.column(0).chunk(0)).data)
        _merge(totals, pairs.items(), reduce, on_partition(part.position))
    with suppress(TypeError):  # Keys that cannot be ordered stay as they first appeared.
        return dict(sorted(totals.items(), key=lambda pair: (pair[0] is None, pair[0])))
    return totals


@task("tables:combine", stage="running your functions")
def combine(part: Partition, context: Context) -> Tables:
    map, where = context.shared["map"], on_partition(part.position)
    totals: dict[Any, Any] = {}
    with blaming(map, where):
        made = map(part.table)
        pairs = [
            (_plain(key), _plain(value))
            for key, value in (made.items() if isinstance(made, Mapping) else made)
        ]
    _merge(totals, pairs, context.shared["reduce"], where)
    with blaming(map, f"{where}, to give keys and values that can be pickled"):
        data = pickle.dumps(totals)
    yield pa.Table.from_arrays([to_arrow(np.frombuffer(data, np.uint8))], ["pickled"])


def _plain(value: Any) -> Any:
    return value.as_py() if isinstance(value, pa.Scalar) else value


def _merge(
    totals: dict[Any, Any], pairs: Iterable[tuple[Any, Any]], reduce: Reducer, where: str
) -> None:
    with blaming(reduce, where):
        for key, value in pairs:
            totals[key] = reduce(totals[key], value) if key in totals else value
