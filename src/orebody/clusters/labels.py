"""Labelling points with a model: as an array, or as a stream beside the input's own columns."""

import json
import math
from collections.abc import Iterator, Sequence
from functools import cached_property
from typing import TYPE_CHECKING

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from orebody._support.arrays import one_chunk, to_arrow, to_numpy
from orebody.clusters.blocks import Block
from orebody.clusters.flaws import LARGEST_VALUE, Flaw, first_flaw
from orebody.clusters.inputs import Input
from orebody.clusters.model import Model
from orebody.clusters.points import K_MEANS, is_brief
from orebody.clusters.sums import Extent
from orebody.engines.protocol import Engine, Partition, Partitions
from orebody.engines.tasks import Context, task
from orebody.files.read.inputs import PathLike
from orebody.files.write.atomic import is_stream
from orebody.files.write.output import Outgoing, write_file
from orebody.tables.partitioned import Partitioned
from orebody.tables.result import Result

if TYPE_CHECKING:
    from orebody.clusters.table_input import TableInput


def unused_name(wanted: str, taken: Sequence[str]) -> str:
    """
    >>> unused_name("size", ["Size", "size_2"])
    'size_3'
    """
    folded = {name.casefold() for name in taken}
    names = (f"{wanted}_{number}" if number > 1 else wanted for number in range(1, len(taken) + 2))
    return next(name for name in names if name.casefold() not in folded)


def _labelled(table: pa.Table, block: Block, context: Context) -> pa.Table:
    """`table` with a column of labels. A flaw, for the driver to refuse, rides in its metadata."""
    model: Model = context.shared["model"]
    block = Block(block.values, stop=context.stop)
    greatest, usable = Extent.of(block.values).greatest, None
    if not math.isfinite(greatest) and context.params["skip_missing"]:
        usable = block.usable()
        block = Block(np.where(usable[:, None], block.values, 0), stop=context.stop)
        greatest = Extent.of(block.values).greatest
    if not greatest <= LARGEST_VALUE:
        return table.replace_schema_metadata({"flaw": json.dumps(first_flaw(block))})
    labels = to_arrow(model.nearest(block, greatest))
    if usable is not None:
        labels = pc.if_else(to_arrow(usable), labels, pa.nulls(len(usable)))
    return table.append_column("", labels)


@task("clusters:label_block", stage="labelling")
def _label_block(part: Partition, context: Context) -> Iterator[pa.Table]:
    yield _labelled(part.table.select([]), Block.of(part.table), context)


@task("clusters:label_rows", stage="labelling")
def _label_rows(part: Partition, context: Context) -> Iterator[pa.Table]:
    for rows in context.shared["reader"].pieces(part.table):
        yield _labelled(rows, context.shared["reader"].block(rows), context)


def _checked(engine: Engine, parts: Partitions, given: Input) -> Iterator[pa.Table]:
    rows = 0
    for _, table in engine.collect(parts):
        if found := (table.schema.metadata or {}).get(b"flaw"):
            row, column, value = json.loads(found)
            raise Flaw(rows + row, column, value).error(given)
        rows += table.num_rows
        yield table


def predict(model: Model, given: Input, engine: Engine, skip_missing: bool) -> NDArray[np.int32]:
    labels = [np.empty(0, np.int32)]
    inline = is_brief(given.rows, len(given.names), len(model.centers))
    with engine.job(K_MEANS, {}):
        labelling = _label_block({"skip_missing": skip_missing}, {"model": model}, inline=inline)
        for table in _checked(engine, engine.map(labelling, given.blocks(engine)), given):
            column = one_chunk(table.column(0))
            found = to_numpy(column)
            labels.append(
                np.where(to_numpy(column.is_valid()), found, -1) if column.null_count else found
            )
    return np.concatenate(labels)


class Labelled(Result):
    """The input's rows, each with its `cluster`. They are labelled as they stream."""

    _engine: Engine

    def __init__(
        self, model: Model, given: "TableInput", engine: Engine, skip_missing: bool
    ) -> None:
        self._model, self._given, self._engine = model, given, engine
        self._skip_missing = skip_missing

    @cached_property
    def _input_schema(self) -> pa.Schema:
        return self._given.table.on(self._engine).schema

    @property
    def schema(self) -> pa.Schema:
        return _with_cluster(self._input_schema)

    def batches(self) -> Iterator[pa.RecordBatch]:
        return self._labelled(self._given.table._plan.partitions(self._engine), self._input_schema)

    def write(self, path: PathLike) -> int:
        if is_stream(path):
            return super().write(path)

        # One pass: if a column's guessed type turns out wrong, the file is begun again.
        def write(rows: Partitioned) -> int:
            labelled = self._labelled(rows.parts, rows.schema)
            return write_file(path, Outgoing(_with_cluster(rows.schema), labelled))

        return self._given.table._plan.consume(write, self._engine)

    def __len__(self) -> int:
        return len(self._given.table)

    def _labelled(self, parts: Partitions, schema: pa.Schema) -> Iterator[pa.RecordBatch]:
        engine, given = self._engine, self._given
        shared = {"model": self._model, "reader": given.reader(engine, parts, schema)}
        labelled = engine.map(_label_rows({"skip_missing": self._skip_missing}, shared), parts)
        for table in _checked(engine, labelled, given):
            yield from pa.Table.from_arrays(
                table.columns, schema=_with_cluster(schema)
            ).to_batches()


def _with_cluster(schema: pa.Schema) -> pa.Schema:
    return schema.append(pa.field(unused_name("cluster", schema.names), pa.int32()))
