"""Baskets from JSON Lines: a bare list a line, or an object that holds one."""

import json
from collections.abc import Iterator, Sequence
from contextlib import suppress
from typing import Any

import pyarrow as pa
import pyarrow.json

from orebody._support.arrays import one_chunk, texts
from orebody.engines.protocol import Partition
from orebody.engines.tasks import Context, task
from orebody.errors import InputError
from orebody.patterns.baskets.coded import from_lists
from orebody.patterns.baskets.columns import list_column, no_list_column
from orebody.patterns.baskets.python_lists import arrow_lists
from orebody.patterns.baskets.shapes import refuse_results
from orebody.patterns.baskets.text import TextBlock

# Numbers stay as they were typed, like the items of any text file.
_DECODER = json.JSONDecoder(parse_int=str, parse_float=str)
_SAMPLE_LINES = 100


def are_json(lines: Sequence[str]) -> bool:
    first = [_load(line) for line in lines[:_SAMPLE_LINES] if line.strip()]
    return bool(first) and all(isinstance(value, list | dict) for value in first)


def json_keys(name: str, lines: Sequence[str], item: str | None) -> tuple[str | None, list[str]]:
    """The key of each line's list, or None for bare lists; and the keys that identify it."""
    records = [record for record in map(_load, lines[:_SAMPLE_LINES]) if isinstance(record, dict)]
    if not records:
        return None, []
    if not item:
        refuse_results(name, records[0])
    keys = {key for record in records for key in record if isinstance(record[key], list)}
    named = [key for key in sorted(keys) if not item or key.lower() == item.lower()]
    key = list_column(pa.schema([(key, pa.list_(pa.null())) for key in named]))
    if key is None:
        raise no_list_column(name, list(records[0]))
    first = next(record for record in records if key in record)
    before = list(first)[: list(first).index(key)]
    return key, ["id"] if "id" in first else [one for one in before if isinstance(first[one], str)]


def _load(line: str) -> Any:
    """Bad JSON gives False, which is no basket either."""
    try:
        return _DECODER.decode(line)
    except (ValueError, RecursionError):
        return False


@task("patterns.baskets.json_lines:parse_json_lines", stage="reading baskets")
def parse_json_lines(part: Partition, context: Context) -> Iterator[pa.Table]:
    block, params = TextBlock.of(part.table), context.params
    id_keys = params["keys"] if params["ids"] else []
    lists, ids, skipped = None if id_keys else _uniform_lists(block.data, params["key"]), None, 0
    if lists is None:
        lists, ids, skipped = _any_lists(block, params["key"], id_keys, params["skip_bad_rows"])
    coded = from_lists(lists).counting(lines=skipped)
    coded = coded._replace(items=coded.items.cast(pa.string()), ids=ids)
    yield coded.tidied(params["missing"]).table()


def _uniform_lists(data: pa.Buffer, key: str | None) -> pa.Array | None:
    """The lists, if every line is sound and the items are all integers or all strings."""
    if key is None:
        lines = filter(None, data.to_pybytes().splitlines())
        key, data = "items", pa.py_buffer(b'{"items":%s}' % b'}\n{"items":'.join(lines))
    whole = pa.json.ReadOptions(use_threads=False, block_size=data.size)
    for kind in (pa.int64(), pa.string()):
        schema = pa.schema({key: pa.list_(kind)})
        only_key = pa.json.ParseOptions(explicit_schema=schema, unexpected_field_behavior="ignore")
        with suppress(pa.ArrowInvalid):
            return one_chunk(pa.json.read_json(pa.BufferReader(data), whole, only_key).column(0))
    return None


def _any_lists(
    block: TextBlock, key: str | None, id_keys: Sequence[str], skip_bad_rows: bool
) -> tuple[pa.Array, pa.Array | None, int]:
    """The lists a line at a time, the ids of those that are not null, and the lines skipped."""
    baskets, ids, skipped = [], [], 0
    for number, line in enumerate(block.data.to_pybytes().replace(b"\r", b"\n").split(b"\n")):
        if not line.strip():
            continue
        record = _load(line.decode())
        basket = record.get(key) if key is not None and isinstance(record, dict) else record
        if basket is None or (
            isinstance(basket, list) and set(map(type, basket)) <= {str, type(None)}
        ):
            baskets.append(basket)
            if id_keys and basket is not None:
                fields = record if isinstance(record, dict) else {}
                ids.append(",".join(str(fields.get(one) or "") for one in id_keys))
        elif skip_bad_rows:
            skipped += 1
        else:
            raise InputError(
                f"{block.place(number)}, is not JSON with a list of texts or numbers.\n"
                "Mend the line, or skip and count such lines with --skip-bad-rows."
            )
    return arrow_lists(baskets), texts(ids) if id_keys else None, skipped
