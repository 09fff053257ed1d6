"""Running the search kernel: its stacks, and the pieces that it fills."""

import math
from collections.abc import Iterator, Sequence

import numpy as np
from numpy.typing import NDArray

from orebody.patterns.itemsets.goal import Goal
from orebody.patterns.itemsets.kernels import state as kernels
from orebody.patterns.itemsets.kernels.bitsets import PLANES
from orebody.patterns.itemsets.kernels.expansion import MOST_OPTIONAL
from orebody.patterns.itemsets.kernels.pairs import MOST_PAIRS
from orebody.patterns.itemsets.kernels.search import search
from orebody.patterns.itemsets.kernels.state import Root, Work
from orebody.patterns.itemsets.packing import empty
from orebody.patterns.itemsets.pieces import PIECE_SETS, Piece

_RECORD_INTS = 1 << 18
_SAMPLE_RECORDS = 500_000
_STACKS = {
    kernels.NEEDS_INTS: "ints",
    kernels.NEEDS_WORDS: "words",
    kernels.NEEDS_ENTRIES: "entries",
}


class Search:
    """The itemsets whose last item, by rank, is in `ranks`. Iterating gives them in pieces,
    each of which is overwritten by the next."""

    def __init__(
        self, root: Root, ranks: range, goal: Goal, prefix: Sequence[int], stop: NDArray[np.uint8]
    ) -> None:
        self._root, self._goal, self._prefix, self._stop = root, goal, prefix, stop
        items = len(root.entries)
        longest = len(prefix) + items + 1
        self._work = work = Work(
            state=np.zeros(1, kernels.STATE),
            nodes=empty(items + 2, kernels.NODE),
            entries=empty(2 * items + 4096, kernels.ENTRY),
            ints=empty(1 << 18, np.int32),
            words=empty(1 << 17, np.uint64),
            path=np.empty(longest, np.int32),
            counts=np.zeros(items + 1, np.int64),
            local=np.full(items + 1, -1, np.int32),
            planes=np.empty(PLANES, np.int64),
            triangle=empty(MOST_PAIRS, np.int16),
            records=empty(_RECORD_INTS + longest, np.int32),
            sets_by_depth=np.zeros(items + 1, np.int64),
            record_counts=empty(_RECORD_INTS // 3, np.int64),
        )
        work.path[: len(prefix)] = prefix
        work.nodes[0] = 0
        node = work.nodes[0]
        node["entries"], node["length"] = items, len(prefix)
        node["next"], node["end"] = ranks.start, ranks.stop
        node["width"] = len(root.words) // (items + 1)
        self._state = state = work.state[0]
        state["kind"], state["min_count"] = goal.kind, goal.min_count
        state["min_size"], state["max_size"] = goal.min_size, goal.max_size
        state["piece_sets"] = PIECE_SETS

    def raise_threshold(self, min_count: int, piece_sets: int) -> None:
        """From here on, skip sets under `min_count`, and pause after every `piece_sets` sets."""
        self._state["min_count"], self._state["piece_sets"] = min_count, piece_sets

    def estimate_sets(self, ranks: range) -> float:
        """How many sets these ranks have, cautiously: the least of four samples, at the highest
        chance that keeps them quick. By Markov's inequality, each is 10 times too high at most
        once in 10.
        """
        estimate = 0.0
        for chance in (0.05, 0.08, 0.12, 0.17, 0.23, 0.3, 0.38, 0.47):
            samples = []
            for seed in range(4):
                search = Search(self._root, ranks, self._goal, self._prefix, self._stop)
                if (sample := search._sample(chance, seed)) is None:
                    return estimate
                samples.append(sample)
            estimate = min(samples)
        return estimate

    def _sample(self, chance: float, seed: int) -> float | None:
        """An unbiased estimate of the number of sets, from visiting each child with `chance`.

        None if that takes too long.
        """
        self._state["skipping"] = round((1 - chance) * kernels.RANDOM_RANGE)
        self._state["random"] = np.random.default_rng(seed).integers(1, kernels.RANDOM_RANGE)
        records = 0
        for piece in self:
            if (records := records + len(piece.counts)) > _SAMPLE_RECORDS:
                return None
        (depths,) = np.nonzero(self._work.sets_by_depth)
        return float(self._work.sets_by_depth[depths] @ chance ** -np.minimum(depths + 1.0, 200))

    @property
    def rank(self) -> int:
        """How far the search has come."""
        return int(self._work.nodes[0]["next"])

    def __iter__(self) -> Iterator[Piece]:
        while True:
            status = search(self._root, self._work, self._stop)
            if status in _STACKS:
                self._grow(_STACKS[status])
                continue
            if self._state["records"]:
                yield self._take_piece()
            if status == kernels.DONE:
                return

    def _grow(self, name: str) -> None:
        stack = getattr(self._work, name)
        larger = empty(len(stack) * 2, stack.dtype)
        # Only what lies below the present node is in use, and the rest may never be touched.
        node = self._work.nodes[self._state["depth"]]
        used = {"ints": node["free_int"], "words": node["free_word"]}.get(name, len(stack))
        larger[:used] = stack[:used]
        self._work = self._work._replace(**{name: larger})

    def _take_piece(self) -> Piece:
        state, work = self._state, self._work
        piece = Piece(
            work.records[: state["used"]],
            work.record_counts[: state["records"]],
            int(state["sets"]),
            int(state["items"]),
            int(state["longest"]),
            _subsets(int(state["most_perfect"]), int(state["most_perfect_base"]), self._goal),
        )
        for name in ("shared", "records", "used", "sets", "items", "longest"):
            state[name] = 0
        return piece


def _subsets(optional: int, required: int, goal: Goal) -> float:
    """How many sets of a wanted size one node stands for, or 1e300 if there are more."""
    if optional <= MOST_OPTIONAL:
        return 0
    total = 0
    for taken in range(
        max(0, goal.min_size - required), min(optional, goal.max_size - required) + 1
    ):
        if (total := total + math.comb(optional, taken)) > 1e300:
            return 1e300
    return float(total)
