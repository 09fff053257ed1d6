"""The manual's commands and programs run as printed, and print what the manual shows."""

import gzip
import os
import re
import shutil
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest

import orebody as ob
from examples import make_orders

ROOT = Path(__file__).parents[2]
PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]
# The other pages need public data, a cluster or a server.
SELF_CONTAINED = [
    *("checkpoints", "cli", "engines", "evaluate", "expressions", "files", "groups", "itemsets"),
    *("kmeans", "mlxtend", "names", "reading-tables", "recommend", "reports", "results", "rules"),
    *("sequences", "subgroups"),
]


def text_of(page):
    return (ROOT / page).read_text("utf-8")


def blocks(page, language):
    found = re.findall(rf"```{language}\n(.*?)```", text_of(page), re.DOTALL)
    return "".join(block for block in found if "scripts/dev.py" not in block)


def follow(page, folder):
    """A text block right after a program is its output, less any lines and right-hand columns."""
    commands, program = blocks(page, "sh"), blocks(page, "python")
    assert commands or program
    path = f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}"
    environment = {**os.environ, "PATH": path, "COLUMNS": "120"}
    for command in (["bash", "-ec", commands], [sys.executable, "-c", program]):
        done = subprocess.run(command, cwd=folder, env=environment, capture_output=True, text=True)
        assert done.returncode == 0, done.stderr
        shutil.rmtree(folder / "job", ignore_errors=True)
    shown = re.findall(r"```python\n[^`]*```\n\n```text\n([^`]*)```", text_of(page))
    for line in "".join(shown).splitlines():
        assert f"\n{line}" in f"\n{done.stdout}", done.stdout


@pytest.fixture(scope="module")
def shop(tmp_path_factory):
    folder = tmp_path_factory.mktemp("shop")
    make_orders.main(folder)
    return folder


@pytest.fixture
def folder(tmp_path, shop):
    shutil.copytree(ROOT / "examples", tmp_path / "examples")
    shutil.copytree(shop, tmp_path / "shop")
    for name in ("baskets.csv", "baskets.txt"):
        shutil.copy(ROOT / "examples/shop.csv", tmp_path / name)
    people = np.random.default_rng(0).integers(18, 90, (300, 3))
    for name in ("customers.csv", "newcomers.csv"):
        np.savetxt(tmp_path / name, people, "%d", ",", header="age,income,visits", comments="")
    (tmp_path / "sales.csv").write_text("day;amount;zip\n01/02/2024;1,250;01234\n")
    return tmp_path


@pytest.mark.parametrize("page", SELF_CONTAINED)
def test_page(page, folder):
    follow(f"docs/{page}.md", folder)


def test_readme(folder):
    follow("README.md", folder)


def test_tables_page(folder, data):
    (folder / "ad.data").write_bytes(gzip.decompress((data / "tables/ad.data.gz").read_bytes()))
    follow("docs/tables.md", folder)


def test_each_measure_has_the_value_that_its_page_gives():
    names = {}
    exec(blocks("docs/measures.md", "python"), names)
    (rule,) = names["rules"]
    given = re.findall(r"^\| `(\w+)` \|.* \| (\S+) \|$", text_of("docs/measures.md"), re.MULTILINE)
    measures = {name: f"{value:.3g}" for name, value in rule.items() if isinstance(value, float)}
    assert dict(given) == measures


def test_retail_page_and_its_figures(folder, data):
    (folder / "online-retail").symlink_to(data / "baskets/online-retail")
    follow("docs/retail.md", folder)

    lines = ob.read_table(folder / "online-retail").cache()
    early, later = (
        lines.where(f"Quantity > 0 and InvoiceDate {test} '2011-09-01'").baskets(
            "InvoiceNo", "StockCode", ignore_case=True
        )
        for test in ("<", ">=")
    )
    pruned, pairs = ob.load(folder / "rules.parquet"), ob.load(folder / "pairs.parquet")
    unpruned = ob.association_rules(early, 0.005, max_basket_size=100, max_consequent=1)
    holding = pruned.evaluate(later, holding=True, min_count=10)
    workbook = ob.read_table(folder / "short-list.xlsx")
    leaders = list(workbook.distinct("family"))
    figures = [
        f"{len(lines):,} lines",
        f"The {pruned.n_baskets:,} baskets give {len(unpruned):,} rules, and {len(pruned):,} ",
        f"{len(holding):,} rules still reach",
        f"into {len(leaders)} families",
        *(
            "| {confidence:.0%} | {new_confidence:.0%} | £{value:,.0f} | {customers} | "
            "{family_size} |".format(**leader)
            for leader in leaders[:4]
        ),
    ]
    for rules, by in [
        (ob.association_rules(early), "confidence"),
        (pruned, "confidence"),
        (pairs, "confidence"),
        (pairs, "evidence"),
    ]:
        own, popular = rules.score(later, by=by)
        figures.append(f"| {len(rules):,} | {own['hit_rate']:.1%} | {own['coverage']:.0%} |")
    figures += [
        f"| Best sellers | | {popular['hit_rate']:.1%} | {popular['coverage']:.0%} |",
        f"each of the {own['baskets']:,} later baskets",
        f"is {100 * own['margin']:.1f} points",
    ]
    page = " ".join(text_of("docs/retail.md").split())
    assert [figure for figure in figures if figure not in page] == []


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
