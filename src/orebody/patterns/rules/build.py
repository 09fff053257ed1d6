"""From itemsets to finished rules: index, split, prune, and arrange."""

from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from orebody._support import progress
from orebody._support.arrays import to_arrow, to_numpy
from orebody._support.wording import counted, listed
from orebody.engines.protocol import is_cluster
from orebody.patterns.items.counts import FrequentItems
from orebody.patterns.items.lookup import find_items, spellings
from orebody.patterns.itemsets.found import FoundItemsets
from orebody.patterns.itemsets.packed import CodedSets
from orebody.patterns.itemsets.request import ANY_SIZE
from orebody.patterns.rules.executor_rules import ExecutorRules
from orebody.patterns.rules.generate import (
    FoundRules,
    Splitter,
    Workspace,
    build_table,
    single_items,
)
from orebody.patterns.rules.kernels.split import ANTECEDENT, CONSEQUENT, Limits
from orebody.patterns.rules.packed import Expander, PackedRules
from orebody.patterns.rules.request import Provenance, RuleOptions
from orebody.patterns.rules.result import Rules
from orebody.patterns.rules.sizing import RuleCapacity, least_rules, most_rules

_COMMONEST, _BEST_SELLERS = 20, 200
_SETS_BEFORE_REFUSING = 2_000_000
_SAVED_FROM_MINING = (
    *("min_support", "kind", "max_size", "max_basket_size"),
    *("with_items", "without_items", "only_items", "group_by"),
    *("min_gap", "max_gap", "within", "first_only"),
)
_SAVED_OPTIONS = ("max_consequent", "antecedent_items", "consequent_items", "cross_category")


def all_rules(
    itemsets: FoundItemsets, options: RuleOptions, min_size: int = 2, by_category: bool = False
) -> Rules:
    """On a cluster the sets stay on the executors, unless subsets must first be counted."""
    options, engine = _in_mined_case(itemsets, options), itemsets.answer.engine
    provenance = provenance_of(itemsets.frequent, itemsets.settings, options, by_category)
    if is_cluster(engine) and itemsets.complete:
        singles = [single_items(itemsets.item_counts)]
        space = _workspace(itemsets, options, singles, engine.task_memory)
        space = space._replace(longest=max(1, itemsets.answer.longest))
        if (found := ExecutorRules.of(engine, itemsets, space, min_size)) is not None:
            return _finished(
                found, space.longest >= max(2, min_size), itemsets, options, provenance
            )
    builder = RuleBuilder(itemsets, options, min_size)
    return builder.finish(builder.splitter.find(builder.wholes), provenance)


class RuleBuilder:
    """Makes rules in the driver. `wholes` are the table's rows that are to be split."""

    def __init__(self, itemsets: FoundItemsets, options: RuleOptions, min_size: int = 2) -> None:
        self._itemsets, self._options = itemsets, _in_mined_case(itemsets, options)
        engine, item_counts = itemsets.engine.driver, itemsets.item_counts
        if not item_counts.all():
            # A loaded file may have no row for an item.
            item_counts = itemsets.recount(*single_items(item_counts)[:2])
        pieces = _read(itemsets, _limits(itemsets, options), RuleCapacity(engine))
        pieces.insert(0, single_items(item_counts))
        space = _workspace(itemsets, self._options, pieces, engine.task_memory)
        sizes = np.diff(space.table.offsets)
        self.wholes = np.flatnonzero(sizes >= max(2, min_size)).astype(np.int32)
        self.splitter = Splitter(engine, space, None if itemsets.complete else itemsets.recount)

    def finish(self, found: FoundRules, provenance: Provenance) -> Rules:
        rules = _DriverRules(self.splitter, found, self._itemsets)
        return _finished(rules, len(self.wholes) > 0, self._itemsets, self._options, provenance)

    def provenance(self, by_category: bool = False) -> Provenance:
        itemsets = self._itemsets
        return provenance_of(itemsets.frequent, itemsets.settings, self._options, by_category)


class _DriverRules(NamedTuple):
    """The driver's rules, with the methods of `ExecutorRules`."""

    splitter: Splitter
    found: FoundRules
    itemsets: FoundItemsets

    @property
    def total(self) -> int:
        return self.found.total

    def is_empty(self) -> bool:
        return self.found.is_empty()

    def pruned(self, level: float) -> "_DriverRules":
        return self._replace(found=self.splitter.prune(self.found, level))

    def rows(self, measures: tuple[str, ...], comparisons: int) -> PackedRules:
        expander = Expander.of(self.splitter.space, self.itemsets.items, measures, comparisons)
        return PackedRules(self.itemsets.engine, self.found, expander)


def _in_mined_case(itemsets: FoundItemsets, options: RuleOptions) -> RuleOptions:
    if options.item_table and itemsets.settings.get("ignore_case"):
        return options._replace(item_table=options.item_table._ignoring_case())
    return options


def _limits(itemsets: FoundItemsets, options: RuleOptions) -> Limits:
    sides = allowed_sides(itemsets.items, itemsets.settings, options)
    return Limits(options.min_confidence, options.max_consequent or ANY_SIZE, sides)


def _workspace(
    itemsets: FoundItemsets, options: RuleOptions, pieces: list[CodedSets], memory: int
) -> Workspace:
    table, categories = build_table(pieces, len(itemsets.items))[0], None
    if options.cross_category and options.item_table:
        coded = options.item_table._categories_of(itemsets.items).dictionary_encode()
        categories = to_numpy(coded.indices)
    longest, limits = int(np.diff(table.offsets).max(initial=1)), _limits(itemsets, options)
    return Workspace(
        table, longest, itemsets.n_baskets, memory, limits, options.min_lift, categories
    )


