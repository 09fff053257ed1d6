"""`orebody evaluate`."""

from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

from cyclopts import Parameter

from orebody.cli.item_options import Items, order_lines
from orebody.cli.options import (
    BasketInput,
    Flag,
    Inputs,
    Reading,
    RuleOutput,
    Running,
    Text,
    comma_separated,
)
from orebody.cli.sequence_options import SequenceInput
from orebody.cli.session import session
from orebody.errors import UsageError

if TYPE_CHECKING:
    from orebody.patterns.rules.result import Rules

SavedRules = Annotated[
    Path, Parameter(name="RULES", help="A .parquet file that `orebody rules` wrote.")
]


def as_mined(reading: Reading, rules: "Rules") -> Reading:
    return replace(reading, ignore_case=reading.ignore_case or rules._provenance.ignore_case)


def evaluate(
    saved: SavedRules,
    inputs: Inputs,
    /,
    *,
    value: Text = None,
    customer: Text = None,
    min_confidence: Text = None,
    min_count: int = 1,
    holding: Flag = False,
    per_family: int | None = None,
    sort_by: str | None = None,
    supporting: Path | None = None,
    report: Path | None = None,
    output: RuleOutput = None,
    items: Items = Items(),
    source: BasketInput = BasketInput(),
    keys: SequenceInput = SequenceInput(),
    reading: Reading = Reading(),
    running: Running = Running(),
) -> None:
    """Count saved rules on other baskets, such as a later period's, beside their first figures.

    It also measures saved subgroups on the rows of another table.

    Args:
        value: A column or expression of the order lines, to add up the money behind each rule.
        customer: A column of the order lines, to count the distinct customers behind each rule.
        min_confidence: The confidence that a rule needs to hold. By default, as when mined.
        min_count: The baskets that a rule needs to hold.
        holding: Keep only the rules that hold.
        per_family: Keep only this many rules of each family.
        sort_by: The column to rank by, such as new_lift or value.
        supporting: A file to list each basket in, with each rule that it supports.
        report: An HTML page to write, which works offline.
    """
    arguments = dict(locals())
    with session(
        running, [saved, *inputs, items.item_table], [output, supporting], [report]
    ) as run:
        from orebody.saved import load_first, only_rules

        if report:
            from orebody.report.page import check_page

            check_page(report)
        if type(loaded := load_first(saved)).__name__ == "Subgroups":
            from orebody.cli.subgroups import evaluate_subgroups

            evaluate_subgroups(run, loaded, **arguments)
            return
        rules, engine = only_rules(loaded, saved), run.engine
        reading = as_mined(reading, rules)
        by_line = bool(value or customer)
        if by_line and supporting and "-" in inputs:
            raise UsageError("With --value or --customer, --supporting needs files, not a pipe.")
        baskets = (
            keys.read_for(rules, inputs, source, reading, engine)
            if supporting or not by_line
            else None
        )
        table = items.read(inputs, source, reading, engine)
        rules = rules.evaluate(
            order_lines(inputs, source, reading, engine) if by_line else baskets,
            basket=comma_separated(source.basket) if by_line else None,
            item=source.item if by_line else None,
            value=value,
            customer=customer,
            ignore_case=reading.ignore_case,
            min_confidence=min_confidence,
            min_count=min_count,
            holding=holding,
            per_family=per_family,
            sort_by=sort_by,
            item_table=table,
            engine=engine,
        )
        run.deliver(rules, output, "rule")
        if supporting:
            rules.supporting(baskets, item_table=table, engine=engine).write(supporting)
        if report:
            from orebody.report.rules_page import rules_report

            names = ", ".join(Path(name).name for name in inputs[:2])
            names += " and more" if len(inputs) > 2 else ""
            rules_report(
                rules, report, source=" where ".join([f"{saved.name} on {names}", *source.where])
            )
