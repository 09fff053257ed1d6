"""One Spark cluster for every test that needs one, since starting it takes ten seconds."""

import pytest

import orebody
from orebody.engines import memory
from tests import needs
from tests.engines import clusters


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

    home = tmp_path_factory.mktemp("spark")
    settings = {**clusters.settings(home), "spark.master": "local-cluster[2,1,1024]"}
    if clusters.has_connect_server():
        settings["spark.plugins"] = "org.apache.spark.sql.connect.SparkConnectPlugin"
        settings[clusters.ISOLATION] = "true"
        settings["spark.connect.grpc.binding.address"] = "127.0.0.1"
        settings["spark.connect.grpc.binding.port"] = str(clusters.free_port())
    with pytest.MonkeyPatch.context() as patch:
        for name, value in clusters.environment(home).items():
            patch.setenv(name, value)
        session = pyspark.sql.SparkSession.builder.config(map=settings).getOrCreate()
    session.conf.set(clusters.ISOLATION, "false")
    yield session
    session.stop()


@pytest.fixture(scope="session")
def connect_address(spark):
    """That of a Spark Connect server in front of the same cluster."""
    if not clusters.has_connect_server():
        pytest.skip("this PySpark has no Connect server")
    return f"sc://127.0.0.1:{spark.conf.get('spark.connect.grpc.binding.port')}"


@pytest.fixture(scope="session")
def connect(connect_address):
    """A session on that server."""
    with orebody.Spark(master=connect_address) as engine:
        yield engine.session


@pytest.fixture
def fetches(spark, monkeypatch):
    """The bytes of each table that a Spark job brings to the driver."""
    sizes, frame = [], type(spark.range(1))

    def to_arrow(self, run=frame.toArrow):
        sizes.append((table := run(self)).nbytes)
        return table

    monkeypatch.setattr(frame, "toArrow", to_arrow)
    monkeypatch.setattr(frame, "collect", lambda self: pytest.fail("rows came another way"))
    return sizes


@pytest.fixture(params=["local", pytest.param("spark", marks=pytest.mark.spark)])
def make_engine(request):
    """Runs a test on each engine. Call it with the engine's settings."""
    from orebody.engines.local.engine import Local
    from orebody.engines.spark.engine import Spark

    if request.param == "local":
        return Local
    session = request.getfixturevalue("spark")
    return lambda **settings: Spark(session, **settings)
