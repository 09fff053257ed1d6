"""mlxtend's `frequent_patterns` functions, with its arguments and frames, on Orebody's miner.

Change `from mlxtend.frequent_patterns import ...` to `from orebody.mlxtend import ...`.
"""

import gc
import math
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from fractions import Fraction
from itertools import chain, combinations
from typing import Any

import numpy as np
from numpy.typing import NDArray

from orebody.errors import InputError, UsageError, import_extra
from orebody.patterns.items.request import Kind
from orebody.patterns.itemsets.api import frequent_itemsets
from orebody.patterns.rules.listed import split_listed_sets
from orebody.patterns.rules.measures import Contingency, Floats

pd = import_extra("pandas", "pandas")

_METRICS: dict[str, Callable[[Contingency], Floats]] = {
    "antecedent support": lambda t: t.left / t.n,
    "consequent support": lambda t: t.right / t.n,
    "support": lambda t: t.measure("support"),
    "confidence": lambda t: t.measure("confidence"),
    "lift": lambda t: t.measure("lift"),
    "representativity": lambda t: np.ones(len(t.both)),
    "leverage": lambda t: t.measure("leverage"),
    "conviction": lambda t: t.measure("conviction"),
    "zhangs_metric": lambda t: t.measure("zhang"),
    "jaccard": lambda t: t.measure("jaccard"),
    "certainty": lambda t: t.measure("certainty"),
    "kulczynski": lambda t: t.measure("kulczynski"),
}
_MOST_BASKETS = 50_000_000
"""Up to here, a float tells which fraction it was rounded from."""


def apriori(
    df: Any,
    min_support: float = 0.5,
    use_colnames: bool = False,
    max_len: int | None = None,
    verbose: int = 0,
    low_memory: bool = False,
    n_jobs: int = 1,
) -> Any:
    """The frequent itemsets of a one-hot frame, by size and then by column, as in mlxtend."""
    return _mine(df, min_support, use_colnames, max_len, "all")


def fpgrowth(
    df: Any,
    min_support: float = 0.5,
    null_values: bool = False,
    use_colnames: bool = False,
    max_len: int | None = None,
    verbose: int = 0,
) -> Any:
    """The same rows as `apriori`."""
    return _mine(df, min_support, use_colnames, max_len, "all")


def fpmax(
    df: Any,
    min_support: float = 0.5,
    null_values: bool = False,
    use_colnames: bool = False,
    max_len: int | None = None,
    verbose: int = 0,
) -> Any:
    """The maximal frequent itemsets of a one-hot frame."""
    return _mine(df, min_support, use_colnames, max_len, "maximal")


def association_rules(
    df: Any,
    num_itemsets: int | None = 1,
    df_orig: Any = None,
    null_values: bool = False,
    metric: str = "confidence",
    min_threshold: float = 0.8,
    support_only: bool = False,
    return_metrics: Sequence[str] = tuple(_METRICS),
) -> Any:
    """The rules of a frame of `support` and `itemsets` whose `metric` reaches `min_threshold`."""
    if null_values and df_orig is not None:
        _check_no_gaps(df_orig)
    if not {"support", "itemsets"} <= set(df.columns) or df.empty:
        raise InputError(
            "Give a frame of frequent itemsets, with rows of `support` and `itemsets`."
        )
    if unknown := [name for name in (metric, *return_metrics) if name not in _METRICS]:
        raise UsageError(f"There is no metric {unknown[0]!r}. Choose from: {', '.join(_METRICS)}.")
    with _no_collection():
        sets = np.fromiter(map(frozenset, df["itemsets"].to_numpy()), object, len(df))
    supports = df["support"].to_numpy(float)
    if support_only:
        return _unmeasured_rules(sets, supports, min_threshold, return_metrics)

    counts, n_baskets = _whole_counts(supports)
    sizes = np.fromiter(map(len, sets), np.int64, len(sets))
    members = np.fromiter(chain.from_iterable(sets), object, sizes.sum())
    codes = pd.factorize(members, use_na_sentinel=False)[0]
    confidence = min_threshold if metric == "confidence" else 0.0

    def measured(rules: NDArray[Any]) -> Contingency:
        both, antecedent, consequent = counts[rules.T]
        return Contingency(both, antecedent, consequent, n_baskets)

    kept = [np.empty((0, 3), np.int64)]
    for some in split_listed_sets(sizes, codes, counts, confidence):
        kept.append(some[_METRICS[metric](measured(some)) >= min_threshold])
    rules = np.concatenate(kept)
    table = measured(rules)
    sides = {"antecedents": sets[rules[:, 1]], "consequents": sets[rules[:, 2]]}
    return pd.DataFrame(
        sides | {name: _METRICS[name](table) for name in return_metrics}, copy=False
    )


