"""Sequences from files, tables, frames and nested lists."""

import os
from collections.abc import Iterable, Iterator, Mapping, Set
from dataclasses import replace
from typing import TYPE_CHECKING, Any, Literal

import numpy as np
import pyarrow as pa

from orebody._support import progress
from orebody._support.arrays import is_list, to_arrow
from orebody._support.wording import counted, listed
from orebody.engines.protocol import Engine, Source
from orebody.engines.sources import TableSource
from orebody.errors import AmbiguousError, InputError, UsageError
from orebody.files.read.ends import ends_of, lines_of
from orebody.files.read.grid import excerpt
from orebody.files.read.inputs import InputFile, Paths, find_inputs
from orebody.files.read.read_options import ReadOptions
from orebody.patterns.baskets import Baskets
from orebody.patterns.baskets.cutting import ListTables
from orebody.patterns.baskets.dialect import holds_list
from orebody.patterns.baskets.evidence import MANY_ROWS, spmf_format
from orebody.patterns.baskets.from_files import Keywords, read_files, read_or_advise
from orebody.patterns.baskets.list_columns import key_columns
from orebody.patterns.baskets.python_lists import arrow_lists, as_list
from orebody.patterns.baskets.request import BasketRequest, Names
from orebody.patterns.sequences.collection import Sequences, code_events, read_markers

if TYPE_CHECKING:
    from orebody.tables.table import Table

_NAME_THE_COLUMNS = (
    "For a row an item, name the columns with --sequence, --time and --item, or in Python with "
    "Table.sequences."
)
_EVENTS = (list, tuple, set, frozenset, np.ndarray)


def read_sequences(
    paths: Paths,
    *,
    sequence: Names = None,
    time: str | None = None,
    item: str | None = None,
    where: str | None = None,
    layout: Literal["lines", "id-lines"] | None = None,
    engine: Engine | None = None,
    **reading: Any,
) -> Sequences:
    """Sequences from files: SPMF's format, a sequence a line, a column of lists, or order lines.

    >>> import pathlib, tempfile
    >>> with tempfile.TemporaryDirectory() as folder:
    ...     _ = (path := pathlib.Path(folder, "visits.txt")).write_text("1 2 -1 3 -1 -2\\n")
    ...     read_sequences(path)["events"].to_pylist()
    [[[1, 2], [3]]]

    Args:
        paths: Files, folders, globs, or `"-"` for standard input.
        sequence: With `time` and `item`, the columns of order lines. See `Table.sequences`.
        where: A SQL condition that a table's rows must meet.
        layout: `"lines"` is a sequence a line, each item an event. `"id-lines"` starts with an id.
        engine: Where jobs on these sequences run, unless they name another.
        reading: `sep`, `encoding`, `types`, `ignore_case` and the like, as for `read_baskets`.
    """
    if hasattr(paths, "columns"):
        raise UsageError("read_sequences takes paths.\nPass a frame to ob.as_sequences.")
    if layout not in (None, "lines", "id-lines") or (layout and (sequence or item or where)):
        raise UsageError("For sequences, --layout is lines or id-lines, and they have no columns.")
    if bool(sequence or time) and not (sequence and item):
        raise UsageError("Order lines take both --sequence and --item, and usually --time.")
    options = ReadOptions(**{name: value for name, value in reading.items() if value is not None})
    files = find_inputs(paths, options.encoding, engine.limit if engine else None)
    name = files[0].name + f" (and {counted(len(files) - 1, 'more file')})" * (len(files) > 1)

    def read(more: Keywords) -> Baskets:
        asked = {"sequence": sequence, "time": time, "item": item, "layout": layout, **more}
        lines, roles = asked.pop("layout"), {x: asked.pop(x) for x in ("sequence", "time", "item")}
        told = replace(options, **asked)
        if not (roles["item"] or where) and (lines or files[0].format in ("text", "xlsx")):
            return _from_lines(files, name, told, lines)
        from orebody.tables.reading import table_of

        table = table_of(files, told, engine)
        table = table.where(where) if where else table
        if roles["sequence"]:
            return _from_table(table.sequences(**roles), None, told)
        return _from_table(table, roles["item"], told)

    baskets = read_or_advise(read, "ob.read_sequences")
    baskets = replace(baskets, description=f"{name}: {baskets.description}", engine=engine)
    progress.note(f"Reading {baskets.description}.")
    return Sequences(baskets._ignoring_case(options.missing) if options.ignore_case else baskets)


def _from_lines(files: list[InputFile], name: str, options: ReadOptions, layout: Any) -> Baskets:
    head = ends_of(files[0], options.encoding).head if files[0].format == "text" else None
    lines = [line for line in (lines_of(head) if head else ()) if not line.startswith(("@", "#"))]
    if not layout and (spmf_format(lines) or "").startswith("sequence"):
        baskets = read_files(files, name, replace(options, sep=" "), BasketRequest("lines"), None)
        baskets = baskets._mapped(read_markers(inline=baskets.small), from_text=True)
        return replace(baskets, description="SPMF's format")
    try:
        baskets = read_files(files, name, options, BasketRequest(layout), None)
    except AmbiguousError as error:
        readings = dict(_for_sequences(error.readings))
        raise AmbiguousError(f"{error.cause}\n{_NAME_THE_COLUMNS}", readings) from None
    several = sum(holds_list(line) or " " in line.strip() for line in lines)
    if not (layout or options.sep) and len(lines) > MANY_ROWS and 50 * several < len(lines):
        raise AmbiguousError(
            f"Nearly every line of {name} would be a sequence of one item.{excerpt(lines)}\n"
            "Put each sequence on one line, with spaces or commas between its items.",
            {"If that is so": {"layout": "lines"}},
        )
    return replace(baskets, description=baskets.description.replace("basket", "sequence"))


