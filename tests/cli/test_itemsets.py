"""The command, called in this process."""

import csv
import io
import json

import pytest

from orebody.cli import app, console


@pytest.fixture
def call(capfd, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "shop.csv").write_text("a,b\na,c\na,b\n")

    def call(*arguments):
        status = app.run(["itemsets", *arguments])
        return status, *capfd.readouterr()

    return call


def counts(text):
    return {
        "".join(json.loads(row["items"])): int(row["count"])
        for row in csv.DictReader(io.StringIO(text))
    }


def test_a_pipe_gets_csv_and_messages_go_to_standard_error(call):
    status, out, err = call("shop.csv", "--min-count", "1")
    assert (status, counts(out)) == (0, {"a": 3, "b": 2, "c": 1, "ab": 2, "ac": 1})
    assert "shop.csv: a basket a line, items separated by commas" in err
    for part in ("5 itemsets in", "plan ", "peak memory", "0 bytes spilled"):
        assert part in err.splitlines()[-1]


@pytest.mark.parametrize(
    ("options", "expected"),
    [
        ("--min-support 50%", {"a", "b", "ab"}),
        ("--min-support 2/3 --min-size 2", {"ab"}),
        ("--top 1", {"a"}),
        ("--min-count 1 --kind closed", {"a", "ab", "ac"}),
        ("--min-count 1 --max-size 1 --without-item a --without-item -x", {"b", "c"}),
        (
            "--min-count 1 --with-item c --algorithm son --partitions 2 --threads 2 --memory 1GB",
            {"c", "ac"},
        ),
        ("--min-count 1 --missing a --missing c --sep , --no-header -o -", {"b"}),
    ],
)
def test_options(call, options, expected):
    status, out, _ = call("shop.csv", *options.split())
    assert (status, set(counts(out))) == (0, expected)


def test_quiet_keeps_only_warnings(call, tmp_path):
    call("shop.csv")
    assert call("shop.csv", "--quiet", "--min-count", "3", "-o", "out.txt") == (0, "", "")
    assert (tmp_path / "out.txt").read_text() == "a\n"
    (tmp_path / "case.csv").write_text("Tea,tea\n")
    assert "--ignore-case" in call("case.csv", "--quiet")[2]


def test_an_empty_answer_is_a_success(call, tmp_path):
    (tmp_path / "two.csv").write_text("a\nb\n")
    status, out, err = call("two.csv", "--min-support", "0.9")
    assert (status, out) == (0, "items,count,support\n")
    assert "0.5" in err


def test_order_lines(call, tmp_path):
    (tmp_path / "orders.csv").write_text(
        "order,item,n\n1,a,1\n1,,1\n2,a,1\n2,,1\n3,b,1\n3,z,1\n4,a,0\n5,a,9\n"
    )
    where = ["--where", "n > 0 or n < -1", "--where", "n < 9"]
    status, out, err = call(
        "orders.csv", "--basket", "order", "--item", "item", *where, "--min-count", "1"
    )
    assert (status, counts(out)) == (0, {"a": 2, "b": 1, "z": 1, "bz": 1})
    assert "3 baskets" in err
    status, out, err = call("orders.csv")
    assert (status, out) == (1, "")
    assert "order, item, n" in err


@pytest.mark.parametrize(
    ("arguments", "status", "message"),
    [
        ("", 2, "INPUT"),
        ("shop.csv --min-suport 1%", 2, "--min-support"),
        ("shop.csv --min-support 5", 2, "5%"),
        ("shop.csv --min-support -1", 2, "above 0"),
        ("shop.csv --kind some", 2, "closed"),
        ("shop.csv --threads 0", 2, "at least 1"),
        ("shop.csv --memory lots", 2, "2GB"),
        ("shop.csv --master local", 2, "--engine"),
        ("shop.csv --encoding nope", 2, "cp1252"),
        ('shop.csv --sep "', 2, "cannot separate"),
        ("shop.csv --type zip", 2, "COLUMN=TYPE"),
        ("shop.csv -o out.doc", 2, ".parquet"),
        ("shop.csv -o shop.csv", 2, "also an input"),
        (". -o ./shop.csv", 2, "also an input"),
        ("shop.csv --log shop.csv", 2, "also an input"),
        ("shop.csv -o out.csv --log out.csv", 2, "same name"),
        ("shop.csv -o no/out.csv", 1, "Create its folder"),
        ("nothing.csv", 1, "does not exist"),
    ],
)
def test_refusals(call, tmp_path, arguments, status, message):
    found, out, err = call(*arguments.split())
    assert (found, out) == (status, "")
    assert message in err[err.index("Error: ") :]
    assert [(path.name, path.read_text()) for path in tmp_path.iterdir()] == [
        ("shop.csv", "a,b\na,c\na,b\n")
    ]


def test_a_fault_of_ours_shows_no_traceback_unless_asked(call, monkeypatch):
    monkeypatch.setattr(console, "_peak_memory", lambda: 1 / 0)
    monkeypatch.delenv("OREBODY_DEBUG", raising=False)
    status, _, err = call("shop.csv")
    assert status == 1
    assert "Unexpected ZeroDivisionError" in err
    monkeypatch.setenv("OREBODY_DEBUG", "1")
    with pytest.raises(ZeroDivisionError):
        call("shop.csv")


def test_a_checkpoint_notices_a_changed_reading_option(call):
    assert call("shop.csv", "--checkpoint", "job")[0] == 0
    assert call("shop.csv", "--checkpoint", "job")[0] == 0
    assert call("shop.csv", "--checkpoint", "job", "--sep", ";")[0] == 1
