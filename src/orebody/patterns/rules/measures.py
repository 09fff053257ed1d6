"""Measures of a rule's interest, each derived from its integer counts."""

from collections.abc import Callable, Iterable
from functools import cached_property

import numpy as np
from numpy.typing import NDArray

from orebody.errors import UsageError

Floats = NDArray[np.float64]


class Contingency:
    """The counts of many rules. Products of counts are exact up to 2^53, so most measures round
    only once, and a lift of exactly 1 comes out as 1."""

    def __init__(
        self,
        both: NDArray[np.int64],
        antecedent: NDArray[np.int64],
        consequent: NDArray[np.int64],
        n_baskets: int | NDArray[np.int64],
        comparisons: int = 1,
    ) -> None:
        self.counts = (both, antecedent, consequent)
        self.both, self.left, self.right = (count.astype(np.float64) for count in self.counts)
        self.n = n_baskets * 1.0
        self.comparisons = comparisons

    @cached_property
    def excess(self) -> Floats:
        """n times the baskets beyond those that independence would give."""
        return self.both * self.n - self.left * self.right

    @cached_property
    def p_value(self) -> Floats:
        return self.fisher(two_sided=False)

    def fisher(self, two_sided: bool) -> Floats:
        from orebody.patterns.rules.kernels import fisher

        out = np.empty(len(self.both))
        counts = np.stack([*self.counts, np.full(len(out), self.n).astype(np.int64)])
        test = fisher.two_sided_p_values if two_sided else fisher.p_values
        test(fisher.log_factorials(), counts, out)
        return out

    def measure(self, name: str) -> Floats:
        with np.errstate(divide="ignore", invalid="ignore"):
            return _FORMULAS[name](self)


def _ratio(top: Floats, bottom: Floats, otherwise: float) -> Floats:
    quotient = top / bottom
    quotient[bottom == 0] = otherwise
    return quotient


_FORMULAS: dict[str, Callable[[Contingency], Floats]] = {
    "support": lambda t: t.both / t.n,
    "confidence": lambda t: t.both / t.left,
    "lift": lambda t: t.both * t.n / (t.left * t.right),
    "leverage": lambda t: t.excess / (t.n * t.n),
    "conviction": lambda t: _ratio(t.left * (t.n - t.right), t.n * (t.left - t.both), np.inf),
    "jaccard": lambda t: t.both / (t.left + t.right - t.both),
    "cosine": lambda t: t.both / np.sqrt(t.left * t.right),
    "kulczynski": lambda t: t.both * (t.left + t.right) / (2 * t.left * t.right),
    "imbalance": lambda t: np.abs(t.left - t.right) / (t.left + t.right - t.both),
    "zhang": lambda t: _ratio(
        t.excess, np.maximum(t.both * (t.n - t.left), t.left * (t.right - t.both)), 0.0
    ),
    "certainty": lambda t: _ratio(t.excess, t.left * (t.n - t.right), 0.0),
    "odds_ratio": lambda t: (
        t.both * (t.n - t.left - t.right + t.both) / ((t.left - t.both) * (t.right - t.both))
    ),
    "chi_squared": lambda t: _ratio(
        t.n * t.excess**2, t.left * t.right * (t.n - t.left) * (t.n - t.right), 0.0
    ),
    "p_value": lambda t: t.p_value,
    "p_adjusted": lambda t: np.minimum(t.p_value * t.comparisons, 1.0),
}

COUNTS = ("count", "antecedent_count", "consequent_count")
STANDARD = ("support", "confidence", "lift", "leverage", "conviction")
EXTRA = tuple(name for name in _FORMULAS if name not in STANDARD)
EVIDENCE = "evidence"
"""In place of a measure: score an item by all the rules that offer it, and not by the best."""
LOWER_IS_BETTER = ("imbalance", "p_value", "p_adjusted", "group_p_value", "group_p_adjusted")
_GROUPS = {"all": EXTRA, "fisher": ("p_value", "p_adjusted")}


def measure_names(asked: Iterable[str]) -> tuple[str, ...]:
    """The standard measures, then those asked for, once each."""
    names = list(STANDARD)
    for word in (part for text in asked for part in text.split(",")):
        name = word.strip().lower().replace("-", "_")
        if name not in _FORMULAS and name not in _GROUPS:
            known = ", ".join([*EXTRA, *_GROUPS])
            raise UsageError(f"There is no measure named {word!r}. Choose from: {known}.")
        names += _GROUPS.get(name, (name,))
    return tuple(dict.fromkeys(names))
