"""The legends of rules, and of the results that come from applying them."""

from collections.abc import Mapping, Sequence
from typing import Any

from orebody._support.wording import counted
from orebody.files.write.legend import (
    AMOUNT,
    FINE,
    PERCENT,
    WHOLE,
    Facts,
    Legend,
    Meaning,
    with_checked,
)
from orebody.patterns.items.set_legend import (
    GROUP_TESTS,
    MONEY_COLUMNS,
    count_columns,
    group_column,
    setting_facts,
)
from orebody.patterns.rules.request import Provenance

_FURTHER_MEASURES = {
    "leverage": "The support, less what it would be if the two sides were unrelated.",
    "conviction": "How many times more often the rule would fail if its sides were unrelated.",
    "jaccard": "Where either side occurs, the share in which both do.",
    "cosine": "The geometric mean of the confidences in the two directions.",
    "kulczynski": "The mean of the confidences in the two directions.",
    "imbalance": "How unequal the two sides' counts are, from 0 to 1.",
    "zhang": "From -1, if the sides never occur together, through 0, if unrelated, to 1.",
    "certainty": "How far the antecedent takes the consequent's chance towards certainty.",
    "odds_ratio": "The consequent's odds with the antecedent, over its odds without.",
    "chi_squared": "Pearson's statistic. The larger, the less the link looks like chance.",
    "p_value": "How often chance alone would bring the sides together this much.",
    "p_adjusted": "That, allowing for the number of rules tested. Below 0.05, chance is unlikely.",
}


def rules_legend(title: str, provenance: Provenance, names: Sequence[str]) -> Legend:
    """`names` are those of the result's columns."""
    columns = group_column(provenance.settings) | _rule_columns(provenance, names)
    return Legend("Rules", title, _facts(provenance), columns)


def basket_rows_legend(title: str, provenance: Provenance, names: Sequence[str]) -> Legend:
    """For recommendations, and for the rules that each basket supports."""
    noun, item = provenance.noun, "item_name" if "item_name" in names else "item"
    columns = {
        noun: Meaning(f"The {noun}'s id, or its place in the input."),
        "rank": Meaning(f"The recommendation's place in this {noun}'s list. 1 is the best."),
        item: Meaning("The item to recommend."),
        "source": Meaning("Whether it comes from a rule, or is a best seller that fills the list."),
        "score": Meaning("The measure that the items were ranked by.", FINE),
        **_rule_columns(provenance, names),
    }
    columns.setdefault("item", Meaning("The item to recommend, as the data spells it."))
    name = "Recommendations" if "item" in names else f"Supporting {noun}s"
    return Legend(name, title, _facts(provenance), columns)


def scores_legend(title: str, settings: Mapping[str, Any]) -> Legend:
    columns = {
        "model": Meaning("What recommended: the rules, or a list of best sellers (popular)."),
        "hit_rate": Meaning("The share of baskets whose hidden item was recommended.", PERCENT),
        "margin": Meaning("How far that share may be off, with 95% confidence.", PERCENT),
        "coverage": Meaning("The share of baskets that got any recommendation.", PERCENT),
        "reciprocal_rank": Meaning("The mean of 1 / the hidden item's rank. A miss is 0.", FINE),
        "distinct_items": Meaning("How many different items were recommended.", WHOLE),
        "hits": Meaning("How many hidden items were recommended.", WHOLE),
        "baskets": Meaning("How many baskets had an item hidden.", WHOLE),
    }
    return Legend("Scores", title, setting_facts(settings), columns)


def _rule_columns(provenance: Provenance, names: Sequence[str]) -> dict[str, Meaning]:
    noun, unit = provenance.noun, provenance.settings.get("time_unit")
    suffix = "_names" * ("antecedent_names" in names)
    later = " later" * (noun == "sequence")
    share = f"Of the {noun}s with the antecedent, the share that{later} have the consequent."
    lift = "How many times likelier the consequent is with the antecedent than overall."
    wait = f"The median time from antecedent to consequent{f', in {unit}' if unit else ''}."
    columns = {
        f"antecedent{suffix}": Meaning(f"The rule's if: a {noun} has all of these."),
        f"consequent{suffix}": Meaning(f"The rule's then: it{later} tends to have these."),
        **MONEY_COLUMNS,
        "holds": Meaning("Whether the rule still met its thresholds when it was checked."),
        **with_checked("confidence", Meaning(share, PERCENT)),
        "other_confidence": Meaning("The confidence in all the other groups together.", PERCENT),
        **GROUP_TESTS,
        **with_checked("lift", Meaning(lift, AMOUNT)),
        **with_checked("median_wait", Meaning(wait, AMOUNT)),
        **count_columns(noun, "both sides of the rule"),
        "family": Meaning("Rules about related items share a family. 1 has the best rule."),
        "family_size": Meaning("How many rules the whole family has.", WHOLE),
    }
    for side in ("antecedent", "consequent"):
        columns |= with_checked(
            f"{side}_count", Meaning(f"How many {noun}s hold the {side}.", WHOLE)
        )
    columns |= {name: Meaning(sentence, FINE) for name, sentence in _FURTHER_MEASURES.items()}
    for side in ("antecedent", "consequent"):
        columns.setdefault(side, Meaning(f"The {side}'s items, as the data spells them."))
    return columns


def _facts(provenance: Provenance) -> Facts:
    nouns = f"{provenance.noun.capitalize()}s"
    items = "categories" if provenance.by_category else "items"
    support = provenance.min_count / max(1, provenance.n_baskets)
    least = f"{100 * support:.3g}% ({counted(provenance.min_count, provenance.noun)})"
    mined, share = f"{provenance.n_baskets:,}", provenance.settings.get("min_support")
    if provenance.settings.get("mined_by_group"):
        mined += ", in all groups"
        least = f"at least {counted(provenance.min_count, provenance.noun)}"
        least = f"{100 * share:.3g}% of its group, and {least}" if share else least
    facts = [
        (f"{nouns} mined", mined),
        *setting_facts({f"{nouns} checked": provenance.new_n_baskets}),
        (f"Frequent {items}", f"{provenance.n_items:,}"),
        ("Least support", least),
        ("Least confidence", f"{100 * provenance.min_confidence:.4g}%"),
        *setting_facts(
            provenance.settings
            | {
                "min_support": None,
                "least_lift": provenance.min_lift,
                "letter_case": provenance.ignore_case and "ignored",
                "ranked_by": provenance.order,
            }
        ),
    ]
    if provenance.significance is not None:
        corrected = ", Bonferroni" * (provenance.settings.get("correction") == "bonferroni")
        level = f"{provenance.significance:g}{corrected}"
        tested = provenance.n_tested
        rules = "each group's rules" if tested is None else f"{tested:,} rules"
        facts.append(("Pruned from", f"{rules}, at significance {level}"))
    return facts
