"""The depth-first search, which grows a pattern one step at a time and can pause at any node.

It writes a record for each pattern: how many steps it shares with the one before, how many more it
has, and those.
"""

from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from orebody._support.jit import helper, inline, lean_kernel, lowest_bit, stopped
from orebody._support.simd import LANES
from orebody.patterns.sequences.kernels import jumping
from orebody.patterns.sequences.kernels.closure import (
    ClosureRoom,
    Insertion,
    can_insert,
    cut_pattern,
)
from orebody.patterns.sequences.kernels.dividing import divide
from orebody.patterns.sequences.kernels.jumping import MOST_ITEMS, OCCURS, JumpTable
from orebody.patterns.sequences.kernels.scanning import (
    CELLS,
    HEADER,
    SIZE_BITS,
    count_extensions,
    deliver,
)
from orebody.patterns.sequences.kernels.steps import Ints, Longs, StepArray, sort_in_place

ALL, CLOSED, MAXIMAL = range(3)
DONE, PAUSED, NEEDS_INTS, NEEDS_CHILDREN = range(4)
RANDOM_RANGE = 2**31 - 1
_NODE_WORK = 30


def _record(*names: str) -> np.dtype[Any]:
    return np.dtype((np.record, [(name, np.int64) for name in names]))


CHILD = _record(
    "step",
    "count",
    "at",  # where its occurrences start, once they are delivered; or its item in the jump table
    "cells",  # their length
    "first_unit",  # if its parent is divided
    "last_unit",
)
NODE = _record(
    "at",  # its occurrences
    "cells",
    "next",  # the child to visit next
    "end",  # and the one to stop before
    "delivered",  # children before this one have their occurrences
    "base",  # where those start
    "free",  # the first unused int
    "divided",  # whether several units share its children
    "jumps",  # whether its occurrences are events of the jump table, and if so:
    "later",  # the items that are frequent as a new event
    "together",  # and in its last event
    "itemset",  # that event
)
STATE = _record(
    "kind",
    "min_count",  # which may rise, in a search for the top K
    "floor",  # where it started: every unit must see the same children of a divided node
    "min_size",
    "max_size",
    "pack_patterns",  # pause after so many patterns
    "pause_at",  # or once this much work is done
    "batch_cells",  # deliver about this much at a time
    "firsts",  # whether a sequence's first occurrence is enough
    "unit",
    "skipping",  # when sampling: of RANDOM_RANGE children, how many to pass over
    "random",
    "root",  # the size of the pattern that the search began with
    "size",  # of the present node's
    "work",
    "shared",  # how much of the path the last record has
    "patterns",
    "used",
    "items",
    "longest",
    "table_rows",
    "sharing",  # the jump table's items that share some event
)


class Growth(NamedTuple):
    """All that a search changes. Nodes are indexed by their pattern's size."""

    state: NDArray[Any]
    nodes: NDArray[Any]
    children: NDArray[Any]
    ints: Ints
    path: Ints
    required: Ints
    """The codes that every pattern must hold."""
    votes: Longs
    touched: Ints
    cells: Longs
    """For `deliver`: all -1 between uses."""
    counts: Ints
    """For the jump table's items: as a new event, and then in the last one."""
    records: Ints
    record_counts: Longs
    patterns_by_size: Longs


@helper
def _deliver_batch(data: StepArray, work: Growth, node: Any) -> bool:
    """List the occurrences of the next few children. False if there is no room for them."""
    state, free, end = work.state[0], node["base"], node["next"]
    while end < node["end"] and free - node["base"] <= state["batch_cells"]:
        child = work.children[end]
        child["at"] = free + CELLS
        free, end = child["at"] + child["cells"], end + 1
    if free > len(work.ints):
        return False
    for child in work.children[node["next"] : end]:
        work.cells[child["step"]], work.ints[child["at"] - CELLS + HEADER] = child["at"], -1
    found = work.ints[node["at"] : node["at"] + node["cells"]]
    deliver(data, found, state["firsts"] > 0, work.cells, work.ints)
    for child in work.children[node["next"] : end]:
        work.cells[child["step"]] = -1
    node["delivered"], node["free"] = end, free
    return True


@helper
def _children_by_scanning(
    data: StepArray, work: Growth, node: Any, count: int, min_count: int
) -> None:
    state, votes, touched = work.state[0], work.votes, work.touched
    found = work.ints[node["at"] : node["at"] + node["cells"]]
    met, read = count_extensions(data, found, count - min_count, votes, touched)
    state["work"] += read
    frequent, least = 0, min_count << SIZE_BITS
    for index in range(met):
        cell = np.uint64(2 * touched[index])
        kept = votes[cell + np.uint64(1)] >= least
        votes[cell] = 0
        votes[cell + np.uint64(1)] *= kept
        touched[np.uint64(frequent)] = touched[index]
        frequent += kept
    sort_in_place(touched[:frequent])
    for step in touched[:frequent]:
        sums, child = votes[2 * step + 1], work.children[node["end"]]
        child["step"], child["count"] = step, sums >> SIZE_BITS
        child["cells"] = CELLS * (child["count"] if state["firsts"] else sums % (1 << SIZE_BITS))
        votes[2 * step + 1] = 0
        node["end"] += 1


