"""Baskets from files that hold real lists: Parquet and JSON Lines.

The table readers decode both. These sources only cut them, by the number of items.
"""

from collections.abc import Iterator, Sequence
from typing import NamedTuple

import pyarrow as pa

from orebody._support.wording import listed
from orebody.engines.protocol import Partition
from orebody.engines.tasks import Context, task
from orebody.errors import InputError
from orebody.files.read.ends import ends_of, lines_of
from orebody.files.read.inputs import InputFile, fingerprint
from orebody.files.read.jsonl import load_as_spelled, read_lists
from orebody.files.read.read_options import ReadOptions
from orebody.patterns.baskets.coded import from_lists
from orebody.patterns.baskets.collection import Baskets
from orebody.patterns.baskets.cutting import ListTables
from orebody.patterns.baskets.evidence import refuse_results
from orebody.patterns.baskets.items import item_type
from orebody.patterns.baskets.list_columns import key_columns, list_baskets, list_column
from orebody.patterns.baskets.text import TextBlock, TextFiles, text_params

_BYTES_PER_ITEM = 24
_SAMPLE_LINES = 100


class _RowGroup(NamedTuple):
    file: InputFile
    number: int
    columns: list[str]
    batch_rows: int
    shares: int

    def read(self) -> Iterator[pa.Table]:
        from orebody.files.read.parquet import opened

        with opened(self.file) as parquet:
            for batch in parquet.iter_batches(self.batch_rows, [self.number], self.columns, False):
                lists = ListTables(pa.Table.from_batches([batch]), self.columns[0])
                yield from (split.table for split in lists.splits(1 << 30, self.shares))


class ParquetLists(NamedTuple):
    groups: Sequence[tuple[InputFile, int, int, int]]
    """Each row group's file, number, rows and size in memory."""
    files: Sequence[InputFile]
    columns: list[str]
    """The list column, then any that identify the baskets."""

    def splits(self, partition_bytes: int, partitions: int | None) -> Sequence[_RowGroup]:
        shares = -(-(partitions or 1) // max(1, len(self.groups)))
        return [
            _RowGroup(file, number, self.columns, max(1, rows * partition_bytes // size), shares)
            for file, number, rows, size in self.groups
        ]

    def fingerprint(self) -> str:
        return f"{fingerprint(self.files)} {self.columns}"


def parquet_baskets(
    files: Sequence[InputFile], options: ReadOptions, item: str | None
) -> Baskets | None:
    """The list column, which has one type in every file, or None if there is none."""
    from orebody.files.read.parquet import footers

    found, keys, groups = set(), [], []
    for file, (schema, footer) in zip(files, footers(files), strict=True):
        if (name := list_column(schema, item, file.name)) is None:
            return None
        found.add((name, str(item_type(schema.field(name).type.value_type))))
        keys.append(key_columns(schema, name))
        for number, group in enumerate(map(footer.row_group, range(footer.num_row_groups))):
            values = max(group.column(at).num_values for at in range(group.num_columns))
            size = max(1, _BYTES_PER_ITEM * values, group.total_byte_size)
            groups.append((file, number, group.num_rows, size))
    if len(found) > 1:
        kinds = listed([f"{name} of {kind}" for name, kind in sorted(found)])
        raise InputError(f"The files' list columns differ: {kinds}.\nGive them one name and type.")
    name, shared = found.pop()[0], [key for key in keys[0] if all(key in some for some in keys)]
    source = ParquetLists(groups, files, [name, *shared])
    return list_baskets(source, name, shared, options)


def json_baskets(
    files: Sequence[InputFile], options: ReadOptions, item: str | None
) -> Baskets | None:
    """Each line's list, bare or in an object, or None if the lines hold none."""
    lines = (line for file in files for line in lines_of(ends_of(file, options.encoding).head))
    filled = zip(range(_SAMPLE_LINES), filter(str.strip, lines), strict=False)
    values = [load_as_spelled(line) for _, line in filled]
    if files[0].format == "text" and not (values and all(isinstance(x, list) for x in values)):
        return None
    key, keys = None, []
    if records := [value for value in values if isinstance(value, dict)]:
        if not item:
            refuse_results(files[0].name, list(records[0]))
        lists = {key for record in records for key in record if isinstance(record[key], list)}
        schema = pa.schema([(key, pa.list_(pa.null())) for key in sorted(lists)])
        if (key := list_column(schema, item)) is None:
            return None
        first = next(record for record in records if key in record)
        before = list(first)[: list(first).index(key)]
        keys = ["id"] if "id" in first else [one for one in before if isinstance(first[one], str)]
    coding = parse_json_lines({"key": key, "keys": keys, **text_params(options)})
    return Baskets(
        TextFiles(files, options.encoding, {}), coding, True, "a JSON list a line", trimmed=True
    )


@task("patterns.baskets.json_lines:parse_json_lines", stage="reading baskets", light=True)
def parse_json_lines(part: Partition, context: Context) -> Iterator[pa.Table]:
    block, params = TextBlock.of(part.table), context.params
    lists, ids, bad = read_lists(block.data, params["key"], params["keys"] * params["ids"])
    if bad and not params["skip_bad_rows"]:
        start = sum(map(len, block.data.to_pybytes().splitlines(keepends=True)[: bad[0]]))
        raise InputError(
            f"{block.place(start)}, is not JSON with a list of texts or numbers.\n"
            "Mend the line, or skip and count such lines with --skip-bad-rows."
        )
    coded = from_lists(lists).counting(lines=len(bad))
    coded = coded._replace(items=coded.items.cast(pa.string()), ids=ids)
    yield coded.tidied(params["missing"]).table()
