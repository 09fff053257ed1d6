"""A checkpoint folder: its lock, and the manifest that ties it to one job."""

import json
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import filelock

from orebody._support import progress
from orebody._support.wording import FULL_DISK, explained
from orebody.engines import code
from orebody.errors import CheckpointError

FORMAT = 1
_MANIFEST = "checkpoint.json"
_LOCK = "checkpoint.lock"
_START_OVER = "delete the folder or choose another to start over."


class Checkpoint:
    def __init__(self, folder: Path) -> None:
        self.folder = folder
        self.history = folder / "history.jsonl"
        self.stages = folder / "stages"
        self.new_slots = 1
        """What `slots` will be if this run begins the folder."""
        self._lock = filelock.FileLock(folder / _LOCK, thread_local=False)

    def acquire(self, job: Mapping[str, Any]) -> None:
        """Take the folder for `job`, whose description is JSON, or refuse."""
        with self.writing():
            self.folder.mkdir(parents=True, exist_ok=True)
            self._refuse_foreign()
            try:
                self._lock.acquire(timeout=0.5)  # `in_use` may hold it for an instant
            except filelock.Timeout:
                raise CheckpointError(
                    f"The checkpoint {self.folder} is in use by another run.\n"
                    "Wait for that run to end, or choose another folder."
                ) from None
            try:
                self._adopt(job)
            except BaseException:
                self.release()
                raise

    def release(self) -> None:
        self._lock.release()

    def in_use(self) -> bool:
        try:
            with self._lock.acquire(blocking=False):
                return False
        except filelock.Timeout:
            return True
        except OSError:  # read-only, so no run can be using it
            return False

    def job(self) -> dict[str, Any]:
        """The description of the job that the folder belongs to."""
        try:
            manifest = json.loads((self.folder / _MANIFEST).read_bytes())
            version, job = manifest["format"], manifest.get("job")
            if version == FORMAT and not isinstance(job["options"], dict):
                raise TypeError
        except (FileNotFoundError, NotADirectoryError):
            raise CheckpointError(
                f"{self.folder} is not a checkpoint: it has no {_MANIFEST}.\n"
                "Name the folder that a job was given as --checkpoint."
            ) from None
        except OSError as error:
            cause = explained(error, "Run it as the user who began it.")
            raise CheckpointError(f"Cannot read {self.folder / _MANIFEST}: {cause}") from error
        except (ValueError, LookupError, TypeError, RecursionError) as error:
            raise CheckpointError(
                f"Cannot read {self.folder / _MANIFEST}: it is damaged or not Orebody's.\n"
                f"Restore it, or {_START_OVER}"
            ) from error
        if version != FORMAT:
            raise CheckpointError(
                f"The checkpoint {self.folder} has format {version}; this Orebody reads {FORMAT}.\n"
                f"Resume with the version that wrote it, or {_START_OVER}"
            )
        if "slots" in job["options"]:  # Up to 0.2.0, BOINC's jobs were recorded as Local's.
            job["options"]["engine"] = "Boinc"
        return dict(job)

    def slots(self) -> int | None:
        """How many tasks at once its job is cut for. None if a release before 0.3.0 began it."""
        try:
            slots = json.loads((self.folder / _MANIFEST).read_bytes()).get("slots")
        except (OSError, ValueError, AttributeError):  # It is new, or `acquire` will refuse it.
            return self.new_slots
        return slots if type(slots) is int and slots > 0 else None

    def check(self, job: Mapping[str, Any]) -> None:
        """Refuse a job other than the folder's own, and say what differs."""
        if changes := _changes(self.job(), _described(job)):
            raise CheckpointError(
                f"The checkpoint {self.folder} belongs to another job: {'; '.join(changes)}.\n"
                f"Run the job as it was to resume it, or {_START_OVER}"
            )

    def explain_redoing(self) -> None:
        if self.job().get("version") != code.release():
            progress.note(
                f"Another version of Orebody began the checkpoint {self.folder}, "
                "so the units whose content may differ in this one are redone."
            )

    @contextmanager
    def writing(self) -> Iterator[None]:
        try:
            yield
        except OSError as error:
            cause = explained(error, "Choose a folder that you can write to.")
            if error.errno in FULL_DISK:
                cause = "the disk is full.\nFree some space and run again; finished units are kept."
            raise CheckpointError(
                f"Cannot write to the checkpoint {self.folder}: {cause}"
            ) from error

    def _refuse_foreign(self) -> None:
        names = {path.name for path in self.folder.iterdir() if not path.name.startswith(".")}
        if _MANIFEST not in names and names - {_LOCK, "boinc"}:
            raise CheckpointError(
                f"{self.folder} holds other files, and is not a checkpoint.\n"
                "Give --checkpoint a new or empty folder."
            )

    def _adopt(self, job: Mapping[str, Any]) -> None:
        manifest = self.folder / _MANIFEST
        if not manifest.exists():
            draft = self.folder / f".{_MANIFEST}"
            fields = {"format": FORMAT, "job": _described(job), "slots": self.new_slots}
            draft.write_text(json.dumps(fields, indent=2))
            draft.replace(manifest)
        self.check(job)
        if self._lock.lock_counter == 1:  # or else they are this run's own
            for abandoned in self.stages.glob("*/*.partial"):
                abandoned.unlink(missing_ok=True)


def plain_options(job: Mapping[str, Any]) -> dict[str, Any]:
    """The options that a user would know, without the nested ones that describe a reader."""
    return {
        name: value
        for name, value in job["options"].items()
        if not any(
            isinstance(part, list | dict) for part in (value if type(value) is list else [value])
        )
    }


def _described(job: Mapping[str, Any]) -> dict[str, Any]:
    """The job as it reads back from JSON."""
    return dict(json.loads(json.dumps({**job, "version": code.release()}, default=str)))


def _changes(old: Mapping[str, Any], new: Mapping[str, Any]) -> list[str]:
    if old.get("kind") != new["kind"]:
        return [f"that one was {old.get('kind')}, and this one is {new['kind']}"]
    before, after = plain_options(old), plain_options(new)
    changes, names = [], before.keys() & after.keys()
    # Another version may describe the same input in other words. Keys keep their units apart.
    if old.get("version") == new["version"]:
        names = before.keys() | after.keys()
        if old.get("input") != new["input"]:
            changes.append("the input has changed")
        inner = new["options"].keys() - names
        if any(old["options"].get(name) != new["options"][name] for name in inner):
            changes.append("the input is read with other options")
    for name in sorted(names):
        was, now = (json.dumps(options.get(name)) for options in (before, after))
        if was != now:
            changes.append(f"{name} was {_shown(was)} and is now {_shown(now)}")
    return changes


def _shown(value: str) -> str:
    return "not set" if value == "null" else value if len(value) < 70 else f"{value[:66]}..."
