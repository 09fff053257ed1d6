"""Keys: digests of everything that decides a collection's content.

Finished units are filed under their collection's key, so a resumed job that asks for the same
collection finds them, and no other job does. A collection whose key is None is not journaled.
"""

import hashlib
import json
from collections.abc import Iterable, Sequence
from typing import Any

import numpy as np
import pyarrow as pa

from orebody.engines import code, ipc
from orebody.engines.protocol import Partition, Task
from orebody.engines.tasks import SharedState, definition


def derived_key(parent: str | None, *step: Any) -> str | None:
    """The key of what `step`, given as JSON, makes of the collection `parent`."""
    if parent is None:
        return None
    return hashlib.sha256(json.dumps([parent, step], sort_keys=True).encode()).hexdigest()[:24]


def stage_key(key: str | None, chain: Sequence[Task]) -> str | None:
    """Where a collection's units are filed. Another version may cut the input elsewhere, so it
    shares only those of a `lasting` task."""
    last = definition(chain[-1].name)
    if not last.kept:
        return None
    return key if last.lasting else derived_key(key, code.release())


def task_key(parent: str | None, task: Task) -> str | None:
    """None for a task that takes more than data: a function could change without a trace."""
    if parent is None:
        return None
    shared = {
        name: _content_digest(value)
        for name, value in task.shared.items()
        if not isinstance(value, SharedState) or value.made_from is not None
    }
    if None in shared.values():
        return None
    key = derived_key(parent, task.name, dict(task.params), shared)
    registered = definition(task.name)
    if registered.built_in or registered.lasting:
        return key
    return derived_key(key, code.function_digest(registered.function))


def partition_digest(part: Partition) -> str:
    return f"{part.position}{_content_digest(part.table)}"


def content_key(digests: Iterable[str]) -> str | None:
    """The key of partitions that came of a query or a user's function, once they are known.

    Such steps run again on resuming, but the work that follows them need not.
    """
    return derived_key("content", *digests)


def _content_digest(value: Any) -> str | None:
    if isinstance(value, SharedState) and value.made_from is not None:
        return getattr(value.made_from, "key", None)
    if isinstance(value, np.ndarray) and not value.dtype.hasobject:
        digest = hashlib.sha256(np.ascontiguousarray(value).reshape(-1).view(np.uint8).data)
        return f"{value.dtype}{value.shape}{digest.hexdigest()}"
    if isinstance(value, pa.Array | pa.ChunkedArray):
        value = pa.Table.from_arrays([value], names=["values"])
    if isinstance(value, pa.Table):
        return hashlib.sha256(ipc.encode(value)).hexdigest()
    return None
