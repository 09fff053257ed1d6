"""Reads Parquet files, whose types need no guessing."""

import re
from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from functools import partial
from itertools import islice
from pathlib import Path
from typing import NamedTuple, Self
from urllib.parse import unquote

import pyarrow as pa
from pyarrow.parquet import FileMetaData, ParquetFile

from orebody._support.arrays import texts
from orebody.errors import InputError
from orebody.files import places
from orebody.files.read.inputs import InputFile
from orebody.files.read.reader import Cells, FirstRows, check_same_columns, positions_of
from orebody.files.types.arrow import common_schema, conformed_table, is_ordered, usable

_NO_VALUE = ("", "__HIVE_DEFAULT_PARTITION__")


class RowGroups(NamedTuple):
    file: InputFile
    groups: list[int]
    first_row: int
    row_bytes: float


@dataclass(frozen=True)
class Parquet:
    files: tuple[InputFile, ...]
    schema: pa.Schema
    rows: int
    from_folders: tuple[str, ...]
    """Columns that only the folders' names hold, as in `year=2024/`."""
    levels: Mapping[str, pa.Array]
    """The values of each ordered categorical, from the least."""

    @classmethod
    def open(cls, files: Sequence[InputFile]) -> Self:
        schemas: list[pa.Schema] = []
        described = footers(files)
        for file, (schema, _) in zip(files, described, strict=True):
            _check_names(file, schema.names)
            if schemas and schema.names != (names := schemas[0].names):
                check_same_columns(files[0].name, names, file.name, schema.names)
                moved = zip(names, positions_of(names, schema.names), strict=True)
                schema = pa.schema((name, schema.field(place).type) for name, place in moved)
            schemas.append(schema)
        schema = common_schema(schemas, "the files")
        levels = {}
        for index, field in enumerate(schemas[0]):
            alike = is_ordered(field.type) and all(field.equals(s.field(index)) for s in schemas)
            if alike and (found := _shared_levels(files, field.name)) is not None:
                levels[field.name] = found
                schema = schema.set(index, pa.field(field.name, usable(field.type, True)))
        folders = [_folder_values(file) for file in files]
        keys = [
            key for key in folders[0] if key not in schema.names and all(key in f for f in folders)
        ]
        for key in keys:
            whole = all(
                re.fullmatch(r"0|-?[1-9][0-9]{0,17}", values[key] or "0") for values in folders
            )
            schema = schema.append(pa.field(key, pa.int64() if whole else pa.string()))
        rows = sum(footer.num_rows for _, footer in described)
        return cls(tuple(files), schema, rows, tuple(keys), levels)

    def describe(self) -> str:
        return "ARFF" if self.files[0].format == "arff" else "Parquet"

    def sample(self) -> FirstRows:
        return FirstRows(pa.Table.from_batches([], self.schema), complete=False)

    def pieces(self, target_bytes: int, partitions: int | None) -> list[list[RowGroups]]:
        described = zip(self.files, footers(self.files), strict=True)
        groups = [group for file, (_, footer) in described for group in _row_groups(file, footer)]
        total = sum(size for _, size in groups)
        target = min(target_bytes, total / (partitions or 1))
        splits: list[list[RowGroups]] = []
        filled = float("inf")
        for group, size in groups:
            if filled + size > target:
                splits.append([])
                filled = 0
            filled += size
            if splits[-1] and splits[-1][-1].file == group.file:
                splits[-1][-1].groups.extend(group.groups)
            else:
                splits[-1].append(group)
        return splits

    def read(
        self, pieces: Sequence[RowGroups], names: Sequence[str], block_bytes: int
    ) -> Iterator[Cells]:
        return (cells for piece in pieces for cells in self._read(piece, names, block_bytes))

    def _read(self, piece: RowGroups, names: Sequence[str], block_bytes: int) -> Iterator[Cells]:
        schema = pa.schema(map(self.schema.field, names))
        inside = [name for name in names if name not in self.from_folders]
        with opened(piece.file) as parquet:
            own = parquet.schema_arrow.names
            stored = [own[place] for place in positions_of(inside, own)]
            rows, first_row = max(1, int(block_bytes / max(1, piece.row_bytes))), piece.first_row
            for batch in parquet.iter_batches(
                rows, piece.groups, stored or own[:1], use_threads=False
            ):
                table = pa.Table.from_batches([batch]).select(stored).rename_columns(inside)
                for key in set(names).intersection(self.from_folders):
                    value = _folder_values(piece.file)[key]
                    one = pa.nulls(1) if value is None else texts([value])
                    values = pa.repeat(one.cast(schema.field(key).type)[0], len(batch))
                    table = pa.Table.from_arrays(
                        [*table.columns, values], [*table.column_names, key]
                    )
                try:
                    table = conformed_table(table, schema)
                except ValueError as error:
                    raise InputError(
                        f"{piece.file.name} does not fit the types of the other files: {error}."
                    ) from error
                yield Cells(table, partial(_where, piece.file, first_row))
                first_row += batch.num_rows

    def revised(self, revision: str) -> Self:
        return self


