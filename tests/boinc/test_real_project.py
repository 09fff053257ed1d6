"""Opt-in: a real BOINC project on loopback, with the kit installed. See docs/boinc.md.

The tests make accounts there, and start a real client for each.
"""

import contextlib
import os
import secrets
import shutil
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor

import httpx
import numpy as np
import pytest

import orebody as ob
from orebody.engines.boinc import account
from orebody.engines.boinc.ledger import read_stages
from orebody.engines.boinc.transport import Transport, element, value, values
from tests.boinc import toy
from tests.boinc.client import Client, until

URL = os.environ.get("OREBODY_BOINC_URL")
pytestmark = pytest.mark.skipif(not URL, reason="set OREBODY_BOINC_URL to a test project's URL")

CASES = [("baskets/groceries.csv", 28, 2475), ("fimi/retail.dat.gz", 44, 19836)]
LIAR = """#!/bin/sh
cat "$(sed 's/<[^>]*>//g' partition_0)" > "$(sed 's/<[^>]*>//g' output)"
echo 0 > boinc_finish_called
"""
LIARS_APP = """<app_info>
<app><name>orebody</name></app>
<file_info><name>liar</name><executable/></file_info>
<app_version><app_name>orebody</app_name><version_num>100</version_num>
<api_version>7.20.5</api_version>
<file_ref><file_name>liar</file_name><main_program/></file_ref></app_version>
</app_info>
"""


@pytest.fixture(scope="module")
def url():
    assert account.is_loopback(URL), "these tests are for a project of your own, on loopback"
    return account.project_url(URL)


def volunteer(folder, url, own_app=None):
    name = secrets.token_hex(6)
    query = {"email_addr": f"{name}@example.org", "passwd_hash": secrets.token_hex(16)}
    reply = httpx.get(
        f"{url}create_account.php", params={**query, "user_name": name}, trust_env=False
    )
    key = value("authenticator", reply.text)
    assert key, reply.text
    return Client(folder / name, url, key, own_app)


@pytest.fixture(scope="module")
def volunteers(url, tmp_path_factory):
    folder = tmp_path_factory.mktemp("volunteers")
    clients = [volunteer(folder, url) for _ in range(2)]
    yield clients
    for client in clients:
        client.close()
    shutil.rmtree(folder)


def ask(url, operation, body=""):
    transport = Transport(url, account.read_key(None))
    try:
        return transport.call("submit_rpc_handler.php", operation, body)
    finally:
        transport.close()


def jobs(url, batch):
    reply = ask(url, "query_batch", element("batch_id", batch))
    return [value("id", job) for job in values("job", reply)]


def replica_states(url, batch):
    replies = (ask(url, "query_job", element("job_id", job)) for job in jobs(url, batch))
    return {state for reply in replies for state in values("state", reply)}


def command(path, count, algorithm, *more):
    program = [sys.executable, "-m", "orebody", "itemsets"]
    return [*program, path, "--min-count", str(count), "--algorithm", algorithm, *more]


def remote(url, checkpoint):
    return ["--engine", "boinc", "--master", url, "--checkpoint", checkpoint, "--partitions", "4"]


def rows(words):
    return sorted(subprocess.run(words, check=True, stdout=subprocess.PIPE).stdout.splitlines()[1:])


def check(url, data, checkpoint, case, algorithm):
    path, count, itemsets = case
    found = rows(command(data / path, count, algorithm, *remote(url, checkpoint)))
    assert len(found) == itemsets
    assert found == rows(command(data / path, count, "auto"))
    stages = read_stages(checkpoint)
    assert stages
    for stage in stages:
        (batch,) = stage.batches
        assert len(jobs(url, batch)) == len(stage.units) > 1
        assert value("state", ask(url, "query_batch", element("batch_id", batch))) == "4"


