"""The result of a search for subgroups."""

from collections.abc import Iterator
from dataclasses import replace
from typing import Any

import pyarrow as pa

from orebody._support.wording import counted
from orebody.engines.default import engine_for
from orebody.engines.protocol import Engine
from orebody.files.write.legend import AMOUNT, FINE, PERCENT, WHOLE, Legend, Meaning, with_checked
from orebody.patterns.items.thresholds import count_option
from orebody.patterns.subgroups.job import MEASURES, Population, measure
from orebody.patterns.subgroups.request import SubgroupRequest
from orebody.tables.reading import table_from
from orebody.tables.result import PlainResult, Result, Size


class Subgroups(Result):
    """Subgroups, best first: `condition`, `count`, `support`, `mean`, `lift` and `quality`.

    `where`, `sort_by` and `head` give subgroups again, with the same settings.

    >>> import orebody as ob
    >>> table = {"plan": ["basic", "pro"] * 50, "left": [True, False] * 50}
    >>> found = ob.subgroups(table, "left")
    >>> found["condition"].to_pylist(), found.n_rows, found.overall_mean
    (["plan = 'basic'"], 100, 0.5)
    """

    def __init__(
        self,
        table: pa.Table,
        request: SubgroupRequest,
        searched: Population,
        checked: Population | None = None,
    ) -> None:
        self._table, self._request = table, request
        self._searched, self._checked = searched, checked
        self.settings = dict(vars(request))
        """The arguments that they were found with."""
        self.n_rows = searched.n_rows
        """The rows that they were found in."""
        self.overall_mean = searched.mean
        """The target's mean in all those rows."""

    @property
    def schema(self) -> pa.Schema:
        return self._table.schema

    def batches(self) -> Iterator[pa.RecordBatch]:
        yield from self._table.to_batches()

    def __len__(self) -> int:
        return int(self._table.num_rows)

    def _size(self) -> Size:
        return Size(len(self))

    def _with_rows(self, rows: PlainResult) -> "Subgroups":
        return Subgroups(rows.to_arrow(), self._request, self._searched, self._checked)

    def _metadata(self) -> dict[str, Any]:
        return {
            "result": "subgroups",
            "settings": vars(self._request),
            "searched": self._searched._asdict(),
            "checked": self._checked and self._checked._asdict(),
        }

    def _legend(self) -> Legend:
        request, searched, checked = self._request, self._searched, self._checked
        facts = [
            ("Target", request.target),
            ("Rows", f"{searched.n_rows:,}"),
            ("Overall", mean_text(searched.mean, searched.binary)),
            ("Subgroups", f"{len(self):,}, of up to {counted(request.max_size, 'condition')}"),
            ("Chosen as", "significant and varied" if request.prune else "the best, untested"),
        ]
        if checked:
            facts += [
                ("New rows", f"{checked.n_rows:,}"),
                ("Overall in them", mean_text(checked.mean, checked.binary)),
                ("Subgroups that hold", f"{sum(self['holds'].to_pylist()):,}"),
            ]
        return Legend("Subgroups", self._title(), facts, _meanings(request, searched.binary))

    def _title(self) -> str:
        title = f"{counted(len(self), 'subgroup')} for {self._request.target}"
        title += f", which is {_described(self._searched)}"
        return f"{title}, and {_described(self._checked, 'new ')}" if self._checked else title

    def evaluate(
        self, table: Any, *, min_count: int = 1, engine: Engine | None = None
    ) -> "Subgroups":
        """Measure the subgroups on other rows, such as a later period's.

        It adds `new_count`, `new_support`, `new_mean`, `new_lift` and `new_quality`. `p_value`
        tests each subgroup against the rest of the new rows, and `holds` says whether it passed,
        in at least `min_count` rows.

        >>> import orebody as ob
        >>> found = ob.subgroups({"plan": ["a", "b"] * 50, "left": [True, False] * 50}, "left")
        >>> later = found.evaluate({"plan": ["a", "a", "b", "b"], "left": [True, False] * 2})
        >>> later["new_mean"].to_pylist(), later["holds"].to_pylist()
        ([0.5], [False])
        """
        table, conditions = table_from(table), self._table["condition"].to_pylist()
        request = replace(self._request, min_count=count_option(min_count, "min_count"))
        new, checked = measure(engine_for(table, engine), table._plan, conditions, request)
        rows = self._table.select(["condition", *MEASURES])
        for name, column in zip(new.column_names, new.columns, strict=True):
            rows = rows.append_column(f"new_{name}" if name in MEASURES else name, column)
        return Subgroups(rows, self._request, self._searched, checked)


def saved_subgroups(table: pa.Table, metadata: dict[str, Any]) -> Subgroups:
    request, checked = SubgroupRequest.of(metadata["settings"]), metadata["checked"]
    searched = Population(**metadata["searched"])
    return Subgroups(table, request, searched, Population(**checked) if checked else None)


def _meanings(request: SubgroupRequest, binary: bool) -> dict[str, Meaning]:
    mean = Meaning("The target's mean in those rows.", AMOUNT)
    if binary:
        mean = Meaning("The share of those rows in which the target is true.", PERCENT)
    quality = (
        "The mean less that of all rows, times the support to the power of "
        f"{request.size_weight:g}. It orders the list."
    )
    return {
        "condition": Meaning("What the subgroup's rows have in common."),
        "holds": Meaning("Whether it still stood out, beyond chance, when it was checked."),
        **with_checked("mean", mean),
        **with_checked("lift", Meaning("The mean, over that of all rows.", AMOUNT)),
        **with_checked("count", Meaning("How many rows meet the condition.", WHOLE)),
        **with_checked("support", Meaning("The count as a share of all rows.", PERCENT)),
        **with_checked("quality", Meaning(quality, FINE)),
        "p_value": Meaning("How often chance alone would make it stand out so in the check.", FINE),
    }


def mean_text(mean: float, binary: bool) -> str:
    if binary:
        return f"{100 * mean:.3g}%"
    return f"{mean:,.0f}" if 1000 <= abs(mean) < 1e15 else f"{mean:.4g}"


def _described(rows: Population, which: str = "") -> str:
    mean, size = mean_text(rows.mean, rows.binary), counted(rows.n_rows, f"{which}row")
    return f"true in {mean} of {size}" if rows.binary else f"{mean} on average in {size}"
