"""Sequences from file to file, against stand-alone programs, rusket and MLlib.

Cases: `public-NAME`, `rusket-NAME`, `mllib-NAME`, `shape-NAME` and `events-2m` or `events-20m`.
The programs in OREBODY_PEERS are sequoia, lcm_seq, and cSPADE's getconf, exttpose and spade.
sequoia 2.16 must be patched to pass its target on as its mode, or it ignores `-tc`.
"""

import gzip
import re
import subprocess
from collections.abc import Callable, Iterator
from functools import cache, partial
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.csv
import pyarrow.parquet as pq

import orebody as ob
from benchmarks import harness
from benchmarks.harness import OREBODY, Timing, best_of, check, chosen, compare, peer_program
from benchmarks.scale import spark_session

Events = list[list[int]]
PEER_SECONDS = 10


class Case(NamedTuple):
    data: str
    count: int
    gap: int | None = None
    kind: str = "all"

    def __str__(self) -> str:
        gap, kind = f", gap {self.gap}" * bool(self.gap), f", {self.kind}" * (self.kind != "all")
        return f"{self.data}, {self.count}{gap}{kind}"

    @property
    def options(self) -> dict[str, Any]:
        return {"min_count": self.count, "max_gap": self.gap, "kind": self.kind}


PUBLIC = [
    Case("sign", 37),
    Case("bms2", 24),
    Case("kosarak", 140),
    Case("kosarak", 70, 3),
    Case("online-retail", 65),
    Case("online-retail", 65, 2),
    Case("gen10k", 400),
    Case("bms2", 24, kind="closed"),
]
SHAPES = {
    # Sequences, their events, items in an event, and items in all.
    Case("long", 150, 5): (300, 3000, 1, 300),
    Case("wide", 200): (2000, 5, 60, 20_000),
    Case("huge-alphabet", 20): (100_000, 8, 1, 1_000_000),
    Case("long-text", 10, 4): (1000, 600, 1, 20_000),
    Case("small-alphabet", 1500): (3000, 40, 1, 12),
    Case("tiny-alphabet", 20, 1): (500, 2000, 1, 4),
}


def skewed(rng: np.random.Generator, items: int, shape: Any) -> np.ndarray:
    """Items whose chances fall with their number."""
    return np.asarray((items / 20 + 1) ** rng.random(shape) * 20 - 19, np.int64)


@cache
def sequences_of(name: str) -> list[Events]:
    if shape := next((shape for case, shape in SHAPES.items() if case.data == name), None):
        drawn = skewed(np.random.default_rng(0), shape[3], shape[:3]).tolist()
        return [[sorted(set(event)) for event in events] for events in drawn]
    if name == "online-retail":
        lines = ob.read_table(harness.data_folder() / "baskets" / name).where("Quantity > 0")
        visits = lines.sequences("CustomerID", "date(InvoiceDate)", item="StockCode")["events"]
        codes: dict[str, int] = {}
        return [
            [sorted({codes.setdefault(item, len(codes) + 1) for item in event}) for event in events]
            for events in visits.to_pylist()
        ]
    with gzip.open(harness.data_folder() / "sequences" / f"{name}.txt.gz", "rt") as file:
        return [[list(map(int, x.split())) for x in line.split("-1")[:-1]] for line in file]


def input_file(name: str, form: str) -> Path:
    """The data as a program takes it: in SPMF's format, an item an event, or cSPADE's binary."""
    path = harness.scratch_folder() / f"sequences-{name}.{form}"
    if path.exists():
        return path
    sequences = sequences_of(name)
    if form == "data":
        numbers = (
            number
            for sequence, events in enumerate(sequences, 1)
            for time, event in enumerate(events, 1)
            for number in (sequence, time, len(event), *sorted(event))
        )
        np.fromiter(numbers, np.int32).tofile(path)
        return path
    gap, end = (" -1 ", " -1 -2\n") if form == "spmf" else (" ", "\n")
    lines = (gap.join(" ".join(map(str, event)) for event in events) + end for events in sequences)
    path.write_text("".join(lines))
    return path


