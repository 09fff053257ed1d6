"""A column of ids is no coordinate unless it is named, and measurements are never taken for ids."""

import re
import shlex

import numpy as np
import pandas as pd
import pytest

import orebody as ob
from orebody.cli.app import run
from orebody.tables.ids import are_ids

IDS = {
    "consecutive": lambda random, n: 1 + np.arange(n),
    "even steps": lambda random, n: 5000 + 10 * np.arange(n),
    "rising": lambda random, n: random.integers(50, 150, n).cumsum(),
    "rows deleted": lambda random, n: random.choice(3 * n, n, replace=False),
    "two batches": lambda random, n: np.arange(n) + 10**6 * (np.arange(n) > n // 2),
    "a row twice": lambda random, n: np.arange(n).clip(1),
    "floats": lambda random, n: np.arange(n, dtype=float),
}
MEASUREMENTS = {
    "ages": lambda random, n: random.integers(18, 70, n),
    "incomes": lambda random, n: random.lognormal(10, 1, n).round(),
    "sorted": lambda random, n: np.sort(random.integers(10**7, size=n)),
    "as many values as rows": lambda random, n: random.integers(n, size=n),
    "seldom repeated": lambda random, n: random.integers(n * n // 30 + 1, size=n),
    "grid": lambda random, n: np.arange(n) % (n // 2),
    "even fractions": lambda random, n: np.linspace(0, 1, n),
    "constant": lambda random, n: np.ones(n),
}


def customers(column, rows=200):
    random = np.random.default_rng(rows)
    return {"n": column(random, rows), "age": random.integers(18, 70, rows)}


@pytest.mark.parametrize("shuffled", [False, True])
@pytest.mark.parametrize("rows", [200, 60_000])
@pytest.mark.parametrize("column", IDS.values(), ids=IDS)
def test_ids_are_refused(column, rows, shuffled):
    table = customers(column, rows)
    if shuffled:
        np.random.default_rng(0).shuffle(table["n"])
    with pytest.raises(ob.InputError, match=r"(?s)Column n looks like ids.*--columns age\n"):
        ob.kmeans(table, 2)


@pytest.mark.parametrize("column", MEASUREMENTS.values(), ids=MEASUREMENTS)
def test_measurements_are_not(column):
    random = np.random.default_rng(0)
    for rows in (12, 30, 200, 3000):
        assert not are_ids(np.column_stack([column(random, rows) for _ in range(300)])).any()
    assert ob.kmeans(customers(column, 60_000), 2, max_iter=0).columns == ["n", "age"]


@pytest.mark.parametrize("columns", ["n,age", ["age", "N"], [0, 1], "n..age", "n,a*"])
def test_a_named_id_is_a_coordinate(columns):
    assert "n" in ob.kmeans(customers(IDS["consecutive"]), 2, columns=columns).columns


@pytest.mark.parametrize(
    ("name", "values", "refused"),
    [
        ("CustomerID", [17850, 13047, 12583, 17850], True),
        ("store_id", np.arange(500) % 7, True),
        ("point", range(1, 9), True),
        ("paid", [17850, 13047, 12583, 17850], False),
        ("has_id", [0, 1, 1, 0], False),
        ("visits", [2, 1, 3, 4, 5, 6], False),
    ],
)
def test_a_name_or_a_count_gives_away_ids_that_values_do_not(name, values, refused):
    table = {
        name: list(values),
        **dict.fromkeys("xy", np.random.default_rng(0).random(len(values))),
    }
    if refused:
        with pytest.raises(ob.InputError, match=f"Column {name} looks like ids"):
            ob.kmeans(table, 1)
    else:
        assert ob.kmeans(table, 1).columns == [*table]
    assert (name in ob.kmeans(table, 1, columns="x").profile(table).columns) != refused


def test_advice_on_text_foresees_missing_numbers():
    with pytest.raises(ob.InputError, match=r"(?s)type:number.*skip.missing"):
        ob.kmeans({"name": ["a", "b", "c"], "age": [20, None, 60]}, 2)


def test_every_table_is_checked_but_no_array_or_lone_column():
    frame = pd.DataFrame(customers(IDS["consecutive"], rows=20))
    for points, columns in [(frame, None), (frame, "type:number"), (frame.to_dict("list"), "*")]:
        with pytest.raises(ob.InputError, match="Column n looks like ids"):
            ob.kmeans(points, 2, columns=columns, standardize=True)
    assert ob.kmeans(frame.to_numpy(), 2).k == ob.kmeans(frame[["n"]], 2).k == 2


@pytest.mark.parametrize("text", [{}, {"Gender": "f"}], ids=["numbers", "with text"])
@pytest.mark.parametrize("names", [["Income (k$)", "a, b", "it's"], [f"p{i}" for i in range(30)]])
def test_the_advice_works_as_printed(tmp_path, capfd, names, text):
    frame = pd.DataFrame(np.random.default_rng(0).random((200, len(names))), columns=names)
    frame.insert(2, "CustomerID", range(1, 201))
    frame.assign(**text).to_csv(path := tmp_path / "mall.csv", index=False)
    command = ["kmeans", str(path), "-k", "3", "-o", str(tmp_path / "centers.parquet")]
    assert run(command) == 1
    hints = re.findall(r": (--columns .*)", capfd.readouterr().err)
    for hint, expected in zip(hints, [names] if text else [names, [*frame]], strict=True):
        assert run([*command, *shlex.split(hint)]) == 0
        assert ob.load_clusters(tmp_path / "centers.parquet").columns == expected