@helper
def _start_jumping(data: StepArray, work: Growth, table: JumpTable, node: Any, count: int) -> None:
    """Move a node to the jump table, if its children's items and its events are few enough."""
    state, children = work.state[0], work.children[node["next"] : node["end"]]
    if 2 * count > len(table.items) or len(children) > 2 * MOST_ITEMS:
        return
    items = later = together = offspring = 0
    for child in children:
        offspring += child["count"]
        if not items or table.codes[items - 1] != child["step"] >> 1:
            if items == MOST_ITEMS:
                return
            table.codes[items], items = child["step"] >> 1, items + 1
        child["at"] = items - 1
        together |= (child["step"] & 1) << (items - 1)
        later |= (~child["step"] & 1) << (items - 1)
    if offspring < count:  # Scanning for these children costs less than making the table.
        return
    for item in range(items):
        table.bits[table.codes[item]] = 1 << item
    found = work.ints[node["at"] : node["at"] + node["cells"]]
    events = jumping.list_events(data.steps, found, table, work.ints[node["free"] :])
    for item in range(items):
        table.bits[table.codes[item]] = 0
    if events:
        state["table_rows"] = rows = (items + LANES - 1) // LANES
        state["sharing"] = jumping.link_events(table, events, rows)
        node["at"], node["cells"], node["free"] = node["free"], count, node["free"] + count
        node["jumps"], node["later"], node["together"], node["itemset"] = 1, later, together, OCCURS


@inline
def _jump_to(
    work: Growth, table: JumpTable, parent: Any, child: Any, node: Any, min_count: int
) -> None:
    """Make `node` the child of a node that uses the jump table, and list its own children."""
    state, counts, item, size = work.state[0], work.counts, child["at"], child["count"]
    rows, bit = state["table_rows"], 1 << item
    before = work.ints[parent["at"] : parent["at"] + parent["cells"]]
    found = work.ints[parent["free"] : parent["free"] + size + 1]
    if child["step"] & 1:
        itemset, together = parent["itemset"] | bit, parent["together"]
        jumping.extend_together(table, rows, before, item, itemset, found)
    else:
        itemset, together = bit, parent["later"]
        jumping.extend_later(table, rows, before, item, found)
    found = found[:size]
    jumping.gather_later(table, found)
    later = jumping.count_bits(table, size, parent["later"], min_count, counts)
    together &= state["sharing"] & -(bit << 1) if state["sharing"] & bit else 0
    if together:
        jumping.gather_together(table, rows, found, item, itemset)
        together = jumping.count_bits(table, size, together, min_count, counts[MOST_ITEMS:])
    node["at"], node["cells"], node["free"] = parent["free"], size, parent["free"] + size
    node["later"], node["together"], node["itemset"] = later, together, itemset
    state["work"] += len(before)
    left = later | together
    while left:
        item, left = lowest_bit(left), left & (left - 1)
        for joins in range(2):
            if (together if joins else later) >> item & 1:
                added = work.children[np.uint64(node["end"])]
                added["step"], added["at"] = 2 * table.codes[np.uint64(item)] + joins, item
                added["count"] = counts[np.uint64(joins * MOST_ITEMS + item)]
                node["end"] += 1


@helper
def _check_required(work: Growth, node: Any, size: int, timed: bool) -> bool:
    """Whether the path has every required item. If no extension can, the node's children go."""
    missing, possible = 0, True
    for code in work.required:
        held = offered = False
        for step in work.path[:size]:
            held |= step >> 1 == code
        for child in work.children[node["next"] : node["end"]]:
            offered |= child["step"] >> 1 == code
        missing += int(not held)
        possible &= held or offered or timed
    if not possible or size + missing > work.state[0]["max_size"]:
        node["end"] = node["next"]
    return not missing


