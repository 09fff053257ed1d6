"""Clustering a wide sparse matrix on only the columns that it uses, as hashed words need.

Centers are dense, so every column costs time in every iteration, even if it holds only zeros.
"""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from orebody._support.arrays import frozen
from orebody.clusters.input import ArrayInput, PointInput
from orebody.clusters.kernels.aliases import Doubles
from orebody.clusters.lloyd import Fit
from orebody.clusters.model import Model
from orebody.clusters.points import check_room
from orebody.clusters.preparing import Scaling
from orebody.clusters.request import KMeansRequest
from orebody.clusters.result import Clustered, Clusters
from orebody.clusters.sparse import SparseMatrix
from orebody.engines.protocol import Engine

_MOST_ENTRIES_A_COLUMN = 16
"""With more, the entries take most of the time, and renumbering them would take much memory."""


class UsedColumns(NamedTuple):
    given: ArrayInput
    places: NDArray[np.int64]
    """Of the columns in which a point or a given center is not 0."""

    @staticmethod
    def of(given: PointInput, request: KMeansRequest) -> "UsedColumns | None":
        """None unless leaving out the others pays."""
        if not (isinstance(given, ArrayInput) and isinstance(matrix := given.values, SparseMatrix)):
            return None
        if not 0 < len(matrix.entries.columns) <= _MOST_ENTRIES_A_COLUMN * matrix.dims:
            return None
        start = request.start
        used = np.zeros(matrix.dims, bool) if isinstance(start, str) else (start != 0).any(axis=0)
        used[matrix.entries.columns] = True
        places = np.flatnonzero(used)
        return UsedColumns(given, places) if len(places) <= matrix.dims * 3 / 4 else None

    def narrowed(self, request: KMeansRequest, engine: Engine) -> tuple[ArrayInput, KMeansRequest]:
        (given, places), matrix, start = self, self.given.values, request.start
        assert isinstance(matrix, SparseMatrix)
        # The result holds the wide centers twice: as the model has them, and as the user sees them.
        check_room(engine, max(request.ks), matrix.dims, copies=2)
        renumbered = np.empty(matrix.dims, np.uint32)
        renumbered[places] = np.arange(len(places))
        entries = matrix.entries._replace(columns=frozen(renumbered[matrix.entries.columns]))
        names = [given.names[place] for place in places.tolist()]
        return given._replace(values=SparseMatrix(entries, len(places)), names=names), (
            request._replace(
                start=start if isinstance(start, str) else start.take(places, axis=1),
                # It is a share of the mean variance, which the columns of zeros lower.
                tol=request.tol * len(places) / matrix.dims,
            )
        )

    def widened(self, model: Model, fit: Fit, run: Clustered) -> Clusters:
        """The clusters of the narrowed points, in all the columns."""
        names, places = self.given.names, self.places

        def spread(values: Doubles, unused: float = 0) -> Doubles:
            wide = np.zeros((*values.shape[:-1], len(names)))
            if unused:
                wide += unused
            wide[..., places] = values
            return wide

        centers, scaling, sample = spread(model.centers), model.scaling, run.sample.values
        scaling = scaling and Scaling(spread(scaling.means), spread(scaling.deviations, 1))
        if not isinstance(sample, SparseMatrix):
            rows, held = np.nonzero(sample)
            ends = rows.searchsorted(np.arange(len(sample) + 1))
            sample = SparseMatrix.of(ends, held, sample[rows, held], len(places))
        offsets, columns, values = sample.entries
        sample = SparseMatrix.of(offsets, places[columns], values, len(names))
        return Clusters(
            model._replace(columns=names, centers=centers, scaling=scaling),
            fit._replace(centers=centers),
            run._replace(sample=run.sample._replace(values=sample)),
        )
