"""The two passes over table files, as splits that an engine runs wherever it likes.

A scan gives typed rows, or raises `WrongGuess`. A survey gives what the driver must learn from it.
"""

import json
from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import asdict, dataclass, field
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from orebody._support.arrays import one_chunk, texts, to_arrow
from orebody._support.wording import shortened
from orebody.errors import InputError, UserFunctionError
from orebody.files.read.inputs import InputFile, fingerprint
from orebody.files.read.reader import Cells, FileReader, WrongGuess
from orebody.files.read.strays import outlier
from orebody.files.types.arrow import type_name
from orebody.files.types.formats import AsIs, ValueFormat
from orebody.files.types.lookalikes import check_ids
from orebody.files.types.strings import misfits, together

_MAX_BLOCK_BYTES = 4 << 20
"""Larger blocks parse no faster, and text can grow eightfold as it becomes numbers."""


class Output(NamedTuple):
    """A column that a scan yields, under `name`, from the files' `column`."""

    name: str
    column: str
    format: ValueFormat


@dataclass
class Findings:
    """What a survey met in one split."""

    counter_examples: dict[str, list[Any]] = field(default_factory=dict)
    """For each column, values that its format cannot read."""
    revisions: list[str] = field(default_factory=list)
    bad_rows: int = 0
    first_fault: str = ""
    refusal: str = ""
    """It counts only if earlier splits taught nothing: this one may have begun inside a quote."""

    @classmethod
    def of(cls, table: pa.Table) -> "Findings":
        return cls(**json.loads(table.column(0)[0].as_py()))


