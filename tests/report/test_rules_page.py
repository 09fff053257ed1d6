import re

import pytest
from playwright.sync_api import expect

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
    ob.rules_report(
        rules.evaluate(BASKETS), tmp_path / "page.html", title=MARKUP[1], source=MARKUP[0]
    )
    with opened(tmp_path / "page.html") as page:

        def column(name):
            place = page.locator("th").all_inner_texts().index(name) + 1
            return page.locator(f"td:nth-child({place})").all_inner_texts()

        assert page.locator("img").count() == 0 and page.locator("script").count() == 1
        assert page.locator("dd").first.inner_text() == MARKUP[0]
        assert page.title() == page.locator("h1").inner_text() == MARKUP[1]
        assert set(column("antecedent")) == {*MARKUP, "milk", "tea"}
        assert set(MARKUP) <= set(page.locator(".shares span").all_text_contents())
        assert set(MARKUP) <= set(page.locator(".cards .event span").all_text_contents())
        assert "milk → tea" in page.locator(".charts title").all_text_contents()
        assert page.locator(".cards figure").count() == 3

        def sort(name, direction):
            heading = page.locator("th").filter(has_text=re.compile(f"^{name}$"))
            heading.click()
            expect(heading).to_have_attribute("aria-sort", direction)
            return column(name)

        assert sort("count", "descending") == ["100", "100", "30", "30", "9", "9"]
        assert sort("count", "ascending") == ["9", "9", "30", "30", "100", "100"]
        assert sort("conviction", "descending")[:5] == ["∞"] * 5
        page.get_by_role("searchbox").fill("TEA mil")
        assert column("count") == ["100", "100"]
        assert page.locator("output").inner_text() == "2 of 6 rows"
        page.set_viewport_size({"width": 360, "height": 700})
        assert page.evaluate("document.documentElement.scrollWidth") == 360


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


@pytest.fixture(scope="module")
def checked():
    """Tea and jam → scones has lift 4 when mined, and 1.5 when checked."""
    rules = ob.association_rules([["tea", "jam", "scones"], ["soap", "salt"], ["a"], ["b"]], 0.25)
    lines = {
        "order": [1, 1, 1, 2, 2, 3, 3],
        "item": ["tea", "jam", "scones", "soap", "salt", "scones", "soap"],
        "price": [1000, 200, 34.5, 1, 2, 9, 9],
    }
    rules = rules.filter([rule["consequent"] in (["scones"], ["soap"]) for rule in rules])
    roles = {"basket": "order", "item": "item", "value": "price"}
    return rules.evaluate(ob.Table(lines), **roles, sort_by="value")


def drawn(rules, path):
    """The words of each rule that the page draws."""
    ob.rules_report(rules, path)
    cards = path.read_text("utf-8").split('<div class="cards">')[1].split("</section>")[0]
    rules = [rule.split("</figure>")[0] for rule in cards.split('<div class="rule">')[1:]]
    return [" ".join(re.sub("<.*?>", " ", rule).split()) for rule in rules]


def test_a_rule_has_one_arrow_its_money_and_its_checked_figures(tmp_path, checked):
    assert drawn(checked, tmp_path / "page.html")[0] == (
        "jam and tea → scones Value 1,234.50 "
        "Mined confidence 100.0% lift 4.00 1 basket Checked confidence 100.0% lift 1.50 1 basket"
    )


def test_the_page_keeps_an_order_that_the_user_chose(tmp_path, checked):
    rules = drawn(checked.sort_by("value asc"), tmp_path / "page.html")
    assert [rule.split("Value ")[1].split()[0] for rule in rules] == [
        *("3.00", "234.50", "1,034.50", "1,234.50")
    ]


def test_the_chart_shows_the_ranking_measure_and_its_checked_twin(tmp_path, checked):
    def bars(chart):
        return [(b["rule"], b["figures"], b["length"]) for b in chart.layer[0].data["values"]]

    chart = ob.plot_rules(checked, tmp_path / "chart.svg", top=1, title="<Teatime>")
    assert bars(chart) == [("jam + tea → scones", "mined", 1234.5)]
    assert "&lt;Teatime&gt;" in (tmp_path / "chart.svg").read_text("utf-8")
    chart = ob.plot_rules(checked.families(), top=2, by="lift")
    assert [bar[1:] for bar in bars(chart)] == [("mined", 4), ("checked", 1.5)] * 2
    assert chart.title.subtitle == "2 of 4 rules: the best by lift"
    assert chart._repr_mimebundle_()  # A notebook checks it against Vega-Lite's schema.
    ob.plot_rules(checked.head(0), tmp_path / "empty.svg")
    with pytest.raises(ob.UsageError, match="no measure named 'profit'"):
        ob.plot_rules(checked, by="profit")


def test_a_page_does_not_replace_a_file_of_another_kind(tmp_path):
    (tmp_path / "rules.csv").write_text("kept")
    with pytest.raises(ob.UsageError, match="A report is an HTML page"):
        ob.rules_report(ob.association_rules(BASKETS), tmp_path / "rules.csv")
    assert (tmp_path / "rules.csv").read_text() == "kept"
