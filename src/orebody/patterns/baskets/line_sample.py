"""The first and last lines of files with a basket a line, parted into baskets and margins."""

import re
from collections.abc import Sequence

from orebody._support.wording import counted
from orebody.errors import AmbiguousError
from orebody.files.read.ends import Ends, lines_of
from orebody.files.read.grid import Row, excerpt
from orebody.files.read.read_options import ReadOptions
from orebody.files.read.separators import hinted_separator
from orebody.patterns.baskets.dialect import Dialect
from orebody.patterns.baskets.margins import EDGE_ROWS, MarginJudge, counts_places

_MOST_LINES, _LONGEST_LINE, _MOST_CELLS = 500, 20_000, 300
_BLANK = re.compile(r'[\s;,|"]*+')
_SKIPPED = re.compile(_BLANK.pattern + "|# .*")
_COMMENT = re.compile(r"#( |$)|@(CONVERTED_FROM_|ITEM=)")


class SampledFile:
    """About `size` characters from the start of a file, and then its last lines.

    Attributes:
        unbroken: How many of the `lines` come before any that the sample skips.
        start: How many lines surely lie above the baskets.
        title: The rows after those that seem not to be baskets either.
        footer: The same at the end.
        rows: The rows between them.
        strange: Whether a row at either end shares no item with the others.
    """

    def __init__(self, ends: Ends, options: ReadOptions, size: int) -> None:
        self.ends, self._options, self.head = ends, options, lines_of(ends.head)
        self.hint = hinted_separator(self.head[0])
        self.start = int(bool(self.hint))
        for number, line in enumerate(self.head if options.header is not False else ()):
            if _COMMENT.match(line):
                self.start = number + 1
            elif number >= self.start and not _BLANK.fullmatch(line):
                break
        count = min(_MOST_LINES, size * len(self.head) // max(1, len(ends.head.data)))
        first = self.head[: self.start + max(2 * EDGE_ROWS, count)]
        self.tail = (
            self.head if ends.tail is ends.head else lines_of(ends.tail) if ends.tail else []
        )
        last = self.head[len(first) :] if self.tail is self.head else self.tail
        self.lines = first + last[-max(2 * EDGE_ROWS, count // 8) :]
        self.unbroken = len(self.lines) if self.lines[len(first) :] == last else len(first)
        self.header: Row | None = None
        self.title: list[Row] = []
        self.footer: list[Row] = []
        self.rows: list[Row] = []
        self.strange = False

    @property
    def above(self) -> list[Row]:
        return [self.header] if self.header else self.title

    @property
    def has_margins(self) -> bool:
        return bool(self.start or self.title or self.footer)

    @property
    def has_comments(self) -> bool:
        """Whether any stand among the baskets."""
        text = "\n".join(["", *self.head[self.start :], *self.lines[self.start :]])
        return "#" in text and "\n# " in text  # One character is far quicker to search for.

    @property
    def first_line(self) -> int:
        """Where the baskets start, if the title is left out."""
        return self.title[-1].end_line if self.title else self.start

    def _kept(self) -> list[str]:
        """The lines, with all emptied that hold no item, so that rows keep their numbers."""
        return [""] * self.start + [
            line[:_LONGEST_LINE] if line[:1].isalnum() or not _SKIPPED.fullmatch(line) else ""
            for line in self.lines[self.start :]
        ]

    def text(self) -> list[str]:
        """The lines of the baskets, as far as is known."""
        end = self.footer[0].first_line if self.footer else None
        return list(filter(None, self._kept()[self.first_line : end]))

    def cut(self, dialect: Dialect) -> list[Row]:
        self.rows = dialect.rows(self._kept())
        for row in self.rows:
            del row.cells[_MOST_CELLS:]
        return self.rows

    def part(self, margins: MarginJudge, spaced: bool) -> None:
        """Take the header, title and footer out of the rows."""
        rows, last = self.rows, self.rows[::-1] if any(self.tail) else []
        self.strange = bool(margins.strangers(rows) or margins.strangers(last))
        apart = margins.titles(rows, spaced)
        places = not spaced and counts_places(rows) and rows[1].cells[0] != "0"
        strays = max(margins.strays(rows) - apart, places or self._counts_lines())
        header = margins.headers(rows[apart:]) or (max(1, strays) if self._options.header else 0)
        if above := min(len(rows), apart + header):
            self.start, self.header = rows[above - 1].end_line, rows[above - 1] if header else None
        self.title = [] if header else rows[above : above + strays]
        self.footer = last[: margins.strays(last)][::-1]
        self.rows = rows[above + len(self.title) : len(rows) - len(self.footer)]

    def _counts_lines(self) -> bool:
        """Whether a short first row says how many lines follow. A long file's are estimated."""
        if not self.ends.tail or len(self.rows) < 2 * EDGE_ROWS or len(self.rows[0].cells) > 2:
            return False
        lines, (first, *others) = sum(map(bool, self.head[self.start :])) - 1, self.rows
        whole, shortest = self.tail is self.head, all(len(row.cells) > 2 for row in others)
        if not whole:
            lines = (
                lines * self.ends.tail.span_of(len(self.tail) - 1)[1] // len(self.ends.head.data)
            )
        for count in (x for x in first.cells if x.isdecimal() and len(x) < 19):
            if abs(int(count) - lines) <= (0 if whole else lines // 4):
                cells = (cell for row in others for cell in row.cells)
                rivals = (
                    x == count if whole else (len(x), x) >= (len(count), count) for x in cells
                )
                return shortest or not any(rivals)
        return False

    def span(self) -> tuple[int, int | None]:
        """Where the baskets start and end in the file."""
        lines, end = self.first_line, None
        if self.footer and self.ends.tail:
            from_end = len(self.lines) - self.footer[0].first_line
            end = self.ends.tail.span_of(len(self.tail) - from_end)[0]
        return self.ends.head.span_of(lines - 1)[1] if lines else 0, end

    def refuse_strays(self, footers: bool) -> None:
        """`footers` tells whether any file has one, which `--header` would not leave out."""
        if not (rows := self.title or self.footer):
            return
        end, kind = ("starts", "a title or header") if self.title else ("ends", "a footer")
        skip = {"skip_bad_rows" if footers or self.footer else "header": True}
        readings = {f"To leave {'them' if rows[1:] else 'it'} out": skip}
        if not (self.start or self._options.header):
            readings["If every line is a basket"] = {"header": False}
        raise AmbiguousError(
            f"{self.ends.file.name} {end} with what looks like {kind}: "
            f"{counted(len(rows), 'line')} unlike the others, and with no item in common."
            + excerpt(self.lines[rows[0].first_line :]),
            readings,
        )


def find_margins(
    files: Sequence[SampledFile], dialect: Dialect, options: ReadOptions
) -> MarginJudge:
    rows = [file.cut(dialect) for file in files]
    spellings = {text.casefold(): text for text in options.missing}
    for row in (row for some in rows for row in some) if options.ignore_case else ():
        row.cells[:] = [spellings.setdefault(cell.casefold(), cell) for cell in row.cells]
    margins = MarginJudge(rows, bool(dialect.id_sep))
    for file in files if options.header is not False else ():
        file.part(margins, dialect.sep == " ")
    return margins
