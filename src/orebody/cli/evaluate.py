"""`orebody evaluate`."""

from dataclasses import replace
from typing import TYPE_CHECKING, Annotated, Any

from cyclopts import Parameter

from orebody.cli.item_options import Items, check_ungrouped, read_with_columns
from orebody.cli.options import (
    BasketInput,
    Flag,
    Inputs,
    Place,
    Reading,
    RuleOutput,
    Running,
    Text,
    Whole,
    WholeOrNone,
    located,
)
from orebody.cli.sequence_options import SequenceInput
from orebody.cli.session import check_report, session
from orebody.errors import UsageError

if TYPE_CHECKING:
    from orebody.patterns.rules.result import Rules

SavedRules = Annotated[
    str,
    Parameter(converter=located, name="RULES", help="A .parquet file that `orebody rules` wrote."),
]


def as_mined(reading: Reading, rules: "Rules") -> Reading:
    return replace(reading, ignore_case=reading.ignore_case or rules._provenance.ignore_case)


def _basket_limit(typed: str) -> int | str:
    if typed.lower() != "none" and not typed.isdecimal():
        raise UsageError(f"--max-basket-size takes a whole number, or none; not {typed!r}.")
    return int(typed) if typed.isdecimal() and int(typed) else "none"


def evaluate(
    saved: SavedRules,
    inputs: Inputs,
    /,
    *,
    value: Text = None,
    customer: Text = None,
    group_by: Text = None,
    max_basket_size: str | None = None,
    min_confidence: Text = None,
    min_count: Whole = 1,
    holding: Flag = False,
    per_family: WholeOrNone = None,
    sort_by: str | None = None,
    supporting: Place = None,
    report: Place = None,
    title: Text = None,
    output: RuleOutput = None,
    items: Items = Items(),
    source: BasketInput = BasketInput(),
    keys: SequenceInput = SequenceInput(),
    reading: Reading = Reading(),
    running: Running = Running(),
) -> None:
    """Count saved rules or itemsets on other baskets, such as a later period's.

    It also measures saved subgroups on the rows of another table.

    Args:
        value: A column or expression of the order lines, to add up the money behind each rule.
        customer: A column of the order lines, to count the distinct customers behind each rule.
        group_by: A column or expression. Gives a row for each rule and group, with a test of its
            confidence against the other groups'.
        max_basket_size: In place of the limit that was mined with. To lift that, give none.
        min_confidence: The confidence that a rule needs to hold. By default, as when mined.
        min_count: The baskets that a rule needs to hold.
        holding: Keep only the rules that hold.
        per_family: Keep only this many rules of each family.
        sort_by: The column to rank by, such as new_lift or value.
        supporting: A file to list each basket in, with each rule that it supports.
        report: An HTML page to write, which works offline.
        title: The report's heading.
    """
    arguments = dict(locals())
    with session(
        running, [saved, *inputs, items.item_table], [output, supporting], [report], source.where
    ) as run:
        from orebody.patterns.itemsets.result import Itemsets
        from orebody.saved import load_first, only_rules

        check_ungrouped(group_by, report=report, supporting=supporting)
        check_report(report, title)
        if type(loaded := load_first(saved)).__name__ == "Subgroups":
            from orebody.cli.subgroups import evaluate_subgroups

            evaluate_subgroups(run, loaded, **arguments)
            return
        group_by = group_by or getattr(loaded, "settings", {}).get("group_by")
        engine, columns = run.engine, (group_by, value, customer)
        options: dict[str, Any] = {"group_by": group_by, "value": value, "customer": customer}
        options |= {"min_count": min_count, "holding": holding, "sort_by": sort_by}
        if max_basket_size is not None:
            options["max_basket_size"] = _basket_limit(max_basket_size)
        if isinstance(loaded, Itemsets):
            for name in ("min_confidence", "per_family", "supporting", "report"):
                if arguments[name]:
                    raise UsageError(
                        f"--{name.replace('_', '-')} is for rules, and {saved} holds itemsets.\n"
                        "Leave it out."
                    )
            if loaded.settings.get("ignore_case"):
                reading = replace(reading, ignore_case=True)
            table = items.read(inputs, source, reading, engine)
            lines = read_with_columns(inputs, source, reading, engine, *columns)
            sets = loaded.evaluate(lines, **options, item_table=table, engine=engine)
            run.deliver(sets, output, "itemset")
            return
        rules = only_rules(loaded, saved)
        reading = as_mined(reading, rules)
        baskets = keys.read_for(rules, inputs, source, reading, engine, *columns)
        table = items.read(inputs, source, reading, engine)
        rules = rules.evaluate(
            baskets,
            **options,
            min_confidence=min_confidence,
            per_family=per_family,
            item_table=table,
            engine=engine,
        )
        if output or supporting != "-":
            run.deliver(rules, output, "rule")
        if supporting:
            rows = rules.supporting(baskets, item_table=table, engine=engine)
            run.deliver_extra(rows, supporting)
        if report:
            from orebody.report.rules_page import rules_report

            rules_report(rules, report, title=title, source=run.source)
