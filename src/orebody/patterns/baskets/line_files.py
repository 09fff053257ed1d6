"""Files with a basket a line: from the ends of the files to the plan for reading them whole."""

import re
from collections.abc import Sequence
from dataclasses import replace
from functools import partial
from itertools import chain

import pyarrow as pa
import pyarrow.compute as pc

from orebody._support import progress
from orebody._support.arrays import is_text, texts
from orebody._support.wording import shortened
from orebody.errors import InputError
from orebody.files.read.ends import ends_of, lines_of
from orebody.files.read.grid import excerpt
from orebody.files.read.inputs import InputFile
from orebody.files.read.read_options import ReadOptions
from orebody.patterns.baskets import evidence
from orebody.patterns.baskets.collection import Baskets
from orebody.patterns.baskets.dialect import Dialect
from orebody.patterns.baskets.items import WHOLE_NUMBER, tidy
from orebody.patterns.baskets.line_sample import (
    MOST_FILES,
    baskets_of,
    check_tail,
    dialect_of,
    find_margins,
    sample_files,
    spans_of,
)
from orebody.patterns.baskets.other_layouts import LineGrid
from orebody.patterns.baskets.parsing import parse_lines
from orebody.patterns.baskets.request import BasketRequest
from orebody.patterns.baskets.text import TextFiles, text_params

_NAMED_ITEM = re.compile(r"@ITEM=(\d+)=(.+)")


def line_baskets(
    files: Sequence[InputFile], name: str, options: ReadOptions, request: BasketRequest
) -> Baskets:
    """Baskets from text files, which are refused unless their ends show a basket a line."""
    chosen = [*files[: -1 : 1 + len(files) // MOST_FILES], files[-1]]
    sampled = sample_files(chosen, options)
    first = next((file for file in sampled if file.text()), sampled[0])
    if request.layout != "lines":
        _refuse_other_formats(name, first.text())
    dialect = dialect_of(sampled, files, name, options, request)
    body = find_margins(sampled, dialect, options)
    margins = any(file.start or file.title or file.footer for file in sampled)
    # A title's own punctuation may have hidden the dialect.
    if margins and (inner := dialect_of(sampled, files, name, options, request)) != dialect:
        body = find_margins(sampled := sample_files(chosen, options), dialect := inner, options)
        first = next((file for file in sampled if file.text()), sampled[0])

    rows = [row.cells for file in sampled for row in baskets_of(file)]
    params = {"dialect": list(dialect), "several_files": len(files) > 1, **text_params(options)}
    if _are_whole_numbers(rows, dialect, options):
        params |= {} if "items" in options.types else {"whole_numbers": True}
        rows = [[cell.removesuffix(".0") for cell in row] for row in rows]
    grid = LineGrid(first, rows, body, dialect, options)
    if request.columns:
        params["columns"] = grid.wanted(request.columns)
    elif request.layout != "lines":
        grid.check(name)
    if grid.padding:
        params["padding"] = grid.padding

    spans = spans_of(files, sampled, dialect, options)
    header = first.lines[first.header.first_line] if first.header else ""
    below = "\n".join(["", *chain.from_iterable(file.below() for file in sampled)])
    unseen = any(file.ends.tail is None for file in sampled) and options.header is not False
    source = TextFiles(
        files,
        options.encoding,
        spans,
        header if first.header and body.is_stranger(first.header) else "",
        options.header is not False and "\n# " in below,
        partial(check_tail, first.ends, dialect, options) if unseen else None,
    )
    names = {x[1]: x[2] for x in map(_NAMED_ITEM.match, first.lines[: first.start]) if x}
    shared = {"numbers": texts(list(names)), "names": texts(list(names.values()))} if names else {}
    facts = [dialect.describe()]
    facts += [f"under the header {shortened(header)!r}"] * bool(header)
    facts += [f"from line {first.start + 1:,}"] * (first.start > bool(header))
    facts += [f"padded with {grid.padding}"] * bool(grid.padding)
    return Baskets(source, parse_lines(params, shared), True, ", ".join(facts), trimmed=True)


def _refuse_other_formats(name: str, lines: Sequence[str]) -> None:
    evidence.refuse_results(name, re.split(r'["\t;,|]', lines[0]) if lines else [])
    if spmf := evidence.spmf_format(lines):
        raise InputError(
            f"{name} is in SPMF's {spmf}.{excerpt(lines)}\n"
            "Itemsets and rules are mined from baskets: save only each line's items."
            + "\nFor sequences, use `orebody sequences`."
            * spmf.startswith("sequence")
        )


def _are_whole_numbers(
    rows: Sequence[Sequence[str]], dialect: Dialect, options: ReadOptions
) -> bool:
    """Whether all items are, and some are spelled like `3.0`, as pandas does beside a gap."""
    items = set(chain.from_iterable(row[bool(dialect.id_sep) :] for row in rows))
    if ".0\n" not in "\n".join(items) + "\n":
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
    progress.note(f"Taking each line of {source.files[0].name} as one item, spaces included.")
    params = {**coding.params, "dialect": list(dialect._replace(sep=","))}
    return replace(baskets, coding=coding._replace(params=params))
