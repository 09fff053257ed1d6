"""mlxtend's `frequent_patterns` functions, with its arguments and frames, on Orebody's miner.

Change `from mlxtend.frequent_patterns import ...` to `from orebody.mlxtend import ...`.
"""

import gc
import math
import sys
from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from fractions import Fraction
from functools import cache
from itertools import chain, combinations
from typing import Any

import numpy as np
from numpy.typing import NDArray

from orebody._support import progress
from orebody._support.arguments import whole_number
from orebody._support.wording import size_text
from orebody.engines.local.engine import Local
from orebody.engines.protocol import Engine
from orebody.errors import InputError, TooLargeError, UsageError, import_extra
from orebody.patterns.items.request import Kind
from orebody.patterns.itemsets.api import frequent_itemsets
from orebody.patterns.itemsets.packed import CodedSets
from orebody.patterns.itemsets.request import ANY_SIZE
from orebody.patterns.rules.generate import (
    MissingSubsetsError,
    Splitter,
    Workspace,
    build_table,
    single_items,
)
from orebody.patterns.rules.kernels.split import ANTECEDENT, CONSEQUENT, Limits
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
_BYTES_PER_RULE = 128
"""What a rule takes while its frame is built, besides its metrics."""


def apriori(
    df: Any,
    min_support: float = 0.5,
    use_colnames: bool = False,
    max_len: int | None = None,
    verbose: int = 0,
    low_memory: bool = False,
    n_jobs: int = 1,
) -> Any:
    """The frequent itemsets of a one-hot frame, by size and then by column, as in mlxtend.

    >>> frame = pd.DataFrame({"tea": [True, True], "jam": [True, False]})
    >>> apriori(frame, min_support=1, use_colnames=True).itemsets.tolist()
    [frozenset({'tea'})]
    """
    return _mine(df, min_support, use_colnames, max_len, "all")


def fpgrowth(
    df: Any,
    min_support: float = 0.5,
    null_values: bool = False,
    use_colnames: bool = False,
    max_len: int | None = None,
    verbose: int = 0,
) -> Any:
    """The same rows as `apriori`.

    >>> fpgrowth(pd.DataFrame({"tea": [True, True], "jam": [True, False]})).support.tolist()
    [1.0, 0.5, 0.5]
    """
    return _mine(df, min_support, use_colnames, max_len, "all")


