"""`Rules`: what users can do with rules, however their rows are held."""

from collections.abc import Sequence
from typing import TYPE_CHECKING, Any, Literal

import pyarrow as pa
import pyarrow.compute as pc

from orebody._support.arguments import whole_number
from orebody._support.wording import counted
from orebody.engines.protocol import Engine, is_cluster
from orebody.errors import TooLargeError, UsageError
from orebody.files.write.legend import Legend
from orebody.patterns.baskets import as_baskets
from orebody.patterns.baskets.roles import Roles, in_groups
from orebody.patterns.items.groups import check_one_group
from orebody.patterns.items.item_table import ItemTable, checked_table
from orebody.patterns.items.thresholds import Share, count_option, parse_share
from orebody.patterns.rules import executor_ranking, masks, rank
from orebody.patterns.rules.measures import EVIDENCE, EXTRA, LOWER_IS_BETTER
from orebody.patterns.rules.packed import PackedRules
from orebody.patterns.rules.request import ADVICE, Provenance
from orebody.patterns.rules.rule_legend import rules_legend
from orebody.patterns.rules.sides import NamedRules, for_reading
from orebody.tables.result import OverRows, PlainResult, Result, Size, held

if TYPE_CHECKING:
    from orebody.patterns.rules.apply.new_baskets import BasketLimit
    from orebody.patterns.rules.apply.recommending import Recommender
    from orebody.patterns.rules.apply.scoring import Scores

_MOST_RANKED_FOR_A_PREVIEW = 5_000_000
_BYTES_TO_RANK_A_RULE = 100


