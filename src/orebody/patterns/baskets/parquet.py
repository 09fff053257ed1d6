"""Baskets from Parquet files with a list column."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from typing import NamedTuple

import pyarrow as pa
import pyarrow.parquet as pq

from orebody._support.wording import listed
from orebody.errors import InputError
from orebody.files.read.inputs import InputFile, fingerprint
from orebody.patterns.baskets.columns import key_columns, list_column, no_list_column
from orebody.patterns.baskets.cutting import ListTables
from orebody.patterns.baskets.items import item_type
from orebody.patterns.baskets.shapes import refuse_results

_BYTES_PER_ITEM = 24


@contextmanager
def _parquet(file: InputFile) -> Iterator[pq.ParquetFile]:
    try:
        with pq.ParquetFile(file.path, buffer_size=1 << 20, pre_buffer=False) as parquet:
            yield parquet
    except (OSError, pa.ArrowInvalid) as error:
        raise InputError(f"{file.name} is truncated, damaged or not Parquet: {error}") from error


class _RowGroup(NamedTuple):
    file: InputFile
    number: int
    columns: list[str]
    batch_rows: int
    shares: int

    def read(self) -> Iterator[pa.Table]:
        with _parquet(self.file) as parquet:
            for batch in parquet.iter_batches(self.batch_rows, [self.number], self.columns, False):
                lists = ListTables(pa.Table.from_batches([batch]), self.columns[0])
                yield from (split.table for split in lists.splits(1 << 30, self.shares))


class ParquetLists(NamedTuple):
    files: Sequence[InputFile]
    columns: list[str]
    """The list column, then any that identify the baskets."""

    def splits(self, partition_bytes: int, partitions: int | None) -> Sequence[_RowGroup]:
        groups = []
        for file in self.files:
            with _parquet(file) as parquet:
                footer = parquet.metadata
            for number in range(footer.num_row_groups):
                group = footer.row_group(number)
                values = max(group.column(at).num_values for at in range(group.num_columns))
                size = max(1, _BYTES_PER_ITEM * values, group.total_byte_size)
                rows = max(1, group.num_rows * partition_bytes // size)
                groups.append(_RowGroup(file, number, self.columns, rows, 1))
        return [group._replace(shares=-(-(partitions or 1) // len(groups))) for group in groups]

    def fingerprint(self) -> str:
        return f"{fingerprint(self.files)} {self.columns}"


def parquet_columns(files: Sequence[InputFile], item: str | None) -> list[str]:
    """The list column, which has one type in every file; then the key columns that all share."""
    found, keys = set(), []
    for file in files:
        with _parquet(file) as parquet:
            schema = parquet.schema_arrow
        if not item:
            refuse_results(file.name, schema.names)
        named = [field for field in schema if not item or field.name.lower() == item.lower()]
        name = list_column(pa.schema(named))
        if name is None:
            raise no_list_column(file.name, schema.names)
        found.add((name, str(item_type(schema.field(name).type.value_type))))
        keys.append(key_columns(schema, name))
    if len(found) > 1:
        kinds = listed([f"{name} of {kind}" for name, kind in sorted(found)])
        raise InputError(f"The files' list columns differ: {kinds}.\nGive them one name and type.")
    return [found.pop()[0], *(key for key in keys[0] if all(key in some for some in keys))]
