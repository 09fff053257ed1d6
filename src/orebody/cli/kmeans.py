"""`orebody kmeans`."""

from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

from cyclopts import Group, Parameter

from orebody._support import progress
from orebody._support.wording import counted, listed
from orebody.cli.options import Flag, Inputs, Output, Reading, Running, Texts
from orebody.cli.session import Session, session
from orebody.errors import UsageError

if TYPE_CHECKING:
    from orebody.clusters.result import Clusters
    from orebody.tables.table import Table


@Parameter(name="*", group=Group("Clustering", sort_key=1))
@dataclass(frozen=True, kw_only=True)
class Fitting:
    k: Annotated[str | None, Parameter(name=["-k", "--clusters"], allow_leading_hyphen=True)] = None
    """The number of clusters, or several to compare, such as 2..20."""
    weights: Annotated[str | None, Parameter(alias="--weight")] = None
    """A column that says how much each row counts."""
    standardize: Flag = False
    """Give every column mean 0 and standard deviation 1. Centers keep the input's units."""
    init: str = "search"
    """The start: search (k-means++, then local search), k-means++, random, or a file of centers."""
    seed: int = 0
    """The same seed gives the same clusters."""
    max_iter: int = 300
    """The most iterations over all rows."""
    tol: float = 1e-4
    """Stop when centers move this little, relative to their variance. 0 runs until no label
    changes."""


def kmeans(
    inputs: Inputs,
    /,
    *,
    fitting: Fitting = Fitting(),
    columns: Texts = (),
    labels: Path | None = None,
    plot: Path | None = None,
    report: Path | None = None,
    save_model: Path | None = None,
    model: Path | None = None,
    output: Output = None,
    reading: Reading = Reading(),
    running: Running = Running(),
) -> None:
    """Cluster points, and give each cluster's size and center.

    Args:
        columns: The coordinates: A,B or A..D or sales_* or type:number. By default, all columns.
            A column of ids is refused unless it is named.
        labels: A file that gets the input's rows, each with its cluster.
        plot: An .svg or .png picture of the points and centers.
        report: An .html page with the sizes, a profile of each cluster, and the plot.
        save_model: A .json file that keeps the clusters, for --model.
        model: Label the input with a saved model, instead of clustering it.
    """
    if model and (fitting != Fitting() or plot or report or save_model):
        raise UsageError(
            "--model labels points with clusters that are already made.\n"
            "Leave out the clustering options, --plot, --report and --save-model."
        )
    read: list[str | Path | None] = [*inputs, model, fitting.init]
    with session(running, read, [output, labels], [plot, report, save_model]) as run:
        from orebody.clusters.api import kmeans
        from orebody.clusters.result import load_clusters
        from orebody.tables.reading import read_table

        _check_pictures(plot, report)
        keywords = reading.keywords()
        del keywords["skip_missing"], keywords["ignore_case"]
        table = read_table(inputs, engine=run.engine, **keywords)
        shared: dict[str, Any] = {"columns": columns or None, "skip_missing": reading.skip_missing}
        if model:
            if labels and output:
                raise UsageError("With --model, --labels and -o are the same file.\nGive one.")
            run.deliver(load_clusters(model).label(table, **shared), labels or output)
            return
        if labels and _worth_keeping(table):
            table = table.cache()
        clusters = kmeans(table, **vars(fitting), **shared)
        _describe(clusters)
        if save_model:
            clusters.save(save_model)
        if labels:
            run.deliver(clusters.label(table, skip_missing=reading.skip_missing), labels)
            progress.note(f"{run.outcome}.")
        _draw(clusters, plot, report)
        _deliver(run, clusters, output, printing=labels != Path("-"))


def _check_pictures(plot: Path | None, report: Path | None) -> None:
    if plot or report:
        from orebody.report.cluster_plot import picture_format
        from orebody.report.page import check_installed

        check_installed()
        if plot:
            picture_format(plot)


def _worth_keeping(table: "Table") -> bool:
    """Whether to keep the rows for labelling, which otherwise parses their text a second time."""
    cells = sum(dataset.most_rows * len(dataset.names) for dataset in table._plan.datasets)
    return (
        table._plan.from_text and table.engine.shares_memory and 32 * cells <= table.engine.memory
    )


def _describe(clusters: "Clusters") -> None:
    scaled = ", standardized" if clusters._model.scaling else ""
    progress.note(
        f"Clustered by {counted(len(clusters.columns), 'column')}{scaled}: "
        f"{listed(clusters.columns)}."
    )
    progress.note(f"{clusters._title()}.")
    if clusters.iterations and not clusters.converged:
        progress.note("The centers were still moving. Raise --max-iter to let them settle.")


def _draw(clusters: "Clusters", plot: Path | None, report: Path | None) -> None:
    if plot:
        from orebody.report.cluster_plot import plot_clusters

        plot_clusters(clusters, plot)
    if report:
        from orebody.report.cluster_page import clusters_report

        clusters_report(clusters, report)


def _deliver(run: Session, clusters: "Clusters", output: Path | None, printing: bool) -> None:
    """Standard output gets one table: the labels if asked, or else any scores, or the centers."""
    if printing and output != Path("-") and (scores := clusters.scores) is not None:
        run.deliver(scores, None, "score")
        printing = False
    if output or printing:
        run.deliver(clusters, output, "center")
