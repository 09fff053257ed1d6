"""`orebody compile` leaves no kernel out."""

import ast
import os
import subprocess
import sys
from pathlib import Path

import pytest

import orebody as ob
from orebody._support.kernel_cache import PACKAGE, _build, portable_entries
from orebody._support.processors import runs_portable
from orebody._support.simd import has_dot_bytes

OREBODY = [sys.executable, "-m", "orebody"]
SHOP = Path(__file__).parents[1] / "examples/shop.csv"


def kernels():
    """Each one's name, by the start of the path of its entries."""
    for path in PACKAGE.rglob("*.py"):
        for node in ast.walk(ast.parse(path.read_bytes())):
            decorators = map(ast.unparse, getattr(node, "decorator_list", ()))
            if any(name.endswith("kernel") for name in decorators):
                yield f"{_build(path.parent)}/{node.name}", f"{path.parents[1].name}.{node.name}"


@pytest.mark.skipif(not runs_portable(), reason="this processor is older than the baseline")
def test_every_kernel_is_compiled_and_later_runs_compile_none(tmp_path):
    """A kernel that is left out needs a call in its subject's module of `orebody.warm_ups`."""
    ob.compile_kernels()
    entries = portable_entries()
    wanted, compiled = dict(kernels()), {place.partition("-")[0] for place in entries}
    assert "itemsets.search" in wanted.values()
    left_out = {name for start, name in wanted.items() if start not in compiled}
    left_out -= set() if has_dot_bytes() else {"clusters.encode"}
    assert not left_out, f"No warm-up calls {sorted(left_out)}"

    cache = tmp_path / "cache"
    for place, entry in entries.items():
        (cache / place).parent.mkdir(parents=True, exist_ok=True)
        (cache / place).write_bytes(entry.read_bytes())
    (tmp_path / "points.csv").write_text("x,y\n" + "".join(f"{n % 7},{n / 3}\n" for n in range(99)))
    for job in (["rules", SHOP, "--prune"], ["kmeans", tmp_path / "points.csv", "-k", "3"]):
        environment = {**os.environ, "OREBODY_CACHE_DIR": str(cache)}
        subprocess.run([*OREBODY, *job], env=environment, check=True, capture_output=True)
    assert len(list(cache.glob("*/*"))) == len(entries)


def test_compiling_into_a_folder_that_cannot_be_written_is_an_error(tmp_path):
    (tmp_path / "file").touch()
    environment = {**os.environ, "OREBODY_CACHE_DIR": str(tmp_path / "file")}
    done = subprocess.run([*OREBODY, "compile"], env=environment, capture_output=True, text=True)
    assert done.returncode == 1
    assert f"Cannot write to {tmp_path / 'file'}.\nSet OREBODY_CACHE_DIR" in done.stderr
