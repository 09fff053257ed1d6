"""Run one subject's warm-up: `python -m orebody.warm_ups SUBJECT`."""

import importlib
import sys
from typing import Any

from orebody._support import progress
from orebody._support.scratch import Scratch
from orebody.errors import OrebodyError, OutputError


class _MustSave(progress.Listener):
    """Other runs go on when a kernel cannot be saved, but this one has no other purpose."""

    def event(self, kind: str, fields: dict[str, Any]) -> None:
        if kind == "unsaved":
            raise OutputError(
                f"Cannot write to {fields['folder']}.\n"
                "Set OREBODY_CACHE_DIR to a folder that may be written, on a disk with room."
            )


def main(subject: str) -> None:
    try:
        with progress.listening(_MustSave()), Scratch() as scratch:
            importlib.import_module(f"orebody.warm_ups.{subject}").warm_up(scratch.path)
    except OrebodyError as error:
        sys.exit(str(error))


if __name__ == "__main__":
    main(sys.argv[1])
