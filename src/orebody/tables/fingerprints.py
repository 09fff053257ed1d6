"""Text that changes when a plan or its input does, so that a checkpoint can tell."""

import dataclasses
import hashlib
from collections.abc import Sequence
from functools import partial
from types import CodeType, FunctionType
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa

from orebody.engines.protocol import Split
from orebody.engines.sources import TableSource
from orebody.errors import UsageError
from orebody.files.read.dataset import Dataset
from orebody.files.read.inputs import fingerprint


class PlanSource(NamedTuple):
    """Identifies a table to `Engine.job`. Its rows come from `Table.partitions`."""

    plan: object

    def splits(self, partition_bytes: int, partitions: int | None) -> Sequence[Split]:
        raise UsageError("A table is loaded through its partitions method.")

    def fingerprint(self) -> str:
        return hashlib.sha256(identity(self.plan).encode(errors="backslashreplace")).hexdigest()


def identity(thing: Any, seen: tuple[int, ...] = ()) -> str:
    """A function counts as its code and the values that it refers to."""
    if id(thing) in seen:
        return "..."
    inner = partial(identity, seen=(*seen, id(thing)))
    match thing:
        case Dataset():
            return f"{fingerprint(thing.files)} {inner(thing.options)}"
        case pa.Table():
            return TableSource(thing).fingerprint()
        case np.ndarray():
            return hashlib.sha256(thing.tobytes()).hexdigest()
        case FunctionType():
            cells = [cell.cell_contents for cell in thing.__closure__ or ()]
            used = [thing.__globals__.get(name) for name in thing.__code__.co_names]
            return inner([thing.__code__, thing.__defaults__, cells, used])
        case CodeType():
            return inner([thing.co_code, thing.co_names, thing.co_consts])
        case partial():
            return inner([thing.func, thing.args, thing.keywords])
        case _ if hasattr(thing, "fingerprint") and not isinstance(thing, type):
            return str(thing.fingerprint())
        case dict():
            return inner(list(thing.items()))
        case list() | tuple():
            return f"[{', '.join(map(inner, thing))}]"
        case _ if dataclasses.is_dataclass(thing) and not isinstance(thing, type):
            fields = [getattr(thing, f.name) for f in dataclasses.fields(thing) if f.repr]
            return type(thing).__name__ + inner(fields)
    return repr(thing)