class Rules(OverRows):
    """Association rules: baskets that hold the `antecedent` tend to hold the `consequent`.

    `count` baskets hold both, which is the share `support` of all. `confidence` is the share of the
    antecedent's baskets that hold the consequent, and `lift` is how many times its usual share that
    is. The attributes `n_baskets`, `min_count`, `min_confidence` and `settings` say what was mined.

    >>> import orebody as ob
    >>> rules = ob.association_rules([["tea", "jam"], ["tea"]], min_count=1)
    >>> rules.where("confidence = 1")["antecedent"].to_pylist()
    [['jam']]
    """

    _advice = ADVICE

    def __init__(self, rows: Result, provenance: Provenance) -> None:
        self._rows, self._provenance, self._engine = rows, provenance, rows._engine
        self._recommender: Recommender | None = None
        self.n_baskets, self.min_count = provenance.n_baskets, provenance.min_count
        self.min_confidence, self.settings = provenance.min_confidence, provenance.settings

    def best(self, rows: int = 20, by: str = "lift") -> "Rules":
        """The `rows` best rules by the measure `by`, in order, found without holding the others.

        >>> import orebody as ob
        >>> rules = ob.association_rules([["tea", "jam"], ["tea"]], min_count=1)
        >>> rules.best(1, by="confidence")["antecedent"].to_pylist()
        [['jam']]
        """
        rank.check_measure(self.schema, by)
        ranked = self._ranked(held(self._best(whole_number(rows, "rows"), by)), by)
        ranked._sorted = True
        return ranked

    def sort_by(self, *keys: str | Sequence[str], descending: bool | None = None) -> "Rules":
        """Sort by keys like `"count desc"`. A measure with no direction puts the best first.

        Ranking by one such measure, by default the lift, breaks ties as mining does and drops the
        columns of families. Any other sort is stable, and works beyond memory.

        >>> import orebody as ob
        >>> rules = ob.association_rules([["tea", "jam"], ["tea"]], min_count=1)
        >>> rules.sort_by("confidence")["confidence"].to_pylist()
        [1.0, 0.5]
        >>> rules.sort_by("confidence asc")["confidence"].to_pylist()
        [0.5, 1.0]
        """
        given = [k for key in keys for k in (key if isinstance(key, list | tuple) else [key])]
        measures = (*rank.measures_in(self.schema), *EXTRA) if descending is None else ()
        names = [str(key).strip().lower() for key in given] or ["lift"]
        if len(names) == 1 and names[0] in measures:
            return self._ranked(self._in_order(names[0]), names[0])
        directed = [
            f"{name} desc" if name in measures and name not in LOWER_IS_BETTER else key
            for key, name in zip(given or names, names, strict=True)
        ]
        rules = super().sort_by(*directed, descending=bool(descending))
        rules._provenance = rules._provenance._replace(order=None)
        return rules

    def families(self, per_family: int | None = None, by: str = "lift") -> "Rules":
        """The rules grouped by related items, each family led by its best rule.

        Adds the columns `family` and `family_size`. `per_family=1` keeps only the leaders.

        >>> import orebody as ob
        >>> rules = ob.association_rules([["tea", "jam"], ["soap", "salt"]], min_count=1)
        >>> rules.families()["family"].to_pylist()
        [1, 1, 2, 2]
        """
        self._check_one_group()
        each = None if per_family is None else count_option(per_family, "per_family")
        return self._ranked(held(rank.in_families(self._rankable(by), by, each)), by)

    def filter(self, mask: Any) -> "Rules":
        """The rules that an Arrow expression or a boolean for each rule picks.

        A pandas Series is aligned by its index. A list or an array must be in the rules' order.

        >>> import orebody as ob
        >>> rules = ob.association_rules([["tea", "jam"], ["tea"]], min_count=1)
        >>> frame = rules.to_pandas().sort_values("confidence")
        >>> rules.filter(frame.confidence == 1)["antecedent"].to_pylist()
        [['jam']]
        """
        table = self._collected()
        try:
            flags = mask if isinstance(mask, pc.Expression) else masks.in_rule_order(mask, table)
            return self._same_order(held(table.filter(flags)), self._provenance)
        except (pa.ArrowException, TypeError) as error:
            raise UsageError(
                f"Give a boolean for each of the {counted(len(table), 'rule')}, or an Arrow "
                'expression.\nFor a condition as text, use where("lift > 2").'
            ) from error

    def named(self, item_table: ItemTable) -> "Rules":
        """The rules with `antecedent_names` and `consequent_names`, if the table has names.

        >>> import orebody as ob
        >>> rules = ob.association_rules([[1, 2], [1]], min_count=1, min_confidence=1)
        >>> rules.named(ob.ItemTable.of(names={1: "Tea"}))["consequent_names"].to_pylist()
        [['Tea']]
        """
        if checked_table(item_table).names is None or self._provenance.by_category:
            return self
        names = item_table._ignoring_case(self._provenance.ignore_case)
        return self._same_order(NamedRules(self._rows, names), self._provenance)

    def evaluate(
        self,
        baskets: Any,
        *,
        basket: str | Sequence[str] | None = None,
        item: str | None = None,
        value: str | None = None,
        customer: str | None = None,
        group_by: str | None = None,
        max_basket_size: "BasketLimit" = "mined",
        ignore_case: bool = False,
        min_confidence: Share | None = None,
        min_count: int = 1,
        holding: bool = False,
        per_family: int | None = None,
        sort_by: str | None = None,
        item_table: ItemTable | None = None,
        engine: Engine | None = None,
    ) -> "Rules":
        """The rules with their figures on other baskets, such as a later period's, beside them.

        Adds `new_count`, `new_antecedent_count`, `new_consequent_count`, `new_support`,
        `new_confidence`, `new_lift`, and `holds`: whether the rule still meets the confidence
        and lift that it was mined with.

        >>> import orebody as ob
        >>> rules = ob.association_rules([["tea", "jam"], ["tea"]], min_count=1, min_confidence=1)
        >>> [(r["new_confidence"], r["holds"]) for r in rules.evaluate([["jam", "tea"], ["jam"]])]
        [(0.5, False)]

        Args:
            baskets: Whatever `association_rules` takes.
            basket: With `item`, the columns that make a table of order lines into baskets.
            value: A column or expression of that table. Adds `value`, its sum over the rule's
                items in the baskets that support it, and `basket_value`, over all their lines.
            customer: A column of that table. Adds `customers`, the distinct ones behind the rule.
            group_by: A column or expression of that table. Gives a row for each rule and group,
                with a test of its confidence against the other groups'.
            max_basket_size: In place of the limit that the rules were mined with. None lifts it.
            ignore_case: Match items in any case, as is done anyway if the mining did.
            min_confidence: The confidence that a rule needs to hold, in place of the mined one.
            min_count: The baskets that it needs to hold.
            holding: Keep only the rules that hold.
            per_family: Keep only this many rules of each family.
            sort_by: The column to rank by, such as "new_lift". It and `holding` form any families
                anew.
            item_table: Names to show; and the categories, if the rules were mined by category.
        """
        from orebody.patterns.rules.apply import evaluating, matching, new_baskets

        least = self.min_confidence if min_confidence is None else min_confidence
        limits = evaluating.HoldingLimits(
            parse_share(least, "min_confidence", zero=True), count_option(min_count, "min_count")
        )
        engine = matching.engine_of(baskets, engine)
        roles, table = Roles(basket, item, value, customer, group_by), self._collected()
        baskets, group = in_groups(baskets, roles, self._group, engine)
        baskets = as_baskets(baskets, ignore_case=True) if ignore_case else baskets
        if group != self._group:
            check_one_group(table, self._group, "rule", ", or evaluate with the same --group-by")
        settings = new_baskets.new_settings(self.settings, max_basket_size, group)
        provenance = self._provenance._replace(settings=settings)
        table, n_baskets = evaluating.evaluate(
            table, provenance, baskets, limits, item_table, engine, self._group, bool(group)
        )
        rules = self._same_order(self._rows, provenance)
        rules = rules._evaluated(table, n_baskets, holding, per_family, sort_by)
        return rules.named(item_table) if item_table else rules

    def recommend(
        self,
        baskets: Any,
        n: int = 5,
        *,
        by: str = "confidence",
        fill: Literal["popular"] | None = None,
        ignore_case: bool = False,
        item_table: ItemTable | None = None,
        engine: Engine | None = None,
    ) -> Result:
        """For each basket, up to `n` items that it lacks, each from the best rule that applies.

        A row has `basket`, `rank`, `item` and `score`, and the rule behind the item.

        >>> import orebody as ob
        >>> rules = ob.association_rules([["tea", "jam"], ["tea"]], min_count=1)
        >>> [(row["basket"], row["item"], row["score"]) for row in rules.recommend([["tea"]])]
        [(1, 'jam', 0.5)]

        Args:
            baskets: Whatever `association_rules` takes. For one basket, give a list of one list.
            by: The measure that scores an item; or "evidence", which adds up all the rules that
                offer it.
            fill: "popular" tops short lists up with the best sellers of the mined baskets.
            ignore_case: Match items in any case, as is done anyway if the mining did.
            item_table: Names to show; and the categories, if the rules were mined by category.
        """
        ready = self._ready(by, item_table, _fills(fill))
        baskets = as_baskets(baskets, ignore_case=True) if ignore_case else baskets
        return ready.recommend(baskets, n, engine)

    def score(
        self,
        baskets: Any,
        n: int = 5,
        *,
        by: str = "confidence",
        fill: Literal["popular"] | None = None,
        seed: int = 0,
        ignore_case: bool = False,
        item_table: ItemTable | None = None,
        engine: Engine | None = None,
    ) -> "Scores":
        """How often `recommend` finds an item that is hidden from a basket, beside best sellers.

        Use baskets that were not mined. `seed` decides which items are hidden, and the other
        arguments are those of `recommend`. `hit_rate` is the share of hidden items that were found.

        >>> import orebody as ob
        >>> baskets = [["tea", "jam"], ["soap", "salt"]]
        >>> ob.association_rules(baskets).score(baskets, n=1)["hit_rate"][0].as_py()
        1.0
        """
        from orebody.patterns.rules.apply.scoring import score

        _fills(fill)
        n, seed = whole_number(n, "-n (n=)"), whole_number(seed, "--seed (seed=)", least=0)
        baskets = as_baskets(baskets, ignore_case=True) if ignore_case else baskets
        settings = {"n": n, "by": by, "fill": fill, "seed": seed}
        return score(self._ready(by, item_table, True), baskets, settings, engine)

    def supporting(
        self,
        baskets: Any,
        *,
        ignore_case: bool = False,
        item_table: ItemTable | None = None,
        engine: Engine | None = None,
    ) -> Result:
        """A row for each basket and each rule whose two sides it holds. See `evaluate` for options.

        >>> import orebody as ob
        >>> rules = ob.association_rules([["tea", "jam"], ["tea"]], min_count=1, min_confidence=1)
        >>> list(rules.supporting([["tea"], ["jam", "tea"]]))
        [{'basket': 2, 'antecedent': ['jam'], 'consequent': ['tea']}]
        """
        from orebody.patterns.rules.apply.per_basket import supporting

        self._check_one_group()
        table = (self.named(item_table) if item_table else self)._collected()
        baskets = as_baskets(baskets, ignore_case=True) if ignore_case else baskets
        return supporting(table, self._provenance, baskets, item_table, engine)

    def to_pandas(self) -> Any:
        """The rules as a pandas frame, whose index numbers them for `filter`.

        >>> import orebody as ob
        >>> ob.association_rules([["tea", "jam"]], min_count=1).to_pandas().lift.tolist()
        [1.0, 1.0]
        """
        return masks.stamped(super().to_pandas())

    @property
    def _has_families(self) -> bool:
        return "family" in self.schema.names

    @property
    def _group(self) -> str | None:
        """The column of groups, if the rules were mined or evaluated by group."""
        return self.settings.get("group_by")

    def _check_one_group(self) -> None:
        if self._group:
            check_one_group(self._collected(), self._group, "rule", "")

    def __getstate__(self) -> dict[str, Any]:
        return vars(self) | {"_engine": None}

    def _ready(self, by: str, item_table: ItemTable | None, popular: bool) -> "Recommender":
        """A server asks for one basket at a time, and must not rank the rules for each."""
        ready = self._recommender
        if (
            not ready
            or (ready.by, ready.popular) != (by, popular)
            or ready.item_table is not item_table
        ):
            if by != EVIDENCE or self._provenance.noun != "basket":
                rank.check_measure(self.schema, by)
            self._check_one_group()
            table = (self.named(item_table) if item_table else self)._collected()
            ready = self._recommender_type()(table, self._provenance, by, item_table, popular)
            self._recommender = ready
        return ready

    def _recommender_type(self) -> "type[Recommender]":
        from orebody.patterns.rules.apply.recommending import Recommender

        return Recommender

    def _size(self) -> Size:
        return Size(len(self), 2 * len(self))

    def _metadata(self) -> dict[str, Any]:
        return {"result": "rules", **self._provenance._asdict()}

    def _legend(self) -> Legend:
        return rules_legend(self._title(), self._provenance, self.schema.names)

    def _title(self) -> str:
        checked, noun = self._provenance.new_n_baskets, self._provenance.noun
        scope = f", each in at least {self.min_count:,} of {counted(self.n_baskets, noun)}"
        if self._group:
            scope = f" by {self._group}, from {counted(self.n_baskets, noun)} in all groups"
        return (
            f"{counted(len(self), 'rule')}{scope}, with confidence of at least "
            f"{self.min_confidence:.4g}"
        ) + ("" if checked is None else f", evaluated on {counted(checked, noun)}")

    def _preview(self, rows: int) -> pa.Table:
        """The families' leaders or the best rules, unless the rules were put in some order."""
        if self._group:
            return for_reading(super()._preview(rows), self._group)
        if not self._sorted and self._has_families:
            return for_reading(rank.leading(self.to_arrow(), rows))
        if self._sorted or self._provenance.order or len(self) > _MOST_RANKED_FOR_A_PREVIEW:
            return for_reading(super()._preview(rows))
        return for_reading(self._best(rows, "lift"))

    def _with_rows(self, rows: PlainResult) -> "Rules":
        return type(self)(rows, self._provenance)

    def _same_order(self, rows: Result, provenance: Provenance) -> "Rules":
        rules = type(self)(rows, provenance)
        rules._sorted = self._sorted
        return rules

    def _best(self, rows: int, by: str) -> pa.Table:
        if self._engine and is_cluster(self._engine) and (rules := self._on_a_cluster()):
            return executor_ranking.best_of(rules, rows, by)
        return rank.best_of(self.schema, self.batches(), rows, by)

    def _in_order(self, by: str) -> Result:
        rank.check_measure(self.schema, by)
        if rules := self._on_a_cluster():
            return PlainResult(executor_ranking.ranked(rules, len(self), by))
        return held(rank.ranked(self._rankable(by), by))

    def _ranked(self, rows: Result, by: str) -> "Rules":
        return type(self)(rows, self._provenance._replace(order=by))

    def _evaluated(
        self,
        table: pa.Table,
        n_baskets: int,
        holding: bool,
        per_family: int | None,
        sort_by: str | None,
    ) -> "Rules":
        """These rules with their new figures, chosen and ranked as `evaluate` was asked to."""
        table = table.filter(table.column("holds")) if holding else table
        rules = self._same_order(held(table), self._provenance._replace(new_n_baskets=n_baskets))
        if per_family is not None or (
            self._has_families and (holding or sort_by) and not self._group
        ):
            return rules.families(per_family, sort_by or self._provenance.order or "lift")
        return rules.sort_by(sort_by) if sort_by else rules

    def _collected(self) -> pa.Table:
        """All the rows, for a step that must see them together."""
        self._check_room()
        return self.to_arrow()

    def _rankable(self, by: str) -> rank.Rankable:
        rank.check_measure(self.schema, by)
        self._check_room()
        if isinstance(self._rows, PackedRules):
            return self._rows.rankable(by)
        return rank.Rankable.of(self.to_arrow())

    def _check_room(self) -> None:
        if len(self) * _BYTES_TO_RANK_A_RULE > self._driver.memory:
            raise TooLargeError(
                f"{counted(len(self), 'rule')} are too many to rank, group or apply within the "
                f"memory limit.\n{ADVICE} Or use --prune, or raise --memory."
            )


def _fills(fill: object) -> bool:
    if fill not in (None, "popular"):
        raise UsageError(f'fill must be "popular" or None, not {fill!r}.')
    return fill is not None
