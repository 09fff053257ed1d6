"""Reading a remote file in few requests: small reads share the blocks that were last fetched."""

import io
import threading
from collections import OrderedDict
from collections.abc import Callable, Hashable

_BLOCK_BYTES = 128 << 10
_KEPT_BYTES = 16 << 20


class _RecentBlocks:
    def __init__(self) -> None:
        self._blocks: OrderedDict[Hashable, bytes] = OrderedDict()
        self._bytes = 0
        self._lock = threading.Lock()

    def get(self, name: Hashable) -> bytes | None:
        with self._lock:
            if name in self._blocks:
                self._blocks.move_to_end(name)
            return self._blocks.get(name)

    def put(self, name: Hashable, block: bytes) -> None:
        with self._lock:
            self._bytes += len(block) - len(self._blocks.pop(name, b""))
            self._blocks[name] = block
            while self._bytes > _KEPT_BYTES:
                self._bytes -= len(self._blocks.popitem(last=False)[1])


_recent = _RecentBlocks()


class RangeReader(io.RawIOBase):
    """A file of `size` bytes, which `fetch(start, end)` gets. `identity` changes if they do."""

    def __init__(self, identity: Hashable, size: int, fetch: Callable[[int, int], bytes]) -> None:
        self._identity, self._size, self._fetch, self._at = identity, size, fetch, 0

    def readable(self) -> bool:
        return True

    def seekable(self) -> bool:
        return True

    def seek(self, offset: int, whence: int = io.SEEK_SET) -> int:
        self._at = max(0, offset + (0, self._at, self._size)[whence])
        return self._at

    def read(self, size: int = -1) -> bytes:
        """This makes at most one request."""
        start, end = self._at, self._size if size < 0 else min(self._size, self._at + size)
        if start >= end:
            return b""
        numbers = range(start // _BLOCK_BYTES, (end - 1) // _BLOCK_BYTES + 1)
        blocks = {number: _recent.get((self._identity, number)) for number in numbers}
        if absent := [number for number in numbers if blocks[number] is None]:
            first, last = absent[0], absent[-1]
            data = self._fetch(first * _BLOCK_BYTES, min(self._size, (last + 1) * _BLOCK_BYTES))
            for number, at in enumerate(range(0, len(data), _BLOCK_BYTES), first):
                blocks[number] = block = data[at : at + _BLOCK_BYTES]
                if number in (numbers[0], numbers[-1]):  # The others have been read whole.
                    _recent.put((self._identity, number), block)
        skipped, self._at = numbers[0] * _BLOCK_BYTES, end
        return b"".join(filter(None, blocks.values()))[start - skipped : end - skipped]
