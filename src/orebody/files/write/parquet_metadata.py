"""Parquet's metadata, as far as needed to make one file of columns that were encoded apart.

PyArrow encodes a file on one thread, and cannot move what it has encoded to another place. The
metadata is Thrift in the compact protocol, where no struct states its length, so a number can be
replaced by a longer one. The field ids are those of parquet.thrift.
"""

from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

import pyarrow as pa

from orebody.files.result_files import MAGIC

Fields = Mapping[int, "Fields | None"]
"""The ids of a struct's offsets, each with None, and of the structs or lists that hold others."""

_COLUMN_METADATA: Fields = {9: None, 10: None, 11: None, 14: None}
_COLUMN_CHUNK: Fields = {2: None, 3: _COLUMN_METADATA}
_NONE: Fields = {}
_LENGTH_BYTES = 4

_TRUE, _FALSE, _BYTE, _I16, _I32, _I64, _DOUBLE, _BINARY, _LIST, _SET, _MAP, _STRUCT = range(1, 13)
_FIXED_BYTES = {_BYTE: 1, _DOUBLE: 8}


class ThriftValue(NamedTuple):
    kind: int
    data: bytes


def varint(number: int) -> bytes:
    data = bytearray()
    while number > 0x7F:
        data.append(number & 0x7F | 0x80)
        number >>= 7
    return bytes([*data, number])


def i64(number: int) -> ThriftValue:
    """Numbers are stored doubled, with their sign in the lowest bit."""
    return ThriftValue(_I64, varint(number << 1 ^ number >> 63))


def i32(number: int) -> ThriftValue:
    return ThriftValue(_I32, i64(number).data)


def binary(data: bytes) -> ThriftValue:
    return ThriftValue(_BINARY, varint(len(data)) + data)


def list_of(values: Sequence[ThriftValue]) -> ThriftValue:
    return _list(values[0].kind if values else _STRUCT, len(values), [x.data for x in values])


def _list(kind: int, count: int, pieces: Sequence[bytes]) -> ThriftValue:
    head = bytes([min(count, 15) << 4 | kind]) + varint(count) * (count >= 15)
    return ThriftValue(_LIST, b"".join([head, *pieces]))


def struct(fields: Mapping[int, ThriftValue]) -> ThriftValue:
    """The ids ascend, in steps of 15 at most."""
    steps = zip([0, *fields], fields.items(), strict=False)
    pieces = [bytes([id - last << 4 | kind]) + data for last, (id, (kind, data)) in steps]
    return ThriftValue(_STRUCT, b"".join([*pieces, b"\0"]))


