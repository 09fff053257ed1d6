"""The engine that a call uses when its caller names none."""

from typing import Any

from orebody.engines.local import Local
from orebody.engines.protocol import Engine


def engine_for(data: Any, engine: Engine | None) -> Engine:
    """The caller's choice, or else the engine where `data` already lives."""
    return engine if engine is not None else Local()
