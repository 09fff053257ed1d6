"""The arguments of a search for subgroups, checked."""

from dataclasses import dataclass
from numbers import Real
from typing import Any

from orebody._spelling import option
from orebody._support.arguments import whole_number
from orebody.errors import UsageError
from orebody.patterns.items.thresholds import count_option
from orebody.tables.selectors import as_list, one_text

_MOST_BINS = 1000


@dataclass(frozen=True)
class SubgroupRequest:
    """See `subgroups` for what each means."""

    target: str
    columns: list[str] | None
    top: int
    max_size: int
    bins: int
    min_count: int
    size_weight: float
    lowest: bool
    prune: bool

    @staticmethod
    def of(given: dict[str, Any]) -> "SubgroupRequest":
        weight, columns = given["size_weight"], given["columns"]
        if isinstance(weight, bool) or not isinstance(weight, Real) or not 0 <= float(weight) <= 1:
            raise UsageError(f"{option('size_weight')} must be from 0 to 1, not {weight!r}.")
        if (bins := whole_number(given["bins"], option("bins"), least=2)) > _MOST_BINS:
            raise UsageError(f"{option('bins')} may be {_MOST_BINS:,} at most, not {bins:,}.")
        return SubgroupRequest(
            target=one_text(given["target"]),
            columns=None if columns is None else list(as_list(columns)),
            top=count_option(given["top"], "top"),
            max_size=count_option(given["max_size"], "max_size"),
            bins=bins,
            min_count=count_option(given["min_count"], "min_count"),
            size_weight=float(weight),
            lowest=bool(given["lowest"]),
            prune=bool(given["prune"]),
        )
