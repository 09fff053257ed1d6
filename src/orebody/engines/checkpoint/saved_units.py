"""Files of finished work, which are either whole and meant for this unit, or treated as absent.

A file is a header with the format's version, then frames, then a SHA-256 of its identity and
all that came before. A frame is two lengths, a position as JSON, and an Arrow stream.
"""

import hashlib
import json
import os
import struct
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import NamedTuple

import pyarrow as pa

from orebody.engines import ipc
from orebody.engines.protocol import Partition

_HEADER = b"OREBODY UNIT 1\n"
_LENGTHS = struct.Struct("<IQ")
_CHECKSUM_BYTES = 32


class UnitFile(NamedTuple):
    path: Path

    def intact(self) -> bool:
        digest = self._digest()
        try:
            with self.path.open("rb") as file:
                left = os.fstat(file.fileno()).st_size - _CHECKSUM_BYTES
                while left > 0 and (block := file.read(min(left, 1 << 20))):
                    digest.update(block)
                    left -= len(block)
                return file.read() == digest.digest()
        except OSError:
            return False

    def read(self) -> Iterator[Partition]:
        """The partitions in a file that was found `intact`."""
        with pa.OSFile(os.fsencode(self.path)) as file:
            file.seek(len(_HEADER))
            while file.tell() < file.size() - _CHECKSUM_BYTES:
                position_bytes, table_bytes = _LENGTHS.unpack(file.read(_LENGTHS.size))
                position = tuple(json.loads(file.read(position_bytes)))
                yield Partition(position, ipc.decode(file.read_buffer(table_bytes)))

    def writer(self) -> "UnitWriter":
        return UnitWriter(self.path, self._digest())

    def write(self, parts: Iterable[Partition]) -> None:
        writer = self.writer()
        try:
            for part in parts:
                writer.add(part)
            writer.commit()
        finally:
            writer.close()

    def _digest(self) -> "hashlib._Hash":
        """The folder and name are part of the checksum, so a misplaced file is not believed."""
        return hashlib.sha256(f"{self.path.parent.name}/{self.path.name}".encode())


class UnitWriter:
    """Writes a file under another name until it is committed.

    Nothing is synced: a file that a power cut damaged fails its checksum, and is redone.
    """

    def __init__(self, path: Path, digest: "hashlib._Hash") -> None:
        self._path, self._digest = path, digest
        self._partial = path.with_name(f"{path.name}.{os.urandom(4).hex()}.partial")
        self._file = self._partial.open("wb")
        self._write(_HEADER)

    def add(self, part: Partition) -> None:
        position, table = json.dumps(part.position).encode(), ipc.encode(part.table)
        self._write(_LENGTHS.pack(len(position), table.size) + position)
        self._write(table)

    def commit(self) -> None:
        self._file.write(self._digest.digest())
        self._file.close()
        self._partial.replace(self._path)

    def close(self) -> None:
        """Discard the file, unless it was committed."""
        try:
            self._file.close()
        finally:
            self._partial.unlink(missing_ok=True)

    def _write(self, data: bytes | pa.Buffer) -> None:
        self._digest.update(data)
        self._file.write(data)