def _for_sequences(readings: Mapping[str, Keywords]) -> Iterator[tuple[str, Keywords]]:
    """The readings of baskets that suit sequences too. Those with a time come first."""
    allowed = {"layout", "header", "sep", "skip_bad_rows", "missing", "basket", "item"}
    for meaning in sorted(readings, key=lambda x: not isinstance(readings[x].get("basket"), list)):
        keywords = dict(readings[meaning])
        if keywords.keys() - allowed or "lines" not in keywords.get("layout", "lines"):
            continue
        if isinstance(key := keywords.pop("basket", None), list):
            timed = {"sequence": key[0], "time": key[1], **keywords}
            yield f"If each row is one item of a sequence, and {key[1]} is its time", timed
        elif key:
            yield "If each row is the next event of a sequence", {"sequence": key, **keywords}
        else:
            yield meaning.replace("basket", "sequence"), keywords


def as_sequences(data: Any, *, ignore_case: bool = False) -> Sequences:
    """Sequences from nested lists, a path, or a table or frame with a column of lists.

    Each sequence lists its events in order. An event is a collection of items, or one item. A
    table may also have a column `times`, with a list of the events' times in each row.

    >>> as_sequences([["tea", {"pot"}]])["events"].to_pylist()
    [[['tea'], ['pot']]]
    """
    if isinstance(data, str | os.PathLike):
        return read_sequences(data, ignore_case=ignore_case)
    if isinstance(data, Sequences):
        baskets = data._baskets
    elif isinstance(data, Baskets):
        baskets = data
    elif isinstance(data, pa.Table):
        baskets = _coded(TableSource(data), data.schema, None, None)
    elif isinstance(data, Mapping) or hasattr(data, "columns") or hasattr(data, "schema"):
        from orebody.tables.table import Table

        baskets = _from_table(Table(data), None, None)
    elif isinstance(data, Iterable):
        table = pa.Table.from_arrays([_arrow_sequences(data)], ["events"])
        baskets = _coded(ListTables(table, "events"), table.schema, None, None)
    else:
        raise UsageError(
            f"Cannot take sequences from {type(data).__name__}.\n"
            "Pass lists of events, a table with a column of them, or a path."
        )
    return Sequences(baskets._ignoring_case() if ignore_case else baskets)


def _arrow_sequences(data: Any) -> pa.Array | pa.ChunkedArray:
    if isinstance(data, pa.Array):
        return data
    if hasattr(data, "__arrow_c_stream__") and getattr(data, "dtype", None) != "object":
        return pa.chunked_array(data)
    sequences = list(map(_events_of, data))
    events = [x if isinstance(x, _EVENTS) else (x,) for some in sequences for x in some or ()]
    offsets = np.cumsum([0, *(len(some or ()) for some in sequences)], dtype=np.int32)
    absent = to_arrow(np.array([some is None for some in sequences], bool))
    return pa.ListArray.from_arrays(to_arrow(offsets), arrow_lists(events), mask=absent)


def _events_of(sequence: Any) -> list[Any] | None:
    if isinstance(sequence, str | bytes | Set | Mapping):
        raise InputError(
            f"Each sequence must list its events in order, not be a {type(sequence).__name__}.\n"
            'Write it like ["tea", "pot"], or like [{"tea", "jam"}, {"pot"}] for larger events.'
        )
    return as_list(sequence)


def _from_table(table: "Table", column: str | None, file: ReadOptions | None) -> Baskets:
    plan = table._plan
    file = file or (ReadOptions() if plan.from_text else None)
    column = table.select(column).columns[0] if column else None
    baskets = _coded(table, plan.guessed_schema, column, file)
    return replace(
        baskets, from_text=plan.from_text, engine=plan.engine, ignore_case=plan.ignore_case
    )


def _coded(
    origin: "Source | Table", schema: pa.Schema, column: str | None, file: ReadOptions | None
) -> Baskets:
    lists = [field.name for field in schema if is_list(field.type)]
    times = "times" if "times" in lists and len(lists) > 1 else None
    choices = [name for name in lists if name != times and column in (None, name)]
    if len(choices) != 1:
        raise InputError(
            f"Sequences are one column of lists, and the columns are {listed(schema.names, 20)}.\n"
            + ("Keep one, or name it with --item." if choices else _NAME_THE_COLUMNS)
        )
    params = {
        "column": choices[0],
        "times": times,
        "keys": key_columns(schema, choices[0]),
        "from_file": file is not None,
        "missing": list(file.missing if file else ()),
    }
    keys = f", one for each {', '.join(key_columns(schema, choices[0]))}" * bool(params["keys"])
    return Baskets(
        origin, code_events(params), description=f"lists of events{keys}", trimmed=file is not None
    )
