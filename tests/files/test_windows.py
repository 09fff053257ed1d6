"""What goes wrong only on Windows, with its behaviour imitated where that is needed."""

import errno
import io
import os
import sys
import threading
import time
import zoneinfo
from importlib import resources
from pathlib import Path

import pyarrow as pa
import pytest

import orebody as ob
from orebody._spelling import command_line
from orebody._support import scratch
from orebody.cli import app
from orebody.engines.checkpoint import events
from orebody.files.write.cells import plain_text


def held_open(*_):
    error = PermissionError(errno.EACCES, "The process cannot access the file")
    error.winerror = 32
    raise error


def test_threads_lose_no_line_of_a_log_where_appending_is_two_steps(tmp_path):
    class Appending(io.FileIO):
        def write(self, data):
            self.seek(0, os.SEEK_END)
            time.sleep(0.001)
            return super().write(data)

    class Log(type(tmp_path)):
        def open(self, mode, buffering):
            return Appending(self, "r+")

    (path := tmp_path / "log").touch()
    writers = [
        threading.Thread(target=events.append, args=(Log(path), "unit", {"n": n}))
        for n in range(40)
    ]
    for step in (threading.Thread.start, threading.Thread.join):
        for writer in writers:
            step(writer)
    assert sorted(event["n"] for event in events.read(path)) == list(range(40))


def test_an_output_that_is_open_elsewhere_is_refused_before_the_input_is_read(
    tmp_path, monkeypatch, capsys
):
    (output := tmp_path / "out.xlsx").write_text("old")
    monkeypatch.setattr(Path, "rename", held_open)
    assert app.run(["query", str(tmp_path / "absent.csv"), "-o", str(output)]) == 1
    assert "another program has it open.\nClose it" in capsys.readouterr().err
    assert list(tmp_path.iterdir()) == [output]


def test_another_users_file_in_a_shared_folder_is_refused_before_the_work(tmp_path, monkeypatch):
    (tmp_path / "out.csv").touch()
    tmp_path.chmod(0o1777)
    monkeypatch.setattr(os, "geteuid", lambda: os.getuid() + 1)
    with pytest.raises(ob.OutputError, match="not permitted") as refusal:
        ob.Table({"x": [1]}).write(tmp_path / "out.csv")
    assert "kept" not in str(refusal.value)


def test_a_result_is_kept_if_its_output_is_opened_during_the_work(tmp_path, monkeypatch):
    (output := tmp_path / "out.csv").write_text("old")
    monkeypatch.setattr(Path, "replace", held_open)
    with pytest.raises(ob.OutputError, match="another program has it open") as refusal:
        ob.Table({"x": [1, 2]}).write(output)
    kept = Path(str(refusal.value).partition("is kept in ")[2])
    assert (kept.parent, kept.suffix, kept.read_text()) == (tmp_path, ".csv", "x\n1\n2\n")
    assert output.read_text() == "old"


def test_invalid_argument_from_a_pipe_means_that_its_reader_has_left():
    class Closed(io.FileIO):
        def write(self, _):
            raise OSError(errno.EINVAL, "Invalid argument")

    class Pipe(app._WindowsPipe, Closed):
        pass

    with Pipe(os.devnull, "w") as pipe, pytest.raises(BrokenPipeError):
        pipe.write(b"x")


def test_only_scratch_folders_whose_lock_file_can_be_deleted_are_swept(tmp_path, monkeypatch):
    monkeypatch.setattr(scratch.tempfile, "tempdir", str(tmp_path))
    monkeypatch.setattr(scratch, "sys", type("Windows", (), {"platform": "win32"}))
    (killed := tmp_path / f"orebody-scratch-{'0' * 16}").mkdir()
    killed.with_suffix(".lock").touch()
    with scratch.Scratch() as live, monkeypatch.context() as patch:
        held, unlink = live.path.with_suffix(".lock"), Path.unlink
        patch.setattr(Path, "unlink", lambda p, **k: held_open() if p == held else unlink(p, **k))
        scratch.Scratch().close()
        assert sorted(tmp_path.iterdir()) == [live.path, held]
    assert not list(tmp_path.iterdir())


def test_a_suggested_command_is_quoted_as_windows_needs(monkeypatch):
    monkeypatch.setattr(sys, "platform", "win32")
    words = [r"C:\data\x.csv", "--sep", ";", "--where", "\"a b\" = 'x'", ""]
    assert command_line(*words) == r'''C:\data\x.csv --sep ";" --where """a b"" = 'x'" ""'''


@pytest.mark.parametrize(
    ("zone", "unit", "tick", "spelled"),
    [
        ("UTC", "ms", 1500, "1970-01-01 00:00:01.500Z"),
        ("-03:30", "us", 0, "1969-12-31 20:30:00-0330"),
        ("Europe/Oslo", "s", 1_711_846_799, "2024-03-31 01:59:59+0100"),
        ("Europe/Oslo", "s", 1_711_846_800, "2024-03-31 03:00:00+0200"),
        ("Europe/Oslo", "s", 4_118_083_200, "2100-07-01 02:00:00+0200"),
        ("America/New_York", "s", -3_000_000_000, "1874-12-07 13:43:00-0457"),
        ("Asia/Tokyo", "ns", -1, "1970-01-01 08:59:59.999999999+0900"),
        ("Asia/Tokyo", "ns", 2**63 - 1, "2262-04-11 23:47:16.854775807+0000"),
    ],
)
def test_times_with_a_zone_are_spelled_as_the_right_instant(zone, unit, tick, spelled):
    column = pa.array([0, None, tick], pa.timestamp(unit, zone))
    assert plain_text(column[1:]).to_pylist() == [None, spelled]
    assert plain_text(column[:0]).to_pylist() == []


@pytest.mark.parametrize("zone", ["America/Los_Angeles", "Australia/Lord_Howe", "Pacific/Apia"])
def test_times_with_a_zone_are_spelled_as_arrow_would(zone):
    column = pa.array(range(1_293_840_000, 1_356_998_400, 1799), pa.timestamp("s", zone))
    assert plain_text(column) == column.cast(pa.string())


def test_a_zone_needs_only_the_database_that_python_has(tmp_path):
    (tmp_path / "Nowhere").write_bytes(
        resources.files("tzdata").joinpath("zoneinfo", "Asia", "Tokyo").read_bytes()
    )
    zoneinfo.reset_tzpath([tmp_path])
    try:
        column = pa.array([0], pa.timestamp("s", "Nowhere"))
        assert plain_text(column).to_pylist() == ["1970-01-01 09:00:00+0900"]
    finally:
        zoneinfo.reset_tzpath()
