"""One Spark cluster for every test that needs one, since starting it takes ten seconds."""

import os
import sys
from pathlib import Path

import pytest

import orebody
from orebody.engines import memory
from tests import needs


@pytest.fixture(autouse=True)
def _whatever_was_compiled(monkeypatch):
    """What a test sees of a low limit must not depend on what the kernel cache holds."""
    monkeypatch.setattr(memory, "SMALLEST_TO_COMPILE", memory.SMALLEST)
    monkeypatch.setattr(memory, "COMPILER", 0)
    monkeypatch.setattr(memory.CompilerRoom, "taken", 0)


@pytest.fixture(scope="session")
def spark(tmp_path_factory):
    """A session whose two executors are processes of their own, all on loopback."""
    needs.program("java")
    import pyspark

    # The workers keep their logs under Spark's home, so they get one outside the install.
    home = tmp_path_factory.mktemp("spark")
    for name in ("bin", "jars", "python", "RELEASE"):
        (home / name).symlink_to(Path(pyspark.__file__).parent / name)
    roots = [Path(orebody.__file__).parents[1], Path(__file__).parents[2]]
    small_jvm = "-XX:TieredStopAtLevel=1 -XX:+UseSerialGC"
    settings = {
        "spark.master": "local-cluster[2,1,1024]",
        "spark.driver.host": "127.0.0.1",
        "spark.driver.bindAddress": "127.0.0.1",
        "spark.driver.extraJavaOptions": small_jvm,
        "spark.executor.extraJavaOptions": small_jvm,
        "spark.executorEnv.PYTHONPATH": os.pathsep.join(map(str, roots)),
        "spark.local.dir": str(home / "local"),
        "spark.locality.wait": "200ms",
        "spark.log.level": "OFF",
        "spark.sql.shuffle.partitions": "4",
        "spark.sql.warehouse.dir": str(home / "warehouse"),
        "spark.ui.enabled": "false",
        "spark.ui.showConsoleProgress": "false",
    }
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("SPARK_HOME", str(home))
        patch.setenv("SPARK_SCALA_VERSION", "2.13")
        patch.setenv("SPARK_LOCAL_IP", "127.0.0.1")
        patch.setenv("PYSPARK_PYTHON", sys.executable)
        session = pyspark.sql.SparkSession.builder.config(map=settings).getOrCreate()
    yield session
    session.stop()


@pytest.fixture(params=["local", pytest.param("spark", marks=pytest.mark.spark)])
def make_engine(request):
    """Runs a test on each engine. Call it with the engine's settings."""
    from orebody.engines.local.engine import Local
    from orebody.engines.spark.engine import Spark

    if request.param == "local":
        return Local
    session = request.getfixturevalue("spark")
    return lambda **settings: Spark(session, **settings)
