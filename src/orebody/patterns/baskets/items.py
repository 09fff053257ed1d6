"""What makes two pieces of text the same item."""

import pyarrow as pa
import pyarrow.compute as pc

from orebody.files.arrays import is_text, text_bytes

_PLAIN_INTEGER = r"^(0|-?[1-9][0-9]*)$"
_BYTE_ORDER_MARK = "\ufeff"


def tidy(items: pa.Array, ignore_case: bool = False) -> pa.Array:
    """Trim text items and put them in Unicode NFC. Other types stay as they are."""
    if not is_text(items.type):
        return items
    # Joining files end to end leaves their marks at the start of a line.
    items = pc.utf8_trim_whitespace(pc.utf8_ltrim(items.cast(pa.string()), _BYTE_ORDER_MARK))
    items = pc.utf8_lower(items) if ignore_case else items
    all_ascii = text_bytes(items)[1].max(initial=0) < 128
    return items if all_ascii else pc.utf8_normalize(items, "NFC")


def all_integers(items: pa.Array) -> bool:
    """Whether every item is text that a 64-bit integer spells in just that way."""
    if not is_text(items.type):
        return False
    # The first item settles most files, without a scan.
    if any(
        pc.match_substring_regex(some, _PLAIN_INTEGER).false_count for some in (items[:1], items)
    ):
        return False
    try:
        items.cast(pa.int64())
    except pa.ArrowInvalid:
        return False
    return True
