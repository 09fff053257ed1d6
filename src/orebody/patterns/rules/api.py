"""`association_rules`, the way in to rules."""

from collections.abc import Sequence
from dataclasses import replace
from functools import partial
from itertools import compress
from typing import Any, Unpack

from orebody._support.arrays import texts
from orebody.engines.default import engine_for
from orebody.engines.protocol import Engine
from orebody.errors import UsageError
from orebody.patterns.baskets import Baskets
from orebody.patterns.baskets.roles import Roles, rereadable, with_roles
from orebody.patterns.items import remarks
from orebody.patterns.items.item_table import CATEGORIES, ItemTable, table_of_lines
from orebody.patterns.items.lookup import find_items, item_names
from orebody.patterns.items.request import Kind, PatternRequest
from orebody.patterns.items.thresholds import Share
from orebody.patterns.itemsets.found import FoundItemsets
from orebody.patterns.itemsets.job import MiningJob, mine
from orebody.patterns.itemsets.request import Algorithm, Request, least_in_a_group
from orebody.patterns.jobs import MINING
from orebody.patterns.rules.build import all_rules
from orebody.patterns.rules.request import RuleKeywords, RuleOptions, check_options
from orebody.patterns.rules.result import Rules
from orebody.patterns.rules.top_k import top_rules
from orebody.tables.result import Result


def association_rules(
    baskets: Any,
    min_support: Share | None = None,
    *,
    min_count: int | None = None,
    top: int | None = None,
    kind: Kind = "all",
    min_size: int = 2,
    max_size: int | None = None,
    with_items: Any = None,
    without_items: Any = None,
    only_items: Any = None,
    max_basket_size: int | None = None,
    group_by: str | None = None,
    basket: str | Sequence[str] | None = None,
    item: str | None = None,
    item_name: str | None = None,
    item_category: str | None = None,
    by_category: bool = False,
    algorithm: Algorithm = "auto",
    chunk_size: int | None = None,
    max_itemsets: int | None = None,
    engine: Engine | None = None,
    **options: Unpack[RuleKeywords],
) -> Rules:
    """Every rule "baskets with these items also hold those" that meets the thresholds.

    >>> baskets = [["a", "b"]] * 3 + [["a"]] * 2
    >>> rules = association_rules(baskets, min_count=2, min_confidence=0.8)
    >>> [(rule["antecedent"], rule["consequent"], rule["confidence"]) for rule in rules]
    [(['b'], ['a'], 1.0)]

    The arguments that are not listed here are those of `frequent_itemsets`, and apply to a rule's
    two sides together.

    Args:
        baskets: From `read_baskets` or `Table.baskets`, or whatever `as_baskets` takes.
        min_support: The least share of baskets that hold both sides: `0.01` or `"1%"`.
        min_count: The least number of them.
        top: Keep this many of the most frequent rules, and all that tie with the last. With no
            threshold at all, it is 100, or as many as leave 100 after pruning. With a threshold
            and `sort_by`, keep this many of the best.
        min_confidence: The least share of the antecedent's baskets that hold the consequent too;
            by default 0.5.
        min_lift: How many times likelier than usual the antecedent must make the consequent.
        max_consequent: The most items in a consequent.
        antecedent_items: If given, the only items allowed in an antecedent.
        consequent_items: If given, the only items allowed in a consequent.
        measures: More columns: "jaccard", "cosine", "kulczynski", "imbalance", "zhang",
            "certainty", "odds_ratio", "chi_squared", "p_value", "p_adjusted", or "all".
        prune: Keep a rule only if it is significantly better than each of its simpler versions.
        significance: The level of that test; by default 0.05.
        correction: "bonferroni", the default, allows for the number of rules tested; or "none".
        families: Group the rules by related items. By default, pruned rules are grouped.
        per_family: Keep only this many of each family's best rules.
        sort_by: The measure to rank by. Families use "lift" by default.
        item_table: From `read_item_table`: names to show, and categories.
        cross_category: Keep only rules whose two sides have no category in common.
    """
    if item_name or item_category:
        baskets, roles = rereadable(baskets), Roles(basket, item)
        options["item_table"] = table_of_lines(
            baskets, roles, item_name, item_category, options.get("item_table"), engine
        )
    checked = check_options(options)
    if isinstance(baskets, Result) and hasattr(baskets, "rules"):
        raise UsageError("These are itemsets, not baskets. For their rules, call their .rules().")
    if max_size == 1:
        raise UsageError("A rule has at least 2 items, so --max-size must be 2 or more.")
    arguments = dict(locals())
    least, request = least_in_a_group(arguments), Request.of(arguments)
    checked = checked._replace(best=request.take_top(checked.sort_by))
    if top:
        remarks.on_sorted_top(request, checked.sort_by)
    if request.top and kind == "maximal":
        raise UsageError("Rules from maximal sets need --min-support or --min-count, and no --top.")
    baskets = with_roles(baskets, Roles(basket, item, group=group_by), engine)
    engine = engine_for(baskets, engine or baskets.engine)
    baskets, checked = with_items_meant(baskets, request, checked, by_category)
    # The smaller sets are the rules' sides, so they are mined whatever the least size.
    mining = _narrowed(replace(request, min_size=1), _sides(checked), baskets)
    miner = partial(_mine_rules, request.min_size, top is not None, by_category)
    if not group_by:
        return miner(checked, engine, baskets, mining)

    from orebody.patterns.itemsets.by_group import grouping
    from orebody.patterns.rules.by_group import group_rules

    table = checked.item_table if checked.cross_category else None
    unnamed = checked._replace(item_table=table and replace(table, names=None))
    with grouping(engine, baskets, mining, least) as job:
        return group_rules(job, partial(miner, unnamed), checked, request.min_size, by_category)


