"""`read_baskets`: from paths and options to the reader that suits the files."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Any, Literal, get_args

from orebody._support import progress
from orebody._support.wording import counted
from orebody.engines.protocol import Engine
from orebody.errors import InputError, UsageError
from orebody.files.read.inputs import InputFile, Paths, find_inputs
from orebody.files.read.options import ReadOptions
from orebody.patterns.baskets.collection import Baskets, list_coding
from orebody.patterns.baskets.dialect import sheet_separator
from orebody.patterns.baskets.sampling import sample_lines
from orebody.patterns.baskets.text import TextFiles, text_params

Layout = Literal["lines", "id-lines", "one-hot", "categorical"]


def read_baskets(
    paths: Paths,
    *,
    layout: Layout | None = None,
    basket: str | Sequence[str] | None = None,
    item: str | None = None,
    where: str | None = None,
    sep: str | None = None,
    encoding: str = "utf-8",
    header: bool | None = None,
    missing: str | Sequence[str] = (),
    types: Mapping[str, Any] | None = None,
    skip_bad_rows: bool = False,
    skip_missing: bool = False,
    ignore_case: bool = False,
    sheet: str | None = None,
    keep_totals: bool = False,
    engine: Engine | None = None,
) -> Baskets:
    """Baskets from text, Parquet, JSON Lines or xlsx files. Only their first lines are read now.

    Args:
        paths: Files, folders, globs, or `"-"` for standard input.
        layout: `"lines"` is a basket a line, `"id-lines"` is `id;item,item`, `"one-hot"` has a
            column an item, and `"categorical"` makes each cell the item `column=value`. By
            default it is `"lines"`, and a file that looks like another is refused.
        basket: The columns that identify a basket, in order lines or a table layout.
        item: The column of items, in order lines.
        where: A SQL condition that a table's rows must meet.
        sep: The character between items, if it cannot be told from the file.
        encoding: The files' text encoding.
        header: Whether each file's first line holds labels.
        missing: Texts that stand for no item.
        types: A table's column types, as for `read_table`.
        skip_bad_rows: Skip and count the lines that cannot be read, instead of refusing them.
        skip_missing: As for `read_table`. Missing items are always skipped and counted.
        ignore_case: Count items that differ only in letter case as one, in their most common
            spelling.
        sheet: The sheet of a workbook.
        keep_totals: As for `read_table`.
        engine: Where jobs on these baskets run, unless they name another.
    """
    if layout is not None and layout not in get_args(Layout):
        raise UsageError(f"The layout is one of {', '.join(get_args(Layout))}, not {layout!r}.")
    if hasattr(paths, "columns"):
        raise UsageError(
            "read_baskets takes paths.\nPass a frame straight to frequent_itemsets or "
            "association_rules; for order lines, pass ob.Table(frame).baskets(basket=, item=)."
        )
    missing = (missing,) if isinstance(missing, str) else tuple(missing)
    options = ReadOptions(
        sep, encoding, header, missing, types or {}, skip_bad_rows, skip_missing, ignore_case, sheet
    )
    options = replace(options, keep_totals=keep_totals)
    keys = [basket] if isinstance(basket, str) else list(basket or ())
    files = find_inputs(paths, options.encoding)
    name = files[0].name + f" (and {counted(len(files) - 1, 'more file')})" * (len(files) > 1)

    if layout in ("one-hot", "categorical") or (layout is None and (keys or where)):
        from orebody.patterns.baskets.from_tables import Columns, table_baskets

        baskets = table_baskets(files, options, layout, Columns(keys, item, where), engine)
    elif keys or where or (item and files[0].format not in ("parquet", "jsonl")):
        raise UsageError(
            "Order lines take both --basket and --item, and no --layout."
            if layout is None
            else f"--layout {layout} has no columns for --basket, --item or --where to name."
        )
    else:
        baskets = _listed_baskets(files, name, options, layout, item)
    baskets = replace(baskets, description=f"{name}: {baskets.description}", engine=engine)
    if ignore_case:
        baskets = baskets.ignoring_case(missing)
    progress.note(f"Reading {baskets.description}.")
    return baskets


def _listed_baskets(
    files: list[InputFile], name: str, options: ReadOptions, layout: Layout | None, item: str | None
) -> Baskets:
    if odd := next((file for file in files if file.format != files[0].format), None):
        raise InputError(
            f"{files[0].name} and {odd.name} are of different formats.\n"
            "Name files of one format, for example with a glob."
        )
    if files[0].format == "xlsx":
        from orebody.files.read.excel import sheet_as_text

        files, sep = [sheet_as_text(file, options.sheet) for file in files], options.sep
        if sep is None and layout != "id-lines":
            sep = sheet_separator(sample_lines(files, "utf-8"))
        options = replace(options, encoding="utf-8", sep=sep)
    plain_text = files[0].format == "text" and (layout or not _is_piped_json(files, options))
    if plain_text or files[0].format == "xlsx":
        from orebody.patterns.baskets.line_files import line_baskets

        return line_baskets(files, name, options, layout)

    if files[0].format == "parquet":
        from orebody.patterns.baskets.parquet import ParquetLists, parquet_columns

        column, *keys = columns = parquet_columns(files, item)
        coding = list_coding(column, keys, options)
        return Baskets(ParquetLists(files, columns), coding, False, f"lists in {column}")

    from orebody.patterns.baskets.json_lines import json_keys, parse_json_lines

    key, keys = json_keys(name, sample_lines(files, options.encoding), item)
    coding = parse_json_lines({"key": key, "keys": keys, **text_params(options)})
    return Baskets(TextFiles(files, options.encoding, {}), coding, True, "a JSON list a line")


def _is_piped_json(files: list[InputFile], options: ReadOptions) -> bool:
    """Standard input has no extension to tell by."""
    if files[0].name != "standard input":
        return False
    from orebody.patterns.baskets.json_lines import are_json

    return are_json(sample_lines(files, options.encoding))