def _check_names(file: InputFile, names: Sequence[str]) -> None:
    if not names:
        raise InputError(f"{file.name} has no columns.\nCheck the export.")
    if len(set(names)) < len(names):
        name = Counter(names).most_common(1)[0][0]
        raise InputError(f"{file.name} has several columns called {name}.\nRename the others.")


def _row_groups(file: InputFile, footer: FileMetaData) -> Iterator[tuple[RowGroups, float]]:
    first_row = 0
    for index, group in enumerate(map(footer.row_group, range(footer.num_row_groups))):
        # Dictionary pages make the stored size an underestimate.
        size = max(group.total_byte_size, 8 * group.num_rows * group.num_columns)
        yield RowGroups(file, [index], first_row, size / max(1, group.num_rows)), size
        first_row += group.num_rows


def _shared_levels(files: Sequence[InputFile], name: str) -> pa.Array | None:
    """A column's dictionary, if every row group has the same. Otherwise it has no one order."""
    levels = None
    for file in files:
        with opened(file) as parquet:
            own = parquet.schema_arrow.names
            column = [own[place] for place in positions_of([name], own)]
            for group in range(parquet.num_row_groups):
                batches = parquet.iter_batches(1, [group], column, False)
                for batch in islice(batches, 1):
                    if levels is not None and not batch.column(0).dictionary.equals(levels):
                        return None
                    levels = batch.column(0).dictionary
    return levels


def _folder_values(file: InputFile) -> dict[str, str | None]:
    pairs = [part.split("=", 1) for part in Path(file.name).parts[:-1] if "=" in part[1:]]
    return {unquote(key): None if text in _NO_VALUE else unquote(text) for key, text in pairs}


def _where(file: InputFile, first_row: int, row: int) -> str:
    return f"{file.name}, row {first_row + row + 1:,}"


def footers(files: Sequence[InputFile]) -> list[tuple[pa.Schema, FileMetaData]]:
    def footer(file: InputFile) -> tuple[pa.Schema, FileMetaData]:
        with opened(file) as parquet:
            return parquet.schema_arrow, parquet.metadata

    return places.for_each(footer, files, files[0].path)


@contextmanager
def opened(file: InputFile) -> Iterator[ParquetFile]:
    try:
        with places.open_place(file.path) as stream:
            ahead = places.read_ahead(file.path)
            yield ParquetFile(
                stream,
                buffer_size=ahead,
                pre_buffer=False,
                page_checksum_verification=True,
                # Spark writes these. As nanoseconds, a year such as 9999 would wrap around.
                coerce_int96_timestamp_unit="us",
            )
    except (pa.ArrowInvalid, OSError) as error:
        file.check_unchanged()
        raise InputError(
            f"{file.name} is truncated, damaged or not Parquet: {error}\nCopy or export it again."
        ) from error
    file.check_unchanged()
