"""The journal: the jobs, stages and units that an engine runs, in the log and the checkpoint."""

import threading
import time
from collections.abc import Iterator, Mapping
from contextlib import ExitStack, contextmanager, nullcontext
from pathlib import Path
from typing import TYPE_CHECKING, Any

from orebody._support import progress
from orebody.engines import code
from orebody.engines.checkpoint import events
from orebody.engines.checkpoint.keys import derived_key
from orebody.engines.protocol import JobKind, Source
from orebody.files.read.inputs import PathLike

if TYPE_CHECKING:
    from orebody.engines.checkpoint.folder import Checkpoint


class Journal:
    """`layout` holds the engine's settings that decide how data is cut."""

    def __init__(
        self, checkpoint: PathLike | None, log: PathLike | None, layout: Mapping[str, Any]
    ) -> None:
        self.checkpoint: Checkpoint | None = None
        if checkpoint is not None:
            from orebody.engines.checkpoint import folder as folders

            self.checkpoint = folders.Checkpoint(Path(checkpoint).expanduser().absolute())
        self._log = None if log is None else events.Log(Path(log).expanduser().absolute())
        self._layout = layout
        self._lock = threading.RLock()
        self._claim: dict[str, Any] | None = None
        self._jobs = self._users = 0
        self._held = ExitStack()

    @property
    def enabled(self) -> bool:
        return self.checkpoint is not None or self._log is not None

    @property
    def claimed(self) -> "Checkpoint | None":
        """The checkpoint, once a job that can resume has taken it."""
        return self.checkpoint if self._claim else None

    @contextmanager
    def job(
        self, kind: JobKind, options: Mapping[str, Any], source: Source | None
    ) -> Iterator[None]:
        if not self.enabled:
            yield
            return
        with ExitStack() as stack:
            with self._lock:
                outermost = not self._jobs
                if outermost and self.checkpoint and kind.resumable and source is not None:
                    # The options win, since an engine that wraps this one names itself there.
                    settings = {**options, **self._layout, **options}
                    claim = {"kind": kind.name, "options": settings, "input": source.fingerprint()}
                    self.checkpoint.acquire(claim)
                    stack.callback(self.checkpoint.release)
                    self._claim = claim
                    self.checkpoint.explain_redoing()
                elif outermost and self.checkpoint and not kind.resumable:
                    progress.note(f"{kind.name.capitalize()} are not checkpointed.")
                stack.enter_context(self.open())
                self._jobs += 1
                stack.callback(self._leave_job)
            if outermost:
                details = {"options": dict(options), "version": code.release()}
                stack.enter_context(self.span("job", {"kind": kind.name}, **details))
            yield

    @contextmanager
    def open(self) -> Iterator[None]:
        """Hold the checkpoint and copy messages to the log. A lazy result does so after its job."""
        with self._lock:
            if not self._users and self.checkpoint and self._claim:
                self.checkpoint.acquire(self._claim)
                self._held.callback(self.checkpoint.release)
            self._users += 1
        try:
            with progress.copying(self._log) if self._log else nullcontext():
                yield
        finally:
            with self._lock:
                self._users -= 1
                if not self._users:
                    self._held.close()

    @contextmanager
    def span(self, what: str, identity: Mapping[str, Any], **details: Any) -> Iterator[None]:
        """Record that a job, stage or unit starts, and how it ends."""
        self.record(what, **identity, state="running", **details)
        started = time.perf_counter()
        ending: dict[str, Any] = {"state": "stopped"}
        try:
            yield
            ending = {"state": "done"}
        except Exception as error:
            ending = {"state": "failed", "error": str(error)}
            raise
        finally:
            self.record(what, **identity, **ending, seconds=round(time.perf_counter() - started, 4))

    def record(self, what: str, /, **fields: Any) -> None:
        if self._log:
            self._log.event(what, fields)
        if self.checkpoint and self._claim and self._users:
            with self.checkpoint.writing():
                events.append(self.checkpoint.history, what, fields)

    def source_key(self, source: Source) -> str | None:
        if self.checkpoint is None:
            return None
        return derived_key(source.fingerprint(), "load", self._layout)

    def _leave_job(self) -> None:
        with self._lock:
            self._jobs -= 1
