"""The report on a clustering: sizes, a profile of each cluster, and the plot."""

from contextlib import suppress
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from orebody._support.arrays import is_list, text, texts, to_arrow
from orebody._support.wording import counted, printable
from orebody.clusters.cluster_table import cluster_table
from orebody.clusters.profile import Profile, Trait
from orebody.clusters.result import Clusters
from orebody.clusters.sparse import dense
from orebody.errors import InputError, import_extra
from orebody.files.read.inputs import PathLike
from orebody.report.cluster_plot import (
    cluster_colors,
    largest,
    plot_clusters,
    sample_of,
    shown_columns,
)
from orebody.report.page import Section, write_page

_MOST_CHARTED, _MOST_LISTED, _MOST_COLUMNS = 50, 1000, 24


def clusters_report(
    clusters: Clusters, path: PathLike, table: Any = None, *, title: str | None = None
) -> None:
    """Write the clusters' plot, sizes and profiles as one HTML page, which works offline.

    >>> import orebody as ob, tempfile
    >>> with tempfile.TemporaryDirectory() as folder:
    ...     ob.clusters_report(ob.kmeans([0, 1, 10], 2), f"{folder}/clusters.html")

    Args:
        table: The rows whose columns describe the clusters, as for `Clusters.profile`.
        title: The page's heading.
    """
    plot, profile = plot_clusters(clusters), _profile(clusters, table)
    charted, in_table = largest(clusters, _MOST_CHARTED), largest(clusters, _MOST_LISTED)
    separation = np.array([(clusters.weights * t.standing**2).sum() for t in profile.traits])
    places = np.sort(np.argsort(-separation, kind="stable")[:_MOST_COLUMNS])
    traits, chosen = [profile.traits[place] for place in places], ""
    if len(traits) < len(profile.traits):
        chosen = f" These are the {len(traits)} columns that separate the clusters most."
        left_out = {t.name for t in profile.traits} - {t.name for t in traits}
        profile = profile._replace(columns=[c for c in profile.columns if c[0] not in left_out])
    sections = [
        Section("Points and centers", charts=[plot]),
        Section("Sizes", _cut(charted, clusters), [_sizes(clusters, charted)]),
        Section(
            "Profiles",
            "How far each cluster's mean lies from that of all rows, in standard deviations."
            f"{chosen} {_cut(charted, clusters)}",
            [_profiles(clusters, traits, charted)],
        ),
        Section(
            "Clusters",
            "The radius is the root mean square distance of a cluster's points from its center."
            f"{chosen} {_cut(in_table, clusters)}",
            table=_table(clusters, profile, in_table),
        ),
    ]
    if clusters._clustered and (scores := clusters._clustered.scores) is not None:
        note = "Cost always falls as k grows. The suggested k has the highest silhouette."
        sections.append(Section("Choice of k", note, _curves(scores), scores))
    write_page(path, title or "Clusters", clusters._legend().facts, sections)


def _cut(shown: Any, clusters: Clusters) -> str:
    if len(shown) == clusters.k:
        return ""
    return f"The {len(shown):,} largest of {counted(clusters.k, 'cluster')} are shown."


def _profile(clusters: Clusters, table: Any) -> Profile:
    if table is not None and (profile := clusters._profile(table)).traits:
        return profile
    if clusters._clustered and clusters._clustered.given:
        # The input may have changed or gone since it was clustered.
        with suppress(InputError):
            profile = clusters._profile(None)
            if profile.traits and np.array_equal(profile.sizes, clusters.sizes):
                return profile
    return _profile_of_centers(clusters)


def _profile_of_centers(clusters: Clusters) -> Profile:
    """Without the rows, the clustered columns' deviations are estimated from the sample."""
    sample, columns, weights = sample_of(clusters), shown_columns(clusters), clusters._fit.masses
    centers, values = clusters._model.centers[:, columns], dense(sample.values, columns)
    mean = np.average(centers, axis=0, weights=weights)
    between = np.average((centers - mean) ** 2, axis=0, weights=weights)
    sampled = np.average((values - mean) ** 2, axis=0, weights=sample.each_weight())
    # A sample that misses a rare, far cluster shows less variance than the centers alone have.
    deviations = np.sqrt(np.maximum(between, sampled))
    constant = deviations <= 2.0**-40 * np.abs(mean)
    standing = (centers[clusters._numbers] - mean) / np.where(constant, np.inf, deviations)
    traits = [
        Trait(clusters.columns[column], standing[:, place], clusters.centers[:, column].copy())
        for place, column in enumerate(columns)
    ]
    means = [(trait.name, to_arrow(trait.amounts)) for trait in traits]
    return Profile(clusters._numbers, clusters.sizes, traits, means)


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


def _profiles(clusters: Clusters, traits: list[Trait], shown: Any) -> Any:
    alt = import_extra("altair", "report")
    cells = [
        {
            "cluster": cluster,
            "column": (name := printable(trait.name)),
            "standing": float(trait.standing[row]),
            "tip": f"Cluster {cluster}: {name} is {trait.amounts[row]:.5g}",
        }
        for trait in traits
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


def _table(clusters: Clusters, profile: Profile, shown: Any) -> pa.Table:
    squares = clusters.costs * (2 if clusters._model.metric == "cosine" else 1)
    columns = [
        ("% of rows", to_arrow(100 * clusters.sizes / clusters._fit.sizes.sum())),
        (
            "radius",
            to_arrow(np.sqrt(squares / np.where(clusters.weights > 0, clusters.weights, 1))),
        ),
        ("stands out for", texts([*map(printable, profile.descriptions())])),
    ]
    for name, values in profile.columns:
        if not is_list(values.type):
            columns.append((printable(name), values))
        elif not pa.types.is_floating(values.type.value_type):
            columns.append((printable(name), pc.binary_join(values, text(", "))))
    return cluster_table(clusters._numbers, clusters.sizes, columns).take(to_arrow(shown))


def _curves(scores: pa.Table) -> list[Any]:
    alt = import_extra("altair", "report")
    line = alt.Chart({"values": scores.to_pylist()}, width=360, height=200).mark_line(point=True)
    k = alt.X(
        "k:Q",
        axis=alt.Axis(values=scores["k"].to_pylist(), format="d"),
        scale=alt.Scale(zero=False),
    )
    cost = alt.Y("cost:Q", axis=alt.Axis(format="~s"))
    return [line.encode(k, cost), line.encode(k, alt.Y("silhouette:Q"))]
