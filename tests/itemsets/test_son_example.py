import os
import runpy
import subprocess
import sys
from pathlib import Path

import pytest

import orebody as ob
from tests import needs
from tests.itemsets import oracle
from tests.itemsets.test_against_oracle import shop

EXAMPLE = Path(__file__).parents[2] / "examples" / "son.py"
pytestmark = pytest.mark.spark


def write(path, baskets):
    path.write_text("".join(",".join(map(str, basket)) + "\n" for basket in baskets))
    return str(path)


def test_spark_submit_writes_one_plain_file(tmp_path):
    needs.program("java")
    baskets = ["123", "125", "134", "234", "1234", "235", "124", "12", "123", "12345"]
    write(tmp_path / "baskets.txt", baskets)
    scripts = Path(sys.executable).parent
    environment = {
        **os.environ,
        "PATH": f"{scripts}{os.pathsep}{os.environ['PATH']}",
        "SPARK_LOCAL_IP": "127.0.0.1",
        "SPARK_SUBMIT_OPTS": "-Dspark.ui.enabled=false -XX:TieredStopAtLevel=1",
    }
    command = [scripts / "spark-submit", EXAMPLE, "baskets.txt", ".3", "output.txt"]
    subprocess.run(command, cwd=tmp_path, env=environment, check=True)
    expected = "1 2 3 4 5 1,2 1,3 1,4 2,3 2,4 2,5 3,4 1,2,3 1,2,4 1,3,4 2,3,4"
    assert (tmp_path / "output.txt").read_text().splitlines() == expected.split()


def test_several_partitions_and_the_budget(spark, tmp_path):
    son = runpy.run_path(str(EXAMPLE))["son"]
    baskets = [basket for basket in shop(0, 2000, 30, 7) if basket]
    found = son(spark, write(tmp_path / "shop.txt", baskets), f"25/{len(baskets)}")
    assert found == sorted(oracle.itemsets(baskets, 25), key=lambda items: (len(items), items))
    with pytest.raises(ob.TooLargeError, match="budget"):
        son(spark, write(tmp_path / "long.txt", [range(60)]), "1")
