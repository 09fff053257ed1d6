"""Every kind of point is clustered within the memory limit, or refused with one that would do."""

import re
import subprocess
import sys

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from scipy import sparse

import orebody as ob
from orebody.cli.app import run
from orebody.engines.memory import parse_size

LIMIT = 320e6
"""Python and its libraries leave about 100 MB of it, and each input takes more as points."""
RANDOM = np.random.default_rng(0)
WORDS = pa.array([f"w{word}" for word in range(3000)])
OPTIONS = {"k": 4, "init": "random", "max_iter": 1}
FILES = {
    "cosine": (
        lambda: {"e": pa.FixedSizeListArray.from_arrays(RANDOM.random(800_000), 16)},
        {"metric": "cosine"},
    ),
    "baskets": (
        lambda: {
            "items": pa.ListArray.from_arrays(
                np.arange(20_001) * 25, WORDS.take(RANDOM.integers(3000, size=500_000))
            )
        },
        {"metric": "cosine"},
    ),
    "categories": (
        lambda: (
            {f"x{place}": RANDOM.random(50_000) for place in range(8)}
            | {name: WORDS.take(RANDOM.integers(9, size=50_000)) for name in "ab"}
        ),
        {"categories": "a,b"},
    ),
}
PROGRAM = """
import numpy, orebody as ob
def status(name):
    return next(int(line.split()[1]) * 1024 for line in open("/proc/self/status") if name in line)
points, held = {path!r}, 0
if points.endswith(".npz"):
    before = status("VmRSS")
    from scipy import sparse
    points = sparse.vstack([sparse.load_npz(points)] * 20, "csr")
    held = status("VmRSS") - before
ob.kmeans(points, **{options!r}, engine=ob.Local({limit!r}))
print(status("VmHWM") - held)
"""
UNTRIMMED_COMMAND = """
import sys
from orebody.cli.app import run
from orebody.engines.memory import Trimmer
Trimmer.__call__ = lambda _: None
assert run(sys.argv[1:]) == 0
"""
on_linux = pytest.mark.skipif(sys.platform != "linux", reason="reads the peak from /proc")


def peak(path, options):
    program = PROGRAM.format(path=str(path), options=OPTIONS | options, limit=LIMIT)
    return int(subprocess.check_output([sys.executable, "-c", program]))


@on_linux
@pytest.mark.parametrize(("columns", "options"), FILES.values(), ids=FILES)
def test_a_file_is_clustered_within_the_limit(columns, options, tmp_path):
    rows = pa.table(columns())
    ob.kmeans(rows[:3000], **OPTIONS, **options)  # Compiling would take more memory.
    with pq.ParquetWriter(tmp_path / "points.parquet", rows.schema, compression="none") as writer:
        for _ in range(20):
            writer.write_table(rows)
    assert peak(tmp_path / "points.parquet", options) < LIMIT


@on_linux
def test_passes_over_spilled_points_reuse_their_memory(tmp_path):
    """The trimmer goes by the clock, so it is off, as if every pass were too quick for it."""
    rows = pa.table({f"x{place}": RANDOM.random(50_000) for place in range(16)})
    path = tmp_path / "points.parquet"
    with pq.ParquetWriter(path, rows.schema, compression="none", use_dictionary=False) as writer:
        for _ in range(20):
            writer.write_table(rows)
    words = ["kmeans", str(path), "-k", "4", "--init", "random", "--max-iter", "10", "--tol", "0"]
    assert run(words) == 0  # Compiling would take more memory.
    words += ["--threads", "2", "--memory", f"{LIMIT:.0f}"]
    command = [sys.executable, "-c", UNTRIMMED_COMMAND, *words]
    summary = subprocess.run(command, capture_output=True, text=True, check=True).stderr
    most, spilled = map(parse_size, re.search(r"peak memory (.+); (.+) spilled", summary).groups())
    assert spilled > 100e6 and most < LIMIT


@on_linux
@pytest.mark.parametrize("output", ["--labels", "--profile"])
def test_labels_and_profiles_are_written_within_the_limit(output, tmp_path):
    rows = pa.table({f"x{place}": RANDOM.random(2_000_000) for place in range(8)})
    pq.write_table(rows, path := tmp_path / "points.parquet")
    words = ["kmeans", str(path), "-k", "4", "--max-iter", "1", output, f"{tmp_path}/out.parquet"]
    assert run(words) == 0  # Compiling would take more memory.
    command = [sys.executable, "-m", "orebody", *words, "--threads", "2", "--memory", "350MB"]
    summary = subprocess.run(command, capture_output=True, text=True, check=True).stderr
    assert parse_size(re.search(r"peak memory (.+);", summary)[1]) < 350e6


@on_linux
def test_a_sparse_matrix_is_clustered_without_a_copy_in_memory(tmp_path):
    cells = (
        RANDOM.random(500_000, np.float32),
        RANDOM.integers([20_000, 30_000], size=(500_000, 2)).T,
    )
    rows = sparse.csr_array(cells)
    options = {"k": 2, "metric": "cosine", "standardize": True}
    ob.kmeans(rows[:3000], **OPTIONS | options)
    sparse.save_npz(tmp_path / "points.npz", rows, compressed=False)
    assert peak(tmp_path / "points.npz", options) < LIMIT


def test_centers_beyond_the_limit_are_refused_with_one_that_holds_them():
    points = sparse.random(200, 30_000, 0.01, "csr", random_state=0)
    with pytest.raises(ob.TooLargeError, match="30 centers of 30,000 coordinates") as refusal:
        ob.kmeans(points, **OPTIONS | {"k": 30}, engine=ob.Local(LIMIT, threads=1))
    engine = ob.Local(re.search(r"\d+MB", str(refusal.value))[0], threads=1)
    assert ob.kmeans(points, **OPTIONS | {"k": 30}, engine=engine).k == 30


def test_a_column_with_too_many_values_is_refused():
    table = {"id": pa.array(np.arange(400_000) // 1.1)}
    with pytest.raises(ob.TooLargeError, match="Column id has too many different values"):
        ob.kmeans(table, 2, categories="id", engine=ob.Local(LIMIT))
