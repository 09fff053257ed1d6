"""The manual's commands and programs run as printed, except those for Spark and BOINC."""

import gzip
import os
import re
import shutil
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest

ROOT = Path(__file__).parents[2]
PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]


def blocks(page, language):
    found = re.findall(rf"```{language}\n(.*?)```", (ROOT / page).read_text("utf-8"), re.DOTALL)
    return "".join(block for block in found if "scripts/dev.py" not in block)


def follow(page, folder):
    commands, program = blocks(page, "sh"), blocks(page, "python")
    assert commands or program
    path = f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}"
    for command in (["bash", "-ec", commands], [sys.executable, "-c", program]):
        done = subprocess.run(
            command, cwd=folder, env={**os.environ, "PATH": path}, capture_output=True, text=True
        )
        assert done.returncode == 0, done.stderr
        shutil.rmtree(folder / "job", ignore_errors=True)


@pytest.fixture
def folder(tmp_path):
    shutil.copytree(ROOT / "examples", tmp_path / "examples")
    for name in ("baskets.csv", "baskets.txt"):
        shutil.copy(ROOT / "examples/shop.csv", tmp_path / name)
    people = np.random.default_rng(0).integers(18, 90, (300, 3))
    for name in ("customers.csv", "newcomers.csv"):
        np.savetxt(tmp_path / name, people, "%d", ",", header="age,income,visits", comments="")
    (tmp_path / "sales.csv").write_text("day;amount;zip\n01/02/2024;1,250;01234\n")
    orders = enumerate((ROOT / "examples/shop.csv").read_text().splitlines())
    lines = [
        f"{n},{('north', 'south')[n % 2]},{sku},2,1.5"
        for n, skus in orders
        for sku in skus.split(",")
    ]
    (tmp_path / "lines.csv").write_text("\n".join(["order,store,sku,quantity,price", *lines]))
    return tmp_path


@pytest.mark.parametrize(
    "page",
    ["cli", "engines", "files", "itemsets", "kmeans", "mlxtend", "reports", "rules", "subgroups"],
)
def test_page(page, folder):
    follow(f"docs/{page}.md", folder)


@pytest.mark.parametrize("page", ["retail", "sequences", "tables"])
def test_page_on_public_data(page, folder, data):
    for name in ("orders", "online-retail"):
        (folder / name).symlink_to(data / "baskets/online-retail")
    (folder / "ad.data").write_bytes(gzip.decompress((data / "tables/ad.data.gz").read_bytes()))
    follow(f"docs/{page}.md", folder)


def test_readme(folder):
    follow("README.md", folder)


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links_lead_somewhere(page):
    for file, anchor in re.findall(r"\]\((?!https?:)([^)#]*)#?([^)]*)\)", page.read_text("utf-8")):
        target = page.parent / file if file else page
        assert target.exists(), file
        if anchor:
            headings = re.findall(r"^#+ (.*)", target.read_text("utf-8"), re.MULTILINE)
            assert anchor in [
                re.sub(r"[^\w -]", "", text.lower()).replace(" ", "-") for text in headings
            ]
