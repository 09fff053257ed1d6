"""A picture of clustered points and their centers."""

from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from orebody._support.wording import counted, printable
from orebody.clusters.block import PointBlock
from orebody.clusters.kernels.aliases import Doubles
from orebody.clusters.model import nearest
from orebody.clusters.result import Clusters
from orebody.clusters.sparse import SparseMatrix, dense
from orebody.errors import UsageError, import_extra
from orebody.files.read.inputs import PathLike
from orebody.report.charts import as_title, check_kind, write_picture

_MOST_NUMBERED, _MOST_CENTERS = 60, 2000
_MOST_SPARSE_COLUMNS = 256


class _Projection(NamedTuple):
    """Points and centers in two dimensions."""

    points: Doubles
    centers: Doubles
    axes: list[str]
    note: str = ""


def plot_clusters(clusters: Clusters, path: PathLike | None = None) -> Any:
    """An Altair chart of the points and centers, also written to `path` as SVG or PNG if given.

    More than two columns are projected, and more than a few thousand points are sampled.

    >>> import orebody as ob
    >>> ob.plot_clusters(ob.kmeans([[0, 0], [0, 1], [9, 9]], 2)).title.text
    '2 clusters of 3 points'
    """
    check_kind(clusters, Clusters, "ob.kmeans")
    chart = _chart(clusters)
    if path is not None:
        write_picture(chart, path)
    return chart


def sample_of(clusters: Clusters) -> PointBlock:
    """Points of all the clusters, also of those that `where` or `head` left out."""
    if clusters._clustered is None:
        raise UsageError("A loaded model has no points to draw.\nDraw the result of kmeans itself.")
    if not clusters.k:
        raise UsageError("There are no clusters to draw.\nChoose some with a wider condition.")
    return clusters._clustered.sample


def shown_columns(clusters: Clusters) -> NDArray[np.int64]:
    """All the coordinates, or for a sparse sample those in which the centers differ most."""
    centers, masses = clusters._model.centers, clusters._fit.masses
    if not isinstance(sample_of(clusters).values, SparseMatrix):
        return np.arange(centers.shape[1])
    gaps = centers - np.average(centers, axis=0, weights=masses)
    spread = np.average(gaps**2, axis=0, weights=masses)
    return np.sort(np.argsort(-spread, kind="stable")[:_MOST_SPARSE_COLUMNS])


def largest(clusters: Clusters, most: int) -> Any:
    """The rows of the `most` largest clusters, in order."""
    return np.sort(np.argsort(-clusters.sizes, kind="stable")[:most])


def cluster_colors(clusters: Clusters) -> Any:
    """One color for each cluster, the same in every chart."""
    alt, k = import_extra("altair", "report"), len(clusters._model.centers)
    scale = alt.Scale(domain=list(range(k)), scheme="tableau10" if k <= 10 else "tableau20")
    return alt.Color("cluster:N", scale=scale, legend=None)


def _chart(clusters: Clusters) -> Any:
    alt, sample = import_extra("altair", "report"), sample_of(clusters)
    labels = nearest(sample, clusters._model.centers)
    view, drawn = _view(clusters, sample, labels), np.isin(labels, clusters._numbers)
    places, labels = view.points[drawn], labels[drawn]
    names = [*map(printable, view.axes)]
    # Vega-Lite pastes a field's own title into an expression, so only its axis gets one.
    x, y = (
        channel(f"{field}:Q", axis=alt.Axis(title=as_title(name)), scale=alt.Scale(zero=False))
        for channel, field, name in zip((alt.X, alt.Y), "xy", names, strict=True)
    )
    shown = clusters._numbers[largest(clusters, _MOST_CENTERS)]
    points = alt.Chart(_marks(places, labels)).encode(x, y, cluster_colors(clusters))
    marks = _marks(view.centers[shown], shown)
    for mark in marks["values"]:
        place = f"{names[0]} is {mark['x']:.5g}, {names[1]} is {mark['y']:.5g}"
        mark["tip"] = f"Cluster {mark['cluster']}: {place}"
    centers = alt.Chart(marks).encode(x, y, description="tip:N")
    layers = [points.mark_circle(size=45 if len(labels) < 500 else 14, opacity=0.7, aria=False)]
    if clusters.k <= _MOST_NUMBERED:
        layers.append(centers.mark_point(size=300, fill="white", stroke="black", opacity=0.85))
        layers.append(centers.mark_text(fontSize=10, fontWeight="bold").encode(text="cluster:N"))
    else:
        layers.append(centers.mark_point(shape="cross", size=40, color="black", filled=True))
    rows, notes = int(clusters.sizes.sum()), [view.note]
    if len(labels) < rows:
        notes.append(f"A sample of {len(labels):,} is drawn; all points were clustered.")
    if len(shown) < clusters.k:
        notes.append(f"The centers of the {len(shown):,} largest clusters are drawn.")
    heading = f"{counted(clusters.k, 'cluster')} of {counted(rows, 'point')}"
    title = alt.Title(heading, subtitle=list(filter(None, notes)) or "", anchor="start")
    return alt.layer(*layers).properties(width=600, height=480, title=title)


def _marks(places: Doubles, labels: Any) -> dict[str, Any]:
    """A plain dict, because Altair would check every row of its own data class."""
    rows = zip(places.tolist(), labels.tolist(), strict=True)
    return {"values": [{"x": x, "y": y, "cluster": label} for (x, y), label in rows]}


def _view(clusters: Clusters, sample: PointBlock, labels: Any) -> _Projection:
    (names, centers, scaling, *_), columns = clusters._model, shown_columns(clusters)
    points = dense(sample.values, columns).astype(float)
    if len(names) > 2:
        return _projected(points, centers[:, columns])
    if scaling:
        points, centers = scaling.undo(points), scaling.undo(centers)
    if len(names) == 2:
        return _Projection(points, centers, names)
    centers = np.column_stack([centers, np.arange(len(centers))])
    return _Projection(np.column_stack([points, labels]), centers, [names[0], "cluster"])


def _projected(values: Doubles, centers: Doubles) -> _Projection:
    mean = values.mean(axis=0)
    # One thread, so that the picture's bytes do not depend on how many there are.
    with import_extra("threadpoolctl", "report").threadpool_limits(1):
        # The added rows of zeros leave the axes as they are, and make sure that there are two.
        padded = np.vstack([values - mean, np.zeros((2, len(mean)))])
        _, spreads, axes = np.linalg.svd(padded, full_matrices=False)
        axes = axes[:2] * np.sign(axes[[0, 1], np.abs(axes[:2]).argmax(axis=1)])[:, None]
        points, centers = (values - mean) @ axes.T, (centers - mean) @ axes.T
    shares = spreads[:2] ** 2 / ((spreads**2).sum() or 1)
    titles = [f"Component {i} ({share:.0%} of the variance)" for i, share in enumerate(shares, 1)]
    note = f"{len(mean):,} columns, projected on their first two principal components."
    return _Projection(points, centers, titles, note)
