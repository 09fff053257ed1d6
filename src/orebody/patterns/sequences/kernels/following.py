"""Finding given patterns in each sequence, by walking their prefix tree."""

from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from orebody._support.jit import helper, inline, lean_kernel, stopped
from orebody.patterns.sequences.kernels.steps import (
    LATEST,
    SOONEST,
    WINDOW,
    Flags,
    Ints,
    StepArray,
    end_of,
    reached,
    sort_in_place,
    under,
)

ENDS_AT, LIMIT, CAME_FROM, BEGAN = range(4)


class PrefixTree(NamedTuple):
    """Node 0 is the empty pattern."""

    steps: Ints
    children: Ints
    """A node's children are the nodes from its entry to the next."""
    patterns: Ints
    """The pattern that ends at each node, or -1."""
    by_first_item: Ints
    """For each code, the child of node 0 that has it, or -1."""


class Walk(NamedTuple):
    """Room to work in."""

    first: Ints
    """Per code: its first position in the present sequence. All are -1 between sequences."""
    again: Ints
    event: Ints
    """Per position from the header: its item's next position, or -1; and its event's first."""
    found: Ints
    """A stack of occurrences, a row each: where it ends, its limit, the earliest match of the
    event before, and the latest of the first event."""
    frames: Ints
    """Per depth: the node, its next child, and where its occurrences start and end."""


@inline
def _can_reach(reach: Ints, occurrence: Ints, position: int) -> bool:
    return position < occurrence[LIMIT] and (
        not len(reach) or position < reached(reach, occurrence[ENDS_AT], LATEST)
    )


@inline
def _is_after(reach: Ints, walk: Walk, header: int, earlier: int, position: int) -> bool:
    if len(reach):
        return position >= reached(reach, earlier, SOONEST)
    return bool(walk.event[position - header] > earlier)


@helper
def _extend(reach: Ints, walk: Walk, header: int, step: int, start: int, stop: int) -> int:
    """Push the occurrences of the pattern at `found[start:stop]` with `step`. Returns the top."""
    found, top, position = walk.found, stop, int(walk.first[step >> 1])
    while position >= 0:
        if step & 1:
            while start < stop - 1 and found[start, ENDS_AT] < walk.event[position - header]:
                start += 1
            if walk.event[position - header] <= found[start, ENDS_AT] < position:
                found[top, ENDS_AT], found[top, LIMIT] = position, found[start, LIMIT]
                found[top, CAME_FROM] = found[start, CAME_FROM]
                found[top, BEGAN] = found[start, BEGAN]
                top += 1
        else:
            # `start` is the earliest occurrence that can go on here. The latest has the best limit.
            while start < stop - 1 and not _can_reach(reach, found[start], position):
                start += 1
            if _can_reach(reach, found[start], position) and _is_after(
                reach, walk, header, found[start, ENDS_AT], position
            ):
                limit, low, high = found[start, LIMIT], start, stop
                if len(reach):
                    while high - low > 1:
                        middle = (low + high) >> 1
                        after = position >= reached(reach, found[middle, ENDS_AT], SOONEST)
                        low, high = (middle, high) if after else (low, middle)
                    limit = min(found[low, LIMIT], reached(reach, position, WINDOW))
                found[top, ENDS_AT], found[top, LIMIT] = position, limit
                found[top, CAME_FROM] = found[start, ENDS_AT]
                found[top, BEGAN] = position if found[low, BEGAN] == header else found[low, BEGAN]
                top += 1
        position = walk.again[position - header]
    return top


@inline
def _chain_items(steps: Ints, walk: Walk, header: int, end: int) -> None:
    for position in range(header + 1, end):
        joins = steps[position] & 1
        walk.event[position - header] = walk.event[position - header - 1] if joins else position
    for position in range(end - 1, header, -1):
        code = steps[position] >> 1
        walk.again[position - header], walk.first[code] = walk.first[code], position


