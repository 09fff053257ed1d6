"""Sending work to the executors, and bringing their errors back."""

import hashlib
import io
import os
import pickle
import re
import warnings
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import Future, wait
from contextlib import suppress
from contextvars import copy_context
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Any, NoReturn, TypeVar

from orebody._support import progress, threads
from orebody.engines.code import release
from orebody.engines.spark.executor import sent_file
from orebody.engines.spark.links import Link
from orebody.engines.spark.startup import summary
from orebody.errors import (
    EngineError,
    InputError,
    OrebodyError,
    TooLargeError,
    UserFunctionError,
    import_extra,
)
from orebody.files.read.copies import CopyPath, private_copy

if TYPE_CHECKING:
    from pyspark.sql import DataFrame

Answer = TypeVar("Answer")

# Spark hands over a failed task's error as text only, so the error rides in that text, after a
# marker that no value in the data can guess.
_MARKER = f"orebody-{os.urandom(12).hex()}"
_SHIPPING = "Install the same Orebody on every executor, or ship it as docs/spark.md shows."
_DATA_FAULTS = (
    # SQL's class 22 is faults in the data: overflow, a failed cast. P0001 is raise_error().
    r"\[[A-Z_.]+\] (.*?)\.? SQLSTATE: (22|P0001)",
    # Spark 3.5 gives no class.
    r"(?:Arithmetic|NumberFormat|DateTime)Exception: (?:\[[A-Z_.]+\] )?(.*?)\.?\n",
    r"RuntimeException: (.*?)\.?\n\s+at .*(?:GeneratedClass|RaiseError)",
)


class ResultTooLargeError(TooLargeError):
    """One job's results passed `spark.driver.maxResultSize`."""


def pickled(link: Link, value: object) -> bytes:
    """`value` for the executors. The driver's private files that it names are sent along."""
    base: Any = import_extra("pyspark.cloudpickle", "spark").CloudPickler

    class Pickler(base):  # type: ignore[misc]
        def reducer_override(self, part: Any) -> Any:
            if isinstance(part, CopyPath) and not link.shares_disk:
                return sent_file, (_sent(link, part, lambda: part),)
            return super().reducer_override(part)

    try:
        Pickler(stream := io.BytesIO()).dump(value)
    except (pickle.PicklingError, TypeError) as error:
        raise UserFunctionError(
            f"Cannot send the function to Spark's executors: {error}.\n"
            "Open files, connections and locks inside it, or use the local engine."
        ) from error
    return stream.getvalue()


def _sent(link: Link, identity: object, file: Callable[[], CopyPath]) -> str:
    """The name of a file that is sent once. Spark gives it to each new executor, so it is kept."""
    if identity not in link.kept:
        link.send(path := file())
        link.kept[identity] = path
    return Path(link.kept[identity]).name


def shipped(link: Link, function: Callable[..., Iterable[Any]]) -> Callable[..., Iterator[Any]]:
    """`function`, wrapped to run on an executor.

    The wrapper travels by value and names nothing of Orebody's until it has found it there.
    """
    payload, file = pickled(link, function), None
    if link.largest_closure and len(payload) > link.largest_closure:
        copy = partial(private_copy, lambda path: Path(path).write_bytes(payload))
        payload, file = b"", _sent(link, hashlib.sha256(payload).digest(), copy)
    version, marker = release(), _MARKER

    def run(rows: Iterator[Any]) -> Iterator[Any]:
        import sys
        import traceback
        from collections import deque

        try:
            from orebody.engines import code
            from orebody.engines.spark import executor
            from orebody.errors import InputError as Unreadable
            from orebody.errors import OrebodyError as Refusal
        except ImportError as error:
            raise RuntimeError(f"{marker} missing {sys.executable}: {error}") from None
        if code.release() != version:
            raise RuntimeError(f"{marker} version {code.release()}")
        try:
            data = Path(executor.sent_file(file)).read_bytes() if file else payload
            yield from pickle.loads(data)(rows)
        except Refusal as error:
            if isinstance(error, Unreadable) and isinstance(error.__cause__, FileNotFoundError):
                raise RuntimeError(f"{marker} unseen {str(error).splitlines()[0]}") from None
            sent = pickle.dumps((type(error), error.args, vars(error), traceback.format_exc()))
            # The words are for a user whose own action on a to_spark() frame meets this.
            raise RuntimeError(f"{error}\n{marker} refusal {sent.hex()}") from None
        deque(rows, maxlen=0)  # Spark replaces a worker that leaves some of its input unread
        executor.tidy_worker()

    # Spark would take an equal plan's cached rows for this one's, though files may have changed.
    run.__doc__ = os.urandom(8).hex()
    return run