def fpmax(
    df: Any,
    min_support: float = 0.5,
    null_values: bool = False,
    use_colnames: bool = False,
    max_len: int | None = None,
    verbose: int = 0,
) -> Any:
    """The maximal frequent itemsets of a one-hot frame.

    >>> fpmax(pd.DataFrame({"tea": [True, True], "jam": [True, False]})).itemsets.tolist()
    [frozenset({0, 1})]
    """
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
    """The rules of a frame of `support` and `itemsets` whose `metric` reaches `min_threshold`.

    >>> frame = pd.DataFrame({"tea": [True, True], "jam": [True, False]})
    >>> association_rules(apriori(frame, use_colnames=True)).antecedents.tolist()
    [frozenset({'jam'})]
    """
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
    sizes = np.fromiter(map(len, sets), np.int64, len(sets))
    rule_bytes = _BYTES_PER_RULE + 8 * len(return_metrics)
    fix = "Raise min_threshold, or mine with a higher min_support or with max_len."
    if support_only:
        chosen = supports >= min_threshold
        with _Budget("rules", fix) as budget:
            for size, count in Counter(sizes[chosen].tolist()).items():
                each = rule_bytes + _frozenset_bytes(size // 2) + _frozenset_bytes(size - size // 2)
                budget.spend(count * max(0, 2**size - 2) * each)
        return _unmeasured_rules(sets[chosen], supports[chosen], return_metrics)

    counts, n_baskets = _whole_counts(supports)
    members = np.fromiter(chain.from_iterable(sets), object, sizes.sum())
    codes = pd.factorize(members, use_na_sentinel=False)[0]
    confidence = min_threshold if metric == "confidence" else 0.0

    def measured(rules: NDArray[Any]) -> Contingency:
        both, antecedent, consequent = counts[rules.T]
        return Contingency(both, antecedent, consequent, n_baskets)

    kept = [np.empty((0, 3), np.int64)]
    with _Budget("rules", fix) as budget:
        for some in _split(sizes, codes, counts, confidence, budget.engine):
            kept.append(some[_METRICS[metric](measured(some)) >= min_threshold])
            budget.spend(len(kept[-1]) * rule_bytes)
    rules = np.concatenate(kept)
    table = measured(rules)
    sides = {"antecedents": sets[rules[:, 1]], "consequents": sets[rules[:, 2]]}
    return pd.DataFrame(
        sides | {name: _METRICS[name](table) for name in return_metrics}, copy=False
    )


def _mine(df: Any, min_support: float, use_colnames: bool, max_len: int | None, kind: Kind) -> Any:
    levels: dict[int, list[NDArray[Any]]] = {}
    with (
        _Budget("itemsets", "Raise min_support, or set max_len.") as budget,
        progress.listening(progress.NoWarnings()),  # They advise options that these functions lack.
    ):
        found = frequent_itemsets(
            _one_hot(df),
            min_support,
            kind=kind,
            max_size=whole_number(max_len, "max_len") if max_len else None,
            max_itemsets=budget.limit // _frozenset_bytes(1),
            engine=budget.engine,
        )
        for offsets, codes, counts in found._found.coded():
            sizes = np.diff(offsets)
            for size in np.flatnonzero(np.bincount(sizes)).tolist():
                rows = np.flatnonzero(sizes == size)
                # Beside its frozenset, a set is held as codes, and has two cells in the frame.
                budget.spend(len(rows) * (_frozenset_bytes(size) + 8 * size + 48))
                level = codes[offsets[rows, None] + np.arange(size)]
                levels.setdefault(size, []).append(np.column_stack([level, counts[rows]]))
    columns = np.array(found.items.to_pylist(), np.int64)
    labels = np.fromiter(df.columns[columns] if use_colnames else columns.tolist(), object)
    supports, sets = [np.empty(0)], [np.empty(0, object)]
    with _no_collection():
        for size in sorted(levels):
            level = np.concatenate(levels.pop(size)).T
            level = level[:, np.lexsort(level[-2::-1])]
            supports.append(level[-1] / found.n_baskets)
            tuples = zip(*labels[level[:-1]].tolist(), strict=True)
            sets.append(np.fromiter(map(frozenset, tuples), object, level.shape[1]))
    return pd.DataFrame({"support": np.concatenate(supports), "itemsets": np.concatenate(sets)})


def _split(
    sizes: NDArray[np.int64],
    codes: NDArray[np.int64],
    counts: NDArray[np.int64],
    min_confidence: float,
    engine: Engine,
) -> Iterator[NDArray[np.int64]]:
    """Arrays of rules, each as three places among the sets: whole, antecedent and consequent.

    `codes` has the sets end to end, as numbers from 0 in any order.
    """
    n_items, offsets = int(codes.max(initial=0)) + 1, np.append(0, np.cumsum(sizes))
    shifts = np.repeat(np.arange(len(sizes)) * n_items, sizes)
    ascending = (np.sort(shifts + codes) - shifts).astype(np.int32)
    singles = np.flatnonzero(sizes == 1)
    places = np.append(np.full(n_items, -1), np.arange(len(sizes)))
    places[ascending[offsets[singles]]] = singles
    if places.min() < 0:
        raise MissingSubsetsError
    pieces = [single_items(counts[places[:n_items]]), CodedSets(offsets, ascending, counts)]
    table, repeated = build_table(pieces, n_items)
    limits = Limits(
        float(min_confidence), ANY_SIZE, np.full(n_items, ANTECEDENT | CONSEQUENT, np.uint8)
    )
    space = Workspace(table, int(sizes.max()), 0, engine.task_memory, limits, None, None)
    wholes = np.flatnonzero((np.diff(table.offsets) > 1) & ~repeated).astype(np.int32)
    for rules in Splitter(engine, space, recount=None).find(wholes):
        yield places[rules]


class _Budget:
    """The memory that an answer may take. Any refusal within its block names mlxtend's options."""

    def __init__(self, noun: str, fix: str) -> None:
        self.engine = Local()
        self.limit = self._left = self.engine.limit
        self._refusal = TooLargeError(
            f"The {noun} would take over {size_text(self.limit)} of memory as a frame.\n{fix}"
        )

    def spend(self, nbytes: int) -> None:
        self._left -= nbytes
        if self._left < 0:
            raise self._refusal

    def __enter__(self) -> "_Budget":
        return self

    def __exit__(self, kind: object, error: BaseException | None, traceback: object) -> None:
        if isinstance(error, TooLargeError):
            raise self._refusal from None


@cache
def _frozenset_bytes(size: int) -> int:
    return sys.getsizeof(frozenset(range(size)))


def _one_hot(df: Any) -> Any:
    """The frame as a matrix, whose items are the columns' numbers."""
    if not hasattr(df, "columns"):
        raise InputError(
            f"The baskets must be a one-hot data frame, not {type(df).__name__}.\n"
            "Wrap an array as pd.DataFrame(array, columns=items)."
        )
    if df.size and hasattr(df, "sparse"):
        matrix = _sparse_matrix(df)
        values = matrix.data
    else:
        matrix = values = df.to_numpy()
    if values.dtype == bool:
        return matrix
    _check_no_gaps(df)
    if len(odd := values[(values != 0) & (values != 1)]):
        raise InputError(f"A one-hot frame holds only True, False, 0 and 1, not {odd[0]!r}.")
    return matrix.astype(bool)


def _sparse_matrix(df: Any) -> Any:
    """SciPy's matrices have one type, and 0 wherever nothing is stored."""
    kind, *others = set(df.dtypes)
    if others or kind.fill_value != 0:
        _check_no_gaps(df)
        columns = (pd.arrays.SparseArray(np.asarray(c, float), fill_value=0) for _, c in df.items())
        df = pd.DataFrame(dict(enumerate(columns)))
    return df.sparse.to_coo().tocsr()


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


def _unmeasured_rules(sets: NDArray[Any], supports: Floats, metrics: Sequence[str]) -> Any:
    """Every split of each set, which needs no subset's support."""
    rows = [
        (left, whole - left, support)
        for whole, support in zip(sets, supports, strict=True)
        for size in range(len(whole) - 1, 0, -1)
        for left in map(frozenset, combinations(whole, size))
    ]
    frame = pd.DataFrame(rows, columns=["antecedents", "consequents", "support"])
    return frame.reindex(columns=list(dict.fromkeys([*frame.columns[:2], *metrics, "support"])))