def _mine_rules(
    min_size: int,
    top_was_asked: bool,
    by_category: bool,
    options: RuleOptions,
    engine: Engine,
    baskets: Baskets,
    mining: Request,
) -> Rules:
    if mining.top is None:
        itemsets = mine(engine, baskets, mining, _sides(options))
        return all_rules(itemsets, options, min_size, by_category)
    with engine.job(
        MINING, {**vars(mining), "baskets": baskets.settings, "top_rules": True}, baskets.source
    ):
        job = MiningJob(engine, baskets, mining, _sides(options))
        best, top = top_rules(job, mining, options, min_size, top_was_asked)
        job.summarize(best.plan, best.min_count, top)
        provenance = best.builder.provenance(by_category)
        settings = {**provenance.settings, "top": top}
        provenance = provenance._replace(min_count=best.min_count, settings=settings, order="count")
        return best.builder.finish(best.found, provenance)


def _sides(options: RuleOptions) -> list[list[str]]:
    return [n for n in (options.antecedent_items, options.consequent_items) if n is not None]


def rules_from(itemsets: FoundItemsets, **options: Unpack[RuleKeywords]) -> Rules:
    """The rules whose two sides together are one of these sets."""
    checked, by_category = check_options(options), "by_category" in itemsets.settings
    if (names := checked.item_table) and not by_category:
        left, right = checked.antecedent_items, checked.consequent_items
        checked = checked._replace(
            antecedent_items=left and names._items_meant(left),
            consequent_items=right and names._items_meant(right),
        )
    return all_rules(itemsets, checked, 2, by_category)


def with_items_meant(
    baskets: Baskets, request: PatternRequest, checked: RuleOptions, by_category: bool
) -> tuple[Baskets, RuleOptions]:
    """The baskets to mine, and options that name their items. `request` is reworded to match."""
    if by_category:
        if checked.item_table is None:
            raise UsageError(f"--by-category needs {CATEGORIES}.")
        if checked.cross_category:
            raise UsageError("Give --by-category or --cross-category, not both.")
        baskets = checked.item_table.by_category(baskets)
    names = None if by_category else checked.item_table
    if names:
        request.with_items = names._items_meant(request.with_items)
        request.without_items = names._items_meant(request.without_items)
        request.only_items = request.only_items and names._items_meant(request.only_items)
    return baskets, checked._replace(
        antecedent_items=_spelled(checked.antecedent_items, baskets, names),
        consequent_items=_spelled(checked.consequent_items, baskets, names),
    )


def _spelled(
    typed: list[str] | None, baskets: Baskets, names: ItemTable | None
) -> list[str] | None:
    return typed and item_names(
        map(baskets._spelling, names._items_meant(typed) if names else typed)
    )


def _narrowed(request: Request, sides: list[list[str]], baskets: Baskets) -> Request:
    """Mine only the sets that can be split into the items allowed on each side."""
    required = [names[0] for names in sides if len(names) == 1]
    request = replace(request, with_items=[*request.with_items, *required])
    # Leaving items out would change which sets are closed or maximal.
    if len(sides) < 2 or request.kind != "all":
        return request
    allowed = item_names([*sides[0], *sides[1]])
    if request.only_items is not None:
        only = texts([baskets._spelling(name) for name in request.only_items])
        allowed = list(compress(allowed, find_items(only, allowed, baskets.ignore_case) >= 0))
    return replace(request, only_items=allowed)
