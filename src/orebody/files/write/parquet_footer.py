"""Moves a Parquet file's row groups to another place, by changing the offsets in its footer.

PyArrow encodes a file on one thread, and can merge footers but not move what they point to. A
footer is a Thrift struct in the compact protocol, where no struct states its length, so a number
can be replaced by a longer one. The field ids are those of parquet.thrift.
"""

from collections.abc import Mapping

Fields = Mapping[int, "Fields | None"]
"""The ids of a struct's offsets, each with None, and of the structs or lists that hold others."""

_COLUMN_METADATA: Fields = {9: None, 10: None, 11: None, 14: None}
_COLUMN_CHUNK: Fields = {2: None, 3: _COLUMN_METADATA}
_ROW_GROUP: Fields = {1: _COLUMN_CHUNK, 5: None}
_FILE_METADATA: Fields = {4: _ROW_GROUP}
_NONE: Fields = {}

_TRUE, _FALSE, _BYTE, _I16, _I32, _I64, _DOUBLE, _BINARY, _LIST, _SET, _MAP, _STRUCT = range(1, 13)
_FIXED_BYTES = {_BYTE: 1, _DOUBLE: 8}


def shifted(footer: bytes, distance: int) -> bytes:
    """The footer of row groups that start `distance` bytes later. It has no page index."""
    starts: list[int] = []
    _pass_struct(footer, 0, _FILE_METADATA, starts)
    pieces, copied = [], 0
    for start in starts:
        doubled, end = _read_varint(footer, start)
        # Zero stands for no offset. Signed numbers are stored doubled.
        if doubled:
            pieces += [footer[copied:start], _varint(doubled + 2 * distance)]
            copied = end
    return b"".join([*pieces, footer[copied:]])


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
        count, kind = divmod(data[at], 16)
        count, at = _read_varint(data, at + 1) if count == 15 else (count, at + 1)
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


def _varint(number: int) -> bytes:
    data = bytearray()
    while number > 0x7F:
        data.append(number & 0x7F | 0x80)
        number >>= 7
    return bytes([*data, number])
