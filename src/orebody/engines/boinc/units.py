"""A work unit's three files: its stage's task, its partition, and the output that comes back.

Task and partition are apart so that each is uploaded once, however many units use it. Only
they are compressed: replicas must agree byte for byte, which two builds of zlib do not promise.
"""

import hashlib
import math
import zlib
from collections import deque
from collections.abc import Iterable
from typing import Any, NamedTuple

import pyarrow as pa
from numpy.typing import NDArray

from orebody import errors
from orebody._support.wording import printable
from orebody.engines import code
from orebody.engines.boinc import columns, frames
from orebody.engines.boinc.frames import FrameError, require
from orebody.engines.protocol import Partition, Task

EARLIER_RELEASES = ("0.1.0+6f7040a7", "0.2.0+22b1d68c")
"""Those whose portable tasks meant what today's do, so that their finished units still count."""
_FASTEST = 1
_MAX_INPUT_BYTES = 2 << 30
_MAX_MESSAGE_CHARACTERS = 2000
_REFUSALS = {
    refusal.__name__: refusal
    for refusal in (errors.EngineError, errors.InputError, errors.TooLargeError, errors.UsageError)
}


class Order(NamedTuple):
    """What every unit of a stage is told."""

    task: Task
    output_bytes: int
    """The most that one unit's tables may hold: the submitter must fit them in memory."""


class Output(NamedTuple):
    """A unit's tables, or else the exception that the worker met."""

    tables: list[pa.Table]
    error: Exception | None = None


def digest(data: bytes) -> str:
    return hashlib.sha256(data).hexdigest()[:32]


def unit_id(order_digest: str, partition_digest: str) -> str:
    return digest(f"{order_digest}{partition_digest}".encode())


def encode_order(order: Order, release: str | None = None) -> bytes:
    """As this release would send it, or else as that one did."""
    params, flat = dict(order.task.params), list[NDArray[Any]]()
    columns.check_numbers(params)
    fields = {
        "release": release or code.release(),
        "task": order.task.name,
        "params": params,
        "shared": columns.flatten_shared(dict(order.task.shared), flat),
        "output_bytes": order.output_bytes,
    }
    return zlib.compress(frames.encode(fields, flat), _FASTEST)


def decode_order(data: bytes) -> Order:
    fields, arrays = _decode_input(data)
    with frames.well_formed():
        name = fields["task"]
        require(isinstance(name, str) and frames.is_count(fields["output_bytes"]))
        if fields["release"] != (own := code.release()):
            raise errors.EngineError(
                f"The project's worker is Orebody {own}, and the submitter is "
                f"{fields['release']}.\nInstall a kit made by the submitter: orebody boinc kit DIR"
            )
        shared = columns.rebuild_shared(fields["shared"], deque(arrays))
        return Order(Task(name, dict(fields["params"]), shared), fields["output_bytes"])


def encode_partition(part: Partition) -> bytes:
    flat = list[NDArray[Any]]()
    table = columns.flatten_table(part.table, flat)
    return zlib.compress(frames.encode({"position": part.position, "table": table}, flat), _FASTEST)


def decode_partition(data: bytes) -> Partition:
    fields, arrays = _decode_input(data)
    with frames.well_formed():
        require(all(frames.is_count(index) for index in fields["position"]))
        table = columns.rebuild_table(fields["table"], deque(arrays))
        return Partition(tuple(fields["position"]), table)


def _decode_input(data: bytes) -> frames.Frame:
    try:
        # Input that passes the limit is cut short there, which its frame shows.
        return frames.decode(zlib.decompressobj().decompress(data, _MAX_INPUT_BYTES))
    except (zlib.error, FrameError) as error:
        raise FrameError(f"A unit's input file is damaged ({error}).") from error


def encode_output(unit: str, tables: Iterable[pa.Table], output_bytes: int) -> bytes:
    flat, layouts, size = list[NDArray[Any]](), [], 0
    for table in tables:
        known = len(flat)
        layouts.append(columns.flatten_table(table, flat))
        size += sum(array.nbytes for array in flat[known:])
        if size > output_bytes:
            raise errors.TooLargeError(
                f"One work unit's output passes {output_bytes:,} bytes.\n"
                "Raise the threshold, or cut the work finer with --partitions or --chunk-size."
            )
    return frames.encode({"unit": unit, "tables": layouts}, flat)


def encode_error(unit: str, error: Exception) -> bytes:
    """Without a traceback, whose paths would make two volunteers disagree."""
    known = (name for name, refusal in _REFUSALS.items() if isinstance(error, refusal))
    kind = next(known, type(error).__name__)
    return frames.encode({"unit": unit, "error": kind, "message": str(error)}, [])


def decode_output(unit: str, data: bytes, most_bytes: float = math.inf) -> Output:
    fields, arrays = frames.decode(data, most_bytes)
    if fields.get("unit") != unit:
        raise FrameError("belongs to another unit")
    with frames.well_formed():
        if "error" in fields:
            kind, message = _printable(fields["error"]), _printable(fields["message"])
            refusal = _REFUSALS.get(kind)
            return Output([], refusal(message) if refusal else RuntimeError(f"{kind}: {message}"))
        flat = deque(arrays)
        tables = [columns.rebuild_table(layout, flat) for layout in fields["tables"]]
        require(not flat)
        return Output(tables)


def _printable(text: str) -> str:
    """A stranger's words must not flood or drive a terminal."""
    lines = text[:_MAX_MESSAGE_CHARACTERS].encode(errors="replace").decode().splitlines()
    return "\n".join(map(printable, lines))
