"""Rules from a CSR matrix to the complete result, and the steps that shorten and apply them.

Cases are named `TABLE DATA COUNT`, as in `prune retail 9`. The tables are `any` and `one` (the size
of the consequent), `top`, `prune`, `layer` and `frames` (`orebody.mlxtend`'s rules and itemsets),
`large` (each step on ten million baskets), `groups` (many stores against a loop over them, and the
other steps on order lines), and `recommend`, which waits minutes for MLlib.
"""

import os
import time
import warnings
from collections.abc import Callable, Iterator
from functools import partial
from typing import Any

import fim
import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet as pq
import rusket
from mlxtend import frequent_patterns
from scipy import sparse

import orebody as ob
import orebody.mlxtend
from benchmarks.harness import check, chosen, compare, isolated, scratch_folder, section
from benchmarks.mining import Tool, fastest, lists, matrix, run_ours

# The peers divide rounded supports, so each confidence lies just off any ratio of counts.
ANY_CONSEQUENT = [
    ("retail", 44, 0.5000001),
    ("retail", 9, 0.5000001),
    ("T10I4D100K", 50, 0.5000001),
    ("chess", 2397, 0.9000001),
]
ONE_CONSEQUENT = [
    ("retail", 44, 0.5000001),
    ("T10I4D100K", 10, 0.8000001),
    ("BMS-WebView-1", 36, 0.9000001),
]
TOPS = [
    ("retail", 100_000, 0.5),
    ("T10I4D100K", 1000, 0.5),
    ("BMS-WebView-1", 1000, 0.8),
    ("BMS-WebView-1", 100_000, 0.5),
    ("sparse-1", 1000, 0.5),
]
PRUNED = [("retail", 9, 0.5), ("T10I4D100K", 40, 0.5), ("connect", 60801, 0.9)]
LAYER = [("retail", 176, 0.5000001), ("chess", 2557, 0.9000001)]
FRAMES = [("retail", 176, 0.0), ("mushroom", 813, 0.0)]
TARGET = 3
"""Against the fastest peer."""
LARGE = [("sparse-10", 3000, 0.5)]
CHECKED_BASKETS = 200
MINED_BASKETS = 50_000
"""Rules come from this many baskets, and are applied to all."""
RECOMMEND = [("sparse-1", 136, 0.5000001)]
STORES = [("stores", 20, 0.0), ("stores", 1000, 0.0)]
BASKETS_A_STORE = 500
STORE_SUPPORT, STORE_CONFIDENCE = 0.02, 0.3


def cases(
    table: str, title: str, wanted: list[str], among: list[tuple[str, int, float]]
) -> Iterator[tuple[str, str, int, float]]:
    picked = [case for case in among if chosen(f"{table} {case[0]} {case[1]}", wanted)]
    if picked:
        section(title)
    for name, count, confidence in picked:
        case = f"{name}, { {'top': 'K', 'groups': 'number'}.get(table, 'count') } {count:,}"
        yield case + f", confidence {confidence:.2g}" * bool(confidence), name, count, confidence


def ours(name: str, **options: Any) -> Tool:
    """Its summary is the number of rules, and the sums of their counts and consequents' items."""

    def summarize(table: pa.Table) -> tuple[int, ...]:
        items = pc.sum(pc.list_flatten(table["consequent"])).as_py()
        return len(table), pc.sum(table["count"]).as_py(), items

    baskets = matrix(name)
    return Tool(lambda: ob.association_rules(baskets, **options).to_arrow(), summarize)


def summarize_frame(name: str, rules: pd.DataFrame) -> tuple[int, ...]:
    counts = (rules["support"] * matrix(name).shape[0]).round()
    return len(rules), int(counts.sum()), sum(map(sum, rules["consequents"]))


def rusket_rules(name: str, count: int, confidence: float) -> Tool:
    baskets, measures = matrix(name), ["support", "confidence", "lift", "leverage", "conviction"]

    def call() -> pd.DataFrame:
        total = baskets.shape[0]
        sets = rusket.FPGrowth(
            baskets, min_support=(count - 0.5) / total, use_colnames=False
        ).mine()
        return rusket.association_rules(
            sets, total, min_threshold=confidence, return_metrics=measures
        )

    return Tool(call, partial(summarize_frame, name))


