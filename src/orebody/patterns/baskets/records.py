"""Baskets from files that have real lists: Parquet and JSON Lines."""

import json
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from typing import Any, NamedTuple

import pyarrow as pa
import pyarrow.parquet as pq

from orebody.engines.protocol import Partition
from orebody.engines.tasks import Context, task
from orebody.errors import InputError
from orebody.files.inputs import InputFile, fingerprint
from orebody.files.wording import listed
from orebody.patterns.baskets.coded import Coded, code_lists, item_type, key_columns, list_column
from orebody.patterns.baskets.python_lists import ListTables, arrow_lists
from orebody.patterns.baskets.text import TextBlock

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


def no_list_column(name: str, columns: Sequence[str]) -> InputError:
    return InputError(
        f"{name} has no list of items. Its columns are {listed(columns, 20)}.\n"
        "For order lines, one row per item bought, name the columns with --basket and --item.\n"
        "For a basket a row, use --layout one-hot or --layout categorical."
    )


def json_key(name: str, lines: Sequence[str], item: str | None) -> str | None:
    """The key of the list in each line's object, or None if the lines are bare lists."""
    records = [record for record in map(_load, lines[:100]) if isinstance(record, dict)]
    if not records:
        return None
    keys = dict.fromkeys(
        key for record in records for key, value in record.items() if isinstance(value, list)
    )
    named = [(key, pa.list_(pa.null())) for key in keys if not item or key.lower() == item.lower()]
    key = list_column(pa.schema(named))
    if key is None:
        raise no_list_column(name, list(records[0]))
    return key


def _load(line: str | bytes) -> Any:
    """Numbers stay as they were typed, like the items of any text file. Bad JSON gives False."""
    try:
        return _DECODER.decode(line if isinstance(line, str) else line.decode())
    except (ValueError, RecursionError):
        return False


_DECODER = json.JSONDecoder(parse_int=str, parse_float=str)


@task("reading baskets")
def parse_json_lines(part: Partition, context: Context) -> Iterator[pa.Table]:
    block, key = TextBlock.of(part.table), context.params["key"]
    baskets, skipped = [], 0
    for number, line in enumerate(block.data.to_pybytes().replace(b"\r", b"\n").split(b"\n")):
        if not line.strip():
            continue
        record = _load(line)
        basket = record.get(key) if key is not None and isinstance(record, dict) else record
        if basket is None or (
            isinstance(basket, list) and set(map(type, basket)) <= {str, type(None)}
        ):
            baskets.append(basket)
        elif context.params["skip_bad_rows"]:
            skipped += 1
        else:
            raise InputError(
                f"{block.place(number)}, is not JSON with a list of texts or numbers.\n"
                "Mend the line, or skip and count such lines with --skip-bad-rows."
            )
    lists = pa.Table.from_arrays([arrow_lists(baskets)], ["items"])
    for table in code_lists.function(part._replace(table=lists), context):
        yield Coded.of(table).counting(lines=skipped).table()
