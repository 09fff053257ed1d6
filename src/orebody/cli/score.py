"""`orebody score`."""

from typing import Annotated, Literal

from cyclopts import Parameter

from orebody.cli.evaluate import SavedRules, as_mined
from orebody.cli.item_options import Items
from orebody.cli.options import BasketInput, Inputs, Reading, RuleOutput, Running, Whole
from orebody.cli.session import session


def score(
    saved: SavedRules,
    inputs: Inputs,
    /,
    *,
    n: Annotated[Whole, Parameter(name=["-n", "--number"])] = 5,
    by: str = "confidence",
    fill: Literal["popular"] | None = None,
    seed: Whole = 0,
    output: RuleOutput = None,
    items: Items = Items(),
    source: BasketInput = BasketInput(),
    reading: Reading = Reading(),
    running: Running = Running(),
) -> None:
    """Hide an item of each basket, and count how often the rules and best sellers find it.

    Args:
        n: The most items to recommend for one basket.
        by: The rules' column that scores an item, such as confidence or lift; or evidence,
            which adds up all the rules that offer it.
        fill: Top up the rules' short lists with the best sellers of the mined baskets.
        seed: Decides which items are hidden.
    """
    with session(running, [saved, *inputs, items.item_table], [output], where=source.where) as run:
        from orebody.saved import load_rules

        rules = load_rules(saved)
        reading = as_mined(reading, rules)
        baskets = source.read(inputs, reading, run.engine)
        table = items.read(inputs, source, reading, run.engine)
        scores = rules.score(
            baskets, n, by=by, fill=fill, seed=seed, item_table=table, engine=run.engine
        )
        run.deliver(scores, output, "model")
