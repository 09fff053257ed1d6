"""`orebody describe`."""

from orebody._support.wording import counted
from orebody.cli.options import Inputs, Output, Reading, Running
from orebody.cli.query import read
from orebody.cli.session import session


def describe(
    inputs: Inputs,
    /,
    *,
    output: Output = None,
    reading: Reading = Reading(),
    running: Running = Running(),
) -> None:
    """Give each column's type, its valid and missing values, its range, mean and spread."""
    with session(running, inputs, [output]) as run:
        summary = read([inputs], reading, run.engine)[0].describe()
        run.deliver(summary, output, "column", terminal_rows=summary._glance)
        first = next(iter(summary))
        run.outcome += f" of {counted(first['valid'] + first['missing'], 'row')}"
