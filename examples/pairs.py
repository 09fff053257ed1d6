"""A miner written outside the package: the pairs of items that enough baskets hold.

python examples/pairs.py examples/shop.csv 50
"""

import sys
from collections.abc import Iterator

import numpy as np
import pyarrow as pa

import orebody as ob
from orebody.engines.default import engine_for
from orebody.engines.protocol import Engine, JobKind, Partition
from orebody.engines.tasks import Context, task
from orebody.patterns.baskets.coded import Coded
from orebody.patterns.items.array_tables import table_of, total
from orebody.patterns.items.counts import count_items
from orebody.patterns.items.lookup import places_in

PAIRS = JobKind("pair mining", resumable=True)


@task("pairs:count", stage="counting pairs")
def count_pairs(part: Partition, context: Context) -> Iterator[pa.Table]:
    """For each two frequent items, how many of this partition's baskets hold both."""
    baskets, keys = Coded.of(part.table), context.shared["keys"]
    codes = places_in(keys, baskets.items)[baskets.codes]
    rows = np.repeat(np.arange(len(part.table)), np.diff(baskets.offsets))
    holds = np.zeros((len(part.table), len(keys)), np.int64)
    holds[rows[codes >= 0], codes[codes >= 0]] = 1
    yield table_of("count", (holds.T @ holds).ravel())


def frequent_pairs(data: object, min_count: int, engine: Engine | None = None) -> ob.Table:
    baskets = ob.as_baskets(data)
    engine = engine_for(baskets, engine)
    options = {"min_count": min_count, "baskets": baskets.settings}
    with engine.job(PAIRS, options, baskets.source):
        parts = engine.cache(baskets.partitions(engine))
        counts = count_items(engine, parts, baskets.from_text)
        frequent = counts.at_least(min_count, among=np.full(len(counts.keys), True))
        n = len(frequent.keys)
        together = total(engine, count_pairs(shared={"keys": frequent.keys}), parts, n * n)
    together = np.triu(together.reshape(n, n), 1)
    first, second = np.nonzero(together >= min_count)
    items = {"first": frequent.items.take(first), "second": frequent.items.take(second)}
    return ob.Table({**items, "count": together[first, second]})


if __name__ == "__main__":
    frequent_pairs(ob.read_baskets(sys.argv[1]), int(sys.argv[2])).sort_by("count desc").show()