@dataclass(frozen=True)
class Scan:
    """An engine's `Source`."""

    files: Sequence[InputFile]
    reader: FileReader
    outputs: Sequence[Output]
    checks: Mapping[str, ValueFormat]
    """Columns to verify, though nothing reads them."""
    declared: Mapping[str, ValueFormat]
    skip_bad_rows: bool
    survey: bool = False
    enough_rows: int | None = None
    """Stop after the block that reaches so many."""
    keep_totals: bool = field(default=False, repr=False)
    least_block: int = field(default=0, repr=False)
    """Each column of a block has a cost of its own, which enough rows must share."""
    keys: frozenset[str] = field(default=frozenset(), repr=False)
    """Columns of text that tell rows apart, so that their ids must have every digit."""
    least_totals: Mapping[str, float] = field(default_factory=dict, repr=False)
    """For columns of numbers, the size from which a value could be a subtotal."""

    def splits(self, partition_bytes: int, partitions: int | None) -> list["ScanSplit"]:
        if self.enough_rows is not None:
            # The same rows are read, and so checked, whatever the engine and its memory.
            splits = self.reader.pieces(2**62, None)
            pieces = [piece for split in splits for piece in split]
            return [ScanSplit(self, pieces, _MAX_BLOCK_BYTES // 2)]
        block = max(1 << 10, min(_MAX_BLOCK_BYTES, partition_bytes // 4))
        block = max(block, self.least_block)
        return [ScanSplit(self, pieces, block) for pieces in self.reader.pieces(block, partitions)]

    def fingerprint(self) -> str:
        """Stored checkpoint keys hold this text, with its classes' and fields' names."""
        totals = " with totals" if self.keep_totals else ""
        return f"{fingerprint(self.files)} {self}{totals}"


class ScanSplit(NamedTuple):
    scan: Scan
    pieces: Sequence[Any]
    block_bytes: int

    def read(self) -> Iterator[pa.Table]:
        if self.block_bytes == _MAX_BLOCK_BYTES:
            # glibc keeps for reuse twice the largest buffer that it has freed. With memory to
            # spare, this saves returning each block's working arrays and faulting them in again.
            np.empty(4 * self.block_bytes, np.uint8)
        return self._survey() if self.scan.survey else self._rows()

    def _formats(self) -> dict[str, ValueFormat]:
        outputs = {o.column: o.format for o in self.scan.outputs}
        # A row whose declared value is unreadable must be skipped whichever columns are read.
        return (
            outputs
            | dict(self.scan.checks)
            | dict(self.scan.declared if self.scan.skip_bad_rows else {})
        )

    def _cells(self) -> Iterator[Cells]:
        return self.scan.reader.read(self.pieces, list(self._formats()), self.block_bytes)

    def _rows(self) -> Iterator[pa.Table]:
        """Small files share a partition."""
        held: list[Cells] = []
        size = rows = 0
        try:
            for cells in self._cells():
                if cells.revision or (cells.bad_rows and not self.scan.skip_bad_rows):
                    raise WrongGuess("The files changed while they were being read.")
                held.append(cells._replace(table=(table := self._without_unreadable(cells.table))))
                size += table.nbytes if len(self.pieces) > 1 else self.block_bytes
                rows += table.num_rows
                if self.scan.enough_rows is not None and rows >= self.scan.enough_rows:
                    break
                if size >= self.block_bytes // 4:
                    yield self._typed(held)
                    held, size = [], 0
            if held:
                yield self._typed(held)
        except (ValueError, UserFunctionError) as error:
            # Even a refusal waits for the survey, which finds the first one in the files' order.
            raise WrongGuess(str(error)) from error

    def _typed(self, held: Sequence[Cells]) -> pa.Table:
        table = pa.concat_tables([cells.table for cells in held])
        columns = dict(zip(table.column_names, map(one_chunk, table.columns), strict=True))
        for name in self.scan.keys & columns.keys():
            check_ids(name, columns[name])
        groups = defaultdict(list)
        for name, check in self.scan.checks.items():
            groups[check].append(Output("", name, check))
        for output in self.scan.outputs:
            groups[output.format].append(output)
        typed: dict[str, pa.Array] = {}
        for format, outputs in groups.items():
            values = [readable(columns[output.column], format) for output in outputs]
            parsed = values if isinstance(format, AsIs) else together(format.parse, values)
            for (name, column, _), result in zip(outputs, parsed, strict=True):
                typed[name], least = result, self.scan.least_totals.get(column)
                numbers = least and result.type in (pa.int64(), pa.float64())
                if least and numbers and (row := outlier(result, least)) is not None:
                    for cells in held:
                        cells.check_total(columns[column][row].as_py())
        names = [output.name for output in self.scan.outputs]
        return pa.Table.from_arrays([typed[name] for name in names], names)

    def _without_unreadable(self, table: pa.Table) -> pa.Table:
        for name, format in self.scan.declared.items() if self.scan.skip_bad_rows else []:
            values = readable(one_chunk(table[name]), format)
            distinct = values.unique()
            unreadable = np.fromiter(misfits(format.parse, distinct), np.int64)
            if len(unreadable):
                table = table.filter(
                    pc.invert(pc.is_in(values, distinct.take(to_arrow(unreadable))))
                )
        return table

    def _survey(self) -> Iterator[pa.Table]:
        findings = Findings()
        try:
            for cells in self._cells():
                self._inspect(cells, findings)
        except InputError as error:
            findings.refusal = str(error)
        yield pa.Table.from_arrays([texts([json.dumps(asdict(findings))])], ["findings"])

    def _inspect(self, cells: Cells, findings: Findings) -> None:
        if cells.revision:
            findings.revisions.append(cells.revision)
            return
        if cells.bad_rows and not self.scan.skip_bad_rows:
            raise InputError(
                f"{cells.first_fault()}.\nMend the file, or add --skip-bad-rows to skip and "
                "count such rows. If the table was misread, give --sep or --header."
            )
        table = self._without_unreadable(cells.table)
        skipped = cells.bad_rows + cells.table.num_rows - table.num_rows
        if skipped and not findings.bad_rows:
            findings.first_fault = (
                cells.first_fault() if cells.bad_rows else self._unreadable(cells)
            )
        findings.bad_rows += skipped
        try:
            self._typed([cells._replace(table=table)])
        except InputError:
            raise
        except ValueError:
            if fault := self._unreadable(cells._replace(table=table)):
                raise InputError(
                    f"{fault}.\nGive another --type, name that text with --missing, or add "
                    "--skip-bad-rows to skip and count such rows."
                ) from None
            for name, format in self._formats().items():
                values = readable(one_chunk(table[name]), format)
                if (row := next(misfits(format.parse, values), None)) is not None:
                    findings.counter_examples.setdefault(name, []).append(values[row].as_py())

    def _unreadable(self, cells: Cells) -> str:
        """Names the first value that does not have the type that the user declared."""
        for name, format in self.scan.declared.items():
            if name in cells.table.column_names:
                values = readable(one_chunk(cells.table[name]), format)
                if (row := next(misfits(format.parse, values), None)) is not None:
                    return (
                        f"{cells.where(row)}, has {shortened(values[row].as_py())!r} in column "
                        f"{name}, which cannot be read as {type_name(format.type)}"
                    )
        return ""


def readable(values: pa.Array, format: ValueFormat) -> pa.Array:
    """Formats read text, so a type declared for a Parquet or JSON column starts from its text."""
    if values.type == pa.string() or (isinstance(format, AsIs) and values.type == format.type):
        return values
    try:
        return values.cast(pa.string())
    except pa.ArrowNotImplementedError:
        raise InputError(f"A column of {values.type} cannot be given another type.") from None