def commands(case: Case, out: Path) -> Iterator[tuple[str, list[list[Any]]]]:
    """Each program that can mine the case. cSPADE is not charged for making its binary input."""
    sequences = sequences_of(case.data)
    if all(len(event) == 1 for events in sequences for event in events):
        lines = input_file(case.data, "lines")
        if not case.gap and (sequoia := peer_program("sequoia")):
            options = ["-tc" if case.kind == "closed" else "-ts", f"-s-{case.count}", "-v (%a)"]
            yield "sequoia", [[sequoia, *options, lines, out]]
        if case.kind == "all" and (lcm := peer_program("lcm_seq")):
            gap = ["-g", case.gap] if case.gap else []
            yield "LCMseq", [[lcm, "Cf", "-l", 1, *gap, lines, case.count, out]]
    tools = [peer_program(name) for name in ("getconf", "exttpose", "spade")]
    if case.kind == "all" and all(tools):
        (out.parent / "in.data").write_bytes(input_file(case.data, "data").read_bytes())
        support, gap = (case.count - 0.5) / len(sequences), ["-u", case.gap] if case.gap else []
        steps: list[list[Any]] = [
            ["-o", "in"],
            ["-o", "in", "-p", 1, "-l", "-x", "-s", support],
            ["-s", support, *gap, "-e", 1, "-o"],
        ]
        yield "cSPADE", [[tool, "-i", "in", *step] for tool, step in zip(tools, steps, strict=True)]


def run_peer(name: str, steps: list[list[Any]], out: Path) -> Timing | None:
    """None if the program refuses the data, as sequoia does when an item repeats."""

    def call() -> None:
        for step in steps:
            with (out if name == "cSPADE" else out.with_suffix(".log")).open("wb") as shown:
                # Without a pipe to wait on, a timeout polls, and adds up to 50 ms.
                streams: dict[str, Any] = {"stdout": shown, "stderr": subprocess.PIPE}
                command = list(map(str, step))
                subprocess.run(command, cwd=out.parent, check=True, timeout=PEER_SECONDS, **streams)

    def answer(_: None) -> tuple[int, int]:
        counts = re.findall(rb"\d (?:\(|-- )(\d+)", out.read_bytes())
        return len(counts), sum(map(int, counts))

    try:
        return best_of(call, answer, runs=3, budget=0.5)
    except subprocess.TimeoutExpired:
        return Timing(PEER_SECONDS, None)
    except subprocess.CalledProcessError:
        return None


def answer_in(path: Path) -> tuple[int, int]:
    options = pyarrow.csv.ConvertOptions(include_columns=["count"])
    counts = pyarrow.csv.read_csv(path, convert_options=options)["count"].to_numpy()
    return len(counts), int(counts.sum())


def closed_by_definition(case: Case) -> tuple[int, int]:
    """From all the frequent patterns, for events of one item."""
    found = ob.frequent_sequences(input_file(case.data, "spmf"), min_count=case.count)
    counts = {tuple(item for (item,) in row["sequence"]): row["count"] for row in found}
    parts = ((p[:at] + p[at + 1 :], count) for p, count in counts.items() for at in range(len(p)))
    absorbed = {part for part, count in parts if counts.get(part) == count}
    closed = [count for pattern, count in counts.items() if pattern not in absorbed]
    return len(closed), sum(closed)


def ours(case: Case, folder: Path) -> Timing:
    path, out = input_file(case.data, "spmf"), folder / "patterns.csv"

    def call() -> None:
        ob.frequent_sequences(path, **case.options).write(out)

    call()
    return best_of(call, lambda _: answer_in(out), runs=3, budget=1)


def against_programs(case: Case, folder: Path, target: float | None) -> float | None:
    timing, out = ours(case, folder), folder / "peer.txt"
    ran = {name: run_peer(name, steps, out) for name, steps in commands(case, out)}
    peers = {name: peer for name, peer in ran.items() if peer}
    if case.kind == "closed":  # sequoia misses a few, so it cannot be the judge.
        check(str(case), timing.answer, closed_by_definition(case))
    for name, peer in peers.items() if case.kind == "all" else ():
        check(f"{case} by {name}", timing.answer, peer.answer or timing.answer)
    options = [f"--{key.replace('_', '-')}={x}" for key, x in case.options.items() if x]
    command = [*OREBODY, "sequences", input_file(case.data, "spmf"), *options, "-o", f"{out}.csv"]
    cold = harness.duration(harness.run_process(command).seconds)
    notes = f"{timing.answer[0]:,} patterns; {cold} as a command"
    if not peers:
        harness.record(str(case), harness.duration(timing.seconds), notes)
        return None
    name, best = min(peers.items(), key=lambda peer: peer[1].seconds)
    if best.answer and best.answer != timing.answer:
        notes += f"; {name} finds only {best.answer[0]:,}"
    return compare(
        str(case), timing.seconds, name, best.seconds, target, notes, stopped=not best.answer
    )


