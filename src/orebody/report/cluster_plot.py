"""A picture of clustered points and their centers."""

import os
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from orebody._support.wording import counted, printable
from orebody.clusters.blocks import Block
from orebody.clusters.kernels.arrays import Doubles
from orebody.clusters.result import Clusters
from orebody.errors import UsageError, import_extra
from orebody.files.read.inputs import PathLike
from orebody.files.write.atomic import atomic_file
from orebody.report.page import chart_svg

_MOST_NUMBERED, _MOST_CENTERS = 60, 2000


class _View(NamedTuple):
    """Points and centers in two dimensions."""

    points: Doubles
    centers: Doubles
    axes: list[str]
    note: str = ""


def picture_format(path: PathLike) -> str:
    if (suffix := Path(path).suffix.lower()) not in (".svg", ".png"):
        raise UsageError(f"Cannot tell the format of {os.fspath(path)}.\nEnd it with .svg or .png.")
    return suffix


def plot_clusters(clusters: Clusters, path: PathLike | None = None) -> Any:
    """An Altair chart of the points and centers, also written to `path` as SVG or PNG if given.

    More than two columns are projected, and more than a few thousand points are sampled.
    """
    suffix = None if path is None else picture_format(path)
    chart = _chart(clusters)
    if path is not None:
        convert = import_extra("vl_convert", "report")
        svg = chart_svg(chart)
        picture = svg.encode(errors="replace") if suffix == ".svg" else convert.svg_to_png(svg, 2)
        with atomic_file(path) as stream:
            stream.write(picture)
    return chart


def sample_of(clusters: Clusters) -> Block:
    if clusters.origin is None:
        raise UsageError("A loaded model has no points to draw.\nDraw the result of kmeans itself.")
    return clusters.origin.sample()


def cluster_colors(k: int) -> Any:
    """One color for each cluster, the same in every chart."""
    alt = import_extra("altair", "report")
    scale = alt.Scale(domain=list(range(k)), scheme="tableau10" if k <= 10 else "tableau20")
    return alt.Color("cluster:N", scale=scale, legend=None)


def _chart(clusters: Clusters) -> Any:
    alt, sample = import_extra("altair", "report"), sample_of(clusters)
    labels = clusters.model.nearest_in_sample(sample)
    view = _view(clusters, sample, labels)
    x, y = (
        channel(f"{field}:Q", title=printable(title), scale=alt.Scale(zero=False))
        for channel, field, title in zip((alt.X, alt.Y), "xy", view.axes, strict=True)
    )
    shown = np.sort(np.argsort(-clusters.sizes, kind="stable")[:_MOST_CENTERS])
    points = alt.Chart(_marks(view.points, labels)).encode(x, y, cluster_colors(clusters.k))
    centers = alt.Chart(_marks(view.centers[shown], shown)).encode(x, y)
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


def _view(clusters: Clusters, sample: Block, labels: Any) -> _View:
    names, scaling, values = clusters.columns, clusters.model.scaling, sample.values.astype(float)
    if len(names) > 2:
        return _projected(values, clusters.model.centers)
    points = scaling.undo(values) if scaling else values
    if len(names) == 2:
        return _View(points, clusters.centers, names)
    centers = np.column_stack([clusters.centers, np.arange(clusters.k)])
    return _View(np.column_stack([points, labels]), centers, [names[0], "cluster"])


def _projected(values: Doubles, centers: Doubles) -> _View:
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
    return _View(points, centers, titles, note)
