"""The commands, called in this process."""

import csv
import io

import pytest

from orebody.cli import app

KEYS = "--sequence who --time date(at) --item sku"
ORDERS = """who,at,sku,name
ann,2024-01-01 09:00,7,Tea
ann,2024-01-03 10:00,8,Pot
bob,2024-01-09 12:00,8,Pot
bob,2024-01-05 08:00,7,Tea
cy,2024-01-05 08:00,7,Tea
"""


@pytest.fixture
def call(capfd, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "orders.csv").write_text(ORDERS)
    (tmp_path / "dates.csv").write_text("who,at,sku\n1,01/02/2024,7\n1,03/02/2024,8\n")
    (tmp_path / "spmf.txt").write_text("1 -1 2 -1 -2\n")

    def call(command):
        status, (out, err) = app.run(command.split()), capfd.readouterr()
        return err if status else list(csv.DictReader(io.StringIO(out)))

    return call


def test_sequences(call):
    rows = call(f"sequences orders.csv {KEYS} --min-size 2 --max-gap 3d --item-name name")
    assert [(row["sequence"], row["count"]) for row in rows] == [('[["Tea"],["Pot"]]', "1")]
    rows = call("sequences orders.csv --sequence who --item sku --min-size 2")
    assert {row["sequence"] for row in rows} == {"[[7],[8]]", "[[8],[7]]"}


def test_rules_are_saved_evaluated_and_recommend(call):
    assert call(f"rules orders.csv {KEYS} --min-count 2 --item-name name -o next.parquet") == []
    (rule,) = call(f"evaluate next.parquet orders.csv {KEYS} --where who<>'bob'")
    assert (rule["median_wait"], rule["new_median_wait"], rule["new_confidence"]) == (
        "3.0",
        "2.0",
        "0.5",
    )
    (advice,) = call(f"recommend next.parquet orders.csv {KEYS}")
    assert (advice["sequence"], advice["item_name"], advice["median_wait"]) == ("cy", "Pot", "3.0")
    assert [rule["antecedent"] for rule in call("rules spmf.txt --sequential")] == ["[[1]]"]
    assert "not for sequential rules" in call(
        f"recommend next.parquet orders.csv {KEYS} --fill popular"
    )


@pytest.mark.parametrize(
    ("command", "message"),
    [
        ("sequences orders.csv", "--sequence, --time and --item"),
        ("sequences orders.csv --time at --item sku", "both --sequence and --item"),
        ("sequences dates.csv --sequence who --time at --item sku", "--type 'at=date:%d/%m/%Y'"),
        (f"rules orders.csv {KEYS} --basket who", "--basket is for baskets"),
        (f"rules orders.csv {KEYS} --max-basket-size 3", "--max-basket-size is for baskets"),
        ("itemsets spmf.txt", "orebody sequences"),
    ],
)
def test_refusals(call, command, message):
    assert message in call(command)