@lean_kernel
def follow(
    data: StepArray,
    headers: Ints,
    tree: PrefixTree,
    latest: bool,
    walk: Walk,
    out: Ints,
    stop: NDArray[np.uint8],
) -> tuple[int, int]:
    """Write a row of `out` for each sequence and each pattern that it holds: the sequence's number,
    the pattern, where its earliest match ends, and where the event before that was matched.

    With `latest`, the last two are where the latest match ends and where it began. Returns the
    sequences that fitted in `out`, and the rows written.
    """
    (steps, reach), found, frames = data, walk.found, walk.frames
    rows = 0
    for sequence in range(len(headers)):
        header, before = int(headers[sequence]), rows
        end = end_of(steps, header)
        _chain_items(steps, walk, header, end)
        found[0, ENDS_AT] = found[0, CAME_FROM] = found[0, BEGAN] = header
        found[0, LIMIT] = end
        frames[0, 1], frames[0, 2], frames[0, 3] = header + 1, 0, 1
        depth = 0
        while depth >= 0 and rows < len(out):
            choice = frames[depth, 1]
            if choice == (tree.children[frames[depth, 0] + 1] if depth else end):
                depth -= 1
                continue
            frames[depth, 1] += 1
            # The root has many children, so there the sequence's own items are tried instead.
            node = choice if depth else tree.by_first_item[steps[choice] >> 1]
            first = -1 if node < 0 else walk.first[tree.steps[node] >> 1]
            if first < 0 or (depth == 0 and first != choice):
                continue
            start = frames[depth, 3]
            top = _extend(reach, walk, header, tree.steps[node], frames[depth, 2], start)
            if top == start:
                continue
            if tree.patterns[node] >= 0:
                match = found[top - 1 if latest else start]
                out[rows, 0], out[rows, 1] = sequence, tree.patterns[node]
                out[rows, 2], out[rows, 3] = match[ENDS_AT], match[BEGAN if latest else CAME_FROM]
                rows += 1
            depth += 1
            frames[depth, 0], frames[depth, 1] = node, tree.children[node]
            frames[depth, 2], frames[depth, 3] = start, top
        for position in range(header + 1, end):
            walk.first[steps[position] >> 1] = -1
        if depth >= 0 or stopped(stop):
            return sequence, before
    return len(headers), rows


@lean_kernel
def mark_open(
    matches: Ints, times: NDArray[Any], lasts: NDArray[Any], limits: NDArray[Any], open_: Flags
) -> None:
    """Whether the most gap and the window let each of these latest matches go on after the last
    time of its sequence. `limits` are as for `write_reach`."""
    for row in range(len(matches)):
        last, ended, began = lasts[matches[row, 0]], times[matches[row, 2]], times[matches[row, 3]]
        in_reach = under(ended, last, limits[1], limits[3])
        open_[row] = in_reach and under(began, last, limits[2], limits[3])


class Offers(NamedTuple):
    """Each rule offers each item of its consequent. Offers are numbered from the best."""

    by_pattern: Ints
    numbers: Ints
    """An antecedent's offers are those of `numbers` between its entry above and the next."""
    items: Ints
    repeats: bool
    """Whether a sequence may be offered an item that it has had before."""


@lean_kernel
def choose_offers(
    steps: Ints, headers: Ints, matches: Ints, offers: Offers, n: int, scratch: Ints, out: Ints
) -> int:
    """Write a row for each of a sequence's `n` best items: the sequence, a rank, and the offer.

    `matches` are rows that `follow` wrote. An item that has already come after the antecedent is
    not offered again. `scratch` is three rows, by code, of -1. Returns the rows written.
    """
    last, best, offered = scratch[0], scratch[1], scratch[2]
    row = rows = 0
    while row < len(matches):
        sequence, count, event = matches[row, 0], 0, 0
        header = int(headers[sequence])
        for position in range(header + 1, end_of(steps, header)):
            event = event if steps[position] & 1 else position
            last[steps[position] >> 1] = event
        while row < len(matches) and matches[row, 0] == sequence:
            pattern, since = matches[row, 1], matches[row, 2] if offers.repeats else header
            for offer in offers.numbers[
                offers.by_pattern[pattern] : offers.by_pattern[pattern + 1]
            ]:
                item = offers.items[offer]
                if last[item] <= since and best[item] < 0:
                    offered[count], count, best[item] = item, count + 1, offer
                elif last[item] <= since:
                    best[item] = min(best[item], offer)
            row += 1
        for index in range(count):
            item = offered[index]
            offered[index], best[item] = best[item], -1
        sort_in_place(offered[:count])
        for rank in range(min(n, count)):
            out[rows, 0], out[rows, 1], out[rows, 2] = sequence, rank + 1, offered[rank]
            rows += 1
        for position in range(header + 1, end_of(steps, header)):
            last[steps[position] >> 1] = -1
    return rows
