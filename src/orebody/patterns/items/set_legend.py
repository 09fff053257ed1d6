"""The legends of itemsets and of sequential patterns, and the parts that rules share."""

from collections.abc import Mapping
from typing import Any

from orebody._support.wording import listed
from orebody.files.write.legend import (
    AMOUNT,
    FINE,
    FINE_PERCENT,
    WHOLE,
    Facts,
    Legend,
    Meaning,
    with_checked,
)

_LABELS = {
    "min_support": "Least support",
    "min_count": "Least count",
    "min_size": "Fewest items",
    "max_size": "Most items",
    "max_consequent": "Most items in a consequent",
    "max_basket_size": "Largest basket mined",
    "new_max_basket_size": "Largest basket checked",
    "new_n_baskets": "Baskets checked",
}
_UNSAID = ("algorithm", "correction", "sequential", "partial", "trimmed", "mined_by_group")
"""Settings that a reader has no use for, or that another fact covers."""


def setting_facts(settings: Mapping[str, Any]) -> Facts:
    """The thresholds and constraints that were in force."""
    return [
        (_LABELS.get(name, name.replace("_", " ").capitalize()), _setting_text(name, value))
        for name, value in settings.items()
        if name not in _UNSAID and value is not False and value not in (None, "all", "", [], ())
    ]


def _setting_text(name: str, value: Any) -> str:
    if name == "min_support":
        return f"{100 * value:.4g}%"
    if isinstance(value, list | tuple):
        return listed(value)
    return "yes" if value is True else f"{value:,}" if isinstance(value, int) else str(value)


def group_column(settings: Mapping[str, Any]) -> dict[str, Meaning]:
    group = settings.get("group_by")
    return {group: Meaning("The group of baskets that the row is about.")} if group else {}


MONEY_COLUMNS = {
    "value": Meaning(
        "What these items came to, in the baskets that hold them all. Rows overlap: do not add up.",
        AMOUNT,
    ),
    "basket_value": Meaning("What those baskets came to, with their other items.", AMOUNT),
    "customers": Meaning("How many different customers had those baskets.", WHOLE),
}
GROUP_TESTS = {
    "other_support": Meaning("The support in all the other groups together.", FINE_PERCENT),
    "group_p_value": Meaning(
        "How often chance alone would set this group so far apart from the others.", FINE
    ),
    "group_p_adjusted": Meaning(
        "That, allowing for the number of rows tested. Below 0.05, chance is unlikely.", FINE
    ),
}


def count_columns(noun: str, held: str) -> dict[str, Meaning]:
    return {
        **with_checked("count", Meaning(f"How many {noun}s hold {held}.", WHOLE)),
        **with_checked("support", Meaning(f"The count as a share of all {noun}s.", FINE_PERCENT)),
    }


def itemsets_legend(title: str, n_baskets: int, settings: Mapping[str, Any]) -> Legend:
    columns = {
        **group_column(settings),
        "item_names": Meaning("The names of items that occur together."),
        "items": Meaning("Items that occur together, joined by +."),
        **MONEY_COLUMNS,
        "holds": Meaning("Whether the set kept its least support when it was checked."),
        **count_columns("basket", "all these items"),
        **GROUP_TESTS,
    }
    facts = [("Baskets mined", f"{n_baskets:,}"), *setting_facts(settings)]
    return Legend("Itemsets", title, facts, columns)


def patterns_legend(title: str, n_sequences: int, settings: Mapping[str, Any]) -> Legend:
    columns = {
        "sequence_names": Meaning("The pattern, by its items' names."),
        "sequence": Meaning("The pattern: + joins the items of one event, and → leads to a later."),
        **count_columns("sequence", "these events in this order"),
    }
    facts = [("Sequences mined", f"{n_sequences:,}"), *setting_facts(settings)]
    return Legend("Patterns", title, facts, columns)
