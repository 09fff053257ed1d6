"""Known baskets and tables in random layouts: each is read rightly or refused, never wrongly.

Set OREBODY_SEEDS to try more files than the suite does.
"""

import csv
import gzip
import io
import os
import random
import string
import warnings
from collections import Counter

import pytest

import orebody as ob
from orebody.errors import AmbiguousError
from tests.baskets.views import sets

SEEDS = int(os.environ.get("OREBODY_SEEDS", "40"))
TITLES = [
    ["Sales report"],
    ["Verkäufe Mai 2024"],
    ["Exported: 2024-01-31"],
    ["Till export (north)", "Page 1"],
    ["Report 7", ""],
    ["# made by a script"],
]
FOOTERS = [["Total: 300 baskets"], ["", "Source: till 4"], ["(120 rows)"], ["*** END ***"]]


def word(rng):
    return "".join(rng.choices(string.ascii_lowercase, k=rng.randint(3, 8)))


def stock(rng, spaces):
    """Distinct items in one of the styles that shops use."""
    styles = [
        lambda: word(rng),
        lambda: word(rng).title(),
        lambda: str(rng.randrange(1, 5000)),
        lambda: f"P{rng.randrange(10_000):04}",
    ]
    styles += [lambda: " ".join(word(rng) for _ in range(rng.randint(1, 3)))] * 2 * spaces
    style = rng.choice(styles)
    return list(dict.fromkeys(style() for _ in range(rng.choice([8, 15, 60, 400]))))


def some_baskets(rng, items, counts=(4, 12, 60, 400, 3000), one_size=None):
    weights = [1 / rank ** rng.choice([0, 1]) for rank in range(1, len(items) + 1)]
    order = rng.choice([list, sorted, lambda basket: sorted(basket, key=items.index)])
    baskets = []
    for _ in range(rng.choice(counts)):
        basket, size = {}, one_size or rng.randint(1, 6)
        while len(basket) < size:
            basket[rng.choices(items, weights)[0]] = True
        baskets.append(order(basket))
    return baskets


def save(folder, rng, rows, sep, above=(), below=()):
    text, end = io.StringIO(), rng.choice(["\n", "\r\n"])
    if len(sep) > 1 or sep == " ":
        text.writelines(sep.join(map(str, row)) + end for row in rows)
    else:
        quoting = rng.choice([csv.QUOTE_MINIMAL] * 3 + [csv.QUOTE_ALL])
        csv.writer(text, delimiter=sep, lineterminator=end, quoting=quoting).writerows(rows)
    data = "".join([*(x + end for x in above), text.getvalue(), *(x + end for x in below)]).encode()
    packed = rng.random() < 0.2
    path = folder / (("data.txt" if sep == " " else "data.csv") + ".gz" * packed)
    path.write_bytes(gzip.compress(data) if packed else data)
    return path


def padded(baskets, pad):
    width = max(map(len, baskets))
    return [basket + [pad] * (width - len(basket)) for basket in baskets]


def outcome(path, expected, **keywords):
    """`right`, or `refused` if one of the readings that are offered is right and all work."""
    try:
        with warnings.catch_warnings(action="ignore" if keywords else "error"):
            found = sets(ob.read_baskets(path, **keywords))
    except AmbiguousError as error:
        assert not keywords, f"{keywords} is refused again: {error}"
        results = [outcome(path, expected, **offered) for offered in error.readings.values()]
        assert "right" in results, f"no reading is right: {error}"
        return "refused"
    if Counter(frozenset(map(str, x)) for x in found) == Counter(map(frozenset, expected)):
        return "right"
    assert keywords, f"misread: {found[:3]} ... {found[-1:]}, not {expected[:3]}"
    return "wrong"


def clean_lines(folder, rng):
    sep = rng.choice([",", ",", ";", "\t", "|", " ", ", "])
    baskets = some_baskets(rng, stock(rng, sep != " "), one_size=rng.choice([None, None, 2, 3, 5]))
    rows = padded(baskets, "") if sep != " " and rng.random() < 0.3 else baskets
    return save(folder, rng, rows, sep), baskets


def untidy_lines(folder, rng):
    sep = rng.choice([",", ",", ";", "\t", "|", "::"])
    items = stock(rng, spaces=True)[:60]
    rows = baskets = some_baskets(rng, items, (60, 400, 3000))
    if rng.random() < 0.5:
        rows = padded(baskets, rng.choice(["", "", "NA", "nan", "0"]))
    lead = rng.choice([None, None, "T{}", "{}", "2024-01-{day:02}"])
    if lead:
        rows = [[lead.format(n, day=1 + n % 28), *row] for n, row in enumerate(rows, 1)]
    places = range(1, max(map(len, baskets)) + 1)
    if label := rng.choice([None, None, "Item {}", "Artikel_{}", "V{}"]):
        rows = [["Bon"] * bool(lead) + list(map(label.format, places)), *rows]
    above, below = (rng.choice([[], [], rng.choice(some)]) for some in (TITLES, FOOTERS))
    return save(folder, rng, rows, sep, above, below), baskets


