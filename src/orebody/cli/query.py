"""`orebody query`."""

import sys
from dataclasses import dataclass
from typing import TYPE_CHECKING, Annotated, Literal

from cyclopts import Group, Parameter

from orebody._support import progress
from orebody._support.wording import counted
from orebody.cli.options import (
    Flag,
    Inputs,
    Output,
    Reading,
    Running,
    Text,
    Texts,
    Whole,
    WholeOrNone,
)
from orebody.cli.session import session
from orebody.errors import UsageError

if TYPE_CHECKING:
    from orebody.engines.protocol import Engine
    from orebody.tables.table import Table


@Parameter(name="*", group=Group("Joining", sort_key=2))
@dataclass(frozen=True, kw_only=True)
class Joining:
    join: str | None = None
    """A second table: a file, folder or glob. It is joined before any other step."""
    on: Texts = ()
    """The columns to match: NAME, or LEFT=RIGHT where the names differ."""
    how: Literal["inner", "left", "right", "outer", "semi", "anti", "asof", "asof-forward"] = (
        "inner"
    )
    """Semi keeps the rows that have a match, and anti the others.
    An as-of join takes the last row at or before --on, or the first at or after it."""
    by: Texts = ()
    """For an as-of join, the columns that must be equal."""

    def apply(self, tables: list["Table"]) -> "Table":
        if self.join is None:
            if self.on or self.by or self.how != "inner":
                raise UsageError("--on, --how and --by go with --join FILE.")
            return tables[0]
        left, right = tables
        if self.how == "asof" or self.how == "asof-forward":
            if len(self.on) != 1:
                raise UsageError("An as-of join needs one --on.\nGive exact matches with --by.")
            backward = self.how == "asof"
            return left.join_asof(
                right, self.on[0], self.by, direction="backward" if backward else "forward"
            )
        if self.by:
            raise UsageError("--by goes with --how asof.\nOther joins take every key in --on.")
        return left.join(right, self.on, self.how)


def query(
    inputs: Inputs,
    /,
    *,
    explode: Texts = (),
    unpivot: Texts = (),
    with_: Annotated[Texts, Parameter(name="--with")] = (),
    where: Texts = (),
    rows: Text = None,
    sample: Text = None,
    seed: Whole = 0,
    group_by: Annotated[Texts, Parameter(alias="--index")] = (),
    agg: Annotated[Texts, Parameter(alias="--values")] = (),
    pivot: Text = None,
    fill: float | None = None,
    having: Texts = (),
    select: Texts = (),
    qualify: Texts = (),
    distinct: Flag = False,
    sort_by: Texts = (),
    limit: WholeOrNone = None,
    output: Output = None,
    joining: Joining = Joining(),
    reading: Reading = Reading(),
    running: Running = Running(),
) -> None:
    """Filter, join, group and sort a table. The options apply in the order listed.

    Args:
        explode: Give each item of this column of lists its own row. May repeat.
        unpivot: Turn these columns into rows of `variable` and `value`.
        with_: A new column, as NAME=EXPRESSION. May repeat.
        where: Keep the rows that meet this SQL condition. May repeat.
        rows: Keep rows by their index from 0, as in 0,5,10:20.
        sample: Keep random rows: a number such as 1000, or a share such as 5%.
        seed: Which sample to draw.
        group_by: Columns, joined by commas. With no --agg, each group's rows are counted.
        agg: An aggregate such as sum(A), total=sum(A) or mean(type:number). May repeat.
        pivot: Spread the aggregates over a column for each value of this one.
        fill: The number for a pivot's empty cells.
        having: Keep the groups that meet this condition. May repeat.
        select: Columns to keep: names, A..D, sales_*, type:number or NAME=EXPRESSION.
        qualify: Like --where, but on the result so far, as for a rank among groups.
        distinct: Keep only the first of equal rows.
        sort_by: Keys, as in 'A desc,B'. Ties keep their order.
        limit: Keep at most this many rows.
    """
    with session(running, [*inputs, joining.join], [output]) as run:
        groups = [inputs, [joining.join]] if joining.join else [inputs]
        tables = read(groups, reading, run.engine)
        table = joining.apply(tables)
        for column in explode:
            table = table.explode(column)
        if unpivot:
            table = table.unpivot(unpivot)
        if with_:
            table = table.with_columns(with_)
        for condition in where:
            table = table.where(condition)
        if rows is not None:
            table = table.rows(rows)
        if sample is not None:
            table = _sampled(table, sample, seed)
        if pivot is not None:
            if having:
                raise UsageError("--having cannot follow --pivot.\nUse --qualify on its columns.")
            whole = fill is not None and fill.is_integer()
            table = table.pivot(pivot, group_by, agg, fill=int(fill or 0) if whole else fill)
        elif fill is not None:
            raise UsageError("--fill goes with --pivot.\nElsewhere, use coalesce(x, 0).")
        elif group_by or agg:
            table = table.group_by(group_by).agg(agg or "count(*)")
        for condition in having:
            table = table.having(condition)
        if select:
            table = table.select(select)
        for condition in qualify:
            table = table.where(condition)
        if distinct:
            table = table.distinct()
        if sort_by:
            table = table.sort_by(sort_by)
        if limit is not None:
            table = table.limit(limit)
        # A terminal shows some rows and counts them all, which must not compute them twice.
        twice = output is None and sys.stdout.isatty() and table is not tables[0]
        run.deliver(table.cache() if twice else table, output)


def _sampled(table: "Table", size: str, seed: int) -> "Table":
    if size.isdecimal():
        return table.sample(int(size), seed=seed)
    try:
        fraction = float(size[:-1]) / 100 if size.endswith("%") else float(size)
    except ValueError:
        raise UsageError(
            f"--sample takes a number of rows or a share like 5%, not {size!r}."
        ) from None
    return table.sample(fraction=fraction, seed=seed)


def read(groups: list[list[str]], reading: Reading, engine: "Engine") -> list["Table"]:
    """A table for each group of inputs."""
    from orebody.files.read.read_options import ReadOptions
    from orebody.tables.reading import tables_of

    if reading.ignore_case:
        raise UsageError("--ignore-case is for the items of baskets.\nIn a query, use lower(x).")
    tables = tables_of(groups, ReadOptions(**reading.keywords()), engine)
    return [_complete_rows(table) for table in tables] if reading.skip_missing else tables


def _complete_rows(table: "Table") -> "Table":
    complete = table.where(f"row_count('*') = {len(table.columns)}")
    if skipped := len(table) - len(complete):
        progress.warn(f"Skipped {counted(skipped, 'row')} with a missing value.")
    return complete
