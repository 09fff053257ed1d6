"""The table step that puts each row's cluster beside the row's own columns."""

from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from orebody._support.arrays import to_arrow
from orebody.clusters.block import Flaw
from orebody.clusters.cluster_table import or_null, unused_name
from orebody.clusters.input import ArrayInput, PointInput
from orebody.clusters.model import Model, predict
from orebody.clusters.sparse import SparseMatrix
from orebody.clusters.table_input import TableInput, as_rows
from orebody.engines import ipc
from orebody.engines.protocol import Engine, Partition
from orebody.engines.tasks import Context, task
from orebody.files.read.reader import WrongGuess
from orebody.tables.partitioned import Partitioned
from orebody.tables.relation import Relation
from orebody.tables.run import QueryRun, Step
from orebody.tables.table import Table


def labelled(model: Model, given: PointInput, skip_missing: bool, engine: Engine | None) -> Table:
    """The table is lazy, so it takes a copy of rows that the caller could change meanwhile.

    A sparse matrix has too many columns to show, so its rows list those that they store.
    """
    if isinstance(given, ArrayInput):
        if isinstance(given.values, SparseMatrix):
            labels = predict(model, given, engine, skip_missing)
            offsets, columns, _ = given.values.entries
            items = pa.LargeListArray.from_arrays(
                to_arrow(offsets.astype(np.int64)), to_arrow(columns.astype(np.int64))
            )
            return Table({"items": items, "cluster": _column(labels)}, engine=engine)
        columns = np.array(given.values.T, given.values.dtype.newbyteorder("="), order="C")
        table = Table(dict(zip(given.names, columns, strict=True)))
        given = TableInput(table, given.names, given.names, given.names)
    elif given.in_memory:
        given = given._replace(table=Table(ipc.decode(ipc.encode(given.table.to_arrow()))))
    table = Table(given.table, engine=engine)
    return table._then(LabelStep(table._step, model, given.columns, skip_missing, given))


def beside(data: Any, labels: NDArray[np.int32], engine: Engine | None) -> Table:
    """A table's rows, each with its label, in memory."""
    rows = as_rows(data).to_arrow()
    name = unused_name("cluster", rows.column_names)
    return Table(rows.append_column(name, _column(labels)), engine=engine)


def _column(labels: NDArray[np.int32]) -> pa.Array:
    return or_null(to_arrow(labels), labels >= 0)


class _FlawedRow(WrongGuess):
    """A task met a row that cannot be labelled."""


@task("clusters:label_rows", stage="labelling")
def _label_rows(part: Partition, context: Context) -> Iterator[pa.Table]:
    model, reader = context.shared["model"], context.shared["reader"]
    for rows in reader.pieces(part.table):
        block = reader.block(rows)._replace(stop=context.stop)
        labels = model.label(block, context.params["skip_missing"])
        if isinstance(labels, Flaw):
            raise _FlawedRow("A row has a value that is missing, infinite or over 1e100.")
        yield rows.append_column(context.params["name"], _column(labels))


@dataclass(frozen=True)
class LabelStep:
    source: Step
    model: Model
    columns: list[str]
    skip_missing: bool
    given: TableInput = field(repr=False)
    """Left out of a checkpoint's fingerprint, to which the other fields say as much."""

    def bind(self, run: QueryRun) -> Relation:
        run.guesses.append(_NoFlaws(self, run.engine))
        relation = self.source.bind(run)
        final, parts = run.final(relation), None
        label = run.new_column(unused_name("cluster", final.names), pa.int32())
        if not run.only_looking:
            rows = Partitioned(run.engine, run.partitions(relation), final.schema)
            params = {"skip_missing": self.skip_missing, "name": label.name}
            shared = {"model": self.model, "reader": self.given.reader(rows)}
            parts = run.engine.map(_label_rows(params, shared), rows.parts)
        return run.relation_of(parts, [*final.columns, label], relation.most_rows)


class _NoFlaws(NamedTuple):
    """The guess that every row can be labelled. No row is handed out before it has held."""

    step: LabelStep
    engine: Engine
    certain: bool = False

    def confirm(self) -> None:
        """A run may have read only the first rows, so it proves nothing."""

    def reconsider(self, error: Exception) -> bool:
        if isinstance(error, _FlawedRow):
            # A task does not know its rows' numbers. This raises the refusal that names the row.
            predict(self.step.model, self.step.given, self.engine, self.step.skip_missing)
        return False
