"""The two jobs on a table: finding its subgroups, and measuring subgroups found elsewhere."""

from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np
import pyarrow as pa

from orebody._support import progress
from orebody._support.arrays import texts, to_arrow
from orebody.engines.protocol import Engine, JobKind
from orebody.patterns.subgroups.coded_rows import CodedRows, encode
from orebody.patterns.subgroups.conditions import ALWAYS, Conditions, Conjunctions, Feature
from orebody.patterns.subgroups.counting import count, count_whole
from orebody.patterns.subgroups.cuts import check_categories, cut_columns
from orebody.patterns.subgroups.features import (
    FeatureRows,
    TargetAndFeatures,
    feature_rows,
    target_value,
)
from orebody.patterns.subgroups.request import SubgroupRequest
from orebody.patterns.subgroups.search import SubgroupSearch
from orebody.patterns.subgroups.significance import CHANCE, evidence
from orebody.patterns.subgroups.target import (
    COUNT,
    REMAINDER,
    SCORE,
    VALUE,
    CodedTarget,
    Sums,
)
from orebody.patterns.subgroups.variety import varied
from orebody.tables.expressions.values import required
from orebody.tables.ids import choosing
from orebody.tables.plan import Plan
from orebody.tables.relation import Relation
from orebody.tables.run import QueryRun, Step
from orebody.tables.steps.column_steps import as_column, compiled

SUBGROUPS = JobKind(
    "subgroup searches", resumable=True, why_not_portable="volunteers would see the rows"
)
MEASURES = ("count", "support", "mean", "lift", "quality")
_NEARLY_ALL = 0.95


class Population(NamedTuple):
    """All the rows that have a target."""

    n_rows: int
    mean: float
    binary: bool
    """Whether the target is true or false, so that a mean is a share."""


def find(engine: Engine, plan: Plan, request: SubgroupRequest) -> tuple[pa.Table, Population]:
    with engine.job(SUBGROUPS, vars(request), plan.source):
        chosen = plan.then(TargetAndFeatures(plan.step, request.target, request.columns))
        read = feature_rows(engine, chosen, ids_by_name=request.prune)
        target, features = cut_columns(read, request)
        check_categories(plan, features, request.bins)
        rows = _coded(read, features, target)
        del read  # The search has better use for its memory.
        best = SubgroupSearch(rows, request).run()
        if request.prune:
            best = varied(rows, best, request.top)
        measures, population, sums = _measured(rows, best, request.size_weight)
    if rows.target.ends[0] == rows.target.ends[1]:
        progress.warn(f"The target, {request.target}, is the same in every row.")
    elif request.prune and not len(best):
        progress.note(
            "No subgroup stands out by more than chance, given how many were tried. "
            "--no-prune lists the best all the same."
        )
    elif request.prune and target.binary:
        _warn_of_a_leak(rows, best, sums, request.columns is not None)
    table = measures.add_column(0, "condition", texts([*map(rows.conditions.text, best)]))
    return table, population


def measure(
    engine: Engine, plan: Plan, conditions: list[str], request: SubgroupRequest
) -> tuple[pa.Table, Population]:
    """The measures of each condition on these rows, with `p_value` and `holds`."""
    options = {**vars(request), "conditions": conditions}
    with engine.job(SUBGROUPS, options, plan.source):
        plan = plan.then(TargetAndTests(plan.step, request.target, conditions or ["true"]))
        read = feature_rows(engine, plan)
        target, features = cut_columns(read, replace(request, prune=True))
        # Each feature has two conditions: that it is true, and that it is missing.
        true = texts(["true"]).cast(pa.large_string())
        rows = _coded(read, [Feature(feature.field, true) for feature in features], target)
        wanted = np.arange(ALWAYS + 1, 2 * len(conditions), 2, dtype=np.int32)[:, None]
        table, population, sums = _measured(rows, wanted, request.size_weight)
    p_values = np.exp(-evidence(rows.target, sums[:, 1:], sums[:, :1]))
    with np.errstate(invalid="ignore"):
        means = rows.target.mean_values(sums)
    holds = (p_values <= CHANCE) & (means[1:] > means[0]) & (sums[COUNT, 1:] >= request.min_count)
    table = table.append_column("p_value", to_arrow(p_values))
    return table.append_column("holds", to_arrow(holds)), population


@dataclass(frozen=True)
class TargetAndTests:
    """A table step that gives the target, and then whether the row meets each condition."""

    source: Step
    target: str
    conditions: list[str]

    def bind(self, run: QueryRun) -> Relation:
        relation, outputs = self.source.bind(run), dict[str, str]()
        values = [target_value(run, relation, self.target)]
        for text in self.conditions:
            values.append(required(run, compiled(run, relation, text), "boolean", "A condition"))
        columns = [as_column(run, str(n), value, outputs) for n, value in enumerate(values)]
        return relation.layered(outputs)._replace(columns=columns, order=[])


def _coded(rows: FeatureRows, features: list[Feature], target: CodedTarget) -> CodedRows:
    coded = encode(rows, Conditions(features), target)
    if target.binary:
        return coded
    mean = int(count_whole(coded, VALUE)[VALUE, 0]) // rows.rows
    return coded._replace(target=target._replace(mean_value=mean))


def _warn_of_a_leak(rows: CodedRows, best: Conjunctions, sums: Sums, chosen: bool) -> None:
    """A column that all but repeats a true-or-false target hides what else goes with it."""
    names = [feature.field.name for feature in rows.conditions.features]
    counts, hits = sums[COUNT, 1:], sums[SCORE, 1:]
    certain = ((best != ALWAYS).sum(axis=1) == 1) & (hits >= _NEARLY_ALL * counts)
    found = np.bincount(rows.conditions.feature_of[best[:, 0]], hits * certain, 1)
    if len(names) > 1 and found.max() > _NEARLY_ALL * sums[SCORE, 0]:
        others = [name for name in names if name != names[found.argmax()]]
        progress.warn(
            f"Column {names[found.argmax()]} gives the target away by itself.\n"
            "If it is known only afterwards, leave it out: "
            + choosing(others, names, {*others} if chosen else None)
        )


def _measured(
    rows: CodedRows, subgroups: Conjunctions, size_weight: float
) -> tuple[pa.Table, Population, Sums]:
    """The columns `MEASURES`. The sums are those of all rows, and then of each subgroup."""
    everything = np.full((1, subgroups.shape[1]), ALWAYS, np.int32)
    sums = count(rows, np.vstack([everything, subgroups]), REMAINDER)
    overall, *means = rows.target.exact_means(sums)
    assert overall is not None
    figures = np.full((3, len(means)), np.nan)
    for place, mean in enumerate(means):
        if mean is not None:
            figures[:, place] = mean, mean / overall if overall > 0 else np.nan, mean - overall
    support = sums[COUNT, 1:] / rows.rows
    figures[2] *= support**size_weight
    columns = [to_arrow(sums[COUNT, 1:]), to_arrow(support), *map(_nan_as_null, figures)]
    population = Population(rows.rows, float(overall), rows.target.binary)
    return pa.Table.from_arrays(columns, list(MEASURES)), population, sums


def _nan_as_null(values: np.typing.NDArray[np.float64]) -> pa.Array:
    buffers = [to_arrow(array).buffers()[1] for array in (~np.isnan(values), values)]
    return pa.Array.from_buffers(pa.float64(), len(values), buffers)
