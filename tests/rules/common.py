from hypothesis import strategies as st

BASKETS = st.lists(st.lists(st.sampled_from("abcdefg"), max_size=7), min_size=1, max_size=14)
CONFIDENCE = st.sampled_from([0, 0.3, 0.5, 2 / 3, 0.75, 1])


def key(row):
    return tuple(row["antecedent"]), tuple(row["consequent"])


def counts_of(rules, prefix=""):
    names = [prefix + name for name in ("count", "antecedent_count", "consequent_count")]
    found = {key(row): tuple(row[name] for name in names) for row in rules}
    assert len(found) == len(rules)
    return found


def repeated(**times):
    """`repeated(ab=2, c=1)` is two baskets {a, b} and one {c}."""
    return [list(letters) for letters, n in times.items() for _ in range(n)]
