"""Every feature gives the local rows: on Spark Connect, or on Spark 3.5, which has no server."""

import operator
import random
from collections import Counter
from datetime import datetime, timedelta

import pytest

import orebody as ob
from tests.engines import clusters

pytestmark = pytest.mark.spark

RANDOM = random.Random(5)
COLUMNS = "id long, who long, at timestamp_ntz, shop string, item string, price double, n long"
LINES = [
    {
        "id": order,
        "who": order % 12,
        "at": datetime(2024, 3, 1, 2, 30) + timedelta(days=order // 4),
        "shop": "ns"[order % 2],
        "item": item,
        "price": RANDOM.randrange(4, 400) / 4,
        "n": RANDOM.randrange(1, 9),
    }
    for order in range(60)
    for item in RANDOM.sample("abcdefg"[order // 30 :], RANDOM.randint(1, 5))
]
BASKETS = [[line["item"] for line in LINES if line["id"] == order] for order in range(60)]
VISITS = [BASKETS[who::12] for who in range(12)]
RULES = {"min_count": 5, "min_confidence": 0.4}


class Place:
    """The same data, in memory for the local engine or as a session's frames."""

    def __init__(self, session, folder):
        self.session, self.folder = session, folder
        self.engine = self.engine_with(partitions=3)
        self.baskets = self._data([{"items": items} for items in BASKETS], "items array<string>")
        self.visits = self._data([{"v": some} for some in VISITS], "v array<array<string>>")
        self.lines = self._data(LINES, COLUMNS)

    def engine_with(self, **settings):
        return ob.Spark(self.session, **settings) if self.session else ob.Local()

    def _data(self, rows, columns):
        return self.session.createDataFrame(rows, columns) if self.session else ob.Table(rows)

    def frame_rows(self, result):
        """In any order, by way of a DataFrame."""
        rows = [row.asDict() for row in result.to_spark().collect()] if self.session else result
        return Counter(map(str, rows))


def itemsets(**options):
    def mine(on):
        found = ob.frequent_itemsets(on.baskets, engine=on.engine, **options)
        return on.frame_rows(found)

    return mine


def small_input(on):
    found = ob.frequent_itemsets(on.baskets, min_count=5, kind="closed")
    return Counter(map(str, found)), Counter(map(str, found.rules()))


def rules(on):
    found = ob.frequent_itemsets(on.baskets, min_count=3, engine=on.engine)
    pruned = found.rules(prune=True, significance=0.4, correction="none")
    return on.frame_rows(found.rules(min_confidence=0.4)), list(pruned)


def applying(on):
    found = ob.association_rules(BASKETS, **RULES)
    calls = found.evaluate, found.recommend, found.score
    return [list(call(on.baskets, engine=on.engine)) for call in calls]


def groups(on):
    roles = {"basket": "id", "item": "item", "group_by": "shop"}
    return list(ob.association_rules(on.lines, **roles, **RULES))


def sequences(on):
    found = ob.frequent_sequences(on.visits, min_count=8, max_size=3, engine=on.engine)
    return on.frame_rows(found), list(found.rules(min_confidence=0.9))


def subgroups(on):
    return list(ob.subgroups(on.lines, "price", columns=["shop", "n"], max_size=2, prune=False))


def kmeans(points="lines", spread=False, **options):
    def cluster(on):
        data = ob.as_baskets(on.baskets) if points == "baskets" else on.lines
        found = ob.kmeans(data, 3, max_iter=2, engine=on.engine if spread else None, **options)
        return found._metadata()

    return cluster


def table_steps(on):
    shops = ob.Table({"shop": ["n", "s"], "floor": [1, 2]})
    table = ob.Table(on.lines, engine=on.engine).where("n > 1 and item like '_'")
    table = table.with_columns(
        before="lag(price) over (partition by who order by at, item)",
        so_far="sum(n) over (partition by shop order by id, item)",
        day="date_trunc('day', at)",
        hour="hour(at)",
    )
    totals = table.group_by("shop", "day").agg("sum(n * price)", "median(so_far)", "max(before)")
    return list(table.limit(5)), list(totals.join(shops, "shop").sort_by("day desc"))


def own_functions(on):
    table = ob.Table(on.lines).map_batches(lambda batch: batch.select(["shop", "n"]))
    pairs = lambda batch: zip(*batch.to_pydict().values(), strict=True)  # noqa: E731
    return on.frame_rows(table), table.map_reduce(pairs, operator.add)


def checkpoints(on):
    (path := on.folder / "baskets.txt").write_text("\n".join(map(" ".join, BASKETS)))
    options = {"min_count": 5, "max_size": 2, "algorithm": "son"}
    engines = [on.engine_with(checkpoint=on.folder / "job", log=on.folder / n) for n in "12"]
    found = [ob.frequent_itemsets(ob.read_baskets(path), **options, engine=e) for e in engines]
    assert not on.session or '"reused"' in (on.folder / "2").read_text()
    return Counter(map(str, found[1]))


FEATURES = {
    "eclat": itemsets(min_count=5, algorithm="eclat", kind="maximal"),
    "son": itemsets(min_count=5, algorithm="son"),
    "apriori": itemsets(min_count=12, algorithm="apriori"),
    "top": itemsets(top=5),
    "small input": small_input,
    "rules": rules,
    "applying": applying,
    "groups": groups,
    "sequences": sequences,
    "subgroups": subgroups,
    "k-means": kmeans(spread=True, columns=["price", "n"]),
    "cosine": kmeans(columns=["price", "n"], metric="cosine"),
    "categories": kmeans(columns=["price"], categories=["shop"], standardize=True),
    "sparse": kmeans("baskets"),
    "table steps": table_steps,
    "own functions": own_functions,
    "checkpoints": checkpoints,
}


@pytest.fixture(scope="module")
def session(request, spark):
    """With settings under which Spark's SQL means something else."""
    has_server = clusters.has_connect_server()
    session = request.getfixturevalue("connect") if has_server else spark
    odd = {"spark.sql.ansi.enabled": "false", "spark.sql.session.timeZone": "America/New_York"}
    for name, value in odd.items():
        session.conf.set(name, value)
    yield session
    assert {name: session.conf.get(name) for name in odd} == odd
    for name in odd:
        session.conf.unset(name)


@pytest.mark.parametrize("feature", FEATURES)
def test_every_feature_gives_the_local_rows(feature, session, tmp_path):
    expected = FEATURES[feature](Place(None, tmp_path))
    assert all(expected) and expected
    assert FEATURES[feature](Place(session, tmp_path)) == expected


def test_faults_in_the_data_are_refused(session):
    with pytest.raises(ob.InputError, match="overflow"):
        list(ob.Table(session.range(2, 4)).select(big=f"id * {2**62}"))
    with pytest.raises(ob.InputError, match="computed"):
        list(ob.Table(session.sql("select 'x' as text")).select(n="cast(text as integer)"))
