"""The two jobs on a table: finding its subgroups, and measuring subgroups found elsewhere."""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
import pyarrow as pa

from orebody._support import progress
from orebody._support.arrays import texts, to_arrow
from orebody._support.wording import listed
from orebody.engines.protocol import Engine, JobKind
from orebody.errors import UsageError
from orebody.patterns.subgroups.coded_rows import CodedRows, encode
from orebody.patterns.subgroups.conditions import ALWAYS, Conditions, Conjunctions, Feature
from orebody.patterns.subgroups.counting import count, count_whole
from orebody.patterns.subgroups.features import (
    FeatureRows,
    TargetAndFeatures,
    feature_rows,
    target_value,
)
from orebody.patterns.subgroups.quantiles import NAN_KEY, select
from orebody.patterns.subgroups.request import SubgroupRequest
from orebody.patterns.subgroups.search import SubgroupSearch
from orebody.patterns.subgroups.significance import CHANCE, evidence
from orebody.patterns.subgroups.survey import MOST_CATEGORIES, CommonValues, KeySample, survey
from orebody.patterns.subgroups.target import (
    COUNT,
    REMAINDER,
    SCORE_QUANTILES,
    VALUE,
    CodedTarget,
    Sums,
    is_binary,
)
from orebody.patterns.subgroups.variety import varied
from orebody.tables.expressions.values import required
from orebody.tables.plan import Plan
from orebody.tables.relation import Relation
from orebody.tables.run import QueryRun, Step
from orebody.tables.steps.column_steps import as_column, compiled

SUBGROUPS = JobKind(
    "subgroup searches", resumable=True, why_not_portable="volunteers would see the rows"
)
MEASURES = ("count", "support", "mean", "lift", "quality")


class Population(NamedTuple):
    """All the rows that have a target."""

    n_rows: int
    mean: float
    binary: bool
    """Whether the target is true or false, so that a mean is a share."""


def find(engine: Engine, plan: Plan, request: SubgroupRequest) -> tuple[pa.Table, Population]:
    with engine.job(SUBGROUPS, vars(request), plan.source):
        plan = plan.then(TargetAndFeatures(plan.step, request.target, request.columns))
        rows = _coded(feature_rows(engine, plan), request.bins, request.lowest, request.prune)
        _remark_on_columns(rows.conditions)
        search = SubgroupSearch(rows, request)
        best = search.run()
        if request.prune:
            best = varied(rows, best, request.top)
        measures, population, _ = _measured(rows, best, request.size_weight)
    if rows.target.ends[0] == rows.target.ends[1]:
        progress.warn(f"The target, {request.target}, is the same in every row.")
    elif request.prune and not len(best):
        progress.note(
            "No subgroup stands out by more than chance, given how many were tried. "
            "--no-prune (prune=False) lists the best all the same."
        )
    table = measures.add_column(0, "condition", texts([*map(rows.conditions.text, best)]))
    return table, population


def measure(
    engine: Engine, plan: Plan, conditions: list[str], request: SubgroupRequest
) -> tuple[pa.Table, Population]:
    """The measures of each condition on these rows, with `p_value` and `holds`."""
    options = {**vars(request), "conditions": conditions}
    with engine.job(SUBGROUPS, options, plan.source):
        plan = plan.then(TargetAndTests(plan.step, request.target, conditions or ["true"]))
        rows = _coded(feature_rows(engine, plan), request.bins, request.lowest, True, True)
        # Each feature has two conditions: that it is true, and that it is missing.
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


def _coded(
    rows: FeatureRows, bins: int, lowest: bool, tested: bool, only_true: bool = False
) -> CodedRows:
    """Only a target that is `tested` for significance needs its ranks."""
    if len(rows.schema) == 1:
        raise UsageError("Conditions need a column of text, truth values, numbers or dates.")
    summaries = survey(rows, bins + 1)
    selections = {
        place: summary.selection(rows, bins if place else SCORE_QUANTILES)
        for place, summary in enumerate(summaries)
        if isinstance(summary, KeySample)
        and (len(summary.greatest) > bins if place else tested and not is_binary(summary))
    }
    quantiles, features = select(rows, selections), []
    for place, (field, summary) in enumerate(zip(rows.schema, summaries, strict=True)):
        if isinstance(summary, CommonValues):
            features.append(Feature.of_categories(field, summary, rows.rows))
            if only_true:
                features[-1] = Feature(field, texts(["true"]).cast(summary.values.type))
        elif not place:
            target = CodedTarget.of(summary, quantiles.get(place), lowest)
        else:
            features.append(Feature.of_numbers(field, summary, quantiles.get(place)))
            if pa.types.is_floating(field.type) and NAN_KEY in summary.greatest:
                progress.warn(
                    f"Column {field.name} holds NaN, which is greater than every number.\n"
                    "To take it as missing, read it with --missing NaN, or make it null."
                )
    coded = encode(rows, Conditions(features), target)
    if target.binary:
        return coded
    mean = int(count_whole(coded, VALUE)[VALUE, 0]) // rows.rows
    return coded._replace(target=target._replace(mean_value=mean))


def _remark_on_columns(conditions: Conditions) -> None:
    if many := [feature.field.name for feature in conditions.features if feature.least_count > 1]:
        progress.note(
            f"Of the many values in {listed(many)}, only those in over "
            f"{1 / MOST_CATEGORIES:.1%} of the rows give conditions."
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
