"""Run `smoke.py` on this machine and under emulation, and compare what each system wrote."""

import atexit
import gzip
import hashlib
import os
import random
import shutil
import subprocess
import sys
from pathlib import Path

import openpyxl
import pyarrow as pa
import pyarrow.parquet as pq
from emulators import Emulators
from smoke import OUT

from orebody._support.processors import X86

ROOT = Path(__file__).resolve().parent.parent
CACHE = Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache", "orebody-platforms")
EMULATED = {
    "NUMBA_CPU_NAME": X86.name,
    "NUMBA_CPU_FEATURES": X86.features,
    "OREBODY_CACHE_DIR": "../../kernels",
}
"""Kernels are compiled as for a wheel, and kept for the next run."""
SHIP = """
import shutil
from orebody._support.kernel_cache import SHIPPED, portable_entries
for place, entry in portable_entries().items():
    (SHIPPED / place).parent.mkdir(parents=True, exist_ok=True)
    shutil.copy(entry, SHIPPED / place)
"""
CLUSTER_OR_REFUSE = """
import os, orebody as ob
from orebody._support import progress

class Watch(progress.Listener):
    def event(self, kind, fields):
        if kind == "compile":
            print("refused", flush=True)
            os._exit(0)

with progress.listening(Watch()):
    ob.kmeans("wide.csv", 64, init="random")
print("loaded")
"""


def write_inputs(folder: Path) -> None:
    subprocess.run([sys.executable, ROOT / "examples" / "make_orders.py"], cwd=CACHE, check=True)
    shutil.rmtree(folder, ignore_errors=True)
    (CACHE / "shop").rename(folder)
    rng, columns = random.Random(0), range(70)
    points = [[rng.gauss(row % 7 == x % 7, 1) for x in columns] for row in range(2000)]
    texts = {
        "wide.csv": "".join(
            ",".join(map(str, row)) + "\n" for row in [[f"x{x}" for x in columns], *points]
        ),
        "Küche 店.txt": "café,茶,milk\r\ncafe\u0301,茶\r\nmilk,茶\r\n茶,café,crème\r\n",
    }
    for name, text in texts.items():
        (folder / name).write_bytes(text.encode())
    clocks_change = 1743296400
    times = pa.array([clocks_change - 1, clocks_change], pa.timestamp("s", "Europe/Paris"))
    pq.write_table(pa.table({"at": times}), folder / "times.parquet")


def digest(path: Path) -> str:
    """Of the bytes, or of the content where a compressor or a clock has a say in those."""
    content = path.read_bytes()
    match path.suffix:
        case ".gz":
            content = gzip.decompress(content)
        case ".parquet":
            table = pq.read_table(path)
            content = repr((table.schema.metadata, table.to_pydict())).encode()
        case ".xlsx":
            content = repr([*openpyxl.load_workbook(path).active.values]).encode()
    return hashlib.sha256(content).hexdigest()[:12]


def smoke(system: str, python: Path | str, variables: dict[str, str]) -> dict[str, str]:
    """The digest of each output."""
    print(f"== {system}", flush=True)
    folder = CACHE / "runs" / system
    shutil.rmtree(folder, ignore_errors=True)
    shutil.copytree(CACHE / "inputs", folder)
    shutil.copy(ROOT / "scripts" / "smoke.py", folder)
    status = subprocess.call([python, "smoke.py"], cwd=folder, env=os.environ | variables)
    return {"exit status": str(status)} | {
        path.name: digest(path) for path in folder.glob(f"{OUT}/*")
    }


def wheel_faults(python: Path) -> list[str]:
    """Ship the smoke's kernels as a wheel does, and see which processors load them."""
    folder, faults = CACHE / "runs" / "linux", []
    subprocess.run([python, "-c", SHIP], cwd=folder, env=os.environ | EMULATED, check=True)
    for processor, expected in [("Haswell-v4", "loaded"), ("Nehalem", "refused")]:
        environment = os.environ | {"QEMU_CPU": processor, "OREBODY_CACHE_DIR": "empty"}
        command = [python, "-c", CLUSTER_OR_REFUSE]
        said = subprocess.run(command, cwd=folder, env=environment, stdout=subprocess.PIPE).stdout
        print(f"A wheel's kernels on {processor}:", found := said.decode().strip() or "crashed")
        if found != expected:
            faults.append(f"A wheel's kernels should be {expected} on {processor}.")
    return faults


def main(*systems: str) -> None:
    emulators = Emulators(CACHE)
    pythons = {"linux": emulators.linux, "windows": emulators.windows}
    if not set(systems) <= set(pythons):
        sys.exit(f"Name any of {', '.join(pythons)}.")
    emulators.set_up()
    systems = systems or tuple(pythons)
    if "windows" in systems:
        atexit.register(emulators.stop_wine)
    pins = ["--constraint", ROOT / "constraints.txt", "--reinstall-package", "orebody"]
    for system in systems:
        emulators.install(system, *pins, f"{ROOT}[report]")
    write_inputs(CACHE / "inputs")
    expected = smoke("host", sys.executable, {})
    faults = [] if expected["exit status"] == "0" else ["The smoke failed on this machine."]
    for system in systems:
        found = smoke(system, pythons[system], EMULATED)
        for name in sorted(expected | found):
            print(f"{name:20} {expected.get(name, '-'):12} {found.get(name, '-')}")
            faults += [f"{name} differs on {system}"] * (expected.get(name) != found.get(name))
        if system == "linux":
            faults += wheel_faults(emulators.linux)
    if faults:
        sys.exit("\n".join([*faults, f"The outputs are in {CACHE / 'runs'}."]))
    print("Every system wrote the same.")


if __name__ == "__main__":
    main(*sys.argv[1:])
