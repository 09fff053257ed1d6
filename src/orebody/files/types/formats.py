"""The ways in which a column's text can be written, each of which gives it one type."""

import datetime
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass
from typing import Any, Protocol

import pyarrow as pa
import pyarrow.compute as pc

from orebody._support.arrays import texts
from orebody._support.wording import listed
from orebody.errors import UsageError, UserFunctionError
from orebody.files.types import dates, numbers
from orebody.files.types.arrow import TYPES, conformed, type_name
from orebody.files.types.strings import MISSING_MARKS, by_distinct, without


class ValueFormat(Protocol):
    @property
    def type(self) -> pa.DataType: ...

    def parse(self, values: pa.Array) -> pa.Array:
        """Raises `ValueError` unless every value is in this format, or missing."""


@dataclass(frozen=True)
class AsIs:
    """Text, or a column whose file has given it a type."""

    type: pa.DataType = pa.string()  # noqa: RUF009

    def parse(self, values: pa.Array) -> pa.Array:
        return values


@dataclass(frozen=True)
class Empty:
    type: pa.DataType = pa.null()  # noqa: RUF009

    def parse(self, values: pa.Array) -> pa.Array:
        if values.null_count < len(values):
            raise ValueError("a value")
        return pa.nulls(len(values))


@dataclass(frozen=True)
class Boolean:
    true: tuple[str, ...] = ("true",)
    false: tuple[str, ...] = ("false",)
    type: pa.DataType = pa.bool_()  # noqa: RUF009

    def parse(self, values: pa.Array) -> pa.Array:
        lower = pc.ascii_lower(values)
        true, false = (pc.is_in(lower, texts(words)) for words in (self.true, self.false))
        if true.true_count + false.true_count + values.null_count < len(values):
            raise ValueError("neither true nor false")
        return pc.if_else(values.is_valid(), true, pa.nulls(1, self.type)[0])


@dataclass(frozen=True)
class Number:
    type: pa.DataType
    decimal: str | None = None
    """With `group`, the marks of a style like 1.234,5. None is the style of programs."""
    group: str = ""

    def parse(self, values: pa.Array) -> pa.Array:
        if self.decimal is not None:
            values = numbers.unstyled(values, self.decimal, self.group)
        return numbers.integers(values) if self.type == pa.int64() else numbers.decimals(values)


@dataclass(frozen=True)
class DeclaredNumber:
    """The user has said that these are amounts, so 007 is 7, and so is 7.0."""

    type: pa.DataType
    decimal: str | None = None
    """Only a named decimal mark lets the other mark stand between thousands."""
    unit: str = ""

    def parse(self, values: pa.Array) -> pa.Array:
        if self.decimal != ",":
            with suppress(ValueError):
                return values.cast(self.type)
        group = {".": ", ", ",": ". ", None: " "}[self.decimal]
        plain = numbers.unstyled(
            numbers.without_unit(values, self.unit), self.decimal or ".", group
        )
        if self.type == pa.int64():
            plain = pc.replace_substring_regex(plain, r"\.0*$", "")
        return plain.cast(self.type)


@dataclass(frozen=True)
class Time:
    type: pa.DataType
    pattern: str | None = None
    """For `strptime`. None is ISO 8601."""

    def parse(self, values: pa.Array) -> pa.Array:
        times = values if self.pattern is None else dates.timestamps(values, self.pattern)
        return times.cast(self.type)


@dataclass(frozen=True)
class Ambiguous:
    """Text for as long as every value can be read in both ways."""

    one: ValueFormat
    other: ValueFormat
    type: pa.DataType = pa.string()  # noqa: RUF009

    def parse(self, values: pa.Array) -> pa.Array:
        self.one.parse(values)
        self.other.parse(values)
        return values


@dataclass(frozen=True)
class OrMissing:
    """Another format, among whose values some are marks such as NA."""

    inner: ValueFormat

    @property
    def type(self) -> pa.DataType:
        return self.inner.type

    def parse(self, values: pa.Array) -> pa.Array:
        return self.inner.parse(without(values, MISSING_MARKS))


def bare(format: ValueFormat) -> ValueFormat:
    return format.inner if isinstance(format, OrMissing) else format


@dataclass(frozen=True)
class OnlyMarks:
    """Text for as long as every value is a mark such as NA. A number would make them missing."""

    type: pa.DataType = pa.string()  # noqa: RUF009

    def parse(self, values: pa.Array) -> pa.Array:
        Empty().parse(without(values, MISSING_MARKS))
        return values


@dataclass(frozen=True)
class WholeId:
    """Ids that are all whole numbers, so that 3.0 is spelled 3."""

    number: ValueFormat
    type: pa.DataType = pa.string()  # noqa: RUF009

    def parse(self, values: pa.Array) -> pa.Array:
        return self.number.parse(values).cast(pa.int64()).cast(self.type)


@dataclass(frozen=True)
class Parsed:
    """Whatever the user's function makes of each value."""

    function: Callable[[Any], Any]
    column: str
    type: pa.DataType = pa.null()  # noqa: RUF009

    def parse(self, values: pa.Array) -> pa.Array:
        return conformed(self.results(values), self.type)

    def results(self, values: pa.Array) -> pa.Array:
        return by_distinct(self._call, values)

    def _call(self, values: list[Any]) -> pa.Array:
        results = []
        for value in values:
            try:
                results.append(self.function(value))
            except Exception as error:
                raise UserFunctionError(
                    f"The parser of column {self.column} failed on {value!r}: {error!r}"
                ) from error
        try:
            return pa.array(results)
        except (pa.ArrowException, OverflowError) as error:
            raise UserFunctionError(
                f"The parser of column {self.column} must return values of one type: {error}."
            ) from error


_ALIASES = {
    **dict.fromkeys(["int", "int64", "bigint"], "integer"),
    **dict.fromkeys(["float", "float64", "double", "decimal"], "number"),
    **dict.fromkeys(["str", "string", "varchar"], "text"),
    "bool": "boolean",
    "datetime": "timestamp",
}


def type_word(word: str) -> str:
    """The word that the manual uses for a type, given that of another tool."""
    word = word.strip().lower()
    return _ALIASES.get(word, word)


def declared_format(column: str, declared: Any) -> ValueFormat:
    """The format for a value of the `types` option."""
    if isinstance(declared, pa.DataType):
        declared = type_name(declared)
    elif declared in (int, float, str, bool, datetime.date, datetime.datetime):
        declared = declared.__name__
    if callable(declared):
        return Parsed(declared, column)
    word, _, detail = str(declared).partition(":")
    match type_word(word), detail:
        case "text", "":
            return AsIs()
        case "boolean", "":
            return Boolean(("true", "t", "yes", "y", "1"), ("false", "f", "no", "n", "0"))
        case (("integer" | "number") as kind, "" | "." | ","):
            return DeclaredNumber(pa.int64() if kind == "integer" else pa.float64(), detail or None)
        case "date", _ if not detail or "%" in detail:
            return Time(pa.date32(), detail or None)
        case "timestamp", _ if not detail or "%" in detail:
            return Time(pa.timestamp("us", "UTC" if "%z" in detail else None), detail or None)
    raise UsageError(
        f"Column {column} cannot have the type {declared!r}.\nThe types are {listed(list(TYPES))}. "
        "A format may follow, as in date:%d/%m/%Y, or number:, for decimal commas."
    )
