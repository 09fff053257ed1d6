"""`orebody kmeans`."""

from dataclasses import dataclass
from typing import TYPE_CHECKING, Annotated, Any, Literal, NamedTuple

from cyclopts import Group, Parameter

from orebody._support import progress
from orebody._support.wording import counted, listed
from orebody.cli.options import (
    BasketInput,
    Flag,
    Inputs,
    Output,
    Place,
    Reading,
    Running,
    Text,
    Texts,
    Whole,
    comma_separated,
)
from orebody.cli.session import Session, check_report, session
from orebody.errors import UsageError
from orebody.files.places import is_file, locate

if TYPE_CHECKING:
    from orebody.clusters.result import Clusters
    from orebody.tables.table import Table


@Parameter(name="*", group=Group("Clustering", sort_key=1))
@dataclass(frozen=True, kw_only=True)
class Fitting:
    k: Annotated[str | None, Parameter(name=["-k", "--clusters"], allow_leading_hyphen=True)] = None
    """The number of clusters, or several to compare, such as 2..20."""
    categories: Texts = ()
    """Columns of text that take part, such as A,B or type:text. Each weighs as much as one
    standardized number, and so the numbers are standardized."""
    metric: Literal["euclidean", "cosine"] = "euclidean"
    """Cosine clusters by direction, which suits embeddings, documents and baskets."""
    weights: Annotated[str | None, Parameter(alias="--weight")] = None
    """A column that says how much each row counts."""
    standardize: Flag = False
    """Give every column mean 0 and standard deviation 1. Centers keep the input's units."""
    init: str = "search"
    """The start: search (k-means++, then local search), k-means++, random, or a file of centers."""
    seed: Whole = 0
    """The same seed gives the same clusters."""
    max_iter: Whole = 300
    """The most iterations over all rows."""
    tol: float = 1e-4
    """Stop when centers move this little, relative to their variance. 0 runs until no label
    changes."""


@Parameter(name="*", group=Group("Baskets", sort_key=2))
@dataclass(frozen=True, kw_only=True)
class BasketPoints:
    basket: str | None = None
    """For order lines: the column, or columns joined by commas, whose values are clustered by the
    items that they have, such as a customer."""
    item: str | None = None
    """For order lines: the column of items."""
    item_sep: Text = None
    """What separates the items, if each cell of --item holds a whole basket."""
    layout: Literal["lines", "id-lines", "one-hot", "quantities"] | None = None
    """Read the input as baskets in this layout."""
    where: Texts = ()
    """Use only the rows that meet this SQL condition. May repeat."""


class _Input(NamedTuple):
    points: Any
    columns: Texts | None
    lines: "Table | None" = None
    """The order lines, if the points are their baskets."""

    @staticmethod
    def read(
        inputs: list[str], columns: Texts, chosen: BasketPoints, reading: Reading, run: Session
    ) -> "_Input":
        import pyarrow as pa

        from orebody.tables.reading import read_table

        source = BasketInput(**vars(chosen), columns=",".join(columns) or None)
        if source.layout or source.item_sep or bool(source.basket) != bool(source.item):
            return _Input(source.read(inputs, reading, run.engine), None)
        keywords = reading.keywords()
        del keywords["skip_missing"], keywords["ignore_case"]

        def rows(**types: str) -> "Table":
            options = keywords | {"types": keywords["types"] | types}
            table = read_table(inputs, engine=run.engine, **options)
            return table.where(source.condition) if source.condition else table

        table = rows()
        if not source.item:
            return _Input(table, columns or None)
        if columns:
            raise UsageError("Baskets are clustered by their items.\nLeave out --columns.")
        keys = comma_separated(source.basket)
        if table._plan.from_text:
            # As text, a key such as 17850.0 is spelled alike in the baskets and in their lines.
            fields = table.select(keys).schema
            table = rows(
                **{key.name: "text" for key in fields if not pa.types.is_integer(key.type)}
            )
        baskets = table.baskets(keys, source.item, ignore_case=reading.ignore_case)
        return _Input(baskets.cache(), None, table)

    def labelled(self, clusters: "Clusters", skip_missing: bool) -> "Table":
        """The input's rows, so that order lines can be mined again by any basket column."""
        rows = clusters.label(self.points, columns=self.columns, skip_missing=skip_missing)
        if self.lines is None:
            return rows
        return self.lines.join(rows.drop("items"), rows.columns[:-2], "left", suffix="_2")


