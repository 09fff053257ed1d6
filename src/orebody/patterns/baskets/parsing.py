"""From a block of lines to coded baskets. Everything but the scan works on distinct items only."""

import re
from collections.abc import Iterator
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from orebody.engines.protocol import Partition
from orebody.engines.tasks import Context, task
from orebody.errors import InputError
from orebody.files.arrays import text_bytes, texts, to_arrow
from orebody.patterns.baskets.coded import Coded, nulled
from orebody.patterns.baskets.dialect import Dialect, separator_name, unwrap
from orebody.patterns.baskets.items import tidy
from orebody.patterns.baskets.kernels import tokens
from orebody.patterns.baskets.sampling import SEPARATORS, hide_quoted, is_spaced_numbers
from orebody.patterns.baskets.text import TextBlock

_FIRST_SLOTS = 1 << 17
_LINE_END = re.compile(rb"[\r\n]")
_FAULTS = {
    tokens.OPEN_QUOTE: "opens a quote and does not close it",
    tokens.NO_ID: "does not start with an id and its separator",
}


@task("reading baskets")
def parse_lines(part: Partition, context: Context) -> Iterator[pa.Table]:
    params, block = context.params, TextBlock.of(part.table)
    dialect = Dialect(*params["dialect"])
    coded = _scan(block, dialect, params["skip_bad_rows"], params["ids"])
    if dialect.guessed:
        _check_separator(block, dialect, coded.items, params["several_files"])
    items = tidy(_unquoted(coded.items), params["ignore_case"])
    if not items.equals(coded.items):
        coded = coded.renamed(nulled(items, pc.is_in(items, texts([""]))))
        coded = coded if dialect.id_sep else coded.without_empty()
    if params["missing"]:
        coded = coded.tidied(params["ignore_case"], params["missing"])
    yield coded.table()


def _syntax(dialect: Dialect) -> tokens.Syntax:
    kinds = np.full(256, tokens.ORDINARY, np.uint8)
    kinds[ord('"')] = tokens.QUOTE
    kinds[list(b" \t\x1a")] = tokens.BLANK
    if dialect.guessed and dialect.sep == " ":
        kinds[list(b",;")] = tokens.BLANK  # A spreadsheet's empty rows.
    if dialect.id_sep:
        kinds[ord(dialect.id_sep)] = tokens.ORDINARY
    kinds[list(b" \t" if dialect.sep == " " else dialect.sep.encode())] = tokens.SEPARATOR
    kinds[list(b"\r\n")] = tokens.LINE_END
    return tokens.Syntax(kinds, ord(dialect.sep), ord(dialect.id_sep or "\0"))


def _scan(block: TextBlock, dialect: Dialect, skip_bad_rows: bool, ids: bool) -> Coded:
    data = unwrap(block.data.to_pybytes()) if dialect.wrapped else block.data
    text = np.frombuffer(data, np.uint8)
    text.flags.writeable = False
    # These are the most that the text could need. Pages that are never written cost nothing.
    most = len(text) // 2 + 2
    spans = np.empty(2 * most * bool(dialect.id_sep), np.int32)
    found = tokens.Found(np.empty(most, np.int32), np.empty(most, np.int32), spans)
    found.ends[0] = 0
    names = _names(np.empty(len(text), np.uint8), min(_FIRST_SLOTS, 4 << len(text).bit_length()))
    syntax, cursor, skipped = _syntax(dialect), tokens.Cursor(), 0
    while True:
        status, at, baskets, count = tokens.scan(text, syntax, names, found, cursor)
        if status == tokens.DONE:
            break
        if status == tokens.NAMES_FULL:
            names, cursor = _grown(names), tokens.Cursor(at, baskets, count, placed=0)
        elif skip_bad_rows and (end := _LINE_END.search(data, at)):
            skipped, cursor = skipped + 1, tokens.Cursor(end.end(), baskets, count, placed=count)
        else:
            line = np.count_nonzero(syntax.kinds[text[:at]] == tokens.LINE_END)
            raise InputError(
                f"{block.place(int(line))}, {_FAULTS[status]}.\n"
                "Mend the line, or skip and count such lines with --skip-bad-rows."
            )
    items = _strings(names.ends[: count + 1].copy(), _shrunk(names.letters, names.ends[count]))
    codes, offsets = _shrunk(found.codes, found.ends[baskets]), _shrunk(found.ends, baskets + 1)
    coded = Coded(offsets, codes, items).counting(lines=skipped)
    if ids and dialect.id_sep:
        # The spans cut the text into ids and what lies between them.
        pieces = _strings(np.append(spans[: 2 * baskets], np.int32(len(text))), text)
        coded = coded._replace(ids=tidy(_unquoted(pieces.take(to_arrow(2 * np.arange(baskets))))))
    return coded


def _names(letters: tokens.Bytes, slots: int) -> tokens.Names:
    room = slots // 4 if slots <= _FIRST_SLOTS else slots // 2
    ends, keys = np.zeros(room + 1, np.int32), np.empty(room, np.int64)
    return tokens.Names(letters, ends, keys, np.zeros(slots, np.int32))


def _grown(names: tokens.Names) -> tokens.Names:
    larger = _names(names.letters, 2 * len(names.slots))
    larger.ends[: len(names.ends)], larger.keys[: len(names.keys)] = names.ends, names.keys
    return larger


def _shrunk(array: NDArray[Any], size: int) -> NDArray[Any]:
    array.resize(size, refcheck=False)
    return array


def _strings(ends: tokens.Ints, letters: tokens.Bytes) -> pa.StringArray:
    return pa.StringArray.from_buffers(len(ends) - 1, pa.py_buffer(ends), pa.py_buffer(letters))


def _unquoted(items: pa.StringArray) -> pa.StringArray:
    """Only a name that is quoted from end to end loses its quotes: `12" pizza` keeps its own."""
    if ord('"') not in text_bytes(items)[1]:
        return items
    trimmed = tidy(items)
    inner = pc.replace_substring(pc.utf8_slice_codeunits(trimmed, 1, -1), '""', '"')
    return pc.if_else(pc.match_substring_regex(trimmed, '^"([^"]|"")*"$'), inner, trimmed)


def _check_separator(block: TextBlock, dialect: Dialect, items: pa.Array, several: bool) -> None:
    """The separator was chosen from the first lines, and later lines or files may belie it."""
    if dialect.sep == " ":
        if np.isin(text_bytes(items)[1], list(b",;|"), kind="table").any():
            odd = items.filter(pc.match_substring_regex(items, '^([^"].*)?[,;|]'))
            if len(odd):
                raise _other_separator(dialect, f"a later line has {odd[0].as_py()[:60]!r}")
    elif several and not dialect.id_sep:
        for piece in block.pieces:
            head = block.data[piece.start : min(piece.end, piece.start + 4096)].to_pybytes()
            if dialect.sep.encode() not in head:
                lines = [
                    hide_quoted(line).strip() for line in head.decode(errors="ignore").splitlines()
                ]
                unlike = [
                    line for line in lines if is_spaced_numbers(line) or set(SEPARATORS) & set(line)
                ]
                if unlike and 5 * len(unlike) >= len(lines):
                    raise _other_separator(dialect, f"{piece.file.name} has {unlike[0][:60]!r}")


def _other_separator(dialect: Dialect, evidence: str) -> InputError:
    return InputError(
        f"The first lines separate their items with {separator_name(dialect.sep)}, "
        f"but {evidence}.\nUse one separator throughout, and name it with --sep."
    )
