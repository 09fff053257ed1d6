"""A table's footer: a row of totals, which would count every value twice, or a note.

The last lines rule out a footer for nearly every file. Only then are the columns summed.
"""

import re
from collections.abc import Callable, Iterable, Iterator, Sequence
from copy import copy
from functools import partial
from itertools import islice, tee
from typing import NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from orebody._support.arrays import texts, to_numpy
from orebody.files.read.grid import rows_of

ReadColumns = Callable[[int, Sequence[int]], Iterable[Sequence[pa.Array]]]
"""Takes an offset in the tail and columns' places, and yields blocks of the rows above it."""

_NOTES, _NEARBY_ROWS, _GLANCE_BYTES = 8, 200, 2048
_AMOUNT = r"[-+(\x{2212}]*[^\d\pL]{0,2}[\d.,][\d.,'\x{2019}\pZ]*[^\d\pL]{0,3}"
_NUMBER = re.compile(r"[^\w.,]{0,3}([.,]?\d[\d.,'\u2019\s]*)[^\w.,]{0,3}")
_CAPTION = re.compile(r":(?: |$)|^[*©]")
LABEL = re.compile(
    r"\b(?:grand |sub-?|sous-|zwischen)?(?:total(?:s|e|t|es)?|su+mm?[ae]?|somm[ae]|totaal|razem"
    r"|(?:ins)?gesamt\w*|celkem|toplam|итого|всего|[合小总][計计]|합계)\b\W*",
    re.IGNORECASE,
)
_AVERAGE = re.compile(r"(?i:average|avg|mean|mittelwert|durchschnitt|moyenne|promedio)\W*")


def find_footer(tail: bytes, sep: str, width: int, read: ReadColumns) -> tuple[int, str] | None:
    """Where a footer starts in a table's last lines, and what it is."""
    last, rows = tee(row for row in _from_last(tail, sep) if len(row[1]) == width)
    for _ in range(_NOTES):
        offset, cells = next(rows, (0, []))
        if sizes := {place: size for place, cell in enumerate(cells) if (size := _size(cell))}:
            nearby = (other for _, other in islice(copy(rows), _NEARBY_ROWS))
            if _is_total(cells, sizes, nearby, partial(read, offset)):
                return offset, "a row of totals"
            if 0 in sizes or (all(cells) and not _CAPTION.search(cells[0])):
                break  # It is data, so nothing above it is a footer.
    notes = _notes_offset(last) if width > 1 else None
    return None if notes is None else (notes, "a note below the table")


def _notes_offset(rows: Iterator[tuple[int, list[str]]]) -> int | None:
    """Where the last rows start that hold only a first cell, if it is unlike the others'."""
    lone: list[tuple[int, str]] = []
    firsts: list[str] = []
    for offset, cells in islice(rows, _NEARBY_ROWS):
        if not firsts and not any(cells[1:]):
            lone.append((offset, cells[0]))
        elif not lone or not any(cells[1:]):
            return None
        else:
            firsts.append(cells[0])
    if len(firsts) < 2 or any(map(_CAPTION.search, firsts)):
        return None
    most_words = max(len(text.split()) for text in firsts) + 1
    numbered = all(text[:1].isdigit() for text in firsts)
    notes = (
        offset
        for offset, text in lone
        if _CAPTION.search(text)
        or len(text.split()) > most_words
        or (numbered and text[0].isalpha())
    )
    return min(notes, default=None)


def ends_in_data(tail: bytes, sep: str) -> bool:
    """A glance that spares most files the search: the last row looks like the two above it, has
    no label, and one of its integers is less than their sum."""
    lines = tail[-_GLANCE_BYTES:].rstrip().rsplit(b"\n", 3)
    if len(lines) < 4:
        return False
    mark, small = sep.encode(), False
    ones, others, lasts = lines[1].split(mark), lines[2].split(mark), lines[3].split(mark)
    if not len(ones) == len(others) == len(lasts) or b":" in lasts[0]:
        return False
    for one, other, last in zip(ones, others, lasts, strict=False):
        if last[-1:].isdigit() and other[-1:].isdigit():
            if not small and (one + other + last).isdigit() and one:
                small = float(last) < float(one) + float(other)
        elif last != other and (
            not (last.strip(b' "') and other)
            or last.strip(b'"')[:1].isdigit() != other.strip(b'"')[:1].isdigit()
            or LABEL.fullmatch(last.strip(b' "').decode())
        ):
            return False
    return small


def _from_last(tail: bytes, sep: str) -> Iterator[tuple[int, list[str]]]:
    """Each line's offset and values, from the last to the first, without the empty ones."""
    end, line_end = len(tail), b"\n" if b"\n" in tail else b"\r"
    while end > 0:
        start = tail.rfind(line_end, 0, end - 1) + 1
        line, end = tail[start:end].decode(), start
        yield from ((start, row.cells) for row in islice(rows_of(line, sep), 1))