def kmeans(
    inputs: Inputs,
    /,
    *,
    fitting: Fitting = Fitting(),
    columns: Texts = (),
    labels: Place = None,
    profile: Place = None,
    plot: Place = None,
    report: Place = None,
    title: Text = None,
    save_model: Place = None,
    model: Place = None,
    output: Output = None,
    baskets: BasketPoints = BasketPoints(),
    reading: Reading = Reading(),
    running: Running = Running(),
) -> None:
    """Cluster points, and give each cluster's size and center.

    Args:
        columns: The coordinates: A,B or A..D or sales_* or type:number. By default, all columns.
            A column of ids is refused unless it is named.
        labels: A file that gets the input's rows, each with its cluster.
        profile: A file that gets what sets each cluster apart, in the input's own columns.
        plot: An .svg or .png picture of the points and centers.
        report: An .html page with the sizes, a profile of each cluster, and the plot.
        title: The report's heading.
        save_model: A .json file that keeps the clusters, for --model.
        model: Label the input with a saved model, instead of clustering it.
    """
    if model and (fitting != Fitting() or plot or report or save_model):
        raise UsageError(
            "--model labels points with clusters that are already made.\n"
            "Leave out the clustering options, --plot, --report and --save-model."
        )
    start = fitting.init if is_file(locate(fitting.init)) else None
    read: list[str | None] = [*inputs, model, start]
    pages = [plot, report, save_model]
    with session(running, read, [output, labels, profile], pages, baskets.where) as run:
        from orebody.clusters.api import kmeans
        from orebody.clusters.result import load_clusters
        from orebody.tables.table import Table

        check_report(report, title)
        _check_plot(plot)
        given, skip_missing = (
            _Input.read(inputs, columns, baskets, reading, run),
            reading.skip_missing,
        )
        if model:
            if labels and output:
                raise UsageError("With --model, --labels and -o are the same file.\nGive one.")
            clusters = load_clusters(model)
            if profile:
                run.deliver(clusters.profile(given.points, columns=given.columns), profile)
            if labels or output or profile != "-":
                run.deliver(given.labelled(clusters, skip_missing), labels or output)
            return
        rereads = labels or profile or report or fitting.categories
        if rereads and isinstance(given.points, Table) and _worth_keeping(given.points):
            given = given._replace(points=given.points.cache())
        clusters = kmeans(
            given.points, **vars(fitting), columns=given.columns, skip_missing=skip_missing
        )
        _describe(clusters)
        if save_model:
            clusters.save(save_model)
        if labels:
            run.deliver_extra(given._replace(columns=None).labelled(clusters, skip_missing), labels)
        if profile:
            run.deliver_extra(clusters.profile(), profile, "profile")
        _draw(clusters, plot, report, title)
        _deliver(run, clusters, output, printing="-" not in (labels, profile))


def _check_plot(plot: str | None) -> None:
    if plot:
        from orebody.report.charts import picture_format
        from orebody.report.page import check_installed

        check_installed()
        picture_format(plot)


def _worth_keeping(table: "Table") -> bool:
    """Whether to keep rows that are read again, which otherwise parses their text each time."""
    cells = sum(dataset.most_rows * len(dataset.names) for dataset in table._plan.datasets)
    return (
        table._plan.from_text and table.engine.shares_memory and 32 * cells <= table.engine.memory
    )


def _describe(clusters: "Clusters") -> None:
    scaled = ", standardized" if clusters._model.scaling else ""
    noun, names = clusters._model.features()
    progress.note(f"Clustered by {counted(len(names), noun)}{scaled}: {listed(names)}.")
    progress.note(f"{clusters._title()}.")
    if clusters.iterations and not clusters.converged:
        progress.note("The centers were still moving. Raise --max-iter to let them settle.")


def _draw(clusters: "Clusters", plot: str | None, report: str | None, title: str | None) -> None:
    if plot:
        from orebody.report.cluster_plot import plot_clusters

        plot_clusters(clusters, plot)
    if report:
        from orebody.report.cluster_page import clusters_report

        clusters_report(clusters, report, title=title)


def _deliver(run: Session, clusters: "Clusters", output: str | None, printing: bool) -> None:
    """Standard output gets one table: the labels if asked, or else any scores, or the centers."""
    if printing and output != "-" and (scores := clusters.scores) is not None:
        run.deliver(scores, None, "score")
        printing = False
    if output or printing:
        run.deliver(clusters, output, "center")
