"""Pythons for x86-64 Linux and for Windows, which run under emulation on a Debian machine.

Everything is unpacked into one folder, and nothing is installed. It needs apt and micromamba.
"""

import os
import shlex
import shutil
import subprocess
from pathlib import Path

SUITE = "trixie"
"""The first Debian whose qemu and Wine can run Numba."""
_PACKAGES = ("python3", "libstdc++6", "libunwind8")
"""Not FreeType, though Wine asks for it: with it, Wine crashes under qemu."""
_SWITCHED_OFF = ("mscoree", "mshtml", "winemenubuilder.exe", "winedbg.exe", "explorer.exe")
"""Wine would download the first two. Its desktop, the last, can start copies of itself for ever."""
PROCESSOR = "Haswell-v4"
"""The oldest that has AVX2. `QEMU_CPU` names another."""


def output(*command: str | Path, cwd: Path | None = None) -> str:
    return subprocess.run(command, cwd=cwd, check=True, stdout=subprocess.PIPE, text=True).stdout


class Emulators:
    """`linux` and `windows` are scripts that stand in for `python`."""

    def __init__(self, folder: Path) -> None:
        self.folder = folder
        self.linux, self.windows = folder / "python-linux", folder / "python-windows"
        self._root, self._conda = folder / "root", folder / "conda"
        self._qemu = folder / "qemu" / "usr" / "bin" / "qemu-x86_64"
        self._wine = self._root / "usr" / "lib" / "wine"

    def set_up(self) -> None:
        if not (done := self.folder / "unpacked").exists():
            self._unpack_debian()
            shutil.rmtree(self._conda, ignore_errors=True)
            where = ["--prefix", self._conda, "--platform", "win-64"]
            output("micromamba", "create", "--yes", *where, "-c", "conda-forge", "python=3.11")
            shutil.rmtree(self._conda / "lib", ignore_errors=True)  # Wine would take it for Lib
            done.touch()
        self._write_scripts()
        # Under qemu, Wine cannot tell that a path is on Z:, so the folder gets a drive of its own.
        if not (drive := self.folder / "wine" / "dosdevices" / "e:").exists():
            drive.parent.mkdir(parents=True, exist_ok=True)
            (drive.parents[1] / "drive_c").mkdir(exist_ok=True)
            drive.with_name("c:").symlink_to("../drive_c")
            drive.with_name("z:").symlink_to("/")
            drive.symlink_to(self.folder)

    def stop_wine(self) -> None:
        """End what is left of Wine, whose processes outlive the one that started them."""
        prefix = {"WINEPREFIX": str(self.folder / "wine")}
        subprocess.call([self._wine / "wineserver", "--kill"], env=os.environ | prefix)

    def install(self, system: str, *wanted: str | Path) -> None:
        """That system's own wheels."""
        target, version, tag = {
            "linux": ("root/usr/lib/python3/dist-packages", "3.13", "x86_64-manylinux_2_40"),
            "windows": ("conda/Lib/site-packages", "3.11", "x86_64-pc-windows-msvc"),
        }[system]
        where = ["--target", target, "--python-version", version, "--python-platform", tag]
        output("uv", "pip", "install", "--quiet", *where, *wanted, cwd=self.folder)

    def _unpack_debian(self) -> None:
        apt, host = self.folder / "apt", output("dpkg", "--print-architecture").strip()
        for stale in (apt, self._root):
            shutil.rmtree(stale, ignore_errors=True)
        for name in ("lists/partial", "archives/partial"):
            (apt / name).mkdir(parents=True)
        (apt / "status").touch()
        (apt / "sources.list").write_text(f"deb [arch=amd64,{host}] {_mirror()} {SUITE} main\n")
        settings = {
            "Dir::State": apt,
            "Dir::State::status": apt / "status",
            "Dir::Cache": apt,
            "Dir::Etc::SourceList": apt / "sources.list",
            "Dir::Etc::SourceParts": "-",
            "APT::Architecture": "amd64",
            "APT::Architectures::": host,
            "APT::Install-Recommends": "false",
            "APT::Sandbox::User": "root",
        }
        get = ["apt-get", "-qq", *(f"-o{name}={value}" for name, value in settings.items())]
        output(*get, "update")
        output(*get, "install", "--download-only", *_PACKAGES)
        # Without their dependencies, which are for sound, video and windows.
        output(*get, "download", "wine64", "libwine", "libz-mingw-w64", cwd=apt / "archives")
        output(*get, "download", f"qemu-user:{host}", cwd=apt)
        for package in apt.rglob("*.deb"):
            target = self.folder / "qemu" if package.parent == apt else self._root
            output("dpkg-deb", "--extract", package, target)
        for name in ("lib", "lib64"):
            (self._root / name).symlink_to(f"usr/{name}")
        shutil.rmtree(apt)

    def _write_scripts(self) -> None:
        """The kernel cannot start x86-64 programs, so scripts take the place of those that are
        started by name: Python for its subprocesses, and Wine's server and preloader."""
        # Arrow's jemalloc crashes on the addresses that qemu gets without setarch.
        qemu = ["setarch", "-L", self._qemu, "-L", self._root]
        python = [*qemu, "-0", self.linux, self._root / "usr/bin/python3"]
        # Numba looks for AVX in /proc/cpuinfo, which describes the real processor.
        _script(self.linux, python, PYTHONHOME=self._root / "usr", NUMBA_ENABLE_AVX="1")
        _script(self._wine / "wineserver", [*qemu, self._wine / "wineserver64"])
        _script(self._wine / "wine64-preloader", qemu)
        _script(
            self.windows,
            [*qemu, self._wine / "wine64", "E:/conda/python.exe"],
            WINEPREFIX=self.folder / "wine",
            WINESERVER=self._wine / "wineserver",
            WINEPATH="E:/root/usr/x86_64-w64-mingw32/lib",
            WINEDEBUG="-all",
            WINEDLLOVERRIDES=f"ucrtbase=n,b;{','.join(_SWITCHED_OFF)}=",
            LC_ALL="C.UTF-8",
        )


def _script(path: Path, command: list[str | Path], **variables: str | Path) -> None:
    lines = ["#!/bin/sh", f'export QEMU_CPU="${{QEMU_CPU:-{PROCESSOR}}}"']
    # Should a process ever start copies of itself, the chain ends before it fills the memory.
    lines += ['export NESTING=$((NESTING + 1)); [ "$NESTING" -le 16 ] || exit 1']
    lines += [f"export {name}={shlex.quote(str(value))}" for name, value in variables.items()]
    path.write_text("\n".join([*lines, f'exec {shlex.join(map(str, command))} "$@"\n']))
    path.chmod(0o755)


def _mirror() -> str:
    """The Debian archive that this machine's own apt uses."""
    listing = output("apt-get", "indextargets", "--format", "$(REPO_URI)", "Label: Debian")
    if not listing:
        raise SystemExit("apt knows no Debian archive. Run apt-get update on a Debian machine.")
    return listing.split()[0]
