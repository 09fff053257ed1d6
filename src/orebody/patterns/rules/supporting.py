"""For each basket, the rules whose two sides it holds."""

from collections.abc import Iterator
from typing import Any

import numpy as np
import pyarrow as pa

from orebody.engines.protocol import Engine, Partition
from orebody.engines.tasks import Context, task
from orebody.patterns.baskets.coded import Coded
from orebody.patterns.items.item_table import ItemTable
from orebody.patterns.rules import matching, ranking
from orebody.patterns.rules.kernels.match import BLOCK
from orebody.patterns.rules.listing import (
    Listing,
    end_of_partition,
    found_rows,
    list_for_baskets,
    rule_columns,
)
from orebody.patterns.rules.result import Rules
from orebody.patterns.rules.sides import Sides

_SORTED_PAIRS = 1 << 23


@task("rules:list_support", stage="finding supporting baskets")
def list_support(part: Partition, context: Context) -> Iterator[pa.Table]:
    coded = Coded.of(part.table)
    baskets = matching.in_rule_codes(coded, context)
    counted = matching.without_large(coded, baskets, context.params["max_basket_size"])
    sets, unions = matching.shared_sets(context), matching.shared_array(context, "unions")
    # A block's pairs are sorted together, so many rules mean few baskets at a time.
    step = min(BLOCK, max(1, _SORTED_PAIRS // (len(unions) + 1)))
    for run, block in matching.blocks(counted, context, step):
        found = matching.matches(sets, unions, run, block)
        rules, rows = np.hstack([np.empty((2, 0), np.int32), *found])
        order = ranking.lexical_order(rows)
        yield found_rows(coded, rows[order], rule=rules[order])
    yield end_of_partition(coded, baskets, context.shared["items"])


def supporting(
    rules: Rules, data: Any, item_table: ItemTable | None, engine: Engine | None
) -> Listing:
    table = rules.collected().combine_chunks()
    sides, shown = Sides.of(table), rule_columns(table)
    sets, unions = sides.unions()
    shared = {**matching.share(sides.items, sets), "unions": unions}
    step = list_support({"max_basket_size": rules.facts.settings.get("max_basket_size")}, shared)

    def spell(found: pa.Table) -> dict[str, Any]:
        return {name: column.take(found.column("rule")) for name, column in shown.items()}

    return list_for_baskets(rules.facts, data, step, spell, "supported rule", item_table, engine)
