"""`orebody kmeans`, and its pictures."""

import csv
import io
import subprocess
import sys
from pathlib import Path
from xml.etree import ElementTree

import numpy as np
import pytest

import orebody as ob
from orebody.cli.app import run
from tests.clusters import oracle

EXAMPLE = Path(__file__).parents[2] / "examples" / "kmeans_tutorial.py"


@pytest.fixture
def command(tmp_path, monkeypatch, capfd):
    """Runs `orebody kmeans` in a folder of small files; gives its status, rows and messages."""
    monkeypatch.chdir(tmp_path)
    Path("xy.txt").write_text("0 0\n0 1\n10 10\n10 11\n")
    Path("word.csv").write_text("age,spend\n20,1\n22,3\nold,90\n62,92\n")
    Path("people.csv").write_text("id,age,spend\n007,20,1\n=A1,22,3\nc,60,90\nd,?,95\ne,62,92\n")

    def call(line):
        status = run(["kmeans", *line.split()])
        out, err = capfd.readouterr()
        return status, list(csv.reader(io.StringIO(out))), err

    return call


def test_x_y_lines(command):
    status, rows, messages = command("xy.txt -k 2")
    assert (status, rows[0]) == (0, ["cluster", "size", "column1", "column2"])
    assert sorted([float(cell) for cell in row[1:]] for row in rows[1:]) == [
        [2, 0, 0.5],
        [2, 10, 10.5],
    ]
    assert "2 clusters of 4 points, cost 1, converged" in messages


def test_written_centers_are_a_start(command):
    _, rows, _ = command("xy.txt -k 2")
    command("xy.txt -k 2 -o centers.csv")
    assert command("xy.txt --init centers.csv --max-iter 0")[1] == rows
    Path("start.txt").write_text("9 9\n1 1\n")
    assert float(command("xy.txt -k 2 --init start.txt --tol 0")[1][1][2]) == 10


def test_labels_and_a_saved_model(command):
    reading = "people.csv --missing ? --skip-missing"
    status, _, messages = command(
        f"{reading} -k 2 --columns age,spend --standardize --labels out.csv --save-model m.json"
    )
    assert status == 0
    assert "Left out 1 row" in messages
    rows = list(csv.reader(Path("out.csv").read_text().splitlines()))
    young, old = rows[1][3], rows[3][3]
    assert [row[0] for row in rows] == ["id", "007", "'=A1", "c", "d", "e"]
    assert [row[3] for row in rows] == ["cluster", young, young, old, "", old]
    assert young != old
    assert command(f"{reading} --model m.json")[1] == rows


def test_a_range_prints_scores_and_writes_the_suggested_centers(command):
    status, rows, messages = command("xy.txt -k 1..3 -o centers.csv")
    assert (status, [row[0] for row in rows]) == (0, ["k", "1", "2", "3"])
    assert "Suggested k: 2" in messages
    assert len(Path("centers.csv").read_text().splitlines()) == 3


@pytest.mark.parametrize(
    ("line", "status", "message"),
    [
        ("xy.txt", 2, "how many clusters"),
        ("xy.txt -k 0", 2, "at least 1"),
        ("xy.txt -k -3", 2, "at least 1"),
        ("xy.txt -k 5", 2, "only 4 points"),
        ("xy.txt -k 2 --init xy.txt", 2, "4 centers of 2 columns"),
        ("xy.txt -k 2 --plot out.gif", 2, ".svg or .png"),
        ("xy.txt -k 2 --labels xy.txt", 2, "also an input"),
        ("xy.txt -k 2 --model m.json", 2, "already made"),
        ("xy.txt --model m.json", 1, "Cannot read m.json"),
        ("people.csv -k 2", 1, "id (text)"),
        ("people.csv -k 2 --columns age", 1, "Row 4 (index 3), column age, is missing"),
        ("word.csv -k 2", 1, "In row 3, age is 'old'"),
        ("people.csv -k 2 --columns age --missing ?", 1, "Row 4"),
    ],
)
def test_refusals(command, line, status, message):
    found, rows, messages = command(line)
    assert (found, rows) == (status, [])
    assert message in messages


def _texts(path):
    return " ".join(ElementTree.parse(path).getroot().itertext())


def test_a_plot_says_what_it_leaves_out(tmp_path):
    ob.plot_clusters(ob.kmeans(oracle.blobs(9000, 5, 3), 3), tmp_path / "wide.svg")
    assert "5 columns, projected" in _texts(tmp_path / "wide.svg")
    assert "A sample of" in _texts(tmp_path / "wide.svg")
    ob.plot_clusters(ob.kmeans({"<b>a</b>": [1, 2, 9]}, 2), tmp_path / "line.svg")
    assert "<b>a</b>" in _texts(tmp_path / "line.svg")
    assert "sample" not in _texts(tmp_path / "line.svg")


def test_a_png_of_one_point(tmp_path):
    ob.plot_clusters(ob.kmeans(np.ones((1, 3)), 1), tmp_path / "one.png")
    assert (tmp_path / "one.png").read_bytes().startswith(b"\x89PNG")


@pytest.mark.parametrize("flags", [[], pytest.param(["--spark"], marks=pytest.mark.spark)])
def test_the_tutorial(tmp_path, flags):
    shown = subprocess.check_output([sys.executable, EXAMPLE, *flags], cwd=tmp_path, text=True)
    assert "10 clusters of 100 points" in shown
    assert "10 clusters of 100 points" in _texts(tmp_path / "kmeans.svg")


@pytest.mark.parametrize(
    "options", ["", "--labels out.csv", "--columns type:number", "--weights w"]
)
def test_a_number_spelled_two_ways(command, options):
    Path("twins.csv").write_text("a,w\n5.1,1.1\n5.10,1.10\n7,1.1\n")
    status, rows, _ = command(f"twins.csv -k 2 {options}")
    assert (status, sorted(float(row[2]) for row in rows[1:])) == (0, [pytest.approx(5.1), 7])


@pytest.mark.parametrize(
    "options", ["--labels - -o -", "--labels - --profile -", "--save-model -", "--report -"]
)
def test_standard_output_takes_one_table_and_nothing_else(command, options):
    status, rows, messages = command(f"xy.txt -k 2 {options}")
    assert (status, rows) == (2, []) and "standard output" in messages
    assert not Path("-").exists()


def test_a_models_profile_is_not_followed_by_labels(command):
    command("xy.txt -k 2 --save-model model.json")
    status, rows, _ = command("xy.txt --model model.json --profile -")
    assert (status, [row[0] for row in rows]) == (0, ["cluster", "0", "1"])


def test_a_report_is_not_named_as_xhtml(command):
    status, _, messages = command("xy.txt -k 2 --report page.xhtml")
    assert status == 2 and "End its name with .html" in messages
