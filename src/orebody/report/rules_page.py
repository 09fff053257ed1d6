"""The report on a set of rules."""

from itertools import groupby
from operator import itemgetter
from typing import Any

from orebody._support.wording import counted, listed, printable
from orebody.errors import UsageError, import_extra
from orebody.files.read.inputs import PathLike
from orebody.patterns.rules import rank
from orebody.patterns.rules.request import Provenance
from orebody.patterns.rules.result import Rules
from orebody.patterns.rules.sides import for_reading
from orebody.report.family_graph import MOST_ITEMS, Rule, draw_families, rule_text
from orebody.report.page import Section, check_installed, write_page
from orebody.report.paths import paths_section

MOST_RULES = 2000
_MOST_FAMILIES = 12
_BLUE = "#2f6690"
_SIDE = 290
_TITLES = {"new_confidence": "confidence on the new data"}


def rules_report(rules: Rules, path: PathLike, *, source: str | None = None) -> None:
    """Write one HTML page that works offline. Of many rules it shows the best, and says so.

    `source` says what was read.

    >>> import tempfile
    >>> import orebody as ob
    >>> with tempfile.TemporaryDirectory() as folder:
    ...     ob.rules_report(ob.association_rules([["tea", "jam"]]), f"{folder}/rules.html")
    """
    if not isinstance(rules, Rules):
        raise UsageError(
            f"The report takes rules, not {type(rules).__name__}.\n"
            "Get them from ob.association_rules, or from itemsets with .rules()."
        )
    if rules._group:
        raise UsageError(
            "A report shows one list of rules, and these are by group.\n"
            "Write them to a file, or mine one group with --where."
        )
    check_installed()
    by = rules._provenance.order or "lift"
    if rules._has_families:
        shown = grouped = rank.leading(rules.to_arrow(), MOST_RULES)
        choice = f"the best of each family, by {by}"
    else:
        shown = rules.best(MOST_RULES, by).to_arrow()
        grouped, choice = rank.in_families(rank.Rankable.of(shown), by), f"the best by {by}"
    part = ""
    if shown.num_rows < len(rules):
        part = f"This page shows {shown.num_rows:,} of the {len(rules):,} rules: {choice}. "
    order = "The families' leaders come first. " * rules._has_families
    readable, sequential = for_reading(shown), rules._provenance.noun == "sequence"
    sections = [Section("Rules", "No rule is left at these thresholds.")]
    if shown.num_rows:
        sections = [
            paths_section(readable.to_pylist(), rules.settings.get("time_unit", ""), part)
            if sequential
            else _families(for_reading(grouped).to_pylist(), part),
            _strength(readable.to_pylist(), rules._provenance, part),
            Section("Rules", f"{part}{order}Click a heading to sort.", table=readable),
        ]
    sections.insert(len(sections) - 1, _items(rules._provenance))
    title = counted(len(rules), "sequential rule" if sequential else "association rule")
    write_page(path, title, _summary(rules, source), sections)


def _summary(rules: Rules, source: str | None) -> list[tuple[str, str]]:
    provenance, noun = rules._provenance, rules._provenance.noun
    support = provenance.min_count / max(1, provenance.n_baskets)
    lines = [
        ("Read", source),
        (f"{noun.capitalize()}s mined", f"{provenance.n_baskets:,}"),
        (
            "Frequent categories" if provenance.by_category else "Frequent items",
            f"{provenance.n_items:,}",
        ),
        ("Least support", f"{100 * support:.3g}% ({counted(provenance.min_count, noun)})"),
        ("Least confidence", f"{100 * provenance.min_confidence:.4g}%"),
        ("Least lift", provenance.min_lift),
        ("Letter case", "ignored" if provenance.ignore_case else None),
        *(
            (
                name.replace("_", " ").capitalize(),
                listed(value) if isinstance(value, list) else value,
            )
            for name, value in provenance.settings.items()
            if name not in ("min_support", "correction", "sequential") and value != "all"
        ),
    ]
    if provenance.significance is not None:
        corrected = ", Bonferroni" * (provenance.settings.get("correction") == "bonferroni")
        lines.append(
            ("Pruned from", f"{provenance.n_tested:,} at {provenance.significance:g}{corrected}")
        )
    if provenance.new_n_baskets is not None:
        lines.append(("Checked on", counted(provenance.new_n_baskets, noun)))
    return [(label, printable(str(value))) for label, value in lines if value is not None]


def _families(rules: list[Rule], part: str) -> Section:
    family = itemgetter("family")
    families = [list(members) for _, members in groupby(sorted(rules, key=family), family)]
    note = (
        f"{part}The first {min(len(families), _MOST_FAMILIES)} of {len(families):,}, with up to "
        f"{MOST_ITEMS} items each. Arrows run from antecedent to consequent, wider for more "
        "confidence; orange is the family's best rule."
    )
    return Section("Families", note, drawing=draw_families(families[:_MOST_FAMILIES]))


def _strength(rules: list[Rule], provenance: Provenance, part: str) -> Section:
    pairs = [("support", "confidence"), ("support", "lift")]
    if provenance.new_n_baskets is not None:
        pairs.append(("confidence", "new_confidence"))
    charts = [_scatter(rules, x, y) for x, y in pairs]
    return Section("Support, confidence and lift", f"{part}Point at a dot to see its rule.", charts)


def _scatter(rules: list[Rule], x: str, y: str) -> Any:
    alt = import_extra("altair", "report")
    points = [{"x": rule[x], "y": rule[y], "rule": rule_text(rule)} for rule in rules]

    def channel(kind: Any, field: str, measure: str) -> Any:
        scale = alt.Scale(zero=False, padding=8, nice=False)
        axis = alt.Axis(format=",~f" if measure == "lift" else "~%", tickCount=6)
        return kind(f"{field}:Q", title=_TITLES.get(measure, measure), scale=scale, axis=axis)

    return (
        alt.Chart({"values": points}, width=_SIDE + 30, height=_SIDE - 50)
        .mark_circle(color=_BLUE, opacity=0.55, size=36)
        .encode(channel(alt.X, "x", x), channel(alt.Y, "y", y), description="rule:N")
    )


def _items(provenance: Provenance) -> Section:
    alt = import_extra("altair", "report")
    # Items are told apart by place, since two may share a name.
    bars = [
        {"place": place, "item": printable(item), "share": count / provenance.n_baskets}
        for place, (item, count) in enumerate(provenance.commonest)
    ]
    base = alt.Chart({"values": bars}, width=2 * _SIDE, height=18 * len(bars)).encode(
        alt.Y("place:O", axis=None), description="item:N"
    )
    share = alt.X(
        "share:Q", title=f"share of the mined {provenance.noun}s", axis=alt.Axis(format="~%")
    )
    names = base.mark_text(align="right", dx=-6, limit=_SIDE).encode(x=alt.value(0), text="item:N")
    charts = [base.mark_bar(color=_BLUE).encode(share) + names] if bars else []
    return Section("The most frequent items", "" if bars else "No item is frequent.", charts)
