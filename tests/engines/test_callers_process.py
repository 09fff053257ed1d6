"""A library call leaves its caller's process as it found it."""

import csv
import decimal
import gc
import locale
import logging
import os
import random
import signal
import sys
import warnings
from importlib import import_module
from pathlib import Path

import numpy as np
import pyarrow as pa
import pytest

import orebody as ob
from tests.engines import probes, programs

SHOP = Path(__file__).parents[2] / "examples/shop.csv"
LIBRARIES = ["numba", "duckdb", "pandas", "polars", "scipy.stats", "sklearn.cluster", "altair"]


def settings():
    import numba

    return {
        "arrow": (pa.default_memory_pool().backend_name, pa.cpu_count(), pa.io_thread_count()),
        "csv": (csv.field_size_limit(), csv.list_dialects()),
        "decimal": decimal.getcontext().prec,
        "environment": dict(os.environ),
        "folder": Path.cwd(),
        "gc": (gc.isenabled(), gc.get_threshold(), gc.get_freeze_count()),
        "hooks": (sys.excepthook, sys.unraisablehook, sys.stdin, sys.stdout, sys.stderr),
        "interpreter": (sys.getrecursionlimit(), sys.getswitchinterval(), list(sys.path)),
        "locale": locale.setlocale(locale.LC_ALL),
        "logging": (logging.root.level, list(logging.root.handlers)),
        "numba": (numba.config.CACHE_DIR, numba.config.BOUNDSCHECK),
        "numpy": (np.geterr(), np.get_printoptions(), np.random.get_state()[1].tobytes()),
        "random": random.getstate(),
        "signals": [signal.getsignal(number) for number in signal.Signals],
        "warnings": [rule for rule in warnings.filters if rule[2] in (Warning, FutureWarning)],
    }


def calls(folder):
    """Calls of every kind. Their results are yielded, so that what they hold is still open."""
    from orebody import mlxtend

    engine = ob.Local("400MB", checkpoint=folder / "job", log=folder / "log")
    yield (baskets := ob.read_baskets(SHOP))
    yield (sets := ob.frequent_itemsets(baskets, min_support="2%", engine=engine))
    yield (rules := sets.rules(min_confidence=0.3))
    yield rules.recommend(baskets).to_arrow()
    yield ob.rules_report(rules, folder / "rules.html")
    yield (spooled := ob.as_baskets(iter([["a", "b"]] * 9)))
    yield ob.frequent_itemsets(spooled, min_count=1).to_pandas()
    rows = ob.Table(probes.table(x=np.arange(50) % 7, y=np.sqrt(np.arange(50))))
    for suffix in ("csv", "parquet", "jsonl", "xlsx"):
        yield rows.write(folder / f"rows.{suffix}")
        yield (read := ob.read_table(folder / f"rows.{suffix}"))
        yield read.sort_by("x").to_polars()
    yield ob.kmeans(folder / "rows.csv", 3)
    yield ob.KMeans(2).fit(np.arange(20.0).reshape(10, 2))
    yield mlxtend.fpgrowth(rows.with_columns(x="x > 2", y="y > 3").to_pandas(), 0.1)


def changes(folder):
    """Runs in a new process. What libraries do as they are imported is their own affair."""
    for library in LIBRARIES:
        import_module(library)
    before, held, changed = settings(), [], set()
    for result in calls(Path(folder)):
        held.append(result)
        changed |= {name for name, value in settings().items() if value != before[name]}
    return sorted(changed)


def test_calls_of_every_kind_change_no_setting(tmp_path):
    program = f"""
        from tests.engines.test_callers_process import changes
        print(changes({str(tmp_path)!r}))
    """
    assert programs.run(program, tmp_path / "tmp") == "[]"


@pytest.mark.spark
def test_the_workers_of_a_spark_session_are_left_unfrozen(spark):
    def frozen(part, context):
        return [probes.table(x=[gc.get_freeze_count() > 10_000])]

    engine, task = ob.Spark(spark), probes.call({}, {"function": frozen})
    passes = [engine.collect(engine.map(task, engine.load(probes.numbers(2)))) for _ in "abc"]
    assert [probes.values(parts) for parts in passes] == [[False, False]] * 3
