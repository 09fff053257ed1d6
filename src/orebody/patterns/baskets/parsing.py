"""From a block of lines to coded baskets. Everything but the scan works on distinct items only."""

import re
from collections.abc import Iterator

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from orebody._support.arrays import frozen, text_bytes, texts, to_arrow
from orebody.engines.protocol import Partition
from orebody.engines.tasks import Context, task
from orebody.errors import InputError
from orebody.files.kernels import tokens
from orebody.files.numbering import number_spans, shrunk, strings
from orebody.files.read.options import separator_name
from orebody.patterns.baskets.coded import Coded, nulled
from orebody.patterns.baskets.dialect import Dialect, unwrap
from orebody.patterns.baskets.items import tidy
from orebody.patterns.baskets.sampling import SEPARATORS, hide_quoted, is_spaced_numbers
from orebody.patterns.baskets.text import TextBlock

_LINE_END = re.compile(rb"[\r\n]")
_FAULTS = {
    tokens.OPEN_QUOTE: "opens a quote and does not close it",
    tokens.NO_ID: "does not start with an id and its separator",
}


@task("patterns.baskets.parsing:parse_lines", stage="reading baskets")
def parse_lines(part: Partition, context: Context) -> Iterator[pa.Table]:
    params, block = context.params, TextBlock.of(part.table)
    dialect = Dialect(*params["dialect"])
    coded = _scan(block, dialect, params["skip_bad_rows"], params["ids"])
    if dialect.guessed:
        _check_separator(block, dialect, coded.items, params["several_files"])
    items = tidy(_unquoted(coded.items))
    if not items.equals(coded.items):
        coded = coded.renamed(nulled(items, pc.is_in(items, texts([""]))))
        coded = coded if dialect.id_sep else coded.without_empty()
    if params["missing"]:
        coded = coded.tidied(params["missing"])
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
    text = frozen(np.frombuffer(data, np.uint8))
    # These are the most that the text could need. Pages that are never written cost nothing.
    most = len(text) // 2 + 2
    spans = np.empty(2 * most * bool(dialect.id_sep), np.int32)
    starts, lengths, ends = (np.empty(most, np.int32) for _ in range(3))
    found = tokens.Found(starts, lengths, ends, spans)
    ends[0] = at = baskets = skipped = 0
    syntax = _syntax(dialect)
    while True:
        status, at, baskets = tokens.scan(text, syntax, found, at, baskets)
        if status == tokens.DONE:
            break
        if skip_bad_rows and (end := _LINE_END.search(data, at)):
            skipped, at = skipped + 1, end.end()
        else:
            line = np.count_nonzero(syntax.kinds[text[:at]] == tokens.LINE_END)
            raise InputError(
                f"{block.place(int(line))}, {_FAULTS[status]}.\n"
                "Mend the line, or skip and count such lines with --skip-bad-rows."
            )
    codes, offsets = shrunk(starts, ends[baskets]), shrunk(ends, baskets + 1)
    coded = Coded(offsets, codes, number_spans(text, codes, lengths)).counting(lines=skipped)
    if ids and dialect.id_sep:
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
