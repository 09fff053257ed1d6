"""From the kit to the local rows, with the real BOINC client running the frozen worker."""

import random
import shutil
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor

import psutil
import pytest

import orebody as ob
from tests import needs
from tests.boinc.client import Client, until
from tests.boinc.double import KEY
from tests.boinc.scheduler import Scheduler

pytestmark = [pytest.mark.boinc, pytest.mark.xdist_group("boinc-client")]

_random = random.Random(0)
BASKETS = [_random.sample("abcdefghijkl", _random.randint(1, 7)) for _ in range(400)]


@pytest.fixture(scope="module")
def volunteer(tmp_path_factory):
    needs.program("boinc")
    folder = tmp_path_factory.mktemp("volunteer")
    subprocess.run([sys.executable, "-m", "orebody", "boinc", "kit", folder / "kit"], check=True)
    (folder / "key").write_text(KEY)
    project = Scheduler(folder / "kit", folder)
    client = Client(folder / "client", project.url, "volunteer")
    yield project, client, folder / "key"
    client.close()
    project.close()
    shutil.rmtree(folder)


def mine(volunteer, algorithm, **options):
    project, _, key_file = volunteer
    engine = ob.Boinc(
        project.url, key_file=key_file, partitions=2, slots=1, attempts=1, poll=0.2, timeout=300
    )
    options = {"min_count": 25, "algorithm": algorithm, **options}
    remote = ob.frequent_itemsets(BASKETS, **options, engine=engine)
    assert len(remote) > 50
    assert rows(remote) == rows(ob.frequent_itemsets(BASKETS, **options))


def rows(itemsets):
    return sorted((row["items"], row["count"]) for row in itemsets.to_arrow().to_pylist())


@pytest.fixture(scope="module")
def unpacked(volunteer):
    """The worker's folder on a volunteer's machine that has run each portable task."""
    mine(volunteer, "son")
    mine(volunteer, "eclat", chunk_size=6)
    (folder,) = volunteer[1].folder.glob("projects/*/*_worker_*/")
    return folder


def test_the_worker_carries_its_kernels(unpacked):
    assert list(unpacked.glob("*/orebody/_compiled/*/search-*"))
    assert not list(unpacked.glob("kernels/*/*"))


def test_the_client_suspends_and_resumes_the_worker_which_then_finishes(volunteer, unpacked):
    project, client, _ = volunteer
    # The next unit must then compile its kernels, which leaves time to catch it.
    shutil.rmtree(*unpacked.glob("*/orebody/_compiled"))

    with ThreadPoolExecutor() as pool:
        mining = pool.submit(mine, volunteer, "son")
        process = until(lambda: client.computing() or (mining.done() and mining.result()), 300)
        client.command("--set_run_mode", "never")
        try:
            until(lambda: process.status() == psutil.STATUS_STOPPED)
        finally:
            client.command("--set_run_mode", "always")
        mining.result()
    assert len(project.seconds) == len(project.jobs) >= 4
    assert min(project.seconds.values()) > 0


def test_the_frozen_worker_writes_the_bytes_that_this_process_would(volunteer, unpacked):
    project = volunteer[0]
    assert project.outputs == {job.id: project.honest(job) for job in project.jobs.values()}
