"""The result of k-means: a table of centers, and a model to label points with."""

import json
from collections.abc import Callable, Iterator
from functools import cached_property
from itertools import pairwise
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from orebody._support.arrays import texts, to_arrow
from orebody._support.wording import counted, listed
from orebody.clusters.block import PointBlock
from orebody.clusters.cluster_table import cluster_table, leading
from orebody.clusters.input import ArrayInput, ColumnChoice, PointInput, as_input, is_table
from orebody.clusters.kernels.aliases import Doubles
from orebody.clusters.lloyd import Fit
from orebody.clusters.model import Model, predict
from orebody.clusters.model_file import read_stored, stored_form
from orebody.engines.protocol import Engine
from orebody.errors import InputError, UsageError
from orebody.files.read.inputs import PathLike
from orebody.files.write.atomic import atomic_file
from orebody.files.write.legend import AMOUNT, PERCENT, WHOLE, Legend, Meaning
from orebody.tables.result import PlainResult, Result, Size

if TYPE_CHECKING:
    from orebody.clusters.profile import Profile
    from orebody.tables.table import Table


_SHOWN_ITEMS = 10


class Clustered(NamedTuple):
    """What a result keeps of the run that made it. A saved model has none of it."""

    sample: PointBlock
    """A copy of some points, in the space of the model's centers, for pictures."""
    rows: int
    """How many the input had, with those that were left out."""
    labels: list[NDArray[np.int32]]
    """Those of each block in turn. It is empty while they have yet to be computed."""
    scores: pa.Table | None
    compute_labels: Callable[[], NDArray[np.int32]] | None = None
    """Reads the input again, which may have changed."""
    given: "PointInput | None" = None
    """The input, for profiles, unless it is memory that the caller may change."""