def _finished(
    found: _DriverRules | ExecutorRules,
    any_to_split: bool,
    itemsets: FoundItemsets,
    options: RuleOptions,
    provenance: Provenance,
) -> Rules:
    """Prune, rank and name the rules, as far as the options ask."""
    if len(itemsets) and found.is_empty():
        progress.warn(f"No rule meets these thresholds. {_remedy(provenance, any_to_split)}")
    # Counting rules that are too many to hold means finding them once more.
    counting = options.significance is not None or "p_adjusted" in options.measures
    tested = found.total if counting else 0
    if options.significance is not None:
        provenance = provenance._replace(significance=options.significance, n_tested=tested)
        found = found.pruned(level := options.level(tested))
        tell = progress.warn if tested and not found.total else progress.note
        tell(
            f"Pruning kept {found.total:,} of {counted(tested, 'rule')}: those "
            f"that beat each simpler version at p <= {level:.2g}."
        )
    rules = Rules(found.rows(options.measures, options.comparisons(tested)), provenance)
    return arranged(rules, itemsets.items, options)


def _remedy(mined: Provenance, any_to_split: bool) -> str:
    """Which threshold stands in the way of every rule."""
    if any_to_split:
        bars = {"--min-confidence": mined.min_confidence, "--min-lift": mined.min_lift}
    else:
        given = "--min-support" if mined.settings.get("min_support") else "--min-count"
        bars = {given: mined.min_count - 1}
    if lowerable := [flag for flag, bar in bars.items() if bar]:
        return f"Try a lower {' or '.join(lowerable)}."
    return "No basket holds items that the other options allow in one rule."


def arranged(rules: Rules, items: pa.Array, options: RuleOptions) -> Rules:
    """The rules in families, ranked and named, as far as the options ask. `items` are frequent."""
    rules = _in_order(rules, options)
    # A name that matches no frequent item may be misspelled.
    names = [*(options.antecedent_items or ()), *(options.consequent_items or ())]
    codes = find_items(items, names, rules._provenance.ignore_case) if names else ()
    if absent := [repr(name) for name, code in zip(names, codes, strict=True) if code < 0]:
        progress.warn(f"In too few {rules._provenance.noun}s to be in any rule: {listed(absent)}.")
    if options.item_table is None:
        return rules
    options.item_table._check_covers(items, rules._provenance.by_category)
    return rules.named(options.item_table)


def _in_order(rules: Rules, options: RuleOptions) -> Rules:
    by = options.sort_by or "lift"
    if options.per_family:
        rules = rules.families(options.per_family, by)
        return rules.best(options.best, by) if options.best else rules
    if options.best:
        rules = rules.best(options.best, by)
    if options.families:
        return rules.families(by=by)
    return rules.sort_by(by) if options.sort_by and not options.best else rules


def provenance_of(
    frequent: FrequentItems, mined: dict[str, Any], options: RuleOptions, by_category: bool
) -> Provenance:
    """`mined` has the settings of the patterns that the rules are made from."""
    top = np.argsort(-frequent.counts, kind="stable")[:_BEST_SELLERS]
    items, names = frequent.items.take(to_arrow(top)), []
    best_sellers = spellings(items).to_pylist()
    if options.item_table and not by_category:
        names = options.item_table.names_of(items).to_pylist()
    counts = frequent.counts[top[:_COMMONEST]].tolist()
    settings = {
        **{name: mined.get(name) for name in _SAVED_FROM_MINING},
        **{name: getattr(options, name) for name in _SAVED_OPTIONS},
        "top": options.best,
        "correction": options.significance and options.correction,
    }
    return Provenance(
        n_baskets=frequent.n_baskets,
        min_count=int(mined["min_count"]),
        min_confidence=options.min_confidence,
        min_lift=options.min_lift,
        settings={name: value for name, value in settings.items() if value},
        n_items=len(frequent.items),
        commonest=list(zip(names or best_sellers, counts, strict=False)),
        by_category=by_category,
        trimmed=mined.get("trimmed", False),
        ignore_case=mined.get("ignore_case", False),
        best_sellers=best_sellers,
        best_seller_names=names,
    )


def allowed_sides(
    items: pa.Array, mined: dict[str, Any], options: RuleOptions
) -> NDArray[np.uint8]:
    """For each item, the bits of the sides that it may be on."""
    sides = np.zeros(len(items), np.uint8)
    for side, names in (
        (ANTECEDENT, options.antecedent_items),
        (CONSEQUENT, options.consequent_items),
    ):
        if names is None:
            sides |= side
            continue
        codes = find_items(items, names, mined.get("ignore_case", False))
        sides[codes[codes >= 0]] |= side
    return sides


def _read(itemsets: FoundItemsets, limits: Limits, capacity: RuleCapacity) -> list[CodedSets]:
    """The sets, unless their first batches already show that the rules are too many."""
    pieces: list[CodedSets] = []
    size = itemsets.size()
    rows, most, least = 0, 0.0, 0.0
    for sets in itemsets.coded():
        pieces.append(sets)
        rows += len(sets.counts)
        sizes = np.bincount(np.diff(sets.offsets))
        most += float(sizes @ most_rules(np.arange(len(sizes)), limits.max_consequent))
        if not capacity.holds(most) and rows - len(sets.counts) < _SETS_BEFORE_REFUSING:
            least += least_rules(sets, itemsets.item_counts, limits)
            capacity.check_rules(least, "at least")
        # The number of rules is the more telling refusal, so it gets a head start.
        if rows >= min(size.rows, _SETS_BEFORE_REFUSING, capacity.memory // 256):
            capacity.check_table(size.rows, size.values)
    return pieces
