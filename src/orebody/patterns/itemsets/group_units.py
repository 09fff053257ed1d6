"""The tasks that sort baskets into their groups, and search many small groups in turn."""

from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager

import numpy as np
import pyarrow as pa

from orebody._support.arrays import frozen, one_chunk, to_arrow, to_numpy
from orebody.engines.protocol import Partition
from orebody.engines.tasks import Context, Stopped, task
from orebody.errors import TooLargeError
from orebody.files.numbering import numbered
from orebody.patterns.baskets.coded import Coded
from orebody.patterns.items.answer import PACK_PATTERNS, Pack
from orebody.patterns.items.array_tables import values_of
from orebody.patterns.items.groups import group_numbers
from orebody.patterns.items.kernels.occurrences import count_occurrences
from orebody.patterns.items.lookup import places_in
from orebody.patterns.items.units import SearchBounds
from orebody.patterns.itemsets.packed import expand
from orebody.patterns.itemsets.plans.eclat_units import space_of
from orebody.patterns.itemsets.ranked_baskets import rank_rows
from orebody.patterns.itemsets.request import Goal
from orebody.patterns.itemsets.search import index_of

NO_BASKETS = pa.nulls(0, pa.list_(pa.int32()))


@task("itemsets:route_baskets", stage="grouping baskets", kept=False)
def route_baskets(part: Partition, context: Context) -> Iterator[pa.Table]:
    """Each basket's batch, its group, and its frequent items' codes. Batch -1 is left out."""
    coded, shared = Coded.of(part.table), context.shared
    groups = group_numbers(shared["groups"], part.table.column("basket"))
    codes = places_in(shared["keys"], coded.items)[coded.codes]
    coded = coded._replace(codes=codes).keeping(codes >= 0)
    lists = pa.ListArray.from_arrays(to_arrow(coded.offsets), to_arrow(coded.codes))
    batches = shared["batches"][groups]
    columns = [to_arrow(batches), to_arrow(groups), lists]
    yield pa.Table.from_arrays(columns, ["batch", "group", "codes"]).filter(to_arrow(batches >= 0))


@task("itemsets:pick_group", stage="grouping baskets", kept=False)
def pick_group(part: Partition, context: Context) -> Iterator[pa.Table]:
    chosen = to_arrow(values_of(part.table, "group") == context.params["group"])
    yield as_baskets(one_chunk(part.table.column("codes").filter(chosen)), context.shared["items"])


def each_group(routed: pa.Table) -> Iterator[tuple[int, pa.ListArray]]:
    """The baskets that `route_baskets` made, group by group."""
    groups = values_of(routed, "group")
    lists = one_chunk(routed.column("codes")).take(to_arrow(np.argsort(groups, kind="stable")))
    start = 0
    for group, size in zip(*np.unique(groups, return_counts=True), strict=True):
        yield int(group), lists.slice(start, size)
        start += size


def as_baskets(lists: pa.ListArray, items: pa.Array) -> pa.Table:
    """Lists of codes as a partition of baskets, whose dictionary has just the items in use."""
    (codes, used), offsets = numbered(lists.flatten()), to_numpy(lists.offsets)
    return Coded(offsets - offsets[0], codes, items.take(used)).table()


def gathered(tables: Iterable[pa.Table], rows: int) -> Iterator[pa.Table]:
    """The tables, joined until each has so many rows."""
    waiting, held = [], 0
    for table in tables:
        waiting.append(table)
        if (held := held + len(table)) >= rows:
            yield pa.concat_tables(waiting).combine_chunks()
            waiting, held = [], 0
    if waiting:
        yield pa.concat_tables(waiting).combine_chunks()


@contextmanager
def naming(name: str, key: object) -> Iterator[None]:
    """A refusal says which group it is about."""
    try:
        yield
    except TooLargeError as error:
        raise TooLargeError(
            f"For {name} {key}: {error}\n"
            "If that group is small, give --min-count as well as --min-support."
        ) from None


@task("itemsets:search_groups", stage="searching groups")
def search_groups(part: Partition, context: Context) -> Iterator[pa.Table]:
    """Tables of `group`, `items` as codes, and `count`, group by group."""
    waiting: list[tuple[int, Pack]] = []
    sets = 0
    for group, lists in each_group(part.table):
        if context.stop[0]:
            raise Stopped
        with naming(context.params["name"], context.shared["groups"][group].as_py()):
            for packed in _search(group, lists, context):
                waiting.append((group, packed))
                if (sets := sets + packed.patterns) >= PACK_PATTERNS // 4:
                    yield _rows(waiting, context)
                    waiting, sets = [], 0
    if waiting:
        yield _rows(waiting, context)


def _rows(packs: list[tuple[int, Pack]], context: Context) -> pa.Table:
    """Several groups' packs are expanded together, since each call costs more than a small pack."""
    goal, values = Goal(*context.params["goal"]), np.arange(context.params["items"], dtype=np.int32)
    sets = expand(Pack.joined(packed for _, packed in packs), values, goal, 1)
    groups = np.repeat([group for group, _ in packs], [packed.patterns for _, packed in packs])
    items = pa.ListArray.from_arrays(to_arrow(sets.offsets), to_arrow(sets.items))
    columns = [to_arrow(groups.astype(np.int32)), items, to_arrow(sets.counts)]
    return pa.Table.from_arrays(columns, ["group", "items", "count"])


def _search(group: int, lists: pa.ListArray, context: Context) -> Iterable[Pack]:
    """Count, rank and search one group, as a unit of Eclat that owns all its ranks."""
    params, min_count = context.params, int(context.shared["min_counts"][group])
    offsets, codes = frozen(to_numpy(lists.offsets)), frozen(to_numpy(lists.values))
    counts, ranks = np.zeros(params["items"], np.int64), np.full(params["items"], -1, np.int32)
    count_occurrences(offsets, codes, counts, np.empty(len(lists), np.int32), ranks.copy())
    frequent = np.flatnonzero(counts >= min_count).astype(np.int32)
    if not len(frequent):
        return ()
    frequent = frequent[np.argsort(-counts[frequent], kind="stable")]
    ranks[frequent], counts = np.arange(len(frequent)), counts[frequent]
    density = int(counts.sum()) / (len(lists) * len(frequent))
    index = index_of(rank_rows(offsets, codes, ranks, len(frequent)), frequent, counts, density)
    space = space_of(index, range(len(frequent)), Goal(min_count, *params["goal"][1:]), ())
    bounds = SearchBounds(params["most_sets"])
    return _sized_first(lambda: map(Pack.from_table, space.packs(space.whole, bounds, context)))


def _sized_first(search: Callable[[], Iterator[Pack]]) -> Iterable[Pack]:
    """A search's packs, once it has ended unrefused. Searching twice is cheap beside expanding."""
    held, patterns = [], 0
    for packed in search():
        if (patterns := patterns + packed.patterns) <= PACK_PATTERNS:
            held.append(packed)
    return held if patterns <= PACK_PATTERNS else search()
