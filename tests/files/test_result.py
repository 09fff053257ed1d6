import polars as pl
import pyarrow as pa
import pytest

import orebody as ob
from orebody.files.write.outgoing import Size
from tests.files.results import Held, coded

COLUMNS = {
    "text": coded([["a", "b"], []]),
    "small": pa.array([[1], [2, 3]], pa.list_(pa.int8())),
    "id": [2**60 + 1, None],
}
ROWS = [
    {"text": ["a", "b"], "small": [1], "id": 2**60 + 1},
    {"text": [], "small": [2, 3], "id": None},
]


def test_frames_get_ordinary_items_and_exact_integers():
    result = Held(COLUMNS)
    assert list(result) == result.to_arrow().to_pylist() == ROWS
    for frame in (result.to_polars(), pl.DataFrame(result)):
        assert frame.dtypes == [pl.List(pl.String), pl.List(pl.Int64), pl.Int64]
        assert frame.to_dicts() == ROWS
    frame = result.to_pandas()
    assert (list(frame["text"][0]), frame["small"][0].dtype, frame["id"][0]) == (
        ["a", "b"],
        "int64",
        2**60 + 1,
    )


@pytest.mark.parametrize("method", ["to_arrow", "to_pandas", "to_polars"])
def test_collecting_more_than_memory_is_refused(method):
    with pytest.raises(ob.TooLargeError, match=r"(?s)1\.00e\+15 rows.*write\(\)"):
        getattr(Held(COLUMNS, Size(10**15, 10**16)), method)()


def test_repr_is_short_and_aligned():
    result = Held(
        {"name": ["\u65e5\u672c", "\x1b[2J"] * 6, "share": [1 / 3, 162549.9005] * 6}, Size(12)
    )
    lines = repr(result).splitlines()
    assert lines[:5] == [
        "Held: 12 rows",
        "name           share",
        "-------  -----------",
        "\u65e5\u672c        0.333333",
        "\\x1b[2J  162549.9005",
    ]
    assert lines[13:] == ["... and 2 more rows"]


def test_wide_results_fit_the_terminal(monkeypatch):
    monkeypatch.setenv("COLUMNS", "60")
    text = Held({f"column {n}": ["word " * 30] for n in range(2000)}).to_text()
    assert max(map(len, text.splitlines())) <= 60
    assert "and 1,998 more columns" in text


def test_the_notebook_view_escapes_markup():
    page = Held({"<b>": ["<script>"]})._repr_html_()
    assert "&lt;script&gt;" in page
    assert "<script>" not in page
    assert "&lt;b&gt;</th>" in page


def test_the_notebook_view_rounds_and_explains_the_measures():
    page = ob.association_rules([["tea", "jam"]] * 2 + [["tea"], ["soap"]])._repr_html_()
    assert ">66.7%</td>" in page
    assert ">1.33</td>" in page
    assert ">inf</td>" in page
    assert 'title="How many times likelier the consequent' in page
