"""The kernels that can be stopped give nothing incomplete. CI runs these with bounds checks on."""

import numpy as np
import pytest

import orebody as ob
from orebody.engines.protocol import Partition
from orebody.engines.tasks import Context, Stopped
from orebody.patterns.rules import generate
from orebody.patterns.rules.apply import matching
from tests.rules import oracle
from tests.rules.common import counts_of, repeated

pytestmark = pytest.mark.kernels

BASKETS = repeated(abcde=30, abc=12, ab=5, cd=20, e=9, f=40)
LINES = {
    "order": [order for order, basket in enumerate(BASKETS) for _ in basket],
    "item": [item for basket in BASKETS for item in basket],
}


def test_every_kernel_runs_within_its_arrays():
    table = ob.ItemTable.of(categories={item: item for item in "abcdef"})
    options = {"min_count": 5, "kind": "closed", "item_table": table, "cross_category": True}
    expected = oracle.rules(BASKETS, 5, 0.5, "closed")
    rules = ob.association_rules(BASKETS, **options, measures="p_value", families=True)
    assert counts_of(rules) == expected
    pruned = counts_of(ob.association_rules(BASKETS, **options, prune=True))
    assert pruned and pruned.items() < expected.items()
    for row in rules.evaluate(LINES, basket="order", item="item", value="1"):
        assert row["value"] == row["count"] * len(row["antecedent"] + row["consequent"])
    assert len(rules.supporting(BASKETS)) == sum(counts[0] for counts in expected.values())
    assert {row["item"] for row in rules.recommend([["a", "b"]], 1)} == {"c"}


@pytest.mark.parametrize(
    ("step", "kernel"), [(generate.split, "split_sets"), (generate.prune, "prune_rules")]
)
def test_an_interrupted_kernel_gives_no_rules(step, kernel, monkeypatch):
    packed = ob.association_rules(BASKETS, min_count=5)._rows
    rules, space = np.concatenate(list(packed._found)), packed._expander.space
    cells = generate.cells_table(np.unique(rules[:, 0]) if step is generate.split else rules)
    context = Context({"missing": False, "level": 0.05}, {"space": space})
    real = getattr(generate, kernel)

    def interrupted(table, inputs, *others):
        """Half of the inputs are done when the flag is set."""
        tape, half = others[-2], len(inputs) // 2
        assert real(table, inputs[:half], *others) == half
        used, context.stop[0] = int(tape.used[0]), 1
        assert real(table, inputs[half:], *others) == 0 and tape.used[0] == used > 0
        return half

    monkeypatch.setattr(generate, kernel, interrupted)
    with pytest.raises(Stopped):
        next(iter(step.function(Partition((0,), cells), context)))


def test_interrupted_matching_gives_no_totals(monkeypatch):
    rules, seen = ob.association_rules(BASKETS, min_count=5), []
    engine, real = ob.Local(partitions=1), matching.blocks

    def interrupted(baskets, context, step=None):
        for number, block in enumerate(real(baskets, context, 16)):
            seen.append(number)
            yield block
            context.stop[0] = 1

    monkeypatch.setattr(matching, "blocks", interrupted)
    with pytest.raises(Stopped):
        rules.evaluate(LINES, basket="order", item="item", value="1", engine=engine)
    assert seen == [0]
