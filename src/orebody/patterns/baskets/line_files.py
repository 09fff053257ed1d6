"""Files with a basket a line: from a sample of their lines to the plan for reading them all."""

import re
from collections.abc import Sequence
from dataclasses import replace

import pyarrow as pa
import pyarrow.compute as pc

from orebody._support import progress
from orebody._support.arrays import is_text, texts
from orebody._support.wording import listed
from orebody.files.read.inputs import InputFile
from orebody.files.read.options import ReadOptions
from orebody.patterns.baskets import doubts, headers, shapes
from orebody.patterns.baskets.collection import Baskets
from orebody.patterns.baskets.dialect import Dialect, find_dialect
from orebody.patterns.baskets.items import tidy
from orebody.patterns.baskets.parsing import parse_lines
from orebody.patterns.baskets.preamble import body_start, hinted_separator, preamble
from orebody.patterns.baskets.sampling import Row, cells_of, is_blank, sample_lines
from orebody.patterns.baskets.text import TextFiles, text_params
from orebody.tables.letter_case import caseless


def line_baskets(
    files: list[InputFile], name: str, options: ReadOptions, layout: str | None
) -> Baskets:
    lines, ids = sample_lines(files, options.encoding), layout == "id-lines"
    if options.header is not False:
        shapes.refuse_fence(name, lines)
    above = preamble(lines, titles=options.header is not False)
    hint = hinted_separator(above[0]) if above else None
    lines = [line for line in lines if not is_blank(line) and line not in above]
    if lines and layout != "lines":
        shapes.refuse_results(name, re.split(r'["\t;,|]', lines[0]))
        shapes.refuse_lists(name, lines, ids)

    # Excel's hint is about columns, and an id's items may share one.
    sep = options.sep or (None if ids else hint)
    dialect = find_dialect(name, lines[bool(options.header) :], sep, ids)
    rows, header = _rows(lines, dialect), options.header
    if header is None and (place := headers.find_header(rows, ids)) is not None:
        above, lines, header = above + lines[:place], lines[place:], True
        if place:
            rows = _rows(lines, dialect := find_dialect(name, lines, sep, ids))
    if layout is None:
        shapes.refuse_tables(name, rows, header)
    if layout != "lines":
        if header and not options.header:
            headers.refuse_other_columns(name, rows, ids)
        if dialect.guessed and not dialect.wrapped and dialect.id_sep in ("", dialect.sep):
            shapes.refuse_packed(name, lines, dialect.sep)

    if titles := above[bool(hint) :]:
        shown = listed([repr(title[:60]) for title in titles])
        progress.warn(f"Skipped {shown} at the top of {name}. To mine every line, use --no-header.")
    if header is None:
        doubts.warn_of_title(name, lines, rows, ids)
    if layout is None:
        doubts.warn_of_layout(name, rows[bool(header) :])

    description = dialect.describe()
    if header and lines:
        above.append(lines[0])
        description += f", under the header {lines[0][:60]!r}"
    bodies = {file.path: body_start(file, options, above) for file in files if above}
    params = {"dialect": list(dialect), "several_files": len(files) > 1, **text_params(options)}
    source = TextFiles(files, options.encoding, bodies)
    return Baskets(source, parse_lines(params), True, description)


def with_spaces_in_items(baskets: Baskets, known: pa.Array) -> Baskets:
    """An item a line, if spaces were only guessed to separate and a line spells a known name."""
    source, coding = baskets.origin, baskets.coding
    if not (isinstance(source, TextFiles) and coding and coding.name == parse_lines.name):
        return baskets
    dialect = Dialect(*coding.params["dialect"])
    if not dialect.guessed or dialect.sep != " " or not is_text(known.type):
        return baskets
    lines = sample_lines(source.files, source.encoding)
    if dialect.id_sep:
        lines = [line.strip(" ").partition(dialect.id_sep)[2] for line in lines]
    spaced = tidy(texts([line for line in lines if " " in line.strip()]))
    if baskets.ignore_case:
        spaced, known = caseless(spaced), caseless(known)
    if not pc.is_in(spaced, known.cast(pa.string())).true_count:
        return baskets
    progress.note(f"Taking each line of {source.files[0].name} as one item, spaces included.")
    params = {**coding.params, "dialect": list(dialect._replace(sep=","))}
    return replace(baskets, coding=parse_lines(params))


def _rows(lines: Sequence[str], dialect: Dialect) -> list[Row]:
    return [cells_of(line, dialect.id_sep or dialect.sep) for line in lines]
