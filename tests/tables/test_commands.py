import os
import subprocess
import sys
from pathlib import Path

import pytest

import orebody as ob
from tests.tables.common import MANY, close, command, rows, saved

EXAMPLES = Path(__file__).parents[2] / "examples"
STAFF = "Name,Dept,Salary\nAnn,a,300\nBo,b,500\nCy,a,700\nDi,c,900\nEd,b,\nFay,b,400\nGus,c,50\n"


def test_query_applies_its_options_in_order(tmp_path, capsys):
    status, out, err = command(
        capsys, "query", saved(tmp_path, STAFF),
        "--limit", 2, "--sort-by", "total desc,dept", "--select", "dept,total,salary_max",
        "--having", "count(*) < 2", "--agg", "total=sum(pay)", "--agg", "max(Salary)",
        "--group-by", "dept", "--rows", "0,1:4", "--where", "pay > 600", "--with", "pay=Salary * 2",
    )  # fmt: skip
    assert (status, out) == (0, "Dept,total,Salary_max\nc,1800,900\na,1400,700\n")
    assert "3 columns, separated by commas, with a header" in err


def test_query_joins(tmp_path, capsys):
    staff, floors = saved(tmp_path, STAFF), saved(tmp_path, "code;floor\nb;02\n", "floors.csv")
    joining = ["--join", floors, "--on", "dept=code", "--type", "floor=integer"]
    assert (
        command(capsys, "query", staff, *joining, "--how", "left", "--group-by", "floor")[1]
        == "floor,count\n2,3\n,4\n"
    )
    bands = saved(tmp_path, "salary,band\n0,low\n500,high\n", "bands.csv")
    joining = ["--join", bands, "--on", "salary", "--how", "asof"]
    assert (
        command(capsys, "query", staff, *joining, "--rows", ":2", "--select", "band")[1]
        == "band\nlow\nhigh\n"
    )


def test_describe(tmp_path, capsys):
    status, out, err = command(
        capsys, "describe", saved(tmp_path, "n,d\n1,\n2,2024-01-31\n3,\n"), "--partitions", 3
    )
    assert out.splitlines() == [
        "column,type,valid,missing,min,max,mean,std",
        "n,integer,3,0,1,3,2.0,1.0",
        "d,date,1,2,2024-01-31,2024-01-31,,",
    ]
    assert status == 0 and "2 columns of 3 rows" in err


def test_skip_missing(tmp_path, capsys):
    _, out, err = command(
        capsys, "query", saved(tmp_path, STAFF), "--skip-missing", "--agg", "count(*)"
    )
    assert out == "count\n6\n" and "Skipped 1 row" in err


def test_a_late_fault_leaves_nothing_in_the_pipe(tmp_path, capsys):
    path = saved(tmp_path, "a,b\n" + "1,2\n" * MANY + "3\n")
    status, out, err = command(capsys, "query", path, "--partitions", 9)
    assert (status, out) == (1, "") and f"line {MANY + 2:,}" in err


@pytest.mark.parametrize(
    "arguments", [["--where", "slary > 1"], ["--on", "dept"], ["--type", "x=text"]]
)
def test_a_wrong_call(tmp_path, capsys, arguments):
    assert command(capsys, "query", saved(tmp_path, STAFF), *arguments)[:2] == (2, "")


def test_a_query_loads_neither_numba_nor_pandas(tmp_path):
    arguments = [
        "query",
        saved(tmp_path, STAFF),
        "--where",
        "salary > 1",
        "--group-by",
        "dept",
        "--agg",
        "sum(salary)",
    ]
    done = subprocess.run(
        [sys.executable, "-X", "importtime", "-m", "orebody", *arguments],
        capture_output=True,
        text=True,
        check=True,
    )
    assert {line.split("|")[-1].strip() for line in done.stderr.splitlines()} & {
        "duckdb",
        "numba",
        "pandas",
    } == {"duckdb"}


def example(name, *arguments):
    return subprocess.run(
        [sys.executable, EXAMPLES / name, *arguments], capture_output=True, text=True, check=True
    ).stdout


def test_the_employees_example():
    assert example("employees.py").split()[-8:] == [
        "10",
        "2530",
        "820.0",
        "3",
        "20",
        "1615",
        "807.5",
        "2",
    ]


def test_ad_totals(data, capsys):
    path = data / "tables/ad.data.gz"
    assert example("ad_totals.py", path) == "ad. 162549.9005\nnonad. 410103.5150\n"
    total = "total=sum(row_sum('type:number'))"
    out = command(
        capsys, "query", path, "--missing", "?", "--group-by", "column1559", "--agg", total
    )[1]
    assert [float(line.split(",")[1]) for line in out.splitlines()[1:]] == close(
        [162549.9005, 410103.515]
    )


def test_salaries(data):
    table = (
        ob.read_table(data / "tables/salaries.txt")
        .group_by("age")
        .agg("sum(salary)", "std(salary)")
    )
    assert rows(table) == close(
        [(18, 570, 120.2081528), (25, 4000, 2121.32034356), (31, 200, None)]
    )


def test_rules_from_order_lines(data, capsys):
    lines = ["--basket", "InvoiceNo", "--item", "StockCode", "--where", "Quantity > 0"]
    status, out, _ = command(
        capsys, "rules", data / "baskets/online-retail/*.csv.gz", *lines, "--min-support", "1%"
    )
    assert (status, len(out.splitlines()) - 1) == (0, 825)


SPILLING = """
import resource, signal, sys
import orebody as ob

if sys.argv[1] == "full":
    signal.signal(signal.SIGXFSZ, signal.SIG_IGN)
    resource.setrlimit(resource.RLIMIT_FSIZE, (1 << 20, 1 << 20))
columns = lambda n, rng: {name: rng.random(len(n)) for name in "abcd"}
table = ob.generate(4_000_000, columns, engine=ob.Local(memory="400MB")).sort_by("a")
try:
    print(table.write(sys.argv[2]))
except ob.TooLargeError as error:
    print(error)
"""


@pytest.mark.parametrize(("disk", "expected"), [("roomy", "4000000"), ("full", "The disk is full")])
def test_spill_files_are_removed(tmp_path, disk, expected):
    (temporary := tmp_path / "tmp").mkdir()
    out = saved(tmp_path, "earlier", "out.parquet")
    environment = {**os.environ, "TMPDIR": str(temporary)}
    done = subprocess.run(
        [sys.executable, "-c", SPILLING, disk, out],
        capture_output=True,
        text=True,
        env=environment,
        cwd=temporary,
    )
    assert done.stdout.startswith(expected), done.stderr
    assert not list(temporary.iterdir())
    assert (out.stat().st_size == len("earlier")) == (disk == "full")
