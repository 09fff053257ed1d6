"""Slow, obvious twins of the rule algorithms, in exact arithmetic. A rule is (left, right)."""

from fractions import Fraction
from itertools import combinations
from math import comb


def subsets(items, smallest=1):
    items = sorted(items)
    return [c for size in range(smallest, len(items) + 1) for c in combinations(items, size)]


def count(baskets, *parts):
    return sum(set().union(*parts) <= set(basket) for basket in baskets)


def itemsets(baskets, min_count, kind="all"):
    every = {subset for basket in baskets for subset in subsets(set(basket))}
    counts = {s: n for s in every if (n := count(baskets, s)) >= min_count}

    def outdone(small):
        larger = [s for s in counts if set(small) < set(s)]
        return any(kind == "maximal" or counts[s] == counts[small] for s in larger)

    return [s for s in counts if kind == "all" or not outdone(s)]


def rules(baskets, min_count, min_confidence, kind="all"):
    """Each rule's count, its antecedent's and its consequent's."""
    found = {}
    for whole in itemsets(baskets, min_count, kind):
        both = count(baskets, whole)
        for left in subsets(whole)[:-1]:
            right = tuple(item for item in whole if item not in left)
            if both / count(baskets, left) >= min_confidence:
                found[left, right] = (both, count(baskets, left), count(baskets, right))
    return found


def top(found, k):
    last = sorted((counts[0] for counts in found.values()), reverse=True)[:k][-1:]
    return {rule: counts for rule, counts in found.items() if counts[0] >= last[0]}


def fisher(both, left, right, total):
    ways = sum(
        comb(right, k) * comb(total - right, left - k) for k in range(both, min(left, right) + 1)
    )
    return Fraction(ways, comb(total, left))


def worst_p_value(baskets, left, right):
    """The rule's largest p-value against a simpler version, or 1 if one is as confident."""
    both, antecedent = count(baskets, left, right), count(baskets, left)
    worst = 0
    for simpler in subsets(left, smallest=0)[:-1]:
        hits, tries = count(baskets, simpler, right), count(baskets, simpler)
        if Fraction(both, antecedent) <= Fraction(hits, tries):
            return 1
        worst = max(worst, fisher(both, antecedent, hits, tries))
    return worst


def ranked(found, score):
    """Best first, by a function of the three counts."""

    def key(rule):
        both, left, _ = found[rule]
        return (-score(*found[rule]), -both, left, len(rule[0] + rule[1]), *rule)

    return sorted(found, key=key)


def families(best_first):
    owner, numbers = {}, {}
    for rule in best_first:
        items = rule[0] + rule[1]
        votes = sorted(owner[item] for item in items if item in owner)
        if len(votes) < len(items) / 2:
            numbers[rule] = max(numbers.values(), default=0) + 1
        else:
            numbers[rule] = max(votes, key=votes.count)
        for item in items:
            owner.setdefault(item, numbers[rule])
    return numbers


def recommend(best_first, basket, n):
    advice = {}
    for left, right in best_first:
        for item in right:
            if set(left) <= set(basket) and item not in basket:
                advice.setdefault(item, (left, right))
    return list(advice.items())[:n]
