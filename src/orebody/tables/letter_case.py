"""Ignoring letter case: items that differ in nothing else all take their most common spelling.

That spelling is one that the data holds, so results join back to the data.
"""

from collections.abc import Iterator

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from orebody._support.arrays import is_text, normalized, one_chunk, to_arrow, to_numpy
from orebody.engines.protocol import Engine, Partition, Partitions
from orebody.engines.tasks import Context, task
from orebody.errors import TooLargeError
from orebody.tables.partitioned import counts_table, total

_COPIES = 16
"""Choosing among spellings takes about this many times their size."""


def caseless(items: pa.Array) -> pa.Array:
    """Items as text that is equal if they differ only in case, outer spaces or Unicode form."""
    return normalized(pc.utf8_lower(pc.utf8_trim_whitespace(items.cast(pa.string()))))


def commonest(keys: pa.Array, values: pa.Array, counts: pa.Array) -> pa.Array:
    """For each row, the value with the greatest total count among the rows of its key.

    Of values that tie, the first in Unicode order wins. Nothing may be null.
    """
    key_codes, coded = to_numpy(keys.dictionary_encode().indices), values.dictionary_encode()
    pair_codes = key_codes.astype(np.int64) << 32 | to_numpy(coded.indices)
    pairs = to_numpy(to_arrow(pair_codes).dictionary_encode().indices)
    totals = np.bincount(pairs, to_numpy(counts))[pairs]
    order = np.lexsort((to_numpy(pc.rank(values)), -totals, key_codes))
    winners = order[np.diff(key_codes[order], prepend=-1) > 0]
    return values.take(to_arrow(winners[key_codes]))


def with_commonest_spellings(
    engine: Engine, parts: Partitions, column: int, inline: bool = False
) -> Partitions:
    """`parts` with the items of one list column respelled. Lists of other than text stay as they
    are. This makes a pass over `parts`, so they should be cached. `inline` is for small input."""
    counts = engine.map(count_spellings({"column": column}, inline=inline), parts)
    changes, room = [], engine.memory // _COPIES
    for table in _chosen_here(engine, counts) if inline else _chosen_by_shuffle(engine, counts):
        changes.append(table)
        if (room := room - table.nbytes) < 0:
            raise TooLargeError(
                "So many items have several spellings that they do not fit in memory.\n"
                "Raise --memory, or put the items in lower case first."
            )
    if not sum(map(len, changes)):
        return parts
    # In a fixed order, because a checkpoint knows a task by its arrays.
    old, new = map(one_chunk, pa.concat_tables(changes).sort_by("old").columns)
    return engine.map(respell({"column": column}, {"old": old, "new": new}, inline=inline), parts)


def _chosen_here(engine: Engine, counts: Partitions) -> Iterator[pa.Table]:
    if tables := [part.table for part in engine.collect(counts)]:
        yield _changes(pa.concat_tables(tables))


def _chosen_by_shuffle(engine: Engine, counts: Partitions) -> Iterator[pa.Table]:
    counts = engine.cache(counts)
    groups = 1 + _COPIES * sum(total(engine, weigh(), counts)) // engine.task_memory
    grouped = engine.shuffle(engine.map(group({"groups": groups}), counts), "group", groups)
    return (part.table for part in engine.collect(engine.map(choose_spellings(), grouped)))


def _changes(counted: pa.Table) -> pa.Table:
    """Each spelling that must change, as `old`, beside its `new` one."""
    old, counts = one_chunk(counted["spelling"]), one_chunk(counted["count"])
    new = commonest(caseless(old), old, counts)
    changed = pc.not_equal(old, new)
    old, new = old.filter(changed), new.filter(changed)
    distinct = old.unique()
    return pa.Table.from_arrays([distinct, new.take(pc.index_in(distinct, old))], ["old", "new"])


@task("letter_case:count_spellings", stage="counting spellings")
def count_spellings(part: Partition, context: Context) -> Iterator[pa.Table]:
    items = one_chunk(part.table.column(context.params["column"])).flatten()
    if is_text(items.type):
        items = items.dictionary_encode()
    if len(items) and pa.types.is_dictionary(items.type) and is_text(items.type.value_type):
        counts = np.bincount(to_numpy(items.indices), minlength=len(items.dictionary))
        columns = [items.dictionary.cast(pa.string()), to_arrow(counts)]
        yield pa.Table.from_arrays(columns, ["spelling", "count"]).filter(to_arrow(counts > 0))


@task("letter_case:weigh", stage="counting spellings")
def weigh(part: Partition, context: Context) -> Iterator[pa.Table]:
    yield counts_table([part.table.nbytes])


@task("letter_case:group", stage="grouping spellings")
def group(part: Partition, context: Context) -> Iterator[pa.Table]:
    """Put all the spellings of an item in one group."""
    groups = np.zeros(part.table.num_rows, np.int32)
    if context.params["groups"] > 1:
        # Imported here because it needs Numba, which most table queries never load.
        from orebody.files.numbering import groups_of

        keys = caseless(one_chunk(part.table.column("spelling")))
        groups = groups_of(keys, context.params["groups"])
    yield part.table.append_column("group", to_arrow(groups))


@task("letter_case:choose_spellings", stage="choosing spellings")
def choose_spellings(part: Partition, context: Context) -> Iterator[pa.Table]:
    yield _changes(part.table)


@task("letter_case:respell", stage="respelling items")
def respell(part: Partition, context: Context) -> Iterator[pa.Table]:
    column, old, new = context.params["column"], context.shared["old"], context.shared["new"]
    lists = one_chunk(part.table.column(column))
    coded = lists.values.dictionary_encode()
    spellings = coded.dictionary.cast(pa.string())
    merged = pc.coalesce(new.take(pc.index_in(spellings, old)), spellings).dictionary_encode()
    items = merged.take(coded.indices).cast(lists.type.value_type)
    field = part.table.field(column)
    yield part.table.set_column(column, field, pa.ListArray.from_arrays(lists.offsets, items))
