"""The money and the distinct customers behind each rule."""

from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from orebody._support import progress
from orebody._support.arrays import is_list, one_chunk, summed, to_arrow, to_numpy
from orebody._support.wording import counted
from orebody.engines.protocol import Engine, Partition
from orebody.engines.tasks import Context, run_chain, task
from orebody.errors import InputError
from orebody.patterns.baskets import Baskets
from orebody.patterns.baskets.coded import Coded
from orebody.patterns.baskets.roles import CUSTOMER, VALUE
from orebody.patterns.items.array_tables import bundle, table_of, unbundle, values_of
from orebody.patterns.rules.apply import matching
from orebody.patterns.rules.kernels.match import Lists, add_line_values
from orebody.tables.result import Result

COLUMNS = ("value", "basket_value", "customers")

_PAIR_BYTES = 128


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


@task("rules:add_values", stage="adding up values")
def add_values(part: Partition, context: Context) -> Iterator[pa.Table]:
    """Each cell's value over its own lines and over whole baskets, for `_combine_values`."""
    baskets, table = _lines(part, context)
    sets = matching.shared_sets(context)
    column = one_chunk(table.column(VALUE))
    by_line = is_list(column.type)
    numbers = (column.flatten() if by_line else column).cast(pa.float64(), safe=False)
    values = np.where(to_numpy(numbers.is_valid()), to_numpy(numbers), 0.0)
    totals = np.add.reduceat(values, baskets.offsets[:-1]) if by_line else values
    own, whole = sums = np.zeros((2, matching.count_of_cells(context.shared)))
    marks = np.full(len(context.shared["items"]), -1, np.int32)
    for found in matching.in_cells(baskets, table, context):
        np.add.at(whole, found[2], totals[found[1]])
        if by_line:
            add_line_values(sets, baskets, values, found, marks, own)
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
    """Pairs of a cell and a customer with a basket in it. A pair may repeat."""
    baskets, table = _lines(part, context)
    codes, customers = _customers(one_chunk(table.column(CUSTOMER)))
    for _, rows, sets in matching.in_cells(baskets, table, context):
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


def has_figures(baskets: Baskets) -> bool:
    """Whether `with_roles` gave the baskets a value or a customer."""
    table = baskets.origin
    return isinstance(table, Result) and not {VALUE, CUSTOMER}.isdisjoint(table.columns)


def behind_sets(
    engine: Engine, baskets: Baskets, params: dict[str, Any], sets: dict[str, Any], matches: int
) -> dict[str, NDArray[Any]]:
    """For each cell of `matching.in_cells`, those of `COLUMNS` that the baskets have figures for.

    `sets` are that function's shared arrays, and `matches` is the total of the cells' counts.
    """
    table, coding = baskets.origin, baskets.coding
    assert isinstance(table, Result) and coding
    n_sets, groups = matching.count_of_cells(sets), 1 + matches * _PAIR_BYTES // engine.task_memory
    params = {**params, "groups": groups}
    chain = (coding._replace(params={**coding.params, "ids": False}), *baskets.steps)
    shared = {**sets, "chain": chain}
    found: dict[str, NDArray[Any]] = {}
    if VALUE in table.columns:
        lines, sums = table._plan.partitions(engine), np.zeros(2 * n_sets)
        if (total := engine.reduce(add_values(params, shared), lines, _combine_values)) is not None:
            rounded, error, (missing,) = unbundle(total, np.float64, np.float64, np.float64)
            sums = rounded + error
            if missing:
                progress.warn(f"Counted {counted(int(missing), 'missing value')} as 0.")
        if is_list(table.schema.field(VALUE).type):
            found["value"] = sums[:n_sets]
        found["basket_value"] = sums[n_sets:]
    if CUSTOMER in table.columns:
        pairs = engine.map(pair_customers(params, shared), table._plan.partitions(engine))
        by_set = engine.shuffle(pairs, "group", groups)
        total = engine.reduce(count_customers({"sets": n_sets}), by_set, summed)
        found["customers"] = np.zeros(n_sets, np.int64) if total is None else values_of(total)
    return found
