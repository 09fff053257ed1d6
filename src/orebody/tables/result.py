"""What every result can do, given its schema and a stream of its rows.

A new kind of result defines `schema`, `batches` and `__len__`. To keep its kind and settings
through `where`, `sort_by`, `head` and pickling, it also defines `_with_rows`. Names that start
with an underscore are for the package, and are kept out of users' tab completion.
"""

import shutil
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator, Sequence
from functools import cached_property
from typing import TYPE_CHECKING, Any, Self, cast

import pyarrow as pa

from orebody._support.arguments import whole_number
from orebody._support.wording import counted, size_text
from orebody.engines import ipc
from orebody.engines.default import engine_for
from orebody.engines.local.engine import Local
from orebody.engines.memory import SMALLEST
from orebody.engines.protocol import Engine, Partitions, is_cluster
from orebody.engines.sources import Units
from orebody.errors import TooLargeError, import_extra
from orebody.files.read.column_names import column_named
from orebody.files.read.inputs import PathLike
from orebody.files.write import batches as streams
from orebody.files.write.legend import Legend
from orebody.files.write.outgoing import Outgoing
from orebody.files.write.outgoing import Size as Size
from orebody.files.write.output import write_file
from orebody.tables.partitioned import Partitioned

if TYPE_CHECKING:
    from orebody.tables.run import Step

_ALWAYS_FITS = 64 << 20
_BATCH_ROWS = 1 << 16
_FEW_FOR_A_CLUSTER = 1_000_000
"""The driver filters or sorts this many rows in less time than a cluster does."""


