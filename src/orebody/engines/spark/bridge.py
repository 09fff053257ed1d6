"""Sending work to the executors, and bringing their messages and errors back."""

import os
import pickle
import re
import warnings
import weakref
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import Future, wait
from contextlib import suppress
from contextvars import copy_context
from typing import TYPE_CHECKING, Any, NoReturn, TypeVar

from orebody._support import progress, threads
from orebody.engines.code import release
from orebody.engines.spark.executor import Message
from orebody.engines.spark.startup import started_here, summary
from orebody.errors import EngineError, InputError, OrebodyError, TooLargeError, UserFunctionError

if TYPE_CHECKING:
    from pyspark import SparkContext
    from pyspark.sql import DataFrame

Answer = TypeVar("Answer")

# Spark hands over a failed task's error as text only, so the error rides in that text, after a
# marker that no value in the data can guess.
_MARKER = f"orebody-{os.urandom(12).hex()}"
_TAG_PROPERTY = "orebody.action"
_SHIPPING = "Install the same Orebody on every executor, or ship it as docs/spark.md shows."
_inboxes: dict[str, list[Message]] = {}
"""The messages of each running action, under its tag."""
_accumulators: "weakref.WeakKeyDictionary[SparkContext, Any]" = weakref.WeakKeyDictionary()


class ResultTooLargeError(TooLargeError):
    """One job's results passed `spark.driver.maxResultSize`."""


def shipped(
    context: "SparkContext", function: Callable[..., Iterable[Any]]
) -> Callable[..., Iterator[Any]]:
    """`function`, wrapped to run on an executor.

    The wrapper travels by value and names nothing of Orebody's until it has found it there.
    """
    from pyspark import cloudpickle

    try:
        payload = cloudpickle.dumps(function)
    except (pickle.PicklingError, TypeError) as error:
        raise UserFunctionError(
            f"Cannot send the function to Spark's executors: {error}.\n"
            "Open files, connections and locks inside it, or use the local engine."
        ) from error
    version, marker, messages = release(), _MARKER, _accumulator(context)
    ours, tag_property = started_here(context), _TAG_PROPERTY

    def run(*arguments: Any) -> Iterator[Any]:
        import sys
        import traceback

        from pyspark import TaskContext

        try:
            from orebody._support import progress as there
            from orebody.engines import code
            from orebody.engines.spark.executor import Relay, tidy_worker
            from orebody.errors import OrebodyError as Refusal
        except ImportError as error:
            raise RuntimeError(f"{marker} missing {sys.executable}: {error}") from None
        if code.release() != version:
            raise RuntimeError(f"{marker} version {code.release()}")
        try:
            with there.listening(relay := Relay()):
                yield from pickle.loads(payload)(*arguments)
        except Exception as error:
            if not isinstance(error, Refusal):
                raise
            sent = pickle.dumps((type(error), error.args, vars(error), traceback.format_exc()))
            # The words are for a user whose own action on a to_spark() frame meets this.
            raise RuntimeError(f"{error}\n{marker} refusal {sent.hex()}") from None
        running = TaskContext.get()
        if relay.messages and running and (tag := running.getLocalProperty(tag_property)):
            messages.add({tag: relay.messages})
        tidy_worker(ours)

    return run


def map_in_arrow(frame: "DataFrame", function: Callable[..., Any], schema: Any) -> "DataFrame":
    run = shipped(frame.sparkSession.sparkContext, function)
    # PySpark warns of pandas versions that it has not tested, though this call uses no pandas.
    with warnings.catch_warnings(action="ignore", category=FutureWarning):
        return frame.mapInArrow(run, schema)


def act(context: "SparkContext", stage: str | None, action: Callable[[], Answer]) -> Answer:
    """Run Spark jobs, showing their progress. Ctrl-C cancels them, and no others.

    They run on a thread of their own, so that their tag leaves the caller's thread as it was.
    """
    from pyspark import InheritableThread

    tag = f"orebody-{os.urandom(8).hex()}"
    answer: Future[Answer] = Future()

    def run() -> None:
        try:
            context.addJobTag(tag)
            context.setLocalProperty(_TAG_PROPERTY, tag)
            context.setInterruptOnCancel(True)
            answer.set_result(action())
        except BaseException as error:
            answer.set_exception(error)

    def cancel_the_rest() -> None:
        """Spark cancels only the jobs that have started, and `action` may be about to start one."""
        with suppress(Exception):  # the session may be stopping
            while not wait([answer], timeout=0.25).done:
                context.cancelJobsWithTag(tag)

    alive(context)
    _inboxes[tag] = []
    InheritableThread(copy_context().run, args=[run], daemon=True).start()
    try:
        while not wait([answer], timeout=0.25).done:
            _show_progress(context, stage, tag)
    except BaseException:
        context.cancelJobsWithTag(tag)
        threads.start(cancel_the_rest)
        raise
    finally:
        messages = _inboxes.pop(tag)
    _repeat(messages)
    if isinstance(error := answer.exception(), Exception) and not isinstance(error, OrebodyError):
        _raise_translated(error)
    return answer.result()


