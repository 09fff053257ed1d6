"""Plain itemsets: a line of items for each set."""

import pyarrow as pa

from orebody._support.arrays import texts
from orebody.files.write import cells
from orebody.files.write.line_formats import Lines


class TxtFormat:
    """The first column's lists, joined by commas. An item that holds a comma is quoted."""

    warning = ""
    ending: str | None = "\n"

    def __init__(self) -> None:
        self.joiners, self.opening = [cells.ListJoiner(_quoted_text)], ""
        self.header = Lines.of(texts([]))

    def lines(self, batch: pa.RecordBatch) -> Lines:
        return Lines.of(cells.join(cells.or_else(self.joiners[0](batch.column(0)), ""), "\n"))


def _quoted_text(items: pa.Array) -> pa.StringArray:
    return cells.quote_where_needed(cells.plain_text(items), ",")
