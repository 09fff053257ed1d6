"""The rules of each group of baskets."""

from collections.abc import Iterator
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from orebody._support.arrays import one_chunk, to_arrow, to_numpy
from orebody.patterns.items.array_tables import values_of
from orebody.patterns.items.groups import check_group_name, first_of_each
from orebody.patterns.itemsets.by_group import GroupJob, GroupRows, Miner
from orebody.patterns.itemsets.found import FoundItemsets
from orebody.patterns.rules.build import RuleBuilder, arranged, provenance_of
from orebody.patterns.rules.packed import Expander
from orebody.patterns.rules.rank import best_first
from orebody.patterns.rules.request import TAKEN_NAMES, RuleOptions
from orebody.patterns.rules.result import Rules
from orebody.patterns.rules.sides import Sides
from orebody.patterns.rules.sizing import RuleCapacity


def group_rules(
    job: GroupJob, miner: Miner, options: RuleOptions, min_size: int, by_category: bool
) -> Rules:
    """`miner` gives one group's rules, without names."""
    check_group_name(job.name, TAKEN_NAMES)
    # These need a group's other rules, its baskets, or a code of its own for each named item.
    needs_a_job = (
        options.significance is not None
        or options.families
        or "p_adjusted" in options.measures
        or job.settings["kind"] != "all"
        or (options.antecedent_items, options.consequent_items) != (None, None)
    )
    rows = job.rows(miner, None if needs_a_job else partial(_rule_rows, options, min_size))
    provenance = provenance_of(job.frequent, job.settings, options, by_category)
    if options.item_table:
        options = options._replace(
            item_table=options.item_table._ignoring_case(provenance.ignore_case)
        )
    # Evaluating sets `group_by` too, but then the thresholds were not each group's.
    settings = {**provenance.settings, "mined_by_group": True}
    rules = Rules(rows, provenance._replace(significance=options.significance, settings=settings))
    in_order = options._replace(families=False, per_family=None, sort_by=None, best=None)
    return arranged(rules, job.frequent.items, in_order)


def _rule_rows(
    options: RuleOptions, min_size: int, job: GroupJob, found: Iterator[pa.Table]
) -> Iterator[GroupRows]:
    capacity = RuleCapacity(job.engine.driver)
    for sets in _whole_groups(found, capacity):
        runs = _split(job, sets, options, min_size)
        if not options.sort_by:
            yield from runs
        elif held := [_best(*run, options) if options.best else run for run in runs]:
            groups, tables = zip(*held, strict=True)
            yield _best(np.concatenate(groups), pa.concat_tables(tables), options)


def _whole_groups(tables: Iterator[pa.Table], capacity: RuleCapacity) -> Iterator[pa.Table]:
    """The tables cut anew, so that each has all the sets of its groups."""
    waiting: list[pa.Table] = []
    for table in tables:
        groups = values_of(table, "group")
        last = int(np.searchsorted(groups, groups[-1]))
        if last or (waiting and values_of(waiting[0], "group")[0] != groups[0]):
            yield pa.concat_tables([*waiting, table.slice(0, last)])
            waiting = []
        waiting.append(table.slice(last))
        capacity.check_table(sum(map(len, waiting)), sum(some.nbytes for some in waiting) // 4)
    if waiting:
        yield pa.concat_tables(waiting)


def _split(
    job: GroupJob, sets: pa.Table, options: RuleOptions, min_size: int
) -> Iterator[GroupRows]:
    """Each group's items are tagged with its number, so that one table of sets serves them all."""
    lists = one_chunk(sets.column("items"))
    offsets, groups = to_numpy(lists.offsets), values_of(sets, "group").astype(np.int64)
    tagged = groups.repeat(np.diff(offsets)) << 32 | to_numpy(lists.flatten())
    lists = pa.ListArray.from_arrays(to_arrow(offsets - offsets[0]), to_arrow(tagged))
    table = pa.Table.from_arrays([lists, sets.column("count")], ["items", "count"])
    found = FoundItemsets.from_table(table, 0, job.settings)
    tagged = to_numpy(found.items)
    items = job.frequent.items.take(to_arrow(tagged & 0xFFFFFFFF))
    found = replace(found, frequent=found.frequent._replace(items=items), mined_on=job.engine)

    builder = RuleBuilder(found, options._replace(min_lift=None), min_size)
    space = builder.splitter.space
    expander = Expander.of(space, items, options.measures, 1)
    for rules in builder.splitter.find(builder.wholes):
        groups = tagged[space.table.codes[space.table.offsets[rules[:, 0]]]] >> 32
        sized = space._replace(n_baskets=job.groups.sizes[groups])
        rows = expander._replace(space=sized).rows(rules)
        if options.min_lift:
            passing = values_of(rows, "lift") >= options.min_lift
            groups, rows = groups[passing], rows.filter(to_arrow(passing))
        yield groups, rows


def _best(groups: NDArray[Any], rules: pa.Table, options: RuleOptions) -> GroupRows:
    order = best_first(rules, Sides.of(rules), options.sort_by or "lift")
    order = first_of_each(groups, order, options.best)
    return groups[order], rules.take(to_arrow(order))
