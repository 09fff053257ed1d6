"""Reads JSON Lines: one object a line, whose keys are the columns, or one list a line."""

import json
import re
from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import partial
from itertools import chain, islice
from typing import Any, NamedTuple, Self

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.json

from orebody._support.arrays import one_chunk, texts, to_arrow
from orebody.errors import InputError
from orebody.files.read.inputs import InputFile
from orebody.files.read.lines import LineBlock, LineRange, line_number, line_splits
from orebody.files.read.read_options import ReadOptions
from orebody.files.read.reader import MAX_COLUMNS, SAMPLE_BYTES, Cells, FirstRows
from orebody.files.types.arrow import common_type, conformed_table, mapped
from orebody.files.types.strings import without

_KEY = re.compile(rb'"([^"\\]*+)"\s*+:')
_BARE_LIST = re.compile(rb"^[ \t]*(\[[^\r\n]*)", re.MULTILINE)
_AS_SPELLED = json.JSONDecoder(parse_int=str, parse_float=str)
_AS_TYPED = json.JSONDecoder()
_MAX_NEW_KEYS = 5000
_MAX_DEPTH = 60
"""Arrow cannot store a schema that is much deeper."""
_as_json = json.JSONEncoder(ensure_ascii=False).encode


@dataclass(frozen=True)
class JsonLines:
    files: tuple[InputFile, ...]
    options: ReadOptions
    schema: pa.Schema

    @classmethod
    def open(cls, files: Sequence[InputFile], options: ReadOptions) -> Self:
        reader = cls(tuple(files), options, pa.schema([]))
        _check_keys(LineRange(files[0], options.encoding))
        for file in files:
            for cells in reader.read([LineRange(file, options.encoding)], [], SAMPLE_BYTES):
                if cells.revision:
                    return reader.revised(cells.revision)
                if cells.bad_rows:
                    raise InputError(f"{cells.first_fault()}.\nSave it with one object a line.")
        raise InputError(f"{files[0].name} is empty.\nCheck the export.")

    def describe(self) -> str:
        return "JSON Lines"

    def sample(self) -> FirstRows:
        pieces = [LineRange(file, self.options.encoding) for file in self.files]
        blocks = self.read(pieces, self.schema.names, SAMPLE_BYTES)
        return FirstRows(
            next(cells.table for cells in blocks if cells.table.num_rows), complete=False
        )

    def pieces(self, target_bytes: int, partitions: int | None) -> list[list[LineRange]]:
        return line_splits(self.files, target_bytes, partitions, self.options.encoding)

    def revised(self, revision: str) -> Self:
        learned = pa.ipc.read_schema(pa.py_buffer(bytes.fromhex(revision)))
        return replace(self, schema=_merged(self.schema, learned))

    def read(
        self, pieces: Sequence[LineRange], names: Sequence[str], block_bytes: int
    ) -> Iterator[Cells]:
        wanted = pa.schema(map(self.schema.field, names))
        for piece, block in ((p, block) for p in pieces for block in p.blocks(block_bytes)):
            table, bad_lines = self._parse(block.data)
            where = partial(_where, piece, block, set(bad_lines))
            fault = partial(_fault, piece, block, bad_lines)
            merged = _merged(self.schema, table.schema)
            if merged.equals(self.schema):
                try:
                    yield Cells(_fitted(table, wanted), where, len(bad_lines), fault)
                    continue
                except pa.ArrowInvalid:
                    # An integer that no float can hold, in a column that has floats elsewhere.
                    merged = pa.schema(
                        (n, pa.string()) for n in table.column_names if _huge(table[n], pa.int64())
                    )
            revision = merged.serialize().to_pybytes().hex()
            yield Cells(pa.Table.from_batches([], wanted), where, len(bad_lines), fault, revision)

    def _parse(self, data: bytes) -> tuple[pa.Table, list[int]]:
        missing = self.options.missing
        if data.lstrip().startswith(b"[") and self.schema.names in ([], ["items"]):
            data = _BARE_LIST.sub(rb'{"items":\1}', data)
        try:
            table = _with_arrow(data, self.schema)
        except pa.ArrowException:
            return _with_python(data, ("", *missing) if missing else ())
        for index, field in enumerate(table.schema if missing else []):
            if field.type == pa.string():
                values = without(one_chunk(table.column(index)), missing)
                table = table.set_column(
                    index,
                    field.name,
                    values if values.null_count < len(values) else pa.nulls(len(values)),
                )
        return table, []


