"""One suite over every plan and engine: each gives the rows that brute force does."""

import random
from collections import Counter
from itertools import combinations, product

import pyarrow.parquet as pq
import pytest

import orebody as ob
from tests.boinc.double import KEY, Double
from tests.engines import probes

PLANS = ["auto", "son", "apriori", "eclat"]
PARTITIONS = [1, 2, 7, 50]
KINDS = ["all", "closed", "maximal"]
MIN_COUNT = 4


def drifting_baskets():
    """Early and late baskets favor different items, so no partition is typical."""
    rng = random.Random(4)
    return [
        [*rng.sample("abcdefghij"[number // 10 :][:7], rng.randint(1, 6)), f"rare{number}"]
        for number in range(40)
    ]


BASKETS = drifting_baskets()


def brute_force(kind):
    subsets = (
        subset
        for basket in BASKETS
        for size in range(1, len(basket) + 1)
        for subset in combinations(sorted(basket), size)
    )
    frequent = {items: count for items, count in Counter(subsets).items() if count >= MIN_COUNT}

    def covered(items):
        larger = [count for other, count in frequent.items() if set(items) < set(other)]
        return {"all": False, "closed": frequent[items] in larger, "maximal": bool(larger)}[kind]

    return sorted((items, count) for items, count in frequent.items() if not covered(items))


def itemsets(result):
    return sorted((tuple(row["items"]), row["count"]) for row in result)


def rules(result):
    return sorted(tuple(map(str, row.values())) for row in result.rules(min_confidence=0.6))


@pytest.fixture(scope="module")
def basket_file(tmp_path_factory):
    path = tmp_path_factory.mktemp("plans") / "baskets.csv"
    path.write_text("".join(",".join(basket) + "\n" for basket in BASKETS))
    return path


@pytest.fixture(
    params=["local", "checkpointed", "boinc", pytest.param("spark", marks=pytest.mark.spark)]
)
def engine_with(request, tmp_path, monkeypatch):
    match request.param:
        case "local":
            yield ob.Local
        case "checkpointed":
            folders = (tmp_path / str(number) for number in range(99))
            yield lambda **settings: ob.Local(checkpoint=next(folders), **settings)
        case "spark":
            session = request.getfixturevalue("spark")
            yield lambda **settings: ob.Spark(session, **settings)
        case "boinc":
            monkeypatch.setenv("OREBODY_BOINC_KEY", KEY)
            project = Double()
            yield lambda **settings: ob.Boinc(project.url, poll=0.005, **settings)
            project.close()


CASES = [
    *product(["local", "checkpointed", "boinc"], PLANS, PARTITIONS),
    # Spark takes seconds a job, so there each plan has one number of partitions.
    *(
        pytest.param("spark", plan, count, marks=pytest.mark.spark)
        for plan, count in zip(PLANS, [1, 50, 2, 7], strict=True)
    ),
]


@pytest.mark.parametrize(("engine_with", "plan", "partitions"), CASES, indirect=["engine_with"])
def test_every_plan_and_engine_gives_the_same_rows(engine_with, basket_file, plan, partitions):
    # The remote engines take a second a job, so there the kinds and inputs take turns.
    turn = PLANS.index(plan) + PARTITIONS.index(partitions)
    is_local = isinstance(engine_with(), ob.Local)
    baskets = ob.read_baskets(basket_file, layout="lines") if turn % 2 else BASKETS
    for kind in KINDS if is_local else [KINDS[turn % 3]]:
        options = {"min_count": MIN_COUNT, "kind": kind}
        engine = engine_with(partitions=partitions)
        found = ob.frequent_itemsets(baskets, **options, algorithm=plan, engine=engine)
        assert itemsets(found) == brute_force(kind)
        assert rules(found) == rules(ob.frequent_itemsets(BASKETS, **options)) != []


def test_top_sets_are_the_same_on_every_engine(engine_with):
    found = ob.frequent_itemsets(BASKETS, top=15, engine=engine_with(partitions=7))
    last = sorted((count for _, count in brute_force("all")), reverse=True)[14]
    assert itemsets(found) == [row for row in brute_force("all") if row[1] >= last]


@pytest.mark.spark
@pytest.mark.parametrize("form", ["frame", "rdd"])
def test_spark_data_is_mined_on_its_cluster_and_returned_there(spark, form, tmp_path):
    baskets = spark.sparkContext.parallelize(BASKETS, 2)
    if form == "frame":
        baskets = baskets.map(lambda basket: (basket,)).toDF("bought array<string>")
    found = ob.frequent_itemsets(baskets, min_count=MIN_COUNT)
    assert isinstance(found._distributed()[0], ob.Spark)
    found.to_spark().write.parquet(str(tmp_path / "sets"))
    assert itemsets(pq.read_table(tmp_path / "sets").to_pylist()) == brute_force("all")


@pytest.mark.spark
def test_a_job_survives_an_executor_killed_in_the_middle(spark, tmp_path):
    class Sabotaged(ob.Spark):
        """Loses an executor, with what it had cached and shuffled, as the search begins."""

        def shuffle(self, parts, key, groups):
            dying = probes.kill_executor({"killed": str(tmp_path / "killed")})
            return self.map(dying, super().shuffle(parts, key, groups))

    engine = Sabotaged(spark, partitions=7)
    found = ob.frequent_itemsets(BASKETS, min_count=MIN_COUNT, algorithm="eclat", engine=engine)
    assert itemsets(found) == brute_force("all")
    assert probes.marks(tmp_path / "killed")
