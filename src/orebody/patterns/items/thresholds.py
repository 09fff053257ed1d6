"""Thresholds as users type them, and the exact counts that they come to."""

import numbers
import re
from fractions import Fraction

from orebody._spelling import option
from orebody._support.arguments import whole_number
from orebody.errors import UsageError

Share = float | str | Fraction

_NUMBER = r"\d{1,30}(?:\.\d{0,40})?(?:e[-+]?\d{1,2})?|\.\d{1,40}(?:e[-+]?\d{1,2})?"
_SHARE = re.compile(rf"([-+]?(?:{_NUMBER}))\s*(?:(%)|/\s*({_NUMBER}))?", re.IGNORECASE)


def parse_share(value: Share, name: str, *, zero: bool = False) -> float:
    """A share of at most 1, given as a number or as text such as `0.01`, `1%` or `28/9835`.

    Text is read exactly and rounded once, as `count / n` is, so that 11 of 1,000 meets `1.1%`.
    """
    share: Fraction | float | None = None
    if isinstance(value, str):
        if match := _SHARE.fullmatch(value.strip()):
            divisor = Fraction(100 if match[2] else match[3] or 1)
            share = Fraction(match[1]) / divisor if divisor else None
    elif isinstance(value, numbers.Number) and not isinstance(value, bool | complex):
        # By way of text, a float32 0.07 is the 0.07 that its owner sees.
        share = value if isinstance(value, Fraction) else float(str(value))
    if share is not None and 0 <= share <= 1 and (zero or float(share) > 0):
        return float(share)

    fixes = ["Write it like 0.01, 1% or 28/9835."]
    if share is not None and share > 1 and not re.search("[%/]", str(value)):
        fixes = [f"For {value} percent, write {value}%."] if share <= 100 else []
        if name == "min_support" and share % 1 == 0:
            fixes.append(f"For {int(share)} baskets, use --min-count {int(share)} (min_count=).")
    span = "from 0 to 1" if zero else "above 0 and at most 1"
    raise UsageError(f"{option(name)} must be {span}, not {value!r}.\n{' '.join(fixes)}".strip())


def count_option(value: object, name: str) -> int:
    """A positive whole number, capped so that a kernel's 64 bits hold it."""
    return min(whole_number(value, option(name)), 2**62)


def least_count(support: Share, total: int) -> int:
    """The least count for which `count / total >= support`. The product alone can be one off.

    >>> least_count(0.07, 100), 0.07 * 100
    (7, 7.000000000000001)
    """
    share = parse_share(support, "min_support")
    count = max(1, int(share * total) - 1)
    while total and count / total < share:
        count += 1
    return count
