"""Inputs that change, names that are no text, and a system that refuses."""

import errno
import os
import resource
import sys
from unittest.mock import Mock

import pyarrow as pa
import pytest

import orebody as ob
from orebody.cli import commands
from orebody.cli.app import run
from orebody.engines import tasks
from orebody.engines.checkpoint import events
from orebody.engines.checkpoint.folder import Checkpoint
from orebody.files.write.atomic import atomic_file


@pytest.mark.parametrize("name", ["rows.csv", "rows.jsonl", "rows.parquet"])
def test_an_input_that_is_saved_again_midway_is_refused(tmp_path, monkeypatch, name):
    ob.Table({"x": [1] * 900}).write(path := tmp_path / name)
    ob.Table({"x": [2] * 900}).write(newer := tmp_path / f"new-{name}")
    os.utime(newer, (1, 1))
    read = tasks.read

    def replacing(index, split):
        if newer.exists():
            newer.replace(path)
        return read(index, split)

    monkeypatch.setattr(tasks, "read", replacing)
    table = ob.read_table(path, engine=ob.Local(threads=1, partitions=3))
    with pytest.raises(ob.InputError, match="changed while it was being read"):
        table.to_arrow()
    assert table.to_arrow() == pa.table({"x": [2] * 900})


def test_baskets_are_never_mined_from_a_part_of_their_file(tmp_path):
    (path := tmp_path / "baskets.csv").write_text("tea,jam\ntea\njam,tea\n")
    baskets = ob.read_baskets(path)
    path.write_text("ham,oil\nham\n" * 9)
    with pytest.raises(ob.InputError, match="changed while it was being read"):
        ob.frequent_itemsets(baskets, min_count=1)


@pytest.mark.skipif(sys.platform != "linux", reason="elsewhere every name is text")
def test_names_that_are_not_utf8(tmp_path, capsys):
    name = str(tmp_path / "caf\udce9")
    with atomic_file(f"{name}.csv") as file:
        file.write(b"tea,jam\ntea\njam,tea\n")
    mine = ["itemsets", f"{name}.csv", "--min-count", "1"]
    for output in (f"{name}.xlsx", f"{name}.parquet"):
        assert run([*mine, "--checkpoint", name, "-o", output]) == 0
    assert len(ob.load(f"{name}.parquet")) == 3
    assert run([*mine, "--with-item", "caf\udce9"]) == 1
    assert "caf\\udce9 is not UTF-8" in capsys.readouterr().err


def test_what_the_system_refuses_is_not_called_a_fault_or_damage(tmp_path, monkeypatch, capsys):
    refusal = Mock(side_effect=OSError(errno.EMFILE, ""))
    monkeypatch.setattr(commands, "dispatch", refusal)
    assert run([]) == 1 and "ulimit -n" in capsys.readouterr().err
    monkeypatch.setattr(type(tmp_path), "read_bytes", refusal)
    with pytest.raises(ob.CheckpointError, match="ulimit -n"):
        Checkpoint(tmp_path).job()


def test_a_full_disk_leaves_no_half_line_in_a_log(tmp_path):
    events.append(log := tmp_path / "log", "first", {})
    limits = resource.getrlimit(resource.RLIMIT_FSIZE)
    resource.setrlimit(resource.RLIMIT_FSIZE, (log.stat().st_size + 9, limits[1]))
    try:
        with pytest.raises(OSError, match="too large"):
            events.append(log, "second", {})
    finally:
        resource.setrlimit(resource.RLIMIT_FSIZE, limits)
    events.append(log, "third", {})
    assert [event["event"] for event in events.read(log)] == ["first", "third"]


def test_a_killed_runs_draft_is_swept_and_a_live_one_is_not(tmp_path, monkeypatch):
    monkeypatch.delattr(os, "O_TMPFILE", raising=False)
    with atomic_file(tmp_path / "slow.csv") as slow:
        slow.write(b"whole")
        (tmp_path / ".orebody-0123456789abcdef.part").touch()
        for draft in tmp_path.iterdir():
            os.utime(draft, (1, 1))
        ob.Table({"x": [1]}).write(tmp_path / "next.csv")
    assert sorted(path.name for path in tmp_path.iterdir()) == ["next.csv", "slow.csv"]
