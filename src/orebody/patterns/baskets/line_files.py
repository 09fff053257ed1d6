"""Files with a basket a line: from the ends of the files to the plan for reading them whole."""

import re
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import replace
from functools import partial
from itertools import islice

import pyarrow as pa
import pyarrow.compute as pc

from orebody._support import progress
from orebody._support.arrays import is_text, texts
from orebody._support.wording import counted, shortened
from orebody.errors import AmbiguousError, InputError
from orebody.files.read.ends import HEAD_BYTES, Ends, ends_of, lines_of, lines_with
from orebody.files.read.grid import excerpt
from orebody.files.read.inputs import InputFile
from orebody.files.read.lines import LineBlock
from orebody.files.read.read_options import ReadOptions
from orebody.files.read.separators import MARKS
from orebody.patterns.baskets import evidence
from orebody.patterns.baskets.collection import Baskets
from orebody.patterns.baskets.dialect import Dialect, find_dialect, holds_list, sheet_separator
from orebody.patterns.baskets.items import tidy
from orebody.patterns.baskets.line_grid import LineGrid
from orebody.patterns.baskets.line_sample import SampledFile, find_margins
from orebody.patterns.baskets.parsing import check_same_separator, parse_lines
from orebody.patterns.baskets.request import BasketRequest
from orebody.patterns.baskets.text import TextFiles, text_params

_MOST_FILES = 32
_GLANCE, _CLOSE_LOOK = 3_000, 30_000
"""Characters to sample. Most files are plainly baskets, and a glance shows that."""
_NAMED_ITEM = re.compile(r"@ITEM=(\d+)=(.+)")


