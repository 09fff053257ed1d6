"""Turning Altair charts into pictures."""

import re
from pathlib import Path
from typing import Any

from orebody.errors import UsageError, import_extra
from orebody.files.places import locate
from orebody.files.read.inputs import PathLike
from orebody.files.write.atomic import atomic_file

BLUE, ORANGE = "#2f6690", "#d1661a"
_NOT_XML = re.compile("[\x00-\x08\x0b\x0c\x0e-\x1f\ud800-\udfff\ufffe\uffff]")


def check_kind(result: object, kind: type, source: str) -> None:
    if not isinstance(result, kind):
        raise UsageError(
            f"Only {kind.__name__.lower()} can be drawn here, not {type(result).__name__}.\n"
            f"Get them from {source}."
        )


def picture_format(path: PathLike) -> str:
    if (suffix := Path(path := locate(path)).suffix.lower()) not in (".svg", ".png"):
        raise UsageError(f"Cannot tell the format of {path}.\nEnd it with .svg or .png.")
    return suffix


def as_title(text: str) -> str:
    """Vega fails on a title that names a property of every JavaScript object, like `constructor`.

    It does not draw the added space.
    """
    return f"{text} "


def chart_svg(chart: Any) -> str:
    """Draw an Altair chart whose data is inline. Vega escapes its text, and fetches nothing."""
    convert = import_extra("vl_convert", "report")
    spec = _fit_for_xml(chart.to_dict(validate=False))
    return str(convert.vegalite_to_svg(spec, allowed_base_urls=[]))


def _fit_for_xml(spec: Any) -> Any:
    """The converter measures text as XML, and aborts the process if that cannot hold it."""
    if isinstance(spec, dict):
        return {key: _fit_for_xml(value) for key, value in spec.items()}
    if isinstance(spec, list):
        return [*map(_fit_for_xml, spec)]
    return _NOT_XML.sub("\ufffd", spec) if isinstance(spec, str) else spec


def write_picture(chart: Any, path: PathLike) -> None:
    suffix, svg = picture_format(path), chart_svg(chart)
    convert = import_extra("vl_convert", "report")
    picture = svg.encode() if suffix == ".svg" else convert.svg_to_png(svg, 2)
    with atomic_file(path) as stream:
        stream.write(picture)
