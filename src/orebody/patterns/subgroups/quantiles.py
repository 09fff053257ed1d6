"""Exact quantiles of many columns at once, in a few passes and little memory.

Each wanted value lies in a bracket. A sample of the brackets gives pivots, and counting the values
below each pivot narrows them, until a sample can hold all that is left. Values are handled as
*sort keys*: 64-bit integers in the order that `Table.where` compares them in.
"""

import math
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from orebody._support.arrays import one_chunk, to_arrow, to_numpy
from orebody.engines.protocol import Partition
from orebody.engines.tasks import Context, task
from orebody.files.types.arrow import type_name
from orebody.patterns.items.array_tables import cells_of, row_of, table_of, total
from orebody.patterns.subgroups.features import FeatureRows

Keys = NDArray[np.int64]
LEAST_KEY, NAN_KEY = -(2**63), 2**63 - 1
_LARGEST_SAMPLE = 1 << 17


def sort_keys(values: pa.Array) -> Keys:
    """A key for each number, date or time. A null has any key."""
    plain = to_numpy(values)
    if plain.dtype.kind == "f":
        keys = _flip_negatives((plain.astype(np.float64) + 0.0).view(np.int64))
        keys[np.isnan(plain)] = NAN_KEY
        return keys
    if plain.dtype == np.uint64:
        return plain.view(np.int64) ^ LEAST_KEY
    keys = plain.astype(np.int64)
    if getattr(values.type, "unit", None) == "ns":
        # Expressions hold microseconds, so times are rounded up to those.
        return -(-keys // 1000)
    return keys


def key_values(keys: Keys, kind: pa.DataType) -> pa.Array:
    """The values that have these keys."""
    if type_name(kind) == "number":
        floats = _flip_negatives(keys).view(np.float64)
        return to_arrow(floats.astype(np.float32) if kind == pa.float32() else floats)
    if (kind := getattr(kind, "value_type", kind)) == pa.uint64():
        return to_arrow((keys ^ LEAST_KEY).view(np.uint64))
    if getattr(kind, "unit", None) == "ns":
        kind = pa.timestamp("us", kind.tz)
    return to_arrow(keys.astype(np.int32) if kind == pa.date32() else keys).cast(kind)


def _flip_negatives(bits: Keys) -> Keys:
    """Makes floats' bits ascend as their values do. It is its own inverse."""
    return bits ^ ((bits >> 63) & NAN_KEY)


def sorted_keys(column: pa.ChunkedArray) -> Keys:
    keys = sort_keys(one_chunk(column).drop_null())
    keys.sort()
    return keys


def sample_stride(rows: FeatureRows, values: int) -> int:
    """Sampling one in so many of a column's `values` leaves room for the other columns' samples."""
    room = min(_LARGEST_SAMPLE, max(1024, rows.engine.task_memory // (64 * len(rows.schema))))
    return -(-values // room)


def sampled(keys: Keys, stride: int, part: Partition) -> Keys:
    """Each partition starts at a place of its own, so that their errors tend to cancel."""
    return keys[hash(part.position) % stride :: stride].copy()  # A view would keep all the keys.


def quantile_ranks(n_values: int, bins: int) -> Keys:
    """Of the least values that 1, 2, ... in `bins` of all the values do not exceed."""
    return (n_values * np.arange(1, bins) - 1) // bins


@dataclass
class Selection:
    """The search for the values of one column that have given places in its order."""

    ranks: Keys
    sample: Keys
    """Ascending keys, from the brackets that still hold several."""
    stride: int
    n_values: int

    def __post_init__(self) -> None:
        self.lows, self.highs = (np.full_like(self.ranks, end) for end in (LEAST_KEY, NAN_KEY))
        self.before = np.zeros_like(self.ranks)
        """How many values lie before each bracket."""
        self.through = np.full_like(self.ranks, self.n_values)
        """How many lie before it or in it."""

    @property
    def open(self) -> NDArray[np.bool_]:
        return self.lows < self.highs

    def _places(self) -> Keys:
        """Where each open bracket's wanted value would stand in an evenly spaced sample."""
        places = np.searchsorted(self.sample, self.lows) + (self.ranks - self.before) // self.stride
        return places[self.open]

    def finish(self) -> None:
        """Pick the values from a sample that left none out."""
        open, found = self.open, self.sample[self._places()]
        skipped = self.before[open] - np.searchsorted(self.sample, self.lows[open])
        self.before[open] = skipped + np.searchsorted(self.sample, found)
        self.through[open] = skipped + np.searchsorted(self.sample, found, "right")
        self.lows[open] = self.highs[open] = found

    def ranks_around_majority(self) -> Keys | None:
        """If most values are one that was found, as zero often is: ranks that give it a bin of its
        own, and share the other bins equally among the rest."""
        place = (self.through - self.before).argmax()
        before, ties = self.before[place], self.through[place] - self.before[place]
        if 2 * ties <= self.n_values:
            return None
        others = quantile_ranks(self.n_values - ties, len(self.ranks))
        return np.unique([max(before - 1, 0), before, *(others + ties * (others >= before))])

    def probes(self, n_parts: int) -> Keys:
        """The sample's keys near the wanted ones. Each partition may shift those by one place,
        either way. If a wanted key lies beyond them all, that only costs another round.

        The key just below each is probed too, so that a value with many ties gets its own bracket.
        """
        reach = 2 * math.isqrt(n_parts) + 2
        last = np.searchsorted(self.sample, self.highs[self.open], "right")
        near = np.minimum(self._places(), last)[:, None] + np.arange(-reach, reach + 1)
        pivots = np.append(self.sample, NAN_KEY).take(near.ravel(), mode="clip")
        return np.unique(np.concatenate([pivots, np.maximum(pivots, LEAST_KEY + 1) - 1]))

    def narrow(self, probes: Keys, at_most: Keys) -> None:
        """`at_most` counts the values up to each probe."""
        for bracket, after in enumerate(np.searchsorted(at_most, self.ranks, "right").tolist()):
            if after and probes[after - 1] >= self.lows[bracket]:
                self.lows[bracket], self.before[bracket] = probes[after - 1] + 1, at_most[after - 1]
            if after < len(probes) and probes[after] < self.highs[bracket]:
                self.highs[bracket], self.through[bracket] = probes[after], at_most[after]

    def brackets(self) -> tuple[Keys, int]:
        """The low and high ends of the distinct open brackets, and how many values they hold."""
        facts = np.column_stack([self.lows, self.highs, self.through - self.before])
        facts = np.unique(facts[self.open], axis=0)
        return facts[:, :2].copy(), int(facts[:, 2].sum())


def select(rows: FeatureRows, selections: Mapping[int, Selection]) -> None:
    """Narrow the brackets of each column, given by its place, until `lows` are the wanted keys."""
    engine = rows.engine
    while True:
        for one in selections.values():
            if one.stride == 1:
                one.finish()
        if not (left := {str(n): one for n, one in selections.items() if one.open.any()}):
            return
        probes = {place: one.probes(rows.n_parts) for place, one in left.items()}
        ends = np.cumsum([len(keys) for keys in probes.values()])
        counts = total(engine, _count_up_to({"places": list(left)}, probes), rows.parts, ends[-1])
        brackets = {}
        for (place, one), at_most in zip(left.items(), np.split(counts, ends[:-1]), strict=True):
            one.narrow(probes[place], at_most)
            if one.open.any():
                brackets[place], inside = one.brackets()
                one.stride = sample_stride(rows, inside)
        if brackets:
            strides = [[place, left[place].stride] for place in brackets]
            found = engine.reduce(_sample({"strides": strides}, brackets), rows.parts, _stacked)
            for place, sample in zip(brackets, cells_of(found), strict=True):
                left[place].sample = np.sort(to_numpy(sample))


@task("subgroups:count_up_to", stage="finding quantiles")
def _count_up_to(part: Partition, context: Context) -> Iterator[pa.Table]:
    counts = [
        np.searchsorted(sorted_keys(part.table.column(int(place))), context.shared[place], "right")
        for place in context.params["places"]
    ]
    yield table_of("counts", np.concatenate(counts))


@task("subgroups:sample", stage="finding quantiles")
def _sample(part: Partition, context: Context) -> Iterator[pa.Table]:
    samples = []
    for place, stride in context.params["strides"]:
        keys, (lows, highs) = sorted_keys(part.table.column(int(place))), context.shared[place].T
        spans = zip(np.searchsorted(keys, lows), np.searchsorted(keys, highs, "right"), strict=True)
        samples.append(
            np.concatenate([sampled(keys[low:high], stride, part) for low, high in spans])
        )
    yield row_of(samples)


def _stacked(tables: Sequence[pa.Table]) -> pa.Table:
    return row_of(cells_of(pa.concat_tables(tables)))
