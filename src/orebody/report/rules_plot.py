"""A chart of the leading rules, and the choice of them that the report shares."""

import math
import textwrap
from typing import Any

import pyarrow as pa

from orebody._support.arguments import whole_number
from orebody._support.wording import counted
from orebody.errors import UsageError, import_extra
from orebody.files.read.inputs import PathLike
from orebody.patterns.rules import rank
from orebody.patterns.rules.result import Rules
from orebody.patterns.rules.sides import for_reading
from orebody.report.charts import BLUE, ORANGE, as_title, check_kind, write_picture
from orebody.report.page import cell
from orebody.report.rule_cards import rule_text

_LABEL_CHARACTERS, _LABEL_LINES = 52, 3


def check_rules(rules: Rules) -> None:
    check_kind(rules, Rules, "ob.association_rules, or from itemsets with .rules()")
    if rules.settings.get("group_by"):
        raise UsageError(
            "A report or chart shows one list of rules, and these are by group.\n"
            "Write them to a workbook, or mine one group's baskets without --group-by."
        )


def ranking(rules: Rules) -> str | None:
    """The measure that the rules go by, or None if the user sorted them in some other way."""
    return rules._provenance.order or (None if rules._sorted else "lift")


def leading(rules: Rules, most: int) -> tuple[pa.Table, str]:
    """The rules most worth showing, and how they were chosen."""
    if (by := ranking(rules)) is None:
        return rules.head(most).to_arrow(), "the first in their order"
    if rules._has_families and not rules._sorted:
        return rank.leading(rules.to_arrow(), most), f"the best of each family, by {by}"
    return rules.best(most, by).to_arrow(), f"the best by {by}"


def plot_rules(
    rules: Rules,
    path: PathLike | None = None,
    *,
    top: int = 15,
    by: str | None = None,
    title: str | None = None,
) -> Any:
    """An Altair bar chart of the `top` rules, also written to `path` as SVG or PNG if given.

    The bars show the measure that the rules are ranked by, or else the lift. `by` ranks them by
    another. If the rules were evaluated, the checked figure stands beside the mined one.

    >>> import orebody as ob
    >>> ob.plot_rules(ob.association_rules([["tea", "jam"]]), by="confidence").title.subtitle
    '2 of 2 rules: the best by confidence'
    """
    check_rules(rules)
    top = whole_number(top, "top")
    table, choice = leading(rules, top) if by is None else leading(rules.best(top, by), top)
    measure = (by or ranking(rules) or "lift").removeprefix("new_")
    heading = import_extra("altair", "report").Title(
        as_title(title) if title else "The leading rules",
        subtitle=f"{len(table):,} of {counted(len(rules), 'rule')}: {choice}",
        anchor="start",
    )
    chart = _bars(rules, for_reading(table), measure).properties(title=heading)
    if path is not None:
        write_picture(chart, path)
    return chart


def _bars(rules: Rules, table: pa.Table, measure: str) -> Any:
    alt, digits = import_extra("altair", "report"), rules._legend().meaning(measure).digits
    stages = {"mined": measure}
    if f"new_{measure}" in table.column_names:
        stages["checked"] = f"new_{measure}"
    rows = table.to_pylist()
    # Rules are told apart by place, since two may read the same.
    bars = [
        {
            "place": place,
            "rule": rule_text(rule),
            "figures": stage,
            "length": figure if figure and math.isfinite(figure) else 0,
            "label": cell(figure, digits).text,
        }
        for place, rule in enumerate(rows)
        for stage, column in stages.items()
        for figure in [rule[column]]
    ]
    labels = [
        {"place": place, "lines": "\n".join(lines), "rise": len(lines) - 1}
        for place, rule in enumerate(rows)
        for lines in [textwrap.wrap(rule_text(rule), _LABEL_CHARACTERS, max_lines=_LABEL_LINES)]
    ]
    place = alt.Y("place:O", axis=None, scale=alt.Scale(paddingInner=0.3))
    axis = alt.Axis(format="~%" if digits and digits.percent else ",~r", tickCount=6, grid=False)
    base = alt.Chart({"values": bars}).encode(
        alt.X("length:Q", title=measure.replace("_", " "), axis=axis),
        place,
        alt.YOffset("figures:N", sort=list(stages)),
        tooltip=["rule:N", alt.Tooltip("label:N", title=measure)],
    )
    colors = alt.Color(
        "figures:N",
        scale=alt.Scale(domain=list(stages), range=[BLUE, ORANGE]),
        legend=alt.Legend(title=None, orient="bottom") if len(stages) > 1 else None,
    )
    raised = alt.ExprRef("-6.5 * datum.rise")
    names = alt.Chart({"values": labels}).mark_text(align="right", dx=-8, dy=raised, lineBreak="\n")
    return alt.layer(
        base.mark_bar().encode(colors),
        base.mark_text(align="left", dx=4).encode(text="label:N"),
        names.encode(place, x=alt.value(0), text="lines:N"),
    ).properties(width=360, height=42 * len(rows), view=alt.ViewBackground(stroke=None))
