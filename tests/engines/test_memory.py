"""The memory limit, and the disk that stands in for memory."""

import signal
import stat
import warnings

import duckdb
import numpy as np
import pytest

import orebody as ob
from orebody._support import progress
from orebody._support.scratch import Scratch
from orebody.engines import memory
from tests.engines import probes, programs
from tests.engines.probes import numbers


@pytest.mark.parametrize(
    ("text", "size"),
    [
        ("512MB", 512e6),
        (" 1.5 gb", 1.5e9),
        ("2GiB", 2 << 30),
        ("4g", 4e9),
        (10**9, 1e9),
        (2e9, 2e9),
    ],
)
def test_sizes(text, size):
    assert ob.Local(text).limit == size


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"memory": "100MB"}, "too small.*\n.*320MB"),
        ({"memory": "512"}, "512 bytes is too small"),
        ({"memory": "lots"}, "like 512MB"),
        ({"memory": "-1GB"}, "like 512MB"),
        ({"memory": float("nan")}, "like 512MB"),
        ({"memory": "9" * 400 + "GB"}, "like 512MB"),
        ({"threads": 0}, "--threads must be a whole number"),
        ({"partitions": 2.5}, "--partitions must be a whole number"),
    ],
)
def test_wrong_settings_are_refused(settings, message):
    with pytest.raises(ob.UsageError, match=message):
        ob.Local(**settings)


@pytest.mark.parametrize("limit", ["320MB", "512MB", "8GB", "1TB"])
def test_shares_fit_the_limit_and_ignore_the_threads(limit):
    one, many = ob.Local(limit, threads=1), ob.Local(limit, threads=999)
    assert (one.memory, one.task_memory) == (many.memory, many.task_memory)
    shares = memory.divide(limit)
    running = many.slots * many.task_memory
    assert running + many.memory + shares.kept + shares.in_flight + memory.RUNTIME <= many.limit
    assert many.slots >= 2


def test_a_cache_spills_what_does_not_fit_and_frees_its_share_when_dropped():
    engine = ob.Local("320MB")

    def cache(megabytes):
        tables = engine.map(
            probes.repeat({"times": 1, "rows": 125_000}), engine.load(numbers(megabytes))
        )
        with progress.listening(heard := probes.Heard()):
            return engine.cache(tables), heard.spilled()

    cached, spilled = cache(40)
    assert 24e6 <= spilled < 26e6
    for _ in range(2):
        columns = [part.table["x"].to_numpy() for part in engine.collect(cached)]
        assert np.array_equal(np.concatenate(columns), np.repeat(np.arange(40), 125_000))
    assert cache(2)[1] > 2e6
    del cached
    assert cache(15)[1] == 0


@pytest.mark.parametrize("in_order", [True, False])
def test_a_shuffle_that_spills_gives_the_same_groups(in_order):
    def shuffled(engine):
        scatter = probes.scatter({"rows": 50_000, "groups": 300, "sorted": in_order})
        with progress.listening(heard := probes.Heard()):
            groups = engine.shuffle(engine.map(scatter, engine.load(numbers(25))), "key", 300)
        return list(engine.collect(groups)), heard.spilled()

    (tight, spilled), (ample, unspilled) = shuffled(ob.Local("320MB")), shuffled(ob.Local("8GB"))
    assert spilled > 45e6 and not unspilled
    assert tight == ample


def test_twice_the_limit_passes_through_under_it(tmp_path):
    peak = programs.run(
        """
        engine = ob.Local("320MB")
        task = scatter({"rows": 40_000, "groups": 200, "sorted": True})
        rows = engine.cache(engine.map(task, engine.load(numbers(500))))
        groups = engine.collect(engine.map(add(), engine.shuffle(rows, "key", 200)))
        assert sum(part.table.num_rows for part in groups) == 20e6
        print(next(line.split()[1] for line in open("/proc/self/status") if "VmHWM" in line))
        """,
        tmp_path,
    )
    assert int(peak) * 1024 < 320e6
    assert not list(tmp_path.iterdir())


@pytest.mark.parametrize("keep", ["engine.cache(rows)", "engine.shuffle(rows, 'x', 99)"])
def test_a_full_disk_is_explained(tmp_path, keep):
    message = programs.run(
        f"""
        import resource
        resource.setrlimit(resource.RLIMIT_FSIZE, (1 << 20, 1 << 20))
        engine = ob.Local("320MB")
        rows = engine.map(repeat({{"times": 1, "rows": 125_000}}), engine.load(numbers(99)))
        try:
            {keep}
        except ob.TooLargeError as error:
            print(error)
        """,
        tmp_path,
    )
    assert "disk is full" in message and str(tmp_path) in message and "TMPDIR" in message
    assert not list(tmp_path.iterdir())


def test_a_query_with_no_room_to_spill_blames_the_disk(monkeypatch):
    def connect(config, connect=duckdb.connect):
        """DuckDB sets this itself, from the space that is free."""
        connection = connect(config=config)
        return connection.execute("SET max_temp_directory_size = '1MB'")

    monkeypatch.setattr(duckdb, "connect", connect)
    rows = probes.table(x=np.random.default_rng(0).random(12_000_000))
    with pytest.raises(ob.TooLargeError, match=r"disk is full.*\n.*TMPDIR"):
        ob.Table(rows, engine=ob.Local("320MB")).sort_by("x").to_arrow()


def test_a_scratch_folder_is_private_and_goes_when_closed_or_dropped():
    with Scratch() as scratch:
        (scratch.path / "file").touch()
        assert stat.S_IMODE(scratch.path.stat().st_mode) == 0o700
        dropped = Scratch().path
        assert scratch.path.exists()
    assert not scratch.path.exists() and not dropped.exists()


@pytest.mark.parametrize("ending", [signal.SIGINT, signal.SIGTERM, signal.SIGKILL])
def test_no_scratch_folder_outlasts_a_signal_and_the_next_run(tmp_path, ending):
    use = "from orebody._support.scratch import Scratch; s = Scratch(); (s.path / 'x').touch()"
    (tmp_path / "orebody-scratch-mine").mkdir()
    with programs.start(f"{use}; print(flush=True); time.sleep(60)", tmp_path) as program:
        program.stdout.readline()
        program.send_signal(ending)
    assert program.returncode == -ending
    if ending != signal.SIGINT:  # only the command handles SIGTERM
        assert len(list(tmp_path.iterdir())) == 2
        programs.run(use, tmp_path)
    assert [path.name for path in tmp_path.iterdir()] == ["orebody-scratch-mine"]


def test_a_job_says_once_that_memory_caps_its_threads():
    engine = ob.Local("16GB", threads=64)
    with pytest.warns(ob.OrebodyWarning, match="Running 22 threads, not 64.*--memory 132GB"):
        ob.frequent_itemsets([[1]], min_count=1, engine=engine)
    with warnings.catch_warnings(action="error"):
        ob.frequent_itemsets([[1]], min_count=1, engine=engine).where("count > 0")
    assert [ob.Local(limit, threads=64).slots for limit in ("131GB", "132GB")] == [63, 64]
