"""A random sample that depends only on its seed and on the rows' order."""

import hashlib
import struct
from dataclasses import dataclass

from orebody.tables.relation import Key, Relation
from orebody.tables.run import QueryRun, Step
from orebody.tables.steps.row_steps import limited, numbered

_DRAWS = 1 << 32
_MULTIPLIER = 0x45D9F3B
"""Mixes 32 bits well, and keeps each product within the 63 that both engines allow."""


@dataclass(frozen=True)
class Sample:
    """Each row draws a hash of its number, since the engines' own generators differ."""

    source: Step
    count: int | None
    fraction: float | None
    seed: int

    def bind(self, run: QueryRun) -> Relation:
        rows = numbered(run, self.source.bind(run))
        [number] = rows.order
        whole = f"CAST({number.id} AS BIGINT)"
        rows = rows.layered({(draw := run.new_id()): f"{whole} & {_DRAWS - 1}"})
        high = run.form("shift_right", whole, 32)
        for key in struct.unpack_from("<4I", hashlib.sha256(str(self.seed).encode()).digest()):
            folded = run.form("xor", draw, run.form("shift_right", draw, 16))
            mixed = f"({folded} * {_MULTIPLIER} + {key} + {high}) & {_DRAWS - 1}"
            rows = rows.layered({(draw := run.new_id()): mixed})
        if self.count is None:
            return rows.layered(tail=f"{{0}} WHERE {draw} < {round((self.fraction or 0) * _DRAWS)}")
        drawn = limited(rows._replace(order=[Key(draw), number]), self.count)
        return drawn._replace(order=[number])
