"""Telling a column of ids from a coordinate by its values or its name.

Ids are whole numbers that were handed out, not measured. So they avoid repeats, or keep even steps,
in a way that measurements would hardly ever do by chance.
"""

import math
import re
from itertools import groupby
from typing import Any

import numpy as np
from numpy.typing import NDArray

from orebody._spelling import option
from orebody._support.wording import listed
from orebody.errors import InputError

LEAST_SAMPLE = 20_000
LEAST_ROWS = 12
"""Fewer numbers in a row, such as 0 to 9, are as likely to be a made-up coordinate."""
_LEAST_COUNTED = 5
_NAME = re.compile(r"(?:(?<![^\W_])(?i:id)|[a-z](?:ID|Id))\W*$")
"""A last word id, as in `CustomerID` and `store_id`, but not in `paid`."""
_FALSE_ALARM = 1e-4
"""The most that the chance may be of taking any of a table's measurements for ids."""
_MOST_LISTED = 12


def sample_size(rows: int) -> int:
    """Enough random rows to hold some 900 pairs of neighbours among consecutive ids."""
    return max(LEAST_SAMPLE, 30 * math.isqrt(rows))


def may_be_ids(values: NDArray[Any], names: list[str]) -> NDArray[np.bool_]:
    """A quick first test for `id_columns`, on a few of the rows."""
    suspects = (values == np.rint(values)).all(axis=0)
    for place in np.flatnonzero(suspects):
        varied = len(set(values[:, place].tolist())) >= 0.9 * len(values)
        suspects[place] = varied or bool(_NAME.search(names[place]))
    return np.asarray(suspects)


def id_columns(values: NDArray[Any], names: list[str], columns: int) -> NDArray[np.bool_]:
    """As `are_ids`, and also columns that are named as ids, or that number a short table's rows.

    >>> id_columns(np.array([[7, 1], [3, 2], [7, 3], [5, 4]]), ["ShopID", "paid"], 2).tolist()
    [True, False]
    """
    found = are_ids(values, columns)
    # Beside only one other column, 1, 2, 3 is more likely a made-up x.
    if _LEAST_COUNTED <= len(values) < LEAST_ROWS and columns > 2:
        found |= (np.diff(values, axis=0) == 1).all(axis=0) & np.isin(values[0], (0, 1))
    for place in [place for place, name in enumerate(names) if _NAME.search(name)]:
        distinct = np.unique(values[np.isfinite(values[:, place]), place])
        found[place] |= len(distinct) > 2 and (distinct == np.rint(distinct)).all()
    return found


def are_ids(values: NDArray[Any], columns: int | None = None) -> NDArray[np.bool_]:
    """Which columns of these rows hold ids. The more `columns` are tested, the surer it must be.

    >>> are_ids(np.column_stack([np.arange(50), np.arange(50) ** 2])).tolist()
    [True, False]
    """
    if len(values) < LEAST_ROWS:
        return np.zeros(values.shape[1], bool)
    with np.errstate(all="ignore"):
        gaps = np.diff(np.sort(values.astype(np.float64), axis=0), axis=0)
        step = np.where(gaps > 0, gaps, np.inf).min(axis=0)
        repeats, steps, count = (gaps == 0).sum(axis=0), (gaps == step).sum(axis=0), len(gaps)
        # Each of these bounds the logarithm of the chance that measurements would look so.
        # Where values crowd, there is a repeat for every two that lie one step apart.
        few_repeats = (steps + repeats) * math.log(2 / 3) + repeats * np.log1p(steps + repeats)
        # The gaps between random values are exponential, so some are far wider than the mean.
        no_wide_gap = count * np.log1p(-np.exp(-gaps.max(axis=0) / gaps.mean(axis=0)))
        # Draws from as many values as there are rows hardly ever hit each value once.
        unbroken = np.where(steps == count, math.lgamma(count + 2) / (count + 1), np.inf)
        unbroken = (unbroken - math.log(count + 1)) * (count + 1)
        chance = np.minimum(few_repeats, np.where(repeats, 0, np.minimum(no_wide_gap, unbroken)))
    limit = math.log(_FALSE_ALARM / (columns or values.shape[1]))
    numbered = (steps == count) & (step == 1)
    return np.asarray((numbered | (chance < limit)) & (values == np.rint(values)).all(axis=0))


def refusal(found: list[str], names: list[str], header: list[str]) -> InputError:
    """`found` are the ids among the coordinates, `names`, of a table with this `header`."""
    ids = set(found)
    subject = f"Column {found[0]} looks" if len(ids) == 1 else f"Columns {listed(found)} look"
    return InputError(
        f"{subject} like ids. As a coordinate, an id would group rows by their numbering.\n"
        f"To leave ids out: {choosing([name for name in names if name not in ids], header)}\n"
        f"To cluster by them too: {choosing(names, header, spelled=ids)}"
    )


def choosing(names: list[str], header: list[str], spelled: set[str] | None = None) -> str:
    """The option that chooses these columns. Many are given as ranges, but never a `spelled` one.

    >>> print(choosing(["age", "income (k$)"], ["id", "age", "income (k$)"]))
    --columns 'age,income (k$)' (columns="age,income (k$)")
    """
    pieces = [f'"{name}"' if re.search(r"[,']|\([^)]*$|^[^(]*\)", name) else name for name in names]
    if len(names) > _MOST_LISTED:
        places, alone = {name: place for place, name in enumerate(header)}, spelled or set()
        plain = dict(zip(names, pieces, strict=True))

        def run_of(entry: tuple[int, str]) -> int | str:
            index, name = entry
            fits = name not in alone and plain[name] == name and ".." not in name
            return places[name] - index if fits else name

        runs = [[plain[name] for _, name in run] for _, run in groupby(enumerate(names), run_of)]
        pieces = [run[0] if len(run) == 1 else f"{run[0]}..{run[-1]}" for run in runs]
    return option("columns", ",".join(pieces))
