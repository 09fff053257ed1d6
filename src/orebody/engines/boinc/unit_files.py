"""A work unit's three files: its stage's task, its partition, and the output that comes back.

The task and the partition are separate files, so that each is uploaded once however many units use
it. Both are compressed. The output is not: replicas must agree byte for byte, and two builds of
zlib may not.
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
from orebody.engines.boinc import envelope, flatten
from orebody.engines.boinc.envelope import UnitFileError, require
from orebody.engines.protocol import Partition, Task

EARLIER_RELEASES = ("0.1.0+6f7040a7", "0.2.0+22b1d68c")
"""The releases whose portable tasks give the same outputs as this one's. Theirs are reused."""
_FASTEST = 1
_MAX_INPUT_BYTES = 2 << 30
_MAX_MESSAGE_CHARACTERS = 2000
_REFUSALS = {
    refusal.__name__: refusal
    for refusal in (errors.EngineError, errors.InputError, errors.TooLargeError, errors.UsageError)
}


class TaskFile(NamedTuple):
    """What every unit of a stage is told."""

    task: Task
    output_bytes: int
    """The most that one unit's tables may hold: the submitter must fit them in memory."""


class UnitOutput(NamedTuple):
    """A unit's tables, or else the exception that the worker met."""

    tables: list[pa.Table]
    error: Exception | None = None


def digest(data: bytes) -> str:
    return hashlib.sha256(data).hexdigest()[:32]


def unit_id(task_digest: str, partition_digest: str) -> str:
    return digest(f"{task_digest}{partition_digest}".encode())


def encode_task(file: TaskFile, release: str | None = None) -> bytes:
    """The bytes that this release sends, or that an earlier `release` sent."""
    params, flat = dict(file.task.params), list[NDArray[Any]]()
    flatten.check_numbers(params)
    fields = {
        "release": release or code.release(),
        "task": file.task.name,
        "params": params,
        "shared": flatten.flatten_shared(dict(file.task.shared), flat),
        "output_bytes": file.output_bytes,
    }
    return zlib.compress(envelope.encode(fields, flat), _FASTEST)


def decode_task(data: bytes) -> TaskFile:
    """Refuses a task from other source code, where its numbers could mean something else."""
    fields, arrays = _decode_input(data)
    with envelope.well_formed():
        name = fields["task"]
        require(isinstance(name, str) and envelope.is_count(fields["output_bytes"]))
        if fields["release"] != (own := code.release()):
            raise errors.EngineError(
                f"The project's worker is Orebody {own}, and the submitter is "
                f"{fields['release']}.\nInstall a kit made by the submitter: orebody boinc kit DIR"
            )
        shared = flatten.rebuild_shared(fields["shared"], deque(arrays))
        return TaskFile(Task(name, dict(fields["params"]), shared), fields["output_bytes"])


def encode_partition(part: Partition) -> bytes:
    flat = list[NDArray[Any]]()
    table = flatten.flatten_table(part.table, flat)
    return zlib.compress(
        envelope.encode({"position": part.position, "table": table}, flat), _FASTEST
    )


def decode_partition(data: bytes) -> Partition:
    fields, arrays = _decode_input(data)
    with envelope.well_formed():
        require(all(envelope.is_count(index) for index in fields["position"]))
        table = flatten.rebuild_table(fields["table"], deque(arrays))
        return Partition(tuple(fields["position"]), table)


def _decode_input(data: bytes) -> envelope.Envelope:
    try:
        # Input that passes the limit is cut short there, and so is found to be damaged.
        return envelope.decode(zlib.decompressobj().decompress(data, _MAX_INPUT_BYTES))
    except (zlib.error, UnitFileError) as error:
        raise UnitFileError(f"A unit's input file is damaged ({error}).") from error


def encode_output(unit: str, tables: Iterable[pa.Table], output_bytes: int) -> bytes:
    flat, layouts, size = list[NDArray[Any]](), [], 0
    for table in tables:
        known = len(flat)
        layouts.append(flatten.flatten_table(table, flat))
        size += sum(array.nbytes for array in flat[known:])
        if size > output_bytes:
            raise errors.TooLargeError(
                f"One work unit's output passes {output_bytes:,} bytes.\n"
                "Raise the threshold, or cut the work finer with --partitions or --chunk-size."
            )
    return envelope.encode({"unit": unit, "tables": layouts}, flat)


def encode_error(unit: str, error: Exception) -> bytes:
    """An output that reports `error`. It omits the traceback, which differs between volunteers."""
    known = (name for name, refusal in _REFUSALS.items() if isinstance(error, refusal))
    kind = next(known, type(error).__name__)
    return envelope.encode({"unit": unit, "error": kind, "message": str(error)}, [])


def decode_output(unit: str, data: bytes, most_bytes: float = math.inf) -> UnitOutput:
    fields, arrays = envelope.decode(data, most_bytes)
    if fields.get("unit") != unit:
        raise UnitFileError("belongs to another unit")
    with envelope.well_formed():
        if "error" in fields:
            kind, message = _printable(fields["error"]), _printable(fields["message"])
            refusal = _REFUSALS.get(kind)
            return UnitOutput(
                [], refusal(message) if refusal else RuntimeError(f"{kind}: {message}")
            )
        flat = deque(arrays)
        tables = [flatten.rebuild_table(layout, flat) for layout in fields["tables"]]
        require(not flat)
        return UnitOutput(tables)


def _printable(text: str) -> str:
    """Shorten a volunteer's message and escape its control characters."""
    lines = text[:_MAX_MESSAGE_CHARACTERS].encode(errors="replace").decode().splitlines()
    return "\n".join(map(printable, lines))
