import pytest

import orebody as ob
from orebody.report import rules_page
from tests.report.browser import opened

MARKUP = [
    "<script>alert(1)</script>",
    '"><img src=x onerror=alert(2)>',
    "</text></svg><b>&amp;",
    "{{ 7 * 7 }} 茶",
]
BASKETS = [MARKUP[:2]] * 9 + [MARKUP[2:]] * 30 + [MARKUP[:1]] * 2 + [["milk", "tea"]] * 100


@pytest.mark.browser
def test_markup_stays_text_and_the_table_sorts_and_searches(tmp_path):
    rules = ob.association_rules(BASKETS, min_count=1, families=True)
    ob.rules_report(rules.evaluate(BASKETS), tmp_path / "page.html", source=MARKUP[0])
    with opened(tmp_path / "page.html") as page:

        def column(name):
            place = page.locator("th").all_inner_texts().index(name) + 1
            return page.locator(f"td:nth-child({place})").all_inner_texts()

        assert page.locator("img").count() == 0 and page.locator("script").count() == 1
        assert page.locator("dd").first.inner_text() == MARKUP[0]
        assert set(column("antecedent")) == {*MARKUP, "milk", "tea"}
        assert set(MARKUP) <= set(page.locator(".charts text").all_text_contents())
        assert set(MARKUP) <= set(page.locator(".cards g > title").all_text_contents())
        assert "milk → tea" in page.locator(".charts title").all_text_contents()
        assert page.locator(".cards figure").count() == 3

        page.get_by_role("button", name="count", exact=True).click()
        assert column("count") == ["100", "100", "30", "30", "9", "9"]
        page.get_by_role("button", name="count").first.click()
        assert column("count") == ["9", "9", "30", "30", "100", "100"]
        page.get_by_role("button", name="conviction").click()
        assert column("conviction")[:5] == ["∞"] * 5
        page.get_by_role("searchbox").fill("TEA mil")
        assert column("count") == ["100", "100"]
        assert page.locator("output").inner_text() == "2 of 6 rows"


@pytest.mark.parametrize("families", [False, True])
def test_many_rules_are_cut_and_the_page_says_so(tmp_path, monkeypatch, families):
    monkeypatch.setattr(rules_page, "MOST_RULES", 50)
    rules = ob.association_rules([range(7)], min_count=1, families=families)
    ob.rules_report(rules, tmp_path / "page.html")
    page = (tmp_path / "page.html").read_text("utf-8")
    assert "shows 50 of the 1,932 rules" in page and page.count("<tr>") == 51


def test_no_rules(tmp_path):
    ob.rules_report(ob.association_rules([], 0.5), tmp_path / "page.html")
    assert "No rule is left" in (tmp_path / "page.html").read_text("utf-8")