def order_lines(folder, rng):
    baskets = some_baskets(rng, stock(rng, spaces=True)[:60], (12, 60, 400))
    key = rng.choice(["{}", "T{}", "INV-{:06}"])
    rows = [[key.format(10_001 + n), item] for n, basket in enumerate(baskets) for item in basket]
    if rng.random() < 0.5:
        rng.shuffle(rows)
    names = ["bon", "ware"]
    if rng.random() < 0.3 and not rows[0][1][-1].isdigit():
        rows, names = [row[::-1] for row in rows], names[::-1]
    if rng.random() < 0.5:
        rows, names = (
            [[*x, rng.randint(1, 5), rng.randint(1, 999) / 4] for x in rows],
            [*names, "n", "eur"],
        )
    above = rng.choice([[], [], rng.choice(TITLES)])
    header = [names] * bool(above or rng.random() < 0.5)
    return save(folder, rng, header + rows, rng.choice([",", ";", "\t", "::"]), above), baskets


def lists_in_cells(folder, rng):
    baskets = some_baskets(rng, stock(rng, spaces=True)[:15], (12, 60, 400))
    spell = rng.choice([",".join, ";".join, "|".join, ", ".join, str])
    rows = [["bon", "waren"], *([n, spell(basket)] for n, basket in enumerate(baskets, 1))]
    if rng.random() < 0.5:
        rows = [[*row, "tag" if row[0] == "bon" else "2024-01-31"] for row in rows]
    return save(folder, rng, rows, rng.choice(",\t")), baskets


def wide_table(folder, rng):
    items = [item for item in stock(rng, spaces=True) if not item.isdigit()][:15] or [*"abcdefgh"]
    baskets = some_baskets(rng, items, (12, 60, 400))
    yes, no = rng.choice([("1", "0"), ("WAHR", "FALSCH"), ("True", "False"), ("x", ""), (0, "0")])
    rows = [
        items,
        *([(yes or rng.randint(1, 9)) if x in b else no for x in items] for b in baskets),
    ]
    if rng.random() < 0.5:
        rows = [[word(rng) if n else "who", *row] for n, row in enumerate(rows)]
    return save(
        folder, rng, rows, rng.choice(",;\t"), rng.choice([[], rng.choice(TITLES)])
    ), baskets


def categorical_table(folder, rng):
    letters = [rng.sample("bcefgkpsw", rng.randint(2, 4)) for _ in range(rng.randint(3, 9))]
    rows = [list(map(rng.choice, letters)) for _ in range(rng.choice([30, 400]))]
    names = [word(rng) for _ in letters] if rng.random() < 0.5 else []
    labels = names or [f"column{n}" for n in range(1, len(letters) + 1)]
    baskets = [[f"{name}={cell}" for name, cell in zip(labels, row, strict=True)] for row in rows]
    return save(folder, rng, [names] * bool(names) + rows, rng.choice(",;\t")), baskets


def outcomes(make, judge, folder):
    found, faults = Counter(), []
    for seed in range(SEEDS):
        path, expected = make(folder, random.Random(seed))
        try:
            found[judge(path, expected)] += 1
        except (AssertionError, ob.OrebodyError, ob.OrebodyWarning) as error:
            faults.append(f"seed {seed}: {error}")
    assert not faults, f"{len(faults)} faults:\n" + "\n\n".join(faults[:6])
    print(make.__name__, dict(found))
    return found


def test_clean_baskets_are_read(tmp_path):
    assert outcomes(clean_lines, outcome, tmp_path)["refused"] == 0


@pytest.mark.parametrize(
    "make", [untidy_lines, order_lines, lists_in_cells, wide_table, categorical_table]
)
def test_other_files_are_read_rightly_or_refused_with_the_right_reading(tmp_path, make):
    assert outcomes(make, outcome, tmp_path).total() == SEEDS


def table(folder, rng, untidy):
    makers = [
        lambda: rng.randrange(1000),
        lambda: rng.randrange(4000) / 4 + 0.0625,
        lambda: word(rng),
        lambda: f"K{rng.randrange(100)}",
    ]
    columns = [makers[0], *rng.choices(makers, k=rng.randint(1, 5))]
    rows = [[make() for make in columns] for _ in range(rng.choice([3, 30, 400]))]
    places = range(len(columns))
    names = rng.choice([[word(rng) for _ in places], None, [str(2020 + n) for n in places]])
    names = [str(n) for n in places] if untidy and rng.random() < 0.2 else names
    sep = rng.choice([",", ",", "\t", "|", "::"])
    above, below = [], []
    if untidy:
        above = rng.choice([[], rng.choice(TITLES)])
        sums = [sum(x) if isinstance(x[0], int | float) else "" for x in zip(*rows, strict=True)]
        below = rng.choice([[], rng.choice(FOOTERS), [sep.join(map(str, sums))] * ("" in sums)])
    labels = names or [f"column{n + 1}" for n in places]
    expected = [dict(zip(labels, row, strict=True)) for row in rows]
    return save(folder, rng, [names] * bool(names) + rows, sep, above, below), expected


def table_outcome(path, expected):
    try:
        found = list(ob.read_table(path))
    except ob.InputError:
        return "refused"
    assert found == expected, f"misread: {found[:2]}, not {expected[:2]}"
    return "right"


def clean_table(folder, rng):
    return table(folder, rng, untidy=False)


def untidy_table(folder, rng):
    return table(folder, rng, untidy=True)


def test_clean_tables_are_read(tmp_path):
    assert outcomes(clean_table, table_outcome, tmp_path)["refused"] == 0


def test_untidy_tables_are_read_rightly_or_refused(tmp_path):
    assert outcomes(untidy_table, table_outcome, tmp_path)["right"] >= SEEDS // 5
