"""Starting a Spark session for a user who brought none."""

import functools
import os
import re
import shutil
import signal
import sys
import warnings
from contextlib import suppress
from pathlib import Path
from typing import TYPE_CHECKING, Any, cast

from orebody._support import progress
from orebody._support.environment import environment_defaults
from orebody._support.scratch import Scratch
from orebody.engines.spark.links import is_connect
from orebody.errors import EngineError, UsageError, import_extra

if TYPE_CHECKING:
    from pyspark import SparkConf
    from pyspark.sql import SparkSession

_INSTALL_JAVA = (
    "Install Java 17 or 21 (on Debian or Ubuntu: apt install openjdk-17-jre-headless), "
    "or set JAVA_HOME to its folder."
)
_CONNECT = "sc://"


def running(master: str | None) -> "SparkSession | None":
    """The session that this process has already, if any."""
    from pyspark.sql import SparkSession, is_remote

    if master and master.startswith(_CONNECT):
        return None
    if is_remote() and not master:
        return SparkSession.builder.getOrCreate()
    from pyspark import SparkContext

    context = SparkContext._active_spark_context
    if context is None:
        return None
    if master is not None and master != context.master:
        raise UsageError(
            f"Spark is already running on {context.master}, so it cannot start on {master}.\n"
            "Leave `master` out, or stop that session first."
        )
    return checked(context)


def checked(session: Any) -> "SparkSession":
    from pyspark.sql import SparkSession

    if type(session).__name__ == "SparkContext":
        return SparkSession.builder.getOrCreate()
    if not (is_connect(session) or isinstance(session, SparkSession)):
        raise UsageError(
            f"Expected a SparkSession, not {session!r}. For a cluster's address, use master=."
        )
    return cast(SparkSession, session)


def start(master: str | None, threads: int, memory: int) -> "SparkSession":
    """Start a quiet session. Under `spark-submit`, its settings stand unless `master` is given."""
    if master and master.startswith(_CONNECT):
        with warnings.catch_warnings(action="ignore", category=FutureWarning):  # about pandas
            connect = import_extra("pyspark.sql.connect.session", "spark")
        try:
            # The builder would make it the process's own session, and change the environment.
            return cast("SparkSession", connect.SparkSession(master))
        except ValueError:  # Its words quote the address, which may hold a token.
            raise UsageError(
                "That is not the address of a Spark Connect server.\n"
                "Write it like sc://host:15002, or with options like sc://host:443/;use_ssl=true."
            ) from None
    from pyspark import SparkConf

    submitted = "PYSPARK_GATEWAY_PORT" in os.environ
    conf = SparkConf().set("spark.ui.showConsoleProgress", "false")
    if master or not submitted:
        conf.setMaster(master := master or f"local[{threads}]")
    variables = {}
    if master and master.startswith("local"):
        conf.set("spark.driver.host", "127.0.0.1").set("spark.driver.bindAddress", "127.0.0.1")
        variables = {"SPARK_LOCAL_IP": "127.0.0.1", "PYSPARK_PYTHON": sys.executable}
        # PySpark would leave these behind, though it assumes the same values without them.
        variables |= {"SPARK_AUTH_SOCKET_TIMEOUT": "15", "SPARK_BUFFER_SIZE": "65536"}
    with environment_defaults(variables):
        return _start(conf, master, memory, submitted)


def _start(conf: "SparkConf", master: str | None, memory: int, submitted: bool) -> "SparkSession":
    from pyspark import SparkContext
    from pyspark.sql import SparkSession

    gateway = None
    if master and not submitted:
        progress.note(f"Starting Spark on {master}.")
        conf.setAll(_own_settings(master, memory))
        gateway = SparkContext._gateway or _launch_java(conf)
    on_ctrl_c = signal.getsignal(signal.SIGINT)
    try:
        with warnings.catch_warnings(action="ignore", category=FutureWarning):  # about pandas
            return SparkSession(SparkContext(conf=conf, gateway=gateway))
    except Exception as error:
        raise EngineError(
            f"Spark did not start on {master}: {summary(error)}\n"
            "Check --master, and that the cluster is running."
        ) from error
    finally:
        if signal.getsignal(signal.SIGINT) is not on_ctrl_c:  # PySpark puts in its own handler
            signal.signal(signal.SIGINT, on_ctrl_c)


@functools.cache
def _scratch() -> Scratch:
    """Java's temporary folder. Java outlives its sessions, and ends with this process."""
    return Scratch()


def _own_settings(master: str, memory: int) -> list[tuple[str, str]]:
    folder = _scratch().path
    # Unix sockets halve a task's delay, but their paths are limited to 104 bytes.
    sockets = os.name == "posix" and len(bytes(folder)) < 60 and re.match(r"local(\[|$)", master)
    # Spark splits Java's options as a shell would, and would drop the backslashes of Windows.
    escaped = re.sub(r'[\\"]', r"\\\g<0>", str(folder))
    return [
        ("spark.app.name", "Orebody"),
        ("spark.driver.memory", f"{max(512, min(memory >> 21, 16_384))}m"),
        ("spark.driver.defaultJavaOptions", f'"-Djava.io.tmpdir={escaped}" -XX:-UsePerfData'),
        ("spark.python.unix.domain.socket.enabled", "true" if sockets else "false"),
        ("spark.sql.warehouse.dir", str(folder / "warehouse")),
        ("spark.ui.enabled", "false"),
    ]


def _launch_java(conf: "SparkConf") -> Any:
    """Java's messages go to a file: it prints a stack for every task that fails or is cancelled."""
    from pyspark.errors import PySparkRuntimeError
    from pyspark.java_gateway import launch_gateway

    home = os.environ.get("JAVA_HOME")
    if not shutil.which("java", path=Path(home, "bin") if home else None):
        where = f"in JAVA_HOME ({home})" if home else "on the PATH"
        raise EngineError(f"Spark needs Java, and there is none {where}.\n{_INSTALL_JAVA}")
    messages = _scratch().path / "java.log"
    try:
        with messages.open("wb") as file:
            return launch_gateway(conf, popen_kwargs={"stderr": file})
    except (PySparkRuntimeError, OSError) as error:
        said = messages.read_text(errors="replace")
        fix = _INSTALL_JAVA if "UnsupportedClassVersion" in said else "Check --master and Java."
        raise EngineError(f"Spark did not start: {summary(said or error)}\n{fix}") from error
    except BaseException:
        # Interrupted here, PySpark abandons a Java that would then never end.
        import psutil

        for child in psutil.Process().children(recursive=True):
            with suppress(psutil.Error):
                if any(str(messages.parent) in word for word in child.cmdline()):
                    child.kill()
        raise


def summary(error: BaseException | str) -> str:
    """The line that says what went wrong, without Java's stack."""
    lines = [line.strip(": \t") for line in str(error).splitlines() if line.strip()]
    said = [
        line for line in lines if not line.startswith(("An error occurred while", "at ", "WARNING"))
    ]
    return (said or [type(error).__name__])[0][:400]
