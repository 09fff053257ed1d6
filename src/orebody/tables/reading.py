"""Tables from files and from generating functions."""

import os
from collections.abc import Callable, Mapping, Sequence
from typing import Any

import numpy as np

from orebody._support.arguments import whole_number
from orebody.engines.protocol import Engine
from orebody.files.read.column_names import matching, resolve
from orebody.files.read.dataset import Dataset
from orebody.files.read.inputs import InputFile, Paths, find_inputs
from orebody.files.read.read_options import ReadOptions
from orebody.tables.steps.origins import Files
from orebody.tables.steps.user_code import Generate
from orebody.tables.table import Table, checked


def read_table(
    paths: Paths,
    *,
    sep: str | None = None,
    encoding: str = "utf-8",
    header: bool | None = None,
    missing: str | Sequence[str] = (),
    types: Mapping[str, Any] | None = None,
    skip_bad_rows: bool = False,
    sheet: str | None = None,
    keep_totals: bool = False,
    engine: Engine | None = None,
) -> Table:
    """A lazy table over text, Parquet, Feather, JSON or ARFF files, or workbooks.

    Args:
        paths: Files, folders, globs, or `"-"` for standard input.
        sep: The text between values, if it cannot be told from the file.
        encoding: The files' text encoding.
        header: Whether the first line names the columns, if that cannot be told from the file.
        missing: Texts that stand for a missing value in every column, besides the empty cell.
        types: For each column, a type such as `"text"` or `"date:%d/%m/%Y"`, or a function that
            parses one value.
        skip_bad_rows: Skip and count the rows that cannot be read, instead of refusing them.
        sheet: The sheet of a workbook that has several.
        keep_totals: Read rows that look like totals, units or notes as data.
        engine: Where the table is computed.

    >>> import pathlib, tempfile
    >>> with tempfile.TemporaryDirectory() as folder:
    ...     path = pathlib.Path(folder, "sales.csv")
    ...     _ = path.write_text("shop;price\\nnorth;2,5\\nsouth;NA\\n")
    ...     read_table(path)["price"].to_pylist()
    [2.5, None]
    """
    options = ReadOptions(
        sep=sep,
        encoding=encoding,
        header=header,
        missing=(missing,) if isinstance(missing, str) else tuple(missing),
        types=dict(types or {}),
        skip_bad_rows=skip_bad_rows,
        sheet=sheet,
        keep_totals=keep_totals,
    )
    return table_of(
        find_inputs(paths, options.encoding, engine.limit if engine else None), options, engine
    )


def table_from(data: Any) -> Table:
    """A function's `table` argument: a path, a list of paths, or whatever `Table` takes."""
    first = data[0] if isinstance(data, list | tuple) and data else data
    return read_table(data) if isinstance(first, str | os.PathLike) else Table(data)


def table_of(
    files: Sequence[InputFile], options: ReadOptions, engine: Engine | None = None
) -> Table:
    return Table(Files(Dataset(files, options)), engine=engine)


def tables_of(groups: Sequence[Paths], options: ReadOptions, engine: Engine) -> list[Table]:
    """Tables read with the same options. A type applies in each one that has its column."""
    datasets = [
        Dataset(find_inputs(paths, options.encoding, engine.limit), options, shares_types=True)
        for paths in groups
    ]
    names = list(dict.fromkeys(name for dataset in datasets for name in dataset.formats))
    for name in options.types:
        if not matching(name, names):
            resolve(name, names)
    return [Table(Files(dataset), engine=engine) for dataset in datasets]


def generate(
    n: int,
    function: "Callable[[np.ndarray, np.random.Generator], Any]",
    *,
    seed: int = 0,
    engine: Engine | None = None,
) -> Table:
    """A table of `n` rows that your function makes, the same on every evaluation and engine.

    >>> squares = generate(3, lambda indices, rng: {"square": indices**2})
    >>> squares.to_arrow()["square"].to_pylist()
    [0, 1, 4]

    Args:
        function: Gets an array of row numbers and a NumPy random generator, and returns those rows
            as a dict of columns or an Arrow table.
        seed: Decides the generator's draws.
    """
    rows, seed = whole_number(n, "n", least=0), whole_number(seed, "seed", least=0)
    return Table(Generate(rows, checked(function), seed), engine=engine)
