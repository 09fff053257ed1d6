"""What sets each cluster apart, measured on the labelled rows."""

from collections.abc import Iterator
from functools import partial
from typing import NamedTuple

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from orebody._support.arrays import is_list, is_text, one_chunk, texts, to_arrow, to_numpy
from orebody.clusters.block import LARGEST_VALUE, as_matrix, as_table
from orebody.clusters.block_reader import as_floats
from orebody.clusters.cluster_table import cluster_table, leading, or_null
from orebody.clusters.indicators import as_text, flattened_rows
from orebody.clusters.kernels.aliases import UNWEIGHTED, Doubles
from orebody.clusters.passes import add_tables
from orebody.clusters.sums import add_folds, folded_sums, stack_folds, unfold
from orebody.clusters.table_input import is_number
from orebody.engines.protocol import Partition
from orebody.engines.tasks import Context, task
from orebody.files.write import batches as streams
from orebody.tables import ids
from orebody.tables.table import Table

_NOTABLE = 0.5
"""Standard deviations from the mean at which a trait describes a cluster."""
_NAMED_TRAITS, _LISTED_ITEMS = 3, 10
_MOST_COUNTS = 1 << 20
"""Of a column's values in each cluster. If there are more, the rarest values are left out."""


class Trait(NamedTuple):
    """A column of numbers, a value of a text column, or an item."""

    name: str
    standing: Doubles
    """Each cluster's distance from the mean of all rows, in standard deviations."""
    amounts: Doubles
    """Each cluster's mean, or its share of rows that have the value."""
    is_number: bool = True


class Profile(NamedTuple):
    numbers: NDArray[np.int64]
    sizes: NDArray[np.int64]
    traits: list[Trait]
    columns: list[tuple[str, pa.Array]]

    @property
    def separation(self) -> float:
        """How much of the traits' variance lies between the clusters."""
        return float(sum((self.sizes * trait.standing**2).sum() for trait in self.traits))

    def descriptions(self) -> list[str]:
        shape = len(self.traits), len(self.numbers)
        # That a cluster lacks a value says little.
        strengths = np.reshape(
            [np.abs(t.standing) if t.is_number else t.standing for t in self.traits], shape
        )
        return [
            ", ".join(
                _worded(self.traits[place], row)
                for place in np.argsort(-strength.round(9), kind="stable")[:_NAMED_TRAITS]
                if strength[place] >= _NOTABLE
            )
            for row, strength in enumerate(strengths.T)
        ]

    def table(self) -> pa.Table:
        described = ("stands_out_for", texts(self.descriptions()))
        return cluster_table(self.numbers, self.sizes, [described, *self.columns])


def _worded(trait: Trait, row: int) -> str:
    level = "high " if trait.standing[row] > 0 else "low "
    return level + trait.name if trait.is_number else trait.name


def profile_of(rows: Table, clustered: list[str], numbers: NDArray[np.int64], k: int) -> Profile:
    """Of the clusters with these `numbers`, among `k`. The last column of `rows` has the labels."""
    *names, label = rows.columns
    # Under these names, no column's own needs quoting.
    rows = rows.rename({name: f"c{place}" for place, name in enumerate(names)} | {label: "label"})
    # Numbers are profiled without SQL, for whose library the tightest limits have no room.
    rows = rows.cache()
    labelled = map(_labelled, rows.batches())
    first = pa.Table.from_batches(streams.first(labelled, ids.LEAST_SAMPLE), rows.schema)
    kinds = first.schema.types[:-1]
    numeric = [place for place, kind in enumerate(kinds) if is_number(kind)]
    sample = np.reshape(
        [as_floats(one_chunk(first[p])) for p in numeric], (len(numeric), len(first))
    )
    sizes, means, standing = _measure(rows, numeric, sample, k)
    are_ids = ids.id_columns(sample.T, [names[p] for p in numeric], max(1, len(numeric)))
    measured = {
        p: row for row, p in enumerate(numeric) if names[p] in clustered or not are_ids[row]
    }
    traits, columns = {}, []
    for place, (name, kind) in enumerate(zip(names, kinds, strict=True)):
        if (row := measured.get(place)) is not None:
            mean = means[row, numbers]
            traits[place] = [Trait(name, standing[row, numbers], mean)]
            columns.append((name, or_null(to_arrow(mean), ~np.isnan(mean))))
        elif is_text(kind) or pa.types.is_dictionary(kind) or _holds_items(name, kind):
            shares = _ValueShares.of(rows, f"c{place}", is_list(kind), sizes)
            if len(shares.values) and (is_list(kind) or not shares.are_ids):
                traits[place] = shares.traits("" if is_list(kind) else f"{name} = ", numbers)
                columns += shares.columns(name, is_list(kind), numbers)
    own = {place: row for place, row in measured.items() if names[place] in clustered}
    others = {place: row for place, row in measured.items() if place not in own}
    for place, original, sign in _transforms(sample, own, others):
        # The original has the units that the user knows, and the transform the scale that counted.
        (trait,), (known,) = traits.pop(place), traits[original]
        traits[original] = [known._replace(standing=sign * trait.standing)]
    return Profile(numbers, sizes[numbers], [t for some in traits.values() for t in some], columns)


