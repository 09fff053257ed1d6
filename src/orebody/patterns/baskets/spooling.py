"""Baskets that can be walked only once, kept in memory while few and on disk beyond."""

from collections.abc import Iterable, Iterator, Sequence
from functools import partial, reduce
from typing import NamedTuple

import pyarrow as pa

from orebody.engines import ipc
from orebody.engines.protocol import Source, Split
from orebody.engines.sources import Units
from orebody.errors import InputError
from orebody.files.read.copies import CopyPath, private_copy
from orebody.files.types.arrow import common_type
from orebody.patterns.baskets.cutting import ListTables

HELD_BYTES = 64 << 20


class _SpooledChunk(NamedTuple):
    path: CopyPath
    kind: pa.DataType
    partition_bytes: int = 1 << 60
    partitions: int | None = None

    def table(self) -> pa.Table:
        with pa.OSFile(str(self.path)) as file:
            return _as_table(pa.ipc.open_stream(file).read_all().column(0).chunks, self.kind)

    def read(self) -> Iterator[pa.Table]:
        splits = ListTables(self.table(), "items").splits(self.partition_bytes, self.partitions)
        return (split.table for split in splits)


class _Spool(NamedTuple):
    chunks: list[_SpooledChunk]

    def splits(self, partition_bytes: int, partitions: int | None) -> Sequence[Split]:
        each = -(-(partitions or 1) // len(self.chunks))
        return [
            _SpooledChunk(chunk.path, chunk.kind, partition_bytes, each) for chunk in self.chunks
        ]

    def fingerprint(self) -> str:
        return "".join(Units([chunk.table()]).fingerprint() for chunk in self.chunks)


def _as_table(chunks: Sequence[pa.Array], kind: pa.DataType) -> pa.Table:
    try:
        column = pa.chunked_array([chunk.cast(kind) for chunk in chunks], kind)
    except pa.ArrowInvalid as error:
        raise InputError(
            f"The items do not fit one type: {error}.\nTurn each into text, with str(item)."
        ) from None
    return pa.Table.from_arrays([column], ["items"])


def _wider(one: pa.DataType, other: pa.DataType) -> pa.DataType:
    if (kind := common_type(one, other)) is None:
        raise InputError(
            f"The items are of more than one type: {one.value_type} and {other.value_type}.\n"
            "Give them all one type, for example with str(item)."
        )
    return kind


def hold(chunks: Iterable[pa.Array]) -> Source:
    """Lists whose items the caller holds in memory anyway."""
    held = list(chunks)
    kind = reduce(_wider, (chunk.type for chunk in held), pa.list_(pa.null()))
    return ListTables(_as_table(held, kind), "items")


def spool(chunks: Iterable[pa.Array]) -> Source:
    """Lists of any total size."""
    remaining = iter(chunks)
    held: list[pa.Array] = []
    size = 0
    while size <= HELD_BYTES:
        if (chunk := next(remaining, None)) is None:
            return hold(held)
        held.append(chunk)
        size += chunk.nbytes

    kind = pa.list_(pa.null())
    paths: list[CopyPath] = []
    while (chunk := held.pop(0) if held else next(remaining, None)) is not None:
        kind = _wider(kind, chunk.type)
        paths.append(private_copy(partial(_write, _as_table([chunk], chunk.type))))
    return _Spool([_SpooledChunk(path, kind) for path in paths])


def _write(table: pa.Table, path: str) -> None:
    with pa.OSFile(path, "wb") as file:
        ipc.write(table, file)
