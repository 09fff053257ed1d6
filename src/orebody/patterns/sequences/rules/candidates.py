"""Patterns cut into rules before their last event, and those rules that meet the thresholds."""

from collections.abc import Iterator
from itertools import chain
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from orebody._support.arrays import to_numpy
from orebody.errors import TooLargeError, UsageError
from orebody.patterns.items.lookup import places_in
from orebody.patterns.jobs import MINING
from orebody.patterns.rules.build import allowed_sides
from orebody.patterns.rules.kernels.split import ANTECEDENT, CONSEQUENT
from orebody.patterns.rules.measures import Contingency
from orebody.patterns.rules.request import RuleOptions
from orebody.patterns.sequences.found import FoundPatterns
from orebody.patterns.sequences.kernels.steps import Flags, Longs
from orebody.patterns.sequences.packed import StepLists, joined, sliced
from orebody.patterns.sequences.request import ADVICE
from orebody.patterns.sequences.rules.matcher import Matcher

Steps = tuple[int, ...]


class Candidates(NamedTuple):
    """Rules, as places in one array of steps. The most frequent come first."""

    steps: NDArray[np.int32]
    bounds: Longs
    """Three rows: where a rule's antecedent starts, where its consequent does, and its end."""
    counts: Longs
    """Three rows: of the rule, its antecedent and its consequent."""

    def __len__(self) -> int:
        return int(self.bounds.shape[1])

    def kept(self, rows: NDArray[Any]) -> "Candidates":
        return Candidates(self.steps, self.bounds[:, rows], self.counts[:, rows])

    def measured(self, n_sequences: int, comparisons: int = 1) -> Contingency:
        both, antecedent, consequent = map(np.ascontiguousarray, self.counts)
        return Contingency(both, antecedent, consequent, n_sequences, comparisons)

    def lists(self, first: int, last: int) -> StepLists:
        """What lies between two rows of `bounds`."""
        return sliced(self.steps, self.bounds[first], self.bounds[last])


