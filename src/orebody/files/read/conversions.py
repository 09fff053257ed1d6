"""Formats that are read by converting them to one that has a reader.

Each function writes the file `target`, or raises `ValueError` if its input is malformed.
"""

import csv
import re
from collections.abc import Iterable, Iterator
from itertools import islice
from pathlib import Path

import pyarrow as pa

from orebody.files.types.arrow import mapped, without_views

_BATCH_CELLS = 200_000
_END_BYTES = 1 << 16
_ARFF_QUOTED = r"""'(?:[^'\\]|\\.)*+'|"(?:[^"\\]|\\.)*+["]"""
_ARFF_VALUE = rf"""(?:{_ARFF_QUOTED}|[^\s,'"{{}}]++)"""
_ARFF_ATTRIBUTE = re.compile(rf" *@attribute +({_ARFF_QUOTED}|[^ {{,]+)[ ,]*(.*)", re.IGNORECASE)
_ARFF_NOMINAL = re.compile(rf"\{{\s*+(?:{_ARFF_VALUE}\s*+(?:,\s*+|(?=\}})))++\}}")
_ARFF_BEFORE_COMMENT = re.compile(rf"""(?:{_ARFF_QUOTED}|[^'"%]|(?<=[^\s}}])%)*+(?=%)""")


def feather_to_parquet(source: pa.NativeFile, target: str) -> None:
    import pyarrow.parquet as pq

    file = pa.ipc.open_file(source)
    schema = pa.schema(mapped(pa.struct(file.schema), without_views))
    with pq.ParquetWriter(target, schema, compression="none") as writer:
        for index in range(file.num_record_batches):
            writer.write_batch(file.get_batch(index).cast(schema))


def json_array_to_lines(source: str, target: str) -> None:
    """DuckDB streams the elements as they are written, so numbers keep their spelling."""
    import duckdb

    settings = {"threads": "1", "autoinstall_known_extensions": "false", "temp_directory": ""}
    query = "SELECT json FROM read_json_objects(?, format = 'array', compression = 'uncompressed')"
    try:
        with duckdb.connect(config={**settings}) as database, Path(target).open("wb") as out:
            elements = database.execute(query, [str(source)])
            while batch := elements.fetchmany(1000):
                lines = ((text or "null").replace("\r", "").replace("\n", "") for (text,) in batch)
                out.write("\n".join([*lines, ""]).encode())
    except duckdb.Error as error:
        cause = str(error).partition("\n")[0].replace(f' in file "{source}"', "")
        raise ValueError(cause.partition(": ")[2].rstrip(". ")) from error
    with Path(source).open("rb") as text:  # DuckDB lets an array end at a comma.
        text.seek(max(0, Path(source).stat().st_size - _END_BYTES))
        if not text.read().rstrip().endswith(b"]"):
            raise ValueError("it ends before its closing bracket")


def arff_to_parquet(lines: Iterable[str], target: str) -> None:
    """Dense or sparse. Numeric attributes become numbers, and all others text."""
    import arff
    import pyarrow.parquet as pq

    number = 0  # The library counts the lines only as far as the data.

    def plain_lines() -> Iterator[str]:
        nonlocal number
        for line in lines:
            number += 1
            bare = _ARFF_BEFORE_COMMENT.match(line) if "%" in line else None
            yield _plain_declaration(bare[0] if bare else line)

    try:
        parsed = arff.load(plain_lines(), return_type=arff.DENSE_GEN)
        schema = pa.schema(
            (
                re.sub(r"\\(['\"%\\])", r"\1", name),
                pa.float64() if kind in ("NUMERIC", "REAL") else pa.string(),
            )
            for name, kind in parsed["attributes"]
        )
        with pq.ParquetWriter(target, schema) as writer:
            while rows := list(islice(parsed["data"], max(100, _BATCH_CELLS // len(schema)))):
                writer.write_table(
                    pa.table(list(map(list, zip(*rows, strict=True))), schema=schema)
                )
    except arff.ArffException as error:
        # Its own `str` fails if the line has a percent sign.
        cause = re.sub(r",? (?:at|in) line %d|\.$", "", error.message).replace("%%", "%")
        raise ValueError(f"line {number:,}: {cause}") from error
    except csv.Error as error:
        raise ValueError(f"line {number:,}: {error}") from error


def _plain_declaration(line: str) -> str:
    """The library knows no dates, ranges or tabs, and cuts short an `integer` such as 1.5."""
    if not line.lstrip().startswith("@"):
        return line
    line = line.replace("\t", " ")
    if not (found := _ARFF_ATTRIBUTE.match(line)):
        return line
    name, kind = found.groups()
    if re.match("integer|real|numeric", kind, re.IGNORECASE):
        kind = "numeric"
    elif kind.startswith("{"):
        # It takes exponential time to reject a list, and misreads a quote before a space.
        sound = _ARFF_NOMINAL.fullmatch(kind.rstrip())
        kind = "{" + ",".join(re.findall(_ARFF_VALUE, kind)) + "}" if sound else "?"
    return f"@attribute {name} {'string' if kind.lower().startswith('date') else kind}"