class Result(ABC):
    """Rows with named columns, in a fixed order.

    `len(result)` counts the rows, `result["name"]` gives a column as an Arrow array, and iterating
    gives a dict for each row.
    """

    _engine: Engine | None = None
    """The engine that made the rows. `where`, `sort_by` and `head` keep to its memory limit."""
    _sorted = False
    """Whether the user chose the rows' order, which a preview must then keep."""
    _advice = "Ask for fewer rows."
    """What to try when the result is too large."""
    _glance = 10
    """How many rows its repr and its notebook view show."""
    _source: str | None = None
    """What a command read to make the rows, for a workbook to say."""

    @property
    @abstractmethod
    def schema(self) -> pa.Schema:
        """The columns' names and Arrow types."""

    @abstractmethod
    def batches(self) -> Iterator[pa.RecordBatch]:
        """The rows in order, a batch at a time. It may be called more than once.

        >>> import orebody as ob
        >>> sum(batch.num_rows for batch in ob.Table({"x": [1, 2]}).batches())
        2
        """

    @abstractmethod
    def __len__(self) -> int: ...

    def _size(self) -> Size | None:
        """The size, if it is known without making the rows."""
        return None

    def _with_rows(self, rows: "PlainResult") -> "Result":
        """A result of this kind and with these settings, whose rows are some of this one's.

        `rows` has the same schema, may be larger than memory, and can be read many times.
        """
        return rows

    def _metadata(self) -> dict[str, Any]:
        """Settings that a Parquet file keeps beside the rows, as JSON values."""
        return {}

    def _title(self) -> str:
        size = self._size()
        return f"{type(self).__name__}: {counted(size.rows if size else len(self), 'row')}"

    def _legend(self) -> Legend | None:
        """How the rows were mined and what their columns mean. A plain table has none."""
        return None

    def _preview(self, rows: int) -> pa.Table:
        """The rows worth showing first."""
        return pa.Table.from_batches(streams.first(self.batches(), rows), self.schema)

    def where(self, condition: str) -> Self:
        """The rows for which a SQL condition is true, as the same kind of result.

        >>> import orebody as ob
        >>> sets = ob.frequent_itemsets([["a", "b"], ["a"]], min_count=1)
        >>> list(sets.where("count > 1"))
        [{'items': ['a'], 'count': 2, 'support': 1.0}]
        """
        from orebody.tables.selectors import one_text
        from orebody.tables.steps.row_steps import Where

        return self._queried(lambda source: Where(source, one_text(condition)), self._sorted)

    def sort_by(self, *keys: str | Sequence[str], descending: bool = False) -> Self:
        """A stable sort by keys like `"count desc"`. Missing values come last.

        >>> import orebody as ob
        >>> sets = ob.frequent_itemsets([["a", "b"], ["a"]], min_count=1)
        >>> sets.sort_by("count desc")["count"].to_pylist()
        [2, 1, 1]
        """
        from orebody.tables.selectors import as_list
        from orebody.tables.steps.row_steps import Sort

        return self._queried(lambda source: Sort(source, as_list(*keys), descending), True)

    def head(self, n: int = 10) -> Self:
        """The first `n` rows. The others are not read.

        >>> import orebody as ob
        >>> len(ob.frequent_itemsets([["a", "b"], ["a"]], min_count=1).head(2))
        2
        """
        n = whole_number(n, "n", least=0)
        first = Partitioned.of(self._driver, self.schema, lambda: streams.first(self.batches(), n))
        return self._keeping(first.cached(), self._sorted)

    def __getitem__(self, name: str) -> pa.ChunkedArray:
        """One column, as an Arrow array."""
        schema = pa.schema([self.schema.field(column_named(name, self.schema.names))])
        batches = streams.plain_batches(schema, (b.select(schema.names) for b in self.batches()))
        self._check_fits(plain := streams.plain_schema(schema))
        return pa.Table.from_batches(batches, plain).column(0)

    def __reduce__(self) -> tuple[Any, ...]:
        """A pickle holds the rows and the settings, but not the input or its engine."""
        held = self._keeping(plain_result(self.to_arrow())._rows, self._sorted)
        if isinstance(held, PlainResult):
            return held.__reduce__()
        return _blank, (type(held),), held.__getstate__()

    @property
    def _driver(self) -> Engine:
        return engine_for(None, self._engine).driver

    def _queried(self, step: "Callable[[Step], Step]", sorted: bool) -> Self:
        from orebody.tables.plan import Plan
        from orebody.tables.steps.origins import ResultRows

        # The query shares the memory limit with the tasks that make this result's rows.
        driver = cast(Local, self._driver)
        engine = driver._within(max(SMALLEST, driver.limit * 2 // 3))
        plan = Plan(step(ResultRows(self.schema, self.batches)), engine)
        if rows := self._on_a_cluster():
            plan = Plan(step(ResultRows(self.schema, self.batches, rows.parts)), rows.engine)
        return self._keeping(plan.consume(Partitioned.cached), sorted)

    def _on_a_cluster(self) -> Partitioned | None:
        """The rows, if they are made on a cluster and are so many that work on them should be."""
        many = (size := self._size()) and size.rows > _FEW_FOR_A_CLUSTER
        if many and (home := self._distributed()) and is_cluster(engine := home[0]):
            return None if engine.closed else Partitioned(*home, self.schema)
        return None

    def _keeping(self, rows: Partitioned, sorted: bool) -> Self:
        plain = PlainResult(rows)
        plain._sorted = sorted
        result = self._with_rows(plain)
        result._sorted = sorted
        return cast(Self, result)

    def to_arrow(self) -> pa.Table:
        """All the rows as an Arrow table. Items stay compact: narrow integers or dictionary codes.

        >>> import orebody as ob
        >>> ob.Table({"x": [1, 2]}).to_arrow().to_pydict()
        {'x': [1, 2]}
        """
        self._check_fits(self.schema)
        return pa.Table.from_batches(self.batches(), self.schema)

    def to_pandas(self) -> Any:
        """All the rows as a pandas DataFrame.

        >>> import orebody as ob
        >>> ob.Table({"x": [1, 2]}).to_pandas().x.tolist()
        [1, 2]
        """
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
        """All the rows as a Polars DataFrame.

        >>> import orebody as ob
        >>> ob.Table({"x": [1, 2]}).to_polars().shape
        (2, 1)
        """
        return import_extra("polars", "polars").from_arrow(self._plain_table(), rechunk=False)

    def _distributed(self) -> tuple[Engine, Partitions] | None:
        """The rows as an engine's partitions, if they are made there."""
        return None

    def to_spark(self, spark: Any = None) -> Any:
        """A Spark DataFrame. Rows that were made on the cluster do not pass through the driver.

        >>> import orebody as ob
        >>> ob.Table({"x": [1, 2]}).to_spark().count()  # doctest: +SKIP
        2
        """
        from orebody.engines.spark.results import to_frame

        return to_frame(self.schema, self._distributed(), self.batches, spark)

    def __arrow_c_stream__(self, requested_schema: Any = None) -> Any:
        reader = pa.RecordBatchReader.from_batches(
            streams.plain_schema(self.schema), streams.plain_batches(self.schema, self.batches())
        )
        return reader.__arrow_c_stream__(requested_schema)

    def __iter__(self) -> Iterator[dict[str, Any]]:
        """Each row as a dict."""
        for batch in streams.cut(streams.plain_batches(self.schema, self.batches()), 1 << 18):
            yield from batch.to_pylist()

    def _outgoing(self) -> Outgoing:
        """The result as the writers take it."""

        def legend() -> Legend | None:
            return (own := self._legend()) and own.with_source(self._source)

        size, driver = self._size(), self._driver
        rows = Outgoing(self.schema, self.batches(), self._metadata(), size, self._advice)
        return rows._replace(threads=driver.slots, task_memory=driver.task_memory, legend=legend)

    def write(self, path: PathLike) -> int:
        """Stream to a .csv, .tsv, .parquet, .jsonl, .xlsx or .txt file; return the row count.

        The file appears only once it is whole.

        >>> import tempfile, orebody as ob
        >>> with tempfile.TemporaryDirectory() as folder:
        ...     ob.Table({"x": [1, 2]}).write(f"{folder}/x.csv")
        2
        """
        return write_file(path, self._outgoing)

    def to_text(self, rows: int | None = None) -> str:
        """What `show` prints: an aligned table, as wide as the terminal at most.

        >>> import orebody as ob
        >>> ob.Table({"x": [1, 2]}).to_text().split()
        ['x', '-', '1', '2']
        """
        from orebody.files.write.display import text_table

        shown, footer = self._shown(self._glance if rows is None else rows)
        return (
            f"{text_table(shown, shutil.get_terminal_size((120, 24)).columns)}\n{footer}".rstrip()
        )

    def show(self, rows: int | None = None) -> None:
        """Print the first rows, by default 20. Unsorted itemsets and rules show their best.

        >>> import orebody as ob
        >>> ob.Table({"x": [1, 2]}).show(1)
        x
        -
        1
        ... and more rows
        """
        print(self.to_text(max(20, self._glance) if rows is None else rows))

    def __repr__(self) -> str:
        return f"{self._title()}\n{self.to_text()}"

    def _repr_html_(self) -> str:
        from orebody.files.write.display import html_table

        shown, footer = self._shown(self._glance)
        return html_table(shown, self._title(), footer, self._legend())

    def _shown(self, rows: int) -> tuple[pa.Table, str]:
        rows = whole_number(rows, "rows", least=0)
        first, size = self._preview(rows + 1), self._size()
        more = counted(size.rows - rows, "more row") if size else "more rows"
        return first.slice(0, rows), f"... and {more}" if first.num_rows > rows else ""

    def _plain_table(self, bytes_per_list: int = 0) -> pa.Table:
        plain = streams.plain_schema(self.schema)
        self._check_fits(plain, bytes_per_list)
        return pa.Table.from_batches(streams.plain_batches(self.schema, self.batches()), plain)

    def _check_fits(self, schema: pa.Schema, bytes_per_list: int = 0) -> None:
        size = self._size()
        if size is None:
            return
        items = [_width(kind.value_type) for kind in schema.types if pa.types.is_nested(kind)]
        row_bytes = sum(map(_width, schema.types)) + bytes_per_list * len(items)
        needed = size.rows * row_bytes + size.values * min(items, default=0)
        if needed <= _ALWAYS_FITS:
            return
        import psutil

        if needed > (limit := psutil.virtual_memory().available):
            raise TooLargeError(
                f"The answer has {counted(size.rows, 'row')} and needs at least "
                f"{size_text(needed)} of memory, but {size_text(limit)} is free.\n"
                f"{self._advice} Or stream it to a file with write()."
            )


class OverRows(Result):
    """A result that adds settings and methods to the rows of another."""

    _rows: Result

    @property
    def schema(self) -> pa.Schema:
        return self._rows.schema

    def batches(self) -> Iterator[pa.RecordBatch]:
        return self._rows.batches()

    def __len__(self) -> int:
        return len(self._rows)

    def _distributed(self) -> tuple[Engine, Partitions] | None:
        return self._rows._distributed()


class PlainResult(Result):
    """Rows with no settings, which an engine holds or makes."""

    _engine: Engine

    def __init__(self, rows: Partitioned) -> None:
        self._rows, self._engine = rows, rows.engine

    @property
    def schema(self) -> pa.Schema:
        return self._rows.schema

    def batches(self) -> Iterator[pa.RecordBatch]:
        return self._rows.batches()

    @cached_property
    def _measured(self) -> Size:
        return self._rows.size()

    def __len__(self) -> int:
        return self._measured.rows

    def _size(self) -> Size | None:
        return self._measured

    def _title(self) -> str:
        return counted(len(self), "row")

    def _distributed(self) -> tuple[Engine, Partitions]:
        return self._rows.engine, self._rows.parts

    def __reduce__(self) -> tuple[Any, ...]:
        # Pickling a slice as a table would copy all that it was cut from.
        return _unpickled, (ipc.encode(self.to_arrow()).to_pybytes(),)


def plain_result(table: pa.Table) -> PlainResult:
    engine = engine_for(None, None)
    return PlainResult(Partitioned(engine, engine.load(Units([table])), table.schema))


def held(table: pa.Table) -> PlainResult:
    """Rows in memory, in batches of a size that suits the writers."""
    return plain_result(pa.Table.from_batches(table.to_batches(_BATCH_ROWS), table.schema))


def _blank(kind: type[Result]) -> Result:
    return object.__new__(kind)


def _unpickled(data: bytes) -> PlainResult:
    return plain_result(ipc.decode(data))


def _width(kind: pa.DataType) -> int:
    """The least bytes that a value takes. Text and lists take an offset."""
    fixed = pa.types.is_primitive(kind) or pa.types.is_dictionary(kind)
    return int(kind.bit_width) // 8 if fixed else 4
