"""A lazy collection of sequences. Each is held as a basket whose entries have times."""

import functools
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from orebody._support.arrays import frozen, is_list, one_chunk, to_arrow, to_numpy
from orebody.engines.protocol import Engine, Partition
from orebody.engines.tasks import Context, task
from orebody.errors import InputError
from orebody.files.types.arrow import usable_table
from orebody.patterns.baskets import Baskets
from orebody.patterns.baskets.coded import Coded, basket_ids, encode
from orebody.patterns.sequences.kernels import steps as kernels
from orebody.patterns.sequences.kernels.steps import Ints, TimedLists
from orebody.patterns.sequences.times import ticks_of
from orebody.tables.result import Result
from orebody.tables.steps.events import as_events


@dataclass(frozen=True, repr=False, eq=False)
class Sequences(Result):
    """Sequences to mine. As a result, each row has a list of `events`, and their `times`.

    >>> import orebody as ob
    >>> list(ob.as_sequences([[["tea", "jam"], ["tea"]]]))
    [{'events': [['tea', 'jam'], ['tea']], 'times': [1, 2]}]
    """

    _baskets: Baskets

    @functools.cached_property
    def schema(self) -> pa.Schema:
        first = next(self._baskets._collect(spell_events({"rows": 1})), None)
        times = pa.list_(pa.int64()) if first is None else first.schema.field("times").type
        return pa.schema({"events": pa.list_(self._baskets.schema.types[0]), "times": times})

    def batches(self) -> Iterator[pa.RecordBatch]:
        for table in self._baskets._collect(spell_events()):
            yield from table.cast(self.schema).to_batches()

    def __len__(self) -> int:
        return len(self._baskets)

    @property
    def _driver(self) -> Engine:
        return self._baskets._driver

    def _title(self) -> str:
        return f"Sequences from {self._baskets.description}"


def _places(offsets: Ints) -> pa.Array:
    """1, 2, 3 in each list."""
    return to_arrow(np.arange(1, offsets[-1] + 1) - np.repeat(offsets[:-1], np.diff(offsets)))


def times_of(coded: Coded) -> pa.Array:
    """Entries with no times are each an event."""
    return _places(coded.offsets) if coded.times is None else coded.times


@task("sequences:spell_events", stage="reading sequences", light=True)
def spell_events(part: Partition, context: Context) -> Iterator[pa.Table]:
    coded = Coded.of(part.table.slice(0, context.params.get("rows")))
    items, times = coded.items.take(to_arrow(coded.codes)), times_of(coded)
    yield pa.table(as_events(coded.offsets, items, times))


def _offsets(lists: pa.Array) -> Ints:
    sizes = to_numpy(lists.value_lengths()) * to_numpy(lists.is_valid())
    return np.append(0, np.cumsum(sizes)).astype(np.int32)


def _check_order(offsets: Ints, times: pa.Array) -> None:
    ticks = ticks_of(times)[0]
    falls = np.flatnonzero(ticks[1:] < ticks[:-1]) + 1
    if times.null_count or not np.isfinite(ticks).all() or not np.isin(falls, offsets).all():
        raise InputError(
            "The times of a sequence must all be given, and must not fall.\n"
            "Put its events in order, or give a row for each item to Table.sequences."
        )


@task("sequences:code_events", stage="reading sequences", light=True)
def code_events(part: Partition, context: Context) -> Iterator[pa.Table]:
    """Code a `column` of lists of events, or of items, and any column of their `times`."""
    params, whole = context.params, usable_table(part.table)
    table = whole.filter(whole.column(params["column"]).is_valid())
    lists = one_chunk(table.column(params["column"]))
    offsets, items = _offsets(lists), lists.flatten()
    times = _places(offsets)
    if params["times"]:
        given = one_chunk(table.column(params["times"]))
        if not np.array_equal(_offsets(given), offsets):
            raise InputError(f"Each list in {params['times']} must have a time for each event.")
        _check_order(offsets, times := given.flatten())
    if is_list(items.type):
        ends = _offsets(items)
        times = times.take(to_arrow(np.repeat(np.arange(len(items)), np.diff(ends))))
        offsets, items = ends[offsets], items.flatten()
    ids = basket_ids(table.select(params["keys"])) if params["ids"] else None
    coded = Coded(offsets, *encode(items), ids, (0, len(whole) - len(table), 0), times)
    tidied = coded.tidied(params["missing"]) if params["from_file"] else None
    yield (tidied or coded.without_missing(coded.items)).table()


@task("sequences:read_markers", stage="reading sequences", light=True)
def read_markers(part: Partition, context: Context) -> Iterator[pa.Table]:
    """In SPMF's format -1 ends an event, -2 ends a sequence, and `<5>` is an event's time."""
    coded = Coded.of(part.table)
    marks = np.full(len(coded.items), kernels.ITEM)
    # Matching a pattern is slow where the items are many, so their first letter sifts them.
    likely = np.flatnonzero(to_numpy(pc.or_(*(pc.starts_with(coded.items, x) for x in "-<"))))
    spelled = coded.items.take(to_arrow(likely))
    special = pc.match_substring_regex(spelled, r"^(-[12]|<\d{1,18}>)$")
    numbers = [int(mark.strip("<>")) for mark in spelled.filter(special).to_pylist()]
    marks[likely[to_numpy(special)]] = numbers
    arrays: list[Any] = [np.empty(len(coded.codes), kind) for kind in (np.int32, np.int64)]
    out = TimedLists(np.zeros(len(coded.offsets), np.int32), *arrays)
    if kernels.split_events(frozen(coded.offsets), frozen(coded.codes), marks, out) >= 0:
        raise InputError("A line goes on after its -2.\nPut each sequence on a line of its own.")
    codes, times = out.codes[: out.offsets[-1]], to_arrow(out.times[: out.offsets[-1]])
    if (marks >= 0).any():
        _check_order(out.offsets, times)
    yield coded._replace(offsets=out.offsets, codes=codes, times=times).table()