class Columns(NamedTuple):
    """Neighbouring columns of one row group, encoded as if they began a file."""

    pages: Any
    chunks: bytes
    """Their ColumnChunk structs, end to end."""
    leaves: int
    """How many of those there are."""
    offsets: list[int]
    """Where the offsets into the file stand among them."""
    plain_bytes: int
    """The size of the pages if they were not compressed."""

    @staticmethod
    def of_chunk(pages: bytes, chunk: bytes, plain_bytes: int) -> "Columns":
        _pass_struct(chunk, 0, _COLUMN_CHUNK, offsets := list[int]())
        return Columns(pages, chunk, 1, offsets, plain_bytes)

    @staticmethod
    def of_file(file: pa.Buffer) -> "Columns":
        """The columns of a file that has one row group and no page index."""
        pages, footer = _split(file)
        # The list of row groups has a head of one byte, and so has its first field, the columns.
        leaves, start = _list_head(footer, _value_of(footer, 4) + 2)
        rest, end, offsets = footer[start:], 0, list[int]()
        for _ in range(leaves):
            end = _pass_struct(rest, end, _COLUMN_CHUNK, offsets)
        plain_bytes = _read_varint(rest, end + 1)[0] // 2  # The row group's next field.
        return Columns(pages, rest[:end], leaves, offsets, plain_bytes)

    def chunks_at(self, place: int) -> bytes:
        """Their structs, if their pages start at `place` in the file."""
        pieces, copied = [], 0
        for start in self.offsets:
            doubled, end = _read_varint(self.chunks, start)
            if doubled:  # Zero stands for no offset.
                pieces += [self.chunks[copied:start], i64(doubled // 2 + place - len(MAGIC)).data]
                copied = end
        return b"".join([*pieces, self.chunks[copied:]])


def row_group(parts: Sequence[Columns], rows: int, start: int) -> ThriftValue:
    """The struct for a row group whose columns' pages lie end to end from `start`."""
    chunks, place = [], start
    for part in parts:
        chunks.append(part.chunks_at(place))
        place += len(part.pages)
    columns = _list(_STRUCT, sum(part.leaves for part in parts), chunks)
    plain = i64(sum(part.plain_bytes for part in parts))
    return struct({1: columns, 2: plain, 3: i64(rows), 5: i64(start), 6: i64(place - start)})


def file_ending(empty_file: pa.Buffer, groups: Sequence[ThriftValue], rows: int) -> bytes:
    """All that follows the pages, in a file with the schema and settings of one with no rows."""
    footer = _split(empty_file)[1]
    start = _value_of(footer, 3)
    # There stand a zero of one byte, the head of the next field, and an empty list of one byte.
    between, rest = footer[start + 1 : start + 2], footer[start + 3 :]
    footer = b"".join([footer[:start], i64(rows).data, between, list_of(groups).data, rest])
    return footer + len(footer).to_bytes(_LENGTH_BYTES, "little") + MAGIC


def _split(file: pa.Buffer) -> tuple[pa.Buffer, bytes]:
    """A file's pages and its footer."""
    end = file.size - _LENGTH_BYTES - len(MAGIC)
    start = end - int.from_bytes(file[end : end + _LENGTH_BYTES], "little")
    return file[len(MAGIC) : start], file[start:end].to_pybytes()


def _value_of(footer: bytes, wanted: int) -> int:
    """Where the value of one of a footer's required fields starts. Their ids count up from 1."""
    at = 1
    for _ in range(1, wanted):
        at = _pass_value(footer, at, footer[at - 1] & 0xF, _NONE, []) + 1
    return at


def _list_head(data: bytes, at: int) -> tuple[int, int]:
    """A list's length, and where its values start."""
    count = data[at] >> 4
    return _read_varint(data, at + 1) if count == 15 else (count, at + 1)


def _pass_struct(data: bytes, at: int, fields: Fields, starts: list[int]) -> int:
    """Where the struct at `at` ends. The place of each offset in it is added to `starts`."""
    id = 0
    while head := data[at]:
        at, kind, id = at + 1, head & 0xF, id + (head >> 4)
        if head < 0x10:
            doubled, at = _read_varint(data, at)
            id = doubled // 2
        if _I16 <= kind <= _I64:
            if id in fields:
                starts.append(at)
            # Most fields are numbers, and a call for each would slow wide tables down.
            while data[at] & 0x80:
                at += 1
            at += 1
        elif kind > _FALSE:  # A boolean field is all in its head.
            at = _pass_value(data, at, kind, fields.get(id) or _NONE, starts)
    return at + 1


def _pass_value(data: bytes, at: int, kind: int, fields: Fields, starts: list[int]) -> int:
    if kind == _STRUCT:
        return _pass_struct(data, at, fields, starts)
    if kind == _LIST:
        kind = data[at] & 0xF
        count, at = _list_head(data, at)
        for _ in range(count):
            at = _pass_value(data, at, kind, fields, starts)
        return at
    if kind in (_BINARY, _I16, _I32, _I64):
        number, at = _read_varint(data, at)
        return at + number if kind == _BINARY else at
    return at + _FIXED_BYTES[kind]


def _read_varint(data: bytes, at: int) -> tuple[int, int]:
    number = shift = 0
    while data[at] & 0x80:
        number, shift, at = number | (data[at] & 0x7F) << shift, shift + 7, at + 1
    return number | data[at] << shift, at + 1