def map_in_arrow(
    link: Link, frame: "DataFrame", function: Callable[..., Any], schema: Any
) -> "DataFrame":
    run = shipped(link, function)
    # PySpark warns of pandas versions that it has not tested, though this call uses no pandas.
    with warnings.catch_warnings(action="ignore", category=FutureWarning):
        return frame.mapInArrow(run, schema)


def act(link: Link, stage: str | None, action: Callable[[], Answer]) -> Answer:
    """Run Spark jobs, showing their progress. Ctrl-C cancels them, and no others.

    They run on a thread of their own, so that their tag leaves the caller's thread as it was.
    """
    tag = f"orebody-{os.urandom(8).hex()}"
    answer: Future[Answer] = Future()

    def run() -> None:
        try:
            with link.tagging(tag):
                answer.set_result(action())
        except BaseException as error:
            answer.set_exception(error)

    def cancel_the_rest() -> None:
        """Spark cancels only the jobs that have started, and `action` may be about to start one."""
        with suppress(Exception):  # the session may be stopping
            while not wait([answer], timeout=0.25).done:
                link.cancel(tag)

    link.thread(partial(copy_context().run, run)).start()
    try:
        while not wait([answer], timeout=0.25).done:
            if stage and (stages := link.progress(tag)):
                progress.advance(stage, *map(sum, zip(*stages, strict=True)))
    except BaseException:
        link.cancel(tag)
        threads.start(cancel_the_rest)
        raise
    if isinstance(error := answer.exception(), Exception) and not isinstance(error, OrebodyError):
        _raise_translated(error)
    return answer.result()


def _raise_translated(error: Exception) -> NoReturn:
    text = str(error)
    match re.findall(rf"{_MARKER} (\w+) (.*)", text):
        case [("refusal", sent), *_]:
            kind, arguments, attributes, trace = pickle.loads(bytes.fromhex(sent.split()[0]))
            refusal = kind.__new__(kind)
            refusal.args = arguments
            vars(refusal).update(attributes)
            raise refusal from RuntimeError(f"On an executor:\n{trace}")
        case [("unseen", cause), *_]:
            raise InputError(
                f"On Spark's executors: {cause}\nThey must see each input at the path that the "
                "driver does. Put it on a shared disk or in an object store."
            ) from None
        case [("missing", cause), *_]:
            raise EngineError(
                f"Spark's executors cannot import Orebody ({cause}).\n{_SHIPPING}"
            ) from None
        case [("version", theirs), *_]:
            raise EngineError(
                f"Spark's executors have Orebody {theirs}, but this is {release()}.\n{_SHIPPING}"
            ) from None
    # These come first, since they quote a value, which may hold any of the words below.
    if fault := next(filter(None, (re.search(form, text) for form in _DATA_FAULTS)), None):
        raise InputError(
            f"The query cannot be computed: {fault[1].split('. ')[0]}.\n"
            "Filter such rows out, use try_cast, or cast large integers to number."
        ) from error
    if "maxResultSize" in text:
        raise ResultTooLargeError(
            "Spark lets too little reach the driver.\nRaise spark.driver.maxResultSize."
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
    causes = re.findall(r"Traceback \(most recent call last\):\r?\n(?: .*\n)+(\S.*)", text)
    causes += re.findall(r"^[\w.]+(?:Error|Exception): .*", text, re.MULTILINE)
    causes += reversed(re.findall(r"^Caused by: (.*)", text, re.MULTILINE))
    raise EngineError(
        f"Spark could not finish the job: {causes[0][:400] if causes else summary(error)}"
    ) from error
