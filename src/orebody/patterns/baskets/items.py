"""What can be an item, and what makes two pieces of text the same one."""

import ast
import json
import re
from contextlib import suppress

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from orebody._support.arrays import is_text, normalized, text_bytes, texts, to_arrow
from orebody.errors import InputError
from orebody.files.read.separators import BRACKETS, NUMPY_NUMBERS

_PLAIN_INTEGER = r"^(0|-?[1-9][0-9]*)$"
WHOLE_NUMBER = r"^(0|-?[1-9][0-9]*)(\.0)?$"
_LIST_AFTER_LIST = re.compile(r"[)\]}][ ,]*[(\[{]")
_QUOTED = re.compile(r""""(?:[^"\\]++|\\.)*+"|'(?:[^'\\]++|\\.)*+'""", re.DOTALL)
_NO_ITEM = re.compile("None|nan|NaN|null|NULL|<NA>")
_ITEM = re.compile(
    # NumPy writes no commas.
    rf"""\s*+(?:u?({_QUOTED.pattern})|{_NO_ITEM.pattern})\s*+"""
    rf"""(?:,|\Z|(?<=\s)(?=["']|(?:{_NO_ITEM.pattern})\b))"""
    r"|((?:[^,({\[]++|\([^()]*+\)|\{[^{}]*+\}|\[[^][]*+\]|[^,])++),?",
    re.DOTALL,
)
"""An item in quotes, or a missing one, or else one that ends at a comma outside brackets."""
_BYTE_ORDER_MARK = "\ufeff"


def tidy(items: pa.Array) -> pa.Array:
    """Trim text items and put them in Unicode NFC. Other types stay as they are."""
    if not is_text(items.type):
        return items
    items = items.cast(pa.string())
    ends, letters = text_bytes(items)
    all_ascii = letters.max(initial=0) < 128
    if not all_ascii or (len(letters) and _has_blank_edges(ends, letters)):
        # Joining files end to end leaves their marks at the start of a line.
        items = pc.utf8_trim_whitespace(pc.utf8_ltrim(items, _BYTE_ORDER_MARK))
    return items if all_ascii else normalized(items)


def _has_blank_edges(ends: NDArray[np.int32], letters: NDArray[np.uint8]) -> bool:
    edges = (letters.take(places, mode="clip") for places in (ends[:-1], ends[1:] - 1))
    return any(edge.min() <= ord(" ") for edge in edges)


def plainly_spelled(items: pa.Array) -> pa.Array:
    """One spelling for text that only looks alike: no last full stop, and plain characters."""
    items = items.cast(pa.string())
    plain = normalized(items, "NFKC") if pc.string_is_ascii(items).false_count else items
    return pc.ascii_rtrim(plain, ".")


def items_within(cells: pa.StringArray, sep: str) -> pa.ListArray:
    """The items of cells that each hold a whole basket."""
    if sep != BRACKETS:
        return pc.split_pattern(cells, sep)
    lists = list(map(_listed, cells.to_pylist()))
    ends = to_arrow(np.cumsum([0, *map(len, lists)], dtype=np.int32))
    return pa.ListArray.from_arrays(ends, texts([item for items in lists for item in items]))


def _listed(cell: str) -> list[str]:
    """The items of a list as JSON, Python, R or NumPy writes it: `["a", 1]`, `{a,b}` or `[1 2]`.

    A missing item is empty.
    """
    cell = cell.strip().removeprefix("frozenset(").removeprefix("set(")
    closing = {"[": "]", "{": "}", "(": ")"}.get(cell[:1])
    if closing is None or closing not in cell:
        if cell in ("", ")"):
            return []
        raise InputError(f"Most baskets are lists in brackets, but one is {cell[:60]!r}.\nMend it.")
    inside = cell[1 : cell.rindex(closing)]
    if closing in inside and _LIST_AFTER_LIST.search(_QUOTED.sub("", inside)):
        raise InputError(f"A basket is one list, but {cell[:60]!r} holds several.\nMend it.")
    if "..." in inside and "," not in inside and "..." in _QUOTED.sub(" ", inside).split():
        raise InputError(
            f"The list {cell[:60]!r} was saved without the items in its middle.\n"
            "Turn the arrays into lists before you save them, or save Parquet."
        )
    if NUMPY_NUMBERS.fullmatch(cell):
        return ["" if item == "nan" else item for item in inside.split()]
    if '"' not in inside and "'" not in inside and not _NO_ITEM.search(inside):
        return inside.split(",") if inside.strip() else []
    if inside.startswith('"'):
        with suppress(ValueError, TypeError, RecursionError):
            items: list[str] = json.loads(f"[{inside}]")  # It is quicker.
            "".join(items).encode()  # Fails unless all are text.
            return items
    return [_unquoted(quoted) if quoted else bare for quoted, bare in _ITEM.findall(inside.strip())]


def _unquoted(item: str) -> str:
    for load in (json.loads, ast.literal_eval) if "\\" in item else ():
        with suppress(ValueError, SyntaxError):
            return str(load(item).encode().decode())  # Half a surrogate pair is not text.
    return item[1:-1]


def all_integers(items: pa.Array) -> bool:
    """Whether every item is text that a 64-bit integer spells in just that way."""
    if not is_text(items.type):
        return False
    if pc.match_substring_regex(items[:1], _PLAIN_INTEGER).false_count:
        return False  # The first item settles most files, without a scan.
    if len(items) and not items.null_count:
        ends, letters = text_bytes(items.cast(pa.string()))
        lengths = np.diff(ends)
        short = 0 < lengths.min() <= lengths.max() < 19
        if short and ord("0") <= letters.min() <= letters.max() <= ord("9"):
            return not ((letters[ends[:-1]] == ord("0")) & (lengths > 1)).any()
    if pc.match_substring_regex(items, _PLAIN_INTEGER).false_count:
        return False
    try:
        items.cast(pa.int64())
    except pa.ArrowInvalid:
        return False
    return True


def item_type(kind: pa.DataType) -> pa.DataType:
    """The type that items of this type are mined as."""
    if pa.types.is_dictionary(kind):
        return item_type(kind.value_type)
    if is_text(kind) or pa.types.is_null(kind):
        return pa.string()
    if pa.types.is_integer(kind):
        return pa.uint64() if kind == pa.uint64() else pa.int64()
    if pa.types.is_floating(kind):
        return pa.float64()
    if pa.types.is_decimal(kind):
        return kind if kind.bit_width >= 128 else pa.decimal128(kind.precision, kind.scale)
    if pa.types.is_boolean(kind) or (pa.types.is_temporal(kind) and not pa.types.is_interval(kind)):
        return kind
    raise InputError(
        f"Items of type {kind} cannot be mined.\nTurn each item into text or a number first."
    )