def against_rusket(case: Case, folder: Path) -> None:
    from rusket import PrefixSpan

    lists = [[item for (item,) in events] for events in sequences_of(case.data)]
    theirs = best_of(PrefixSpan(lists, case.count).mine, lambda x: (len(x), x.support.sum()))
    check(str(case), (timing := ours(case, folder)).answer, theirs.answer)
    compare(str(case), timing.seconds, "rusket, mining alone", theirs.seconds, 8)


def against_mllib(case: Case, spark: Any) -> None:
    from pyspark.ml.fpm import PrefixSpan

    path = harness.scratch_folder() / f"sequences-{case.data}.parquet"
    pq.write_table(pa.table({"sequence": sequences_of(case.data)}), path, row_group_size=5000)
    frame = spark.read.parquet(str(path)).cache()
    miner = PrefixSpan(minSupport=(case.count - 0.5) / frame.count(), maxPatternLength=1000)

    def timed(mine: Callable[[], Any], column: str) -> Timing:
        return best_of(
            lambda: tuple(mine().selectExpr("count(*)", f"sum({column})").first()),
            runs=2,
            budget=30,
        )

    timing = timed(lambda: ob.frequent_sequences(frame, **case.options).to_spark(), "count")
    theirs = timed(partial(miner.findFrequentSequentialPatterns, frame), "freq")
    check(str(case), timing.answer, theirs.answer)
    compare(str(case), timing.seconds, "MLlib's PrefixSpan", theirs.seconds, 10)


def order_lines(millions: int) -> Path:
    """Shuffled lines, 20 for each customer, of 20,000 items and on any day of a year."""
    path, rng = harness.scratch_folder() / f"events-{millions}.parquet", np.random.default_rng(0)
    if not path.exists():
        rows = millions * 10**6
        days = pa.array(rng.integers(19_000, 19_365, rows, np.int32), pa.date32())
        who, items = rng.integers(0, rows // 20, rows), skewed(rng, 20_000, rows)
        pq.write_table(pa.table({"who": who, "day": days, "item": items}), path)
    return path


def scaling(sizes: list[int], folder: Path) -> None:
    if sizes:
        harness.section("Sequences from order lines under `--memory 1GB`, whole process")
    for limits in ([], ["--max-gap=60d"]):
        for millions in sizes:
            options = ["--sequence=who", "--time=day", "--item=item", "--min-support=0.1%", *limits]
            command = [*OREBODY, "sequences", order_lines(millions), *options, "--memory=1GB"]
            run = harness.run_process([*command, "-o", folder / "patterns.csv"])
            found, peak = answer_in(folder / "patterns.csv")[0], harness.megabytes(run.peak_bytes)
            notes = f"{found:,} patterns; peak {peak} of 1,000"
            harness.record(
                " ".join([f"{millions} million events", *limits]),
                harness.duration(run.seconds),
                notes,
            )


def main(wanted: list[str]) -> None:
    def among(group: str, cases: Any) -> list[Case]:
        picked = [case for case in cases if chosen(f"{group}-{case}", wanted)]
        if picked:
            harness.section(f"Sequences: {group}")
        return picked

    with harness.memory_folder() as name:
        folder = Path(name)
        ratios = [against_programs(case, folder, 2) for case in among("public", PUBLIC)]
        harness.mean([ratio for ratio in ratios if ratio], 5)
        for case in among("shape", SHAPES):
            against_programs(case, folder, None)
        for case in among("rusket", PUBLIC[:3]):
            against_rusket(case, folder)
        scaling([size for size in (2, 20) if chosen(f"events-{size}m", wanted)], folder)
    if on_spark := among("mllib", [PUBLIC[0], PUBLIC[2], PUBLIC[6]]):
        with spark_session() as spark:
            for case in on_spark:
                against_mllib(case, spark)
