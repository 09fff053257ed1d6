"""From a block of lines to coded baskets. Everything but the scan works on distinct items only."""

import re
from collections.abc import Iterator, Mapping, Sequence
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from orebody._support.arrays import frozen, text_bytes, texts, to_arrow
from orebody.engines.protocol import Partition
from orebody.engines.tasks import Context, task
from orebody.errors import AmbiguousError, InputError
from orebody.files.kernels import tokens
from orebody.files.numbering import number_spans, shrunk, strings
from orebody.files.read.quotes import delimiter
from orebody.files.read.read_options import separator_name
from orebody.files.read.separators import without_quoted
from orebody.patterns.baskets.coded import Coded, nulled
from orebody.patterns.baskets.dialect import Dialect, holds_list
from orebody.patterns.baskets.items import WHOLE_NUMBER, tidy
from orebody.patterns.baskets.text import TextBlock, blanked

_LINE_END = re.compile(rb"[\r\n]")
_FAULTS = {
    tokens.OPEN_QUOTE: "opens a quote and does not close it",
    tokens.NO_ID: "does not start with an id and its separator",
}


@task("patterns.baskets.parsing:parse_lines", stage="reading baskets", light=True)
def parse_lines(part: Partition, context: Context) -> Iterator[pa.Table]:
    params, block = context.params, TextBlock.of(part.table)
    dialect = Dialect(*params["dialect"])
    coded = _scan(block, dialect, params)
    # Searching the few distinct items for a label is far quicker than searching the text.
    labels = re.findall(r"\w+", block.header)[-1:]
    if labels and labels[0].encode() in text_bytes(coded.items)[1].tobytes():
        text = blanked(block.data.to_pybytes(), re.escape(block.header).encode())
        coded = _scan(block._replace(data=pa.py_buffer(text)), dialect, params)
    if dialect.guessed:
        _check_separator(block, dialect, coded.items, params["several_files"])
    items = tidy(_unquoted(coded.items))
    if dialect.sep != delimiter(dialect.sep):
        items = pc.replace_substring(items, delimiter(dialect.sep), dialect.sep)
    pad = params.get("padding", "")
    blank = texts(["", pad, "0.0" * (pad == "0")])
    if not items.equals(coded.items) or "padding" in params:
        coded = coded.renamed(nulled(items, pc.is_in(items, blank)))
        coded = coded if dialect.id_sep else coded.without_empty()
    if params["missing"]:
        coded = coded.tidied(params["missing"])
    if params.get("whole_numbers"):
        coded = coded.renamed(_as_whole_numbers(coded.items))
    if context.shared:  # SPMF's names for its numbers.
        names = context.shared["names"].take(pc.index_in(coded.items, context.shared["numbers"]))
        coded = coded.renamed(pc.coalesce(tidy(names), coded.items))
    yield coded.table()


def _as_whole_numbers(items: pa.StringArray) -> pa.StringArray:
    others = items.filter(pc.invert(pc.match_substring_regex(items, WHOLE_NUMBER)))
    if len(others):
        raise AmbiguousError(
            "The first items are whole numbers, some spelled like 3.0, "
            f"but a later one is {others[0].as_py()[:60]!r}.",
            {"To keep each item as it is spelled": {"types": {"items": "text"}}},
            "ob.read_baskets",
        )
    return pc.replace_substring(items, ".0", "")


def _plain(data: pa.Buffer, dialect: Dialect, wanted: Sequence[bool]) -> pa.Buffer | bytes:
    """The text with one byte between its items, and only the `wanted` cells of each line."""
    if dialect.is_standard and not wanted and dialect.sep == delimiter(dialect.sep):
        return data
    sep = delimiter(dialect.sep).encode()
    text = dialect.standard(data.to_pybytes()).replace(dialect.sep.encode(), sep)
    if all(wanted):
        return text
    ends = [delimiter(dialect.id_sep or dialect.sep).encode(), *[sep] * (len(wanted) - 1)]
    pattern = rb"(?<![^\r\n])"
    for keep, end in zip(wanted, ends, strict=True):
        gap = rb"[ \t]" if end == b" " else re.escape(end)
        cell = rb' *(?:"(?:[^"\r\n]|"")*")?(?:(?!%b)[^\r\n])*+%b?' % (gap, gap)
        pattern += b"(%b)" % cell if keep else cell
    pattern += b"" if wanted[-1] else rb"[^\r\n]*"
    return re.sub(pattern, lambda found: b"".join(found.groups()), text)


