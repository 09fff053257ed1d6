"""Itemsets from file to file, beside the stand-alone C miners.

OREBODY_PEERS names a folder with `lcm_all` and `lcm_closed` (LCM 3's `fim_all` and `fim_closed`),
and Christian Borgelt's `eclat` and `fpgrowth`. They use one thread, and write each set's count.
Orebody's .txt has no counts, so its .csv, which has supports too, is timed beside it.

Cases are named `KIND DATA COUNT`, as in `closed retail 9`; a key of TABLES picks a table.
"""

import gzip
import os
import subprocess
import time
import warnings
from collections.abc import Iterator
from functools import partial
from itertools import chain
from pathlib import Path
from typing import NamedTuple

import numba
import numpy as np

import orebody as ob
from benchmarks import generate, sequences
from benchmarks.harness import (
    OREBODY,
    check,
    chosen,
    compare,
    data_folder,
    duration,
    mean,
    megabytes,
    memory_folder,
    peer_program,
    record,
    scratch_folder,
    section,
)

TABLES = {
    "fimi": [
        ("all", "retail", 9),
        ("all", "retail", 4),
        ("all", "T10I4D100K", 10),
        ("all", "BMS-WebView-1", 36),
        ("all", "chess", 1598),
        ("all", "chess", 1000),
        ("all", "mushroom", 407),
        ("all", "connect", 47290),
        ("closed", "retail", 9),
        ("closed", "chess", 1598),
        ("closed", "chess", 1000),
        ("closed", "connect", 27000),
        ("maximal", "retail", 9),
        ("maximal", "chess", 1000),
        ("maximal", "connect", 20000),
    ],
    "others": [
        ("all", "T10I4D100K", 3),
        ("all", "sparse-1", 100),
        ("all", "dense-1", 50_000),
        ("all", "clicks", 200),
        ("all", "coin flips", 50),
        ("closed", "mushroom", 20),
        ("closed", "near duplicates", 20),
        ("maximal", "BMS-WebView-1", 30),
    ],
    "untuned": [
        ("all", "kosarak", 70),
        ("all", "bms2", 8),
        ("all", "sign", 150),
        ("all", "online-retail", 60),
        ("closed", "online-retail", 60),
        ("closed", "gen10k", 200),
        ("maximal", "kosarak", 50),
    ],
}
TITLES = {
    "fimi": "FIMI's sets, which it was tuned on",
    "others": "other shapes, which it was tuned on",
    "untuned": "the sequence sets as baskets, which it was not tuned on",
}
LONG_SECONDS = 2
"""Where a peer takes this long, the whole command has a target too."""
RUNS, BUDGET_SECONDS = 7, 0.4
PATIENCE_SECONDS = 10


class Digest(NamedTuple):
    """Sums over a file's lines, which the order of lines and of items does not change."""

    sets: int
    items: int
    counted_items: int


@numba.njit
def _add_up(text: np.ndarray) -> tuple[int, int, int]:
    """A line's numbers are its items, up to a `(` or a `]`. The next is its count."""
    sets = items = counted_items = line = count = field = 0
    number = -1
    for letter in text:
        if 48 <= letter <= 57:
            number = 10 * max(number, 0) + letter - 48
            continue
        if number >= 0 and field == 0:
            mixed = (number + 1) * 0x2545F4914F6CDD1D
            line += mixed ^ mixed >> 29
        elif number >= 0 and field == 1:
            count, field = number, 2
        number = -1
        if letter == 40 or letter == 93:
            field = 1
        elif letter == 10:
            mixed = line ^ line >> 31
            sets += line != 0
            items, counted_items = items + mixed, counted_items + mixed * count
            line = count = field = 0
    return sets, items, counted_items


def digest(path: Path) -> Digest:
    return Digest(*_add_up(np.asarray(np.memmap(path, mode="r"))))


def baskets_file(name: str) -> Path:
    path, public = scratch_folder() / f"{name}.dat", data_folder() / "fimi" / f"{name}.dat.gz"
    if not path.exists() and public.exists():
        # Without an empty line, Borgelt's programs leave out the sets that are in every basket.
        path.write_bytes(gzip.decompress(public.read_bytes()).rstrip() + b"\n\n")
    if not path.exists() and any(case.data == name for case in sequences.PUBLIC):
        baskets = (sorted(set(chain(*events))) for events in sequences.sequences_of(name))
        path.write_text("".join(" ".join(map(str, items)) + "\n" for items in baskets) + "\n")
    return path if path.exists() else generate.write_lines(path, generate.blocks(name))