def test_a_thousand_units_go_in_one_batch_which_cancelling_aborts(url, tmp_path):
    """First, while no volunteer is attached. One of the units takes several files."""
    large = np.random.default_rng(0).integers(0, 1 << 40, 1_200_000)
    engine = ob.Boinc(url, tmp_path, timeout=1)
    with pytest.raises(ob.EngineError, match="1,000 units queued"):
        toy.run(engine, [large, *([n] for n in range(999))])
    (batch,) = read_stages(tmp_path)[0].batches
    assert len(jobs(url, batch)) == 1000
    assert engine.cancel() == [batch]
    reply = ask(url, "query_batch", element("batch_id", batch) + element("get_job_details", 1))
    assert values("error", reply) == ["cancelled"] * 1000


@pytest.mark.parametrize("algorithm", ["son", "eclat"])
@pytest.mark.parametrize("case", CASES, ids=["groceries", "retail"])
def test_two_volunteers_give_the_local_rows(volunteers, url, data, tmp_path, case, algorithm):
    check(url, data, tmp_path, case, algorithm)


@pytest.mark.parametrize("algorithm", ["son", "eclat"])
@pytest.mark.parametrize("case", CASES, ids=["groceries", "retail"])
def test_a_killed_submitter_sends_nothing_twice(volunteers, url, data, tmp_path, case, algorithm):
    def sent():
        return [u for stage in read_stages(tmp_path) for u in stage.units if u.state != "waiting"]

    before = len(values("batch", ask(url, "query_batches")))
    words = command(data / case[0], case[1], algorithm, *remote(url, tmp_path))
    with subprocess.Popen(words, stdout=subprocess.DEVNULL) as submitter:
        until(lambda: any(unit.state == "running" for unit in sent()), 600)
        submitter.kill()
    assert submitter.returncode == -9
    check(url, data, tmp_path, case, algorithm)
    assert len(values("batch", ask(url, "query_batches"))) == before


@pytest.mark.parametrize("algorithm", ["son", "eclat"])
@pytest.mark.parametrize("case", CASES, ids=["groceries", "retail"])
def test_a_third_volunteers_wrong_bytes_are_outvoted(
    volunteers, url, data, tmp_path, case, algorithm
):
    liar = volunteer(tmp_path, url, {"liar": LIAR, "app_info.xml": LIARS_APP})
    with contextlib.closing(liar), ThreadPoolExecutor() as pool:
        # One volunteer stands back, or the two could take every replica.
        volunteers[0].command("--project", url, "nomorework")
        checked = pool.submit(check, url, data, tmp_path / "job", case, algorithm)
        try:
            until(lambda: checked.done() or "Starting task" in liar.log(), 600)
        finally:
            volunteers[0].command("--project", url, "allowmorework")
        checked.result()
    first_batch = read_stages(tmp_path / "job")[0].batches[0]
    assert "Completed, marked as invalid" in replica_states(url, first_batch)


def test_a_unit_of_several_files_gives_the_local_rows(volunteers, url, data):
    baskets = ob.read_baskets(data / "fimi/T10I4D100K.dat.gz")
    found = ob.frequent_itemsets(baskets, min_count=100, algorithm="son", engine=ob.Boinc(url))
    assert len(found) > 1000
    assert (
        found.to_arrow() == ob.frequent_itemsets(baskets, min_count=100, algorithm="son").to_arrow()
    )


def test_cancelling_ends_the_work_that_volunteers_are_doing(volunteers, url, tmp_path):
    # Some 10^12 itemsets are frequent here, and the search must visit them all to learn that none
    # has 40 items. So it neither ends nor is refused for the size of its answer.
    baskets = np.random.default_rng(0).random((2000, 300)) < 0.5
    lines = (" ".join(map(str, np.flatnonzero(basket))) + "\n" for basket in baskets)
    (tmp_path / "noise.dat").write_text("".join(lines))
    endless = command(tmp_path / "noise.dat", 20, "eclat", "--min-size", "40")
    with subprocess.Popen([*endless, *remote(url, tmp_path / "job")]) as submitter:
        workers = [until(client.computing, 600) for client in volunteers]
        until(lambda: all(worker.cpu_times().user > 5 for worker in workers))
        submitter.terminate()
    assert all(worker.is_running() for worker in workers)
    (batch,) = ob.Boinc(url, tmp_path / "job").cancel()
    until(lambda: not any(worker.is_running() for worker in workers))
    until(lambda: "Cancelled by server" in replica_states(url, batch))
