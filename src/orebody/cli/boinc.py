"""`orebody boinc`."""

from typing import Annotated

from cyclopts import App, Parameter

from orebody._support import progress
from orebody._support.wording import listed
from orebody.cli.console import Console
from orebody.cli.options import Place
from orebody.files.places import local_path

Folder = Annotated[str, Parameter(name="DIR")]

boinc = App(name="boinc", help="Set up a BOINC project, or cancel a job on one.")


@boinc.command(sort_key=0)
def kit(folder: Folder, /, *, app_version: str | None = None) -> None:
    """Write what a project's operator installs, with the worker frozen for this platform.

    Args:
        folder: A new folder.
        app_version: BOINC's number for this worker, such as 3.05. By default, from Orebody's.
            Installing raises it if the project already has one as high.
    """
    from orebody.engines.boinc.kit import write_kit

    with Console(quiet=False) as console, progress.listening(console):
        version = write_kit(local_path(folder, "A kit"), app_version)
        progress.note(
            f"Wrote the kit for {version.name} to {folder}.\n"
            "Copy it to the server, and there run its install.py with the project's folder."
        )


@boinc.command(sort_key=1)
def cancel(folder: Folder, /, *, master: str, key_file: Place = None) -> None:
    """Abort a stopped job's batches. Its finished units are kept.

    Args:
        folder: The job's checkpoint.
        master: The project's URL.
        key_file: A file that holds the account key, instead of OREBODY_BOINC_KEY.
    """
    from orebody.engines.boinc.engine import Boinc

    with Console(quiet=False) as console, progress.listening(console):
        aborted = Boinc(master, folder, key_file=key_file).cancel()
        progress.note(f"Aborted batch {listed(aborted)}." if aborted else "No batch was running.")
