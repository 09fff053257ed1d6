"""What passes through Spark's driver, and what leaves it for executors with disks of their own."""

import random
from collections import Counter

import pytest

import orebody as ob
from orebody.engines.spark import collection
from orebody.patterns.rules import executor_rules
from orebody.tables import result
from tests import needs
from tests.engines import clusters, programs

pytestmark = pytest.mark.spark

RANDOM = random.Random(2)
BASKETS = [RANDOM.sample(range(40), 12) for _ in range(1600)]


def in_any_order(rows):
    return Counter(map(str, rows))


def from_frame(found):
    """By a way that `fetches` does not watch."""
    return in_any_order(row.asDict() for row in found.to_spark().toLocalIterator())


def test_the_bytes_that_reach_the_driver_do_not_grow_with_the_partitions(spark, fetches):
    def bytes_with(partitions):
        fetches.clear()
        engine = ob.Spark(spark, partitions=partitions)
        engine._task_count = lambda units, rounds=1: min(units, 2 + units // 160)
        assert len(ob.frequent_itemsets(BASKETS, min_count=500, max_size=1, engine=engine))
        return sum(fetches)

    assert bytes_with(1600) <= bytes_with(16)


@pytest.mark.parametrize("plan", ["eclat", "son", "apriori"])
def test_itemsets_become_a_frame_without_the_driver(plan, spark, fetches, monkeypatch):
    monkeypatch.setattr(collection, "_FAN_IN", 2)
    options = {"min_count": 10, "max_size": 3, "algorithm": plan}
    engine = ob.Spark(spark, partitions=3)
    engine._task_count = lambda units, rounds=1: min(units, 3)
    found = ob.frequent_itemsets(BASKETS, **options, engine=engine)
    assert found.settings["algorithm"] == plan
    assert from_frame(found) == in_any_order(ob.frequent_itemsets(BASKETS, **options))
    assert sum(fetches) < 2 * len(found)


def test_an_answer_of_several_searches_is_filtered_on_the_cluster(spark, fetches, monkeypatch):
    def mine(engine):
        return ob.frequent_itemsets(BASKETS, min_count=3, max_size=4, with_items=[0], engine=engine)

    monkeypatch.setattr(result, "_FEW_FOR_A_CLUSTER", 100)
    found = mine(ob.Spark(spark, partitions=2))
    assert len(found._found.answer.parts) > 1
    assert from_frame(found.where("count > 4")) == in_any_order(mine(None).where("count > 4"))
    assert sum(fetches) < 2 * len(found)


def test_executors_make_rules_from_their_own_groups_of_itemsets(spark, fetches, monkeypatch):
    monkeypatch.setattr(executor_rules, "_SETS_FOR_A_TASK", 100)
    names = ob.ItemTable.of(names={3: "Tea"})
    options = {"min_count": 16, "max_size": 4, "min_confidence": 0.4, "item_table": names}
    found = ob.association_rules(BASKETS, **options, engine=ob.Spark(spark, partitions=2))
    assert found._rows._rows.groups.n_tasks > 1
    assert from_frame(found) == in_any_order(ob.association_rules(BASKETS, **options))
    assert sum(fetches) < 2 * len(ob.frequent_itemsets(BASKETS, min_count=16, max_size=4))


def test_executors_rank_many_rules(spark, fetches, monkeypatch):
    monkeypatch.setattr(result, "_FEW_FOR_A_CLUSTER", 100)
    options = {"min_count": 16, "max_size": 4, "min_confidence": 0.4}
    named = [list(map(str, basket)) for basket in BASKETS]
    found = ob.association_rules(named, **options, engine=ob.Spark(spark, partitions=2))
    expected = ob.association_rules(named, **options).sort_by("confidence")
    assert list(found.best(3, "confidence")) == list(expected.head(3))
    ranked = found.sort_by("confidence").to_spark().toLocalIterator()
    assert [row.asDict() for row in ranked] == list(expected)
    assert sum(fetches) < 10 * len(found)


def test_executors_make_the_rules_of_closed_sets(spark, monkeypatch):
    options = {"min_count": 16, "max_size": 4, "kind": "closed", "with_items": [0]}
    options |= {"min_confidence": 0.3, "significance": 0.2, "correction": "none", "families": False}
    found = ob.association_rules(BASKETS, **options, prune=True, engine=ob.Spark(spark))
    monkeypatch.setattr(type(found._rows), "batches", lambda _: pytest.fail("rows in the driver"))
    rows = from_frame(found)
    monkeypatch.undo()
    assert rows and rows == in_any_order(ob.association_rules(BASKETS, **options, prune=True))


PROGRAM = """
    import sys
    from pyspark.sql import SparkSession
    from orebody.patterns.baskets import python_lists, spooling
    from tests.engines import clusters
    from tests.engines.test_spark_driver import BASKETS, in_any_order

    class Sabotaged(ob.Spark):
        "Loses a worker, with all that it had cached, just after the input is read."
        def reduce(self, *arguments):
            while victims:
                clusters.kill_tree(victims.pop())
            return super().reduce(*arguments)

    def mine(baskets, engine=None):
        return in_any_order(ob.frequent_itemsets(baskets, min_count=150, max_size=2, engine=engine))

    python_lists._CHUNK_BASKETS, spooling.HELD_BYTES, victims = 400, 1000, []
    spark = SparkSession.builder.config(map={settings!r}).getOrCreate()
    while spark.sparkContext._jsc.sc().getExecutorIds().size() < 2:
        time.sleep(0.1)
    engine, expected = Sabotaged(spark, partitions=4), mine(BASKETS)
    private = Path(os.environ["TMPDIR"], "baskets.txt")
    private.write_text("1 2\\n1 2\\n")
    try:
        mine(ob.read_baskets(private), engine)
    except ob.InputError as error:
        print("shared disk" in str(error))
    print(mine(iter(BASKETS), engine) == expected)
    victims.append({worker})
    print(mine(ob.read_baskets("-", layout="lines"), engine) == expected, not victims)
"""


def test_generators_and_standard_input_reach_workers_with_disks_of_their_own(tmp_path_factory):
    needs.program("java")
    home, private = tmp_path_factory.mktemp("home"), tmp_path_factory.mktemp("t")
    variables = clusters.environment(home)
    with clusters.standalone(home, variables, private) as (address, workers):
        settings = clusters.settings(home) | {
            "spark.master": address,
            "spark.local.dir": str(private),
            "spark.executor.memory": "600m",
            "spark.shuffle.readHostLocalDisk": "false",
            "spark.task.maxFailures": "2",
        }
        code = PROGRAM.format(settings=settings, worker=workers[0])
        with programs.start(code, private, **variables) as program:
            lines = "\n".join(" ".join(map(str, basket)) for basket in BASKETS)
            try:
                printed, complaints = program.communicate(lines, timeout=600)
            finally:
                clusters.kill_tree(program.pid)
    assert printed.split() == ["True"] * 4, complaints
