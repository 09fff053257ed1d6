"""Write shop/lines.csv and shop/customers.csv: a year of an invented grocery delivery club.

The tutorial and the guides mine them. What there is to find is planted here:

- Some products are bought together, as MEALS. The south store has no parmesan.
- Crisps came with cola only during an offer that ended in July.
- Some purchases lead to others weeks later, as FOLLOW_UPS.
- There are three kinds of HOUSEHOLDS, which the files do not name.
- Two groups of customers often leave, as `chance_of_leaving` says.
"""

import csv
import random
from collections.abc import Iterator
from datetime import date, timedelta
from pathlib import Path
from typing import NamedTuple

PRICES = {
    "dairy": {"milk": 1.2, "eggs": 2.4, "butter": 2.1, "yogurt": 1.5, "parmesan": 3.9},
    "produce": {"bananas": 1.1, "apples": 1.9, "onions": 0.9, "avocados": 2.2, "limes": 0.8},
    "bakery": {"bread": 1.4, "tortillas": 1.7, "flour": 1.3, "sugar": 1.1},
    "pantry": {
        "spaghetti": 1.2, "tomato sauce": 1.8, "salsa": 2.0, "rice": 1.9, "curry paste": 2.3,
        "coconut milk": 1.6, "crisps": 1.5,
    },
    "drinks": {"tea": 2.5, "cola": 1.8, "beer": 5.5, "red wine": 8.5, "coffee pods": 4.2},
    "home": {
        "soap": 1.6, "nappies": 7.5, "baby wipes": 1.9, "coffee machine": 39.0, "descaler": 4.5,
        "barbecue": 29.0, "charcoal": 6.0,
    },
}  # fmt: skip
STAPLES = {
    "milk": 0.55, "bread": 0.35, "bananas": 0.25, "apples": 0.15, "eggs": 0.15, "yogurt": 0.12,
    "onions": 0.1, "butter": 0.08, "tea": 0.06, "beer": 0.05, "rice": 0.04, "cola": 0.04,
    "red wine": 0.04, "soap": 0.03, "crisps": 0.02, "spaghetti": 0.02, "limes": 0.02,
}  # fmt: skip
MEALS = [
    (0.12, {"spaghetti": 0.9, "tomato sauce": 0.8, "parmesan": 0.6, "red wine": 0.3}),
    (0.08, {"tortillas": 0.9, "avocados": 0.7, "salsa": 0.6, "limes": 0.4}),
    (0.06, {"flour": 0.9, "sugar": 0.7, "eggs": 0.7, "butter": 0.6}),
    (0.05, {"curry paste": 0.9, "coconut milk": 0.75, "rice": 0.7}),
    (0.04, {"nappies": 0.95, "baby wipes": 0.7}),
]
OFFER, OFFER_ENDS = (0.08, {"crisps": 0.95, "cola": 0.9}), date(2025, 7, 1)
# Each product, the chance that it follows the one before, and after about how many days.
FOLLOW_UPS = [
    [("coffee machine", 0.15, 0), ("coffee pods", 0.8, 10), ("descaler", 0.6, 60)],
    [("barbecue", 0.12, 0), ("charcoal", 0.7, 20)],
]


class Household(NamedTuple):
    orders: int
    quantity: int
    ages: tuple[int, int]


HOUSEHOLDS = [
    Household(orders=24, quantity=1, ages=(19, 40)),  # Little and often.
    Household(orders=18, quantity=5, ages=(28, 55)),  # A big, regular shop.
    Household(orders=7, quantity=2, ages=(40, 80)),  # Now and then.
]
FIRST_DAY = date(2025, 1, 1)


def chance_of_leaving(plan: str, late_deliveries: int, store: str, age: int) -> float:
    let_down = plan == "monthly" and late_deliveries > 2
    lured_away = store == "south" and age <= 30
    return 0.07 + 0.5 * let_down + 0.4 * lured_away


def basket(rng: random.Random, day: date, store: str) -> set[str]:
    meals = [*MEALS, OFFER] if day < OFFER_ENDS else MEALS
    lists = [STAPLES, *(items for chance, items in meals if rng.random() < chance)]
    bought = {item for items in lists for item, chance in items.items() if rng.random() < chance}
    return bought - ({"parmesan"} if store == "south" else set()) or basket(rng, day, store)


def follow_ups(rng: random.Random) -> Iterator[tuple[date, str]]:
    for steps in FOLLOW_UPS:
        day = FIRST_DAY + timedelta(rng.randrange(240))
        for product, chance, wait in steps:
            if rng.random() > chance:
                break
            day += timedelta(round(wait * rng.uniform(0.5, 1.5)))
            yield day, product


def year_of_orders(rng: random.Random, household: Household, store: str) -> dict[date, set[str]]:
    count = max(3, round(rng.gauss(household.orders, 2.5)))
    days = [FIRST_DAY + timedelta(day) for day in rng.sample(range(365), count)]
    orders = {day: basket(rng, day, store) for day in days}
    for day, product in follow_ups(rng):
        orders.setdefault(day, basket(rng, day, store)).add(product)
    return orders


def write(path: Path, header: str, rows: list[list[object]]) -> None:
    with path.open("w", encoding="utf-8", newline="") as file:
        csv.writer(file).writerows([header.split(), *rows])


def main(folder: Path) -> None:
    rng, customers, orders = random.Random(0), [], []
    for customer in (f"C{number:04}" for number in range(1, 2001)):
        household, store = rng.choice(HOUSEHOLDS), rng.choice(["north", "south", "west"])
        age, plan = rng.randint(*household.ages), rng.choice(["monthly", "yearly"])
        payment = rng.choice(["card", "invoice", "wallet"])
        late = sum(rng.random() < 0.2 for _ in range(8))
        status = "left" if rng.random() < chance_of_leaving(plan, late, store, age) else "stayed"
        customers.append([customer, store, age, plan, payment, late, status])
        for day, products in year_of_orders(rng, household, store).items():
            orders.append((day, customer, store, household.quantity, sorted(products)))

    shelf = {
        product: (100 * aisle + place, category, price)
        for aisle, (category, prices) in enumerate(PRICES.items(), 1)
        for place, (product, price) in enumerate(prices.items(), 1)
    }
    lines = []
    for order, (day, customer, store, usual, products) in enumerate(sorted(orders), 1):
        for product in products:
            sku, category, price = shelf[product]
            quantity = 1 if price > 20 else max(1, usual + rng.choice([-1, 0, 0, 1]))
            lines.append([order, day, customer, store, sku, product, category, quantity, price])

    folder.mkdir(exist_ok=True)
    header = "order day customer store sku product category quantity price"
    write(folder / "lines.csv", header, lines)
    header = "customer store age plan payment late_deliveries status"
    write(folder / "customers.csv", header, customers)


if __name__ == "__main__":
    main(Path("shop"))
