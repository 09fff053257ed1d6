"""Writes what an operator installs in a BOINC project: app version, templates, configuration."""

import hashlib
import platform
import re
import shutil
import sys
from pathlib import Path

from orebody._support import progress
from orebody._support.scratch import Scratch, disk_errors
from orebody._version import __version__
from orebody.engines.boinc import install, templates
from orebody.engines.boinc.freeze import PROGRAM, freeze
from orebody.engines.boinc.templates import APP
from orebody.errors import EngineError, UsageError
from orebody.files.read.inputs import PathLike
from orebody.files.write.atomic import cannot_write

_PLATFORMS = {
    ("linux", "x86_64"): "x86_64-pc-linux-gnu",
    ("linux", "aarch64"): "aarch64-unknown-linux-gnu",
    ("darwin", "x86_64"): "x86_64-apple-darwin",
    ("darwin", "arm64"): "arm64-apple-darwin",
}

# A self-extracting program would unpack itself for every unit.
_LAUNCHER = """#!/bin/sh
# Unpacks the worker beside this file, once, and then becomes it.
set -e
project=$(cd "$(dirname "$0")" && pwd)
if [ ! -d "$project/{name}" ]; then
    for old in "$project"/{app}_worker_*/; do
        [ -e "${{old%/}}.tar.gz" ] || rm -rf "$old"
    done
    mkdir -p {name}
    tar -xzof "$project/{name}.tar.gz" -C {name}
    # Another unit may have won the race to do this.
    mv {name} "$project/" 2>/dev/null || rm -rf {name}
fi
export OREBODY_CACHE_DIR="$project/{name}/kernels" OPENBLAS_NUM_THREADS=1
exec "$project/{name}/{program}"
"""

# The client gives an app its control channels only if the app states an API version.
_VERSION = """<version>
    <file><physical_name>{name}.sh</physical_name><main_program/></file>
    <file><physical_name>{name}.tar.gz</physical_name></file>
    <api_version>7.20.5</api_version>
</version>
"""

_PROJECT = """<boinc>
    <platform>
        <name>{platform}</name>
        <user_friendly_name>{platform}</user_friendly_name>
    </platform>
    <app>
        <name>{app}</name>
        <user_friendly_name>Orebody: frequent itemsets</user_friendly_name>
    </app>
</boinc>
"""

# Two daemons of one program share a lock, and one never starts, unless each names its own files.
_DAEMON = """        <daemon>
            <cmd>{program} -d 2 --app {app}</cmd>
            <disabled>0</disabled>
            <output>{app}_{role}.log</output>
            <pid_file>{app}_{role}.pid</pid_file>
            <lock_file>{app}_{role}.lock</lock_file>
        </daemon>
"""
_CONFIG = f"""<boinc>
    <config>
        <one_result_per_user_per_wu>1</one_result_per_user_per_wu>
        <send_result_abort>1</send_result_abort>
    </config>
    <daemons>
{_DAEMON.format(program="sample_bitwise_validator", app=APP, role="validator")}\
{_DAEMON.format(program=install.ASSIMILATORS[0], app=APP, role="assimilator")}\
    </daemons>
</boinc>
"""


def this_platform() -> str:
    """BOINC's name for this kind of machine."""
    try:
        return _PLATFORMS[sys.platform, platform.machine()]
    except KeyError:
        raise EngineError(
            f"The worker cannot be built for {sys.platform} on {platform.machine()}.\n"
            "Make the kit on 64-bit Linux or macOS."
        ) from None


def write_kit(folder: PathLike, app_version: str | None = None) -> Path:
    """Fill a new or empty folder, and return the app version's folder within it."""
    major, minor, patch = map(int, re.findall(r"\d+", __version__)[:3])
    app_version = app_version or f"{100 * major + minor}.{patch:02}"
    if not re.fullmatch(r"\d{1,6}\.\d\d", app_version, re.ASCII):
        raise UsageError(f"{app_version!r} is not a BOINC app version.\nWrite it like 1.05.")
    kit = Path(folder).expanduser()
    version = kit / "apps" / APP / app_version / this_platform()
    try:
        kit.mkdir(parents=True, exist_ok=True)
        if any(kit.iterdir()):
            raise UsageError(f"{kit} is not empty.\nGive the kit a new folder.")
        progress.note("Freezing the worker, which takes a minute or two.")
        with Scratch() as scratch:
            with disk_errors():
                archive = freeze(scratch.path)
            _write_version(version, archive)
        write_settings(kit)
    except OSError as error:
        raise cannot_write(kit, error) from error
    return version


def _write_version(version: Path, archive: Path) -> None:
    with archive.open("rb") as stream:
        # A project never lets a name stand for other bytes.
        name = f"{APP}_worker_{hashlib.file_digest(stream, 'sha256').hexdigest()[:16]}"
    version.mkdir(parents=True)
    shutil.move(archive, version / f"{name}.tar.gz")
    launcher = version / f"{name}.sh"
    launcher.write_text(_LAUNCHER.format(app=APP, name=name, program=PROGRAM))
    launcher.chmod(0o755)
    (version / "version.xml").write_text(_VERSION.format(name=name))


def write_settings(kit: Path) -> None:
    """All of the kit but the worker."""
    (kit / "templates").mkdir(parents=True)
    (kit / "templates" / templates.INPUT_TEMPLATE).write_text(templates.input_template())
    (kit / "templates" / templates.OUTPUT_TEMPLATE).write_text(templates.output_template())
    (kit / "project.xml").write_text(_PROJECT.format(app=APP, platform=this_platform()))
    (kit / "config.xml").write_text(_CONFIG)
    shutil.copyfile(install.__file__, kit / "install.py")
