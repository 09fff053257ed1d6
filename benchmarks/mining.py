"""Itemsets from data in memory to the complete result, beside pyfim, rusket and mlxtend.

Cases are named `TABLE DATA COUNT`, as in `all retail 9`. Each tool runs in a forked process of its
own, so that it can be given a time limit.
"""

import gc
import math
import statistics
import warnings
from collections.abc import Callable, Iterator
from functools import cache, partial
from itertools import pairwise
from typing import Any, NamedTuple

import fim
import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc
import rusket
from mlxtend import frequent_patterns

import orebody as ob
from benchmarks import generate
from benchmarks.harness import (
    Timing,
    best_of,
    check,
    chosen,
    duration,
    header,
    isolated,
    peak_growth,
    row,
)

PUBLIC = [
    ("retail", 9),
    ("retail", 4),
    ("T10I4D100K", 10),
    ("BMS-WebView-1", 36),
    ("chess", 1598),
    ("mushroom", 407),
    ("connect", 54046),
    ("connect", 47290),
]
GENERATED = [("sparse-10", 1000), ("dense-10", 100_000)]
LARGE_ANSWERS = [("retail", 4), ("chess", 1598), ("mushroom", 407), ("connect", 47290)]
TOPS = [
    ("retail", 1000),
    ("retail", 100_000),
    ("T10I4D100K", 10_000),
    ("connect", 10_000),
    ("sparse-1", 1000),
]
MLXTEND_SECONDS = 20


class Tool(NamedTuple):
    call: Callable[[], Any]
    summarize: Callable[[Any], tuple[int, ...]]
    """The number of sets, the sum of their counts, and the sum of their items."""


matrix = cache(generate.matrix)


@cache
def lists(name: str) -> list[list[int]]:
    baskets = matrix(name)
    items = np.array(range(baskets.shape[1]), object)[baskets.indices].tolist()
    gc.disable()
    # pyfim leaves out the sets that are in every basket, unless one basket is empty.
    made = [items[start:end] for start, end in pairwise(baskets.indptr.tolist())] + [[]]
    gc.freeze()
    gc.enable()
    return made


def ours(baskets: Any, **options: Any) -> Tool:
    def summarize(table: pa.Table) -> tuple[int, ...]:
        items = pc.sum(pc.list_flatten(table["items"])).as_py()
        return len(table), pc.sum(table["count"]).as_py(), items

    return Tool(lambda: ob.frequent_itemsets(baskets, **options).to_arrow(), summarize)


def pyfim(miner: str, name: str, count: int, kind: str = "all") -> Tool:
    def summarize(found: list[Any]) -> tuple[int, ...]:
        return len(found), sum(count for _, count in found), sum(sum(items) for items, _ in found)

    target = {"all": "s", "closed": "c", "maximal": "m"}[kind]
    return Tool(partial(getattr(fim, miner), lists(name), target, -count), summarize)


def frame_tool(mine: Callable[..., Any], baskets: Any, count: int) -> Tool:
    total = baskets.shape[0]

    def summarize(found: pd.DataFrame) -> tuple[int, ...]:
        items = pc.sum(pc.list_flatten(pa.array(found["itemsets"]))).as_py()
        return len(found), int((found["support"] * total).round().sum()), items

    return Tool(partial(mine, baskets, (count - 0.5) / total, use_colnames=False), summarize)


def rusket_miner(miner: str, name: str, count: int) -> Tool:
    def mine(baskets: Any, support: float, use_colnames: bool) -> pd.DataFrame:
        return getattr(rusket, miner)(
            baskets, min_support=support, use_colnames=use_colnames
        ).mine()

    return frame_tool(mine, matrix(name), count)


def mlxtend(name: str, count: int) -> Tool:
    with warnings.catch_warnings(action="ignore"):
        frame = pd.DataFrame.sparse.from_spmatrix(matrix(name))
    tool = frame_tool(frequent_patterns.fpgrowth, frame, count)
    return tool._replace(
        summarize=lambda found: tool.summarize(found.assign(itemsets=found["itemsets"].map(list)))
    )


def run(tool: Tool, limit: float = 200, budget: float = 2) -> Timing | None:
    timed = partial(best_of, *tool, runs=15, budget=budget)
    return isolated(timed, limit=limit, start="fork")


def run_ours(tool: Tool) -> Timing:
    def warmed() -> Timing:
        ob.frequent_itemsets([[1, 2]], min_count=1).to_arrow()
        return best_of(*tool, runs=15, budget=0.7)

    return isolated(warmed, limit=200, start="fork")


def fastest(answer: Any, tools: dict[str, Tool]) -> tuple[float, str]:
    """The best time among tools that give `answer`. One that is behind is stopped."""
    best = (math.inf, "")
    for name, tool in tools.items():
        limit, budget = min(300, 1.2 * best[0] + 2), min(2, 3 * best[0])
        if not (timing := run(tool, limit, budget)):
            continue
        if name == "rusket LCM" and timing.answer != answer:
            print(f"({name} gives {timing.answer[0]:,} sets, so it is not counted)")
            continue
        check(name, answer, timing.answer)
        best = min(best, (timing.seconds, name))
    return best


def pyfim_miners(name: str, count: int, kind: str = "all") -> dict[str, Tool]:
    return {f"pyfim {miner}": pyfim(miner, name, count, kind) for miner in ("fpgrowth", "eclat")}


def rusket_miners(name: str, count: int) -> dict[str, Tool]:
    miners = ("FPGrowth", "Eclat", "FIN", "NegFIN")
    return {f"rusket {miner}": rusket_miner(miner, name, count) for miner in miners}


