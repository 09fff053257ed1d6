import operator
import traceback

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pytest

import orebody as ob
from tests.tables.common import MANY, columns, read, rows


def test_generated_rows_depend_only_on_the_seed(make_engine):
    def points(seed, engine=None):
        return ob.generate(
            70_000, lambda n, rng: {"n": n, "x": rng.random(len(n))}, seed=seed, engine=engine
        )

    expected = points(1).to_arrow()
    assert expected["n"].to_pylist() == list(range(70_000))
    assert len(expected["x"].unique()) == 70_000
    assert points(1, make_engine(partitions=3)).to_arrow() == expected
    assert points(1).cache().on(make_engine()).to_arrow() == expected
    assert points(1)._preview(5) == expected[:5] != points(2)._preview(5)


def test_nothing_runs_until_needed_and_a_cache_runs_once():
    seen = []

    def spy(batch):
        seen.extend(batch["n"].to_pylist())
        return batch

    table = ob.Table({"n": range(9)}, engine=ob.Local(partitions=3)).map_batches(spy).where("n > 4")
    assert "not run yet" in repr(table) and not seen
    cached = table.cache()
    assert len(cached) == len(rows(cached)) == len(rows(cached.on(ob.Local(threads=1)))) == 4
    assert sorted(seen) == list(range(9))


def test_a_glance_at_a_huge_table_is_quick(capsys):
    ob.generate(10**12, lambda n, rng: {"n": n}).show(2)
    assert capsys.readouterr().out.split()[2:4] == ["0", "1"]


def test_types_from_functions_are_merged(make_engine):
    def halves(batch):
        return {
            "half": [None if n < 2 else n // 2 if n < 4 else n / 2 for n in batch["n"].to_pylist()]
        }

    table = ob.Table({"n": range(6)}, engine=make_engine(partitions=3))
    assert columns(table.map_batches(halves).sort_by("half desc")) == {
        "half": [2.5, 2, 1, 1, None, None]
    }


def test_generated_types_widen():
    table = ob.generate(MANY, lambda n, rng: {"x": n if n[0] == 0 else n + 0.5})
    assert rows(table.agg("max(x)")) == [(MANY - 0.5,)]


def test_functions_on_no_rows():
    nothing = ob.Table({"n": [1]}).where("n < 0")
    assert columns(nothing.map_batches(lambda batch: {"m": pc.negate(batch["n"])})) == {"m": []}
    assert columns(ob.generate(0, lambda n, rng: {"n": n})) == {"n": []}
    assert nothing.map_reduce(lambda batch: [], operator.add) == {}


def test_a_declared_schema_is_enforced():
    table, schema = ob.Table({"n": [1]}), pa.schema({"m": pa.float32()})
    assert table.map_batches(lambda batch: {"m": [2]}, schema).to_arrow().schema == schema
    with pytest.raises(ob.UserFunctionError):
        table.map_batches(lambda batch: {"m": ["a"]}, schema).to_arrow()


def test_map_reduce_keeps_the_order_of_values(make_engine):
    table = ob.Table({"n": range(20)}, engine=make_engine(partitions=7))
    totals = table.map_reduce(
        lambda batch: [((1 - n % 2, "k"), [n]) for n in batch["n"].to_pylist()], operator.add
    )
    assert list(totals.items()) == [
        ((0, "k"), list(range(1, 20, 2))),
        ((1, "k"), list(range(0, 20, 2))),
    ]


def test_map_reduce_counts_no_row_twice_when_a_type_widens(tmp_path):
    table = read(tmp_path, "x\n" + "2\n" * MANY + "0.5\n", engine=ob.Local(partitions=4))
    totals = table.map_reduce(lambda batch: {"sum": pc.sum(batch["x"])}, operator.add)
    assert totals.to_arrow().to_pylist() == [{"key": "sum", "value": 2 * MANY + 0.5}]


def test_an_error_names_the_partition_and_keeps_its_traceback(make_engine):
    def fragile(batch):
        return {"x": [1 // (n - 4) for n in batch["n"].to_pylist()]}

    table = ob.Table({"n": range(6)}, engine=make_engine(partitions=3))
    with pytest.raises(
        ob.UserFunctionError, match="fragile failed on partition 2: ZeroDivisionError"
    ) as failure:
        table.map_batches(fragile).to_arrow()
    assert "in fragile" in "".join(traceback.format_exception(failure.value))


def test_other_faults_in_functions():
    with pytest.raises(ob.UserFunctionError, match="1 rows for 5 indices"):
        ob.generate(5, lambda n, rng: {"x": np.zeros(1)}).to_arrow()
    with pytest.raises(ob.UserFunctionError, match="truediv failed"):
        ob.Table({"n": [1]}).map_reduce(lambda batch: [("k", 1), ("k", 0)], operator.truediv)
    with pytest.raises(ob.UserFunctionError, match="not a table"):
        ob.Table({"n": [1]}).map_batches(lambda batch: None).to_arrow()


def test_a_fingerprint_follows_the_plan_and_its_input(tmp_path):
    def fingerprint(content, condition, factor):
        table = read(tmp_path, content).where(condition)
        return table.map_batches(lambda batch: {"n": [factor]})._plan.source.fingerprint()

    same = ("n\n1\n", "n > 0", 1)
    others = [("n\n2\n", "n > 0", 1), ("n\n1\n", "n > 1", 1), ("n\n1\n", "n > 0", 2)]
    assert len({fingerprint(*arguments) for arguments in [same, same, *others]}) == 4


def every_step():
    table = ob.Table({"k": ["a", "b"], "x": [1, 2]})
    rows = table.where("x > 0").rows(0, 1).limit(5).sort_by("x").distinct()
    named = rows.with_columns(y="x").rename(y="z").drop("z").select("k", "x").as_numbers("x")
    joined = named.join(table, "k").join_asof(table, "x", suffix="2").concat(table).cache()
    return joined.group_by("k").agg(x="sum(x)").baskets("k", "x")


def test_plans_keep_the_fingerprints_that_checkpoints_of_0_2_0_hold():
    stored = "d8692158c732a390cd5f69081c91a8e0d54857fd311df6a0742f1b1abd2ce247"
    assert every_step()._plan.source.fingerprint() == stored