class RuleFinder:
    """Knows the count of any pattern: from those that were found, or else from the sequences."""

    def __init__(self, found: FoundPatterns, options: RuleOptions) -> None:
        if not found.fits_in_memory:
            raise TooLargeError(
                f"{len(found):,} patterns are too many to make rules from within the memory "
                f"limit.\n{ADVICE} Or raise --memory."
            )
        self.found, self.options, items = found, options, found.frequent.items
        self._patterns, self._counts = found.listed()
        self._keys, parts = self._patterns.keys(), found.sequences
        self.matcher = (
            None if parts is None else Matcher(found.engine, parts, items, found.settings)
        )

    def candidates(self, min_size: int = 2) -> Candidates:
        (offsets, steps), options = self._patterns, self.options
        opening = np.maximum.accumulate(np.where(steps & 1, 0, np.arange(len(steps))))
        bounds = np.array([offsets[:-1], opening[offsets[1:] - 1], offsets[1:]])
        rules = Candidates(steps, bounds, np.tile(self._counts, (3, 1)))
        wanted = (bounds[1] > bounds[0]) & (bounds[2] - bounds[0] >= min_size)
        wanted &= bounds[2] - bounds[1] <= (options.max_consequent or len(steps))
        sides = allowed_sides(self.found.frequent.items, self.found.settings, options)[steps >> 1]
        for number, side in enumerate((ANTECEDENT, CONSEQUENT)):
            barred = np.append(0, np.cumsum(sides & side == 0))
            wanted &= barred[bounds[number]] == barred[bounds[number + 1]]
        rules = rules.kept(wanted)
        rules.counts[1:] = self.count(joined([rules.lists(0, 1), rules.lists(1, 2)])).reshape(2, -1)
        measured = rules.measured(self.found.n_sequences)
        wanted = measured.measure("confidence") >= options.min_confidence
        rules = rules.kept(wanted & (measured.measure("lift") >= (options.min_lift or 0)))
        if options.cross_category and options.item_table:
            categories = options.item_table._categories_of(self.found.frequent.items)
            rules = rules.kept(_crossing(rules, categories))
        return rules

    def count(self, patterns: StepLists) -> Longs:
        places = places_in(self._keys, patterns.keys())
        counts, (unknown,) = self._counts[places], np.nonzero(places < 0)
        if len(unknown) and self.matcher is None:
            raise UsageError(
                "These patterns lack some of their parts, and were loaded without the sequences "
                "to count them in.\nMake the rules before saving, or mine the sequences again."
            )
        if len(unknown) and self.matcher:
            offsets, steps = patterns
            with self.found.engine.job(MINING, {}):
                lists = sliced(steps, offsets[unknown], offsets[unknown + 1])
                counts[unknown] = self.matcher.counts(lists)
        return counts

    def pruned(self, rules: Candidates, level: float) -> Candidates:
        """Those significantly better than each simpler version, tried from the nearest."""
        (both, antecedents, consequents), total = rules.counts, self.found.n_sequences
        rules = rules.kept(_beats(both, antecedents, consequents, np.full(len(both), total), level))
        spans, has_max_gap = rules.bounds.T.tolist(), bool(self.found.settings["max_gap"])
        versions = {n: {tuple(rules.steps[a:b].tolist())} for n, (a, b, _) in enumerate(spans)}
        alive = np.ones(len(rules), np.bool_)
        while versions := {
            rule: simpler
            for rule, last in versions.items()
            if alive[rule]
            and (simpler := {x for v in last for x in _less_one_item(v, has_max_gap)})
        }:
            owners = np.repeat(list(versions), [len(some) for some in versions.values()])
            sides = list(chain.from_iterable(versions.values()))
            ends = (rules.steps[spans[rule][1] : spans[rule][2]].tolist() for rule in owners)
            wholes = [(*side, *end) for side, end in zip(sides, ends, strict=True)]
            both, antecedents = self.count(_listed([*wholes, *sides])).reshape(2, -1)
            own = rules.counts[:, owners]
            alive[owners[~_beats(own[0], own[1], both, antecedents, level)]] = False
        return rules.kept(alive)


def _crossing(rules: Candidates, categories: pa.Array) -> Flags:
    """Which rules have no category on both sides."""
    codes, pairs = to_numpy(categories.dictionary_encode().indices), []
    for offsets, steps in (rules.lists(0, 1), rules.lists(1, 2)):
        pairs.append(np.repeat(np.arange(len(rules)), np.diff(offsets)) << 32 | codes[steps >> 1])
    return ~np.isin(np.arange(len(rules)), np.intersect1d(*pairs[:2]) >> 32)


def _listed(patterns: list[Steps]) -> StepLists:
    steps = np.fromiter(chain.from_iterable(patterns), np.int32)
    return StepLists(np.cumsum([0, *map(len, patterns)]), steps)


def _less_one_item(steps: Steps, has_max_gap: bool) -> Iterator[Steps]:
    """Under a maximum gap only the first event may go whole: with a later one gone, a sequence
    that holds the antecedent need not hold what is left of it."""
    for at, step in enumerate(steps if len(steps) > 1 else ()):
        rest = steps[at + 1 :]
        if step & 1:
            yield steps[:at] + rest
        elif rest and rest[0] & 1:
            yield (*steps[:at], rest[0] - 1, *rest[1:])
        elif not (has_max_gap and at):
            yield steps[:at] + rest


def _beats(
    both: Longs, antecedent: Longs, simpler_both: Longs, simpler: Longs, level: float
) -> Flags:
    """Fisher's test, among the sequences that hold the simpler antecedent."""
    better = both * simpler.astype(np.float64) > simpler_both * antecedent.astype(np.float64)
    among = Contingency(both[better], antecedent[better], simpler_both[better], simpler[better])
    better[np.flatnonzero(better)] = among.p_value <= level
    return better
