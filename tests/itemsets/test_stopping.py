"""The two kernels that can be stopped, search and counting, never pass part of an answer on."""

import _thread
import threading
import time

import numpy as np
import pytest

import orebody as ob
from orebody.engines import tasks
from orebody.engines.protocol import Partition
from orebody.patterns.items.array_tables import table_of
from orebody.patterns.itemsets import candidates, search
from orebody.patterns.itemsets.ranked_baskets import rank_rows
from orebody.patterns.itemsets.request import Goal
from tests.itemsets import oracle
from tests.itemsets.test_against_oracle import shop

pytestmark = pytest.mark.kernels
ITEMS = np.arange(30, dtype=np.int32)
RANKED = rank_rows(np.array([0, 30]), ITEMS, ITEMS, 30)


def test_a_stopped_search_does_not_end_as_if_it_were_done():
    index, stop = search.index_of(RANKED, ITEMS, np.ones(30, np.int64), 0), np.zeros(1, np.uint8)
    running = search.ItemsetSearch(index, range(30), Goal(1), (), stop)
    packs = iter(running)
    next(packs)
    stop[0] = 1
    with pytest.raises(tasks.Stopped):
        next(packs)
    sample = search.ItemsetSearch(index, range(30), Goal(1), (), stop)
    sample.thin_out(0.5, 0)
    with pytest.raises(tasks.Stopped):
        list(sample)


def test_a_stopped_count_yields_nothing():
    sets = candidates.SetList.of_level(np.array([[2, 1]], np.int32))
    context = tasks.Context({"items": 30}, sets._asdict(), np.ones(1, np.uint8))
    part = Partition((0,), table_of("stream", RANKED))
    with pytest.raises(tasks.Stopped):
        next(tasks.run(candidates.count_candidates.name, part, context))


@pytest.mark.parametrize(
    ("module", "kernel", "asked"),
    [
        (search, "search", {"min_count": 3}),
        (search, "search", {"top": 400, "kind": "closed"}),
        (search, "search", {"min_count": 3, "algorithm": "eclat"}),
        (search, "search", {"min_count": 9, "algorithm": "son"}),
        (candidates, "count_sets", {"min_count": 3, "algorithm": "apriori"}),
    ],
)
def test_a_job_interrupted_within_a_kernel_resumes_to_the_exact_answer(
    tmp_path, monkeypatch, module, kernel, asked
):
    baskets, real, calls = shop(6, 1500, 30, 7), getattr(module, kernel), iter(range(10**6))
    ended = threading.Event()

    def interrupted(*arguments):
        """On its second call, the kernel runs with Ctrl-C already pressed."""
        if next(calls) != 1:
            return real(*arguments)
        _thread.interrupt_main()
        deadline = time.monotonic() + 30
        while not arguments[-1][0] and time.monotonic() < deadline:
            time.sleep(0.005)
        status = real(*arguments)
        ended.set()
        return status

    def mine():
        engine = ob.Local(partitions=3, checkpoint=tmp_path)
        return oracle.rows(ob.frequent_itemsets(baskets, **asked, engine=engine))

    monkeypatch.setattr(module, kernel, interrupted)
    with pytest.raises(KeyboardInterrupt):
        mine()
    assert ended.wait(60)
    assert mine() == oracle.itemsets(
        baskets, **{k: v for k, v in asked.items() if k != "algorithm"}
    )
