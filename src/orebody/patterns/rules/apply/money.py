"""The money and the distinct customers behind each rule."""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from orebody._support import progress
from orebody._support.arrays import is_list, one_chunk, summed, to_arrow, to_numpy
from orebody._support.wording import counted
from orebody.engines.protocol import Engine, Partition
from orebody.engines.tasks import Context, run_chain, task
from orebody.errors import InputError, UsageError
from orebody.files.read.read_options import ReadOptions
from orebody.patterns.baskets import Baskets
from orebody.patterns.baskets.coded import Coded
from orebody.patterns.baskets.list_columns import list_baskets, list_column
from orebody.patterns.items.array_tables import bundle, table_of, unbundle, values_of
from orebody.patterns.rules.apply import matching
from orebody.patterns.rules.kernels.match import Lists, add_line_values
from orebody.tables.result import Result

COLUMNS = ("value", "basket_value", "customers")

_VALUE, _CUSTOMER = "orebody value", "orebody customer"
_PAIR_BYTES = 128
_NO_LINES = (
    "A value or a customer is a column of a table of order lines.\n"
    "Give that table with --basket COLUMN and --item COLUMN (basket= and item=)."
)


class Roles(NamedTuple):
    """Columns of a table of order lines, or of a table with a basket a row."""

    basket: str | Sequence[str] | None
    item: str | None
    value: str | None
    customer: str | None


def with_lines(data: Any, roles: Roles, engine: Engine) -> Baskets:
    """Baskets whose table also has their values and customers."""
    from orebody.tables.table import Table

    if isinstance(data, Baskets | list | str) or bool(roles.basket) != bool(roles.item):
        raise UsageError(_NO_LINES)
    asked = {_VALUE: roles.value, _CUSTOMER: roles.customer}
    added = {name: source for name, source in asked.items() if source}
    table = Table(data, engine=engine)
    if not roles.item and list_column(table._plan.guessed_schema) is None:
        raise UsageError(_NO_LINES)
    if priced := _value_columns(table.columns, roles):
        table = table.as_numbers(priced)
    for source in added.values():
        table.select(checked=source)  # An unknown name is refused among the user's own columns.
    table = table.with_columns(**added) if added else table
    if roles.basket and roles.item:
        table = table.nest(roles.basket, [roles.item, *added])
    table = table.cache()
    schema = table.schema
    items = list_column(pa.schema([field for field in schema if field.name not in added]))
    if items is None:
        raise UsageError(_NO_LINES)
    if roles.value:
        kind = schema.field(_VALUE).type
        kind = kind.value_type if is_list(kind) else kind
        tests = (pa.types.is_integer, pa.types.is_floating, pa.types.is_decimal, pa.types.is_null)
        if not any(test(kind) for test in tests):
            raise UsageError(
                f"--value {roles.value!r} gives {kind}, not numbers.\n"
                "Say which text is missing with --missing, or find the value that is no number "
                "with --type COLUMN=number."
            )
    file = ReadOptions() if table._plan.from_text else None
    return replace(list_baskets(table, items, file=file), engine=engine)


def _value_columns(columns: list[str], roles: Roles) -> list[str]:
    """Those that the value may name. Ids are not among them, since 1.1 and 1.10 are two."""
    keys = [roles.basket] if isinstance(roles.basket, str) else roles.basket or ()
    ids = {name.casefold() for name in (*keys, roles.item, roles.customer) if name}
    value = (roles.value or "").casefold()
    return [name for name in columns if name.casefold() in value and name.casefold() not in ids]


class _CodedLines(NamedTuple):
    baskets: Lists
    """An entry for every line, even one with no item."""
    table: pa.Table


def _lines(part: Partition, context: Context) -> _CodedLines:
    """Code each line as a basket of its own, which shows the lines that reading leaves out."""
    chain = context.shared["chain"]
    column = chain[0].params["column"]
    table = part.table.filter(part.table.column(column).is_valid())
    lists = one_chunk(table.column(column))
    members = lists.flatten()
    singles = pa.ListArray.from_arrays(
        to_arrow(np.arange(len(members) + 1, dtype=np.int32)), members
    )
    (coded_part,) = run_chain(chain, Partition((), pa.table({column: singles})), context.stop)
    coded = Coded.of(coded_part.table)
    offsets = np.append(0, np.cumsum(to_numpy(lists.value_lengths()), dtype=np.int64))
    whole = coded._replace(offsets=coded.offsets[offsets])
    baskets = matching.in_rule_codes(whole, context)
    codes = np.full(len(members), -1, np.int32)
    codes[np.diff(coded.offsets) > 0] = matching.without_large(
        whole, baskets, context.params["max_basket_size"]
    ).codes
    return _CodedLines(Lists(offsets, codes), table)


def _matches(baskets: Lists, context: Context) -> Iterator[NDArray[np.int32]]:
    sets = matching.shared_sets(context)
    every = np.arange(len(sets.offsets) - 1, dtype=np.int32)
    for run, block in matching.blocks(baskets, context):
        yield from matching.matches(sets, every, run, block)


