import openpyxl
import pyarrow as pa
import pytest

import orebody as ob
from orebody.files.write.legend import items_text

LINES = {
    "order": [1, 1, 1, 2, 2, 2, 3, 3, 4],
    "code": ["10", "20", "30", "10", "20", "30", "10", "20", "40"],
    "price": [1000.5, 2, 3, 1000, 2, 3, 1000, 2, 4.0],
    "customer": list("aaabbbaac"),
}
BASKETS = [["10", "20", "30"], ["10", "20", "30"], ["10", "20"], ["40"]]
NAMES = ob.ItemTable.of(names={"10": "=1+1", "20": "Tea", "30": "<r>Jam</r>", "40": "Soap"})
PEOPLE = {"plan": ["=a", "b"] * 50, "left": [True, False] * 50}


def rules(**options):
    return ob.association_rules(BASKETS, min_count=2, item_table=NAMES, **options)


def valued():
    roles = {"basket": "order", "item": "code", "value": "price", "customer": "customer"}
    return rules(measures=["all"], families=True).evaluate(ob.Table(LINES), **roles)


def segments():
    people = {"size": [0.0, 1, 10], "count": [1, 1, 2], "plan": ["a", "a", "b"]}
    return ob.kmeans(ob.Table(people), 2, categories="plan")


def by_group(mine):
    roles = {"basket": "order", "item": "code", "group_by": "customer"}
    return mine(ob.Table(LINES), min_count=1, **roles).evaluate(ob.Table(LINES), **roles)


def patterns():
    return ob.frequent_sequences([[["a", "b"], ["c"]], [["a", "b"], ["c"]]], min_count=2)


RESULTS = {
    "itemsets": ("items", lambda: ob.frequent_itemsets(BASKETS, min_count=2)),
    "rules": ("antecedent_names", rules),
    "no rules": ("antecedent_names", lambda: rules().head(0)),
    "evaluated": ("antecedent_names", valued),
    "recommendations": ("basket", lambda: rules().recommend([["10"]], fill="popular")),
    "supporting": ("basket", lambda: rules().supporting(BASKETS)),
    "scores": ("model", lambda: rules().score(BASKETS)),
    "patterns": ("sequence", patterns),
    "sequential rules": ("antecedent", lambda: patterns().rules()),
    "subgroups": ("condition", lambda: ob.subgroups(PEOPLE, "left").evaluate(PEOPLE)),
    "clusters": ("cluster", segments),
    "clustered baskets": ("cluster", lambda: ob.kmeans(ob.as_baskets(BASKETS), 2)),
    "itemsets by group": ("customer", lambda: by_group(ob.frequent_itemsets)),
    "rules by group": ("customer", lambda: by_group(ob.association_rules)),
}


def written(result, path):
    result.write(path)
    return openpyxl.load_workbook(path).worksheets


@pytest.mark.parametrize("kind", RESULTS)
def test_every_result_explains_every_column_and_reads_back(tmp_path, kind):
    first, make = RESULTS[kind]
    rows, about = written(result := make(), tmp_path / "out.xlsx")
    header, said = next(rows.values), dict(about.values)
    assert header[0] == first and sorted(header) == sorted(result.schema.names)
    assert [name for name in header if not said[name]] == []
    assert said["Result"] == repr(result).splitlines()[0]
    assert rows.freeze_panes == "A2" and rows.auto_filter.ref == rows.dimensions
    assert not any(cell.data_type == "f" for sheet in (rows, about) for r in sheet for cell in r)
    back = ob.read_table(tmp_path / "out.xlsx").to_arrow()
    assert (back.column_names, len(back)) == (list(header), len(result))


def test_names_and_money_come_first_and_numbers_are_formatted_but_whole(tmp_path):
    result = valued()
    result = result.filter([rule["antecedent"] == ["10", "20"] for rule in result])
    rows, about = written(result, tmp_path / "out.xlsx")
    cells = {heading.value: cell for heading, cell in rows.iter_cols()}
    assert [(name, c.value, c.number_format) for name, c in cells.items()][:8] == [
        ("antecedent_names", "=1+1 + Tea", "General"),
        ("consequent_names", "<r>Jam</r>", "General"),
        ("value", 2010.5, "#,##0.00"),
        ("basket_value", 2010.5, "#,##0.00"),
        ("customers", 2, "#,##0"),
        ("holds", True, "General"),
        ("confidence", 2 / 3, "#,##0.0%"),
        ("new_confidence", 2 / 3, "#,##0.0%"),
    ]
    assert cells["antecedent"].value == "10 + 20"
    assert dict(about.values)["Least support"] == "50% (2 baskets)"


def test_a_tiny_number_does_not_show_as_zero(tmp_path):
    baskets = [["a", "b"]] * 50 + [["c"]] * 50
    rows, _ = written(ob.association_rules(baskets, measures=["fisher"]), tmp_path / "out.xlsx")
    formats = {column[0].value: column[1].number_format for column in rows.iter_cols()}
    assert (formats["p_value"], formats["leverage"]) == ("0.0E+00", "#,##0.0000")


def test_a_center_has_amounts_and_a_category_has_a_share(tmp_path):
    rows, _ = written(segments(), tmp_path / "out.xlsx")
    assert [(column[0].value, column[1].number_format) for column in rows.iter_cols(2)] == [
        ("size", "#,##0"),
        ("size_2", "#,##0.00"),
        ("count", "#,##0.00"),
        ("plan", "General"),
        ("plan_share", "#,##0.0%"),
    ]


def test_a_plain_table_keeps_its_columns_and_gets_widths_that_fit(tmp_path):
    columns = {"count": [2024], "items": [["a"]], "note": ["n" * 30], "essay": ["e" * 500]}
    (rows,) = written(ob.Table(columns), tmp_path / "out.xlsx")
    assert list(rows.values) == [tuple(columns), (2024, '["a"]', "n" * 30, "e" * 500)]
    assert rows["A2"].number_format == "General" and rows.auto_filter.ref == "A1:D2"
    short, note, essay = (rows.column_dimensions[letter].width for letter in "ACD")
    assert short < 12 and 30 < note < 40 < essay < 62


def test_items_as_text():
    events = pa.array([[[0]], [[1, 2], [3]], None, []])
    assert items_text(events[1:]).to_pylist() == ["1 + 2 → 3", None, ""]