def pyfim_rules(miner: str, name: str, count: int, confidence: float) -> Tool:
    def summarize(found: list[Any]) -> tuple[int, ...]:
        return len(found), sum(rule[2] for rule in found), sum(rule[0] for rule in found)

    options = {"supp": -count, "conf": 100 * confidence, "zmin": 2, "report": "abhcl", "mode": "o"}
    return Tool(partial(getattr(fim, miner), lists(name), "r", **options), summarize)


def frame_sets(library: Any, name: str, count: int) -> Tool:
    """From a one-hot frame of the frequent items to a frame of frozensets."""

    def summarize(sets: pd.DataFrame) -> tuple[int, ...]:
        return summarize_frame(name, sets.rename(columns={"itemsets": "consequents"}))

    baskets = matrix(name)
    columns = np.flatnonzero(count <= baskets.sum(axis=0).A1)
    frame = pd.DataFrame(baskets[:, columns].toarray(), columns=columns)
    support = (count - 0.5) / len(frame)
    return Tool(partial(library.fpgrowth, frame, support, use_colnames=True), summarize)


def frame_rules(library: Any, name: str, count: int, confidence: float) -> Tool:
    mine = frame_sets(library, name, count).call

    def call() -> pd.DataFrame:
        sets = mine()
        with warnings.catch_warnings(action="ignore"):
            return library.association_rules(sets, min_threshold=confidence)

    return Tool(call, partial(summarize_frame, name))


def race(case: str, tool: Tool, peers: dict[str, Tool], target: float, noun: str = "rules") -> None:
    timing = run_ours(tool)
    peer, notes = fastest(timing.answer, peers), f"{timing.answer[0]:,} {noun}"
    compare(case, timing.seconds, peer.name, peer.seconds, target, notes, stopped=peer.stopped)


def mllib_transform(name: str, count: int, confidence: float) -> tuple[float, int, int]:
    """Its time on cached baskets, its rules, and how many recommendations five a basket leaves."""
    from pyspark.ml.fpm import FPGrowth
    from pyspark.sql import SparkSession, functions

    baskets, path = matrix(name), scratch_folder() / f"{name}-lists.parquet"
    items = pa.ListArray.from_arrays(baskets.indptr, baskets.indices)
    pq.write_table(pa.table({"items": items, "row": np.arange(len(items))}), path)
    settings = {
        "spark.master": f"local[{os.cpu_count()}]",
        "spark.driver.host": "127.0.0.1",
        "spark.driver.memory": "6g",
        "spark.log.level": "OFF",
        "spark.ui.enabled": "false",
        "spark.ui.showConsoleProgress": "false",
    }
    with SparkSession.builder.config(map=settings).getOrCreate() as spark:
        frame = spark.read.parquet(str(path)).repartition(2 * os.cpu_count()).cache()
        frame.count()
        miner = FPGrowth(minSupport=(count - 0.5) / MINED_BASKETS, minConfidence=confidence)
        model = miner.fit(frame.where(frame.row < MINED_BASKETS))
        model.freqItemsets.cache()
        # This collects the rules, which is left out of the timing.
        predicted = model.transform(frame)
        given = functions.least(functions.size("prediction"), functions.lit(5))
        start = time.perf_counter()
        total = predicted.agg(functions.sum(given)).first()[0]
        return time.perf_counter() - start, model.associationRules.count(), total


def recommending(name: str, count: int, confidence: float) -> Tool:
    def summarize(table: pa.Table) -> tuple[int, ...]:
        return len(rules), len(table)

    baskets = matrix(name)
    rules = ob.association_rules(
        baskets[:MINED_BASKETS], min_count=count, min_confidence=confidence, max_consequent=1
    )
    return Tool(lambda: rules.recommend(baskets, 5).to_arrow(), summarize)


def as_matrix(lists: pa.ChunkedArray, width: int) -> sparse.csr_matrix:
    joined = lists.combine_chunks()
    entries = np.ones(len(joined.values), np.int32), joined.values.to_numpy(), joined.offsets
    return sparse.csr_matrix(entries, shape=(len(joined), width))


