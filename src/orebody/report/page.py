"""The frame of a report: one HTML file that needs no network."""

import base64
import hashlib
import math
from collections.abc import Sequence
from importlib import resources
from pathlib import Path
from typing import Any, NamedTuple

import pyarrow as pa

from orebody._support.wording import printable
from orebody.errors import UsageError, import_extra
from orebody.files.places import locate
from orebody.files.read.inputs import PathLike
from orebody.files.write.atomic import atomic_file, check_output
from orebody.files.write.legend import Digits, Legend
from orebody.report.charts import chart_svg


class Section(NamedTuple):
    heading: str
    note: str = ""
    charts: Sequence[Any] = ()
    """Altair charts, shown side by side."""
    table: pa.Table | None = None
    """Every row is shown, so keep to a few thousand. It sorts and searches."""
    drawing: str = ""
    """What `render` made of a template."""
    legend: Legend | None = None
    """Orders, formats and explains the table's columns."""


class Cell(NamedTuple):
    text: str
    order: str | None = None
    """A number's full value, as JavaScript reads it."""


def check_installed() -> None:
    """Refuse now, and not after the work, if the libraries that draw reports are missing."""
    for module in ("jinja2", "altair", "vl_convert"):
        import_extra(module, "report")


def check_page(path: PathLike) -> None:
    if (suffix := Path(locate(path)).suffix.lower()) not in ("", ".html", ".htm"):
        raise UsageError(f"A report is an HTML page, not {suffix}.\nEnd its name with .html.")
    check_installed()


def render(template: str, **values: Any) -> str:
    """Fill a file of `templates`, escaping every value."""
    jinja = import_extra("jinja2", "report")
    environment = jinja.Environment(
        loader=jinja.PackageLoader(__package__),
        autoescape=True,
        undefined=jinja.StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    environment.filters.update(cell=cell, svg=chart_svg)
    return str(environment.get_template(template).render(values))


def cell(value: Any, digits: Digits | None = None) -> Cell:
    if isinstance(value, bool):
        return Cell("yes" if value else "no")
    if isinstance(value, list) and value and isinstance(value[0], list):
        return Cell(" → ".join(cell(event).text for event in value))
    if isinstance(value, list):
        return Cell(" + ".join(cell(str(item)).text for item in value))
    if isinstance(value, int):
        return Cell(f"{value:,}", str(value))
    if not isinstance(value, float):
        return Cell("" if value is None else printable(str(value)))
    if math.isnan(value):
        return Cell("")
    if math.isinf(value):
        return Cell("∞", "Infinity") if value > 0 else Cell("-∞", "-Infinity")
    if digits:
        return Cell(digits.text(value), repr(value))
    return Cell(f"{value:,.0f}" if 1000 <= abs(value) < 1e15 else f"{value:.4g}", repr(value))


def write_page(
    path: PathLike, title: str, facts: Sequence[tuple[str, str]], sections: Sequence[Section]
) -> None:
    """Write a page that opens with labelled facts. All its text is shown as text."""
    check_output(path := locate(path))
    script = resources.files(__package__).joinpath("templates", "page.js").read_text("utf-8")
    page = render(
        "page.html",
        title=title,
        facts=[(label, printable(value)) for label, value in facts],
        sections=sections,
        script=script,
        script_hash=base64.b64encode(hashlib.sha256(script.encode()).digest()).decode(),
    )
    with atomic_file(path) as stream:
        stream.write(page.encode(errors="replace"))