def line_baskets(
    files: Sequence[InputFile], name: str, options: ReadOptions, request: BasketRequest
) -> Baskets:
    """Baskets from text files, which are refused unless their ends show a basket a line."""
    ends = _ends([*files[: -1 : 1 + len(files) // _MOST_FILES], files[-1]], options)
    look = partial(_checked_grid, files, ends, name, options, request)
    grid = None
    with suppress(AmbiguousError):
        grid = None if request.columns else look(_GLANCE)
    grid = grid if grid and _is_plain(grid) else look(_CLOSE_LOOK)

    first, dialect = grid.first, grid.dialect
    params = {"dialect": dialect.as_params(), "several_files": len(files) > 1}
    extras = {
        "whole_numbers": grid.whole_numbers and "items" not in options.types,
        "columns": request.columns and grid.wanted(request.columns),
        "padding": grid.padding,
    }
    params |= text_params(options) | {key: value for key, value in extras.items() if value}
    header = first.lines[first.header.first_line] if first.header else ""
    unseen = options.header is not False and any(some.tail is None for some in ends)
    source = TextFiles(
        files,
        options.encoding,
        _spans(files, grid, options),
        header if first.header and grid.margins.is_stranger(first.header) else "",
        options.header is not False and any(file.has_comments for file in grid.files),
        partial(_check_tail, first.ends.head, dialect, options) if unseen else None,
    )
    names = {x[1]: x[2] for x in map(_NAMED_ITEM.match, first.lines[: first.start]) if x}
    shared = {"numbers": texts(list(names)), "names": texts(list(names.values()))} if names else {}
    facts = [dialect.describe()]
    facts += [f"under the header {shortened(header)!r}"] * bool(header)
    facts += [f"from line {first.first_line + 1:,}"] * (first.first_line > bool(header))
    facts += [f"padded with {grid.padding}"] * bool(grid.padding)
    return Baskets(source, parse_lines(params, shared), True, ", ".join(facts), trimmed=True)


def _ends(files: Sequence[InputFile], options: ReadOptions) -> list[Ends]:
    size = max(1 << 12, HEAD_BYTES // len(files))
    return [ends_of(file, options.encoding, size, options.skip_bad_rows) for file in files]


def _sampled(ends: Sequence[Ends], options: ReadOptions, size: int) -> list[SampledFile]:
    return [SampledFile(some, options, size // len(ends)) for some in ends]


def _is_plain(grid: LineGrid) -> bool:
    """Whether a larger sample could change nothing: a rare item, say, is no title after all."""
    points = grid.margins.numeric and any(b"." in file.ends.head.data for file in grid.files)
    if points or any(file.strange or file.has_margins for file in grid.files):
        return False
    cut = any(len(row.cells) > 1 for row in grid.first.rows)
    return cut and (grid.margins.numeric or grid.dialect.sep != " ")


def _checked_grid(
    files: Sequence[InputFile],
    ends: Sequence[Ends],
    name: str,
    options: ReadOptions,
    request: BasketRequest,
    size: int,
) -> LineGrid:
    sampled, ids = _sampled(ends, options, size), request.layout == "id-lines"
    if request.layout != "lines":
        _refuse_other_formats(name, next(filter(None, map(SampledFile.text, sampled)), []))
    grid = LineGrid(sampled, _dialect(files, sampled, name, options, ids), options)
    margins = any(file.has_margins for file in sampled)
    # A title's own punctuation may have hidden the dialect.
    if margins and (inner := _dialect(files, sampled, name, options, ids)) != grid.dialect:
        grid = LineGrid(_sampled(ends, options, size), inner, options)
    for file in grid.files if len(ends) > 1 and grid.dialect.guessed and not ids else ():
        check_same_separator(grid.dialect, file.ends.file.name, file.text())
    if request.layout != "lines" and not request.columns:
        grid.check(name)
    return grid


def _dialect(
    files: Sequence[InputFile],
    sampled: Sequence[SampledFile],
    name: str,
    options: ReadOptions,
    ids: bool,
) -> Dialect:
    lines = []
    for file in sampled:
        labels = [] if options.header else [x for x in file.above[-1:] if x.filled > 1]
        lines += [file.lines[row.first_line] for row in labels]
        lines += file.text()[bool(options.header and not file.header) :]
    # Excel's hint is about columns, and an id's items may share one.
    sep = options.sep or (None if ids else sampled[0].hint)
    if sep is None and files[0].format == "xlsx" and not ids:
        sep = sheet_separator(lines)
    if not (sep or sampled[0].has_margins or any(map(holds_list, lines))):
        # The first lines may just happen to hold one item each.
        later = islice(lines_with(MARKS, files, options.encoding), len(lines))
        lines += [line for line in later if line.strip(' \t;,|"') and line[:2] != "# "]
    return find_dialect(lines, name, sep, ids)


def _refuse_other_formats(name: str, lines: Sequence[str]) -> None:
    evidence.refuse_results(name, re.split(r'["\t;,|]', lines[0]) if lines else [])
    if spmf := evidence.spmf_format(lines):
        advice = "\nFor sequences, use `orebody sequences`." if "sequence" in spmf else ""
        raise InputError(
            f"{name} is in SPMF's {spmf}.{excerpt(lines)}\n"
            f"Itemsets and rules are mined from baskets: save only each line's items.{advice}"
        )


def _spans(
    files: Sequence[InputFile], grid: LineGrid, options: ReadOptions
) -> dict[str, tuple[int, int | None]]:
    """Where baskets start and end, in every file if any sampled one has a margin."""
    marked = [file for file in grid.files if file.has_margins]
    footers, known = any(x.footer for x in marked), {x.ends.file.path for x in grid.files}
    rest = [file for file in files if file.path not in known] if marked else []
    for start in range(0, len(rest), _MOST_FILES):
        more = _sampled(_ends(rest[start : start + _MOST_FILES], options), options, _CLOSE_LOOK)
        find_margins(more, grid.dialect, options)
        marked += [file for file in more if file.has_margins]
    for file in () if options.skip_bad_rows else marked:
        file.refuse_strays(footers)
    if strays := sum(len(file.title) + len(file.footer) for file in marked):
        progress.warn(f"Skipped {counted(strays, 'bad line')} above or below the baskets.")
    return {file.ends.file.path: file.span() for file in marked}


def _check_tail(
    head: LineBlock, dialect: Dialect, options: ReadOptions, file: InputFile, tail: LineBlock
) -> None:
    """Look for a footer once a packed file has been read to its end."""
    sample = SampledFile(Ends(file, head, tail), options, _CLOSE_LOOK)
    find_margins([sample], dialect, options)
    sample.title = []
    sample.refuse_strays(footers=True)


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
    progress.note(f"Taking each line of {source.files[0].name} as one item, spaces included.")
    params = {**coding.params, "dialect": dialect._replace(sep=",").as_params()}
    return replace(baskets, coding=coding._replace(params=params))
