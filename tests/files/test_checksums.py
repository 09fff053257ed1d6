"""A damaged file never loads as other numbers."""

import numpy as np
import pyarrow.parquet as pq
import pytest

import orebody as ob

BASKETS = [["tea", "jam"], ["tea", "jam", "bun"], ["tea"], ["bun", "jam"]]


@pytest.mark.parametrize(
    ("make", "load"),
    [
        (lambda: ob.association_rules(BASKETS, min_count=2, min_confidence=0.1), ob.load),
        (lambda: ob.frequent_itemsets(BASKETS, min_count=1), ob.load),
        (lambda: ob.kmeans(np.array([[0.0], [1], [5]]), 2), ob.load_clusters),
    ],
    ids=["rules", "itemsets", "clusters"],
)
def test_any_flipped_bit_gives_the_same_result_or_a_refusal(make, load, tmp_path):
    make().write(path := tmp_path / "saved.parquet")
    whole, expected = path.read_bytes(), load(path)
    with path.open("r+b", buffering=0) as file:
        for place, byte in enumerate(whole):
            # The last bytes say where the checksum is, so each of their bits is tried.
            for bit in range(8) if place >= len(whole) - 8 else [place % 8]:
                file.seek(place)
                file.write(bytes([byte ^ 1 << bit]))
                try:
                    loaded = load(path)
                except ob.InputError as error:
                    assert "saved.parquet" in str(error)
                else:
                    assert (list(loaded), loaded._metadata()) == (
                        list(expected),
                        expected._metadata(),
                    )
            file.seek(place)
            file.write(bytes([byte]))


def test_a_file_that_another_tool_rewrote_still_opens(tmp_path):
    rules = ob.association_rules(BASKETS, min_count=1, min_confidence=0.1)
    rules.write(path := tmp_path / "rules.parquet")
    pq.write_table(pq.read_table(path)[:3], path)
    assert list(ob.load(path)) == list(rules)[:3]


def test_the_pages_of_any_table_have_checksums(tmp_path):
    ob.Table({"x": np.random.default_rng(0).random(9000)}).write(path := tmp_path / "t.parquet")
    damaged = bytearray(path.read_bytes())
    damaged[5000] ^= 1
    path.write_bytes(damaged)
    with pytest.raises(OSError, match="CRC"):
        pq.read_table(path, page_checksum_verification=True)
