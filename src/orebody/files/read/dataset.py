"""Table files, and what is known so far about their columns."""

import operator
import threading
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import replace
from itertools import takewhile

import pyarrow as pa

from orebody._support import progress
from orebody._support.arrays import one_chunk, texts
from orebody._support.wording import counted, listed
from orebody.errors import InputError, UsageError
from orebody.files.read.delimited import Delimited
from orebody.files.read.inputs import InputFile
from orebody.files.read.names import matching, resolve
from orebody.files.read.options import ReadOptions
from orebody.files.read.reader import FileReader
from orebody.files.read.scan import Findings, Output, Scan, readable
from orebody.files.types.codes import code_formats
from orebody.files.types.formats import (
    AsIs,
    DeclaredNumber,
    Empty,
    Number,
    Parsed,
    ValueFormat,
    declared_format,
)
from orebody.files.types.inference import completed, hides_decimal_mark, infer_formats, infer_time
from orebody.files.types.lookalikes import Lookalike, lookalike_of, which_mark


class Dataset:
    """Types come from a sample, and widen when a survey finds a value that they cannot hold.

    Each column's evidence only grows, and each witness rules out a format, so revising ends.
    """

    def __init__(
        self, files: Sequence[InputFile], options: ReadOptions, shares_types: bool = False
    ) -> None:
        """With `shares_types`, the options may give types to another table's columns as well."""
        self.files, self.options, self._shares_types = files, options, shares_types
        self.reader = _reader(files, options)
        self.from_text = isinstance(self.reader, Delimited)
        self.revision = 0
        self._lock = threading.Lock()
        self._counter_examples: dict[str, list[str]] = {}
        self._verified: set[str] = set()
        self._counted = not options.skip_bad_rows
        self.sample, self._complete, clean = self.reader.sample()
        self._infer()
        if self._complete and clean and not self._declared:
            self._verified, self._counted = set(self.formats), True
        elif files[0].format in ("parquet", "arff"):
            self._verified, self._counted = (
                self.formats.keys() - self._declared,
                self._counted or not self._declared,
            )
        progress.note(self._summary())

    @property
    def names(self) -> list[str]:
        return [name for name in self.formats if name != self._spare]

    @property
    def unnamed(self) -> list[str]:
        """The first columns, if the header leaves them blank, as pandas and R do for row labels."""
        cells = self.reader.layout.header_cells if isinstance(self.reader, Delimited) else ()
        return self.names[: len(list(takewhile(operator.not_, cells)))]

    @property
    def must_survey(self) -> bool:
        """Whether rows may be skipped, which only a survey counts."""
        return not self._counted

    @property
    def most_rows(self) -> int:
        """A generous estimate, to choose between plans."""
        if rows := getattr(self.reader, "rows", 0):
            return int(rows)
        size = sum(
            file.size * (20 if file.compression or file.format == "xlsx" else 1)
            for file in self.files
        )
        columns, sampled = self.sample.num_columns, max(1, self.sample.num_rows)
        return int(size / max(columns, self.sample.nbytes / sampled - 3.5 * columns))

    @property
    def may_gain_columns(self) -> bool:
        return self.files[0].format == "jsonl"

    def may_hide_names(self, name: str) -> bool:
        """Whether the column was taken for decimals, and could be codes like 1.1 and 1.10."""
        return (
            self.from_text
            and name not in self._declared
            and self.formats[name].type == pa.float64()
        )

    def levels(self, name: str) -> pa.Array | None:
        """The values of an ordered categorical, from the least."""
        stored: Mapping[str, pa.Array] = getattr(self.reader, "levels", {})
        return None if name in self._declared else stored.get(name)

    def confirm(self, scan: Scan) -> None:
        """Take note that a scan has read every row without a surprise."""
        formats = {output.column: output.format for output in scan.outputs} | dict(scan.checks)
        with self._lock:
            self._verified |= {name for name in formats if formats[name] == self.formats[name]}

    def verified(self, names: Iterable[str]) -> bool:
        return self._verified.issuperset(names) and self._counted

    def lookalike(self, name: str) -> Lookalike | None:
        if name in self._declared:
            return None
        doubt = lookalike_of(name, self._evidence[name], self.formats[name])
        # JSON says which values are numbers, but not which are dates.
        return doubt if self.from_text or (doubt and doubt.kind == "ambiguous") else None

    def scan(self, outputs: Sequence[Output], checked: Iterable[str] = ()) -> Scan:
        read = {output.column for output in outputs if output.format == self.formats[output.column]}
        names = [name for name in [*checked, self._spare] if name is not None and name not in read]
        checks = {name: self.formats[name] for name in names}
        fixed = {
            name: self.formats[name]
            for name, how in self._declared.items()
            if not isinstance(how, Parsed)
        }
        return Scan(self.files, self.reader, outputs, checks, fixed, self.options.skip_bad_rows)

    def survey(self, names: Iterable[str]) -> Scan:
        return replace(self.scan([], names), survey=True)

    def learn(self, survey: Scan, tables: Iterable[pa.Table]) -> None:
        """Take in a survey's findings, which come in the files' order."""
        reader, counter_examples = survey.reader, dict[str, list[str]]()
        bad_rows, first_fault = 0, ""
        for findings in map(Findings.of, tables):
            for revision in findings.revisions:
                reader = reader.revised(revision)
            if reader != survey.reader and self.from_text:
                break  # The files were cut in the wrong places, so nothing later can be trusted.
            if findings.refusal:
                raise InputError(findings.refusal)
            for name, values in findings.counter_examples.items():
                counter_examples.setdefault(name, []).extend(values)
            bad_rows, first_fault = (
                bad_rows + findings.bad_rows,
                first_fault or findings.first_fault,
            )
        with self._lock:
            before = self.formats
            for name, values in counter_examples.items():
                self._counter_examples.setdefault(name, []).extend(values)
            if reader != survey.reader:
                self.reader, self.sample = reader, reader.sample().table
            self._infer()
            if reader == survey.reader:
                self._verified |= survey.checks.keys() - counter_examples.keys()
                self._report_skipped(bad_rows, first_fault)
            changed = {name for name in self.formats if self.formats[name] != before.get(name)}
            self._verified -= changed
            self.revision += bool(changed) or reader != survey.reader
            stuck = [n for n in counter_examples if self.formats[n] == survey.checks.get(n)]
        if stuck:
            raise InputError(f"No one type fits the values of {listed(stuck)}.\nGive it a --type.")

    def _report_skipped(self, rows: int, first_fault: str) -> None:
        if rows and not self._counted:
            progress.warn(f"Skipped {counted(rows, 'bad row')}. The first: {first_fault}.")
            progress.event("summary", text=f"{counted(rows, 'bad row')} skipped")
        self._counted = True

    def _infer(self) -> None:
        names = self.sample.column_names
        self._declared = {
            (column := resolve(name, names)): declared_format(column, declared)
            for name, declared in self.options.types.items()
            if matching(name, names) or not self._shares_types
        }
        # Other threads read these while they are revised, so each is replaced whole.
        self._evidence = {
            name: self._seen(name, one_chunk(column))
            for name, column in zip(names, self.sample.columns, strict=True)
        }
        free = {
            name: values for name, values in self._evidence.items() if name not in self._declared
        }
        formats = self._text_formats(free) if self.from_text else self._stored_formats(free)
        formats |= {name: self._completed(name, format) for name, format in self._declared.items()}
        self.formats: dict[str, ValueFormat] = {name: formats[name] for name in names}
        spare = isinstance(self.reader, Delimited) and self.reader.layout.spare
        self._spare = names[-1] if spare and self.formats[names[-1]] == Empty() else None

    def _seen(self, name: str, sampled: pa.Array) -> pa.Array:
        values = sampled.drop_null() if sampled.null_count else sampled
        if name not in self._counter_examples:
            return values
        return pa.concat_arrays([readable(values, AsIs()), texts(self._counter_examples[name])])

    def _text_formats(self, columns: dict[str, pa.Array]) -> dict[str, ValueFormat]:
        semicolons = isinstance(self.reader, Delimited) and self.reader.layout.sep == ";"
        for name, format in self._declared.items():
            # Declaring that 1.500 is a number does not say which.
            unmarked = isinstance(format, DeclaredNumber) and format.decimal is None
            if unmarked and hides_decimal_mark(name, self._evidence, semicolons):
                raise UsageError(f"In column {name}, {which_mark(name, self._evidence[name])}")
        formats = infer_formats(columns, semicolons)
        plain = Number(pa.float64())
        decimals = {name: columns[name] for name, format in formats.items() if format == plain}
        return formats | code_formats(decimals, self._complete)

    def _stored_formats(self, columns: dict[str, pa.Array]) -> dict[str, ValueFormat]:
        return {
            name: infer_time(values) if values.type == pa.string() else AsIs(values.type)
            for name, values in columns.items()
        }

    def _completed(self, name: str, format: ValueFormat) -> ValueFormat:
        """What a declaration leaves open comes from the values: a parser's type, a date's form."""
        values = readable(self._evidence[name], format)
        if isinstance(format, Parsed):
            return replace(format, type=format.results(values).type)
        return completed(format, values)

    def _summary(self) -> str:
        first, count = self.files[0].name, len(self.files)
        files = first if count == 1 else f"{first} and {count - 1:,} more"
        columns = counted(len(self.names), "column")
        doubts = [
            d.reason.partition("\n")[0] for name in self.names[:100] if (d := self.lookalike(name))
        ]
        return " ".join([f"Reading {files}: {columns}, {self.reader.describe()}.", *doubts[:3]])


def _reader(files: Sequence[InputFile], options: ReadOptions) -> FileReader:
    kinds = {"text" if file.format == "xlsx" else file.format: file.name for file in files}
    if len(kinds) > 1:
        raise InputError(
            f"{listed(list(kinds.values()))} are in different formats.\n"
            "Name files of one format, with a glob like 'folder/*.csv'."
        )
    if "parquet" in kinds or "arff" in kinds:
        from orebody.files.read.parquet import Parquet

        return Parquet.open(files)
    if "jsonl" in kinds:
        from orebody.files.read.jsonl import JsonLines

        return JsonLines.open(files, options)
    return Delimited.open(files, options)
