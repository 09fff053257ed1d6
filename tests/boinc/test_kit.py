"""The kit, less its frozen worker, which the real client's tests run."""

import subprocess
import sys
from xml.etree import ElementTree

import pytest

import orebody as ob
from orebody.engines.boinc import kit

CONFIG = """<?xml version="1.0" ?>
<boinc>
  <config>
    <!-- ours -->
    <long_name>Caf\u00e9 &amp; Co</long_name>
    <show_results/>
    <one_result_per_user_per_wu>0</one_result_per_user_per_wu>
  </config>
  <daemons><daemon><cmd>feeder -d 3</cmd></daemon></daemons>
</boinc>
"""


@pytest.fixture
def write_kit(monkeypatch, tmp_path):
    def write(name, worker=b"worker", version=None):
        def freeze(scratch):
            (scratch / "archive").write_bytes(worker)
            return scratch / "archive"

        monkeypatch.setattr(kit, "freeze", freeze)
        kit.write_kit(tmp_path / name, version)
        return tmp_path / name

    return write


@pytest.fixture
def server(tmp_path):
    folder = tmp_path / "project"
    folder.mkdir()
    (folder / "config.xml").write_text(CONFIG, encoding="utf-8")
    (folder / "config.xml").chmod(0o640)
    platform = f"<name>{kit.this_platform()}</name><user_friendly_name>Ours</user_friendly_name>"
    (folder / "project.xml").write_text(f"<boinc><platform>{platform}</platform></boinc>")
    return folder


def install(folder, server):
    command = [sys.executable, "-I", "-S", folder / "install.py", server]
    return subprocess.run(command, capture_output=True, text=True)


def test_installing_makes_replicas_need_different_volunteers_and_keeps_the_rest(write_kit, server):
    folder = write_kit("kit")
    assert install(folder, server).returncode == 0
    text = (server / "config.xml").read_text(encoding="utf-8")
    config = ElementTree.fromstring(text)
    assert [e.text for e in config.iter("one_result_per_user_per_wu")] == ["1"]
    programs = [command.text.split()[0] for command in config.iter("cmd")]
    assert programs == ["feeder", "sample_bitwise_validator", "sample_assimilator"]
    assert all(kept in text for kept in ("<!-- ours -->", "Caf\u00e9 &amp; Co", "<show_results/>"))
    names = ElementTree.parse(server / "project.xml").iter("user_friendly_name")
    assert [name.text for name in names] == ["Ours", "Orebody: frequent itemsets"]
    assert ElementTree.parse(server / "templates/orebody_unit_in").findtext(".//min_quorum") == "2"
    assert len(list(server.glob("apps/orebody/*/*/*"))) == 3

    assert install(folder, server).returncode == 0
    assert (server / "config.xml").read_text(encoding="utf-8") == text
    assert (server / "config.xml.before-orebody").read_text(encoding="utf-8") == CONFIG
    assert {path.stat().st_mode & 0o777 for path in server.glob("config.xml*")} == {0o640}


def test_another_build_needs_another_version(write_kit, server):
    install(write_kit("first"), server)
    assert "--app-version" in install(write_kit("second", b"other"), server).stderr
    assert install(write_kit("third", b"other", "9.01"), server).returncode == 0
    assert len({path.name for path in server.glob("apps/orebody/*/*/*.sh")}) == 2


def test_installing_elsewhere_is_refused(write_kit, tmp_path):
    assert "not a BOINC project" in install(write_kit("kit"), tmp_path).stderr
    assert not (tmp_path / "templates").exists()


def test_a_used_folder_or_a_wrong_version_is_refused(write_kit, server):
    with pytest.raises(ob.UsageError, match="not empty"):
        write_kit(server.name)
    with pytest.raises(ob.UsageError, match=r"like 1\.05"):
        write_kit("kit", version="../1")
    with pytest.raises(ob.OutputError, match="Cannot write"):
        write_kit("project/config.xml/kit")
