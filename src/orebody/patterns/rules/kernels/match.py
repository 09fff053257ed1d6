"""Match itemsets against a block of baskets, 64 baskets to a word."""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from orebody._support.jit import inline, lean_kernel, lowest_bit
from orebody.patterns.rules.kernels.set_table import Int

WORDS = 16
BLOCK = 64 * WORDS


class Lists(NamedTuple):
    """List `i` is `codes[offsets[i]:offsets[i + 1]]`. In a basket, -1 is an item of no rule."""

    offsets: NDArray[np.int64]
    codes: NDArray[np.int32]


class BasketBits(NamedTuple):
    """Some baskets as bits, and which of a list of sets they hold."""

    bits: NDArray[np.uint64]
    """[item, word]"""
    live: NDArray[np.uint16]
    """For each set, a bit for each word in which some basket holds it."""
    scratch: NDArray[np.uint64]
    """Rows of words: one more than the longest set has items."""


class Advice(NamedTuple):
    """[basket, rank]: the offers that were taken up, of which `filled[basket]` are set."""

    offers: NDArray[np.int32]
    filled: NDArray[np.int32]
    scores: NDArray[np.float64]
    """Beside the offers. Only `advise_by_sums` sets them."""


@lean_kernel
def mark_baskets(baskets: Lists, start: int, end: int, bits: NDArray[np.uint64], on: bool) -> None:
    """Set bit `basket - start` of `bits[item]` for these baskets' items; or clear those words."""
    for basket in range(start, end):
        word, bit = (basket - start) >> 6, np.uint64(1) << np.uint64((basket - start) & 63)
        for at in range(baskets.offsets[basket], baskets.offsets[basket + 1]):
            code = baskets.codes[at]
            if code >= 0 and on:
                bits[code, word] |= bit
            elif code >= 0:
                bits[code, word] = 0


@lean_kernel
def find_live(sets: Lists, shared: NDArray[np.int32], block: BasketBits) -> None:
    """Fill `block.live`. Each set begins with `shared[row]` items of the one before it.

    Row d of the scratch holds the baskets with the first d items, so those are intersected once
    for all the sets that begin with them, and if no basket has them the sets are passed over.
    """
    bits, stack = block.bits, block.scratch
    for word in range(WORDS):
        stack[0, word] = ~np.uint64(0)
    depth, live = 0, 1
    for row in range(len(shared)):
        if live or shared[row] < depth:
            first, depth, live = sets.offsets[row], int(shared[row]), 1
            while live and first + depth < sets.offsets[row + 1]:
                code, live = np.uint32(sets.codes[first + depth]), 0
                above, below = np.uint64(depth), np.uint64(depth + 1)
                for word in range(WORDS):
                    stack[below, word] = stack[above, word] & bits[code, word]
                    live |= (stack[below, word] != 0) << word
                depth += 1
        block.live[row] = live


@inline
def _holders(sets: Lists, row: Int, bits: NDArray[np.uint64], word: Int) -> np.uint64:
    found = ~np.uint64(0)
    for at in range(np.uint64(sets.offsets[row]), np.uint64(sets.offsets[row + 1])):
        found &= bits[np.uint32(sets.codes[at]), word]
    return found


@lean_kernel
def advise(
    sets: Lists,
    offers: NDArray[np.int32],
    block: BasketBits,
    advised: NDArray[np.uint64],
    advice: Advice,
) -> None:
    """Give each basket of a block the first items that it lacks.

    `offers` has a row of antecedents and a row of items, best first. Those at its end whose
    antecedent is -1 are left to `fill_up`. `advised` is like the block's bits, for the items given;
    it is zero before and after.
    """
    bits, wanting, open_words = block.bits, block.scratch[0], (1 << WORDS) - 1
    for word in range(WORDS):
        wanting[word] = ~np.uint64(0)
    for offer in range(offers.shape[1]):
        if offers[0, offer] < 0:
            break
        antecedent, item = np.uint32(offers[0, offer]), np.uint32(offers[1, offer])
        words = block.live[antecedent] & open_words
        while words:
            word = lowest_bit(np.uint64(words))
            at = np.uint64(word)
            words &= words - 1
            lacking = wanting[at] & ~(bits[item, at] | advised[item, at])
            lacking &= _holders(sets, antecedent, bits, at)
            while lacking:
                place = lowest_bit(lacking)
                bit, basket = np.uint64(1) << np.uint64(place), 64 * word + place
                lacking ^= bit
                advised[item, at] |= bit
                advice.offers[basket, advice.filled[basket]] = offer
                advice.filled[basket] += 1
                if advice.filled[basket] == advice.offers.shape[1]:
                    wanting[at] ^= bit
                    open_words ^= (wanting[at] == 0) << word
    for basket in range(len(advice.filled)):
        for rank in range(advice.filled[basket]):
            advised[offers[1, advice.offers[basket, rank]], basket >> 6] = 0


