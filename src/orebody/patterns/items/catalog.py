"""The frequent items in ascending order. An item's place in the catalog is its code.

Its place in order of frequency is its rank, which is what the search works in.
"""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from orebody._support.arrays import is_text, texts, to_arrow, to_numpy
from orebody.engines.protocol import Engine, Partition, Partitions
from orebody.engines.tasks import Context, task
from orebody.errors import TooLargeError
from orebody.patterns.baskets.coded import Coded
from orebody.patterns.items.census import Census
from orebody.patterns.items.tallies import Tally
from orebody.patterns.itemsets.database import Database
from orebody.patterns.itemsets.packing import places_in, table_of
from orebody.patterns.itemsets.streams import make_stream
from orebody.tables.letter_case import caseless


class Catalog(NamedTuple):
    items: pa.Array
    keys: pa.Array
    """The same items as the partitions spell them: integers from a file are still text there."""
    counts: NDArray[np.int64]
    n_baskets: int
    inline: bool = False

    def ranked_codes(self) -> NDArray[np.int32]:
        """Each rank's code, from the most frequent item."""
        return np.argsort(-self.counts, kind="stable").astype(np.int32)


def make_catalog(census: Census, allowed: NDArray[np.bool_], min_count: int) -> Catalog:
    if min_count < census.floor:
        raise TooLargeError(
            f"More than {len(census.keys):,} items are frequent, and their names do not fit in "
            f"memory.\nRaise --memory, or use --min-count {census.floor} or more."
        )
    keys, counts = Tally(census.keys, census.counts * allowed).at_least(max(1, min_count))
    items = keys.cast(pa.int64()) if census.integers else keys
    order = pc.array_sort_indices(items)
    items = items.take(order)
    keys = keys.take(order) if census.integers else items
    return Catalog(items, keys, counts[to_numpy(order)], census.n_baskets, census.inline)


def find_items(keys: pa.Array, spelled: list[str], ignore_case: bool = False) -> NDArray[np.int64]:
    """Where each name stands in `keys`, or -1. Names match by spelling, so 5 finds "5"."""
    if ignore_case and is_text(keys.type) and spelled:
        exact = find_items(keys, spelled)
        return np.where(exact >= 0, exact, places_in(caseless(keys), caseless(texts(spelled))))
    if is_text(keys.type) or pa.types.is_integer(keys.type):
        return places_in(keys.cast(pa.string()), texts(spelled)).astype(np.int64)
    # Arrow spells floats, booleans and times in other ways than Python does.
    places = {str(key).removesuffix(".0"): place for place, key in enumerate(keys.to_pylist())}
    return np.array([places.get(name.removesuffix(".0"), -1) for name in spelled], np.int64)


@task("patterns.catalog:rank_partition", stage="ranking baskets")
def rank_partition(part: Partition, context: Context) -> Iterator[pa.Table]:
    offsets, codes, items, *_ = Coded.of(part.table)
    keys = context.shared["keys"]
    yield table_of("stream", make_stream(offsets, codes, places_in(keys, items), len(keys)))


def rank_baskets(engine: Engine, baskets: Partitions, catalog: Catalog) -> Database:
    """Rank the catalog's items from the most frequent, and rewrite the baskets in ranks."""
    codes = catalog.ranked_codes()
    keys = catalog.keys.take(to_arrow(codes))
    ranking = rank_partition(shared={"keys": keys}, inline=catalog.inline)
    streams = engine.cache(engine.map(ranking, baskets))
    counts = catalog.counts[codes]
    return Database(streams, codes, counts, len(codes), catalog.n_baskets, inline=catalog.inline)
