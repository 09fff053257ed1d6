"""A few rows as an aligned table, for a terminal or a notebook."""

import html
import math
from typing import Any

import pyarrow as pa
from rich.cells import cell_len, set_cell_size

from orebody._support.wording import counted, printable
from orebody.files.write.legend import Digits, Legend, Meaning

_GAP = "  "
_NARROWEST = 14
_WIDEST = 80
_HTML_COLUMNS = 50


def _cell(value: Any, digits: Digits | None = None) -> str:
    if digits and isinstance(value, float) and math.isfinite(value):
        return digits.text(value)
    if isinstance(value, float):
        return f"{value:.6g}" if abs(value) < 100 or abs(value) >= 1e15 else str(round(value, 4))
    if isinstance(value, list) and value and all(isinstance(part, list) for part in value):
        return " > ".join(map(_cell, value))
    if isinstance(value, list):
        return "{" + ", ".join(map(_cell, value)) + "}"
    return "" if value is None else printable(str(value))


def _is_number(kind: pa.DataType) -> bool:
    return any(
        test(kind) for test in (pa.types.is_integer, pa.types.is_floating, pa.types.is_decimal)
    )


def text_table(table: pa.Table, width: int) -> str:
    """Long text is cut, and columns that do not fit in `width` are named below."""
    named = zip(table.column_names[: width // 3], table.columns, strict=False)
    columns = [[_cell(name), *map(_cell, column.to_pylist())] for name, column in named]
    numeric = [_is_number(kind) for kind in table.schema.types]
    widths = _fit([max(map(cell_len, column)) for column in columns], numeric, width)
    padded = [
        [_pad(cell, size, right) for cell in [column[0], "-" * size, *column[1:]]]
        for column, size, right in zip(columns, widths, numeric, strict=False)
    ]
    lines = [_GAP.join(row).rstrip() for row in zip(*padded, strict=True)]
    if hidden := table.column_names[len(widths) :]:
        names = f"and {counted(len(hidden), 'more column')}: {printable(', '.join(hidden[:40]))}"
        lines.append(_pad(names, width, right=False).rstrip())
    return "\n".join(lines)


def _fit(wanted: list[int], numeric: list[bool], width: int) -> list[int]:
    """Narrow the text columns, though not below what can be read; then drop the last columns."""
    floor = max(_NARROWEST, width // 3)
    for cap in range(max(_WIDEST, floor), floor - 1, -1):
        widths = [
            size if number else min(size, cap)
            for size, number in zip(wanted, numeric, strict=False)
        ]
        if sum(widths) + len(_GAP) * (len(widths) - 1) <= width:
            return widths
    while len(widths) > 1 and sum(widths) + len(_GAP) * (len(widths) - 1) > width:
        widths.pop()
    return widths


def _pad(cell: str, size: int, right: bool) -> str:
    spare = size - cell_len(cell)
    if spare < 0:
        return set_cell_size(cell, size - 3) + "..."
    return " " * spare + cell if right else cell + " " * spare


def html_table(table: pa.Table, caption: str, footer: str, legend: Legend | None) -> str:
    """With a legend, numbers look as in a workbook, and pointing at a heading explains it."""
    columns = []
    for name, column in zip(table.column_names[:_HTML_COLUMNS], table.columns, strict=False):
        sentence, digits = legend.meaning(name) if legend else Meaning("")
        style = f'style="text-align:{"right" if _is_number(column.type) else "left"}"'
        heading = f'<th {style} title="{html.escape(sentence)}">{html.escape(_cell(name))}</th>'
        texts = (html.escape(_cell(value, digits)) for value in column.to_pylist())
        columns.append([heading, *(f"<td {style}>{text}</td>" for text in texts)])
    rows = [f"<tr>{''.join(cells)}</tr>" for cells in zip(*columns, strict=True)]
    if table.num_columns > _HTML_COLUMNS:
        footer += f" and {counted(table.num_columns - _HTML_COLUMNS, 'more column')}"
    # The class stops a notebook from typesetting text between dollar signs.
    return (
        f'<div class="tex2jax_ignore mathjax_ignore"><p><b>{html.escape(caption)}</b></p>'
        f"<table>{''.join(rows)}</table><p>{html.escape(footer)}</p></div>"
    )