class JsonLists(NamedTuple):
    lists: pa.Array
    ids: pa.Array | None
    """One for each list that is not null."""
    bad_lines: list[int]


def read_lists(data: bytes | pa.Buffer, key: str | None, id_keys: Sequence[str] = ()) -> JsonLists:
    """Each line's list of integers or texts, bare or under `key`. Numbers keep their spelling."""
    if not id_keys:
        objects = data
        if key is None:
            objects = b'{"":%s}' % b'}\n{"":'.join(filter(None, bytes(data).splitlines()))
        for kind in (pa.int64(), pa.string()):
            with suppress(pa.ArrowInvalid):
                table = _parsed(objects, pa.schema({key or "": pa.list_(kind)}), "ignore")
                return JsonLists(one_chunk(table.column(0)), None, [])
    lists, ids, bad_lines = [], [], []
    for index, line in enumerate(bytes(data).splitlines()):
        if not line.strip():
            continue
        record = load_as_spelled(line.decode())
        fields = record if isinstance(record, dict) else {}
        found = fields.get(key) if key is not None and record is fields else record
        if found is None or (isinstance(found, list) and {*map(type, found)} <= {str, type(None)}):
            lists.append(found)
            if id_keys and found is not None:
                ids.append(",".join(str(fields.get(one) or "") for one in id_keys))
        else:
            bad_lines.append(index)
    return JsonLists(_text_lists(lists), texts(ids) if id_keys else None, bad_lines)


def load_as_spelled(line: str) -> Any:
    """A line's value, with its numbers as text. Bad JSON gives False."""
    return _loaded(_AS_SPELLED, line)


def _loaded(decoder: json.JSONDecoder, line: str) -> Any:
    try:
        value = decoder.decode(line)
        if "\\ud" in line or "\\uD" in line:
            _as_json(value).encode()  # Half a surrogate pair is not text.
    except (ValueError, RecursionError):
        return False
    return value


def _text_lists(lists: Sequence[list[str | None] | None]) -> pa.Array:
    """Built by hand, since `pa.array` would import pandas."""
    flat = [value for values in lists for value in values or ()]
    present = to_arrow(np.array([value is not None for value in flat], bool))
    values = pc.if_else(
        present, texts([value or "" for value in flat]), pa.nulls(1, pa.string())[0]
    )
    ends = np.cumsum([0, *(len(values or ()) for values in lists)], dtype=np.int32)
    absent = to_arrow(np.array([values is None for values in lists], bool))
    return pa.ListArray.from_arrays(to_arrow(ends), values, mask=absent)


def _parsed(data: bytes | pa.Buffer, schema: pa.Schema, other_keys: str = "infer") -> pa.Table:
    return pyarrow.json.read_json(
        pa.py_buffer(data),
        pyarrow.json.ReadOptions(use_threads=False, block_size=len(data) + 1),
        pyarrow.json.ParseOptions(schema or None, unexpected_field_behavior=other_keys),
    )


def _check_keys(source: LineRange) -> None:
    """Keys that are data, like ids, would make a column for each row, and never be read."""
    for block in islice(source.blocks(SAMPLE_BYTES), 1):
        first_line = block.data.lstrip().partition(b"\n")[0]
        most = min(MAX_COLUMNS, len(set(_KEY.findall(first_line))) + _MAX_NEW_KEYS)
        if len(set(_KEY.findall(block.data))) > most:
            raise InputError(
                f"{source.file.name} has over {most:,} different keys, and each would be a column."
                '\nIf they are data, save them as values, as in {"item": "milk", "count": 2}.'
            )


def _check_depth(schema: pa.Schema) -> None:
    kinds = schema.types
    for _ in range(_MAX_DEPTH + 1):
        kinds = [kind.field(index).type for kind in kinds for index in range(kind.num_fields)]
    if kinds:
        raise InputError(f"JSON values may nest at most {_MAX_DEPTH} deep.\nFlatten them.")


