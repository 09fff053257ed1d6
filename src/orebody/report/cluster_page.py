"""The report on a clustering: sizes, a profile of each cluster, and the plot."""

from typing import Any

import numpy as np
import pyarrow as pa

from orebody._support.arrays import texts, to_arrow
from orebody._support.wording import counted, listed, printable
from orebody.clusters.kernels.aliases import Doubles
from orebody.clusters.model import unused_name
from orebody.clusters.result import Clusters
from orebody.errors import import_extra
from orebody.files.read.inputs import PathLike
from orebody.report.cluster_plot import cluster_colors, largest, plot_clusters, sample_of
from orebody.report.page import Section, write_page

_MOST_CHARTED, _MOST_LISTED, _MOST_COLUMNS = 50, 1000, 24
_NOTABLE = 0.5
"""Standard deviations from the mean at which a column describes a cluster."""


def clusters_report(clusters: Clusters, path: PathLike) -> None:
    """Write one HTML page that works offline.

    >>> import orebody as ob, tempfile
    >>> with tempfile.TemporaryDirectory() as folder:
    ...     ob.clusters_report(ob.kmeans([0, 1, 10], 2), f"{folder}/clusters.html")
    """
    standing = _standing(clusters)
    charted, in_table = largest(clusters, _MOST_CHARTED), largest(clusters, _MOST_LISTED)
    separation = (clusters.weights[:, None] * standing**2).sum(axis=0)
    columns = np.sort(np.argsort(-separation, kind="stable")[:_MOST_COLUMNS])
    chosen = ""
    if len(columns) < len(clusters.columns):
        chosen = f" These are the {len(columns)} columns that separate the clusters most."
    sections = [
        Section("Points and centers", charts=[plot_clusters(clusters)]),
        Section("Sizes", _cut(charted, clusters), [_sizes(clusters, charted)]),
        Section(
            "Profiles",
            "How far each center lies from the mean of all points, in the column's standard "
            f"deviations (estimated from a sample).{chosen} {_cut(charted, clusters)}",
            [_profiles(clusters, standing, charted, columns)],
        ),
        Section(
            "Clusters",
            "The radius is the root mean square distance of a cluster's points from its center."
            f"{chosen} {_cut(in_table, clusters)}",
            table=_table(clusters, standing, in_table, columns),
        ),
    ]
    if clusters._clustered and (scores := clusters._clustered.scores) is not None:
        note = "Cost always falls as k grows. The suggested k has the highest silhouette."
        sections.append(Section("Choice of k", note, _curves(scores), scores))
    write_page(path, "Clusters", _facts(clusters), sections)


def _facts(clusters: Clusters) -> list[tuple[str, str]]:
    scaled = " (standardized)" if clusters._model.scaling else ""
    return [
        ("Points", f"{clusters.sizes.sum():,}"),
        ("Clusters", f"{clusters.k:,}"),
        (f"Columns{scaled}", printable(listed(clusters.columns))),
        (f"Cost{scaled}", f"{clusters.cost:,.7g}"),
        ("Iterations", f"{clusters.iterations:,}, {'' if clusters.converged else 'not '}converged"),
    ]


def _cut(shown: Any, clusters: Clusters) -> str:
    if len(shown) == clusters.k:
        return ""
    return f"The {len(shown):,} largest of {counted(clusters.k, 'cluster')} are shown."


def _standing(clusters: Clusters) -> Doubles:
    """Each center's distance from the mean, column by column, in standard deviations."""
    sample, centers, weights = sample_of(clusters), clusters._model.centers, clusters._fit.masses
    mean = np.average(centers, axis=0, weights=weights)
    between = np.average((centers - mean) ** 2, axis=0, weights=weights)
    sampled = np.average((sample.values - mean) ** 2, axis=0, weights=sample.each_weight())
    # A sample that misses a rare, far cluster shows less variance than the centers alone have.
    deviations = np.sqrt(np.maximum(between, sampled))
    constant = deviations <= 2.0**-40 * np.abs(mean)
    return np.asarray((centers[clusters._numbers] - mean) / np.where(constant, np.inf, deviations))


def _sizes(clusters: Clusters, shown: Any) -> Any:
    alt = import_extra("altair", "report")
    pairs = zip(clusters._numbers[shown].tolist(), clusters.sizes[shown].tolist(), strict=True)
    rows = [{"cluster": cluster, "size": size} for cluster, size in pairs]
    bars = alt.Chart({"values": rows}, width=alt.Step(min(40, 800 // len(rows))), height=180)
    return bars.mark_bar().encode(
        alt.X("cluster:O", axis=alt.Axis(labelAngle=0)),
        alt.Y("size:Q", title="rows"),
        cluster_colors(clusters),
    )


def _profiles(clusters: Clusters, standing: Doubles, shown: Any, columns: Any) -> Any:
    alt = import_extra("altair", "report")
    cells = [
        {
            "cluster": cluster,
            "column": (name := printable(clusters.columns[column])),
            "standing": float(standing[row, column]),
            "tip": f"Cluster {cluster}: {name} is {clusters.centers[row, column]:.5g}",
        }
        for column in columns.tolist()
        for row, cluster in zip(shown, clusters._numbers[shown].tolist(), strict=True)
    ]
    colors = alt.Scale(scheme="redblue", reverse=True, domain=[-2.5, 2.5], clamp=True)
    width = alt.Step(min(40, 800 // len(shown)))
    return (
        alt.Chart({"values": cells}, width=width, height=alt.Step(22))
        .mark_rect(stroke="white")
        .encode(
            alt.X("cluster:O", axis=alt.Axis(labelAngle=0)),
            alt.Y("column:N", sort=None, title=None),
            alt.Color("standing:Q", scale=colors, title="deviations"),
            description="tip:N",
        )
    )


def _table(clusters: Clusters, standing: Doubles, shown: Any, columns: Any) -> pa.Table:
    sizes, weights = clusters.sizes[shown], clusters.weights[shown]
    table = {
        "cluster": to_arrow(clusters._numbers[shown]),
        "size": to_arrow(sizes),
        "% of rows": to_arrow(100 * sizes / clusters._fit.sizes.sum()),
        "radius": to_arrow(np.sqrt(clusters.costs[shown] / np.where(weights > 0, weights, 1))),
        "stands out for": texts([_traits(clusters.columns, row) for row in standing[shown]]),
    }
    for column in columns:
        name = unused_name(printable(clusters.columns[column]), list(table))
        table[name] = to_arrow(clusters.centers[shown, column])
    return pa.Table.from_arrays(list(table.values()), list(table))


def _traits(names: list[str], standing: Doubles) -> str:
    strongest = np.argsort(-np.abs(standing), kind="stable")[:3]
    return ", ".join(
        f"{'high' if standing[column] > 0 else 'low'} {names[column]}"
        for column in strongest
        if abs(standing[column]) >= _NOTABLE
    )


def _curves(scores: pa.Table) -> list[Any]:
    alt = import_extra("altair", "report")
    line = alt.Chart({"values": scores.to_pylist()}, width=360, height=200).mark_line(point=True)
    k = alt.X("k:Q", axis=alt.Axis(tickMinStep=1), scale=alt.Scale(zero=False))
    cost = alt.Y("cost:Q", axis=alt.Axis(format="~s"))
    return [line.encode(k, cost), line.encode(k, alt.Y("silhouette:Q"))]
