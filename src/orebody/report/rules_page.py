"""The report on a set of rules."""

from itertools import groupby
from operator import itemgetter
from typing import Any

import pyarrow as pa

from orebody._support.wording import counted
from orebody.errors import import_extra
from orebody.files.read.inputs import PathLike
from orebody.files.urls import without_keys
from orebody.files.write.legend import Legend
from orebody.patterns.rules import rank
from orebody.patterns.rules.request import Provenance
from orebody.patterns.rules.result import Rules
from orebody.patterns.rules.sides import NAMES, SIDES, for_reading
from orebody.report.charts import BLUE
from orebody.report.page import Section, check_page, render, write_page
from orebody.report.paths import paths_section
from orebody.report.rule_cards import Rule, draw_cards, rule_text
from orebody.report.rules_plot import check_rules, leading, ranking

MOST_RULES = 2000
_MOST_CARDS, _RULES_A_CARD = 12, 2
_DRAWN = (
    "Baskets that have everything in a blue box tend to have what is in the orange one. "
    "Confidence is the share that do. Lift is how many times likelier that is than usual."
)


def rules_report(
    rules: Rules, path: PathLike, *, title: str | None = None, source: str | None = None
) -> None:
    """Write the rules as one HTML page of charts and a table, which works offline.

    Of many rules it shows the best, and says so.

    >>> import tempfile
    >>> import orebody as ob
    >>> with tempfile.TemporaryDirectory() as folder:
    ...     ob.rules_report(ob.association_rules([["tea", "jam"]]), f"{folder}/rules.html")

    Args:
        rules: Association or sequential rules. Evaluated ones show both sets of figures.
        title: The page's heading.
        source: A few words on where the data came from, to show at the top.
    """
    check_rules(rules)
    check_page(path)
    provenance, by, legend = rules._provenance, ranking(rules), rules._legend()
    shown, choice = leading(rules, MOST_RULES)
    part = ""
    if shown.num_rows < len(rules):
        part = f"This page shows {shown.num_rows:,} of the {len(rules):,} rules: {choice}. "
    in_families = rules._has_families and not rules._sorted
    order = "The families' leaders come first. " * in_families
    rows, sequential = for_reading(shown).to_pylist(), provenance.noun == "sequence"
    sections = [Section("Rules", "No rule is left at these thresholds.")]
    if rows:
        table = shown.drop_columns(list(SIDES)) if NAMES[0] in shown.column_names else shown
        sections = [
            paths_section(rows, rules.settings.get("time_unit", ""), part, by)
            if sequential
            else _cards(shown, by, in_families, part),
            _strength(rows, legend, part),
            Section("Rules", f"{part}{order}Click a heading to sort.", table=table, legend=legend),
        ]
    sections.insert(len(sections) - 1, _items(provenance))
    title = title or counted(len(rules), "sequential rule" if sequential else "association rule")
    write_page(path, title, legend.with_source(without_keys(source or "")).facts, sections)


def _cards(shown: pa.Table, by: str | None, in_families: bool, part: str) -> Section:
    if by is None:
        first = for_reading(shown[:_MOST_CARDS]).to_pylist()
        cards = [(f"Rule {place}", [rule]) for place, rule in enumerate(first, 1)]
        return Section("The first rules", part + _DRAWN, drawing=draw_cards(cards, by))
    if not in_families:
        shown = rank.in_families(rank.Rankable.of(shown), by)
    family = itemgetter("family")
    rules = sorted(for_reading(shown).to_pylist(), key=family)
    families = [list(members) for _, members in groupby(rules, family)]
    cards = [
        (f"Family {family(best[0])} · {counted(best[0]['family_size'], 'rule')}", best)
        for members in families[:_MOST_CARDS]
        for best in [members[:_RULES_A_CARD]]
    ]
    cut = f"These are the first {len(cards)} of {len(families):,}. " * (len(cards) < len(families))
    note = (
        f"{part}A family is the rules about related items. {cut}"
        f"Each shows its best rules by {_spoken(by)}. {_DRAWN}"
    )
    return Section("Families", note, drawing=draw_cards(cards, by))


def _spoken(measure: str) -> str:
    return measure.replace("new_", "checked ").replace("_", " ")


def _strength(rules: list[Rule], legend: Legend, part: str) -> Section:
    heading, note = "Support, confidence and lift", "Point at a dot to see its rule."
    pairs = [("support", "confidence"), ("support", "lift")]
    if "holds" in rules[0]:
        heading = "Mined and checked"
        note = f"Rules under a dashed line were weaker when checked. {note}"
        money = [name for name in ("value", "basket_value") if name in rules[0]]
        last = (money[0], "new_confidence") if money else ("new_support", "new_confidence")
        pairs = [("confidence", "new_confidence"), ("lift", "new_lift"), last]
    return Section(heading, part + note, [_scatter(rules, legend, x, y) for x, y in pairs])


def _scatter(rules: list[Rule], legend: Legend, x: str, y: str) -> Any:
    alt = import_extra("altair", "report")
    points = [{"x": rule[x], "y": rule[y], "rule": rule_text(rule)} for rule in rules]

    def channel(kind: Any, field: str, measure: str) -> Any:
        scale, digits = alt.Scale(zero=False, padding=8, nice=False), legend.meaning(measure).digits
        axis = alt.Axis(format="~%" if digits and digits.percent else ",~f", tickCount=5)
        return kind(f"{field}:Q", title=_spoken(measure), scale=scale, axis=axis)

    axes = channel(alt.X, "x", x), channel(alt.Y, "y", y)
    dots = alt.Chart({"values": points}).mark_circle(color=BLUE, opacity=0.55, size=36)
    chart = dots.encode(*axes, description="rule:N")
    if y == f"new_{x}":
        ends = [{"x": end, "y": end} for end in (pick(r[x] for r in rules) for pick in (min, max))]
        unchanged = alt.Chart({"values": ends}).mark_line(color="gray", strokeDash=[4], aria=False)
        chart += unchanged.encode(*axes)
    return chart.properties(width=310, height=240)


def _items(provenance: Provenance) -> Section:
    bars = [(item, count / provenance.n_baskets) for item, count in provenance.commonest]
    note = f"Their shares of the mined {provenance.noun}s." if bars else "No item is frequent."
    return Section("The most frequent items", note, drawing=render("shares.html", bars=bars))
