"""Itemsets by their definition, sharing no code with the product."""

from collections import Counter
from itertools import combinations


def every_count(baskets):
    counts = Counter()
    for basket in baskets:
        items = sorted(set(basket))
        for size in range(1, len(items) + 1):
            counts.update(combinations(items, size))
    return counts


def itemsets(
    baskets,
    min_count=1,
    kind="all",
    min_size=1,
    max_size=None,
    top=None,
    with_items=(),
    without_items=(),
    max_basket_size=None,
):
    baskets = [set(basket) for basket in baskets]
    baskets = [basket for basket in baskets if len(basket) <= (max_basket_size or len(basket))]
    counts = every_count(basket - set(without_items) for basket in baskets)
    frequent = {items: count for items, count in counts.items() if count >= min_count}
    beaten = {
        smaller
        for items, count in frequent.items()
        for smaller in combinations(items, len(items) - 1)
        if kind == "maximal" or (kind == "closed" and counts[smaller] == count)
    }
    found = {
        items: count
        for items, count in frequent.items()
        if items not in beaten
        and min_size <= len(items) <= (max_size or len(items))
        and set(with_items) <= set(items)
    }
    last = sorted(found.values(), reverse=True)[top - 1] if top and len(found) >= top else 0
    return {items: count for items, count in found.items() if count >= last}


def rows(result):
    """A result as the oracle would give it. No row may repeat, and items must ascend."""
    table = result.to_arrow()
    table.validate(full=True)
    found = dict(
        zip(map(tuple, table["items"].to_pylist()), table["count"].to_pylist(), strict=True)
    )
    assert len(found) == len(result) == table.num_rows
    assert table["support"].to_pylist() == [count / result.n_baskets for count in found.values()]
    return found
