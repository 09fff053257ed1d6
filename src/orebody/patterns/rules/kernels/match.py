"""Match itemsets against a block of baskets, 64 baskets to a word."""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from orebody.jit import inline, lean_kernel, lowest_bit

WORDS = 16
BLOCK = 64 * WORDS


class Lists(NamedTuple):
    """List `i` is `codes[offsets[i]:offsets[i + 1]]`. In a basket, -1 is an item of no rule."""

    offsets: NDArray[np.int64]
    codes: NDArray[np.int32]


class Advice(NamedTuple):
    """[basket, rank]: the recommended items and their rules, of which `filled[basket]` are set."""

    items: NDArray[np.int32]
    rules: NDArray[np.int32]
    filled: NDArray[np.int32]


@lean_kernel
def fill_bits(baskets: Lists, start: int, end: int, bits: NDArray[np.uint64]) -> None:
    """Set bit `basket - start` of `bits[item]`, which is zero, for the items of these baskets."""
    for basket in range(start, end):
        word, bit = (basket - start) >> 6, np.uint64(1) << np.uint64((basket - start) & 63)
        for at in range(baskets.offsets[basket], baskets.offsets[basket + 1]):
            if baskets.codes[at] >= 0:
                bits[baskets.codes[at], word] |= bit


@inline
def _intersect(sets: Lists, row: int, bits: NDArray[np.uint64], found: NDArray[np.uint64]) -> None:
    for at in range(sets.offsets[row], sets.offsets[row + 1]):
        code = sets.codes[at]
        for word in range(WORDS):
            found[word] &= bits[code, word]


@lean_kernel
def advise(
    antecedents: Lists,
    consequents: Lists,
    bits: NDArray[np.uint64],
    scratch: NDArray[np.uint64],
    advice: Advice,
) -> None:
    """Give each basket of a block the first items that it lacks, from rules ordered best first.

    `scratch` has a row of words for the baskets still wanting advice, one for a rule's matches,
    and then a copy of `bits`, to which the advised items are added.
    """
    wanting, found, held = scratch[0], scratch[1], scratch[2:]
    for rule in range(len(antecedents.offsets) - 1):
        for word in range(WORDS):
            found[word] = wanting[word]
        _intersect(antecedents, rule, bits, found)
        for at in range(consequents.offsets[rule], consequents.offsets[rule + 1]):
            item = consequents.codes[at]
            for word in range(WORDS):
                lacking = found[word] & wanting[word] & ~held[item, word]
                while lacking:
                    place = lowest_bit(lacking)
                    bit, basket = np.uint64(1) << np.uint64(place), 64 * word + place
                    lacking ^= bit
                    held[item, word] |= bit
                    advice.items[basket, advice.filled[basket]] = item
                    advice.rules[basket, advice.filled[basket]] = rule
                    advice.filled[basket] += 1
                    if advice.filled[basket] == advice.items.shape[1]:
                        wanting[word] ^= bit


@lean_kernel
def list_matches(
    sets: Lists,
    first: int,
    bits: NDArray[np.uint64],
    found: NDArray[np.uint64],
    out: NDArray[np.int32],
) -> tuple[int, int]:
    """Write a set's row to `out[0]` and a basket that holds it to `out[1]`, from row `first` on.

    Stops when another set might not fit. Returns the next row and the number of pairs.
    """
    used = 0
    for row in range(first, len(sets.offsets) - 1):
        if used + BLOCK > out.shape[1]:
            return row, used
        for word in range(WORDS):
            found[word] = ~np.uint64(0)
        _intersect(sets, row, bits, found)
        for word in range(WORDS):
            left = found[word]
            while left:
                out[0, used], out[1, used] = row, 64 * word + lowest_bit(left)
                left &= left - np.uint64(1)
                used += 1
    return len(sets.offsets) - 1, used


@lean_kernel
def add_line_values(
    sets: Lists,
    baskets: Lists,
    values: NDArray[np.float64],
    pairs: NDArray[np.int32],
    marks: NDArray[np.int32],
    totals: NDArray[np.float64],
) -> None:
    """For each (set, basket) pair, add the values of the basket's lines for the set's items.

    `values` runs beside `baskets.codes`. `marks` starts at -1, and keeps a set for each item.
    """
    for pair in range(pairs.shape[1]):
        row, basket = pairs[0, pair], pairs[1, pair]
        for at in range(sets.offsets[row], sets.offsets[row + 1]):
            marks[sets.codes[at]] = row
        for at in range(baskets.offsets[basket], baskets.offsets[basket + 1]):
            if baskets.codes[at] >= 0 and marks[baskets.codes[at]] == row:
                totals[row] += values[at]
