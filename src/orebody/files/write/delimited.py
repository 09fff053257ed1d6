"""CSV and TSV."""

import pyarrow as pa

from orebody._support.arrays import is_text, texts
from orebody.files.write import cells
from orebody.files.write.line_formats import Lines


class DelimitedFormat:
    """A list is a JSON array in one cell, and a missing value is an empty cell."""

    warning = (
        "Put an apostrophe before {} that a spreadsheet would run as a formula. "
        "Parquet, JSON Lines and xlsx keep such text as it is."
    )
    ending: str | None = None

    def __init__(self, schema: pa.Schema, sep: str) -> None:
        self._sep, self.opening = sep, '"['
        self.joiners = [cells.ListJoiner(_quoted_json) for _ in schema]
        names, changed = self._cells(texts(schema.names))
        self.header = Lines.of(texts([sep.join(names.to_pylist()) + "\n"]), changed)

    def lines(self, batch: pa.RecordBatch) -> Lines:
        changed = 0

        def as_cells(column: pa.Array) -> pa.StringArray:
            nonlocal changed
            spelled, count = self._cells(column)
            changed += count
            # A row of one missing value would be a blank line, which readers skip.
            return cells.or_else(spelled, '""' * (batch.num_columns == 1))

        columns, pieces = batch.columns, []
        made = cells.by_type(as_cells, columns)
        for place, joiner in enumerate(self.joiners):
            pieces += [made[place]] if place in made else ['"[', joiner(columns[place]), ']"']
            pieces.append(self._sep)
        return Lines.of(cells.join(*pieces[:-1], "\n"), changed)

    def _cells(self, column: pa.Array) -> tuple[pa.StringArray, int]:
        kind = column.type.value_type if pa.types.is_dictionary(column.type) else column.type
        spelled, changed = cells.plain_text(column), 0
        if pa.types.is_integer(kind) or pa.types.is_floating(kind):
            return spelled, 0
        if is_text(kind):
            spelled, changed = cells.defuse_formulas(spelled)
        return cells.quote_where_needed(spelled, self._sep), changed


def _quoted_json(items: pa.Array) -> pa.StringArray:
    return cells.double_quotes(cells.json_text(items))
