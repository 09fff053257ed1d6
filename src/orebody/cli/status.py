"""`orebody status`."""

import sys
from collections import Counter
from collections.abc import Iterator
from typing import TYPE_CHECKING, Annotated

from cyclopts import Parameter

from orebody._support.wording import printable
from orebody.cli.options import Flag
from orebody.files.places import local_path

if TYPE_CHECKING:
    from orebody.engines.checkpoint.history import StageStatus, UnitStatus

_UNITS_ON_A_TERMINAL = 20


def status(
    folder: Annotated[str, Parameter(name="CHECKPOINT_DIR")],
    /,
    *,
    every: Annotated[Flag, Parameter(name="--all")] = False,
) -> None:
    """Show how far a checkpointed job has come.

    Args:
        folder: The folder that the job was given as --checkpoint.
        every: List every unit on a terminal too, as in a pipe.
    """
    from orebody.engines.checkpoint.history import read_status

    found = read_status(local_path(folder, "A checkpoint"))
    lines = [f"Job: {found.kind}, {found.state}", f"Options: {'; '.join(_options(found.options))}"]
    most = _UNITS_ON_A_TERMINAL if sys.stdout.isatty() and not every else None
    for number, stage in enumerate(found.stages, 1):
        lines += ["", f"Stage {number}, {stage.name}: {_progress(stage)}", *_units(stage, most)]
    print("\n".join(map(printable, lines)))


def _options(options: dict[str, object]) -> Iterator[str]:
    for name, value in options.items():
        words = name.replace("_", " ")
        if value is True:
            yield words
        elif value and isinstance(value, list):
            yield f"{words} {', '.join(map(str, value))}"
        elif value is not False and value not in (None, []):
            yield f"{words} {value}"


def _progress(stage: "StageStatus") -> str:
    states = Counter(unit.state for unit in stage.units.values())
    if stage.state != "done":
        states["waiting"] += max(0, stage.expected - len(stage.units))
    counts = [f"{count:,} {state}" for state, count in states.items() if count]
    seconds = sum(unit.seconds or 0 for unit in stage.units.values())
    return f"{stage.state}; units: {', '.join(counts) or 'none'}; {seconds:.2f} s of work"


def _units(stage: "StageStatus", most: int | None) -> Iterator[str]:
    units = list(stage.units.values())
    if most is not None and len(units) > most:
        units = sorted(units, key=lambda unit: unit.state == "done")[:most]
    width = max((len(unit.name) for unit in units), default=0)
    for unit in units:
        yield f"  {unit.name:<{width}}  {unit.state:<11}  {_details(unit)}".rstrip()
    if hidden := len(stage.units) - len(units):
        yield f"  and {hidden:,} more; --all lists them"


def _details(unit: "UnitStatus") -> str:
    details = [
        unit.seconds is not None and f"{unit.seconds:8.3f} s",
        unit.started and f"started {unit.started[:19].replace('T', ' ')} UTC",
        unit.batch is not None and f"batch {unit.batch}",
        unit.attempts > 1 and f"{unit.attempts} attempts",
    ]
    return "  ".join(detail for detail in details if detail)
