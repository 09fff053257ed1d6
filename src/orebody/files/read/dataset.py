"""Table files, and what is known so far about their columns."""

import operator
import threading
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import replace
from itertools import islice, takewhile

import pyarrow as pa

from orebody._support import progress
from orebody._support.arrays import one_chunk, texts
from orebody._support.wording import counted, listed
from orebody.errors import InputError
from orebody.files.places import for_each
from orebody.files.read.column_names import matching, resolve
from orebody.files.read.delimited import Delimited
from orebody.files.read.inputs import InputFile
from orebody.files.read.read_options import ReadOptions
from orebody.files.read.reader import FileReader
from orebody.files.read.scan import Findings, Output, Scan, readable
from orebody.files.read.strays import check_sample
from orebody.files.types.formats import (
    Ambiguous,
    AsIs,
    DeclaredNumber,
    Empty,
    OnlyMarks,
    OrMissing,
    Parsed,
    ValueFormat,
    WholeId,
    declared_format,
)
from orebody.files.types.inference import completed, infer_formats, infer_time, without_marks
from orebody.files.types.lookalikes import Lookalike, LookalikeError, check_ids, lookalike_of
from orebody.files.types.numbers import decimals
from orebody.files.types.strings import reads_all

_VERY_WIDE, _LEAST_ROWS = 4000, 64
_COST_OF_COLUMN = 40_000
"""The most memory that one column of a very wide table has been seen to take."""


