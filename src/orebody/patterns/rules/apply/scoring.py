"""How well rules recommend: hide an item of each basket, and see whether they find it."""

from collections.abc import Iterator
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from orebody._support import progress
from orebody._support.arrays import texts, to_arrow, to_numpy
from orebody._support.wording import counted
from orebody.engines.protocol import Engine, Partition
from orebody.engines.tasks import Context, task
from orebody.errors import InputError
from orebody.files.write.legend import Legend
from orebody.patterns.baskets.coded import Coded, report_dropped
from orebody.patterns.baskets.collection import count_baskets
from orebody.patterns.items.array_tables import table_of, total, values_of
from orebody.patterns.jobs import MINING
from orebody.patterns.rules.apply import matching
from orebody.patterns.rules.apply.per_basket import TOTALS, end_of_partition
from orebody.patterns.rules.apply.recommending import (
    Recommender,
    add_best_sellers,
    advice_for,
    given_items,
)
from orebody.patterns.rules.kernels.match import Advice
from orebody.patterns.rules.rule_legend import scores_legend
from orebody.tables.result import OverRows, PlainResult, Result, Size, plain_result

MODELS = ("rules", "popular")
_Z_95 = 1.96


class Scores(OverRows):
    """A row for the `rules` and one for the best sellers, with how often each found a hidden item.

    >>> import orebody as ob
    >>> baskets = [["tea", "jam"], ["soap", "salt"]]
    >>> ob.association_rules(baskets).score(baskets, n=1)["model"].to_pylist()
    ['rules', 'popular']
    """

    def __init__(self, rows: Result, settings: dict[str, Any]) -> None:
        self._rows = rows
        self.settings = settings
        """The options of `Rules.score`."""

    def _size(self) -> Size:
        return Size(len(self), 0)

    def _with_rows(self, rows: PlainResult) -> "Scores":
        return Scores(rows, self.settings)

    def _metadata(self) -> dict[str, Any]:
        return {"result": "scores", **self.settings}

    def _legend(self) -> Legend:
        return scores_legend(self._title(), self.settings)

    def _title(self) -> str:
        return f"How often a hidden item is among {counted(self.settings['n'], 'recommendation')}"


def draws(numbers: NDArray[Any], seed: int) -> NDArray[np.uint64]:
    """A random word for each basket's number, whatever partition it is in. This is SplitMix64."""
    words = (numbers.astype(np.uint64) + np.uint64((seed << 40) % 2**64)) * 0x9E3779B97F4A7C15
    words = (words ^ words >> 30) * 0xBF58476D1CE4E5B9
    words = (words ^ words >> 27) * 0x94D049BB133111EB
    return np.asarray(words ^ words >> 31)


def _hide(coded: Coded, first: int, seed: int) -> tuple[Coded, NDArray[np.int32]]:
    """The baskets that have two distinct items or more, each less one; and those items' codes.

    A draw picks among a basket's items in order of spelling, so the order of lines has no effect.
    """
    by_spelling = to_numpy(pc.array_sort_indices(coded.items.cast(pa.string()))).astype(np.int32)
    rows = np.repeat(np.arange(len(coded.offsets) - 1), np.diff(coded.offsets))
    entries = np.sort(rows << 32 | np.argsort(by_spelling)[coded.codes])
    entries = entries[np.diff(entries, prepend=-1) > 0]
    sizes = np.bincount(entries >> 32, minlength=len(coded.offsets) - 1)
    codes = by_spelling[entries[np.repeat(sizes > 1, sizes)] & 0xFFFFFFFF]
    words, sizes = draws(first + np.flatnonzero(sizes > 1), seed), sizes[sizes > 1]
    hidden = np.cumsum(sizes) - sizes + (words % sizes.astype(np.uint64)).astype(np.int64)
    offsets = np.append(0, np.cumsum(sizes - 1)).astype(np.int32)
    return coded._replace(offsets=offsets, codes=np.delete(codes, hidden)), codes[hidden]


def _figures(advice: Advice, hidden: NDArray[np.int32], context: Context) -> NDArray[np.int64]:
    """The baskets that got any advice, the hits at each rank, and how often each item was given."""
    places, ranks, offers = given_items(advice)
    items = context.shared["offers"][1, offers]
    hits = np.bincount(ranks[items == hidden[places]], minlength=context.params["n"])
    given = np.bincount(items, minlength=len(context.shared["items"]))
    return np.concatenate([[np.count_nonzero(advice.filled)], hits, given])


@task("rules:count_hits", stage="scoring")
def count_hits(part: Partition, context: Context) -> Iterator[pa.Table]:
    """What `end_of_partition` counts, and then the `_figures` of each model."""
    params, items = context.params, context.shared["items"]
    first = context.shared["firsts"][part.position]
    coded, hidden = _hide(Coded.of(part.table), first, params["seed"])
    hidden = matching.places_among(items, coded.items)[hidden]
    baskets = matching.in_rule_codes(coded, context)
    figures = np.zeros((len(MODELS), 1 + params["n"] + len(items)), np.int64)
    for start, advice in advice_for(baskets, context, params["fill"]):
        figures[0] += _figures(advice, hidden[start:], context)
        advice.filled[:] = 0
        add_best_sellers(baskets, start, advice, context)
        figures[1] += _figures(advice, hidden[start:], context)
    yield table_of("hits", np.append(values_of(end_of_partition(coded, baskets, items)), figures))


def score(ready: Recommender, data: Any, settings: dict[str, Any], engine: Engine | None) -> Scores:
    engine, items = matching.engine_of(data, engine), ready.shared["items"]
    params = {**settings, **ready.params(settings["n"]), "fill": bool(settings["fill"])}
    baskets = matching.like_the_mined(data, ready.provenance, items, ready.item_table)
    with engine.job(MINING, {}):
        parts, firsts, n_read = engine.cache(baskets.partitions(engine)), {}, 0
        for position, rows in engine.collect(engine.map(count_baskets(), parts)):
            firsts[position[:-1]] = n_read + 1
            n_read += int(values_of(rows)[0])
        counting = count_hits(params, {**ready.shared, "firsts": firsts})
        figures = total(engine, counting, parts, TOTALS)
    n_baskets, _, matched, in_other_case, *dropped = figures[:TOTALS].tolist()
    report_dropped(dropped)
    if not n_baskets:
        raise InputError(
            "No basket has two items or more, so there is none to hide an item of.\n"
            "Check the options that choose the baskets, such as --basket and --where."
        )
    matching.warn_of_mismatch(items, matched > 0, in_other_case > 0)
    progress.note(
        f"Hid an item in each of the {counted(n_baskets, 'basket')} with two or more, "
        f"of {n_read:,}."
    )
    covered, hits, given = np.hsplit(figures[TOTALS:].reshape(2, -1), [1, 1 + params["n"]])
    rate = hits.sum(axis=1) / n_baskets
    columns = {
        "hit_rate": rate,
        "margin": _Z_95 * np.sqrt(rate * (1 - rate) / n_baskets),
        "coverage": covered[:, 0] / n_baskets,
        "reciprocal_rank": (hits / np.arange(1, params["n"] + 1)).sum(axis=1) / n_baskets,
        "distinct_items": np.count_nonzero(given, axis=1),
        "hits": hits.sum(axis=1),
        "baskets": np.full(len(MODELS), n_baskets),
    }
    arrays = [texts(MODELS), *map(to_arrow, columns.values())]
    return Scores(plain_result(pa.Table.from_arrays(arrays, ["model", *columns])), settings)