def _syntax(dialect: Dialect) -> tokens.Syntax:
    sep, id_sep = delimiter(dialect.sep), delimiter(dialect.id_sep or "\0")
    kinds = np.full(256, tokens.ORDINARY, np.uint8)
    kinds[ord('"')] = tokens.QUOTE
    kinds[list(b" \t\x1a")] = tokens.BLANK
    if dialect.guessed and dialect.sep == " ":
        kinds[list(b",;")] = tokens.BLANK  # A spreadsheet's empty rows.
    if dialect.id_sep:
        kinds[ord(id_sep)] = tokens.ORDINARY
    kinds[list(b" \t" if sep == " " else sep.encode())] = tokens.SEPARATOR
    kinds[list(b"\r\n")] = tokens.LINE_END
    return tokens.Syntax(kinds, ord(sep), ord(id_sep))


def _scan(block: TextBlock, dialect: Dialect, params: Mapping[str, Any]) -> Coded:
    data = _plain(block.data, dialect, params.get("columns", ()))
    text = frozen(np.frombuffer(data, np.uint8))
    # These are the most that the text could need. Pages that are never written cost nothing.
    most = len(text) // 2 + 2
    spans = np.empty(2 * most * bool(dialect.id_sep), np.int32)
    starts, lengths, ends = (np.empty(most, np.int32) for _ in range(3))
    found = tokens.Tokens(starts, lengths, ends, spans)
    ends[0] = at = baskets = skipped = 0
    syntax = _syntax(dialect)
    while True:
        status, at, baskets = tokens.scan(text, syntax, found, at, baskets)
        if status == tokens.DONE:
            break
        if params["skip_bad_rows"] and (end := _LINE_END.search(data, at)):
            skipped, at = skipped + 1, end.end()
        else:
            # Rewriting the text moves its bytes, but keeps its line ends.
            line = np.count_nonzero(syntax.kinds[text[:at]] == tokens.LINE_END)
            original = syntax.kinds[np.frombuffer(block.data, np.uint8)] == tokens.LINE_END
            start = int(np.flatnonzero(original)[line - 1]) + 1 if line else 0
            raise InputError(
                f"{block.place(start)}, {_FAULTS[status]}.\n"
                "Mend the line, or skip and count such lines with --skip-bad-rows."
            )
    codes, offsets = shrunk(starts, ends[baskets]), shrunk(ends, baskets + 1)
    coded = Coded(offsets, codes, number_spans(text, codes, lengths)).counting(lines=skipped)
    if params["ids"] and dialect.id_sep:
        # The spans cut the text into ids and what lies between them.
        pieces = strings(np.append(spans[: 2 * baskets], np.int32(len(text))), text)
        coded = coded._replace(ids=tidy(_unquoted(pieces.take(to_arrow(2 * np.arange(baskets))))))
    return coded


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
        letters = text_bytes(items)[1].tobytes()
        if any(mark in letters for mark in b",;|"):
            odd = items.filter(pc.match_substring_regex(items, '^([^"].*)?[,;|]'))
            if len(odd):
                raise _other_separator(dialect, f"a later line has {odd[0].as_py()[:60]!r}")
    elif several and not dialect.id_sep:
        for piece in block.pieces:
            head = block.data[piece.start : min(piece.end, piece.start + 4096)].to_pybytes()
            if dialect.sep.encode() not in head:
                lines = head.decode(errors="ignore").splitlines()
                check_same_separator(dialect, piece.file.name, lines)


def check_same_separator(dialect: Dialect, name: str, lines: Sequence[str]) -> None:
    """Refuse one file among several if it never uses their separator, but often another."""
    if dialect.sep == " " or any(dialect.sep in line for line in lines):
        return
    unlike = [line.strip() for line in map(without_quoted, lines) if holds_list(line.strip())]
    if unlike and 5 * len(unlike) >= len(lines):
        raise _other_separator(dialect, f"{name} has {unlike[0][:60]!r}")


def _other_separator(dialect: Dialect, evidence: str) -> InputError:
    return InputError(
        f"The first lines separate their items with {separator_name(dialect.sep)}, "
        f"but {evidence}.\nUse one separator throughout, and name it with --sep."
    )
