"""The steps of `Table` that choose, order and compute its own rows and columns."""

from collections.abc import Iterable, Mapping
from numbers import Real
from typing import Self

from orebody._support.arguments import whole_number
from orebody.errors import UsageError
from orebody.tables.lazy_result import LazyResult
from orebody.tables.run import Step
from orebody.tables.selectors import Names, as_list, one_text
from orebody.tables.steps import column_steps, row_steps, sampling
from orebody.tables.steps.column_steps import named_texts


class RowsAndColumns(LazyResult):
    """`Table` adds the steps that group, combine and reshape."""

    @property
    def _step(self) -> Step:
        return self._plan.step

    def _then(self, step: Step, *others: LazyResult) -> Self:
        return type(self)(self._plan.then(step, *(other._plan for other in others)))

    def where(self, condition: str) -> Self:
        """The rows for which a SQL condition is true.

        >>> from orebody import Table
        >>> Table({"x": [3, 1, 2]}).where("x > 1")["x"].to_pylist()
        [3, 2]
        """
        return self._then(row_steps.Where(self._step, one_text(condition)))

    filter = where

    def rows(self, *indices: int | slice | str | Iterable[int]) -> Self:
        """Rows by their index from 0, in the table's order. Takes numbers, ranges and slices.

        >>> from orebody import Table
        >>> Table({"x": [3, 1, 2]}).rows(0, range(2, 9))["x"].to_pylist()
        [3, 2]
        """
        return self._then(row_steps.Rows(self._step, row_steps.row_ranges(indices)))

    def limit(self, count: int) -> Self:
        """The first `count` rows.

        >>> from orebody import Table
        >>> Table({"x": [3, 1, 2]}).limit(2)["x"].to_pylist()
        [3, 1]
        """
        return self._then(row_steps.Limit(self._step, whole_number(count, "limit", least=0)))

    def head(self, n: int = 10) -> Self:
        """The first `n` rows.

        >>> from orebody import Table
        >>> Table({"x": [3, 1, 2]}).head(1)["x"].to_pylist()
        [3]
        """
        return self.limit(n)

    def sort_by(self, *keys: Names, descending: bool = False) -> Self:
        """A stable sort by keys like `"price desc"`. Missing values come last.

        >>> from orebody import Table
        >>> Table({"x": [3, 1, 2]}).sort_by("x desc")["x"].to_pylist()
        [3, 2, 1]
        """
        return self._then(row_steps.Sort(self._step, as_list(*keys), descending))

    sort = sort_by

    def distinct(self, *by: Names) -> Self:
        """The first row of each combination of these columns, or of all.

        >>> from orebody import Table
        >>> Table({"k": ["a", "b", "a"], "x": [1, 2, 3]}).distinct("k")["x"].to_pylist()
        [1, 2]
        """
        return self._then(row_steps.Distinct(self._step, as_list(*by)))

    def sample(self, n: int | None = None, *, fraction: float | None = None, seed: int = 0) -> Self:
        """`n` rows at random, or each row with the chance `fraction`. They keep their order.

        >>> from orebody import Table
        >>> len(Table({"x": range(100)}).sample(5, seed=1))
        5
        """
        if (n is None) == (fraction is None) or (isinstance(n, float) and 0 < n < 1):
            raise UsageError("sample takes a number of rows or a fraction, as in fraction=0.1.")
        if fraction is not None and not (isinstance(fraction, Real) and 0 <= fraction <= 1):
            raise UsageError(f"A sample's fraction is from 0 to 1, not {fraction!r}.")
        count = None if n is None else whole_number(n, "A sample's size", least=0)
        seed = whole_number(seed, "seed", least=0)
        return self._then(sampling.Sample(self._step, count, fraction, seed))

    def select(self, /, *items: Names, **named: str) -> Self:
        """Keep only these columns: names, or selectors like `type:number`, `a..d` and `sales_*`.

        A keyword adds a computed column, as in `with_columns`.

        >>> from orebody import Table
        >>> list(Table({"a": [1], "b": [2]}).select("b", total="a + b"))
        [{'b': 2, 'total': 3}]
        """
        return self._then(column_steps.Select(self._step, named_texts(items, named)))

    def drop(self, *selectors: Names) -> Self:
        """The table without these columns.

        >>> from orebody import Table
        >>> Table({"a": [1], "b": [2]}).drop("a").columns
        ['b']
        """
        return self._then(column_steps.Drop(self._step, as_list(*selectors)))

    def rename(self, names: Mapping[str, str] = {}, /, **more: str) -> Self:
        """Give columns new names, as `old="new"`.

        >>> from orebody import Table
        >>> Table({"a": [1], "b": [2]}).rename(a="first").columns
        ['first', 'b']
        """
        pairs = tuple((one_text(old), one_text(new)) for old, new in {**names, **more}.items())
        return self._then(column_steps.Rename(self._step, pairs))

    def with_columns(self, /, *items: Names, **named: str) -> Self:
        """Add or replace columns, as `name="SQL expression"`. Each can use those before it.

        >>> from orebody import Table
        >>> list(Table({"a": [1], "b": [2]}).with_columns(total="a + b"))
        [{'a': 1, 'b': 2, 'total': 3}]
        """
        return self._then(column_steps.Compute(self._step, named_texts(items, named)))

    def as_numbers(self, *selectors: Names) -> Self:
        """Read as numbers any of these columns that is text only to keep 1.1 and 1.10 apart.

        >>> import pathlib, tempfile, orebody as ob
        >>> with tempfile.TemporaryDirectory() as folder:
        ...     _ = (path := pathlib.Path(folder, "x.csv")).write_text("x\\n1.1\\n1.10\\n")
        ...     ob.read_table(path).as_numbers("x")["x"].to_pylist()
        [1.1, 1.1]
        """
        return self._then(column_steps.AsNumbers(self._step, as_list(*selectors)))
