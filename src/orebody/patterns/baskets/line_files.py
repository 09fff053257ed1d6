"""Files with a basket a line: from the ends of the files to the plan for reading them whole."""

import re
from collections import Counter
from collections.abc import Sequence
from dataclasses import replace
from functools import partial
from itertools import chain, islice, takewhile
from typing import Any

import pyarrow as pa
import pyarrow.compute as pc

from orebody._support import progress
from orebody._support.arrays import is_text, texts
from orebody._support.wording import counted, shortened
from orebody.errors import AmbiguousError, InputError
from orebody.files.read.ends import HEAD_BYTES, Ends, ends_of, lines_of, lines_with, span_of
from orebody.files.read.grid import Row, excerpt, form_of
from orebody.files.read.inputs import InputFile
from orebody.files.read.lines import LineBlock
from orebody.files.read.margins import EDGE_ROWS, Body, counts_places
from orebody.files.read.read_options import ReadOptions
from orebody.files.read.separators import MARKS, SPACED_NUMBERS, hinted_separator
from orebody.patterns.baskets import evidence
from orebody.patterns.baskets.collection import Baskets
from orebody.patterns.baskets.dialect import Dialect, find_dialect, sheet_separator
from orebody.patterns.baskets.items import WHOLE_NUMBER, tidy
from orebody.patterns.baskets.other_layouts import LineGrid
from orebody.patterns.baskets.parsing import check_same_separator, parse_lines
from orebody.patterns.baskets.request import BasketRequest
from orebody.patterns.baskets.text import TextFiles, text_params

_MOST_FILES = 32
_ROWS, _CHARACTERS, _LONGEST_LINE = 500, 30_000, 20_000
_MOST_CELLS = 300
_BLANK = re.compile(r'[\s;,|"]*+')
_SKIPPED = re.compile(_BLANK.pattern + "|# .*")
_COMMENT = re.compile(r"#( |$)|@(CONVERTED_FROM_|ITEM=)")
_NAMED_ITEM = re.compile(r"@ITEM=(\d+)=(.+)")


