"""`read_baskets`: from paths and options to the reader that suits the files."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import fields, replace
from itertools import islice
from typing import Any

from orebody._support import progress
from orebody._support.wording import counted
from orebody.engines.protocol import Engine
from orebody.errors import AmbiguousError, InputError, OrebodyError, UsageError
from orebody.files.read.inputs import InputFile, Paths, find_inputs
from orebody.files.read.read_options import ReadOptions
from orebody.patterns.baskets.collection import Baskets
from orebody.patterns.baskets.request import BasketLayout, BasketRequest, Names

Keywords = Mapping[str, Any]


def read_baskets(
    paths: Paths,
    *,
    layout: BasketLayout | None = None,
    basket: Names = None,
    item: str | None = None,
    item_sep: str | None = None,
    columns: Names = None,
    bins: int | None = None,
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
    """Baskets from files of any format. Only their ends are read now, unless `bins` is given.

    With no options, a file must show a basket a line or hold a column of lists. Any other is
    refused, with the keywords for each reading that fits it.

    >>> import pathlib, tempfile
    >>> with tempfile.TemporaryDirectory() as folder:
    ...     _ = (path := pathlib.Path(folder, "shop.csv")).write_text("tea,jam\\ntea\\n")
    ...     [row["items"] for row in read_baskets(path)]
    [['tea', 'jam'], ['tea']]

    Args:
        paths: Files, folders, globs, or `"-"` for standard input.
        layout: `"lines"` is a basket a line, and `"id-lines"` is `id;item,item`. `"one-hot"` and
            `"quantities"` have a column an item. `"categorical"` makes each cell `column=value`.
        basket: The columns that identify a basket, in order lines or a table layout.
        item: The column of items, in order lines.
        item_sep: What separates the items, if each cell of `item` holds a whole basket.
        columns: The columns that give items under a `layout`, by name or selector.
        bins: Under `"categorical"`, cut numbers and dates into so many ranges of about equal count.
        where: A SQL condition that a table's rows must meet.
        sep: The text between items, if it cannot be told from the file.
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
    if hasattr(paths, "columns"):
        raise UsageError(
            "read_baskets takes paths.\nPass a frame straight to frequent_itemsets or "
            "association_rules, or name its layout in ob.as_baskets(frame, ...)."
        )
    request = BasketRequest(layout, basket, item, item_sep, columns, bins, where)
    missing = (missing,) if isinstance(missing, str) else tuple(missing)
    options = ReadOptions(
        sep, encoding, header, missing, types or {}, skip_bad_rows, skip_missing, ignore_case, sheet
    )
    options = replace(options, keep_totals=keep_totals)
    files = find_inputs(paths, options.encoding, engine.limit if engine else None)
    name = files[0].name + f" (and {counted(len(files) - 1, 'more file')})" * (len(files) > 1)

    def read(more: Keywords) -> Baskets:
        asked = {x.name: more[x.name] for x in fields(request) if x.name in more}
        told = {key: more[key] for key in more.keys() - asked.keys()}
        return read_files(files, name, replace(options, **told), replace(request, **asked), engine)

    baskets = read_or_advise(read, "ob.read_baskets")
    baskets = replace(baskets, description=f"{name}: {baskets.description}", engine=engine)
    if ignore_case:
        baskets = baskets._ignoring_case(missing)
    progress.note(f"Reading {baskets.description}.")
    return baskets


def read_or_advise(read: Callable[[Keywords], Baskets], function: str) -> Baskets:
    """Call `read` with no further keywords. A refusal keeps only the readings that work."""
    try:
        return read({})
    except AmbiguousError as error:
        with progress.listening(progress.Silence()):
            readings = dict(_working(read, error.readings))
        raise AmbiguousError(error.cause, readings, function) from None


def _working(
    read: Callable[[Keywords], Baskets], readings: Mapping[str, Keywords]
) -> Iterator[tuple[str, Keywords]]:
    """The readings that can be opened. One that meets a second doubt gains what settles it."""
    for meaning, keywords in readings.items():
        try:
            if "bins" not in keywords:  # That would take a pass over the input.
                read(keywords)
        except AmbiguousError as error:
            further = {
                f"{meaning} ({also[0].lower()}{also[1:]})": {**keywords, **more}
                for also, more in error.readings.items()
                if more.keys() - keywords.keys() and {**more, **keywords} == {**keywords, **more}
            }
            yield from islice(_working(read, further), 1)
        except OrebodyError:
            continue
        else:
            yield meaning, keywords


def read_files(
    files: list[InputFile],
    name: str,
    options: ReadOptions,
    request: BasketRequest,
    engine: Engine | None,
) -> Baskets:
    """Each reader is imported only for the files that need it."""
    form, layout = files[0].format, request.layout
    if implied := form == "arff" and not (layout or request.item):
        request = replace(request, layout=(layout := "categorical"))
    request.check_columns()
    named = request.keys or request.where or request.item_sep is not None
    if layout in ("lines", "id-lines") and named and form in ("text", "xlsx"):
        raise UsageError(f"--layout {layout} has no columns for --basket or --where to name.")
    if layout in (None, "lines", "id-lines") and not named:
        if odd := next((file for file in files if file.format != form), None):
            raise InputError(
                f"{files[0].name} and {odd.name} are of different formats.\n"
                "Name files of one format, for example with a glob."
            )
        # Standard input has no extension to tell JSON by.
        if form in ("parquet", "jsonl") or (name == "standard input" and not layout):
            from orebody.patterns.baskets.list_files import json_baskets, parquet_baskets

            lists = parquet_baskets if form == "parquet" else json_baskets
            if (found := lists(files, options, request.item)) is not None:
                return found
        if form in ("text", "xlsx") and not request.item:
            from orebody.files.read.excel import sheet_as_text
            from orebody.patterns.baskets.line_files import line_baskets

            if form == "xlsx":
                files = [sheet_as_text(file, options) for file in files]
                options = replace(options, encoding="utf-8")
            return line_baskets(files, name, options, request)

    from orebody.patterns.baskets.from_tables import no_baskets, sampled_rows, table_baskets
    from orebody.patterns.baskets.readings import are_order_lines
    from orebody.tables.reading import table_of

    table = table_of(files, options, engine)
    untold = implied and not (named or request.columns or request.bins)
    if untold and are_order_lines(sampled_rows(table, options)):
        raise no_baskets(name, table, options)
    return table_baskets(table, request, options)
