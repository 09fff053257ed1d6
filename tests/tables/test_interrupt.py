import os
import signal
import threading
import time
from pathlib import Path

import duckdb
import numpy as np
import pytest

import orebody as ob


@pytest.fixture(autouse=True)
def ctrl_c_raises():
    """A background job inherits an ignored SIGINT."""
    handler = signal.signal(signal.SIGINT, signal.default_int_handler)
    yield
    signal.signal(signal.SIGINT, handler)


@pytest.mark.parametrize(("signal_at", "query_at"), [(0.5, 0), (0, 0.3)], ids=["during", "before"])
def test_ctrl_c_ends_a_query_that_would_run_for_hours(tmp_path, monkeypatch, signal_at, query_at):
    connect, spill_folders = duckdb.connect, []

    def connect_and_signal(config):
        spill_folders.append(Path(config["temp_directory"]))
        threading.Timer(signal_at, os.kill, [os.getpid(), signal.SIGINT]).start()
        time.sleep(query_at)
        return connect(config=config)

    monkeypatch.setattr(duckdb, "connect", connect_and_signal)
    table = ob.Table({"key": np.zeros(2_000_000, int), "x": np.arange(2_000_000.0)})
    with pytest.raises(KeyboardInterrupt):
        table.join(table, "key").agg("sum(x * x_right)").write(tmp_path / "out.parquet")

    # The folder goes only when DuckDB has stopped, which the exception alone does not show.
    (folder,), deadline = spill_folders, time.monotonic() + 10
    while folder.exists() and time.monotonic() < deadline:
        time.sleep(0.02)
    assert not folder.exists()
    assert not (tmp_path / "out.parquet").exists()
