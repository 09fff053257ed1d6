"""The program that volunteers run: one work unit, in a BOINC client's slot folder.

It reads numbers, runs a registered portable task on them, and writes numbers. Its errors go into
the output, because a project gives a submitter no way to read a failed job's messages.
"""

import sys
import traceback

from orebody.engines.boinc import slot, templates
from orebody.errors import EngineError


def register_tasks() -> None:
    """Import each module that defines portable tasks. A new miner adds one line here."""
    import orebody.patterns.itemsets.plans.choice
    import orebody.patterns.sequences.prefixes  # noqa: F401


def main() -> int:
    """Run the unit in the current folder, and return the exit status."""
    return slot.supervise(
        lambda report: _write(compute(*_read(), report)),
        lambda exit_code: _write(_crash_report(*_read(), exit_code)),
    )


def compute(task_file: bytes, partition: bytes, report: slot.Report = lambda done: None) -> bytes:
    """A unit's output file, from its two input files."""
    from orebody.engines import tasks
    from orebody.engines.boinc import unit_files

    unit = unit_files.unit_id(unit_files.digest(task_file), unit_files.digest(partition))
    try:
        register_tasks()
        task, output_bytes = unit_files.decode_task(task_file)
        if not tasks.definition(task.name).portable:
            raise EngineError(f"The task {task.name!r} is not one that volunteers run.")
        context = tasks.Context(task.params, task.shared, report=report)
        outputs = tasks.run(task.name, unit_files.decode_partition(partition), context)
        return unit_files.encode_output(unit, (part.table for part in outputs), output_bytes)
    except Exception as error:
        traceback.print_exc()
        return unit_files.encode_error(unit, error)


def _crash_report(task_file: bytes, partition: bytes, exit_code: int) -> bytes:
    from orebody.engines.boinc import unit_files

    unit = unit_files.unit_id(unit_files.digest(task_file), unit_files.digest(partition))
    return unit_files.encode_error(unit, ChildProcessError(f"its work ended with code {exit_code}"))


def _read() -> tuple[bytes, bytes]:
    return slot.read_pieces(templates.TASK), slot.read_pieces(templates.PARTITION)


def _write(output: bytes) -> None:
    slot.resolve(templates.OUTPUT).write_bytes(output)


if __name__ == "__main__":
    sys.exit(main())
