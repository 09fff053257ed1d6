"""`orebody rules`."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Annotated, Any, Literal

from cyclopts import Group, Parameter

from orebody.cli.item_options import MinedItems, check_ungrouped, read_with_columns
from orebody.cli.options import (
    BasketInput,
    Flag,
    Inputs,
    Mining,
    PatternOptions,
    Place,
    Reading,
    RuleOutput,
    Running,
    Text,
    Texts,
    WholeOrNone,
)
from orebody.cli.sequence_options import SEQUENCES, SequenceInput, Timing
from orebody.cli.session import check_report, session
from orebody.errors import UsageError


@Parameter(name="*", group=Group("Short list", sort_key=1.5))
@dataclass(frozen=True, kw_only=True)
class ShortList:
    prune: Flag = False
    """Keep a rule only if it is significantly better than each simpler version, and group them."""
    significance: str = "0.05"
    """The level of that test."""
    correction: Literal["bonferroni", "none"] = "bonferroni"
    """How that level and p_adjusted allow for the number of rules tested."""
    families: Flag = False
    """Group the rules into families of related items, each led by its best."""
    per_family: WholeOrNone = None
    """Keep only this many rules of each family."""
    sort_by: str | None = None
    """The measure to rank by, such as lift, confidence, leverage or count. With a threshold, --top
    then keeps the best by it."""
    measures: Texts = ()
    """More columns, joined by commas, such as jaccard, cosine, odds_ratio and p_value; or all."""


def rules(
    inputs: Inputs,
    /,
    *,
    mining: Mining = Mining(),
    min_confidence: Text = "0.5",
    min_lift: float | None = None,
    max_consequent: WholeOrNone = None,
    antecedent: Texts = (),
    consequent: Texts = (),
    cross_category: Flag = False,
    group_by: Text = None,
    report: Place = None,
    title: Text = None,
    output: RuleOutput = None,
    short_list: ShortList = ShortList(),
    sequential: Annotated[Flag, Parameter(group=SEQUENCES)] = False,
    keys: SequenceInput = SequenceInput(),
    timing: Timing = Timing(),
    items: MinedItems = MinedItems(),
    source: BasketInput = BasketInput(),
    reading: Reading = Reading(),
    running: Running = Running(),
) -> None:
    """Find rules of the form: baskets with these items also hold those.

    Args:
        min_confidence: The least share of the antecedent's baskets that hold the consequent too.
        min_lift: The least ratio of confidence to the consequent's own support.
        max_consequent: The most items in a consequent.
        antecedent: An item allowed in antecedents; by default, any. May repeat.
        consequent: An item allowed in consequents; by default, any. May repeat.
        cross_category: Keep only rules whose two sides have no category in common.
        group_by: A column or expression. Mine each of its values' baskets by themselves.
        report: An HTML page to write, which works offline.
        title: The report's heading.
        sequential: Find what comes next in sequences. The other options of this group imply it.
    """
    with session(running, [*inputs, items.item_table], [output], [report], source.where) as run:
        from orebody.patterns.rules.api import association_rules
        from orebody.patterns.rules.result import Rules

        sequential = sequential or keys != SequenceInput() or timing != Timing()
        check_ungrouped(group_by, report=report, sequential=sequential)
        check_report(report, title)
        mine: Callable[..., Rules] = association_rules
        if sequential:
            from orebody.patterns.sequences.rules.api import sequential_rules

            mine, asked = sequential_rules, _for_sequences(mining) | vars(timing)
            data: Any = keys.read(inputs, source, reading, run.engine)
        else:
            asked = mining.keywords() | {"group_by": group_by}
            data = read_with_columns(inputs, source, reading, run.engine, group_by)
        found = mine(
            data,
            **asked,
            by_category=items.by_category,
            engine=run.engine,
            min_confidence=min_confidence or "",
            min_lift=min_lift,
            max_consequent=max_consequent,
            antecedent_items=antecedent or None,
            consequent_items=consequent or None,
            measures=short_list.measures,
            prune=short_list.prune,
            significance=short_list.significance,
            correction=short_list.correction,
            families=short_list.families or short_list.prune,
            per_family=short_list.per_family,
            sort_by=short_list.sort_by,
            item_table=items.read(inputs, source, reading, run.engine),
            cross_category=cross_category,
        )
        run.deliver(found, output, "rule")
        if report:
            from orebody.report.rules_page import rules_report

            rules_report(found, report, title=title, source=run.source)


def _for_sequences(mining: Mining) -> dict[str, Any]:
    """The options that sequences share with baskets. Any other must have been left alone."""
    asked, usual = mining.keywords(), Mining().keywords()
    limit = {"max_patterns": asked.pop("max_itemsets")}
    for name in asked.keys() - PatternOptions().keywords().keys():
        if asked.pop(name) != usual[name]:
            raise UsageError(f"--{name.replace('_', '-')} is for baskets, not sequences.")
    return asked | limit
