"""Spark clusters for tests, all on loopback."""

import os
import shutil
import socket
import subprocess
import sys
import time
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path

import psutil
import pytest

import orebody

SMALL_JVM = "-XX:TieredStopAtLevel=1 -XX:+UseSerialGC"
ISOLATION = "spark.sql.artifact.isolation.enabled"
"""A Connect server gives each session its own files and workers. Classic PySpark does not."""


def _install():
    import pyspark

    return Path(pyspark.__file__).parent


def has_connect_server():
    return any(_install().glob("jars/spark-connect_*"))


def free_port():
    with socket.create_server(("127.0.0.1", 0)) as server:
        return server.getsockname()[1]


def environment(home):
    """Workers keep their logs under Spark's home, so they get one outside the install."""
    for name in ("bin", "jars", "python", "RELEASE"):
        (home / name).symlink_to(_install() / name)
    scala = next(_install().glob("jars/spark-core_*")).name.removeprefix("spark-core_")[:4]
    return {
        "SPARK_HOME": str(home),
        "SPARK_SCALA_VERSION": scala,
        "SPARK_LOCAL_IP": "127.0.0.1",
        "PYSPARK_PYTHON": sys.executable,
    }


def settings(home):
    roots = [Path(orebody.__file__).parents[1], Path(__file__).parents[2]]
    return {
        "spark.driver.host": "127.0.0.1",
        "spark.driver.bindAddress": "127.0.0.1",
        "spark.driver.extraJavaOptions": SMALL_JVM,
        "spark.executor.extraJavaOptions": SMALL_JVM,
        "spark.executorEnv.PYTHONPATH": os.pathsep.join(map(str, roots)),
        "spark.local.dir": str(home / "local"),
        "spark.locality.wait": "200ms",
        "spark.log.level": "OFF",
        "spark.network.timeout": "600s",
        "spark.sql.shuffle.partitions": "4",
        "spark.sql.warehouse.dir": str(home / "warehouse"),
        "spark.ui.enabled": "false",
        "spark.ui.showConsoleProgress": "false",
    }


def kill_tree(pid):
    with suppress(psutil.NoSuchProcess):
        for process in [psutil.Process(pid), *psutil.Process(pid).children(recursive=True)]:
            with suppress(psutil.NoSuchProcess):
                process.kill()


@contextmanager
def standalone(home, variables, private):
    """A master and two workers, each of which has a folder `private` of its own.

    It gives the master's address, and the workers' process ids.
    """
    hide = ["unshare", "-m", "sh", "-c", 'mount -t tmpfs tmpfs "$0" && exec "$@"', private]
    if not shutil.which("unshare") or subprocess.run([*hide, "true"], check=False).returncode:
        pytest.skip("processes cannot be given private folders here")
    options = f"{SMALL_JVM} -Dspark.master.rest.enabled=false -Dspark.worker.timeout=600"
    variables = {**os.environ, **variables, "SPARK_DAEMON_JAVA_OPTS": options}
    variables |= dict.fromkeys(["TMPDIR", "SPARK_LOCAL_DIRS", "SPARK_WORKER_DIR"], str(private))
    port, common = str(free_port()), ["--host", "127.0.0.1", "--webui-port", "0"]
    with ExitStack() as stack:

        def start(prefix, role, *arguments):
            program = [home / "bin/spark-class", f"org.apache.spark.deploy.{role.lower()}.{role}"]
            log = stack.enter_context((home / f"{role}.log").open("a"))
            command = [*prefix, *program, *common, *arguments]
            process = stack.enter_context(subprocess.Popen(command, env=variables, stderr=log))
            stack.callback(kill_tree, process.pid)
            return process.pid

        start([], "Master", "--port", port)
        # A worker that finds no master waits for many seconds before it tries again.
        for _ in range(1200):
            with suppress(OSError), socket.create_connection(("127.0.0.1", port)):
                break
            time.sleep(0.1)
        address = f"spark://127.0.0.1:{port}"
        yield address, [start(hide, "Worker", "-c", "1", "-m", "1g", address) for _ in range(2)]
