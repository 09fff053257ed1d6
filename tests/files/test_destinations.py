import errno
import os
import shutil
import stat
import threading
from types import SimpleNamespace
from unittest.mock import Mock

import pytest

import orebody as ob
from orebody.files.write import atomic, output
from orebody.files.write.outgoing import Size
from tests.files.results import Held

SMALL = Held({"x": [1]})


@pytest.fixture(params=["unnamed draft", "named draft"])
def drafts(request, monkeypatch):
    if request.param == "named draft":
        monkeypatch.delattr(os, "O_TMPFILE", raising=False)


@pytest.mark.parametrize("extension", ["csv", "parquet", "xlsx"])
@pytest.mark.parametrize("error", [KeyboardInterrupt(), ob.InputError("bad row")], ids=repr)
def test_a_failed_write_leaves_the_earlier_file(tmp_path, drafts, extension, error):
    (path := tmp_path / f"out.{extension}").write_text("earlier")
    with pytest.raises(type(error)):
        Held({"x": [1]}, error=error).write(path)
    assert list(tmp_path.iterdir()) == [path]
    assert path.read_text() == "earlier"


def test_a_link_is_followed_and_permissions_are_kept(tmp_path, drafts):
    (target := tmp_path / "target.csv").write_text("earlier")
    target.chmod(0o600)
    (link := tmp_path / "link.csv").symlink_to(target)
    SMALL.write(link)
    assert link.is_symlink()
    assert (target.read_text(), stat.S_IMODE(target.stat().st_mode)) == ("x\n1\n", 0o600)
    assert len(list(tmp_path.iterdir())) == 2


def test_a_pipe_is_written_and_not_replaced(tmp_path):
    os.mkfifo(pipe := tmp_path / "pipe")
    got = []
    reader = threading.Thread(target=lambda: got.append(pipe.read_text()), daemon=True)
    reader.start()
    SMALL.write(pipe)
    reader.join()
    assert got == ["x\n1\n"]
    assert pipe.is_fifo()


@pytest.mark.skipif(not os.path.exists("/dev/full"), reason="needs /dev/full")  # noqa: PTH110
@pytest.mark.parametrize("extension", ["csv", "parquet", "xlsx"])
def test_a_full_disk(tmp_path, extension):
    (link := tmp_path / f"out.{extension}").symlink_to("/dev/full")
    with pytest.raises(ob.OutputError, match="No space left"):
        Held({"x": range(5000)}).write(link)


def test_places_that_cannot_be_written(tmp_path, monkeypatch):
    (tmp_path / "folder.csv").mkdir()
    (tmp_path / "loop.csv").symlink_to("loop.csv")
    for name, message in [
        ("no/out.csv", "Create its folder"),
        ("folder.csv", "directory"),
        ("loop.csv", "links"),
    ]:
        with pytest.raises(ob.OutputError, match=message):
            SMALL.write(tmp_path / name)
    with pytest.raises(ob.UsageError, match=r"\.parquet"):
        SMALL.write(tmp_path / "out.doc")
    (tmp_path / "old.csv").touch()
    # Permissions do not bind root.
    monkeypatch.setattr(os, "access", lambda *_: False)
    monkeypatch.setattr(os, "open", Mock(side_effect=PermissionError(errno.EACCES, "")))
    for name in ("old.csv", "new.csv"):
        with pytest.raises(ob.OutputError, match="Permission denied"):
            atomic.check_output(str(tmp_path / name))


@pytest.mark.parametrize("name", ["out.csv", "out.parquet", "out.txt.gz"])
def test_an_answer_larger_than_the_disk_is_refused_before_any_row(tmp_path, name):
    result = Held({"items": [[1]]}, Size(2**60, 2**65), error=AssertionError())
    with pytest.raises(ob.TooLargeError, match=r"(?s)1\.15e\+18 rows.*at least.*fewer rows"):
        result.write(tmp_path / name)
    assert not list(tmp_path.iterdir())


def test_a_write_stops_when_its_pace_shows_that_it_will_not_fit(tmp_path, monkeypatch):
    monkeypatch.setattr(output, "_SAMPLE_BYTES", 1000)
    monkeypatch.setattr(shutil, "disk_usage", lambda _: SimpleNamespace(free=10**8))
    result = Held({"x": ["a" * 1000] * 60_000}, Size(10**7))
    with pytest.raises(ob.TooLargeError, match=r"needs about .* GB"):
        result.write(tmp_path / "out.csv")
    assert not list(tmp_path.iterdir())
