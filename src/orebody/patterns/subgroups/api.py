"""`subgroups`, the way in to subgroup discovery."""

from collections.abc import Sequence
from typing import Any

from orebody.engines.default import engine_for
from orebody.engines.protocol import Engine
from orebody.patterns.subgroups.job import find
from orebody.patterns.subgroups.request import SubgroupRequest
from orebody.patterns.subgroups.result import Subgroups
from orebody.tables.reading import table_from


def subgroups(
    table: Any,
    target: str,
    *,
    columns: str | Sequence[str] | None = None,
    top: int = 20,
    max_size: int = 3,
    bins: int = 8,
    min_count: int = 1,
    size_weight: float = 0.5,
    lowest: bool = False,
    prune: bool = True,
    engine: Engine | None = None,
) -> Subgroups:
    """The combinations of conditions whose rows have the highest mean of a target.

    >>> ages = list(range(20, 60)) * 10
    >>> table = {"age": ages, "spend": [90 if age > 49 else 40 for age in ages]}
    >>> [(row["condition"], row["mean"]) for row in subgroups(table, "spend")]
    [('age > 49', 90.0)]

    Args:
        table: A `Table`, a path, a dict of columns, or an Arrow, pandas, Polars or Spark table.
        target: A column or an expression that is true or false, or a number. Rows in which it is
            missing are left out.
        columns: Names or selectors of the columns that give conditions. By default, all. Those
            that the target reads never do.
        top: The most subgroups to give.
        max_size: The most conditions in a subgroup.
        bins: Numbers and dates are cut at the quantiles that make so many equal parts.
        min_count: The fewest rows in a subgroup.
        size_weight: Quality is `support ** size_weight * (mean - overall mean)`. Towards 0 it
            favours small and extreme subgroups, and towards 1 large ones.
        lowest: Seek the lowest means. Their quality is negative.
        prune: Keep only subgroups that are significantly better than their simpler versions, and
            do not repeat a better one. Without it, the answer is exactly the `top` best.
        engine: Where to run: `Local` or `Spark`.
    """
    request, table = SubgroupRequest.of(locals()), table_from(table)
    found, population = find(engine_for(table, engine), table._plan, request)
    return Subgroups(found, request, population)
