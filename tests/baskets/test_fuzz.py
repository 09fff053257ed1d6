"""Seeded random files: what was saved is what is read, and anything else is a plain refusal."""

import re
import unicodedata
import warnings

import pytest
from hypothesis import given
from hypothesis import strategies as st

import orebody as ob
from orebody.files.read.inputs import find_inputs
from orebody.files.read.lines import LineRange, line_splits
from tests.baskets.views import sets

names = st.text('ab07 ,;\t"|\u00e9\u0301\u65e5\U0001f95b\x01', min_size=1, max_size=20)
scraps = st.sampled_from(
    [
        *(c.encode() for c in 'aB01,,;\t|: \n\n\r"[]{}=\ufeff\xa0\x1a\u00b2'),
        b"sep=",
        b"id",
        b"\xff",
        b"\0",
    ]
)


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    return tmp_path_factory.mktemp("fuzz")


@given(
    st.lists(st.lists(names, max_size=5), max_size=8),
    st.sampled_from(",;\t| "),
    st.sampled_from(["\n", "\r\n", "\r"]),
    st.integers(1, 9),
)
def test_saved_baskets_read_back(folder, baskets, sep, end, parts):
    def cell(name):
        plain = not re.search(f'["{sep}\t]', name)
        return name if plain else '"' + name.replace('"', '""') + '"'

    path = folder / "saved.txt"
    path.write_bytes(end.join(sep.join(map(cell, basket)) for basket in baskets).encode())
    tidied = [{unicodedata.normalize("NFC", name.strip()) for name in basket} for basket in baskets]
    read = ob.read_baskets(path, sep=sep, layout="lines", header=False)
    assert sets(read, partitions=parts) == [basket - {""} for basket in tidied if basket - {""}]


@given(
    st.lists(scraps, max_size=40).map(b"".join),
    st.sampled_from([None, "lines", "id-lines"]),
    st.sampled_from(["txt", "txt", "jsonl"]),
    st.sampled_from([None, True]),
    st.booleans(),
)
def test_any_bytes_give_one_answer_or_a_refusal(folder, content, layout, extension, header, skip):
    path = folder / f"any.{extension}"
    path.write_bytes(content)

    def read(parts):
        try:
            baskets = ob.read_baskets(path, layout=layout, header=header, skip_bad_rows=skip)
            with warnings.catch_warnings(action="ignore"):
                return sets(baskets, partitions=parts)
        except ob.InputError:
            return "refused"

    assert read(1) == read(7)


@given(
    st.lists(st.text("ab\r\n", max_size=30), min_size=1, max_size=3),
    st.integers(1, 20),
    st.integers(1, 20),
)
def test_blocks_cover_every_byte_once_and_end_at_line_ends(folder, texts, split_bytes, block_bytes):
    paths = [folder / f"{number}.txt" for number in range(len(texts))]
    for path, text in zip(paths, texts, strict=True):
        path.write_bytes(text.encode())
    seen = dict.fromkeys(map(str, paths), b"")
    for split in line_splits(find_inputs(paths), split_bytes, None):
        for lines in split:
            for data, offset in lines.blocks(block_bytes):
                before = seen[lines.file.path]
                assert offset == len(before)
                assert before[-1:] in b"\r\n"
                assert before[-1:] + data[:1] != b"\r\n"
                seen[lines.file.path] += data
    assert list(seen.values()) == [text.encode() for text in texts]
    for file in find_inputs(paths):
        blocks = [block.data for block in LineRange(file).blocks(block_bytes)]
        assert b"".join(blocks) == seen[file.path]
        assert all(block[-1:] in b"\r\n" for block in blocks[:-1])