def contenders(
    miners: Callable[[str, int], dict[str, Tool]], name: str, count: int
) -> dict[str, Tool]:
    """A library's miners. On generated data, only the one that is fastest on a tenth of it."""
    if (name, count) not in GENERATED:
        return miners(name, count)
    tenth = name.removesuffix("0"), count // 10
    answer = run_ours(ours(matrix(tenth[0]), min_count=tenth[1])).answer
    _, winner = fastest(answer, miners(*tenth))
    return {winner: miners(name, count)[winner]}


def cases(
    table: str, wanted: list[str], among: list[tuple[str, int]], *columns: str
) -> Iterator[tuple[str, int]]:
    picked = [(name, count) for name, count in among if chosen(f"{table} {name} {count}", wanted)]
    if picked:
        header(table, *columns)
    for name, count in picked:
        yield name, count
        if (name, count) in GENERATED:
            lists.cache_clear()
            matrix.cache_clear()


def timed_peer(best: tuple[float, str]) -> str:
    return f"{duration(best[0])} ({best[1]})"


def all_sets_row(name: str, count: int) -> tuple[float, ...]:
    timing = run_ours(ours(matrix(name), min_count=count))
    rust, c = (
        fastest(timing.answer, contenders(miners, name, count))
        for miners in (rusket_miners, pyfim_miners)
    )
    from_lists = run_ours(ours(lists(name), min_count=count))
    check(f"{name} from lists", timing.answer, from_lists.answer)
    ratios = min(rust, c)[0] / timing.seconds, c[0] / from_lists.seconds
    times = duration(timing.seconds), duration(from_lists.seconds), timed_peer(rust), timed_peer(c)
    row(f"{name}, {count}", f"{timing.answer[0]:,}", *times, *(f"{ratio:.1f}x" for ratio in ratios))
    return ratios


def condensed_row(kind: str, name: str, count: int) -> tuple[float, ...]:
    timing = run_ours(ours(matrix(name), min_count=count, kind=kind))
    peers = pyfim_miners(name, count, kind)
    if kind == "closed":
        peers["rusket LCM"] = rusket_miner("LCM", name, count)
    best = fastest(timing.answer, peers)
    ratio = best[0] / timing.seconds
    row(
        f"{name}, {count}",
        f"{timing.answer[0]:,}",
        duration(timing.seconds),
        timed_peer(best),
        f"{ratio:.1f}x",
    )
    return (ratio,)


def mean_row(ratios: list[tuple[float, ...]], blank_cells: int) -> None:
    if len(ratios) > 1:
        means = (
            f"{statistics.geometric_mean(column):.1f}x" for column in zip(*ratios, strict=True)
        )
        row("Geometric mean", *[""] * blank_cells, *means)


def growth(tool: Callable[[int], Tool], easy: int, count: int) -> int:
    tool(easy).call()
    return peak_growth(tool(count).call)


def memory_row(name: str, count: int) -> None:
    baskets = matrix(name)
    easy = int(baskets.sum(axis=0).max()) * 9 // 10
    tools = lambda count: ours(baskets, min_count=count), partial(rusket_miner, "FPGrowth", name)
    own, theirs = (isolated(growth, tool, easy, count, limit=60, start="fork") for tool in tools)
    row(f"{name}, {count}", f"{own / 1e6:.0f} MB", f"{theirs / 1e6:.0f} MB", f"{own / theirs:.2f}")


def top_row(name: str, top: int) -> None:
    baskets = matrix(name)
    count = isolated(
        lambda: ob.frequent_itemsets(baskets, top=top).min_count, limit=60, start="fork"
    )
    found, given = run_ours(ours(baskets, top=top)), run_ours(ours(baskets, min_count=count))
    check(f"top {name} {top}", found.answer, given.answer)
    ratio = f"{found.seconds / given.seconds:.1f}x"
    row(f"{name}, {top}", count, duration(found.seconds), duration(given.seconds), ratio)


def mlxtend_row(name: str, count: int) -> None:
    timing = run_ours(ours(matrix(name), min_count=count))
    if theirs := run(mlxtend(name, count), MLXTEND_SECONDS):
        check(f"mlxtend {name} {count}", timing.answer, theirs.answer)
    seconds, over = (theirs.seconds, "") if theirs else (MLXTEND_SECONDS, "over ")
    ratio = f"{over}{seconds / timing.seconds:,.0f}x"
    row(f"{name}, {count}", duration(timing.seconds), over + duration(seconds), ratio)


def main(wanted: list[str]) -> None:
    columns = "Itemsets", "From CSR", "From lists", "rusket", "pyfim", "CSR ratio", "Lists ratio"
    mean_row(
        [all_sets_row(*case) for case in cases("all", wanted, PUBLIC + GENERATED, *columns)], 5
    )
    for kind in ("closed", "maximal"):
        picked = cases(kind, wanted, PUBLIC, "Itemsets", "Orebody", "Fastest peer", "Ratio")
        mean_row([condensed_row(kind, *case) for case in picked], 3)
    for case in cases("memory", wanted, LARGE_ANSWERS, "Orebody", "rusket", "Share"):
        memory_row(*case)
    for case in cases("top", wanted, TOPS, "Count found", "Top K", "At that count", "Ratio"):
        top_row(*case)
    for case in cases("mlxtend", wanted, [PUBLIC[0], PUBLIC[4]], "Orebody", "mlxtend", "Ratio"):
        mlxtend_row(*case)