def _labelled(rows: pa.Table | pa.RecordBatch) -> pa.Table | pa.RecordBatch:
    return rows.filter(rows["label"].is_valid()) if rows["label"].null_count else rows


def _holds_items(name: str, kind: pa.DataType) -> bool:
    return is_list(kind) and (is_text(kind.value_type) or name == "items")


@task("clusters:add_up_columns", stage="profiling", light=True)
def _add_up_columns(part: Partition, context: Context) -> Iterator[pa.Table]:
    """Folds, by cluster, of the rows and of each column's count, sum and sum of squares."""
    labels, *columns = (as_floats(one_chunk(column)) for column in _labelled(part.table).columns)
    labels, k = labels.astype(np.uint32), context.params["k"]
    folds = [np.bincount(labels, minlength=k)[:, None].astype(np.float64)]
    for column, origin in zip(columns, context.shared["origins"], strict=True):
        # NaN and infinity count as missing, as they do in points.
        known = np.abs(values := column.astype(np.float64)) <= LARGEST_VALUE
        values = values[known, None]
        sums, counts = folded_sums(values, labels[known], k, UNWEIGHTED)
        folds += [
            counts,
            sums,
            folded_sums((values - origin) ** 2, labels[known], k, UNWEIGHTED)[0],
        ]
    yield as_table(stack_folds(folds))


def _measure(
    rows: Table, numeric: list[int], sample: Doubles, k: int
) -> tuple[NDArray[np.int64], Doubles, Doubles]:
    """The clusters' sizes, and for each column their means and their standing.

    SQL's sums would round differently from run to run, and these are exact.
    """
    origins = np.array([next(iter(row[np.abs(row) <= LARGEST_VALUE]), 0.0) for row in sample])
    adding, combine = (
        _add_up_columns({"k": k}, {"origins": origins}),
        partial(add_tables, add_folds),
    )
    chosen = rows.select("label", *(f"c{place}" for place in numeric))
    found = chosen._plan.consume(lambda it: it.engine.reduce(adding, it.parts, combine), None)
    totals = np.zeros(k + 3 * k * len(numeric)) if found is None else unfold(as_matrix(found))
    counts, sums, squares = totals[k:].reshape(len(numeric), 3, k).transpose(1, 0, 2)
    with np.errstate(all="ignore"):
        count, means = counts.sum(axis=1, keepdims=True), sums / counts
        mean = sums.sum(axis=1, keepdims=True) / count
        spread = np.sqrt(
            squares.sum(axis=1, keepdims=True) / count - (mean - origins[:, None]) ** 2
        )
        standing = np.where(spread > 2.0**-40 * np.abs(mean), (means - mean) / spread, 0)
    return totals[:k].astype(np.int64), means, np.nan_to_num(standing)


