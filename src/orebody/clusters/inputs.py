"""What a caller may give as points."""

import os
from collections.abc import Mapping, Sequence
from typing import Any, Protocol

from orebody.clusters.array_input import ArrayInput, Columns
from orebody.engines.default import is_spark
from orebody.engines.protocol import Engine, Partitions, Source
from orebody.errors import InputError


class Input(Protocol):
    """Rows, with the columns chosen that are their coordinates."""

    @property
    def names(self) -> list[str]:
        """Of the coordinates."""

    @property
    def weight_name(self) -> str | None: ...

    @property
    def rows(self) -> int | None:
        """Their number, if it is known without reading them."""

    @property
    def source(self) -> Source: ...

    def engine(self) -> Engine:
        """Where the rows live."""

    def blocks(self, engine: Engine) -> Partitions:
        """Every row, in order, as tables that `Block.of` reads. A missing value is NaN."""


def as_input(
    data: Any,
    columns: Columns = None,
    weights: Any = None,
    usual: Sequence[str] = (),
    or_all: bool = False,
) -> Input:
    """With no `columns`, a table gives its `usual` ones, `or_all` if it lacks them."""
    if hasattr(data, "toarray"):
        raise InputError("k-means takes dense points, not a sparse matrix.\nPass its .toarray().")
    if not _is_table(data):
        return ArrayInput.of(data, columns, weights)
    from orebody.clusters.table_input import TableInput, frame_as_array

    array = frame_as_array(data) if columns is None and weights is None else None
    if array and list(usual) in ([], array.names):
        return array
    return TableInput.of(data, columns, weights, usual, or_all)


def _is_table(data: Any) -> bool:
    first = data[0] if isinstance(data, list | tuple) and data else data
    named = isinstance(first, str | os.PathLike | Mapping)
    return named or is_spark(data) or any(hasattr(type(data), a) for a in ("schema", "columns"))
