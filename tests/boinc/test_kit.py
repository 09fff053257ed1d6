"""The kit, less its frozen worker, which the real client's tests run."""

import os
import shlex
import subprocess
import sys
from types import SimpleNamespace
from xml.etree import ElementTree

import pytest

import orebody as ob
from orebody.engines.boinc import kit
from orebody.engines.boinc.install import permission_fixes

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
    """What the installer looks at in a project of server 1.6.2."""
    folder = tmp_path / "project"
    for name in ("bin", "html/user", "download", "upload"):
        (folder / name).mkdir(parents=True)
        (folder / name).chmod(0o777)
    for name in ("sample_assimilator", "sample_bitwise_validator"):
        (folder / "bin" / name).touch()
    (folder / "html/user/get_output3.php").touch()
    (folder / "config.xml").write_text(CONFIG, encoding="utf-8")
    (folder / "config.xml").chmod(0o640)
    platform = f"<name>{kit.this_platform()}</name><user_friendly_name>Ours</user_friendly_name>"
    (folder / "project.xml").write_text(f"<boinc><platform>{platform}</platform></boinc>")
    return folder


def install(folder, server, web_user="nobody"):
    command = [sys.executable, "-I", "-S", folder / "install.py", server, "--web-user", web_user]
    return subprocess.run(command, capture_output=True, text=True)


def test_installing_makes_replicas_need_different_volunteers_and_keeps_the_rest(write_kit, server):
    folder = write_kit("kit")
    assert install(folder, server).returncode == 0
    text = (server / "config.xml").read_text(encoding="utf-8")
    config = ElementTree.fromstring(text)
    assert [e.text for e in config.iter("one_result_per_user_per_wu")] == ["1"]
    assert daemons(server) == ["feeder", "sample_bitwise_validator", "sample_assimilator"]
    assert all(kept in text for kept in ("<!-- ours -->", "Caf\u00e9 &amp; Co", "<show_results/>"))
    names = ElementTree.parse(server / "project.xml").iter("user_friendly_name")
    assert [name.text for name in names] == ["Ours", "Orebody: frequent itemsets"]
    assert ElementTree.parse(server / "templates/orebody_unit_in").findtext(".//min_quorum") == "2"
    assert len(list(server.glob("apps/orebody/*/*/*"))) == 3

    assert install(folder, server).returncode == 0
    assert (server / "config.xml").read_text(encoding="utf-8") == text
    assert (server / "config.xml.before-orebody").read_text(encoding="utf-8") == CONFIG
    assert {path.stat().st_mode & 0o777 for path in server.glob("config.xml*")} == {0o640}


def daemons(server):
    """The programs that `bin/start` would run."""
    listed = ElementTree.parse(server / "config.xml").iter("daemon")
    return [d.findtext("cmd").split()[0] for d in listed if d.findtext("disabled") != "1"]


def test_the_assimilator_follows_the_server_through_its_upgrades(write_kit, server):
    folder, others = write_kit("kit"), ["feeder", "sample_bitwise_validator"]
    (server / "html/user/get_output3.php").unlink()
    assert install(folder, server).returncode == 0
    assert daemons(server) == others  # On 1.4 it would have outputs deleted before they are read.
    (server / "html/user/get_output3.php").touch()
    assert install(folder, server).returncode == 0
    assert daemons(server) == [*others, "sample_assimilator"]
    (server / "bin/batch_collect_assimilator").touch()
    assert install(folder, server).returncode == 0
    assert daemons(server) == [*others, "batch_collect_assimilator"]


@pytest.mark.parametrize("program", ["sample_assimilator", "sample_bitwise_validator"])
def test_a_daemon_that_could_never_start_is_refused(write_kit, server, program):
    (server / "bin" / program).unlink()
    refused = install(write_kit("kit"), server)
    assert refused.returncode == 1 and program in refused.stderr
    assert daemons(server) == ["feeder"] and not (server / "apps").exists()


def served(server):
    """The version that BOINC would send, which is the highest, and its worker."""
    best = max(server.glob("apps/orebody/*"), key=lambda folder: float(folder.name))
    return best.name, next(best.glob("*/*.tar.gz")).read_bytes()


def test_the_kit_installed_last_is_the_one_that_volunteers_get(write_kit, server):
    first = write_kit("first", b"first", "2.98")
    for folder, expected in [
        (first, ("2.98", b"first")),
        (write_kit("equal", b"equal", "2.98"), ("2.99", b"equal")),
        (lower := write_kit("lower", b"lower", "1.01"), ("3.00", b"lower")),
        (lower, ("3.00", b"lower")),
        (write_kit("higher", b"higher", "10.05"), ("10.05", b"higher")),
        (first, ("10.06", b"first")),
    ]:
        assert install(folder, server).returncode == 0
        assert served(server) == expected


def test_a_project_where_apache_cannot_write_is_reported(write_kit, server):
    folder = write_kit("kit")
    (server / "download").chmod(0o755)  # As `make_project` leaves it.
    refused = install(folder, server)
    assert refused.returncode == 1 and "nobody cannot write" in refused.stderr
    assert f"{server}/download/ -type d -exec chmod" in refused.stderr
    assert f"usermod -a -G {server.group()} nobody" in refused.stderr
    assert install(folder, server, web_user=server.owner()).returncode == 0
    assert "--web-user" in install(folder, server, web_user="no-such-user").stderr


@pytest.mark.parametrize("closed", ["download", "download/3e8", "upload"])
def test_the_printed_command_opens_the_folder_to_the_projects_group(server, closed):
    apache = SimpleNamespace(pw_name="nobody", pw_uid=os.getuid() + 1, pw_gid=server.stat().st_gid)
    (server / closed).mkdir(exist_ok=True)
    (server / closed).chmod(0o755)
    (fix,) = permission_fixes(server, apache)
    subprocess.run(shlex.split(fix.removeprefix("sudo ")), check=True)
    assert (server / closed).stat().st_mode & 0o7777 == 0o2775
    assert permission_fixes(server, apache) == []


@pytest.mark.parametrize("name", ["download", "upload"])
def test_the_folders_are_checked_where_the_project_keeps_them(server, name):
    apache = SimpleNamespace(pw_name="nobody", pw_uid=os.getuid() + 1, pw_gid=server.stat().st_gid)
    (moved := (server / name).rename(server.parent / "disk")).chmod(0o755)
    setting = f"<{name}_dir>{moved}</{name}_dir></config>"
    (server / "config.xml").write_text(CONFIG.replace("</config>", setting), encoding="utf-8")
    (fix,) = permission_fixes(server, apache)
    assert f"{moved}/" in fix


def test_apache_can_read_what_a_private_kit_installs(write_kit, server):
    folder = write_kit("kit")
    for path in folder.rglob("*"):
        path.chmod(path.stat().st_mode & 0o700)
    (server / "templates").mkdir()
    (server / "templates").chmod(0o755)
    assert install(folder, server).returncode == 0
    copies = [*server.glob("apps/*/*/*/*"), *server.glob("templates/*"), server / "templates"]
    assert [path.stat().st_mode & 0o004 for path in copies] == [0o004] * 6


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