class Dataset:
    """Types are guessed from a sample, and revised when a survey finds a counter-example.

    Counter-examples are kept, and each rules out a format, so revising comes to an end.
    """

    def __init__(
        self, files: Sequence[InputFile], options: ReadOptions, shares_types: bool = False
    ) -> None:
        """With `shares_types`, the options may give types to another table's columns as well."""
        self.options, self._shares_types = options, shares_types
        self.revision = 0
        self._lock = threading.Lock()
        self._open(files)

    def refresh(self) -> None:
        """Start afresh if a file has been saved again, since its columns may have changed."""
        files = for_each(InputFile.refreshed, self.files, self.files[0].path)
        if any(map(operator.is_not, files, self.files)):
            with self._lock:
                self._open(files)
                self.revision += 1

    def _open(self, files: Sequence[InputFile]) -> None:
        self.reader = _reader(files, self.options)
        self.from_text = isinstance(self.reader, Delimited)
        self._counter_examples: dict[str, list[str]] = {}
        self._keys: frozenset[str] = frozenset()
        self._ids: set[str] = set()
        self._verified: set[str] = set()
        self._counted = not self.options.skip_bad_rows
        self.sample, self._complete, clean = self.reader.sample()
        width, rows = self.sample.num_columns, self.sample.num_rows
        self._row_bytes = max(width, self.sample.nbytes / rows - 3.5 * width) if rows else 8 * width
        self._most_bytes = sum(
            file.size * (20 if file.compression or file.format == "xlsx" else 1) for file in files
        )
        self._infer()
        sought = self.from_text and not self.options.keep_totals
        self._least_totals = (
            check_sample(files[0].name, self.sample, self.formats) if sought else {}
        )
        self.files = files
        if self._complete and clean and not self._declared:
            self._verified, self._counted = set(self.formats), True
        elif files[0].format in ("parquet", "arff"):
            self._verified = self.formats.keys() - self._declared
            self._counted = self._counted or not self._declared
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
        return int(self._most_bytes / self._row_bytes)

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

    def check_key(self, name: str) -> None:
        """Refuse to tell rows apart by a column whose ids have lost digits, or mix two kinds."""
        if self.from_text and name in self.formats and name not in self._declared:
            check_ids(name, self._evidence[name])
            self._keys |= {name}

    def use_as_id(self, name: str) -> None:
        """Take note that a column names baskets or items."""
        self.check_key(name)
        with self._lock:
            if name in self.formats and name not in self._ids:
                self._ids.add(name)
                self._verified -= {name} if isinstance(self._strictest(name), WholeId) else set()

    def spelling(self, name: str) -> ValueFormat:
        """How to read a column of decimals as text."""
        strictest = self._strictest(name)
        return strictest if isinstance(strictest, WholeId) else OrMissing(AsIs())

    def _strictest(self, name: str) -> ValueFormat:
        """The column's format, with the further guess that its ids are all whole numbers."""
        if name in self._ids and self.may_hide_names(name):
            whole = WholeId(self.formats[name])
            if reads_all(whole.parse, self._evidence[name]):
                return whole
        return self.formats[name]

    def levels(self, name: str) -> pa.Array | None:
        """The values of an ordered categorical, from the least."""
        stored: Mapping[str, pa.Array] = getattr(self.reader, "levels", {})
        return None if name in self._declared else stored.get(name)

    def confirm(self, scan: Scan) -> None:
        """Take note that a scan has read every row with no counter-example."""
        formats = {output.column: output.format for output in scan.outputs} | dict(scan.checks)
        with self._lock:
            self._verified |= {name for name in formats if formats[name] == self._strictest(name)}

    def verified(self, names: Iterable[str]) -> bool:
        return self._verified.issuperset(names) and self._counted

    def lookalike(self, name: str) -> Lookalike | None:
        if name in self._declared or name not in self.formats:
            return None
        values = self._evidence[name]
        found = lookalike_of(name, values, self.formats[name])
        # Where JSON puts every number in quotes, it says that they are text.
        return found if found and (self.from_text or not reads_all(decimals, values)) else None

    def scan(self, outputs: Sequence[Output], checked: Iterable[str] = ()) -> Scan:
        read = {o.column for o in outputs if o.format == self._strictest(o.column)}
        names = [name for name in [*checked, self._spare] if name is not None and name not in read]
        checks = {name: self._strictest(name) for name in names}
        if (width := len(outputs) + len(checks)) > _VERY_WIDE:
            self.files[0].require(_COST_OF_COLUMN * width, counted(width, "column"))
        fixed = {
            name: self.formats[name]
            for name, how in self._declared.items()
            if not isinstance(how, Parsed)
        }
        scan = Scan(self.files, self.reader, outputs, checks, fixed, self.options.skip_bad_rows)
        block = int(_LEAST_ROWS * self._row_bytes) if len(self.formats) > _VERY_WIDE else 0
        return replace(
            scan,
            keep_totals=self.options.keep_totals,
            least_block=block,
            keys=self._keys,
            least_totals=self._least_totals,
        )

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
            before = {name: self._strictest(name) for name in self.formats}
            for name, values in counter_examples.items():
                self._counter_examples.setdefault(name, []).extend(values)
            if reader != survey.reader:
                self.reader, self.sample = reader, reader.sample().table
            self._infer()
            if reader == survey.reader:
                self._verified |= survey.checks.keys() - counter_examples.keys()
                self._report_skipped(bad_rows, first_fault)
            changed = {name for name in self.formats if self._strictest(name) != before.get(name)}
            self._verified -= changed
            self.revision += bool(changed) or reader != survey.reader
            stuck = [n for n in counter_examples if self._strictest(n) == survey.checks.get(n)]
        if stuck:
            raise InputError(f"No one type fits the values of {listed(stuck)}.\nGive it a --type.")

    def _report_skipped(self, rows: int, first_fault: str) -> None:
        if rows and not self._counted:
            progress.warn(f"Skipped {counted(rows, 'bad row')}. The first: {first_fault}.")
            progress.event("summary", text=f"{counted(rows, 'bad row')} skipped")
        self._counted = True

    def _infer(self) -> None:
        names = self.sample.column_names
        declared = {
            (column := resolve(name, names)): declared_format(column, kind)
            for name, kind in self.options.types.items()
            if matching(name, names) or not self._shares_types
        }
        seen = {
            name: self._seen(name, one_chunk(column))
            for name, column in zip(names, self.sample.columns, strict=True)
        }
        marked = without_marks(
            {n: values for n, values in seen.items() if values.type == pa.string()}
        )
        evidence = seen | (marked if self.from_text else {})
        formats = self._guessed(evidence, declared)
        for name in marked if self.from_text else ():
            if formats[name] != AsIs():
                formats[name] = (
                    OnlyMarks() if formats[name] == Empty() else OrMissing(formats[name])
                )
        for name, format in declared.items():
            values = readable(seen[name], format)
            if isinstance(format, Parsed):
                formats[name] = replace(format, type=format.results(values).type)
            elif isinstance(format, AsIs):
                formats[name] = format
            else:
                formats[name] = OrMissing(completed(format, marked.get(name, values)))
        # Other threads read these while they are revised, so each is replaced whole.
        self._declared, self._evidence = declared, evidence
        self.formats: dict[str, ValueFormat] = {name: formats[name] for name in names}
        spare = isinstance(self.reader, Delimited) and self.reader.layout.spare
        self._spare = names[-1] if spare and self.formats[names[-1]] == Empty() else None

    def _seen(self, name: str, sampled: pa.Array) -> pa.Array:
        values = sampled.drop_null() if sampled.null_count else sampled
        if name not in self._counter_examples:
            return values
        return pa.concat_arrays([readable(values, AsIs()), texts(self._counter_examples[name])])

    def _guessed(
        self, columns: dict[str, pa.Array], declared: Mapping[str, ValueFormat]
    ) -> dict[str, ValueFormat]:
        if not isinstance(self.reader, Delimited):
            return {
                name: infer_time(values) if values.type == pa.string() else AsIs(values.type)
                for name, values in columns.items()
            }
        numbers = {
            n: format for n, format in declared.items() if isinstance(format, DeclaredNumber)
        }
        named = (format.decimal for format in numbers.values() if format.decimal)
        mark = next(named, self.reader.decimal_mark)
        free = {n: values for n, values in columns.items() if n not in declared or n in numbers}
        formats = infer_formats(free, self.reader.layout.sep, self._complete, mark)
        for name, format in numbers.items():
            # Declaring that 1.500 is a number does not say which.
            two_ways = not format.decimal and isinstance(formats[name], Ambiguous)
            if two_ways and (found := lookalike_of(name, columns[name], formats[name])):
                raise LookalikeError(found.reason)
        return dict.fromkeys(declared, AsIs()) | formats

    def _summary(self) -> str:
        first, count = self.files[0].name, len(self.files)
        files = first if count == 1 else f"{first} and {count - 1:,} more"
        columns = counted(len(self.names), "column")
        # Examining plain text is slow, so in a large input that waits until a query orders it.
        names = [x for x in self.names[:100] if self._complete or self.formats[x] != AsIs()]
        found = filter(None, map(self.lookalike, names))
        causes = [each.reason.partition("\n")[0] for each in islice(found, 3)]
        return " ".join([f"Reading {files}: {columns}, {self.reader.describe()}.", *causes])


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
