"""The few things that differ between a classic session and one of Spark Connect."""

import copy
import os
import re
import threading
import time
import weakref
from collections.abc import Callable, Iterator, Mapping
from contextlib import ExitStack, contextmanager, suppress
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Any

from orebody.engines.protocol import Query
from orebody.errors import EngineError, UsageError

if TYPE_CHECKING:
    from pyspark.sql import DataFrame, SparkSession

Release = Callable[[Callable[[], object]], object]
"""Takes what is to be done once a frame is no longer needed."""
# A session's own values for these would change what the generated SQL means. They count only
# while a query is analyzed.
_QUERY_SETTINGS = {
    "spark.sql.ansi.enabled": "true",
    "spark.sql.parser.escapedStringLiterals": "false",
    "spark.sql.session.timeZone": "UTC",
    "spark.sql.timestampType": "TIMESTAMP_LTZ",
}
# This lets Spark merge the small partitions of a shuffle that is to be cached.
_CACHE_SETTINGS = {"spark.sql.optimizer.canChangeCachedPlanOutputPartitioning": "true"}
_STOPPED = "The Spark session has been stopped.\nStart one, and run the job again."
_SLOTS_SECONDS = 60
_DROP_SECONDS = 10
"""The client would retry a server that has gone for many minutes."""
_kept: "weakref.WeakKeyDictionary[Any, dict[object, Any]]" = weakref.WeakKeyDictionary()
own_settings = threading.RLock()
"""While one thread holds this, no other has changed a session's settings."""


def is_connect(session: object) -> bool:
    return any(kind.__module__ == "pyspark.sql.connect.session" for kind in type(session).__mro__)


def link_to(session: "SparkSession") -> "Link":
    return ConnectLink(session) if is_connect(session) else ClassicLink(session)


def stop_session(session: "SparkSession") -> None:
    if is_connect(session):
        with suppress(EngineError):  # it has stopped already
            ConnectLink(session).drop_views()
    session.stop()


class ClassicLink:
    largest_closure = None
    """Spark itself broadcasts a large one."""

    def __init__(self, session: "SparkSession") -> None:
        self.session, self._context = session, session.sparkContext
        if self._context._jsc is None:
            raise EngineError(_STOPPED)
        self.kept = _kept.setdefault(self._context, {})
        """What must last as long as Spark does."""
        self.shares_disk = bool(re.match(r"local(\[|$)", self._context.master or ""))

    def slots(self) -> int:
        return self._context.defaultParallelism

    def send(self, path: str) -> None:
        self._context.addFile(path)

    def thread(self, work: Callable[[], None]) -> threading.Thread:
        """It takes the caller's job group and scheduler pool along."""
        from pyspark import InheritableThread

        return InheritableThread(work, daemon=True)

    @contextmanager
    def tagging(self, tag: str) -> Iterator[None]:
        self._context.addJobTag(tag)
        self._context.setInterruptOnCancel(True)
        yield

    def cancel(self, tag: str) -> None:
        self._context.cancelJobsWithTag(tag)

    def progress(self, tag: str) -> list[tuple[int, int]]:
        """For each stage that has begun: its finished tasks, and all its tasks."""
        tracker = self._context.statusTracker()
        jobs = map(tracker.getJobInfo, self._context._jsc.sc().statusTracker().getJobIdsForTag(tag))
        stages = [tracker.getStageInfo(number) for job in jobs if job for number in job.stageIds]
        begun = [info for info in stages if info and info.numActiveTasks + info.numCompletedTasks]
        return [(info.numCompletedTasks, info.numTasks) for info in begun]

    def keep(self, frame: "DataFrame", later: Release) -> "DataFrame":
        """The frame, whose rows stay on the executors once they are made.

        Its plan is frozen first. Spark would otherwise drop the rows when a table that they came
        from is written to, and keep all 200 partitions of a shuffle, however few its rows.
        """
        rows: Any = frame._jdf
        frozen = self.session._jsparkSession.createDataFrame(rows.rdd(), rows.schema())
        later((kept := type(frame)(frozen, self.session).persist()).unpersist)
        return kept

    def attach(self, frame: "DataFrame", needs: object) -> None:
        """Keep `needs` alive along with the frame and those derived from it, which inherit this."""
        frame._session = session = copy.copy(frame.sparkSession)
        session._orebody_needs = needs  # type: ignore[attr-defined]

    def sql(self, query: Query, tables: Mapping[str, "DataFrame"], later: Release) -> "DataFrame":
        """Another session analyzes it, so that its settings stay out of the caller's."""
        from pyspark import RDD

        # PySpark points every RDD's toDF() at whichever session was made last.
        to_frame = RDD.toDF
        private = self.session.newSession()
        RDD.toDF = to_frame  # type: ignore[method-assign]
        for name, value in _QUERY_SETTINGS.items():
            private.conf.set(name, value)
        theirs = {name: moved(table, private) for name, table in tables.items()}
        return moved(private.sql(query.text, dict(query.parameters), **theirs), self.session)


