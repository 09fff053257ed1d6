"""`orebody recommend`."""

from typing import Annotated, Literal

from cyclopts import Parameter

from orebody.cli.evaluate import SavedRules, as_mined
from orebody.cli.item_options import Items
from orebody.cli.options import BasketInput, Inputs, Reading, RuleOutput, Running, Whole
from orebody.cli.sequence_options import SequenceInput
from orebody.cli.session import session


def recommend(
    saved: SavedRules,
    inputs: Inputs,
    /,
    *,
    n: Annotated[Whole, Parameter(name=["-n", "--number"])] = 5,
    by: str = "confidence",
    fill: Literal["popular"] | None = None,
    output: RuleOutput = None,
    items: Items = Items(),
    source: BasketInput = BasketInput(),
    keys: SequenceInput = SequenceInput(),
    reading: Reading = Reading(),
    running: Running = Running(),
) -> None:
    """For each basket, suggest the best items that it lacks, with the rule behind each.

    With sequential rules, say what each sequence is likely to do next.

    Args:
        n: The most items for one basket.
        by: The rules' column that scores an item, such as confidence or lift; or evidence,
            which adds up all the rules that offer it.
        fill: Top up short lists with the best sellers of the mined baskets.
    """
    with session(running, [saved, *inputs, items.item_table], [output], where=source.where) as run:
        from orebody.saved import load_rules

        rules = load_rules(saved)
        reading = as_mined(reading, rules)
        baskets = keys.read_for(rules, inputs, source, reading, run.engine)
        table = items.read(inputs, source, reading, run.engine)
        advice = rules.recommend(baskets, n, by=by, fill=fill, item_table=table, engine=run.engine)
        run.deliver(advice, output, "recommendation")
