"""Subgroups by brute force, in exact arithmetic, and random tables to try it on."""

import itertools
import math
from fractions import Fraction

import numpy as np


def conditions(table, target, bins):
    """Each condition's text, column, operator and rows, in the order that they are written in."""
    for name, values in table.items():
        if name == target:
            continue
        known = sorted(value for value in values if value is not None)
        distinct = sorted(set(known))
        if isinstance(known[0], str):
            tests = [("=", value, lambda x, value: x == value) for value in distinct]
        else:
            cuts = distinct[:-1]
            if len(distinct) > bins:
                ranks = [math.ceil(Fraction(len(known) * n, bins)) - 1 for n in range(1, bins)]
                cuts = [known[rank] for rank in ranks]
                if 2 * known.count(usual := known[len(known) // 2]) > len(known):
                    rest = [value for value in known if value != usual]
                    cuts = [usual, max((x for x in rest if x < usual), default=usual)]
                    shares = (Fraction(n, bins - 1) for n in range(1, bins - 1))
                    cuts += [rest[math.ceil(len(rest) * share) - 1] for share in shares]
                cuts = sorted({min(cut, distinct[-2]) for cut in cuts})
            tests = [(">", cut, lambda x, cut: x > cut) for cut in cuts]
            tests += [("<=", cut, lambda x, cut: x <= cut) for cut in cuts]
        for operator, value, test in tests:
            rows = {n for n, x in enumerate(values) if x is not None and test(x, value)}
            yield f"{name} {operator} {value!r}", name, operator, rows
        yield f"{name} is null", name, "is", {n for n, x in enumerate(values) if x is None}


def every_subgroup(table, target, max_size=3, bins=8, min_count=1, size_weight=0.5):
    """The count, mean and quality of each."""
    outcomes = [Fraction(value) for value in table[target]]
    overall, found = sum(outcomes) / len(outcomes), {}
    useful = [c for c in conditions(table, target, bins) if 0 < len(c[3]) < len(outcomes)]
    for size in range(1, max_size + 1):
        for chosen in itertools.combinations(useful, size):
            pairs = itertools.combinations(chosen, 2)
            if any(a[1] == b[1] and (a[2], b[2]) != (">", "<=") for a, b in pairs):
                continue
            if len(rows := set.intersection(*(c[3] for c in chosen))) >= min_count:
                mean = sum(outcomes[row] for row in rows) / len(rows)
                quality = (len(rows) / len(outcomes)) ** size_weight * float(mean - overall)
                found[" and ".join(c[0] for c in chosen)] = len(rows), float(mean), quality
    return found


def mixed(rows, seed):
    """Columns of several kinds, with no target."""
    random = np.random.default_rng(seed)
    return {
        "plan": random.choice(["basic", "plus", "pro", "team"], rows),
        "region": random.choice(list("nsewc"), rows),
        "age": random.integers(18, 82, rows),
        "balance": random.normal(0, 100, rows),
        "calls": random.poisson(1.2, rows),
        "tenure": random.exponential(20, rows),
        "member": random.random(rows) < 0.4,
        "rare": random.choice(["x", "y", "z"], rows, p=[0.98, 0.015, 0.005]),
    }
