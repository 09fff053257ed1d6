"""The unit file format: what is written reads back, and nothing else gets past it."""

import contextlib
import hashlib
import json
import struct
import zlib

import numpy as np
import pyarrow as pa
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from hypothesis.extra import numpy as arrays

import orebody as ob
from orebody.engines import code
from orebody.engines.boinc import envelope, unit_files
from orebody.engines.protocol import Partition, Task

NUMBERS = [f"{kind}{size}" for kind in "iu" for size in (1, 2, 4, 8)] + ["f4", "f8", "?"]


@st.composite
def columns(draw):
    kind = np.dtype(draw(st.sampled_from(NUMBERS)))
    values = arrays.from_dtype(kind, allow_nan=False).map(lambda value: value.item())
    kind = pa.from_numpy_dtype(kind)
    for wrap in draw(st.lists(st.sampled_from([pa.list_, pa.large_list]), max_size=2)):
        kind, values = wrap(kind), st.lists(values, max_size=3)
    return pa.array(draw(st.lists(values, max_size=12)), kind)


@given(columns(), st.integers(0, 12))
def test_a_table_reads_back_and_its_bytes_ignore_how_it_was_chunked(column, cut):
    whole = Partition((3, 1), pa.table({"x": column}))
    chunked = pa.table({"x": pa.chunked_array([column[:cut], column[cut:]])})
    sliced = pa.table({"x": pa.concat_arrays([column[:cut], column])}).slice(len(column[:cut]))
    data = unit_files.encode_partition(whole)
    assert unit_files.decode_partition(data) == whole
    assert {unit_files.encode_partition(Partition((3, 1), t)) for t in (chunked, sliced)} == {data}


@given(arrays.arrays(st.sampled_from(NUMBERS), arrays.array_shapes(min_dims=0, min_side=0)))
def test_shared_arrays_read_back_whatever_their_order_in_memory(array):
    params = {"count": 2**70, "share": 0.1, "limit": None, "sizes": [1, True]}
    task = Task("a:b", params, {"numpy": array.T, "arrow": pa.array([[1], []])})
    read = unit_files.decode_task(unit_files.encode_task(unit_files.TaskFile(task, 9))).task
    np.testing.assert_array_equal(read.shared["numpy"], array.T, strict=True)
    assert (read.params, read.shared["arrow"]) == (params, task.shared["arrow"])


def sealed(header, values):
    """A file written without the product's help."""
    text = json.dumps(header, sort_keys=True, separators=(",", ":")).encode()
    body = struct.pack("<I", len(text)) + text + values
    return b"OREBODY\x01" + struct.pack("<Q", len(body)) + hashlib.sha256(body).digest() + body


OUTPUT = [
    {"unit": "u", "tables": [[["items", ["list"]], ["count", []]]]},
    [["i4", "u1", [2]], ["i4", "u2", [3]], ["i8", "i1", [2]]],
]
VALUES = bytes([2, 1, 1, 0, 0, 1, 7, 0, 5, 255])


def test_the_bytes_of_an_output_are_fixed():
    items = pa.array([[1, 256], [7]], pa.list_(pa.int32()))
    table = pa.table({"items": items, "count": [5, -1]})
    assert unit_files.encode_output("u", [table], 100) == sealed(OUTPUT, VALUES)


def test_any_changed_or_missing_byte_is_noticed():
    data = sealed(OUTPUT, VALUES)
    for index in range(len(data)):
        flipped = data[:index] + bytes([data[index] ^ 1]) + data[index + 1 :]
        for damaged in (data[:index], flipped, data + b"\0"):
            with pytest.raises(envelope.UnitFileError):
                unit_files.decode_output("u", damaged)


def test_a_damaged_or_overgrown_input_is_refused(monkeypatch):
    data = unit_files.encode_partition(Partition((0,), pa.table({"x": range(1000)})))
    for damaged in (b"", data[1:], data[:-20]):
        with pytest.raises(envelope.UnitFileError, match="input file is damaged"):
            unit_files.decode_partition(damaged)
    monkeypatch.setattr(unit_files, "_MAX_INPUT_BYTES", 1000)
    with pytest.raises(envelope.UnitFileError):
        unit_files.decode_partition(data)


@pytest.mark.parametrize(
    "layout",
    [
        [["i8", "u1", [2**40]]],
        [["i8", "u1", [-1]]],
        [["i8", "u1", [0, 2**61, 2**61]]],
        [["O", "O", [1]]],
        [["u1", "i2", [5]]],
    ],
)
def test_a_header_cannot_ask_for_more_than_the_file_holds(layout):
    with pytest.raises(envelope.UnitFileError, match="malformed"):
        envelope.decode(sealed([{}, layout], VALUES))


WORDS = [*NUMBERS, "b1", "list", "large_list", "error", "message", "x", "\ud800"]
JSON = st.recursive(
    st.none() | st.integers(-2, 9) | st.integers() | st.floats() | st.sampled_from(WORDS),
    lambda inner: st.lists(inner, max_size=3) | st.dictionaries(st.sampled_from(WORDS), inner),
    max_leaves=4,
)
EVERY_FIELD = {
    **OUTPUT[0],
    **{"position": [0], "table": OUTPUT[0]["tables"][0], "shared": OUTPUT[0]["tables"][0]},
    **{"release": code.release(), "task": "a:b", "params": {"x": 1}, "output_bytes": 1},
}


@st.composite
def changed(draw, value):
    """`value` with one part, at any depth, replaced."""
    if not value or not isinstance(value, list | dict) or draw(st.integers(0, 7)) == 7:
        return draw(JSON)
    copy = value.copy()
    key = draw(st.sampled_from(list(value) if isinstance(value, dict) else range(len(value))))
    copy[key] = draw(changed(value[key]))
    return copy


@settings(max_examples=400)
@given(changed([EVERY_FIELD, OUTPUT[1]]), st.just(VALUES) | st.binary(min_size=10, max_size=10))
def test_a_forged_file_gives_valid_tables_or_a_refusal(header, values):
    data, tables = sealed(header, values), []
    with contextlib.suppress(envelope.UnitFileError):
        tables += unit_files.decode_output("u", data).tables
    with contextlib.suppress(envelope.UnitFileError):
        tables += [unit_files.decode_partition(zlib.compress(data)).table]
    with contextlib.suppress(ob.EngineError):
        unit_files.decode_task(zlib.compress(data))
    for table in tables:
        table.validate(full=True)
