"""JSON Lines: an object a row."""

import json

import pyarrow as pa
import pyarrow.compute as pc

from orebody._support.arrays import is_list, texts
from orebody.files.write import cells
from orebody.files.write.line_formats import Lines


class JsonLinesFormat:
    warning = "Wrote null in {} that held infinity or NaN, which JSON lacks. Parquet keeps them."
    ending: str | None = None

    def __init__(self, schema: pa.Schema) -> None:
        self._keys = [json.dumps(name, ensure_ascii=False) + ":" for name in schema.names]
        self.opening = "{" + "".join(self._keys[:1]) + "["
        self.joiners = [cells.ListJoiner(cells.json_text) for _ in schema]
        self.header = Lines.of(texts([]))

    def lines(self, batch: pa.RecordBatch) -> Lines:
        changed = 0

        def as_json(column: pa.Array) -> pa.StringArray:
            nonlocal changed
            changed += _not_finite(column)
            return cells.json_text(column)

        columns, pieces = batch.columns, []
        made = cells.by_type(as_json, columns)
        for place, (key, joiner) in enumerate(zip(self._keys, self.joiners, strict=True)):
            if place in made:
                pieces += [key, made[place], ","]
            else:
                pieces += [key, "[", joiner(columns[place]), "]", ","]
                changed += _not_finite(columns[place])
        return Lines.of(cells.join("{", *pieces[:-1], "}\n"), changed)


def _not_finite(column: pa.Array) -> int:
    """The infinities and NaNs in a column, at any depth."""
    kind = column.type
    if not _holds_floats(kind):
        return 0
    if pa.types.is_map(kind):
        return _not_finite(column.cast(pa.list_(kind.field(0))))
    if pa.types.is_struct(kind):
        return sum(map(_not_finite, column.flatten()))
    if is_list(kind):
        return _not_finite(column.flatten())
    if pa.types.is_dictionary(kind):
        return _not_finite(column.dictionary_decode())
    return int(pc.is_finite(column).false_count) if pa.types.is_floating(kind) else 0


def _holds_floats(kind: pa.DataType) -> bool:
    if pa.types.is_dictionary(kind):
        return _holds_floats(kind.value_type)
    inner = (kind.field(place).type for place in range(kind.num_fields))
    return pa.types.is_floating(kind) or any(map(_holds_floats, inner))
