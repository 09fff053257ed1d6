"""Files written straight from the packed answer equal those written from its rows."""

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

import orebody as ob
from orebody.files.write import line_formats, output, parquet
from orebody.patterns.items import answer, packed_lines
from orebody.patterns.itemsets import found, packed
from orebody.tables.result import plain_result

pytestmark = pytest.mark.kernels
NAMES = {
    "small": list(range(40)),
    "wide": list(range(-(10**12), 10**12, 10**11 // 2)),
    "text": ["", 'say "hi"', "x,y", "two\nlines", "\u725b\u4e73", *("é" * n for n in range(1, 36))],
}


@pytest.fixture(autouse=True)
def small_blocks(monkeypatch):
    monkeypatch.setattr(found, "MANY_ITEMS", 1)
    monkeypatch.setattr(packed, "BLOCK_BYTES", 20_000)


def nested_baskets(names, longest=11):
    """Their sets have many optional items, which fall before, among and after the others."""
    order = np.random.default_rng(0).permutation(names[:longest]).tolist()
    return [order[:size] for size in (2, 3, longest, longest)] + [order[1::2], order[2::3]]


def assert_same_text(sets, path):
    assert sets._outgoing().lines
    assert sets.write(path) == len(sets)
    straight = pa.input_stream(path).read()
    plain_result(sets.to_arrow()).write(path)
    assert straight == pa.input_stream(path).read()


@pytest.mark.parametrize("end", ["csv", "tsv.gz", "jsonl", "txt"])
@pytest.mark.parametrize("names", NAMES)
def test_every_format_and_kind_of_item(tmp_path, end, names):
    sets = ob.frequent_itemsets(nested_baskets(NAMES[names]), min_count=1)
    assert_same_text(sets, tmp_path / f"sets.{end}")


@pytest.mark.parametrize(
    "options",
    [
        {"min_size": 4},
        {"max_size": 5},
        {"min_size": 3, "max_size": 3},
        {"top": 9},
        {"with_items": 4},
    ],
)
def test_constraints(tmp_path, options):
    sets = ob.frequent_itemsets(nested_baskets(NAMES["small"]), min_count=1, **options)
    assert_same_text(sets, tmp_path / "sets.csv")


@pytest.mark.parametrize("options", [{"kind": "closed"}, {"kind": "maximal"}, {"min_size": 38}])
def test_sets_longer_than_a_vector(tmp_path, options):
    sets = ob.frequent_itemsets(nested_baskets(NAMES["text"], 40), min_count=1, **options)
    assert_same_text(sets, tmp_path / "sets.csv")


def test_a_line_longer_than_a_block(tmp_path):
    sets = ob.frequent_itemsets([["a", "b" * 30_000, "c", "d"], ["c"]], min_count=1)
    assert_same_text(sets, tmp_path / "sets.txt")


def test_chosen_sets_that_were_saved_without_their_single_items(tmp_path):
    sets = ob.frequent_itemsets(nested_baskets(NAMES["small"]), min_count=1)
    sets.where("length(items) > 1").sort_by("count").write(tmp_path / "sets.parquet")
    assert_same_text(ob.load(tmp_path / "sets.parquet"), tmp_path / "sets.csv")


def test_saved_sets_whose_counts_another_tool_has_lowered(tmp_path):
    sets = ob.frequent_itemsets(nested_baskets(NAMES["small"]), min_count=2)
    sets.write(path := tmp_path / "sets.parquet")
    table = pq.read_table(path)
    pq.write_table(table.set_column(1, "count", pa.array(table["count"].to_numpy() - 1)), path)
    assert_same_text(ob.load(path), tmp_path / "sets.csv")


@pytest.mark.parametrize("end", ["csv", "csv.zst", "parquet"])
def test_a_file_is_the_same_on_any_threads_and_under_a_checkpoint(tmp_path, monkeypatch, end):
    monkeypatch.setattr(answer, "_JOINED_BYTES", 1)
    monkeypatch.setattr(line_formats, "_FRAME_BYTES", 30_000)
    monkeypatch.setattr(parquet, "_ROW_GROUP_BYTES", 50_000)
    baskets, files = (np.random.default_rng(0).random((60, 14)) < 0.6), set()
    for engine in ob.Local(threads=1), ob.Local(threads=7), ob.Local(checkpoint=tmp_path / "kept"):
        sets = ob.frequent_itemsets(baskets, min_count=3, engine=engine)
        sets.write(path := tmp_path / f"sets.{end}")
        files.add(path.read_bytes())
    assert len(files) == 1


def test_text_beyond_what_threads_may_make_ahead(tmp_path, monkeypatch):
    monkeypatch.setattr(packed_lines, "_MOST_AHEAD", 1)
    sets = ob.frequent_itemsets(nested_baskets(NAMES["text"]), min_count=1)
    assert_same_text(sets, tmp_path / "sets.csv")


def test_a_fault_while_spelling_reaches_the_caller(tmp_path, monkeypatch):
    def fail(*arguments):
        raise MemoryError

    sets = ob.frequent_itemsets(nested_baskets(NAMES["small"]), min_count=1)
    monkeypatch.setattr(packed, "spell_records", fail)
    with pytest.raises(MemoryError):
        sets.write(tmp_path / "sets.txt")
    assert not list(tmp_path.iterdir())


def test_an_infinite_item_is_still_reported(tmp_path):
    sets = ob.frequent_itemsets([[0.5, np.inf]], min_count=1)
    with pytest.warns(ob.OrebodyWarning, match="Wrote null in 2 cells"):
        sets.write(tmp_path / "sets.jsonl")


def test_an_interrupt_leaves_the_earlier_file(tmp_path, monkeypatch):
    def interrupt(stage, done, total):
        if stage == "Writing" and done > 500:
            raise KeyboardInterrupt

    sets = ob.frequent_itemsets(nested_baskets(NAMES["small"]), min_count=1)
    (path := tmp_path / "sets.csv").write_text("earlier")
    monkeypatch.setattr(output.progress, "advance", interrupt)
    with pytest.raises(KeyboardInterrupt):
        sets.write(path)
    assert [file.read_text() for file in tmp_path.iterdir()] == ["earlier"]