def _mine(df: Any, min_support: float, use_colnames: bool, max_len: int | None, kind: Kind) -> Any:
    found = frequent_itemsets(_one_hot(df), min_support, kind=kind, max_size=max_len or None)
    columns = np.array(found.items.to_pylist(), np.int64)
    labels = np.fromiter(df.columns[columns] if use_colnames else columns.tolist(), object)
    levels: dict[int, list[NDArray[Any]]] = {}
    for offsets, codes, counts in found._found.coded():
        sizes = np.diff(offsets)
        for size in np.flatnonzero(np.bincount(sizes)).tolist():
            rows = np.flatnonzero(sizes == size)
            level = codes[offsets[rows, None] + np.arange(size)]
            levels.setdefault(size, []).append(np.column_stack([level, counts[rows]]))
    supports, sets = [np.empty(0)], [np.empty(0, object)]
    with _no_collection():
        for size in sorted(levels):
            level = np.concatenate(levels.pop(size)).T
            level = level[:, np.lexsort(level[-2::-1])]
            supports.append(level[-1] / found.n_baskets)
            tuples = zip(*labels[level[:-1]].tolist(), strict=True)
            sets.append(np.fromiter(map(frozenset, tuples), object, level.shape[1]))
    return pd.DataFrame({"support": np.concatenate(supports), "itemsets": np.concatenate(sets)})


def _one_hot(df: Any) -> Any:
    """The frame as a matrix, whose items are the columns' numbers."""
    if df.size and hasattr(df, "sparse"):
        matrix = df.sparse.to_coo().tocsr()
        values = matrix.data
    else:
        matrix = values = df.to_numpy()
    if values.dtype == bool:
        return matrix
    _check_no_gaps(df)
    if len(odd := values[(values != 0) & (values != 1)]):
        raise InputError(f"A one-hot frame holds only True, False, 0 and 1, not {odd[0]!r}.")
    return matrix.astype(bool)


def _check_no_gaps(df: Any) -> None:
    if df.isna().any(axis=None):
        raise InputError(
            "The frame has missing values, and Orebody counts only what is known.\n"
            "Use df.fillna(False) to take them as absent, or df.dropna() to leave their rows out."
        )


@contextmanager
def _no_collection() -> Iterator[None]:
    """The collector would scan the new frozensets again and again, and they hold no cycles."""
    enabled = gc.isenabled()
    gc.disable()
    try:
        yield
    finally:
        if enabled:
            gc.enable()


def _whole_counts(supports: Floats) -> tuple[NDArray[np.int64], int]:
    """Counts and a total that give these supports, so that 0.6 / 0.8 meets a confidence of 0.75."""
    if not ((supports > 0) & (supports <= 1)).all():
        raise InputError("Every support must be above 0 and at most 1.")
    total = 1
    while len(odd := supports[np.rint(supports * total) / total != supports]):
        larger = math.lcm(total, Fraction(odd[0]).limit_denominator(_MOST_BASKETS).denominator)
        if larger == total or larger > _MOST_BASKETS:
            total = 2**52
            break
        total = larger
    return np.rint(supports * total).astype(np.int64), total


def _unmeasured_rules(
    sets: NDArray[Any], supports: Floats, least: float, metrics: Sequence[str]
) -> Any:
    """Every split of each set, which needs no subset's support."""
    rows = [
        (left, whole - left, support)
        for whole, support in zip(sets[supports >= least], supports[supports >= least], strict=True)
        for size in range(len(whole) - 1, 0, -1)
        for left in map(frozenset, combinations(whole, size))
    ]
    frame = pd.DataFrame(rows, columns=["antecedents", "consequents", "support"])
    return frame.reindex(columns=list(dict.fromkeys([*frame.columns[:2], *metrics, "support"])))
