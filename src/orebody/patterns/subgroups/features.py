"""The rows that a search reads: the target, and the features, the columns that give conditions."""

import re
from collections.abc import Iterator
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from orebody._support import progress
from orebody._support.arrays import one_chunk, to_arrow, to_numpy
from orebody._support.wording import counted, listed
from orebody.engines.protocol import Engine, Partition, Partitions
from orebody.engines.tasks import Context, task
from orebody.errors import InputError, UsageError
from orebody.files.read.column_names import unique_names
from orebody.files.types.arrow import is_ordered, type_name
from orebody.tables.expressions.values import Value, mismatch, required
from orebody.tables.partitioned import Partitioned, counts_table, total
from orebody.tables.plan import Plan
from orebody.tables.relation import Relation
from orebody.tables.run import QueryRun, Step
from orebody.tables.selectors import columns_of
from orebody.tables.sql_types import sql_type
from orebody.tables.steps.column_steps import as_column, compiled

_INLINE_CELLS = 2_000_000
_ZERO = to_arrow(np.zeros(1, np.int8))[0]
_ID_NAME = re.compile(r"(?:^|[\W_])(?i:id)$|[a-z]I[Dd]$")


@dataclass(frozen=True)
class TargetAndFeatures:
    """A table step that gives the target, and then the chosen columns that it does not read."""

    source: Step
    target: str
    selectors: list[str] | None

    def bind(self, run: QueryRun) -> Relation:
        relation, outputs = self.source.bind(run), dict[str, str]()
        earlier = len(run.mentioned)
        target = target_value(run, relation, self.target)
        read = {column.name for column in run.mentioned[earlier:]}
        chosen = relation.columns
        if self.selectors is not None:
            chosen = columns_of(run, relation, self.selectors)
        features = [
            as_column(run, column.name, _as_compared(run, Value.of(column)), outputs)
            for column in chosen
            if column.name not in read
        ]
        if not features:
            raise UsageError(
                "No column is left to describe subgroups with.\n"
                "Those that the target reads give no conditions, so choose others with --columns."
            )
        name = unique_names([*(column.name for column in features), "target"])[-1]
        columns = [as_column(run, name, target, outputs), *features]
        return relation.layered(outputs)._replace(columns=columns, order=[])


def target_value(run: QueryRun, relation: Relation, text: str) -> Value:
    target = _as_compared(run, compiled(run, relation, text))
    if target.kind not in ("boolean", "integer", "number", "empty"):
        example = f"{text} = 'VALUE'" if target.kind == "text" else f"{text} is null"
        raise mismatch(
            f"The target must be true or false, or a number, not {target}.",
            [target],
            f'Write it as a condition, such as --target "{example}".',
        )
    return target


def _as_compared(run: QueryRun, value: Value) -> Value:
    """`where` compares decimals and codes with a number as floats, so the search must too."""
    plain = getattr(value.type, "value_type", value.type)
    is_decimal = value.kind in ("integer", "number") and pa.types.is_decimal(plain)
    if is_decimal or (value.column and value.column.holds_codes):
        return required(run, value, "number", "A condition")
    return value


def is_category(kind: pa.DataType) -> bool:
    """Whether a column's conditions are `column = value`."""
    coded = pa.types.is_dictionary(kind) and type_name(kind) in ("integer", "date")
    return coded or type_name(kind) in ("text", "boolean", "empty")


def is_number(kind: pa.DataType) -> bool:
    return type_name(kind) in ("integer", "number")


def _is_usable(kind: pa.DataType) -> bool:
    has_order = type_name(kind) in ("integer", "number", "date", "timestamp")
    return is_category(kind) or (has_order and not is_ordered(kind))


class FeatureRows(NamedTuple):
    """Cached partitions with the target, as floats, and then each feature.

    Categories are dictionary arrays. Every row has a target.
    """

    engine: Engine
    parts: Partitions
    schema: pa.Schema
    """The columns' own names and types."""
    rows: int
    n_parts: int

    @property
    def inline(self) -> bool:
        """Whether a pass over them takes only milliseconds."""
        return self.rows * len(self.schema) < _INLINE_CELLS


