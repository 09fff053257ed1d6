"""Starting a Spark session for a user who brought none."""

import os
import shutil
import sys
from pathlib import Path
from typing import TYPE_CHECKING, Any, NamedTuple

from orebody import progress
from orebody.errors import EngineError, UsageError, import_extra
from orebody.files.scratch import Scratch

if TYPE_CHECKING:
    from pyspark.sql import SparkSession

_INSTALL_JAVA = (
    "Install Java 17 or 21 (on Debian or Ubuntu: apt install openjdk-17-jre-headless), "
    "or set JAVA_HOME to its folder."
)
_SILENCE = "rootLogger.level = off\nstatus = off\n"


class Started(NamedTuple):
    """A session of Orebody's own, and the folder where it keeps its files."""

    session: "SparkSession"
    scratch: Scratch


def running(master: str | None) -> "SparkSession | None":
    """The session that this process has already, if any."""
    context = import_extra("pyspark", "spark").SparkContext._active_spark_context
    if context is None:
        return None
    if master is not None and master != context.master:
        raise UsageError(
            f"Spark is already running on {context.master}, so it cannot start on {master}.\n"
            "Leave `master` out, or stop that session first."
        )
    return checked(context)


def checked(session: Any) -> "SparkSession":
    import_extra("pyspark", "spark")
    from pyspark import SparkContext
    from pyspark.sql import SparkSession

    if isinstance(session, SparkContext):
        return SparkSession.builder.getOrCreate()
    if type(session).__module__.startswith("pyspark.sql.connect"):
        raise EngineError(
            "Orebody needs Spark's RDD interface, which Spark Connect does not offer.\n"
            "Run this program in a classic session, for example with spark-submit."
        )
    if not isinstance(session, SparkSession):
        raise UsageError(
            f"Expected a SparkSession, not {session!r}. For a cluster's address, use master=."
        )
    return session


def start(master: str | None, threads: int, memory: int) -> Started:
    """Start a quiet session. Under `spark-submit`, its settings stand unless `master` is given."""
    from pyspark.sql import SparkSession

    submitted = "PYSPARK_GATEWAY_PORT" in os.environ
    scratch = Scratch()
    settings = {"spark.app.name": "Orebody", "spark.ui.showConsoleProgress": "false"}
    if master or not submitted:
        settings["spark.master"] = master = master or f"local[{threads}]"
    if not submitted:
        _require_java()
        (logging := scratch.path / "log4j2.properties").write_text(_SILENCE)
        settings["spark.ui.enabled"] = "false"
        settings["spark.driver.memory"] = f"{max(512, min(memory >> 21, 16_384))}m"
        settings["spark.driver.defaultJavaOptions"] = (
            f'-Dlog4j2.configurationFile={logging.as_uri()} "-Djava.io.tmpdir={scratch.path}" '
            "-XX:-UsePerfData"
        )
        settings["spark.sql.warehouse.dir"] = str(scratch.path / "warehouse")
    if master and master.startswith("local"):
        settings["spark.driver.host"] = settings["spark.driver.bindAddress"] = "127.0.0.1"
        os.environ.setdefault("SPARK_LOCAL_IP", "127.0.0.1")
        os.environ.setdefault("PYSPARK_PYTHON", sys.executable)
    progress.note(f"Starting Spark on {master or 'the submitted master'}.")
    try:
        return Started(SparkSession.builder.config(map=dict(settings)).getOrCreate(), scratch)
    except Exception as error:
        scratch.close()
        if "JAVA_GATEWAY_EXITED" in str(error):
            raise EngineError(
                f"Spark did not start: Java exited at once.\n{_INSTALL_JAVA} "
                "If it is installed, check --master."
            ) from error
        raise EngineError(
            f"Spark did not start on {master}: {summary(error)}\n"
            "Check --master, and that the cluster is running."
        ) from error


def summary(error: BaseException) -> str:
    """The line that says what went wrong, without Java's stack."""
    lines = [line.strip(": \t") for line in str(error).splitlines() if line.strip()]
    said = [line for line in lines if not line.startswith(("An error occurred while", "at "))]
    return (said or [type(error).__name__])[0][:400]


def _require_java() -> None:
    home = os.environ.get("JAVA_HOME")
    if not shutil.which("java", path=Path(home, "bin") if home else None):
        where = f"in JAVA_HOME ({home})" if home else "on the PATH"
        raise EngineError(f"Spark needs Java, and there is none {where}.\n{_INSTALL_JAVA}")