def large_steps(name: str, count: int, confidence: float) -> list[tuple[str, int, float]]:
    """One run of each step, with its number of rows. They are checked against each other."""
    baskets, steps = matrix(name), []

    def timed(step: str, call: Callable[[Any], Any]) -> Any:
        call(baskets[: baskets.shape[0] // 20])  # Loads the kernels.
        start = time.perf_counter()
        result = call(baskets)
        steps.append((step, len(result), time.perf_counter() - start))
        return result

    def mine(some: Any, **threshold: int) -> ob.Rules:
        rules = ob.association_rules(some, min_confidence=confidence, **threshold)
        rules.to_arrow()
        return rules

    timed("itemsets alone", lambda some: ob.frequent_itemsets(some, min_count=count).to_arrow())
    rules = timed("rules", partial(mine, min_count=count))
    every = rules.to_arrow()
    counts = np.sort(every["count"])
    top = timed("top 1,000 rules", partial(mine, top=1000))
    check("top", len(top), int((counts >= counts[-1000]).sum()))

    checked = timed("evaluate", lambda some: rules.evaluate(some).to_arrow())
    for column in ("count", "antecedent_count", "consequent_count"):
        check(column, checked[f"new_{column}"].equals(checked[column]), True)

    advice = timed("recommend 5", rules.recommend)
    left, right = (as_matrix(every[side], baskets.shape[1]) for side in every.column_names[:2])
    first = baskets[:CHECKED_BASKETS].astype(np.int32)
    applies = (first @ left.T).toarray() == np.diff(left.indptr)
    lacking = ((sparse.csr_matrix(applies) @ right).toarray() > 0) & (first.toarray() == 0)
    given = np.bincount(next(advice.batches())["basket"])[1 : CHECKED_BASKETS + 1]
    check("recommend", given.tolist(), np.minimum(lacking.sum(axis=1), 5).tolist())
    return steps


def store_lines(stores: int) -> pd.DataFrame:
    """Order lines in which each store sells 300 items, and has its own best sellers."""
    random, orders = np.random.default_rng(0), stores * BASKETS_A_STORE
    order = np.arange(orders).repeat(random.integers(1, 12, orders))
    store = random.integers(stores, size=orders)[order]
    sku = (7 * store + (300 * random.random(len(order)) ** 3).astype(int)) % 2000
    price = random.integers(1, 40, len(order)) / 4
    return pd.DataFrame({"store": store, "order": order, "sku": sku, "price": price})


def store_steps(stores: int) -> list[tuple[str, float, str, float, float | None]]:
    """For each step: its name and time, its baseline's, and the target. Each is run once."""
    steps: list[Any] = []

    def timed(call: Callable[[pd.DataFrame], Any]) -> tuple[float, Any]:
        call(lines[lines.store == 0])  # Loads the kernels.
        start = time.perf_counter()
        answer = call(lines)
        return time.perf_counter() - start, answer

    def looped(mine: Any, some: pd.DataFrame) -> int:
        """The quickest loop: each store's baskets are cut from one sorted table, as a matrix."""
        some, rows = some.sort_values(["store", "order"]), 0
        for _, own in some.groupby("store"):
            starts = np.append(np.flatnonzero(np.diff(own.order, prepend=-1)), len(own))
            baskets = sparse.csr_matrix((np.ones(len(own), bool), own.sku, starts))
            rows += len(mine(baskets).to_arrow())
        return rows

    lines, roles = store_lines(stores), {"basket": "order", "item": "sku"}
    sets = partial(ob.frequent_itemsets, min_support=STORE_SUPPORT)
    rules = partial(
        ob.association_rules, min_support=STORE_SUPPORT, min_confidence=STORE_CONFIDENCE
    )
    for name, mine in (("itemsets", sets), ("rules", rules)):
        seconds, rows = timed(lambda x, m=mine: len(m(x, **roles, group_by="store").to_arrow()))
        loop, expected = timed(partial(looped, mine))
        check(name, rows, expected)
        steps.append((f"{name} by store", seconds, "a loop", loop, 5 if stores >= 1000 else None))

    options = {**roles, "min_count": 10, "max_size": 2}
    pairs = partial(ob.association_rules, **options, min_confidence=0.05)
    mining, found = timed(lambda x: pairs(x).head(10**9))
    best = found.best(200)
    for name, call in {
        "top 100 by lift": lambda x: pairs(x, top=100, sort_by="lift"),
        "itemsets with value": lambda x: ob.frequent_itemsets(x, **options, value="price"),
        "evaluate 200 by store": lambda x: best.evaluate(x, **roles, group_by="store"),
        "score": lambda x: found.score(ob.Table(x).baskets(**roles)),
    }.items():
        steps.append((name, timed(call)[0], f"mining its {len(found):,} rules", mining, None))
    return steps


def main(wanted: list[str]) -> None:
    title = "Rules with any consequent, in Python"
    for case, name, count, confidence in cases("any", title, wanted, ANY_CONSEQUENT):
        peers = {"rusket": rusket_rules(name, count, confidence)}
        race(case, ours(name, min_count=count, min_confidence=confidence), peers, TARGET)

    title = "Rules with a one-item consequent, in Python"
    for case, name, count, confidence in cases("one", title, wanted, ONE_CONSEQUENT):
        peers = {
            f"pyfim {m}": pyfim_rules(m, name, count, confidence) for m in ("fpgrowth", "eclat")
        }
        tool = ours(name, min_count=count, min_confidence=confidence, max_consequent=1)
        race(case, tool, peers, TARGET)

    title = "`orebody.mlxtend`: `fpgrowth`"
    for case, name, count, _ in cases("frames", title, wanted, FRAMES):
        peers = {"mlxtend": frame_sets(frequent_patterns, name, count)}
        race(case, frame_sets(orebody.mlxtend, name, count), peers, 5, "itemsets")

    title = "`orebody.mlxtend`: `fpgrowth` and `association_rules`"
    for case, name, count, confidence in cases("layer", title, wanted, LAYER):
        peers = {"mlxtend": frame_rules(frequent_patterns, name, count, confidence)}
        race(case, frame_rules(orebody.mlxtend, name, count, confidence), peers, 5)

    for case, name, top, confidence in cases("top", "Top-K rules, in Python", wanted, TOPS):
        tool = ours(name, top=top, min_confidence=confidence)
        found = run_ours(tool)
        count = run_ours(tool._replace(summarize=lambda t: pc.min(t["count"]).as_py())).answer
        given = run_ours(ours(name, min_count=count, min_confidence=confidence))
        check(case, found.answer, given.answer)
        compare(case, found.seconds, f"Orebody at count {count:,}", given.seconds, 1 / 3)

    title = "Pruning rules and grouping them into families, in Python"
    for case, name, count, confidence in cases("prune", title, wanted, PRUNED):
        tool = partial(ours, name, min_count=count, min_confidence=confidence)
        every = run_ours(tool())
        pruned, grouped = (run_ours(tool(prune=True, families=group)) for group in (False, True))
        check(case, pruned.answer, grouped.answer)
        notes = f"{pruned.answer[0]:,} of {every.answer[0]:,} kept"
        compare(case, grouped.seconds, "Orebody, all rules", every.seconds, 1 / 3, notes)

    title = "Each step on ten million baskets, in Python"
    for case, *settings in cases("large", title, wanted, LARGE):
        (baseline, _, mining), *steps = isolated(large_steps, *settings, limit=200)
        for step, rows, seconds in steps:
            compare(
                f"{case}: {step}", seconds, f"Orebody, {baseline}", mining, None, f"{rows:,} rows"
            )

    title = f"Order lines from stores of {BASKETS_A_STORE} baskets, in Python"
    for case, _, stores, _ in cases("groups", title, wanted, STORES):
        for step, seconds, baseline, theirs, target in isolated(store_steps, stores, limit=200):
            compare(f"{case}: {step}", seconds, f"Orebody, {baseline}", theirs, target)

    title = "Five recommendations for each of a million baskets, in Python"
    for case, *settings in cases("recommend", title, wanted, RECOMMEND):
        timing = run_ours(recommending(*settings))
        seconds, *answer = isolated(mllib_transform, *settings, limit=1800)
        check(case, timing.answer, tuple(answer))
        notes = "{:,} rules, {:,} recommendations".format(*timing.answer)
        compare(case, timing.seconds, "MLlib transform", seconds, 10, notes)