class _File:
    """The lines at a file's two ends, and which of them are not baskets."""

    def __init__(self, ends: Ends, options: ReadOptions, share: int) -> None:
        """It keeps one in `share` of the rows that a lone file would."""
        self.ends, self.lines = ends, lines_of(ends.head)
        self.hint = hinted_separator(self.lines[0])
        self.start = int(bool(self.hint))
        """How many lines lie above the baskets."""
        for number, line in enumerate(self.lines if options.header is not False else ()):
            if _COMMENT.match(line):
                self.start = number + 1
            elif number >= self.start and not _BLANK.fullmatch(line):
                break
        size = max(1, len(ends.head.data) // len(self.lines))
        count = max(2 * EDGE_ROWS, min(_ROWS, _CHARACTERS // size) // share)
        self._head_end = self.start + count
        self._last_count = max(2 * EDGE_ROWS, 6 * EDGE_ROWS // share)
        self._last = ends.tail if ends.tail and ends.tail.data else ends.head
        self.whole = share == 1 and self._last is ends.head and len(self.lines) <= self._head_end
        self.header: Row | None = None
        self.title: list[Row] = []
        self.footer: list[Row] = []

    @property
    def above(self) -> Row | None:
        """The header, or else the last row of what may be a title."""
        return self.title[-1] if self.title else self.header

    def text(self) -> list[str]:
        """The first lines below the start that are not blank."""
        return list(filter(None, _kept(self.lines, self.start, self._head_end)))

    def cut(self, dialect: Dialect) -> None:
        self.top = _rows(dialect, self.lines, self.start, self._head_end)
        self.last_lines = self.lines if self._last is self.ends.head else lines_of(self._last)
        seen = self._head_end if self._last is self.ends.head else 0
        start = max(seen, len(self.last_lines) - self._last_count)
        self.bottom = _rows(dialect, self.last_lines, start, len(self.last_lines))

    def drop(self, rows: int) -> None:
        """Count so many more rows as lying above the baskets."""
        self.start = self.top[rows - 1].end_line if rows else self.start
        del self.top[:rows]

    def last_rows(self) -> list[Row]:
        """The rows from the end inwards, if the end has been seen."""
        if self.ends.tail is None:
            return []
        return (self.top + self.bottom if self._last is self.ends.head else self.bottom)[::-1]

    def span(self) -> tuple[int, int | None]:
        """Where the baskets start and end in the file."""
        end = span_of(self._last, self.footer[-1].first_line)[0] if self.footer else None
        return span_of(self.ends.head, self.start - 1)[1] if self.start else 0, end


def _kept(lines: Sequence[str], start: int, end: int) -> list[str]:
    """Lines outside the range, and blank ones, are emptied, so that rows keep their numbers."""
    some = ("" if _SKIPPED.fullmatch(x) else x[:_LONGEST_LINE] for x in lines[start:end])
    return [*[""] * start, *some]


def _rows(dialect: Dialect, lines: Sequence[str], start: int, end: int) -> list[Row]:
    rows = dialect.rows(_kept(lines, start, end))
    for row in rows:
        del row.cells[_MOST_CELLS:]
    return rows


def line_baskets(
    files: Sequence[InputFile], name: str, options: ReadOptions, request: BasketRequest
) -> Baskets:
    """Baskets from text files, which are refused unless their ends show a basket a line."""
    chosen = [*files[: -1 : 1 + len(files) // _MOST_FILES], files[-1]]
    sampled = _sampled(chosen, options)
    first = next((file for file in sampled if file.text()), sampled[0])
    if request.layout != "lines":
        _refuse_other_formats(name, first.text())
    dialect = _dialect(sampled, files, name, options, request)
    body = _find_margins(sampled, dialect, options)
    margins = any(file.start or file.title or file.footer for file in sampled)
    # A title's own punctuation may have hidden the dialect.
    if margins and (inner := _dialect(sampled, files, name, options, request)) != dialect:
        body = _find_margins(sampled := _sampled(chosen, options), dialect := inner, options)
        first = next((file for file in sampled if file.text()), sampled[0])

    rows = [row.cells for file in sampled for row in _baskets_of(file)]
    params = {"dialect": list(dialect), "several_files": len(files) > 1, **text_params(options)}
    if _are_whole_numbers(rows, dialect, options):
        params["whole_numbers"] = True
        rows = [[cell.removesuffix(".0") for cell in row] for row in rows]
    grid = LineGrid(first.ends, first.lines, rows, first.above, first.header is not None, dialect)
    params |= grid.settle(name, options, request, body, any(file.footer for file in sampled))

    spans = _spans(files, sampled, dialect, options)
    header = first.lines[first.header.first_line] if first.header else ""
    # Files that were joined end to end repeat their header.
    skipped = [re.escape(header)] if first.header and body.is_stranger(first.header) else []
    below = (line for file in sampled for line in file.lines[file.start :] + file.last_lines)
    if options.header is not False and any(line.startswith("# ") for line in below):
        skipped.append("# [^\\r\\n]*")
    unseen = any(file.ends.tail is None for file in sampled) and options.header is not False
    source = TextFiles(
        files,
        options.encoding,
        spans,
        "|".join(skipped).encode(),
        partial(_check_tail, first.ends, dialect, options) if unseen else None,
    )
    names = {x[1]: x[2] for x in map(_NAMED_ITEM.match, first.lines[: first.start]) if x}
    shared = {"numbers": texts(list(names)), "names": texts(list(names.values()))} if names else {}
    facts = [dialect.describe()]
    facts += [f"under the header {shortened(header)!r}"] * bool(header)
    facts += [f"from line {first.start + 1:,}"] * (first.start > bool(header))
    facts += [f"padded with {params.get('padding')}"] * ("padding" in params)
    return Baskets(source, parse_lines(params, shared), True, ", ".join(facts))


def _sampled(files: Sequence[InputFile], options: ReadOptions) -> list[_File]:
    size = max(1 << 12, HEAD_BYTES // len(files))
    ends = (ends_of(file, options.encoding, size, options.skip_bad_rows) for file in files)
    return [_File(some, options, len(files)) for some in ends]


def _baskets_of(file: _File) -> list[Row]:
    repeat = file.header.cells if file.header else None
    return [x for x in file.top[len(file.title) :] if x not in file.footer and x.cells != repeat]


def _refuse_other_formats(name: str, lines: Sequence[str]) -> None:
    evidence.refuse_results(name, re.split(r'["\t;,|]', lines[0]) if lines else [])
    if spmf := evidence.spmf_format(lines):
        raise InputError(
            f"{name} is in SPMF's {spmf}.{excerpt(lines)}\n"
            "Itemsets and rules are mined from baskets: save only each line's items."
        )


def _dialect(
    sampled: Sequence[_File],
    files: Sequence[InputFile],
    name: str,
    options: ReadOptions,
    request: BasketRequest,
) -> Dialect:
    ids, lines = request.layout == "id-lines", list[str]()
    for file in sampled:
        text = file.text()[len(file.title) or bool(options.header and not file.header) :]
        if file.above and file.above.filled > 1 and not options.header:
            lines.append(file.lines[file.above.first_line])
        lines += text[: len(text) - sum(row in file.top for row in file.footer)]
    # Excel's hint is about columns, and an id's items may share one.
    sep = options.sep or (None if ids else sampled[0].hint)
    if sep is None and files[0].format == "xlsx" and not ids:
        sep = sheet_separator(lines)
    joined = "\n".join(lines)
    numbers = any(map(SPACED_NUMBERS.fullmatch, map(str.strip, lines[:100])))
    if not (
        sep
        or numbers
        or any(mark in joined for mark in MARKS)
        or sampled[0].start
        or sampled[0].whole
    ):
        # The first lines may just happen to hold one item each.
        lines += islice(lines_with(MARKS, files, options.encoding), _ROWS)
    return find_dialect([line for line in lines if not _BLANK.fullmatch(line)], name, sep, ids)


def _find_margins(files: Sequence[_File], dialect: Dialect, options: ReadOptions) -> Body:
    """Drop what surely lies above each file's baskets, and mark what may be a title or footer."""
    for file in files:
        file.cut(dialect)
        if len(files) > 1 and dialect.guessed and not dialect.id_sep:
            check_same_separator(dialect, file.ends.file.name, file.text())
    ids = Counter(form_of(x.cells[0]) for file in files for x in file.top if dialect.id_sep)
    usual = {form for form, n in ids.items() if "0" in form and (n > 1 or " " not in form)}
    numbered = 2 * sum(ids[form] for form in usual) >= ids.total() > 0

    def judged(rows: Sequence[Row]) -> list[Row]:
        """Ids never recur, so the rows that have one of the usual form share a stand-in."""
        if not ids:
            return list(rows)
        marks = (["#"] * (numbered and form_of(row.cells[0]) in usual) for row in rows)
        return [
            x._replace(cells=x.cells[1:] + mark or x.cells)
            for x, mark in zip(rows, marks, strict=True)
        ]

    body = Body([judged(file.top) for file in files], [judged(file.bottom) for file in files])
    for file in files if options.header is not False else ():
        rows = judged(file.top)
        title = body.titles(rows, dialect.sep == " ")
        strays = body.strays(rows) - title
        labels = body.labels(rows[title:])
        if dialect.sep != " " and counts_places(file.top) and file.top[1].cells[0] != "0":
            strays = max(strays, 1)
        if numbered and not labels:
            unnumbered = list(
                takewhile(lambda x: form_of(x.cells[0]) not in usual, file.top[title:])
            )
            strays = max(strays, len(unnumbered[:EDGE_ROWS]))
            labels = len(unnumbered) * bool(unnumbered and unnumbered[-1].filled > 1)
        if header := min(len(rows) - title, labels or (max(1, strays) if options.header else 0)):
            file.header = file.top[title + header - 1]
        file.footer = file.last_rows()[: body.strays(judged(file.last_rows()))]
        file.drop(title + header)
        file.title = [] if header else file.top[: max(0, strays)]
    return body


def _spans(
    files: Sequence[InputFile], sampled: list[_File], dialect: Dialect, options: ReadOptions
) -> dict[str, tuple[int, int | None]]:
    """Where baskets start and end, in every file if any sampled one has a margin."""
    if any(file.start or file.title or file.footer for file in sampled):
        known = {file.ends.file.path for file in sampled}
        rest = [file for file in files if file.path not in known]
        for start in range(0, len(rest), _MOST_FILES):
            _find_margins(more := _sampled(rest[start:][:_MOST_FILES], options), dialect, options)
            sampled = sampled + more
    for file in sampled:
        if not options.skip_bad_rows:
            _refuse_strays(file, any(other.footer for other in sampled[:_MOST_FILES]), options)
    if strays := sum(len(file.title) + len(file.footer) for file in sampled):
        progress.warn(f"Skipped {counted(strays, 'bad line')} above or below the baskets.")
    for file in sampled:
        file.drop(len(file.title))
    return {file.ends.file.path: file.span() for file in sampled if file.start or file.footer}


def _refuse_strays(file: _File, footers: bool, options: ReadOptions) -> None:
    skip: dict[str, Any] = {"skip_bad_rows": True}
    if file.title:
        kind, end, lines = "a title or header", "starts", file.lines[file.title[0].first_line :]
        skip = skip if footers else {"header": True}
    elif file.footer:
        kind, end, lines = "a footer", "ends", file.last_lines[file.footer[-1].first_line :]
    else:
        return
    count = len(file.title or file.footer)
    keep = {} if file.start or options.header else {"If every line is a basket": {"header": False}}
    raise AmbiguousError(
        f"{file.ends.file.name} {end} with what looks like {kind}: {counted(count, 'line')} "
        f"unlike the others, and with no item in common.{excerpt(lines)}",
        {f"To leave {'them' if count > 1 else 'it'} out": skip, **keep},
    )


def _check_tail(
    first: Ends, dialect: Dialect, options: ReadOptions, file: InputFile, tail: LineBlock
) -> None:
    """Look for a footer once a packed file has been read to its end."""
    seen = _File(Ends(file, first.head, tail), options, 1)
    _find_margins([seen], dialect, options)
    seen.title = []
    _refuse_strays(seen, True, options)


def _are_whole_numbers(
    rows: Sequence[Sequence[str]], dialect: Dialect, options: ReadOptions
) -> bool:
    """Whether all items are, and some are spelled like `3.0`, as pandas does beside a gap."""
    items = set(chain.from_iterable(row[bool(dialect.id_sep) :] for row in rows))
    if "items" in options.types or ".0\n" not in "\n".join(items) + "\n":
        return False
    padding, _ = evidence.padding_of(rows) or ("", False)
    return all(map(re.compile(WHOLE_NUMBER).match, items - {"", padding, *options.missing}))


def with_spaces_in_items(baskets: Baskets, known: pa.Array) -> Baskets:
    """An item a line, if spaces were only guessed to separate and a line spells a known name."""
    source, coding = baskets.origin, baskets.coding
    if not (isinstance(source, TextFiles) and coding and coding.name == parse_lines.name):
        return baskets
    dialect = Dialect(*coding.params["dialect"])
    if not dialect.guessed or dialect.sep != " " or not is_text(known.type):
        return baskets
    lines = lines_of(ends_of(source.files[0], source.encoding).head)
    if dialect.id_sep:
        lines = [line.strip(" ").partition(dialect.id_sep)[2] for line in lines]
    spaced = tidy(texts([line for line in lines if " " in line.strip()]))
    if baskets.ignore_case:
        spaced, known = pc.utf8_lower(spaced), pc.utf8_lower(known)
    if not pc.is_in(spaced, known.cast(pa.string())).true_count:
        return baskets
    progress.warn(f"Taking each line of {source.files[0].name} as one item, spaces included.")
    params = {**coding.params, "dialect": list(dialect._replace(sep=","))}
    return replace(baskets, coding=coding._replace(params=params))
