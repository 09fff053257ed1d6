"""What every tabular result can do, given its schema and a stream of its rows."""

import shutil
from abc import ABC, abstractmethod
from collections.abc import Iterator
from typing import Any

import pyarrow as pa

from orebody._support.wording import counted, size_text
from orebody.engines.protocol import Engine, Partitions
from orebody.errors import TooLargeError, import_extra
from orebody.files.read.inputs import PathLike
from orebody.files.write import batches as streams
from orebody.files.write.output import Rows, write_file
from orebody.files.write.output import Size as Size

_ALWAYS_FITS = 64 << 20


class Result(ABC):
    advice = "Ask for fewer rows."
    """What to try when the result is too large."""

    @property
    @abstractmethod
    def schema(self) -> pa.Schema: ...

    @abstractmethod
    def batches(self) -> Iterator[pa.RecordBatch]:
        """The rows in order, a batch at a time. It may be called more than once."""

    @abstractmethod
    def __len__(self) -> int: ...

    def size(self) -> Size | None:
        """The size, if it is known without making the rows."""
        return None

    def memory_limit(self) -> int:
        """The bytes that collecting the rows may take."""
        import psutil

        return int(psutil.virtual_memory().available)

    def metadata(self) -> dict[str, Any]:
        """Facts that a Parquet file keeps beside the rows, as JSON values."""
        return {}

    def title(self) -> str:
        size = self.size()
        return f"{type(self).__name__}: {counted(size.rows if size else len(self), 'row')}"

    def preview(self, rows: int) -> pa.Table:
        """The rows worth showing first."""
        return streams.first_rows(self.schema, self.batches(), rows)

    def to_arrow(self) -> pa.Table:
        """All the rows. Items keep their compact form: narrow integers or dictionary codes."""
        self._check_fits(self.schema)
        return pa.Table.from_batches(self.batches(), self.schema)

    def to_pandas(self) -> Any:
        pandas = import_extra("pandas", "pandas")
        table = self._plain_table(bytes_per_list=120)
        frame = table.to_pandas()
        for index, column in enumerate(table.columns):
            # By default pandas would turn these into floats, and round the large ones.
            if pa.types.is_integer(column.type) and column.null_count:
                nullable = pandas.api.types.pandas_dtype(
                    str(column.type).title().replace("Ui", "UI")
                )
                frame.isetitem(index, column.to_pandas(types_mapper={column.type: nullable}.get))
        return frame

    def to_polars(self) -> Any:
        return import_extra("polars", "polars").from_arrow(self._plain_table(), rechunk=False)

    def distributed(self) -> tuple[Engine, Partitions] | None:
        """The rows as an engine's partitions, if they are made there."""
        return None

    def to_spark(self, spark: Any = None) -> Any:
        """A Spark DataFrame. Rows that were made on the cluster do not pass through the driver."""
        from orebody.engines.spark.results import to_frame

        return to_frame(self.schema, self.distributed(), self.batches, spark)

    def __arrow_c_stream__(self, requested_schema: Any = None) -> Any:
        reader = pa.RecordBatchReader.from_batches(
            streams.plain_schema(self.schema), streams.plain_batches(self.schema, self.batches())
        )
        return reader.__arrow_c_stream__(requested_schema)

    def __iter__(self) -> Iterator[dict[str, Any]]:
        """Each row as a dict."""
        for batch in streams.cut(streams.plain_batches(self.schema, self.batches()), 1 << 18):
            yield from batch.to_pylist()

    def outgoing(self) -> Rows:
        """The result as the writers take it."""
        return Rows(self.schema, self.batches(), self.metadata(), self.size(), self.advice)

    def write(self, path: PathLike) -> int:
        """Stream to a .csv, .tsv, .parquet, .jsonl, .xlsx or .txt file; return the row count.

        The file appears only once it is whole.
        """
        return write_file(path, self.outgoing())

    def to_text(self, rows: int = 10) -> str:
        """The preview as an aligned table, as wide as the terminal at most."""
        from orebody.files.write.display import text_table

        shown, footer = self._shown(rows)
        return (
            f"{text_table(shown, shutil.get_terminal_size((120, 24)).columns)}\n{footer}".rstrip()
        )

    def show(self, rows: int = 20) -> None:
        print(self.to_text(rows))

    def __repr__(self) -> str:
        return f"{self.title()}\n{self.to_text()}"

    def _repr_html_(self) -> str:
        from orebody.files.write.display import html_table

        shown, footer = self._shown(10)
        return html_table(shown, self.title(), footer)

    def _shown(self, rows: int) -> tuple[pa.Table, str]:
        first, size = self.preview(rows + 1), self.size()
        more = counted(size.rows - rows, "more row") if size else "more rows"
        return first.slice(0, rows), f"... and {more}" if first.num_rows > rows else ""

    def _plain_table(self, bytes_per_list: int = 0) -> pa.Table:
        plain = streams.plain_schema(self.schema)
        self._check_fits(plain, bytes_per_list)
        return pa.Table.from_batches(streams.plain_batches(self.schema, self.batches()), plain)

    def _check_fits(self, schema: pa.Schema, bytes_per_list: int = 0) -> None:
        size = self.size()
        if size is None:
            return
        items = [_width(kind.value_type) for kind in schema.types if pa.types.is_nested(kind)]
        row_bytes = sum(map(_width, schema.types)) + bytes_per_list * len(items)
        needed = size.rows * row_bytes + size.values * min(items, default=0)
        if needed > _ALWAYS_FITS and needed > (limit := self.memory_limit()):
            raise TooLargeError(
                f"The answer has {counted(size.rows, 'row')} and needs at least "
                f"{size_text(needed)} of memory, but {size_text(limit)} is free.\n"
                f"{self.advice} Or stream it to a file with write()."
            )


def _width(kind: pa.DataType) -> int:
    """The least bytes that a value takes. Text and lists take an offset."""
    fixed = pa.types.is_primitive(kind) or pa.types.is_dictionary(kind)
    return int(kind.bit_width) // 8 if fixed else 4
