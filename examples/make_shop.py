"""Write shop.csv, the invented sample that the README mines: a basket a line."""

import random
from pathlib import Path

STAPLES = {
    "milk": 0.30, "bread": 0.24, "bananas": 0.18, "eggs": 0.15, "apples": 0.12, "yogurt": 0.11,
    "coffee": 0.10, "butter": 0.08, "onions": 0.08, "cheddar": 0.07, "orange juice": 0.06,
    "chocolate": 0.06, "potatoes": 0.06, "beer": 0.05, "tomatoes": 0.05, "rice": 0.04,
    "crisps": 0.04, "tea": 0.04, "chicken": 0.04, "lemons": 0.03, "red wine": 0.03, "soap": 0.02,
}  # fmt: skip
MEALS = [
    (0.09, {"spaghetti": 0.9, "tomato sauce": 0.8, "parmesan": 0.5, "red wine": 0.3}),
    (0.06, {"tortillas": 0.9, "avocados": 0.7, "salsa": 0.6, "limes": 0.4, "beer": 0.3}),
    (0.05, {"flour": 0.9, "sugar": 0.7, "eggs": 0.7, "butter": 0.6}),
    (0.08, {"cereal": 0.95, "milk": 0.8, "bananas": 0.4}),
    (0.04, {"curry paste": 0.9, "coconut milk": 0.75, "rice": 0.7, "chicken": 0.5}),
    (0.03, {"nappies": 0.95, "baby wipes": 0.7, "coffee": 0.4}),
]


def basket(rng: random.Random) -> list[str]:
    lists = [STAPLES, *(items for chance, items in MEALS if rng.random() < chance)]
    bought = {item for items in lists for item, chance in items.items() if rng.random() < chance}
    return sorted(bought) or basket(rng)


if __name__ == "__main__":
    rng = random.Random(0)
    lines = (",".join(basket(rng)) + "\n" for _ in range(2000))
    Path(__file__).with_name("shop.csv").write_text("".join(lines), encoding="utf-8")
