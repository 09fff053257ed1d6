"""`orebody itemsets`."""

from typing import Literal

from orebody.cli.item_options import MinedItems, read_with_columns
from orebody.cli.options import BasketInput, Inputs, Mining, Output, Reading, Running, Text
from orebody.cli.session import session


def itemsets(
    inputs: Inputs,
    /,
    *,
    mining: Mining = Mining(),
    group_by: Text = None,
    value: Text = None,
    sort_by: Literal["count", "support", "value"] | None = None,
    output: Output = None,
    items: MinedItems = MinedItems(),
    source: BasketInput = BasketInput(),
    reading: Reading = Reading(),
    running: Running = Running(),
) -> None:
    """Find the sets of items that many baskets share.

    Args:
        group_by: A column or expression. Mine each of its values' baskets by themselves.
        value: A column or expression of the order lines, to add up the money behind each set.
        sort_by: The column to rank by. With a threshold, --top then keeps the best by it.
    """
    with session(running, [*inputs, items.item_table], [output], where=source.where) as run:
        from orebody.patterns.itemsets.api import frequent_itemsets

        table = items.read(inputs, source, reading, run.engine)
        baskets = read_with_columns(inputs, source, reading, run.engine, group_by, value)
        sets = frequent_itemsets(
            baskets,
            **mining.keywords(),
            group_by=group_by,
            value=value,
            sort_by=sort_by,
            item_table=table,
            by_category=items.by_category,
            engine=run.engine,
        )
        run.deliver(sets, output, "itemset")