@task("rules:add_values", stage="adding up values")
def add_values(part: Partition, context: Context) -> Iterator[pa.Table]:
    """Each set's value over its own lines and over whole baskets, for `_combine_values`."""
    baskets, table = _lines(part, context)
    sets = matching.shared_sets(context)
    column = one_chunk(table.column(_VALUE))
    by_line = is_list(column.type)
    numbers = (column.flatten() if by_line else column).cast(pa.float64(), safe=False)
    values = np.where(to_numpy(numbers.is_valid()), to_numpy(numbers), 0.0)
    totals = np.add.reduceat(values, baskets.offsets[:-1]) if by_line else values
    own, whole = sums = np.zeros((2, len(sets.offsets) - 1))
    marks = np.full(len(context.shared["items"]), -1, np.int32)
    for pairs in _matches(baskets, context):
        np.add.at(whole, pairs[0], totals[pairs[1]])
        if by_line:
            add_line_values(sets, baskets, values, pairs[[0, 1, 0]], marks, own)
    yield bundle("values", sums.ravel(), np.zeros(sums.size), np.array([float(numbers.null_count)]))


def _combine_values(tables: Sequence[pa.Table]) -> pa.Table:
    """Sums carry their rounding errors beside them, so that the order of adding hardly matters."""
    total, error, missing = unbundle(tables[0], np.float64, np.float64, np.float64)
    for table in tables[1:]:
        more, its_error, more_missing = unbundle(table, np.float64, np.float64, np.float64)
        with np.errstate(invalid="ignore", over="ignore"):
            # Knuth's two-sum. An infinite total has no error to speak of.
            rounded = total + more
            taken = rounded - total
            lost = np.nan_to_num((total - (rounded - taken)) + (more - taken))
        total, error, missing = rounded, error + its_error + lost, missing + more_missing
    return bundle("values", total, error, missing)


def _customers(column: pa.Array) -> tuple[NDArray[np.int64], pa.Array]:
    """Each basket's customer as a code, or -1, and what the codes stand for."""
    by_line = is_list(column.type)
    coded = (column.flatten() if by_line else column).cast(pa.string()).dictionary_encode()
    codes = np.where(to_numpy(coded.is_valid()), to_numpy(coded.indices), np.int64(-1))
    if not by_line:
        return codes, coded.dictionary
    sizes = to_numpy(column.value_lengths())
    chosen = np.maximum.reduceat(codes, np.cumsum(sizes) - sizes)
    for line in np.flatnonzero((codes >= 0) & (codes != chosen.repeat(sizes)))[:1]:
        first, second = (
            coded.dictionary[c].as_py() for c in (codes[line], chosen.repeat(sizes)[line])
        )
        raise InputError(
            f"One basket has lines of two customers, {first!r} and {second!r}.\n"
            "If they are different baskets, add the customer's column to --basket."
        )
    return chosen, coded.dictionary


@task("rules:pair_customers", stage="finding customers")
def pair_customers(part: Partition, context: Context) -> Iterator[pa.Table]:
    """Pairs of a set and a customer whose basket holds it. A pair may repeat."""
    baskets, table = _lines(part, context)
    codes, customers = _customers(one_chunk(table.column(_CUSTOMER)))
    for sets, rows in _matches(baskets, context):
        who = codes[rows]
        pairs = to_numpy(to_arrow((who << 32 | sets)[who >= 0]).unique())
        columns = {
            "group": to_arrow((pairs & 0xFFFFFFFF) % context.params["groups"]),
            "set": to_arrow(pairs & 0xFFFFFFFF),
            "customer": customers.take(to_arrow(pairs >> 32)),
        }
        yield pa.Table.from_arrays(list(columns.values()), list(columns))


@task("rules:count_customers", stage="counting customers")
def count_customers(part: Partition, context: Context) -> Iterator[pa.Table]:
    who = to_numpy(one_chunk(part.table.column("customer")).dictionary_encode().indices)
    pairs = who.astype(np.int64) << 32 | values_of(part.table, "set")
    sets = to_numpy(to_arrow(pairs).unique()) & 0xFFFFFFFF
    yield table_of("customers", np.bincount(sets, minlength=context.params["sets"]))


def behind_sets(
    engine: Engine,
    baskets: Baskets,
    sets: dict[str, Any],
    max_basket_size: int | None,
    matches: int,
) -> dict[str, NDArray[Any]]:
    """For each set, those of `COLUMNS` that `with_lines` prepared the baskets for.

    `sets` comes from `matching.share`, and `matches` is the total of their counts.
    """
    table, coding = baskets.origin, baskets.coding
    if not isinstance(table, Result) or coding is None:
        return {}
    n_sets, groups = len(sets["common"]), 1 + matches * _PAIR_BYTES // engine.task_memory
    params = {"max_basket_size": max_basket_size, "groups": groups}
    chain = (coding._replace(params={**coding.params, "ids": False}), *baskets.steps)
    shared = {**sets, "chain": chain}
    found: dict[str, NDArray[Any]] = {}
    if _VALUE in table.columns:
        lines, sums = table._plan.partitions(engine), np.zeros(2 * n_sets)
        if (total := engine.reduce(add_values(params, shared), lines, _combine_values)) is not None:
            rounded, error, (missing,) = unbundle(total, np.float64, np.float64, np.float64)
            sums = rounded + error
            if missing:
                progress.warn(f"Counted {counted(int(missing), 'missing value')} as 0.")
        if is_list(table.schema.field(_VALUE).type):
            found["value"] = sums[:n_sets]
        found["basket_value"] = sums[n_sets:]
    if _CUSTOMER in table.columns:
        pairs = engine.map(pair_customers(params, shared), table._plan.partitions(engine))
        by_set = engine.shuffle(pairs, "group", groups)
        total = engine.reduce(count_customers({"sets": n_sets}), by_set, summed)
        found["customers"] = np.zeros(n_sets, np.int64) if total is None else values_of(total)
    return found
