"""The lines above a file's first basket: Excel's `sep=;`, comments, a title and a header."""

import re
from collections.abc import Sequence
from itertools import takewhile

from orebody.files.read.inputs import InputFile
from orebody.files.read.lines import LineRange
from orebody.files.read.options import ReadOptions
from orebody.patterns.baskets.sampling import SEPARATORS, is_blank

_HINT = re.compile(r"sep=([\t -!#-~])[\t;,| ]*", re.IGNORECASE)
_MOST_TITLE_LINES = 5
_LEAST_BASKETS = 20


def hinted_separator(line: str) -> str | None:
    return found[1] if (found := _HINT.fullmatch(line)) else None


def preamble(lines: Sequence[str], titles: bool) -> list[str]:
    """The lines that lead the sample and are no baskets, other than a header and blank ones."""
    hint = [line for line in lines[:1] if hinted_separator(line)]
    if not titles:
        return hint
    comments = list(takewhile(lambda line: line.startswith("# "), lines[len(hint) :]))
    return hint + comments + _title(lines[len(hint) + len(comments) :])


def _title(lines: Sequence[str]) -> list[str]:
    """Lone words that occur nowhere else, set off by a blank line from many unbroken baskets."""
    top = list(takewhile(lambda line: not is_blank(line), lines[: _MOST_TITLE_LINES + 1]))
    below = [line for line in lines[len(top) :] if not is_blank(line)]
    blanks = len(lines) - len(top) - len(below)
    if len(top) > _MOST_TITLE_LINES or len(below) < _LEAST_BASKETS * max(1, blanks - 3):
        return []
    words, text = [line.strip(SEPARATORS + ' "') for line in top], "\n".join(below)
    # Among items that spaces separate, a line with a known word in it is a basket.
    known = set() if set(SEPARATORS) & set(text) else set(text.split())
    for word in words:
        lone = not set(SEPARATORS) & set(word) and any(map(str.isalpha, word))
        if not lone or word in text or known.intersection(word.split()):
            return []
    return top


def body_start(file: InputFile, options: ReadOptions, above: Sequence[str]) -> int:
    """Where a file's baskets start: after those of the lines `above` that it repeats.

    A header that the user has declared need not match the first file's.
    """
    start = 0
    for data, offset in LineRange(file, options.encoding).blocks(1 << 12):
        for found in re.finditer(rb"[^\r\n]+", data):
            line = found[0].decode()
            if is_blank(line):
                continue
            if line not in above[:-1] and not hinted_separator(line):
                # Files of different widths have headers of different lengths.
                alike = line.startswith(above[-1]) or above[-1].startswith(line)
                return offset + found.end() if options.header or alike else start
            start = offset + found.end()
    return start
