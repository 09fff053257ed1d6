"""The report on subgroups: each one's mean against the whole's, and their table."""

from typing import Any, NamedTuple

from orebody._support.wording import counted, printable
from orebody.files.read.inputs import PathLike
from orebody.patterns.subgroups.job import Population
from orebody.patterns.subgroups.result import Subgroups, mean_text
from orebody.report.charts import check_kind
from orebody.report.page import Section, check_page, render, write_page

_MOST_DRAWN, _MOST_LISTED = 50, 2000


class MeanBar(NamedTuple):
    mean: float
    label: str
    style: str
    """Its class in the template."""


def subgroups_report(subgroups: Subgroups, path: PathLike, *, title: str | None = None) -> None:
    """Write one HTML page that draws each subgroup against the whole, and works offline.

    Evaluated subgroups show both sets of figures. `title` is the page's heading.

    >>> import orebody as ob, tempfile
    >>> found = ob.subgroups({"plan": ["a", "b"] * 50, "left": [True, False] * 50}, "left")
    >>> with tempfile.TemporaryDirectory() as folder:
    ...     ob.subgroups_report(found, f"{folder}/subgroups.html")
    """
    check_kind(subgroups, Subgroups, "ob.subgroups")
    check_page(path)
    request, legend = subgroups._request, subgroups._legend()
    title = title or f"Where {printable(request.target)} is {_direction(subgroups)}"
    if not len(subgroups):
        note = "None stands out by more than chance." if request.prune else "None was found."
        write_page(path, title, legend.facts, [Section("No subgroups", note)])
        return
    table = subgroups.to_arrow()
    rows = table.slice(0, _MOST_DRAWN).to_pylist()
    compared = "The line marks the mean of all rows."
    if subgroups._checked:
        compared += " Orange bars and their line are for the new rows."
    sorting = "Click a heading to sort." + _first(_MOST_LISTED, subgroups)
    sections = [
        Section(
            "Each against the whole",
            compared + _first(_MOST_DRAWN, subgroups),
            drawing=_drawing(subgroups, rows),
        ),
        Section("Figures", sorting, table=table[:_MOST_LISTED], legend=legend),
    ]
    write_page(path, title, legend.facts, sections)


def _direction(subgroups: Subgroups) -> str:
    words = (
        ("most often true", "least often true")
        if subgroups._searched.binary
        else ("highest", "lowest")
    )
    return words[subgroups._request.lowest]


def _first(most: int, subgroups: Subgroups) -> str:
    return f" The first {most:,} of {len(subgroups):,} are shown." * (len(subgroups) > most)


def _drawing(subgroups: Subgroups, rows: list[dict[str, Any]]) -> str:
    """Bars in plain HTML, since long conditions must wrap on a narrow screen."""
    sides = {"": subgroups._searched} | ({"new_": subgroups._checked} if subgroups._checked else {})
    wholes = [
        MeanBar(whole.mean, _label(whole.mean, whole.n_rows, whole), f"{prefix}whole")
        for prefix, whole in sides.items()
    ]
    lines = [("All rows", "", wholes)]
    for row in rows:
        bars = [
            MeanBar(mean or 0, _label(mean, row[f"{prefix}count"], whole), f"{prefix}part")
            for prefix, whole in sides.items()
            for mean in [row[f"{prefix}mean"]]
        ]
        verdict = "" if row.get("holds", True) else "does not hold"
        lines.append((printable(row["condition"]), verdict, bars))
    means = [0, *(bar.mean for _, _, bars in lines for bar in bars)]
    least, span = min(means), max(means) - min(means) or 1
    return render("subgroups.html", lines=lines, place=lambda mean: 100 * (mean - least) / span)


def _label(mean: float | None, count: int, whole: Population) -> str:
    if mean is None:
        return "no rows"
    return (
        f"{mean_text(mean, whole.binary)} {'of' if whole.binary else 'in'} {counted(count, 'row')}"
    )
