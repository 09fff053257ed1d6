"""The program that volunteers run: one work unit, in a BOINC client's slot folder.

It reads numbers, runs a registered portable task on them, and writes numbers. Its errors go into
the output, because a project gives a submitter no way to read a failed job's messages.
"""

import sys
import traceback

from orebody.engines.boinc import slot, templates
from orebody.errors import EngineError


def main() -> int:
    return slot.supervise(
        lambda report: _write(compute(*_read(), report)),
        lambda exit_code: _write(_crash_report(*_read(), exit_code)),
    )


def compute(order: bytes, partition: bytes, report: slot.Report = lambda done: None) -> bytes:
    """A unit's output file, from its two input files."""
    import orebody.patterns.itemsets.plans.choice  # noqa: F401  # It registers the portable tasks.
    from orebody.engines import tasks
    from orebody.engines.boinc import units

    unit = units.unit_id(units.digest(order), units.digest(partition))
    try:
        task, output_bytes = units.decode_order(order)
        if not tasks.definition(task.name).portable:
            raise EngineError(f"The task {task.name!r} is not one that volunteers run.")
        context = tasks.Context(task.params, task.shared, report=report)
        outputs = tasks.run(task.name, units.decode_partition(partition), context)
        return units.encode_output(unit, (part.table for part in outputs), output_bytes)
    except Exception as error:
        traceback.print_exc()
        return units.encode_error(unit, error)


def _crash_report(order: bytes, partition: bytes, exit_code: int) -> bytes:
    from orebody.engines.boinc import units

    unit = units.unit_id(units.digest(order), units.digest(partition))
    return units.encode_error(unit, ChildProcessError(f"its work ended with code {exit_code}"))


def _read() -> tuple[bytes, bytes]:
    return slot.read_pieces(templates.ORDER), slot.read_pieces(templates.PARTITION)


def _write(output: bytes) -> None:
    slot.resolve(templates.OUTPUT).write_bytes(output)


if __name__ == "__main__":
    sys.exit(main())
