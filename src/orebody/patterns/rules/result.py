"""The result of looking for rules."""

from collections.abc import Iterator, Sequence
from typing import TYPE_CHECKING, Any

import pyarrow as pa
import pyarrow.compute as pc

from orebody._support.arguments import whole_number
from orebody._support.threads import in_order
from orebody._support.wording import counted
from orebody.engines.protocol import Engine
from orebody.errors import UsageError
from orebody.patterns.items.thresholds import Share, count_option, parse_share
from orebody.patterns.rules import ranking
from orebody.patterns.rules.facts import Facts
from orebody.patterns.rules.options import ADVICE, checked_table
from orebody.patterns.rules.sides import NAMES, SIDES
from orebody.tables.result import PlainResult, Result, Size

if TYPE_CHECKING:
    from orebody.patterns.items.item_table import ItemTable
    from orebody.patterns.rules.recommending import Adviser

_RANKED_PREVIEW = 5_000_000
_SHOWN_FIRST = (
    *("basket", "rank", "item", "score", "family", *SIDES, "count", "confidence", "lift"),
    *("new_confidence", "new_lift", "holds", "family_size", "value", "customers", "support"),
)


class Rules(Result):
    """Association rules: `antecedent`, `consequent`, their counts, and measures from those."""

    _advice = ADVICE

    def __init__(self, facts: Facts) -> None:
        self.facts = facts
        self.n_baskets, self.min_count = facts.n_baskets, facts.min_count
        self.min_confidence = facts.min_confidence
        self._adviser: Adviser | None = None

    @property
    def has_families(self) -> bool:
        return "family" in self.schema.names

    def _size(self) -> Size:
        return Size(len(self), 2 * len(self))

    def _metadata(self) -> dict[str, Any]:
        return {"result": "rules", **self.facts._asdict()}

    def _title(self) -> str:
        return (
            f"{counted(len(self), 'rule')}, each in at least {self.min_count:,} of "
            f"{counted(self.n_baskets, 'basket')}, with confidence of at least "
            f"{self.min_confidence:.4g}"
        )

    def _preview(self, rows: int) -> pa.Table:
        """The best rules, or the families' leaders, by name and with the main measures first."""
        if self._sorted:
            return for_reading(super()._preview(rows))
        if self.has_families:
            return for_reading(ranking.leading(self.to_arrow(), rows))
        if self.facts.order is None and len(self) <= _RANKED_PREVIEW:
            return for_reading(self.best(rows))
        return for_reading(super()._preview(rows))

    def best(self, rows: int = 20, by: str = "lift") -> pa.Table:
        """The best rows by one measure, found without holding the others."""
        ranking.check_score(self.schema, by)
        return ranking.best_of(self.schema, self.batches(), whole_number(rows, "rows"), by)

    def _with_rows(self, rows: PlainResult) -> "Rules":
        return ChosenRules(rows, self.facts._replace(order=None) if rows._sorted else self.facts)

    def sort_by(  # type: ignore[override]
        self, by: str | Sequence[str] = "lift", *more: str, descending: bool | None = None
    ) -> "Rules":
        """The same rules, best first by one measure, and no longer in families.

        Other keys, like `"count desc"`, sort as they do for any result.
        """
        bare = (
            isinstance(by, str)
            and by.isidentifier()
            and by not in (*SIDES, *NAMES, "holds", "family")
        )
        if more or descending is not None or not bare:
            return super().sort_by(by, *more, descending=bool(descending))
        assert isinstance(by, str)
        return HeldRules(ranking.ranked(self.rankable(by), by), self.facts._replace(order=by))

    def families(self, per_family: int | None = None, by: str = "lift") -> "Rules":
        """The rules grouped by related items, each family led by its best rule.

        Adds the columns `family` and `family_size`. `per_family=1` keeps only the leaders.
        """
        each = None if per_family is None else count_option(per_family, "per_family")
        table = ranking.in_families(self.rankable(by), by, each)
        return HeldRules(table, self.facts._replace(order=by))

    def named(self, item_table: "ItemTable") -> "Rules":
        """The rules with `antecedent_names` and `consequent_names`, if the table has names."""
        if checked_table(item_table).names is None or self.facts.by_category:
            return self
        return NamedRules(self, item_table.ignoring_case(self.facts.ignore_case))

    def evaluate(
        self,
        baskets: Any,
        *,
        basket: str | Sequence[str] | None = None,
        item: str | None = None,
        value: str | None = None,
        customer: str | None = None,
        ignore_case: bool = False,
        min_confidence: Share | None = None,
        min_count: int = 1,
        holding: bool = False,
        item_table: "ItemTable | None" = None,
        engine: Engine | None = None,
    ) -> "Rules":
        """The rules with their figures on other baskets, such as a later period's, beside them.

        Adds `new_count`, `new_antecedent_count`, `new_consequent_count`, `new_support`,
        `new_confidence`, `new_lift`, and `holds`: whether the rule still meets the confidence
        and lift that it was mined with.

        Args:
            basket: With `item`, the columns that make a table of order lines into baskets.
            value: A column or expression of that table. Adds `value`, its sum over the rule's
                items in the baskets that support it, and `basket_value`, over all their lines.
            customer: A column of that table. Adds `customers`, the distinct ones behind the rule.
            ignore_case: Match that table's items in any case, as is done if the mining did.
            min_confidence: The confidence that a rule needs to hold, in place of its first.
            min_count: The baskets that it needs to hold; by default 1.
            holding: Keep only the rules that hold, and group them again if they are in families.
            item_table: For rules mined by category, the table that gives the categories.
        """
        from orebody.patterns.rules import evaluation, matching, money

        least = self.min_confidence if min_confidence is None else min_confidence
        bar = evaluation.Bar(
            parse_share(least, "min_confidence", zero=True), count_option(min_count, "min_count")
        )
        engine = matching.engine_of(baskets, engine)
        if any(roles := money.Roles(basket, item, value, customer)):
            baskets = money.with_lines(baskets, roles, ignore_case, engine)
        rules = evaluation.evaluate(self, baskets, bar, item_table, engine)
        if not holding:
            return rules
        rules = rules.filter(rules.to_arrow().column("holds"))
        return rules.families(by=self.facts.order or "lift") if self.has_families else rules

    def recommend(
        self,
        baskets: Any,
        n: int = 5,
        *,
        by: str = "confidence",
        item_table: "ItemTable | None" = None,
        engine: Engine | None = None,
    ) -> Result:
        """For each basket, up to `n` items that it lacks, each from the best rule that applies."""
        from orebody.patterns.rules.recommending import Adviser

        # A server asks for one basket at a time, and must not rank the rules for each.
        if (adviser := self._adviser) is None or adviser.by != by:
            adviser = self._adviser = Adviser(self, by)
        return adviser.recommend(baskets, n, item_table, engine)

    def supporting(
        self, baskets: Any, *, item_table: "ItemTable | None" = None, engine: Engine | None = None
    ) -> Result:
        """A row for each basket and each rule whose two sides it holds."""
        from orebody.patterns.rules.supporting import supporting

        return supporting(self, baskets, item_table, engine)

    def filter(self, mask: Any) -> "Rules":
        """The rules that an Arrow expression or a column of booleans picks."""
        table = self.collected()
        try:
            flags = mask if isinstance(mask, pc.Expression | pa.ChunkedArray) else pa.array(mask)
            return HeldRules(table.filter(flags), self.facts)
        except (pa.ArrowException, TypeError) as error:
            raise UsageError(
                f"Give a boolean for each of the {counted(len(table), 'rule')}, or an expression "
                'on their columns such as pyarrow.compute.field("lift") > 2.'
            ) from error

    def collected(self) -> pa.Table:
        """All the rows, for a step that must see them together."""
        return self.to_arrow()

    def rankable(self, by: str) -> ranking.Rankable:
        ranking.check_score(self.schema, by)
        return ranking.Rankable.of(self.collected())


