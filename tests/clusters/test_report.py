"""The report, in a browser."""

import numpy as np
import pytest

import orebody as ob
from tests.clusters import oracle
from tests.report.browser import opened

MARKUP = ["<script>alert(1)</script>", '"><img src=x onerror=alert(2)>', "a.b[0] {{ 7 * 7 }} 茶"]


@pytest.mark.browser
def test_profiles_describe_the_clusters_and_markup_stays_text(tmp_path):
    points = np.random.default_rng(0).standard_normal((400, 3))
    points[:100, 0] += 20
    clusters = ob.kmeans(dict(zip(MARKUP, points.T, strict=True)), "2..4")
    ob.clusters_report(clusters, tmp_path / "page.html")
    with opened(tmp_path / "page.html") as page:
        assert page.locator("img").count() == 0 and page.locator("script").count() == 1
        assert set(MARKUP) <= set(page.locator(".charts text").all_text_contents())
        assert page.locator("h2").all_inner_texts()[-1] == "Choice of k"
        rows = page.locator("table").first.locator("tbody tr")
        cells = [row.locator("td").all_inner_texts() for row in rows.all()]
        assert {row[1]: row[4] for row in cells} == {
            "100": f"high {MARKUP[0]}",
            "300": f"low {MARKUP[0]}",
        }


def test_a_large_report_says_what_it_leaves_out(tmp_path):
    ob.clusters_report(ob.kmeans(oracle.blobs(700, 30, 70), 70), tmp_path / "page.html")
    page = (tmp_path / "page.html").read_text()
    assert "The 50 largest of 70 clusters" in page
    assert "the 24 columns that separate the clusters most" in page