@lean_kernel
def advise_by_sums(
    sets: Lists,
    offers: NDArray[np.int32],
    weights: NDArray[np.float64],
    block: BasketBits,
    tally: Advice,
    advice: Advice,
) -> None:
    """Give each basket of a block the items that it lacks whose offers weigh most together.

    `offers` come item by item, each item's heaviest first, and that one stands for them all.
    `tally` has one column, for the item at hand; its `filled` lists the baskets that are offered
    it, and its scores are zero before and after.
    """
    bits, offered = block.bits, 0
    for offer in range(len(weights)):
        antecedent, item = np.uint32(offers[0, offer]), np.uint32(offers[1, offer])
        words = np.uint64(block.live[antecedent])
        while words:
            word = lowest_bit(words)
            words &= words - np.uint64(1)
            lacking = _holders(sets, antecedent, bits, word) & ~bits[item, word]
            while lacking:
                basket = 64 * word + lowest_bit(lacking)
                lacking &= lacking - np.uint64(1)
                if tally.scores[basket, 0] == 0:
                    tally.offers[basket, 0], tally.filled[offered] = offer, basket
                    offered += 1
                tally.scores[basket, 0] += weights[offer]
        if offer + 1 == len(weights) or offers[1, offer + 1] != offers[1, offer]:
            for basket in tally.filled[:offered]:
                _insert(advice, basket, tally.offers[basket, 0], tally.scores[basket, 0])
                tally.scores[basket, 0] = 0
            offered = 0


@inline
def _insert(advice: Advice, basket: Int, offer: Int, score: float) -> None:
    """Keep a basket's best offers in order. Of equal ones, the earlier stays ahead."""
    rank, most = np.int64(advice.filled[basket]), advice.offers.shape[1]
    advice.filled[basket] = min(rank + 1, most)
    while rank and advice.scores[basket, rank - 1] < score:
        if rank < most:
            advice.offers[basket, rank] = advice.offers[basket, rank - 1]
            advice.scores[basket, rank] = advice.scores[basket, rank - 1]
        rank -= 1
    if rank < most:
        advice.offers[basket, rank], advice.scores[basket, rank] = offer, score


@lean_kernel
def fill_up(
    baskets: Lists, offers: NDArray[np.int32], first: int, marks: NDArray[np.int32], advice: Advice
) -> None:
    """Top up each basket's advice with the offers from `first` on, which need no antecedent.

    `marks` starts at -1, and keeps for each item the last basket that had it or was given it.
    """
    for basket in range(len(baskets.offsets) - 1):
        filled = advice.filled[basket]
        for at in range(baskets.offsets[basket], baskets.offsets[basket + 1]):
            if baskets.codes[at] >= 0:
                marks[baskets.codes[at]] = basket
        for rank in range(filled):
            marks[offers[1, advice.offers[basket, rank]]] = basket
        for offer in range(first, offers.shape[1]):
            if filled == advice.offers.shape[1]:
                break
            if marks[offers[1, offer]] != basket:
                advice.offers[basket, filled] = offer
                filled += 1
        advice.filled[basket] = filled


@lean_kernel
def list_matches(
    sets: Lists, rows: NDArray[np.int32], first: int, block: BasketBits, out: NDArray[np.int32]
) -> tuple[int, int]:
    """From place `first` of `rows` on, write a place to `out[0]` and a basket that holds that set
    to `out[1]`.

    Stops when another set might not fit. Returns the next place and the number of pairs.
    """
    used = 0
    for place in range(first, len(rows)):
        if used + BLOCK > out.shape[1]:
            return place, used
        words = np.uint64(block.live[rows[place]])
        while words:
            word = lowest_bit(words)
            words &= words - np.uint64(1)
            left = _holders(sets, rows[place], block.bits, word)
            while left:
                out[0, used], out[1, used] = place, 64 * word + lowest_bit(left)
                left &= left - np.uint64(1)
                used += 1
    return len(rows), used


@lean_kernel
def add_line_values(
    sets: Lists,
    baskets: Lists,
    values: NDArray[np.float64],
    matches: NDArray[np.int32],
    marks: NDArray[np.int32],
    totals: NDArray[np.float64],
) -> None:
    """For each column of `matches`, which is a set, a basket and a cell of `totals`, add the values
    of the basket's lines for the set's items.

    `values` runs beside `baskets.codes`. `marks` starts at -1, and keeps a set for each item.
    """
    for match in range(matches.shape[1]):
        row, basket, cell = matches[0, match], matches[1, match], matches[2, match]
        for at in range(sets.offsets[row], sets.offsets[row + 1]):
            marks[sets.codes[at]] = row
        for at in range(baskets.offsets[basket], baskets.offsets[basket + 1]):
            if baskets.codes[at] >= 0 and marks[baskets.codes[at]] == row:
                totals[cell] += values[at]
