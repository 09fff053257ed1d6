"""Draw rules on cards: all of the antecedent in one box, one arrow, and the rule's figures."""

from collections.abc import Sequence
from typing import Any, NamedTuple

from orebody._support.wording import counted
from orebody.files.write.legend import AMOUNT, PERCENT
from orebody.report.page import cell, render

Rule = dict[str, Any]
"""A row, with its items as they should be shown."""

_ALWAYS_SHOWN = ("confidence", "lift", "count", "value", "basket_value", "customers")


class RuleFigures(NamedTuple):
    headline: str
    """The money, and any other measure that the rules are ranked by."""
    fails: bool
    lines: list[list[str]]
    """A line for the mined figures, and one for any checked ones."""


def rule_text(rule: Rule) -> str:
    return f"{cell(rule['antecedent']).text} → {cell(rule['consequent']).text}"


def figures_of(rule: Rule, noun: str, by: str | None) -> RuleFigures:
    money = "basket_value" if by == "basket_value" or "value" not in rule else "value"
    parts = [f"{money} {cell(rule[money], AMOUNT).text}"] if money in rule else []
    if "customers" in rule:
        parts.append(counted(rule["customers"], "customer"))
    if by and by.removeprefix("new_") not in _ALWAYS_SHOWN:
        parts.append(f"{by} {cell(rule[by]).text or 'unknown'}")
    stages = {"Mined": ""} | ({"Checked": "new_"} if "holds" in rule else {})
    lines = [
        [
            label,
            f"confidence {cell(rule[f'{prefix}confidence'], PERCENT).text or 'unknown'}",
            f"lift {cell(rule[f'{prefix}lift'], AMOUNT).text or 'unknown'}",
            counted(rule[f"{prefix}count"], noun),
        ]
        for label, prefix in stages.items()
    ]
    headline = " · ".join(parts).replace("_", " ").capitalize()
    return RuleFigures(headline, not rule.get("holds", True), lines)


def draw_cards(cards: Sequence[tuple[str, Sequence[Rule]]], by: str | None) -> str:
    """Each card has a heading and its rules."""
    drawn = [
        (heading, [(rule, figures_of(rule, "basket", by)) for rule in rules])
        for heading, rules in cards
    ]
    return render("cards.html", cards=drawn)
