"""Choosing k by Rousseeuw's silhouette, which runs from -1, misplaced, to 1, tight and apart."""

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from orebody._support import progress
from orebody._support.arrays import to_arrow
from orebody._support.wording import counted
from orebody.clusters.block import PointBlock
from orebody.clusters.cluster_table import or_null
from orebody.clusters.distances import all_distances
from orebody.clusters.lloyd import Fit
from orebody.clusters.model import nearest
from orebody.clusters.sparse import dense

_MOST_ROWS = 2000
_VALUES_AT_ONCE = 1 << 20


def suggest(ks: list[int], fits: list[Fit], sample: PointBlock) -> tuple[Fit, pa.Table]:
    """The fit with the best silhouette, or the first if none has one; and the scores of all."""
    silhouette = _Silhouette(sample)
    labels = (nearest(silhouette.sample, fit.centers) for fit in fits)
    scores = np.array([silhouette.score(found) for found in labels], np.float64)
    best = int(np.nan_to_num(scores, nan=-2).argmax())
    progress.note(
        f"Suggested k: {ks[best]}, with the best silhouette ({scores[best]:.3f}) on "
        f"{counted(len(silhouette.sample.values), 'point')}."
    )
    if scores[best] < 0.25:
        progress.note("A silhouette below 0.25 means that the points show little structure.")
    columns = {
        "k": to_arrow(np.array(ks)),
        "cost": to_arrow(np.array([fit.cost for fit in fits])),
        "silhouette": or_null(to_arrow(scores), ~np.isnan(scores)),
        "iterations": to_arrow(np.array([fit.iterations for fit in fits])),
        "suggested": to_arrow(np.arange(len(ks)) == best),
    }
    return fits[best], pa.Table.from_arrays(list(columns.values()), list(columns))


class _Silhouette:
    """Scores labelings of one sample, whose distances it measures once."""

    def __init__(self, sample: PointBlock) -> None:
        drawn = len(sample.values)
        kept = min(drawn, _MOST_ROWS)
        self.sample = sample.take(np.arange(kept) * drawn // kept)
        values = self.sample.values
        pieces = self.sample.cut(1 + len(values) * values.shape[1] // _VALUES_AT_ONCE)
        self._distances = np.hstack([all_distances(values, dense(p.values)) for p in pieces])
        np.sqrt(self._distances, self._distances)
        self._distances *= self.sample.weights[:, None]

    def score(self, labels: NDArray[np.int32]) -> float | None:
        """None unless the sample falls in at least two clusters."""
        weights, rows = self.sample.weights, np.arange(len(labels))
        present, own = np.unique(labels, return_inverse=True)
        if len(present) < 2:
            return None
        totals = np.zeros((len(present), len(labels)))
        for cluster, distances in zip(own, self._distances, strict=True):
            totals[cluster] += distances
        masses = np.bincount(own, weights)
        company = masses[own] - weights
        inside = totals[own, rows] / np.where(company > 0, company, 1)
        totals[own, rows] = np.inf
        outside = (totals / masses[:, None]).min(axis=0)
        scores = np.where(company > 0, 1 - inside / outside, 0)
        scores = np.where(inside > outside, outside / np.maximum(inside, outside) - 1, scores)
        return float((weights * scores).sum() / weights.sum())
