"""`orebody subgroups`."""

from typing import TYPE_CHECKING, Annotated

from cyclopts import Parameter

from orebody._support import progress
from orebody.cli.item_options import Items
from orebody.cli.options import (
    BasketInput,
    Flag,
    Inputs,
    Place,
    Reading,
    RuleOutput,
    Running,
    Text,
    Texts,
    Whole,
)
from orebody.cli.query import read
from orebody.cli.sequence_options import SequenceInput
from orebody.cli.session import Session, check_report, session
from orebody.errors import UsageError

if TYPE_CHECKING:
    from orebody.patterns.subgroups.result import Subgroups
    from orebody.tables.table import Table

SubgroupOutput = Annotated[
    RuleOutput,
    Parameter(
        help="A .csv, .tsv, .parquet, .jsonl or .xlsx file. Only subgroups in .parquet can be "
        "evaluated. By default, a short table on a terminal and CSV in a pipe."
    ),
]


def subgroups(
    inputs: Inputs,
    /,
    *,
    target: Annotated[str, Parameter(allow_leading_hyphen=True)],
    columns: Texts = (),
    where: Texts = (),
    top: Whole = 20,
    max_size: Whole = 3,
    bins: Whole = 8,
    min_count: Whole = 1,
    size_weight: float = 0.5,
    lowest: Flag = False,
    no_prune: Flag = False,
    report: Place = None,
    title: Text = None,
    output: SubgroupOutput = None,
    reading: Reading = Reading(),
    running: Running = Running(),
) -> None:
    """Find the combinations of conditions that go with an outcome, such as churn or high spend.

    Args:
        target: A column or SQL expression that is true or false, or a number.
        columns: Those that give conditions: A,B or A..D or sales_* or type:number. By default,
            all that the target does not read.
        where: Use only the rows that meet this SQL condition. May repeat.
        top: The most subgroups to give.
        max_size: The most conditions in a subgroup.
        bins: Cut numbers and dates at the quantiles that make so many equal parts.
        min_count: The fewest rows in a subgroup.
        size_weight: From 0, for small and extreme subgroups, to 1, for large ones.
        lowest: Seek the lowest means.
        no_prune: Give exactly the best, even those that may be chance or repeat a better one.
        report: An HTML page to write, which works offline.
        title: The report's heading.
    """
    with session(running, inputs, [output], [report], where) as run:
        from orebody.patterns.subgroups.api import subgroups

        check_report(report, title)
        found = subgroups(
            _rows(run, inputs, where, reading),
            target,
            columns=columns or None,
            top=top,
            max_size=max_size,
            bins=bins,
            min_count=min_count,
            size_weight=size_weight,
            lowest=lowest,
            prune=not no_prune,
        )
        _deliver(run, found, output, report, title)


def evaluate_subgroups(
    run: Session,
    found: "Subgroups",
    /,
    *,
    saved: str,
    inputs: list[str],
    min_count: int,
    holding: bool,
    sort_by: str | None,
    report: str | None,
    title: str | None,
    output: str | None,
    items: Items,
    source: BasketInput,
    keys: SequenceInput,
    reading: Reading,
    running: Running,
    **for_rules: object,
) -> None:
    """What `orebody evaluate` does with saved subgroups. It takes all that command's arguments."""
    for name, given in (for_rules | vars(items) | vars(source) | vars(keys)).items():
        if given and name != "where":
            raise UsageError(
                f"--{name.replace('_', '-')} is not for subgroups, which {saved} holds.\n"
                "Leave it out."
            )
    found = found.evaluate(_rows(run, inputs, source.where, reading), min_count=min_count)
    if holding:
        found = found.where("holds")
    if sort_by:
        from orebody.files.read.column_names import matching

        measures = {*found.schema.names} - {"condition", "p_value"}
        found = found.sort_by(sort_by, descending=bool(matching(sort_by, measures)))
    _deliver(run, found, output, report, title)


def _rows(run: Session, inputs: list[str], where: tuple[str, ...], reading: Reading) -> "Table":
    (table,) = read([inputs], reading, run.engine)
    for condition in where:
        table = table.where(condition)
    return table


def _deliver(
    run: Session, found: "Subgroups", output: str | None, report: str | None, title: str | None
) -> None:
    progress.note(f"{found._title()}.")
    run.deliver(found, output, "subgroup")
    if report:
        from orebody.report.subgroups_page import subgroups_report

        subgroups_report(found, report, title=title)
