"""A table's steps, and getting rows out of them.

A table's types are guesses until its input has been read. So whatever can be undone, like
writing a file, runs on the guess and is retried if that was wrong. Whatever cannot, like handing
rows to the caller, waits until the rows are settled.
"""

from collections.abc import Callable
from dataclasses import dataclass
from typing import TypeVar

import pyarrow as pa

from orebody.engines.default import engine_for
from orebody.engines.protocol import Engine, JobKind, Partitions, Source
from orebody.errors import UsageError
from orebody.files.read.dataset import Dataset
from orebody.tables.fingerprints import PlanSource
from orebody.tables.partitioned import Partitioned
from orebody.tables.relation import InputNode, Relation
from orebody.tables.run import Effort, NeedsRunning, QueryRun, Step, evaluate
from orebody.tables.steps.origins import Cached

QUERIES = JobKind(
    "table queries",
    why_not_portable="they move more data than they compute on, and volunteers would see the rows",
)
MAX_STEPS = 200
T = TypeVar("T")
_QUICK_ROWS = 2_000_000


@dataclass(frozen=True, eq=False)
class Plan:
    """What a `Table` keeps from its users. The rest of the package reaches it as `table._plan`."""

    step: Step
    """The last step, which refers to those before it."""
    engine: Engine | None = None
    datasets: tuple[Dataset, ...] = ()
    """The files that its values come from."""
    depth: int = 0
    ignore_case: bool = False
    """Whether mining takes items that differ only in letter case as one."""

    def then(self, step: Step, *others: "Plan") -> "Plan":
        """The plan of a step that reads this plan and `others`. Most mistakes are found here."""
        plans = [self, *others]
        depth = 0 if isinstance(step, Cached) else 1 + max(plan.depth for plan in plans)
        if depth > MAX_STEPS:
            raise UsageError(
                f"A plan may have at most {MAX_STEPS} steps in a row.\n"
                "Give with_columns many columns at once, or cache() the table on the way."
            )
        engine = next((plan.engine for plan in plans if plan.engine), None)
        datasets = dict.fromkeys(dataset for plan in plans for dataset in plan.datasets)
        result = Plan(step, engine, tuple(datasets), depth, self.ignore_case)
        result.look("none")
        return result

    @property
    def source(self) -> Source:
        """What identifies the table to a checkpoint."""
        return PlanSource(self.step)

    @property
    def from_text(self) -> bool:
        """Whether any of its values were read from text files."""
        return any(dataset.from_text for dataset in self.datasets)

    @property
    def unnamed(self) -> set[str]:
        """Leading columns that their file's header left blank, as it does for row labels."""
        return {name for dataset in self.datasets for name in dataset.unnamed}

    @property
    def guessed_schema(self) -> pa.Schema:
        """The schema as far as is known without reading. A type may yet widen, but not nest."""
        looked = self.look()
        return looked.schema if looked else self.schema()

    def schema(self) -> pa.Schema:
        """The names and Arrow types. This reads the input if its types are not yet certain."""

        def settle(run: QueryRun, relation: Relation) -> pa.Schema:
            rows = _rows(run, relation)
            if not run.certain:
                rows.size()
                run.confirm()
            return rows.schema

        return self.evaluate(settle)

    def count(self) -> int:
        def count(run: QueryRun, relation: Relation) -> int:
            first = relation._replace(columns=relation.columns[:1], order=[])
            return _rows(run, first).size().rows

        return self.evaluate(count)

    def consume(self, action: Callable[[Partitioned], T], engine: Engine | None = None) -> T:
        """Call `action` with lazy rows, which it must read to their end before it returns.

        It is called again if a type widens, so it must leave nothing behind when it raises.
        """

        def attempt(run: QueryRun, relation: Relation) -> T:
            answer = action(_rows(run, relation))
            run.confirm()
            return answer

        return self.evaluate(attempt, engine)

    def settled(self, engine: Engine | None = None) -> Partitioned:
        """Rows that no revision can change, for whatever cannot be taken back."""

        def settle(run: QueryRun, relation: Relation) -> Partitioned:
            return Partitioned(run.engine, run.settled(relation), run.final(relation).schema)

        return self.evaluate(settle, engine)

    def partitions(self, engine: Engine | None = None) -> Partitions:
        return self.settled(engine).parts

    def is_quick(self) -> bool:
        """Whether a glance at the table may compute it."""
        looked = self.look()
        if looked is None:
            return False
        direct = isinstance(looked.node, InputNode) and looked.node.start and looked.streamed
        return bool(direct) or isinstance(self.step, Cached) or looked.most_rows <= _QUICK_ROWS

    def look(self, effort: Effort = "sample") -> Relation | None:
        """Bind without running anything. None if only running can tell the columns."""
        engine = engine_for(None, self.engine)
        try:
            return evaluate(self.step, engine, lambda run, relation: relation, effort)
        except NeedsRunning:
            return None

    def evaluate(
        self, action: Callable[[QueryRun, Relation], T], engine: Engine | None = None
    ) -> T:
        engine = engine_for(None, engine or self.engine)
        with engine.job(QUERIES, {}):
            return evaluate(self.step, engine, action)


def _rows(run: QueryRun, relation: Relation) -> Partitioned:
    return Partitioned(run.engine, run.partitions(relation), run.final(relation).schema)
