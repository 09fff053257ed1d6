"""`orebody itemsets`."""

from orebody.cli.item_options import MinedItems
from orebody.cli.options import BasketInput, Inputs, Mining, Output, Reading, Running
from orebody.cli.session import session


def itemsets(
    inputs: Inputs,
    /,
    *,
    mining: Mining = Mining(),
    output: Output = None,
    items: MinedItems = MinedItems(),
    source: BasketInput = BasketInput(),
    reading: Reading = Reading(),
    running: Running = Running(),
) -> None:
    """Find the sets of items that many baskets share."""
    with session(running, [*inputs, items.item_table], [output]) as run:
        from orebody.patterns.itemsets.api import frequent_itemsets

        table = items.read(inputs, source, reading, run.engine)
        baskets = source.read(inputs, reading, run.engine)
        sets = frequent_itemsets(
            baskets,
            **mining.keywords(),
            item_table=table,
            by_category=items.by_category,
            engine=run.engine,
        )
        run.deliver(sets, output, "itemset")
