"""Keep the rules that are significantly better than each of their simpler versions.

A simpler version of X -> Y is Z -> Y for a proper subset Z of X; the empty Z is Y's base rate.
Among the baskets that hold Z, Fisher's test asks whether the rest of X makes Y more likely.
"""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from orebody._support.jit import inline, lean_kernel, stopped
from orebody.patterns.rules.kernels.fisher import upper_tail
from orebody.patterns.rules.kernels.set_table import (
    ABSENT,
    SetTable,
    Tape,
    append_rule,
    find_subset,
)

_DROPPED, _KEPT, _CONSEQUENT = 0, 1, 2


class Test(NamedTuple):
    n_baskets: int
    level: float
    log_factorials: NDArray[np.float64]
    roles: NDArray[np.uint8]
    """Scratch space: the role of each item of a rule in the simpler version being tried."""


@inline
def _improves(test: Test, both: int, antecedent: int, simpler_both: int, simpler: int) -> bool:
    return (
        float(both) * simpler > float(simpler_both) * antecedent
        and upper_tail(test.log_factorials, both, antecedent, simpler_both, simpler, test.level)
        <= test.level
    )


@inline
def _loses(table: SetTable, rule: NDArray[np.int32], key: int, test: Test, tape: Tape) -> bool:
    """Whether the rule is known not to beat the version whose antecedent has this key."""
    whole, roles = np.int64(rule[0]), test.roles
    simpler = find_subset(table, key, whole, roles, _KEPT, tape)
    both = find_subset(table, key ^ table.keys[rule[2]], whole, roles, _KEPT | _CONSEQUENT, tape)
    if simpler == ABSENT or both == ABSENT:
        return False
    counts = table.counts
    return not _improves(test, counts[whole], counts[rule[1]], counts[both], counts[simpler])


@inline
def _survives(
    table: SetTable, rule: NDArray[np.int32], test: Test, tape: Tape, stop: NDArray[np.uint8]
) -> bool:
    offsets, counts, roles = table.offsets, table.counts, test.roles
    whole, antecedent, consequent = rule[0], rule[1], rule[2]
    codes = table.codes[offsets[whole] : offsets[whole + 1]]
    at, last = offsets[antecedent], offsets[antecedent + 1] - 1
    full = last + 1 - at
    for place in range(len(codes)):
        in_antecedent = table.codes[np.uint64(at)] == codes[place]
        roles[place] = _KEPT if in_antecedent else _CONSEQUENT
        at += in_antecedent & (at < last)

    # Nearly every rule that loses, loses to a version with one item fewer. Try those first.
    key, before = table.keys[antecedent], tape.used[0]
    for place in range(len(codes) if full > 1 else 0):
        if roles[place] == _KEPT:
            roles[place] = _DROPPED
            if _loses(table, rule, key ^ table.item_keys[codes[place]], test, tape):
                return False
            roles[place] = _KEPT
    if tape.used[0] > before:
        return False  # Undecided until the missing sets are counted.
    if not _improves(test, counts[whole], counts[antecedent], counts[consequent], test.n_baskets):
        return False

    # Count down in binary through the other subsets.
    kept = full
    while tape.used[0] <= len(tape.cells) and not stopped(stop):
        place = 0
        while roles[place] != _KEPT:
            if roles[place] == _DROPPED:
                roles[place] = _KEPT
                key ^= table.item_keys[codes[place]]
                kept += 1
            place += 1
        roles[place] = _DROPPED
        key ^= table.item_keys[codes[place]]
        kept -= 1
        if kept == 0:
            return True
        if kept < full - 1 and _loses(table, rule, key, test, tape):
            return False
    return False


@lean_kernel
def prune_rules(
    table: SetTable, rules: NDArray[np.int32], test: Test, tape: Tape, stop: NDArray[np.uint8]
) -> int:
    """Put the survivors among `rules`, three rows each, on the tape. Returns how many it judged."""
    for index in range(len(rules)):
        before, rule = tape.used[0], rules[index]
        if _survives(table, rule, test, tape, stop):
            append_rule(tape, np.int64(rule[0]), np.int64(rule[1]), np.int64(rule[2]))
        if tape.used[0] > len(tape.cells) or stopped(stop):
            tape.used[0] = before
            return index
    return len(rules)
