"""`--engine boinc` and `orebody boinc`, as typed."""

import shlex
import signal
import subprocess
import sys

import pytest

import orebody as ob
from orebody.cli.app import run
from tests.boinc import toy
from tests.boinc.client import until
from tests.boinc.double import KEY

ORDERS = "order,item,amount\n1,a,1\n1,b,1\n2,a,1\n2,b,1\n2,c,0\n3,a,1\n3,c,1\n4,b,1\n4,c,0\n"


@pytest.fixture
def remote(project, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "orders.csv").write_text(ORDERS)
    (tmp_path / "baskets.txt").write_text("a,b\na,b\na,c\nb\n")
    return ["--engine", "boinc", "--master", project.url, "--checkpoint", "job"]


def test_order_lines_are_filtered_on_the_submitter(project, remote, capfd):
    rules = ["rules", "orders.csv", "--basket", "order", "--item", "item", "--min-count", "2"]
    assert run([*rules, "--where", "amount > 0"]) == 0
    local = capfd.readouterr().out
    assert run([*rules, "--where", "amount > 0", *remote]) == 0
    assert capfd.readouterr().out == local and len(local.splitlines()) == 3
    assert project.batches[1].state == 4


def test_ctrl_c_leaves_the_batch_which_status_shows_and_cancel_aborts(project, remote, capfd):
    project.volunteer = lambda job: None
    words = [sys.executable, "-m", "orebody", "itemsets", "baskets.txt", "--min-count", "2"]
    submitter = subprocess.Popen([*words, *remote])
    until(lambda: project.calls.count("query_batch") > 1 or submitter.poll() is not None)
    submitter.send_signal(signal.SIGINT)
    assert (submitter.wait(60), project.batches[1].state) == (130, 1)
    assert "BOINC batch 1 goes on" in capfd.readouterr().err

    assert run(["status", "job"]) == 0
    status = capfd.readouterr().out
    assert "queued" in status and "batch 1" in status.lower() and KEY not in status
    assert "engine Boinc" in status and "Local" not in status

    assert run(["boinc", "cancel", "job", "--master", project.url]) == 0
    assert "Aborted batch 1." in capfd.readouterr().err
    assert project.batches[1].aborted
    assert run(["status", "job"]) == 0
    assert "(BOINC): interrupted" in capfd.readouterr().out


def test_the_printed_way_to_cancel_works_as_it_stands(boinc, project, said, tmp_path, monkeypatch):
    monkeypatch.delenv("OREBODY_BOINC_KEY")
    monkeypatch.chdir(tmp_path)
    (tmp_path / "my key").write_text(KEY)
    project.volunteer = lambda job: None
    with pytest.raises(ob.EngineError, match="stalled"):
        toy.run(boinc(checkpoint="my job", key_file="my key", timeout=0.05), [[1]])
    monkeypatch.chdir(tmp_path.parent)
    assert run(shlex.split(said[-1].partition("abort it: orebody")[2])) == 0
    assert project.batches[1].aborted


@pytest.mark.parametrize(
    ("words", "message"),
    [
        ("kmeans orders.csv -k 2 --columns amount --engine boinc", "BOINC cannot run k-means"),
        ("query orders.csv --where amount>0 --engine boinc", "BOINC cannot run table queries"),
        ("itemsets baskets.txt --engine boinc", "--master"),
        ("boinc kit .", "not empty"),
        ("boinc cancel typo --master http://127.0.0.1/", "not a checkpoint"),
    ],
)
def test_refusals_give_the_reason(remote, capfd, words, message):
    assert run(words.split()) in (1, 2)
    assert message in capfd.readouterr().err