def fastest(call: partial[object], output: Path) -> float:
    """The best time of several. Deleting the last output is no part of it."""
    times: list[float] = []
    while len(times) < RUNS and sum(times) < BUDGET_SECONDS:
        output.unlink(missing_ok=True)
        start = time.perf_counter()
        call()
        times.append(time.perf_counter() - start)
    return min(times)


def run(command: list[str | Path], limit: float | None = None) -> None:
    # Waiting on a pipe notices the end at once, where a bare timeout would poll.
    subprocess.run(command, check=True, capture_output=True, timeout=limit)


def peer_commands(kind: str, source: Path, count: int, output: Path) -> Iterator[tuple[str, list]]:
    """The likely winner comes first. LCM 3's program for maximal sets does not build."""
    target = {"all": "-ts", "closed": "-tc", "maximal": "-tm"}[kind]
    names = {"all": "lcm_all eclat fpgrowth", "closed": "fpgrowth lcm_closed eclat"}
    for name in names.get(kind, "fpgrowth eclat").split():
        if not (program := peer_program(name)):
            continue
        if name.startswith("lcm"):
            yield "LCM 3", [program, source, str(count), output]
        else:
            yield name, [program, target, f"-s-{count}", "-v (%a)", source, output]


def best_peer(case: str, commands: Iterator, output: Path, answer: Digest) -> tuple[float, str]:
    """Each is stopped once it is well behind the best so far. Every finished answer is checked."""
    best = (float("inf"), "")
    for name, command in commands:
        limit = min(PATIENCE_SECONDS, 1.2 * best[0] + 0.02)
        try:
            seconds = fastest(partial(run, command, limit), output)
        except subprocess.TimeoutExpired:
            continue
        check(f"{case}, {name}", answer, digest(output))
        best = min(best, (seconds, name))
    return best


def mine(source: Path, kind: str, count: int, output: Path) -> None:
    ob.frequent_itemsets(source, min_count=count, kind=kind).write(output)


def write_bytes(size: int, output: Path, block: bytes = b"1" * (2 << 20)) -> None:
    with output.open("wb") as stream:
        for start in range(0, size, len(block)):
            stream.write(memoryview(block)[: size - start])


def row(kind: str, name: str, count: int, folder: Path) -> float | None:
    case, source = f"{name}, {count:,}, {kind}", baskets_file(name)
    text, csv = folder / "sets.txt", folder / "sets.csv"
    as_csv = fastest(partial(mine, source, kind, count, csv), csv)
    answer = digest(csv)
    csv.unlink()
    seconds = fastest(partial(mine, source, kind, count, text), text)
    check(case, answer[:2], digest(text)[:2])
    size = text.stat().st_size
    limit = fastest(partial(write_bytes, size, text), text)
    options = ["--min-count", str(count), "--kind", kind, "-o", text]
    whole = fastest(partial(run, [*OREBODY, "itemsets", source, *options]), text)
    check(f"{case}, as a command", size, text.stat().st_size)

    theirs, peer = best_peer(case, peer_commands(kind, source, count, text), text, answer)
    text.unlink(missing_ok=True)

    def beside(seconds: float) -> str:
        return duration(seconds) + f" ({theirs / seconds:.2g}x)" * bool(peer)

    missed = bool(peer) and theirs > LONG_SECONDS and theirs < 2 * whole
    notes = (
        f"{answer.sets:,} sets; writing {megabytes(size)} alone {duration(limit)}; "
        f"as CSV {beside(as_csv)}; as a command {beside(whole)}{', **missed** 2x' * missed}"
    )
    if peer:
        return compare(case, seconds, peer, theirs, 2, notes)
    record(case, duration(seconds), f"No peer finished. {notes}")
    return None


def main(wanted: list[str]) -> None:
    warnings.simplefilter("ignore", ob.OrebodyWarning)
    # Commands start from cached bytecode, as those of an installed package do.
    os.environ |= {"PYTHONDONTWRITEBYTECODE": "", "PYTHONPYCACHEPREFIX": f"{scratch_folder()}/pyc"}
    run([*OREBODY, "itemsets", baskets_file("chess"), "--min-count", "3000"])
    with memory_folder() as name:
        folder = Path(name)
        for warming in ("retail", "chess"):
            mine(
                baskets_file(warming), "all", 20 if warming == "retail" else 2200, folder / "a.csv"
            )
        for table, cases in TABLES.items():
            if cases := [c for c in cases if chosen(f"{table} {' '.join(map(str, c))}", wanted)]:
                section(f"Itemsets from file to text, warm Python: {TITLES[table]}")
                ratios = [row(*case, folder) for case in cases]
                mean(list(filter(None, ratios)), 4)