def _size(cell: str) -> tuple[float, float] | None:
    """The least and the most that a number's size can be, whichever its decimal mark is."""
    if cell.isdecimal():
        return float(cell), float(cell)
    if not (found := _NUMBER.fullmatch(cell)):
        return None
    parts = re.split("[.,]", re.sub(r"[^\d.,]", "", found[1]))
    whole = float("".join(parts) or 0)
    if len(parts) == 1:
        return whole, whole
    fraction = float(f"{''.join(parts[:-1])}.{parts[-1]}")
    return fraction, whole if len(parts[-1]) == 3 else fraction


def _is_total(
    row: list[str],
    sizes: dict[int, tuple[float, float]],
    above: Iterable[list[str]],
    read: Callable[[Sequence[int]], Iterable[Sequence[pa.Array]]],
) -> bool:
    """Weigh how unlike the others the row looks, against how easily its sums could be chance."""
    words = [place for place, cell in enumerate(row) if place not in sizes]
    label = next((row[place] for place in words if LABEL.fullmatch(row[place])), None)
    # A cell is odd while it is blank below filled ones, or a word below numbers.
    odd = [place for place in words if 0 not in sizes and not re.search(r"\d", row[place])]
    room = {place: most * 1.01 for place, (_, most) in sizes.items()}
    large = max(room.values()) >= 10
    unlike = fresh = named = [place for place in words if row[place]]
    for other in above:
        label = label if label not in other else None
        odd = [p for p in odd if (_size(other[p]) if row[p] else other[p])]
        fresh = [p for p in fresh if row[p] != other[p]]
        unlike = [p for p in unlike if _looks(row[p]) > _looks(other[p])]
        large = large and bool(fresh or not named)
        for place in room if large else ():
            least = (_size(other[place]) or (0, 0))[0]
            room[place] += least if "-" in other[place] and "-" not in row[place] else -least
        large = large and min(room.values()) >= 0
        if not (label or odd or large):
            return False
    if odd and any(map(_AVERAGE.fullmatch, row)):
        return True
    matches, addends, greatest, chance = _compare(
        [row[place] for place in sizes], read(list(sizes))
    )
    if label:
        return bool(matches or odd or greatest)
    if odd:
        enough = 2 if max(most for _, most in sizes.values()) >= 10 else 3
        return addends >= enough and 2 * matches >= len(sizes)
    return addends >= 3 and matches == len(sizes) and (bool(unlike) or chance <= 0.1)


def _looks(word: str) -> tuple[bool, int]:
    """A label is often the only word with a capital, or the longest."""
    return word[:1].isupper(), len(word)


class _Sums(NamedTuple):
    matches: int
    """How many cells are their columns' sums."""
    addends: int
    """The most values in one such sum."""
    greatest: bool
    """Whether any cell is larger than all the values above it."""
    chance: float
    """That the cells would be these: 60 is only the sixth of 10, 20, 30 and so on."""


def _compare(cells: list[str], blocks: Iterable[Sequence[pa.Array]]) -> _Sums:
    """Both decimal marks are tried."""
    totals = np.abs(_amounts(texts(cells)))
    sums, counts, peaks = np.zeros((3, *totals.shape))
    units = np.minimum(totals, 2**62).astype(np.int64)
    for columns in blocks:
        values = _amounts(pa.concat_arrays(columns)).reshape(2, len(cells), -1)
        sums += values.sum(axis=2)
        counts += np.count_nonzero(values, axis=2)
        units = np.gcd(units, np.gcd.reduce(values[:, :, :99].clip(0, 2**62).astype(np.int64), 2))
        peaks = np.maximum(peaks, np.abs(values).max(axis=2, initial=0))
    # A sheet adds before it rounds, so each fraction may be off by half of its last digit.
    digits = [[len(re.findall(r"\d", cell.partition(mark)[2])) for cell in cells] for mark in ".,"]
    steps = np.where(digits, 10.0 ** -np.array(digits), 0)
    slack = np.minimum(steps * np.sqrt(counts), totals / 500) + totals * 1e-9
    equal = np.abs(np.abs(sums) - totals) <= slack
    greatest = ((totals > peaks) & (counts > 1)).any()
    chance = (np.maximum(1, units) / np.maximum(1, totals)).min(axis=0).prod()
    matches = int(equal.any(axis=0).sum())
    return _Sums(matches, int(counts[equal].max(initial=0)), bool(greatest), chance)


def _amounts(values: pa.Array) -> NDArray[np.float64]:
    """The values with a decimal point, and with a decimal comma. Other text counts as 0."""
    amounts = np.zeros((2, len(values)))
    negative = to_numpy(pc.match_substring_regex(values, r"^\D*[-(\x{2212}]"))
    usable = pc.match_substring_regex(values, f"^{_AMOUNT}$")
    for reading, mark in zip(amounts, ".,", strict=True):
        digits = pc.replace_substring(
            pc.replace_substring_regex(values, f"[^0-9{mark}]", ""), ",", "."
        )
        plain = pc.and_(usable, pc.match_substring_regex(digits, r"^\d*\.?\d+$"))
        places = np.flatnonzero(to_numpy(plain) & to_numpy(plain.is_valid()))
        reading[places] = to_numpy(digits.filter(plain).cast(pa.float64()))
    return np.where(negative, -amounts, amounts)
