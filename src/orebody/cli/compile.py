"""`orebody compile`."""

from typing import Annotated

from cyclopts import Parameter

from orebody._support import progress
from orebody.cli.console import Console
from orebody.cli.options import Flag


def compile(*, native: Flag = False, quiet: Annotated[Flag, Parameter(alias="-q")] = False) -> None:
    """Compile every kernel now, so that no later run has to, as for an image or an executor.

    They go into ~/.cache/orebody, or into OREBODY_CACHE_DIR if that is set.

    Args:
        native: Compile for this very processor. By default the kernels suit others of its kind too.
        quiet: Print only warnings and errors.
    """
    from orebody.engines.precompile import compile_kernels

    with Console(quiet) as console, progress.listening(console):
        compile_kernels(native=native)
        console.stop_bar()
        progress.note("Every kernel is ready.")
