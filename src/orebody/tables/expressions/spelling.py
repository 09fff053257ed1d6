"""Names and values as text that an expression reads back exactly."""

import math
import re

import numpy as np
import pyarrow as pa
from sqlglot import exp

from orebody.errors import UsageError
from orebody.tables.expressions.syntax import parse


def name_text(name: str) -> str:
    """A column's name, in quotes only if it needs them.

    >>> name_text("age"), name_text("case"), name_text('size (")')
    ('age', '"case"', '"size ("")"')
    """
    if re.fullmatch(r"[^\W\d]\w*", name):
        try:
            column = parse(f"{name} = 1").this
            if isinstance(column, exp.Column) and column.name == name:
                return name
        except UsageError:
            pass
    return '"' + name.replace('"', '""') + '"'


def value_text(value: pa.Scalar) -> str:
    """Text, a truth value, a number other than NaN, a date, or a time in whole microseconds.

    >>> value_text(pa.scalar("it's")), value_text(pa.scalar(0.1, pa.float32()))
    ("'it''s'", '0.1')
    """
    if pa.types.is_timestamp(value.type):
        value = value.cast(pa.timestamp("us", value.type.tz))
    plain = value.as_py()
    if isinstance(plain, float):
        if math.isinf(plain):
            return "1e999" if plain > 0 else "-1e999"
        return str(np.float32(plain) if value.type == pa.float32() else plain)
    if isinstance(plain, int):
        return str(plain).lower()
    return "'" + str(plain).replace("'", "''") + "'"