@inline
def _check_closure(
    data: StepArray, work: Growth, table: JumpTable, room: ClosureRoom, size: int, count: int
) -> bool:
    """Whether the pattern is closed or maximal. If no extension can be, the node's children go."""
    state, node, held = work.state[0], work.nodes[size], 0
    found = work.ints[node["at"] : node["at"] + node["cells"]]
    for at in range(0, len(found), 1 if node["jumps"] else CELLS):
        header = table.headers[found[at]] if node["jumps"] else found[at + HEADER]
        if not held or room.headers[held - 1] != header:
            room.headers[held], held = header, held + 1
    pattern = work.path[:size]
    test = Insertion(
        data.steps,
        room.headers[:held],
        pattern,
        room.cuts[: cut_pattern(pattern, room.cuts)],
        room.matches,
        work.votes,
        work.touched,
    )
    least, extended = count if state["kind"] == CLOSED else state["min_count"], False
    for child in work.children[node["next"] : node["end"]]:
        extended |= child["count"] >= least
    state["work"] += 20 * size * size
    known = 0 if extended else can_insert(test, False, count - least, room.wide, 0)
    if not (extended or known):
        return True
    if node["end"] > node["next"] and can_insert(test, True, 0, room.wide, known):
        node["end"] = node["next"]
    return False


@inline
def _emit(work: Growth, size: int, count: int) -> None:
    state, records = work.state[0], work.records
    used, shared = state["used"], state["shared"]
    records[np.uint64(used)], records[np.uint64(used + 1)] = shared, size - shared
    for at in range(shared, size):
        records[np.uint64(used + 2 + at - shared)] = work.path[np.uint64(at)]
    work.record_counts[np.uint64(state["patterns"])] = count
    work.patterns_by_size[np.uint64(size)] += 1
    state["used"], state["shared"] = used + 2 + size - shared, size
    state["patterns"] += 1
    state["items"] += size
    state["longest"] = max(state["longest"], size)


@inline
def _passed_over(state: Any) -> bool:
    state["random"] = state["random"] * 48271 % RANDOM_RANGE
    return bool(state["random"] < state["skipping"])


@lean_kernel
def grow(
    data: StepArray,
    work: Growth,
    table: JumpTable,
    room: ClosureRoom | None,
    stop: NDArray[np.uint8],
) -> int:
    """Search on from the present node, and say why it stopped. Each node is visited whole or not
    at all, so the caller can empty the records, enlarge an array, or move on to a later unit,
    and call again.

    `room` is None for all frequent patterns, which spares compiling the test of closure.
    """
    state, timed = work.state[0], len(data.reach) > 0
    while state["size"] >= state["root"] and not stopped(stop):
        parent, size = work.nodes[np.uint64(state["size"])], state["size"] + 1
        if parent["next"] == parent["end"]:
            state["size"] -= 1
            continue
        if (
            state["patterns"] >= state["pack_patterns"]
            or state["work"] >= state["pause_at"]
            or state["used"] + size + 2 > len(work.records)
        ):
            return PAUSED
        if parent["end"] + len(work.cells) > len(work.children):
            return NEEDS_CHILDREN
        child, node = work.children[np.uint64(parent["next"])], work.nodes[np.uint64(size)]
        count, divided, wanted = child["count"], False, size >= state["min_size"]
        if parent["divided"]:
            if child["first_unit"] > state["unit"]:
                return DONE
            if child["last_unit"] < state["unit"]:
                parent["next"] += 1
                continue
            divided = child["first_unit"] < child["last_unit"]
            wanted &= child["first_unit"] == state["unit"]
        # Closure is judged by a node's children, even at the largest size.
        expanded = size < state["max_size"] or room is not None
        waiting = not parent["jumps"] and parent["next"] >= parent["delivered"]
        needed = expanded and waiting and count >= state["min_count"]
        if needed and not _deliver_batch(data, work, parent):
            return NEEDS_INTS
        if parent["free"] + count + 1 > len(work.ints):
            return NEEDS_INTS
        parent["next"] += 1
        if count < state["min_count"] or (state["skipping"] and _passed_over(state)):
            continue

        work.path[np.uint64(size - 1)] = child["step"]
        state["shared"] = min(state["shared"], size - 1)
        state["work"] += _NODE_WORK
        node["next"] = node["end"] = node["delivered"] = parent["end"]
        node["jumps"], node["divided"] = parent["jumps"], divided
        min_count = state["floor"] if divided else state["min_count"]
        if expanded and parent["jumps"]:
            _jump_to(work, table, parent, child, node, min_count)
        elif expanded:
            node["at"], node["cells"] = child["at"], child["cells"]
            node["base"] = node["free"] = parent["free"]
            _children_by_scanning(data, work, node, count, min_count)
        if room is not None:
            wanted &= _check_closure(data, work, table, room, size, count)
        if len(work.required):
            wanted &= _check_required(work, node, size, timed)
        if wanted:
            _emit(work, size, count)
        if node["end"] > node["next"] and size < state["max_size"]:
            state["size"] = size
            if divided:
                children = work.children[node["next"] : node["end"]]
                divide(children, count, child["first_unit"], child["last_unit"], node["jumps"] > 0)
            if not (timed or node["jumps"]):
                _start_jumping(data, work, table, node, count)
    return DONE
