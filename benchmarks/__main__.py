"""python -m benchmarks AREA [CASE...]: print an area's tables. A CASE is part of a case's name."""

import importlib
import pkgutil
import sys
from pathlib import Path

from benchmarks.harness import hardware

SUPPORT = {"__main__", "generate", "harness"}

if __name__ == "__main__":
    modules = pkgutil.iter_modules([str(Path(__file__).parent)])
    areas = sorted(module.name for module in modules if module.name not in SUPPORT)
    if len(sys.argv) < 2 or sys.argv[1] not in areas:
        sys.exit(f"{__doc__}\nAreas: {', '.join(areas)}")
    print(hardware(), flush=True)
    importlib.import_module(f"benchmarks.{sys.argv[1]}").main(sys.argv[2:])