def _transforms(
    sample: Doubles, clustered: dict[int, int], others: dict[int, int]
) -> Iterator[tuple[int, int, int]]:
    """Clustered columns that order the rows just as another column does, with it and the sign."""

    def order(values: Doubles) -> bytes:
        return np.unique(values, return_inverse=True)[1].tobytes()

    originals = {order(s * sample[row]): (p, s) for p, row in others.items() for s in (-1, 1)}
    for place, row in clustered.items() if originals else ():
        # A few values agree in order by chance.
        if len(np.unique(sample[row])) > 4 and (found := originals.get(order(sample[row]))):
            yield place, *found


class _ValueShares(NamedTuple):
    """How common each value of one column is."""

    values: pa.Array
    shares: Doubles
    """(clusters, values)"""
    overall: Doubles
    are_ids: bool
    """Whether there are many, and none repeats."""

    @staticmethod
    def of(rows: Table, column: str, lists: bool, sizes: NDArray[np.int64]) -> "_ValueShares":
        pairs = rows.select("label", value=column).where("label is not null")
        pairs = pairs.map_batches(_one_item_a_row) if lists else pairs.where("value is not null")
        counted = pairs.group_by("label", "value").agg(n="count(*)").cache()
        totals = counted.group_by("value").agg(total="sum(n)").sort_by("total desc", "value")
        common = counted.join(totals.limit(_MOST_COUNTS // len(sizes)), "value")
        found = common.sort_by("total desc", "value").select("label", "value", "n").to_arrow()
        labels, values, counts = map(one_chunk, found.columns)
        coded = as_text(values).dictionary_encode(null_encoding="encode")
        table = np.zeros((len(sizes), len(coded.dictionary)))
        np.add.at(table, (to_numpy(labels), to_numpy(coded.indices)), to_numpy(counts))
        table = table[:, to_numpy(coded.dictionary.is_valid())]
        shares, overall = table / np.maximum(sizes, 1)[:, None], table.sum(axis=0)
        are_ids = len(overall) >= ids.LEAST_ROWS and overall.max() == 1
        return _ValueShares(
            coded.dictionary.drop_null(), shares, overall / max(1, sizes.sum()), are_ids
        )

    def traits(self, prefix: str, numbers: NDArray[np.int64]) -> list[Trait]:
        """For the values that some cluster stands out for most."""
        spread = np.sqrt(self.overall * (1 - self.overall))
        standing = (self.shares[numbers] - self.overall) / np.where(spread > 0, spread, 1)
        best = np.unique(np.argsort(-standing, axis=1, kind="stable")[:, :_NAMED_TRAITS])
        return [
            Trait(prefix + self.values[p].as_py(), standing[:, p], self.shares[numbers, p], False)
            for p in best
        ]

    def columns(
        self, name: str, lists: bool, numbers: NDArray[np.int64]
    ) -> list[tuple[str, pa.Array]]:
        shares = self.shares[numbers]
        if not lists:
            commonest, share = self.values.take(to_arrow(shares.argmax(axis=1))), shares.max(axis=1)
            return [(name, or_null(commonest, share > 0)), (f"{name}_share", to_arrow(share))]
        # A distinctive item is both common in the cluster and rarer elsewhere.
        scores = shares * np.log(np.maximum(shares / self.overall, 1))
        places = leading(to_arrow(np.arange(len(self.values))), scores, _LISTED_ITEMS)
        chosen = to_numpy(places.values)
        held = shares[to_numpy(places.value_parent_indices()), chosen]
        flat = {
            name: self.values.take(places.values),
            f"{name}_share": to_arrow(held),
            f"{name}_lift": to_arrow(held / self.overall[chosen]),
        }
        return [(key, pa.ListArray.from_arrays(places.offsets, flat[key])) for key in flat]


def _one_item_a_row(batch: pa.Table) -> pa.Table:
    """Each basket's label beside each of its distinct items."""
    lists = one_chunk(batch["value"])
    pairs = pa.table({"row": to_arrow(flattened_rows(lists)), "value": as_text(lists.flatten())})
    pairs = pairs.drop_null().group_by(["row", "value"], use_threads=False).aggregate([])
    return pa.table({"label": batch["label"].take(pairs["row"]), "value": pairs["value"]})
