"""The format of every file between submitter and volunteers: JSON and arrays, with a checksum.

    magic (7) | version (1) | body length (8) | SHA-256 of the body (32) | body
    body = header length (4) | header: JSON | each array's values

Everything is little-endian. Integers are stored in the narrowest type that holds them.
"""

import hashlib
import json
import math
import struct
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from orebody.errors import EngineError

MAGIC, VERSION = b"OREBODY", 1
_PREFIX = struct.Struct("<7sBQ32s")
_HEADER_LENGTH = struct.Struct("<I")
_MAX_HEADER_BYTES = 16 << 20
_NARROW_TYPES = ("u1", "i1", "u2", "i2", "u4", "i4")
_TYPES = {*_NARROW_TYPES, "u8", "i8", "f4", "f8", "b1"}


class UnitFileError(EngineError):
    """A unit's file is damaged or wrong. The message says how, as in "fails its checksum"."""


class Envelope(NamedTuple):
    fields: dict[str, Any]
    arrays: list[NDArray[Any]]


def is_numeric(array: NDArray[Any]) -> bool:
    return array.dtype.str[1:] in _TYPES


def encode(fields: Mapping[str, Any], arrays: Sequence[NDArray[Any]]) -> bytes:
    stored = [array.astype(f"<{_stored_type(array)}", copy=False) for array in arrays]
    layout = [
        [array.dtype.str[1:], narrow.dtype.str[1:], array.shape]
        for array, narrow in zip(arrays, stored, strict=True)
    ]
    header = json.dumps([fields, layout], sort_keys=True, separators=(",", ":")).encode()
    body = b"".join([_HEADER_LENGTH.pack(len(header)), header, *(a.tobytes() for a in stored)])
    return _PREFIX.pack(MAGIC, VERSION, len(body), hashlib.sha256(body).digest()) + body


def decode(data: bytes, most_bytes: float = math.inf) -> Envelope:
    """Read and check a file. `most_bytes` limits the memory that all its arrays may take."""
    body = _checked_body(data)
    with well_formed():
        (length,) = _HEADER_LENGTH.unpack_from(body)
        offset = _HEADER_LENGTH.size + length
        require(length <= _MAX_HEADER_BYTES)
        fields, layout = json.loads(bytes(body[_HEADER_LENGTH.size : offset]))
        arrays = []
        for kind, stored, shape in layout:
            require(kind in _TYPES and stored in _TYPES and np.can_cast(stored, kind))
            require(len(shape) <= 8 and all(is_count(side) for side in shape))
            values = np.frombuffer(body, f"<{stored}", math.prod(shape), offset)
            offset += values.nbytes
            most_bytes -= values.size * np.dtype(kind).itemsize
            if most_bytes < 0:
                raise UnitFileError("is larger than its limit")
            arrays.append(values.astype(kind).reshape(shape))
        require(offset == len(body) and isinstance(fields, dict))
        return Envelope(fields, arrays)


def _stored_type(array: NDArray[Any]) -> str:
    kind = array.dtype.str[1:]
    if array.dtype.kind not in "iu" or array.size == 0:
        return kind
    low, high = int(array.min()), int(array.max())
    for narrow in _NARROW_TYPES:
        limits = np.iinfo(narrow)
        if limits.min <= low and high <= limits.max and np.can_cast(narrow, kind):
            return narrow
    return kind


def _checked_body(data: bytes) -> memoryview:
    if not data:
        raise UnitFileError("is empty")
    if len(data) < _PREFIX.size or not data.startswith(MAGIC):
        raise UnitFileError("was not written by Orebody")
    _, version, length, checksum = _PREFIX.unpack_from(data)
    body = memoryview(data)[_PREFIX.size :]
    if version != VERSION:
        raise UnitFileError(f"has format {version}, not {VERSION}")
    if len(body) != length:
        raise UnitFileError(f"holds {len(body):,} bytes, not {length:,}")
    if hashlib.sha256(body).digest() != checksum:
        raise UnitFileError("fails its checksum")
    return body


def is_count(value: Any) -> bool:
    return type(value) is int and 0 <= value < 1 << 62


def require(condition: bool) -> None:
    if not condition:
        raise UnitFileError("is malformed")


@contextmanager
def well_formed() -> Iterator[None]:
    """Report an error in reading a header's fields as a malformed file.

    Anyone can compute a checksum, so a file that passes it may still hold any JSON.
    """
    try:
        yield
    except (
        ArithmeticError,
        AttributeError,
        LookupError,
        RecursionError,
        TypeError,
        ValueError,
        struct.error,
    ) as error:
        raise UnitFileError("is malformed") from error
