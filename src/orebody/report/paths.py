"""Draw sequential rules as paths: a box for each event, and the consequent after its wait."""

from collections.abc import Sequence
from typing import NamedTuple

from orebody._support.wording import counted
from orebody.report.page import Section, cell, render
from orebody.report.rule_cards import Rule, RuleFigures, figures_of

_MOST_PATHS = 15
_LONGER_UNITS = (("days", 86_400), ("hours", 3600), ("minutes", 60))


class DrawnPath(NamedTuple):
    events: list[str]
    then: str
    wait: str
    confidence: float
    figures: RuleFigures


def paths_section(rules: Sequence[Rule], unit: str, part: str, by: str | None) -> Section:
    """`rules` come best first, with items as they should be shown. `unit` is that of the waits."""
    paths = [
        DrawnPath(
            [cell(event).text for event in rule["antecedent"]],
            cell(rule["consequent"]).text,
            _wait(rule["median_wait"], unit),
            rule["confidence"],
            figures_of(rule, "sequence", by),
        )
        for rule in rules[:_MOST_PATHS]
    ]
    note = (
        f"{part}The first {counted(len(paths), 'rule')}. Each box is an event, and the orange one "
        "is what comes next. Its arrow shows the median wait, and is wider for more confidence."
    )
    return Section("Leading paths", note, drawing=render("paths.html", paths=paths))


def _wait(amount: float | None, unit: str) -> str:
    if amount is None:
        return ""
    for longer, seconds in _LONGER_UNITS if unit == "seconds" else ():
        if amount >= 2 * seconds:
            return f"{amount / seconds:,.1f} {longer}"
    return f"{cell(amount).text} {unit.removesuffix('s' * (amount == 1))}".strip()
