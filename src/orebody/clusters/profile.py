"""What sets each cluster apart, measured by table queries on the labelled rows."""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from orebody._support.arrays import is_list, is_text, one_chunk, texts, to_arrow, to_numpy
from orebody.clusters.block_reader import as_floats
from orebody.clusters.cluster_table import cluster_table, leading
from orebody.clusters.indicators import as_text
from orebody.clusters.kernels.aliases import Doubles
from orebody.clusters.table_input import is_number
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


def profile_of(rows: Table, clustered: list[str], numbers: NDArray[np.int64]) -> Profile:
    """Of the clusters with these `numbers`. The last column of `rows` has each row's cluster."""
    *names, label = rows.columns
    # Under these names, no column's own needs quoting.
    rows = rows.rename({name: f"c{place}" for place, name in enumerate(names)} | {label: "label"})
    rows = rows.where("label is not null").cache()
    first = rows.head(ids.LEAST_SAMPLE).to_arrow()
    kinds = first.schema.types[:-1]
    numeric = [place for place, kind in enumerate(kinds) if is_number(kind)]
    sample = np.reshape(
        [as_floats(one_chunk(first[p])) for p in numeric], (len(numeric), len(first))
    )
    sizes, means, standing = _measure(rows, numeric, int(numbers.max(initial=0)) + 1)
    are_ids = ids.are_ids(sample.T, max(1, len(numeric)))
    measured = {
        p: row for row, p in enumerate(numeric) if names[p] in clustered or not are_ids[row]
    }
    traits, columns = {}, []
    for place, (name, kind) in enumerate(zip(names, kinds, strict=True)):
        if (row := measured.get(place)) is not None:
            mean = means[row, numbers]
            traits[place] = [Trait(name, standing[row, numbers], mean)]
            columns.append((name, _or_null(to_arrow(mean), ~np.isnan(mean))))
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


def _holds_items(name: str, kind: pa.DataType) -> bool:
    return is_list(kind) and (is_text(kind.value_type) or name == "items")


def _or_null(values: pa.Array, present: NDArray[np.bool_]) -> pa.Array:
    return pc.if_else(to_arrow(present), values, pa.nulls(len(values), values.type))


def _measure(rows: Table, numeric: list[int], k: int) -> tuple[NDArray[np.int64], Doubles, Doubles]:
    """The sizes of `k` clusters or more, and for each column their means and their standing."""
    # NaN and infinity count as missing, as they do in points.
    finite = "case when abs(cast(c{0} as double)) <= 1e100 then cast(c{0} as double) end"
    asked = [
        f"{function}({finite.format(place)})"
        for function in ("count", "mean", "std")
        for place in numeric
    ]
    groups = rows.group_by("label").agg(**{f"a{n}": a for n, a in enumerate(["count(*)", *asked])})
    labels, *found = (as_floats(one_chunk(column)) for column in groups.to_arrow().columns)
    figures = np.full((len(found), max(k, int(labels.max(initial=0)) + 1)), np.nan)
    figures[:, labels] = found
    counts, means, deviations = figures[1:].reshape(3, len(numeric), figures.shape[1])
    with np.errstate(all="ignore"):
        total = np.nansum(counts, axis=1, keepdims=True)
        mean = np.nansum(counts * means, axis=1, keepdims=True) / total
        squares = np.nan_to_num(deviations) ** 2 * (counts - 1) + counts * (means - mean) ** 2
        spread = np.sqrt(np.nansum(squares, axis=1, keepdims=True) / total)
        standing = np.where(spread > 2.0**-40 * np.abs(mean), (means - mean) / spread, 0)
    return np.nan_to_num(figures[0]).astype(np.int64), means, np.nan_to_num(standing)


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
        pairs = rows.select("label", value=column)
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
            return [(name, _or_null(commonest, share > 0)), (f"{name}_share", to_arrow(share))]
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
    pairs = pa.table({"row": pc.list_parent_indices(lists), "value": lists.flatten()})
    pairs = pairs.drop_null().group_by(["row", "value"], use_threads=False).aggregate([])
    return pa.table({"label": batch["label"].take(pairs["row"]), "value": pairs["value"]})
