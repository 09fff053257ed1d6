"""From a table's values to its conditions: which columns are cut, and where."""

from collections.abc import Mapping, Sequence

import pyarrow as pa

from orebody._support import progress
from orebody._support.arrays import to_numpy
from orebody._support.wording import listed
from orebody.files.read.column_names import folded
from orebody.files.types.lookalikes import LookalikeError
from orebody.patterns.subgroups.conditions import Feature
from orebody.patterns.subgroups.features import FeatureRows, is_number
from orebody.patterns.subgroups.quantiles import NAN_KEY, Keys, key_values, quantile_ranks, select
from orebody.patterns.subgroups.request import SubgroupRequest
from orebody.patterns.subgroups.survey import (
    MOST_CATEGORIES,
    TAIL,
    CommonValues,
    KeySample,
    survey,
)
from orebody.patterns.subgroups.target import SCORE_QUANTILES, CodedTarget, is_binary
from orebody.tables.ids import are_ids, choosing
from orebody.tables.plan import Plan


def cut_columns(rows: FeatureRows, request: SubgroupRequest) -> tuple[CodedTarget, list[Feature]]:
    """The target, and the columns that give conditions, with their categories or cuts."""
    summaries = survey(rows, request.bins + 1)
    numbers = {n: one for n, one in enumerate(summaries) if isinstance(one, KeySample)}
    target = numbers.pop(0)
    ids = _running_numbers(rows.schema, numbers, request.columns) if request.prune else []
    many = {
        n: one for n, one in numbers.items() if len(one.distinct) > request.bins and n not in ids
    }
    # Only a test of significance needs the target's ranks.
    ranked = {0: target} if request.prune and not is_binary(target) else {}
    quantiles = _quantiles(rows, ranked | many, request.bins)
    features = []
    for place, (field, summary) in list(enumerate(zip(rows.schema, summaries, strict=True)))[1:]:
        if isinstance(summary, CommonValues):
            features.append(Feature.of_categories(field, summary, rows.rows))
        elif place not in ids:
            features.append(Feature.of_numbers(field, summary, quantiles.get(place)))
            if pa.types.is_floating(field.type) and NAN_KEY in summary.tail:
                progress.warn(
                    f"Column {field.name} holds NaN, which is greater than every number.\n"
                    "To take it as missing, read it with --missing NaN, or make it null."
                )
    if rare := [feature.field.name for feature in features if feature.least_count > 1]:
        progress.note(
            f"Of the many values in {listed(rare)}, only those in over "
            f"{1 / MOST_CATEGORIES:.1%} of the rows give conditions."
        )
    return CodedTarget.of(target, quantiles.get(0), request.lowest), features


def check_categories(plan: Plan, features: Sequence[Feature], bins: int) -> None:
    """Refuse text such as `$9.00`, unless its values are so few that ranges would add little."""
    looked = plan.look()
    many = {f.field.name for f in features if len(f.marks) > bins or f.least_count > 1}
    for column in looked.columns if looked else ():
        if column.name in many and (found := column.lookalike) and not column.holds_codes:
            raise LookalikeError(f"{column.name} would give no ranges.\n{found.reason}")


def _running_numbers(
    schema: pa.Schema, numbers: Mapping[int, KeySample], selectors: list[str] | None
) -> list[int]:
    """The places of the ids that were not asked for by name, unless nothing else is left."""
    named = {folded(x.strip(' "')) for text in selectors or () for x in (text, *text.split(","))}
    places = []
    for place, summary in numbers.items():
        if is_number((field := schema[place]).type) and folded(field.name) not in named:
            values = to_numpy(key_values(summary.tail[-TAIL:], field.type))
            places += [place] * bool(are_ids(values[:, None], len(numbers))[0])
    if not 0 < len(places) < len(schema) - 1:
        return []
    names = [schema[place].name for place in places]
    wider = schema.names[1:] if selectors else [*names, "*"]
    progress.warn(
        f"Left out {listed(names)}: whole numbers that run on without repeating, as ids do.\n"
        f"To use them, name them: {choosing(wider, [], {*wider})}"
    )
    return places


def _quantiles(rows: FeatureRows, columns: Mapping[int, KeySample], bins: int) -> dict[int, Keys]:
    """By the columns' places. The target's is 0."""
    first = {
        place: one.selection(rows, quantile_ranks(one.n_values, bins if place else SCORE_QUANTILES))
        for place, one in columns.items()
    }
    select(rows, first)
    again = {
        place: columns[place].selection(rows, ranks)
        for place, selection in first.items()
        if place and (ranks := selection.ranks_around_majority()) is not None
    }
    select(rows, again)
    return {place: selection.lows for place, selection in (first | again).items()}