def moved(frame: "DataFrame", session: "SparkSession") -> "DataFrame":
    """The frame in another classic session. A union belongs to that of its first part."""
    if is_connect(session) or is_connect(frame.sparkSession):
        raise UsageError("These rows are held by another Spark session.\nUse that one, or none.")
    return session.createDataFrame([], frame.schema).limit(0).union(frame)


class ConnectLink:
    largest_closure = 16 << 20
    """The server copies a closure many times over, and a large one exhausts its heap."""
    shares_disk = False

    def __init__(self, session: "SparkSession") -> None:
        self.session = session
        if session.is_stopped:  # type: ignore[attr-defined]
            raise EngineError(_STOPPED)
        self.kept = _kept.setdefault(session, {})
        self._views: set[str] = self.kept.setdefault("views", set())
        self._stages: dict[str, list[tuple[int, int]]] = {}

    def slots(self) -> int:
        """Only a job can tell, by how Spark cuts a range. A cluster may grow, so it is redone."""
        count, until = self.kept.get("slots", (0, 0))
        if time.monotonic() >= until:
            last = self.session.range(1 << 20).where(f"id = {(1 << 20) - 1}")
            count = last.selectExpr("spark_partition_id()").collect()[0][0] + 1
            self.kept["slots"] = count, time.monotonic() + _SLOTS_SECONDS
        return int(count)

    def send(self, path: str) -> None:
        self.session.addArtifacts(Path(path).as_uri(), file=True)

    def thread(self, work: Callable[[], None]) -> threading.Thread:
        """It takes the caller's tags along."""
        tags = self.session.getTags()

        def run() -> None:
            # localCheckpoint() gives its frame to the thread's session, whoever called it.
            self.session._active_session.session = self.session  # type: ignore[attr-defined]
            for tag in tags:
                self.session.addTag(tag)
            work()

        return threading.Thread(target=run, daemon=True)

    @contextmanager
    def tagging(self, tag: str) -> Iterator[None]:
        thread = threading.get_ident()

        def hear(stages: Any, **_: Any) -> None:
            if threading.get_ident() == thread:  # it hears all of the session's queries
                self._stages[tag] = [(s.num_completed_tasks, s.num_tasks) for s in stages or ()]

        self.session.addTag(tag)
        self.session.registerProgressHandler(hear)  # type: ignore[arg-type]
        try:
            yield
        finally:
            self.session.removeProgressHandler(hear)  # type: ignore[arg-type]

    def cancel(self, tag: str) -> None:
        self.session.interruptTag(tag)

    def progress(self, tag: str) -> list[tuple[int, int]]:
        return self._stages.get(tag, [])

    def keep(self, frame: "DataFrame", later: Release) -> "DataFrame":
        from pyspark.errors import PySparkException

        frame = self.session.table(self._view(frame, later))
        with suppress(PySparkException), self._changed(_CACHE_SETTINGS):
            later(frame.persist().unpersist)
            return frame
        # A serverless cluster may refuse. This keeps rows too, but cannot remake lost ones.
        return frame.localCheckpoint()

    def attach(self, frame: "DataFrame", needs: object) -> None:
        frame._plan._orebody_needs = needs  # type: ignore[attr-defined]

    def sql(self, query: Query, tables: Mapping[str, "DataFrame"], later: Release) -> "DataFrame":
        """The inputs become views under the caller's settings, and the query under its own."""
        with ExitStack() as undo:
            views = {name: self._view(table, undo.callback) for name, table in tables.items()}
            with self._changed(_QUERY_SETTINGS):
                answer = self.session.sql(query.text.format(**views), dict(query.parameters))
                return self.session.table(self._view(answer, later))

    def _view(self, frame: "DataFrame", later: Release) -> str:
        """The server analyzes a plan anew for each action, unless a view holds it. By then a
        setting, a view that it reads or the seed of a `rand()` may have changed."""
        with own_settings:
            frame.createTempView(name := f"orebody_{os.urandom(8).hex()}")
        self._views.add(name)
        later(partial(self._drop, name))
        return name

    def _drop(self, view: str) -> None:
        """This frees its cached rows too."""
        self.session.catalog.dropTempView(view)
        self._views.discard(view)

    def drop_views(self) -> None:
        """For a session that is about to stop: the server would keep its cached rows."""

        def drop() -> None:
            with suppress(Exception):  # the server may have gone
                for view in list(self._views):
                    self._drop(view)

        (dropping := self.thread(drop)).start()
        dropping.join(_DROP_SECONDS)

    @contextmanager
    def _changed(self, settings: Mapping[str, str]) -> Iterator[None]:
        from pyspark.errors import AnalysisException

        conf = self.session.conf
        with own_settings, ExitStack() as undo:
            for name, value in settings.items():
                try:
                    if conf.get(name) == value:
                        continue
                except AnalysisException:
                    continue  # A service that forbids a setting hides it, and keeps its default.
                own = conf.get(name, None)
                conf.set(name, value)
                undo.callback(partial(conf.set, name, own) if own else partial(conf.unset, name))
            yield


Link = ClassicLink | ConnectLink