def _with_arrow(data: bytes, known: pa.Schema) -> pa.Table:
    """The quick way, which fails on whatever it cannot read exactly."""
    try:
        table = _parsed(data, known)
    except pa.ArrowInvalid:  # A column may have outgrown its known type.
        table = _parsed(data, pa.schema([]))
    _check_depth(table.schema)
    if (plain := pa.schema(mapped(pa.struct(table.schema), _time_as_text))) != table.schema:
        table = _parsed(data, plain)
    table.validate()  # Arrow 18 loses the leading nulls of a list whose type it must infer.
    if any(_huge(column, pa.float64()) for column in table.columns):
        raise pa.ArrowInvalid("an integer may have been rounded")
    return table


def _time_as_text(kind: pa.DataType) -> pa.DataType:
    """Arrow's guess at a timestamp drops its zone, and takes a date for one."""
    return pa.string() if pa.types.is_timestamp(kind) else kind


def _huge(column: pa.ChunkedArray, kind: pa.DataType) -> bool:
    """Whether a number of this type, at any depth, is too large for a float to hold exactly."""
    if pa.types.is_struct(column.type):
        return any(_huge(field, kind) for field in column.flatten())
    if pa.types.is_list(column.type):
        return _huge(pc.list_flatten(column), kind)
    ends = pc.min_max(column).as_py().values() if column.type == kind else []
    return any(abs(end or 0) >= 2**53 for end in ends)


def _with_python(data: bytes, missing: Sequence[str]) -> tuple[pa.Table, list[int]]:
    """The rows, and the lines that are not objects. A column of mixed values becomes text."""
    rows, bad_lines = [], []
    for index, line in enumerate(data.splitlines()):
        row = _loaded(_AS_TYPED, line.decode().removeprefix("\ufeff")) if line.strip() else ...
        if isinstance(row, dict):
            rows.append({key: None if value in missing else value for key, value in row.items()})
        elif row is not ...:
            bad_lines.append(index)
    names = dict.fromkeys(name for row in rows for name in row)
    table = pa.table({name: _column([row.get(name) for row in rows]) for name in names})
    _check_depth(table.schema)
    return table, bad_lines


def _column(values: list[Any]) -> pa.Array:
    if not _is_mixed(values):
        with suppress(pa.ArrowException, OverflowError):
            return pa.array(values)
    return pa.array([v if v is None or isinstance(v, str) else _as_json(v) for v in values])


def _is_mixed(column: list[Any]) -> bool:
    """Whether kinds of value meet, at any depth. Arrow would take `true` beside 1.5 for 1.0."""
    pending = [column]
    while pending:
        values = [value for value in pending.pop() if value is not None]
        if len(kinds := {*map(type, values)}) > 1 and kinds != {int, float}:
            return True
        if list in kinds:
            pending.append([*chain.from_iterable(values)])
        elif dict in kinds:
            pending += ([value.get(key) for value in values] for key in set().union(*values))
    return False


def _merged(known: pa.Schema, found: pa.Schema) -> pa.Schema:
    types = dict(zip(known.names, known.types, strict=True))
    for field in found:
        common = common_type(types.get(field.name, field.type), field.type)
        types[field.name] = pa.string() if common is None else common
    return pa.schema(types.items())


def _fitted(table: pa.Table, wanted: pa.Schema) -> pa.Table:
    for field in wanted:
        index = table.schema.get_field_index(field.name)
        if index >= 0 and field.type == pa.string() != table.schema.types[index]:
            values = [v if v is None else _as_json(v) for v in table.column(index).to_pylist()]
            table = table.set_column(index, field.name, pa.array(values, pa.string()))
    return conformed_table(table, wanted)


def _line(piece: LineRange, block: LineBlock, index: int) -> str:
    first = line_number(piece.file, block.offset, piece.encoding)
    return f"{piece.file.name}, line {first + index:,}"


def _where(piece: LineRange, block: LineBlock, bad_lines: set[int], row: int) -> str:
    lines = enumerate(block.data.splitlines())
    return _line(piece, block, [i for i, line in lines if line.strip() and i not in bad_lines][row])


def _fault(piece: LineRange, block: LineBlock, bad_lines: list[int]) -> str:
    return f"{_line(piece, block, bad_lines[0])}, is not one JSON object"
