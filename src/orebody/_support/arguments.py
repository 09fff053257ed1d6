"""Checks that public functions share."""

from numbers import Integral

from orebody.errors import UsageError


def whole_number(value: object, label: str, least: int = 1) -> int:
    if isinstance(value, bool) or not isinstance(value, Integral) or int(value) < least:
        raise UsageError(f"{label} must be a whole number of at least {least}, not {value!r}.")
    return int(value)
