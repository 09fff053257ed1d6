"""`orebody itemsets`."""

from typing import Literal

from orebody.cli.item_options import MinedItems
from orebody.cli.options import BasketInput, Inputs, Output, Reading, Running, Texts, Threshold
from orebody.cli.session import session


def itemsets(
    inputs: Inputs,
    /,
    *,
    threshold: Threshold = Threshold(),
    kind: Literal["all", "closed", "maximal"] = "all",
    min_size: int = 1,
    max_size: int | None = None,
    with_item: Texts = (),
    without_item: Texts = (),
    max_basket_size: int | None = None,
    algorithm: Literal["auto", "son", "apriori", "eclat"] = "auto",
    chunk_size: int | None = None,
    max_itemsets: int | None = None,
    output: Output = None,
    items: MinedItems = MinedItems(),
    source: BasketInput = BasketInput(),
    reading: Reading = Reading(),
    running: Running = Running(),
) -> None:
    """Find the sets of items that many baskets share.

    Args:
        kind: Closed sets have no superset with the same count; maximal ones, none that is frequent.
        min_size: The fewest items in a set.
        max_size: The most items in a set.
        with_item: An item that every set must hold. May repeat.
        without_item: An item to leave out. May repeat.
        max_basket_size: Leave out baskets with more distinct items than this.
        algorithm: How to spread the work over partitions. All give the same rows.
        chunk_size: Items per unit of work, under eclat.
        max_itemsets: Refuse an answer with more sets than this.
    """
    with session(running, [*inputs, items.item_table], [output]) as run:
        from orebody.patterns.mining import frequent_itemsets

        sets = frequent_itemsets(
            items.renamed(inputs, source, reading, run.engine),
            threshold.min_support,
            min_count=threshold.min_count,
            top=threshold.top,
            kind=kind,
            min_size=min_size,
            max_size=max_size,
            with_items=with_item,
            without_items=without_item,
            max_basket_size=max_basket_size,
            algorithm=algorithm,
            chunk_size=chunk_size,
            max_itemsets=max_itemsets,
            engine=run.engine,
        )
        run.deliver(sets, output, "itemset")
