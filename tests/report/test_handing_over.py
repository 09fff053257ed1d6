"""What the commands add to workbooks and reports: their inputs, and a title."""

from pathlib import Path

import openpyxl
import pytest

from orebody.cli import app

ORDERS = "id,item,price\n" + "".join(f"{n},tea,2\n{n},jam,3\n" for n in range(40))
LINES = "orders.csv --basket id --item item"


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    Path("orders.csv").write_text(ORDERS)


@pytest.mark.parametrize(
    "commands",
    [
        [f"rules {LINES}"],
        [f"rules {LINES} -o saved.parquet", f"evaluate saved.parquet {LINES}"],
        ["subgroups orders.csv --target price"],
        ["kmeans orders.csv --columns price -k 2"],
        ["subgroups orders.csv --target price -o s.parquet", "evaluate s.parquet orders.csv"],
    ],
)
def test_title(commands, capfd):
    *earlier, last = (command.split() for command in commands)
    assert not any(map(app.run, earlier))
    assert app.run([*last, "--title", "Q3 <b>"]) and "Add --report" in capfd.readouterr().err
    assert not app.run([*last, "--title", "Q3 <b>", "--report", "page.html"])
    assert "<h1>Q3 &lt;b&gt;</h1>" in Path("page.html").read_text("utf-8")


def test_a_workbook_says_what_was_read():
    assert not app.run(
        [*f"itemsets {LINES} --min-count 2 -o sets.xlsx".split(), "--where", "id < 9"]
    )
    said = dict(openpyxl.load_workbook("sets.xlsx").worksheets[1].values)
    assert (said["Read"], said["Baskets mined"]) == ("orders.csv where id < 9", "9")
