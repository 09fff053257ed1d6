"""What may be compared by size, and by which of its readings."""

from collections.abc import Sequence

import pyarrow as pa

from orebody._support.wording import listed
from orebody.files.types.lookalikes import LookalikeError
from orebody.tables.expressions.values import Value, from_text
from orebody.tables.run import QueryRun, TypeMismatchError
from orebody.tables.sql_types import RANK


def unambiguous(value: Value, user: str) -> None:
    """Refuse text that stands for numbers or dates, but does not show which."""
    if value.column and (lookalike := value.column.lookalike) and lookalike.kind == "ambiguous":
        raise LookalikeError(f"{user} cannot use {value}.\n{lookalike.reason}")


def ordered(run: QueryRun, values: Sequence[Value], user: str) -> list[Value]:
    """Values to be compared by size. Text that stands for dates or numbers would sort wrongly."""
    for value in values:
        if pa.types.is_nested(value.type):
            raise TypeMismatchError(f"{user} cannot order {value}.")
        unambiguous(value, user)
        if value.column and (lookalike := value.column.lookalike) and lookalike.kind == "untidy":
            raise LookalikeError(
                f"{user} would order {value.column.name} as text.\n{lookalike.reason}"
            )
    return [(v.column and from_text(run, v, "number")) or v for v in values]


def sort_key(run: QueryRun, value: Value, user: str) -> str:
    """SQL that orders as the value does. An ordered categorical follows its ranks."""
    if value.column and value.categories:
        return f"{value.column.id}.{RANK}"
    return ordered(run, [value], user)[0].sql


def ranks(values: Sequence[Value], user: str) -> list[Value] | None:
    """The values' places among an ordered categorical's categories, if one of them needs that."""
    first = next(
        (value for value in values if value.categories and not value.categories.ascend), None
    )
    if first is None or first.categories is None:
        return None
    places = []
    for value in values:
        if value.column and first.categories.same_as(value.categories):
            places.append(f"{value.column.id}.{RANK}")
        elif value.literal in (names := first.categories.values.to_pylist()):
            places.append(f"{names.index(value.literal):d}")
        else:
            raise TypeMismatchError(
                f"{user} cannot place {value} in the order of {first}.\n"
                f"That is {listed([str(name) for name in names])}. To compare the values "
                f"themselves, cast the column to {first.kind}."
            )
    return [Value(place, pa.int64()) for place in places]
