"""The Parquet files that hold saved results: their settings, their checksum, and reading them.

Parquet's own checksums cover each page's data, but not its header or the file's footer. So a saved
result also has a seal: a mark and the CRC-32 of all its other bytes. The seal lies between the last
page and the footer, where other readers do not look. A tool that rewrites the file drops it.
"""

import functools
import json
import os
import zlib
from collections.abc import Mapping
from typing import Any, NamedTuple

import pyarrow as pa
import pyarrow.parquet as pq

from orebody.errors import InputError
from orebody.files.places import locate, open_place, unreadable

MAGIC = b"PAR1"
_KEY = b"orebody"
_VERSION = 1
_MARK = b"orebody crc32 "
_SEAL_BYTES = len(_MARK) + 4
_ENDING_BYTES = 8
"""The footer's length, and the magic again."""
_POLYNOMIAL = 0xEDB88320
_BLOCK_BYTES = 4 << 20


class SavedResult(NamedTuple):
    table: pa.Table
    metadata: dict[str, Any]


def footer_entries(metadata: Mapping[str, Any]) -> dict[bytes, str]:
    """A result's settings as Parquet's key-value metadata."""
    return {_KEY: json.dumps({"version": _VERSION, "metadata": metadata})} if metadata else {}


def joined_checksum(first: int, second: int, second_bytes: int) -> int:
    """The CRC-32 of two runs of bytes end to end, from that of each, so that threads can share it.

    >>> joined_checksum(zlib.crc32(b"ore"), zlib.crc32(b"body"), 4) == zlib.crc32(b"orebody")
    True
    """
    for bit in range(second_bytes.bit_length()):
        first = _product(_past_bytes(bit), first) if second_bytes >> bit & 1 else first
    return first ^ second


@functools.cache
def _past_bytes(bit: int) -> int:
    """The polynomial that moves a checksum past 2^bit bytes. Its highest bit stands for x^0."""
    return _product(_past_bytes(bit - 1), _past_bytes(bit - 1)) if bit else 1 << 31 - 8


def _product(a: int, b: int) -> int:
    """Of two polynomials, modulo CRC-32's own."""
    product = 0
    for bit in reversed(range(32)):
        product ^= b * (a >> bit & 1)
        b = b >> 1 ^ _POLYNOMIAL * (b & 1)
    return product


def seal(checksum: int) -> bytes:
    return _MARK + checksum.to_bytes(4, "little")


def read_saved(path: str | os.PathLike[str]) -> SavedResult | None:
    """The verified rows and settings of a saved result, or None for any other kind of file.

    Files from before checksums were written are read as they are.
    """
    path = locate(path)
    try:
        with open_place(path) as stream:
            if stream.read(len(MAGIC)) != MAGIC:
                return None
            _check_seal(stream)
            parquet = pq.ParquetFile(stream, pre_buffer=False, page_checksum_verification=True)
            if (entry := (parquet.schema_arrow.metadata or {}).get(_KEY)) is None:
                return None
            footer = json.loads(entry)
            if footer["version"] != _VERSION:
                raise InputError(f"{path} comes from a newer Orebody.\nUpgrade to read it.")
            metadata = dict(footer["metadata"])
            # Arrow 18 cannot read a dictionary from a file that has no rows.
            rows = parquet.read() if parquet.num_row_groups else parquet.schema_arrow.empty_table()
            return SavedResult(rows.replace_schema_metadata(), metadata)
    except InputError:
        raise
    except (pa.ArrowException, OSError, ValueError, KeyError, TypeError) as error:
        if isinstance(error, OSError) and error.errno:
            raise unreadable(path, error) from None
        raise InputError(
            f"{path} is damaged: {str(error).strip().rstrip('.')}.\nCopy it or save it again."
        ) from None


def _check_seal(stream: pa.NativeFile) -> None:
    size = stream.size()
    stream.seek(max(0, size - _ENDING_BYTES))
    place = size - _ENDING_BYTES - int.from_bytes(stream.read(4), "little") - _SEAL_BYTES
    stream.seek(max(0, place))
    found = stream.read(_SEAL_BYTES)
    if not found.startswith(_MARK):
        return
    checksum = 0
    for start, end in [(0, place), (place + _SEAL_BYTES, size)]:
        stream.seek(start)
        for at in range(start, end, _BLOCK_BYTES):
            checksum = zlib.crc32(stream.read(min(_BLOCK_BYTES, end - at)), checksum)
    if found != seal(checksum):
        raise ValueError("its checksum does not match its contents")
