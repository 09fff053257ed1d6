"""Seeded baskets of any size, as CSR matrices or text, and the public sets as CSR matrices."""

import gzip
from collections.abc import Callable, Iterator
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.csv
from scipy import sparse

from benchmarks.harness import data_folder, scratch_folder

BLOCK = 250_000


def _matrix(offsets: np.ndarray, items: np.ndarray, width: int) -> sparse.csr_matrix:
    entries = (np.ones(len(items), bool), items.astype(np.int32), offsets.astype(np.int32))
    matrix = sparse.csr_matrix(entries, shape=(len(offsets) - 1, width))
    matrix.sum_duplicates()
    return matrix


def sparse_blocks(baskets: int, drift: bool = False) -> Iterator[sparse.csr_matrix]:
    """Shop-like baskets of about 10 of 10,000 items: a few of 2,000 patterns, each item of a
    pattern kept with chance 0.75. With `drift`, the popular patterns change along the file."""
    rng = np.random.default_rng(0)
    popularity = 1 / (np.arange(10_000) + 20)
    patterns = rng.choice(10_000, (2_000, 8), p=popularity / popularity.sum())
    present = np.arange(8) < np.clip(rng.poisson(4.5, 2_000), 1, 8)[:, None]
    for start in range(0, baskets, BLOCK):
        rows = min(BLOCK, baskets - start)
        ends = np.cumsum(1 + rng.poisson(2, rows))
        turn = 2_000 * start // baskets if drift else 0
        picks = (rng.exponential(400, ends[-1]).astype(int) + turn) % 2_000
        kept = present[picks] & (rng.random((len(picks), 8), np.float32) < 0.75)
        kept[:, 0] = True
        offsets = np.append(0, np.cumsum(kept.sum(axis=1))[ends - 1])
        yield _matrix(offsets, patterns[picks][kept], 10_000)


def dense_blocks(baskets: int) -> Iterator[sparse.csr_matrix]:
    """Survey-like rows: 16 questions of 4 answers, from 8 kinds of respondent who each give their
    usual answer with a chance between 0.5 and 0.95."""
    rng = np.random.default_rng(0)
    usual = rng.choice(4, (8, 16), p=[0.6, 0.25, 0.1, 0.05])
    loyalty = rng.uniform(0.5, 0.95, 16)
    for start in range(0, baskets, BLOCK):
        rows = min(BLOCK, baskets - start)
        loyal = rng.random((rows, 16), np.float32) < loyalty
        answers = np.where(
            loyal, usual[rng.integers(8, size=rows)], rng.integers(4, size=(rows, 16))
        )
        yield _matrix(np.arange(rows + 1) * 16, (answers + np.arange(16) * 4).ravel(), 64)


def _zipf_rows(sizes: np.ndarray, items: int, power: float) -> sparse.csr_matrix:
    """Independent draws, whose chances fall with a power of the item's place."""
    rng = np.random.default_rng(0)
    chances = 1 / np.arange(1, items + 1) ** power
    picks = rng.choice(rng.permutation(items), sizes.sum(), p=chances / chances.sum())
    return _matrix(np.append(0, np.cumsum(sizes)), picks, items)


def _copies(baskets: int, models: int, size: int, items: int, kept: float) -> sparse.csr_matrix:
    """Each basket copies one of a few models, but swaps some of its items for random ones."""
    rng = np.random.default_rng(0)
    rows = rng.integers(items, size=(models, size))[rng.integers(models, size=baskets)]
    rows = np.where(rng.random(rows.shape) < kept, rows, rng.integers(items, size=rows.shape))
    return _matrix(np.arange(baskets + 1) * size, rows.ravel(), items)


def _lengths(baskets: int, median: int, spread: float) -> np.ndarray:
    return 1 + np.random.default_rng(1).lognormal(np.log(median), spread, baskets).astype(int)


SHAPES: dict[str, Callable[[], sparse.csr_matrix]] = {
    "million items": lambda: _zipf_rows(np.full(500_000, 12), 2_000_000, 0.7),
    "clicks": lambda: _zipf_rows(_lengths(500_000, 3, 1.3), 40_000, 1.0),
    "documents": lambda: _zipf_rows(_lengths(20_000, 150, 0.8), 200_000, 1.0),
    "long baskets": lambda: _zipf_rows(np.full(500, 2_000), 100_000, 0.0),
    "near duplicates": lambda: _copies(200_000, 200, 12, 5_000, 0.95),
    "long near duplicates": lambda: _copies(1_000, 100, 200, 10_000, 0.97),
    "genes": lambda: _copies(80, 8, 600, 5_000, 0.5),
    "coin flips": lambda: _zipf_rows(np.full(20_000, 30), 200, 0.0),
}
"""Inputs of other shapes than the public sets'."""


def write_lines(path: Path, blocks: Iterator[sparse.csr_matrix]) -> Path:
    """Write a basket a line, items separated by spaces, unless the file is already there."""
    if not path.exists():
        partial = path.with_suffix(".partial")
        options = pa.csv.WriteOptions(include_header=False, quoting_style="none")
        with pa.csv.CSVWriter(
            partial, pa.schema({"line": pa.string()}), write_options=options
        ) as out:
            for block in blocks:
                items = pa.ListArray.from_arrays(block.indptr, pc.cast(block.indices, pa.string()))
                out.write(pa.table({"line": pc.binary_join(items, " ")}))
        partial.rename(path)
    return path


def public_lines(name: str) -> list[list[int]]:
    with gzip.open(data_folder() / "fimi" / f"{name}.dat.gz", "rt") as lines:
        return [list(map(int, line.split())) for line in lines if line.strip()]


def blocks(name: str) -> Iterator[sparse.csr_matrix]:
    """A shape by its name, or N million baskets as `sparse-N` or `dense-N`."""
    if name in SHAPES:
        return iter([SHAPES[name]()])
    kind, _, millions = name.partition("-")
    return {"sparse": sparse_blocks, "dense": dense_blocks}[kind](int(float(millions) * 1e6))


def matrix(name: str) -> sparse.csr_matrix:
    """A public set by its name, or what `blocks` makes of the name."""
    path = scratch_folder() / f"{name}.npz"
    if not path.exists():
        if name in SHAPES or name.startswith(("sparse-", "dense-")):
            made = sparse.vstack(list(blocks(name)), format="csr")
        else:
            lines = pa.array(public_lines(name))
            items = lines.values.to_numpy()
            made = _matrix(lines.offsets.to_numpy(), items, items.max() + 1)
        sparse.save_npz(path, made, compressed=False)
    return sparse.load_npz(path)
