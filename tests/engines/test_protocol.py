"""What every engine promises to the algorithms."""

import numpy as np
import pyarrow as pa
import pytest

import orebody as ob
from orebody.engines.sources import TableSource, Units
from tests.engines import probes
from tests.engines.probes import Uncut, numbers, table, values


@pytest.mark.parametrize("partitions", [1, 7, 100])
def test_a_table_is_cut_as_asked_and_comes_back_in_order(make_engine, partitions):
    engine = make_engine(partitions=partitions)
    parts = list(engine.collect(engine.load(TableSource(table(x=np.arange(30))))))
    assert values(parts) == list(range(30))
    assert [part.position for part in parts] == [(n, 0) for n in range(min(partitions, 30))]


def test_outputs_are_numbered_after_their_inputs(make_engine):
    engine = make_engine()
    twice = engine.map(probes.repeat({"times": 2}), engine.load(Uncut(2)))
    parts = list(engine.collect(engine.map(probes.add({}, {"by": np.array([10])}), twice)))
    assert values(parts) == [10, 10, 11, 11]
    assert [p.position for p in parts] == [(0, 0, 0, 0), (0, 0, 1, 0), (0, 1, 0, 0), (0, 1, 1, 0)]


def test_nothing_runs_until_it_is_needed_and_a_cache_runs_once(make_engine, tmp_path):
    engine, runs = make_engine(), tmp_path / "runs"
    mapped = engine.map(probes.add({"by": 1, "runs": str(runs)}), engine.load(numbers(5)))
    assert not probes.marks(runs)
    cached = engine.cache(mapped)
    assert len(probes.marks(runs)) == 5
    assert values(engine.collect(cached)) == [1, 2, 3, 4, 5]
    assert values(engine.collect(engine.map(probes.add({"by": 1}), cached))) == [2, 3, 4, 5, 6]
    assert len(probes.marks(runs)) == 5


@pytest.mark.parametrize(("groups", "in_order"), [(1, True), (5, False), (700, True)])
def test_shuffle_gives_each_group_its_rows_in_input_order(make_engine, groups, in_order):
    engine = make_engine()
    scatter = probes.scatter({"rows": 100, "groups": groups, "sorted": in_order})
    scattered = engine.map(scatter, engine.load(numbers(9)))
    expected = {}
    for part in engine.collect(scattered):
        for row in part.table.to_pylist():
            expected.setdefault(row["key"], []).append(row)
    parts = list(engine.collect(engine.shuffle(scattered, "key", groups)))
    assert [(part.position, part.table.to_pylist()) for part in parts] == [
        ((key,), expected[key]) for key in sorted(expected)
    ]
    assert all(part.table["twice"].num_chunks == 1 for part in parts)


def test_empty_collections_and_tables_pass_through(make_engine):
    engine = make_engine()
    assert not list(engine.collect(engine.cache(engine.map(probes.add(), engine.load(Units([]))))))
    assert not list(
        engine.collect(engine.shuffle(engine.load(Units([table(x=np.arange(0))])), "x", 3))
    )
    [part] = engine.collect(engine.cache(engine.load(Units([table(x=np.arange(0))]))))
    assert part.table["x"].chunk(0).type == pa.int64()


def test_a_refusal_in_a_task_reaches_the_caller_as_it_was(make_engine):
    engine = make_engine()
    error = probes.WiderTypeError("line 7: «x»\nis no number")
    error.column = "x"
    failing = engine.map(probes.fail({}, {"error": error}), engine.load(numbers(1)))
    with pytest.raises(probes.WiderTypeError) as caught:
        list(engine.collect(engine.shuffle(failing, "x", 2)))
    assert (str(caught.value), caught.value.column) == ("line 7: «x»\nis no number", "x")


def test_a_warning_in_a_task_reaches_the_caller(make_engine):
    engine = make_engine()
    with pytest.warns(ob.OrebodyWarning, match="about 0"):
        list(engine.collect(engine.map(probes.warn(), engine.load(numbers(1)))))
