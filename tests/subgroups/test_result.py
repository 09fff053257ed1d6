"""Arguments, the result, saving, evaluating, the commands and the report."""

import csv
import io
import pickle
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

import orebody as ob
from orebody.cli.app import run
from tests.subgroups import oracle

PLANTED = ["plan = 'pro' and calls > 1", "region = 'n' and member = true"]


def churn(seed, second=True):
    frame = pd.DataFrame(oracle.mixed(4000, seed))
    risk = 0.1 + 0.6 * frame.eval("plan == 'pro' and calls > 1")
    risk += 0.3 * second * frame.eval("region == 'n' and member")
    return frame.assign(status=np.where(np.random.default_rng(9).random(4000) < risk, "left", "in"))


@pytest.fixture(scope="module")
def found():
    return ob.subgroups(churn(0), "status = 'left'")


def test_it_stays_subgroups_with_its_settings(found, tmp_path):
    assert found["condition"].to_pylist() == PLANTED
    assert found.schema.names == ["condition", "count", "support", "mean", "lift", "quality"]
    assert found.overall_mean == (churn(0).status == "left").mean()
    for result in (found.where("lift > 1").sort_by("mean").head(1), found.evaluate(churn(1))):
        result.write(tmp_path / "found.parquet")
        for copy in (ob.load(tmp_path / "found.parquet"), pickle.loads(pickle.dumps(result))):
            assert isinstance(copy, ob.Subgroups)
            assert (list(copy), repr(copy)) == (list(result), repr(result))
            assert (copy.settings, copy.n_rows) == (found.settings, 4000)


def test_evaluate(found):
    later = churn(1, second=False)
    left = later.status == "left"
    first, second = found.evaluate(churn(2)).evaluate(later)
    rows = later.eval("plan == 'pro' and calls > 1")
    assert (first["new_count"], first["new_mean"]) == (rows.sum(), left[rows].mean())
    assert first["new_quality"] == pytest.approx(
        rows.mean() ** 0.5 * (left[rows].mean() - left.mean())
    )
    assert (first["holds"], second["holds"], first["mean"]) == (
        True,
        False,
        found["mean"][0].as_py(),
    )
    assert found.evaluate(later, min_count=999)["holds"].to_pylist() == [False, False]
    absent, _ = found.evaluate(later[later.plan != "pro"])
    assert [absent[name] for name in ("new_count", "new_mean", "holds")] == [0, None, False]
    assert not len(found.head(0).evaluate(later))
    with pytest.raises(ob.UsageError, match="no column 'calls'"):
        found.evaluate(later.drop(columns="calls"))


def test_columns_that_the_target_reads_give_no_conditions():
    def used(target, **options):
        found = ob.subgroups(churn(0), target, prune=False, max_size=1, top=999, **options)
        return {text.split()[0] for text in found["condition"].to_pylist()}

    assert used("AGE * balance", columns="type:number") == {"calls", "tenure"}
    assert used("row_sum('age..tenure')", columns=["region..calls"]) == {"region"}


def test_rows_with_no_target_are_left_out():
    table = {"k": list("aabbc"), "lists": [[1]] * 5, "y": [1.0, None, 3.0, float("nan"), None]}
    with pytest.warns(ob.OrebodyWarning, match="Left out 3 rows"):
        found = ob.subgroups(table, "y", prune=False, engine=ob.Local(partitions=5))
    assert [(row["condition"], row["count"]) for row in found] == [("k = 'b'", 1), ("k = 'a'", 1)]


def test_a_constant_target():
    with pytest.warns(ob.OrebodyWarning, match="same in every row"):
        assert not len(ob.subgroups(churn(0), "status = 'Left'"))


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"target": "k"}, "true or false, or a number, not k .text.*\n.*k = 'VALUE'"),
        ({"target": "why"}, "no column 'why'"),
        ({"target": "y * 1e999"}, "infinite in 2 rows"),
        ({"target": "y * 1e305"}, "over 1e300"),
        ({"target": "y / 0"}, "missing in every row"),
        ({"columns": "y"}, "No column is left"),
        ({"columns": "lists"}, "Conditions need a column"),
        ({"table": ob.Table({"k": ["a"], "y": [1]}).limit(0)}, "no rows"),
        ({"size_weight": 2}, "from 0 to 1"),
        ({"bins": 1}, "at least 2"),
        ({"top": 0}, "--top"),
    ],
)
def test_refusals(options, message):
    given = {"table": {"k": ["a", "b"], "lists": [[1], [2]], "y": [1, 2]}, "target": "y"}
    with pytest.raises(ob.OrebodyError, match=message):
        ob.subgroups(**given | options)


def test_commands(tmp_path, monkeypatch, capfd):
    monkeypatch.chdir(tmp_path)
    churn(0).to_csv("first.csv", index=False)
    churn(1, second=False).to_csv("later.csv", index=False)

    def command(*words, status=0):
        assert run(list(words)) == status
        out, err = capfd.readouterr()
        return list(csv.DictReader(io.StringIO(out))), err

    search = ["subgroups", "first.csv", "--target", "status = 'left'"]
    rows, messages = command(*search)
    assert [row["condition"] for row in rows] == PLANTED
    assert "of 4,000 rows" in messages
    options = "--no-prune --lowest --top 3 --max-size 1 --columns age,calls --where member"
    rows, _ = command(*search, *options.split())
    assert (len(rows), rows[0]["condition"]) == (3, "calls <= 1")
    command(*search, "-o", "found.parquet", "--report", "found.html")
    assert "plan = &#39;pro&#39;" in Path("found.html").read_text()
    check = ["evaluate", "found.parquet", "later.csv"]
    assert [row["holds"].lower() for row in command(*check)[0]] == ["true", "false"]
    assert [row["condition"] for row in command(*check, "--holding")[0]] == PLANTED[:1]
    assert "--customer" in command(*check, "--customer", "age", status=2)[1]


@pytest.mark.browser
def test_report(tmp_path):
    from tests.report.browser import opened

    def table(seed, second):
        return churn(seed, second).replace({"plan": {"pro": "<img src=x>" + "o" * 80}})

    found = ob.subgroups(table(0, True), "status = 'left'").evaluate(table(1, False))
    ob.subgroups_report(found, tmp_path / "page.html")
    with opened(tmp_path / "page.html") as page:
        whole, first, second = page.locator(".subgroup").all()
        assert found["condition"][0].as_py() in first.inner_text()
        assert ["does not hold" in line.inner_text() for line in (first, second)] == [False, True]
        widths = [line.locator("i").first.bounding_box()["width"] for line in (first, whole)]
        assert widths[0] / widths[1] == pytest.approx(found["lift"][0].as_py(), 0.02)
        page.set_viewport_size({"width": 380, "height": 800})
        assert page.evaluate("document.documentElement.scrollWidth") <= 380
    ob.subgroups_report(found.head(0), tmp_path / "none.html")
    assert "No subgroups" in (tmp_path / "none.html").read_text()
