"""The two ends of files with a basket a line: their dialect, and the lines that are no baskets."""

import re
from collections import Counter
from collections.abc import Sequence
from itertools import islice, takewhile
from typing import Any

from orebody._support import progress
from orebody._support.wording import counted
from orebody.errors import AmbiguousError
from orebody.files.read.ends import HEAD_BYTES, Ends, ends_of, lines_of, lines_with
from orebody.files.read.grid import Row, excerpt, form_of
from orebody.files.read.inputs import InputFile
from orebody.files.read.lines import LineBlock
from orebody.files.read.margins import EDGE_ROWS, Body, counts_places
from orebody.files.read.read_options import ReadOptions
from orebody.files.read.separators import MARKS, SPACED_NUMBERS, hinted_separator
from orebody.patterns.baskets.dialect import Dialect, find_dialect, sheet_separator
from orebody.patterns.baskets.parsing import check_same_separator
from orebody.patterns.baskets.request import BasketRequest

MOST_FILES = 32

_ROWS, _CHARACTERS, _LONGEST_LINE = 500, 30_000, 20_000
_MOST_CELLS = 300
_BLANK = re.compile(r'[\s;,|"]*+')
_SKIPPED = re.compile(_BLANK.pattern + "|# .*")
_COMMENT = re.compile(r"#( |$)|@(CONVERTED_FROM_|ITEM=)")


class SampledFile:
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
        """Whether it is the only file, and all of its lines are in the sample."""
        self.header: Row | None = None
        self.title: list[Row] = []
        self.footer: list[Row] = []
        """Like `title`, the rows at that end that are in doubt, from the outermost."""

    @property
    def above(self) -> Row | None:
        """The header, or else the last row of what may be a title."""
        return self.title[-1] if self.title else self.header

    def text(self) -> list[str]:
        """The first lines below the start that are not blank."""
        return list(filter(None, _kept(self.lines, self.start, self._head_end)))

    def below(self) -> list[str]:
        """Every line that has been seen below the start."""
        return self.lines[self.start :] + self.last_lines * (self._last is not self.ends.head)

    def cut(self, dialect: Dialect) -> None:
        """Make the rows `top` from the first lines, and `bottom` from any further ones."""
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

    def starts_with_count(self) -> bool:
        """Whether a short first row says how many lines follow, if they have all been seen."""
        if self._last is not self.ends.head or len(self.top) < 2 * EDGE_ROWS:
            return False
        count, first = str(sum(map(bool, self.lines[self.start :])) - 1), self.top[0].cells
        return (
            len(first) <= 2 and count in first and not any(count in x.cells for x in self.top[1:])
        )

    def span(self) -> tuple[int, int | None]:
        """Where the baskets start and end in the file."""
        end = self._last.span_of(self.footer[-1].first_line)[0] if self.footer else None
        return self.ends.head.span_of(self.start - 1)[1] if self.start else 0, end


def _kept(lines: Sequence[str], start: int, end: int) -> list[str]:
    """Lines outside the range, and blank ones, are emptied, so that rows keep their numbers."""
    some = lines[start:end]
    return [""] * start + [
        x[:_LONGEST_LINE] if x[:1].isalnum() or not _SKIPPED.fullmatch(x) else "" for x in some
    ]


def _rows(dialect: Dialect, lines: Sequence[str], start: int, end: int) -> list[Row]:
    rows = dialect.rows(_kept(lines, start, end))
    for row in rows:
        del row.cells[_MOST_CELLS:]
    return rows


def sample_files(files: Sequence[InputFile], options: ReadOptions) -> list[SampledFile]:
    size = max(1 << 12, HEAD_BYTES // len(files))
    ends = (ends_of(file, options.encoding, size, options.skip_bad_rows) for file in files)
    return [SampledFile(some, options, len(files)) for some in ends]


def baskets_of(file: SampledFile) -> list[Row]:
    repeat = file.header.cells if file.header else None
    return [x for x in file.top[len(file.title) :] if x not in file.footer and x.cells != repeat]


def dialect_of(
    sampled: Sequence[SampledFile],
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
    marked = any(mark in joined for mark in MARKS)
    if not (sep or numbers or marked or sampled[0].start or sampled[0].whole):
        # The first lines may just happen to hold one item each.
        lines += islice(lines_with(MARKS, files, options.encoding), _ROWS)
    return find_dialect([line for line in lines if not _BLANK.fullmatch(line)], name, sep, ids)


def find_margins(files: Sequence[SampledFile], dialect: Dialect, options: ReadOptions) -> Body:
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

    if options.ignore_case:
        _unify_case([row for file in files for row in file.top + file.bottom], options.missing)
    body = Body([judged(file.top) for file in files], [judged(file.bottom) for file in files])
    for file in files if options.header is not False else ():
        rows = judged(file.top)
        title = body.titles(rows, dialect.sep == " ")
        strays = body.strays(rows) - title
        labels = body.labels(rows[title:])
        places = dialect.sep != " " and counts_places(file.top) and file.top[1].cells[0] != "0"
        if places or file.starts_with_count():
            strays = max(strays, 1)
        if numbered and not labels:  # Rows without an id are a title, and a full one the header.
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


def _unify_case(rows: Sequence[Row], missing: Sequence[str]) -> None:
    """Give cells that differ only in letter case one of their spellings."""
    spellings = {text.casefold(): text for text in missing}
    for row in rows:
        row.cells[:] = [spellings.setdefault(cell.casefold(), cell) for cell in row.cells]


def spans_of(
    files: Sequence[InputFile], sampled: list[SampledFile], dialect: Dialect, options: ReadOptions
) -> dict[str, tuple[int, int | None]]:
    """Where baskets start and end, in every file if any sampled one has a margin."""
    if any(file.start or file.title or file.footer for file in sampled):
        known = {file.ends.file.path for file in sampled}
        rest = [file for file in files if file.path not in known]
        for start in range(0, len(rest), MOST_FILES):
            find_margins(more := sample_files(rest[start:][:MOST_FILES], options), dialect, options)
            sampled = sampled + more
    for file in sampled:
        if not options.skip_bad_rows:
            _refuse_strays(file, any(other.footer for other in sampled[:MOST_FILES]), options)
    if strays := sum(len(file.title) + len(file.footer) for file in sampled):
        progress.warn(f"Skipped {counted(strays, 'bad line')} above or below the baskets.")
    for file in sampled:
        file.drop(len(file.title))
    return {file.ends.file.path: file.span() for file in sampled if file.start or file.footer}


def _refuse_strays(file: SampledFile, footers: bool, options: ReadOptions) -> None:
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


def check_tail(
    first: Ends, dialect: Dialect, options: ReadOptions, file: InputFile, tail: LineBlock
) -> None:
    """Look for a footer once a packed file has been read to its end."""
    seen = SampledFile(Ends(file, first.head, tail), options, 1)
    find_margins([seen], dialect, options)
    seen.title = []
    _refuse_strays(seen, True, options)
