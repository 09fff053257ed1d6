"""Ranking rules on a cluster, where no machine need hold them all."""

from collections.abc import Iterator, Sequence
from functools import partial

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from orebody._support.arrays import to_arrow
from orebody.engines.protocol import Partition
from orebody.engines.tasks import Context, task
from orebody.patterns.items.array_tables import table_of, values_of
from orebody.patterns.rules import rank
from orebody.patterns.rules.generate import BATCH_RULES
from orebody.tables.partitioned import Partitioned

_TASK_BYTES_FOR_A_RULE = 600
_SAMPLES_FOR_A_GROUP = 100
_STRETCH = "stretch of the ranking"


def ranked(rules: Partitioned, total: int, by: str) -> Partitioned:
    """A sample cuts the ranking into stretches, and a task ranks each."""
    engine, parts, schema = rules
    groups = max(engine.slots, total * _TASK_BYTES_FOR_A_RULE // engine.task_memory + 1)
    sampling = sample_keys({"by": by, "step": total // (_SAMPLES_FOR_A_GROUP * groups) + 1})
    keys = np.sort(values_of(engine.reduce(sampling, parts, pa.concat_tables)).view(complex))
    cuts = keys[np.arange(1, groups) * len(keys) // groups]
    routed = engine.map(route_rules({"by": by}, {"cuts": cuts}), parts)
    stretches = engine.shuffle(routed, _STRETCH, groups)
    schema = pa.schema(field for field in schema if field.name not in rank.FAMILY_COLUMNS)
    return Partitioned(engine, engine.map(rank_rules({"by": by}), stretches), schema).cached()


def best_of(rules: Partitioned, rows: int, by: str) -> pa.Table:
    choosing = choose_rules({"rows": rows, "by": by})
    return rules.engine.reduce(choosing, rules.parts, partial(_best_among, rows, by))


def _keys(rules: pa.Table, by: str) -> NDArray[np.complex128]:
    """The first two keys of `rank.best_first`. NumPy orders complex numbers as it would pairs."""
    pairs = np.column_stack([rank.merits_of(rules, by), values_of(rules, "count")])
    return (-pairs).view(np.complex128).ravel()


def _best_among(rows: int, by: str, tables: Sequence[pa.Table]) -> pa.Table:
    return rank.best_of(tables[0].schema, pa.concat_tables(tables).to_batches(), rows, by)


@task("rules:sample_keys", stage="ranking rules", kept=False)
def sample_keys(part: Partition, context: Context) -> Iterator[pa.Table]:
    sample = _keys(part.table, context.params["by"])[:: context.params["step"]]
    yield table_of("keys", sample.copy().view(np.float64))


@task("rules:route_rules", stage="ranking rules", kept=False)
def route_rules(part: Partition, context: Context) -> Iterator[pa.Table]:
    groups = context.shared["cuts"].searchsorted(_keys(part.table, context.params["by"]))
    yield part.table.append_column(_STRETCH, to_arrow(groups))


@task("rules:rank_rules", stage="ranking rules", kept=False)
def rank_rules(part: Partition, context: Context) -> Iterator[pa.Table]:
    rules = rank.Rankable.of(part.table.drop_columns(_STRETCH))
    for batch in rank.ranked(rules, context.params["by"]).to_batches(BATCH_RULES):
        yield pa.Table.from_batches([batch])


@task("rules:choose_rules", stage="ranking rules", kept=False)
def choose_rules(part: Partition, context: Context) -> Iterator[pa.Table]:
    yield _best_among(**context.params, tables=[part.table])
