"""Sequential patterns and rules by their definitions. It shares no code with Orebody.

A sequence is a list of (time, set of items), and a pattern a tuple of sorted tuples.
"""

import math
import statistics
from itertools import combinations, pairwise

import pyarrow as pa


def matches(sequence, pattern, min_gap=0, max_gap=math.inf, within=math.inf):
    """The times of every way to match."""
    for events in combinations(sequence, len(pattern)):
        times = [time for time, _ in events]
        if (
            all(
                items.issuperset(wanted) for wanted, (_, items) in zip(pattern, events, strict=True)
            )
            and all(min_gap <= b - a <= max_gap for a, b in pairwise(times))
            and times[-1] - times[0] <= within
        ):
            yield times


def count(sequences, pattern, **limits):
    return sum(any(matches(sequence, pattern, **limits)) for sequence in sequences)


def firsts(sequence):
    seen, kept = set(), []
    for time, items in sequence:
        kept.append((time, items - seen))
        seen = seen | items
    return kept


def size(pattern):
    return sum(map(len, pattern))


def is_part(small, large):
    return small != large and any(matches(list(enumerate(map(set, large))), small))


def frequent(sequences, min_count, kind="all", first_only=False, **limits):
    """Grows patterns at their end only, since no limit lets a prefix be rarer."""
    sequences = list(map(firsts, sequences)) if first_only else sequences
    items = sorted({item for sequence in sequences for _, some in sequence for item in some})
    found, level = {}, [()]
    while level:
        longer = [(*p, (x,)) for p in level for x in items]
        longer += [(*p[:-1], (*p[-1], x)) for p in level if p for x in items if x > p[-1][-1]]
        counts = {pattern: count(sequences, pattern, **limits) for pattern in longer}
        level = [pattern for pattern in longer if counts[pattern] >= min_count]
        found |= {pattern: counts[pattern] for pattern in level}
    if kind == "all":
        return found
    return {
        p: n
        for p, n in found.items()
        if not any((kind == "maximal" or m == n) and is_part(p, q) for q, m in found.items())
    }


def median_wait(sequences, pattern, **limits):
    ways = [list(matches(sequence, pattern, **limits)) for sequence in sequences]
    earliest = [min((times[-1], times[-2]) for times in some) for some in ways if some]
    return statistics.median(last - before for last, before in earliest)


def random_sequences(rng, number_of_sequences=8, events=6, items=4, width=3):
    return [
        [
            (time, set(rng.choices(range(items), k=rng.randint(1, width))))
            for time in sorted(rng.sample(range(2 * events), rng.randint(0, events)))
        ]
        for _ in range(number_of_sequences)
    ]


def as_table(sequences, time_type=None):
    events = [[sorted(items) for _, items in sequence] for sequence in sequences]
    times = [[time for time, _ in sequence] for sequence in sequences]
    return pa.table(
        {
            "events": pa.array(events, pa.list_(pa.list_(pa.int64()))),
            "times": pa.array(times, pa.list_(time_type or pa.int64())),
        }
    )


def as_pattern(events):
    return tuple(map(tuple, events))


def as_dict(patterns):
    rows = [(as_pattern(row["sequence"]), row["count"]) for row in patterns]
    assert len(rows) == len(dict(rows)) == len(patterns)
    return dict(rows)
