"""Making rules, and applying them to baskets."""

from pathlib import Path

import orebody as ob


def warm_up(folder: Path) -> None:
    baskets = [["tea", "jam", "salt"], ["tea", "jam"], ["salt"], ["salt"]] * 30
    aisles = ob.ItemTable.of(categories={"tea": "drinks", "jam": "food", "salt": "food"})
    sets = ob.frequent_itemsets(baskets, min_count=1)
    sets.rules(prune=True, families=True, measures="p_value").to_arrow()
    sets.rules(item_table=aisles, cross_category=True).to_arrow()
    # Rows hold integers in their narrowest type.
    for bits in (8, 16, 32):
        ob.association_rules([[0, 1 << bits]], min_count=1).to_arrow()

    rules = sets.rules()
    rules.recommend(baskets, fill="popular").to_arrow()
    rules.score(baskets, by="evidence")
    rules.supporting(baskets).to_arrow()
    lines = ob.Table(
        {
            "order": [1, 1, 2, 2],
            "item": ["tea", "jam"] * 2,
            "price": [2.0] * 4,
            "shop": list("aabb"),
        }
    )
    rules.evaluate(lines, basket="order", item="item", value="price").to_arrow()
    rules.evaluate(lines, basket="order", item="item", group_by="shop").to_arrow()