def alive(context: "SparkContext") -> "SparkContext":
    if context._jsc is None:
        raise EngineError("The Spark session has been stopped.\nStart one, and run the job again.")
    return context


def _accumulator(context: "SparkContext") -> Any:
    from pyspark import AccumulatorParam

    class Messages(AccumulatorParam[Any]):  # a local class travels by value
        def zero(self, value: Any) -> Any:
            return {}

        def addInPlace(self, kept: Any, more: Any) -> Any:
            for tag, messages in more.items():
                kept.setdefault(tag, []).extend(messages)
            return kept

    if context not in _accumulators:
        _accumulators[context] = context.accumulator(_inboxes, Messages())
    return _accumulators[context]


def _repeat(messages: list[Message]) -> None:
    said = set()
    for method, arguments in messages:
        if method == "event":
            progress.event(arguments[0], **arguments[1])
        elif arguments not in said:  # every worker may have said the same
            said.add(arguments)
            getattr(progress, method)(*arguments)


def _show_progress(context: "SparkContext", stage: str | None, tag: str) -> None:
    if stage is None:
        return
    tracker = context.statusTracker()
    jobs = map(tracker.getJobInfo, context._jsc.sc().statusTracker().getJobIdsForTag(tag))
    stages = [tracker.getStageInfo(number) for job in jobs if job for number in job.stageIds]
    begun = [info for info in stages if info and info.numActiveTasks + info.numCompletedTasks]
    done = sum(info.numCompletedTasks for info in begun)
    progress.advance(stage, done, sum(info.numTasks for info in begun) or None)


def _raise_translated(error: Exception) -> NoReturn:
    text = str(error)
    match re.findall(rf"{_MARKER} (\w+) (.*)", text):
        case [("refusal", sent), *_]:
            kind, arguments, attributes, trace = pickle.loads(bytes.fromhex(sent.split()[0]))
            refusal = kind.__new__(kind)
            refusal.args = arguments
            vars(refusal).update(attributes)
            raise refusal from RuntimeError(f"On an executor:\n{trace}")
        case [("missing", cause), *_]:
            raise EngineError(
                f"Spark's executors cannot import Orebody ({cause}).\n{_SHIPPING}"
            ) from None
        case [("version", theirs), *_]:
            raise EngineError(
                f"Spark's executors have Orebody {theirs}, but this is {release()}.\n{_SHIPPING}"
            ) from None
    if "maxResultSize" in text:
        raise ResultTooLargeError(
            "One partition of the result is too large to bring to the driver.\n"
            "Leave it on the cluster with to_spark(), or raise spark.driver.maxResultSize."
        ) from error
    if "OutOfMemoryError" in text:
        raise TooLargeError(
            "Spark's Java ran out of memory.\nRaise spark.driver.memory or spark.executor.memory, "
            "or --memory if Orebody started Spark."
        ) from error
    if "No space left on device" in text:
        raise TooLargeError(
            "A disk of Spark's is full.\n"
            "Free some space, or set SPARK_LOCAL_DIRS to a folder on a larger disk."
        ) from error
    if "PYTHON_VERSION_MISMATCH" in text or "Cannot run program" in text:
        raise EngineError(
            "Spark's executors do not have this version of Python.\n"
            f"Set PYSPARK_PYTHON to one that they do have. {_SHIPPING}"
        ) from error
    # SQL's class 22 is faults in the data: overflow, a failed cast. P0001 is raise_error().
    if fault := re.search(r"\[[A-Z_.]+\] (.*?)\.? SQLSTATE: (22|P0001)", text):
        raise InputError(
            f"The query cannot be computed: {fault[1].split('. ')[0]}.\n"
            "Filter such rows out, use try_cast, or cast large integers to number."
        ) from error
    causes = re.findall(r"^[\w.]+(?:Error|Exception): .*", text, re.MULTILINE)
    raise EngineError(
        f"Spark could not finish the job: {causes[0][:400] if causes else summary(error)}"
    ) from error