def feature_rows(engine: Engine, plan: Plan, ids_by_name: bool = False) -> FeatureRows:
    """Read a plan whose first column is the target.

    With `ids_by_name`, numbers in a column such as `store_id` are categories.
    """

    def keep(given: Partitioned) -> Partitioned:
        places = [n for n, kind in enumerate(given.schema.types) if not n or _is_usable(kind)]
        ids = [f.name for f in given.schema if is_number(f.type) and _ID_NAME.search(f.name)]
        typing = _typed({"places": places, "ids": ids if ids_by_name else []})
        parts = engine.cache(engine.map(typing, given.parts))
        return Partitioned(engine, parts, given.schema)

    _, parts, schema = plan.consume(keep, engine)
    rows, missing, infinite, n_parts = total(engine, _count_rows(), parts) or [0, 0, 0, 0]
    if infinite:
        raise InputError(
            f"The target is over 1e300 or infinite in {counted(infinite, 'row')}.\n"
            "Leave them out with --where (in Python, Table.where)."
        )
    if rows == missing:
        raise InputError("The target is missing in every row." if rows else "There are no rows.")
    if missing:
        progress.warn(f"Left out {counted(missing, 'row')} whose target is missing.")
        parts = engine.cache(engine.map(_with_target(), parts))
    target, *features = schema
    if unusable := [f"{f.name} ({f.type})" for f in features if not _is_usable(f.type)]:
        progress.warn(f"No conditions can be made of {listed(unusable)}.")
    schema = pa.schema([target, *(field for field in features if _is_usable(field.type))])
    if len(schema) == 1:
        raise UsageError("Conditions need a column of text, truth values, numbers or dates.")
    return FeatureRows(engine, parts, schema, rows - missing, n_parts)


@task("subgroups:typed", stage="reading", kept=False)
def _typed(part: Partition, context: Context) -> Iterator[pa.Table]:
    if not part.table.num_rows:
        return
    table = part.table.select(context.params["places"])
    target = one_chunk(table.column(0)).cast(pa.float64(), safe=False)
    if target.null_count:
        target = to_arrow(np.where(to_numpy(target.is_valid()), to_numpy(target), np.nan))
    ids = context.params["ids"]
    features = [_plain(one_chunk(table[name]), name in ids) for name in table.column_names[1:]]
    yield pa.Table.from_arrays([target, *features], table.column_names)


def _plain(values: pa.Array, are_ids: bool) -> pa.Array:
    coded = pa.types.is_dictionary(values.type)
    if not is_category(values.type):
        values = values.dictionary_decode() if coded else values
        if are_ids and pa.types.is_floating(values.type):
            values = pc.add(values.cast(sql_type(values.type, "duckdb")), _ZERO)  # -0 becomes 0.
        return pc.dictionary_encode(values) if are_ids else values
    if coded and not values.dictionary.null_count and len(values.dictionary) <= len(values):
        return values
    return pc.dictionary_encode(values.cast(sql_type(values.type, "duckdb")))


def targets_of(table: pa.Table) -> np.typing.NDArray[np.float64]:
    return to_numpy(one_chunk(table.column(0)))


@task("subgroups:count_rows", stage="counting rows")
def _count_rows(part: Partition, context: Context) -> Iterator[pa.Table]:
    target = targets_of(part.table)
    too_large = np.abs(target) > 1e300  # differences of means must stay finite
    yield counts_table([len(target), np.isnan(target).sum(), too_large.sum(), 1])


@task("subgroups:with_target", stage="reading", kept=False)
def _with_target(part: Partition, context: Context) -> Iterator[pa.Table]:
    if (known := ~np.isnan(targets_of(part.table))).any():
        yield part.table.filter(to_arrow(known))