class HeldRules(Rules):
    """Rules that are in memory as they are read."""

    def __init__(self, table: pa.Table, facts: Facts) -> None:
        super().__init__(facts)
        self._table = table

    @property
    def schema(self) -> pa.Schema:
        return self._table.schema

    def batches(self) -> Iterator[pa.RecordBatch]:
        yield from self._table.to_batches(1 << 16)

    def __len__(self) -> int:
        return int(self._table.num_rows)

    def to_arrow(self) -> pa.Table:
        return self._table


class ChosenRules(Rules):
    """What `where`, `sort_by` or `head` kept of other rules."""

    def __init__(self, rows: PlainResult, facts: Facts) -> None:
        super().__init__(facts)
        self._rows, self._engine = rows, rows._engine

    @property
    def schema(self) -> pa.Schema:
        return self._rows.schema

    def batches(self) -> Iterator[pa.RecordBatch]:
        return self._rows.batches()

    def __len__(self) -> int:
        return len(self._rows)


class NamedRules(Rules):
    """Other rules, with names added as they are read."""

    def __init__(self, rules: Rules, item_table: "ItemTable") -> None:
        super().__init__(rules.facts)
        self._rules, self._item_table = rules, item_table
        self._engine, self._sorted = rules._engine, rules._sorted

    @property
    def schema(self) -> pa.Schema:
        kept = [field for field in self._rules.schema if field.name not in NAMES]
        return pa.schema([*kept, *((name, pa.list_(pa.string())) for name in NAMES)])

    def batches(self) -> Iterator[pa.RecordBatch]:
        return in_order(self._named, self._rules.batches())

    def __len__(self) -> int:
        return len(self._rules)

    def collected(self) -> pa.Table:
        batches = map(self._named, self._rules.collected().to_batches(1 << 16))
        return pa.Table.from_batches(batches, self.schema)

    def _named(self, batch: pa.RecordBatch) -> pa.RecordBatch:
        schema = self.schema
        names = [self._item_table.name_lists(batch.column(side)) for side in SIDES]
        return pa.RecordBatch.from_arrays(
            [*batch.select(schema.names[:-2]).columns, *names], schema=schema
        )


def for_reading(rules: pa.Table) -> pa.Table:
    """Names in place of items where there are any, and the main columns first."""
    for names, items in zip((*NAMES, "item_name"), (*SIDES, "item"), strict=True):
        if names in rules.column_names:
            rules = rules.drop_columns(items).rename_columns({names: items})
    first = [name for name in _SHOWN_FIRST if name in rules.column_names]
    return rules.select(list(dict.fromkeys([*first, *rules.column_names])))