class Clusters(Result):
    """One row a cluster: `cluster`, `size`, and its center in the input's units.

    `where`, `sort_by` and `head` choose rows, and the attributes below follow those rows. Clusters
    keep their numbers, and `labels`, `predict` and `label` still choose among all the centers.

    Attributes:
        k: The number of rows.
        columns: The names of the coordinates.
        sizes: The number of points in each cluster.
        weights: Each cluster's total weight, which is its size unless the points were weighted.
        costs: Each cluster's weighted sum of squared distances to its center, or of 1 - cosine.
        cost: The sum of `costs`.
        iterations: The number of iterations over all the points.
        converged: Whether they stopped before `max_iter` had to stop them.

    >>> import orebody as ob
    >>> clusters = ob.kmeans([0, 10, 11, 12], init=[0, 10])
    >>> list(clusters.where("size > 1"))
    [{'cluster': 1, 'size': 3, 'x0': 11.0}]
    """

    def __init__(
        self,
        model: Model,
        fit: Fit,
        clustered: Clustered | None = None,
        shown: NDArray[np.int64] | None = None,
    ) -> None:
        self._model, self._fit, self._clustered = model, fit, clustered
        self._numbers = rows = np.arange(len(model.centers)) if shown is None else shown
        self.k, self.columns = len(rows), list(model.columns)
        self.sizes: NDArray[np.int64] = fit.sizes[rows].astype(np.int64)
        self.weights: Doubles = fit.masses[rows]
        self.costs: Doubles = fit.costs[rows]
        self.cost = float(self.costs.sum())
        self.iterations, self.converged = fit.iterations, fit.converged

    @cached_property
    def centers(self) -> Doubles:
        """A k by d array, in the input's units.

        >>> import orebody as ob
        >>> ob.kmeans([0, 1, 10], init=[0, 10]).centers.tolist()
        [[0.5], [10.0]]
        """
        centers, scaling = self._model.centers[self._numbers], self._model.scaling
        return scaling.undo(centers) if scaling else centers

    @property
    def labels(self) -> NDArray[np.int32]:
        """The cluster of each row of the input, or -1 for a row that was left out.

        >>> import orebody as ob
        >>> ob.kmeans([0, 1, 10], init=[0, 10]).labels.tolist()
        [0, 0, 1]
        """
        run = self._clustered
        if run and not run.labels and run.compute_labels:
            run.labels[:] = [self._checked(run.compute_labels())]
        if not (run and run.labels):
            raise UsageError("This copy of the model has no points.\nCall predict(points).")
        if len(run.labels) > 1:
            run.labels[:] = [np.concatenate(run.labels)]
        return run.labels[0]

    def _checked(self, labels: NDArray[np.int32]) -> NDArray[np.int32]:
        sizes = np.bincount(labels + 1, minlength=len(self._fit.sizes) + 1)[1:]
        if not np.array_equal(sizes, self._fit.sizes):
            raise InputError(
                "The input has changed since it was clustered, so its labels are lost.\n"
                "Cluster it again, or label it as it is now with predict(points)."
            )
        return labels

    @property
    def scores(self) -> "Table | None":
        """If several k were tried: `k`, `cost`, `silhouette`, `iterations` and `suggested`.

        >>> import orebody as ob
        >>> ob.kmeans([0, 1, 10, 11], [2, 3]).scores["cost"].to_pylist()
        [1.0, 0.5]
        """
        if self._clustered is None or self._clustered.scores is None:
            return None
        from orebody.tables.table import Table

        return Table(self._clustered.scores)

    def predict(
        self,
        points: Any,
        *,
        columns: ColumnChoice = None,
        skip_missing: bool = False,
        engine: Engine | None = None,
    ) -> NDArray[np.int32]:
        """The nearest cluster to each point; with `skip_missing`, -1 where a value is missing.

        A table's columns are matched to the model's by name, and an array's by position.

        >>> import orebody as ob
        >>> ob.kmeans([0, 1, 10], init=[0, 10]).predict([9, 2]).tolist()
        [1, 0]
        """
        return predict(self._model, self._read(points, columns, engine), engine, skip_missing)

    def label(
        self,
        points: Any,
        *,
        columns: ColumnChoice = None,
        skip_missing: bool = False,
        engine: Engine | None = None,
    ) -> "Table":
        """A lazy table of all the columns of `points`, and each row's `cluster`.

        >>> import orebody as ob
        >>> people = {"age": [20, 22, 60], "spend": [1, 3, 90]}
        >>> clusters = ob.kmeans(people, columns="age", init=[20, 60])
        >>> list(clusters.label(people).group_by("cluster").agg("sum(spend)"))
        [{'cluster': 0, 'spend_sum': 4}, {'cluster': 1, 'spend_sum': 90}]
        """
        from orebody.clusters.labelling import labelled

        return labelled(self._model, self._read(points, columns, engine), skip_missing, engine)

    def profile(
        self, table: Any = None, *, columns: ColumnChoice = None, engine: Engine | None = None
    ) -> "Table":
        """What sets each cluster apart, in all the columns of `table` and in their own units.

        A number has its mean, and text its most common value and that value's share. Baskets have
        their most distinctive items. If `table` has the clustered rows in their order, it may lack
        the clustered columns or have them in other units. It may be left out if a file, a Table
        or baskets were clustered.

        >>> import orebody as ob
        >>> people = {"age": [20, 22, 60, 62], "spend": [1, 3, 80, 90]}
        >>> clusters = ob.kmeans(people, columns="age", init=[20, 60])
        >>> list(clusters.profile(people).select("stands_out_for", "spend"))[1]
        {'stands_out_for': 'high age, high spend', 'spend': 85.0}
        """
        from orebody.tables.table import Table

        return Table(self._profile(table, columns, engine).table())

    def _profile(
        self, table: Any, columns: ColumnChoice = None, engine: Engine | None = None
    ) -> "Profile":
        from orebody.clusters.labelling import beside, labelled
        from orebody.clusters.profile import profile_of
        from orebody.clusters.table_input import as_rows

        run, profiles = self._clustered, []
        given = run.given if run and table is None else None
        if table is None and given is None:
            raise UsageError("These clusters do not keep their rows.\nCall profile(table).")

        def measured(rows: "Table") -> "Profile":
            return profile_of(rows, self.columns, self._numbers, len(self._model.centers))

        def may_be_the_clustered_rows() -> bool:
            return run is not None and is_table(table) and len(as_rows(table)) == run.rows

        try:
            rows = labelled(self._model, given or self._read(table, columns, engine), True, engine)
            profiles.append(measured(rows))
        except InputError:
            if not may_be_the_clustered_rows():
                raise
        else:
            if np.array_equal(profiles[0].sizes, self.sizes) or not may_be_the_clustered_rows():
                return profiles[0]
        # These are other rows, or the clustered ones before a transform. The wrong labels for
        # them hardly tell their values apart.
        profiles.append(measured(beside(table, self.labels, engine)))
        return max(profiles, key=lambda profile: profile.separation)

    def _read(self, points: Any, columns: ColumnChoice, engine: Engine | None) -> PointInput:
        names, indicators = self._model.columns, self._model.indicators
        given = as_input(points, columns, wanted=names, categories=indicators, engine=engine)
        if len(given.names) != len(names):
            advice = "\nGive one row for each point." if isinstance(given, ArrayInput) else ""
            raise InputError(
                f"The points have {counted(len(given.names), 'column')}, but the model has "
                f"{len(names)}: {listed(names)}.{advice}"
            )
        return given

    def save(self, path: PathLike) -> None:
        """Write the model as JSON, for `load_clusters`.

        >>> import orebody as ob, tempfile
        >>> with tempfile.TemporaryDirectory() as folder:
        ...     ob.kmeans([0, 1, 10], 2).save(f"{folder}/model.json")
        """
        with atomic_file(path) as stream:
            stream.write(json.dumps(self._metadata()).encode() + b"\n")

    @cached_property
    def _table(self) -> pa.Table:
        indicators, dims = self._model.indicators, len(self.columns)
        numbers = dims - len(indicators.names) if indicators else dims
        coordinates = zip(self.columns[:numbers], self.centers.T, strict=False)
        columns = [(name, to_arrow(values.copy())) for name, values in coordinates]
        for name, span in indicators.spans(dims).items() if indicators else ():
            assert indicators
            values, shares = texts(indicators.values[name]), self.centers[:, span]
            if indicators.baskets:
                columns.append((name, leading(values, shares, _SHOWN_ITEMS)))
            else:
                columns.append((name, values.take(to_arrow(shares.argmax(axis=1)))))
                columns.append((f"{name}_share", to_arrow(shares.max(axis=1))))
        return cluster_table(self._numbers, self.sizes, columns)

    @property
    def schema(self) -> pa.Schema:
        return self._table.schema

    def batches(self) -> Iterator[pa.RecordBatch]:
        yield from self._table.to_batches()

    def __len__(self) -> int:
        return self.k

    def _size(self) -> Size:
        return Size(self.k)

    def _with_rows(self, rows: PlainResult) -> "Clusters":
        shown = np.array(rows["cluster"].to_pylist(), np.int64)
        return Clusters(self._model, self._fit, self._clustered, shown)

    def _metadata(self) -> dict[str, Any]:
        return stored_form(self._model, self._fit, self._numbers)

    def _legend(self) -> Legend:
        model, (noun, names) = self._model, self._model.features()
        scaled = " (standardized)" if model.scaling else ""
        facts = [
            ("Points", f"{self.sizes.sum():,}"),
            ("Clusters", f"{self.k:,}"),
            (f"{noun.capitalize()}s{scaled}", listed(names)),
            (f"Cost{' (1 - cosine)' if model.metric == 'cosine' else scaled}", f"{self.cost:,.7g}"),
            ("Iterations", f"{self.iterations:,}, {'' if self.converged else 'not '}converged"),
        ]
        meanings = [
            Meaning("The cluster's number, which is its points' label."),
            Meaning("How many points it has.", WHOLE),
            *(_meaning(kind, before) for before, kind in pairwise(self.schema.types[1:])),
        ]
        columns = dict(zip(self.schema.names, meanings, strict=True))
        return Legend("Clusters", self._title(), facts, columns)

    def _title(self) -> str:
        k = len(self._model.centers)
        ending = "converged in" if self.converged else "not converged after"
        return (
            f"{'' if self.k == k else f'{self.k:,} of '}{counted(k, 'cluster')}"
            f"{' of' if self.k == k else ', with'} {counted(int(self.sizes.sum()), 'point')}, "
            f"cost {self.cost:.9g}, {ending} {counted(self.iterations, 'iteration')}"
        )

    def __reduce__(self) -> tuple[Any, ...]:
        """A pickle leaves the input and its engine behind."""
        clustered = self._clustered and self._clustered._replace(compute_labels=None, given=None)
        return Clusters, (self._model, self._fit, clustered, self._numbers)


def _meaning(kind: pa.DataType, before: pa.DataType) -> Meaning:
    """That of a center's column, from its type and that of the column before it."""
    if pa.types.is_list(kind):
        return Meaning("The items that weigh most in the cluster's center, heaviest first.")
    if kind == pa.string():
        return Meaning("This column's most common value in the cluster.")
    if before == pa.string():
        return Meaning("The share of the cluster that has that value.", PERCENT)
    return Meaning("This column's value at the cluster's center.", AMOUNT)


def load_clusters(path: PathLike) -> Clusters:
    """Read a model that `Clusters.save` wrote, or centers that were written as Parquet.

    >>> import orebody as ob, tempfile
    >>> with tempfile.TemporaryDirectory() as folder:
    ...     ob.kmeans([0, 1, 10], init=[0, 10]).save(f"{folder}/model.json")
    ...     ob.load_clusters(f"{folder}/model.json").predict([9]).tolist()
    [1]
    """
    model, fit, shown = read_stored(path)
    return Clusters(model, fit, shown=shown)
