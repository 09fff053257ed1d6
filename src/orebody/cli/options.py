"""The groups of options that several commands share. Nothing heavy loads until one is used."""

from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass
from typing import TYPE_CHECKING, Annotated, Any, Literal

from cyclopts import CoercionError, Group, Parameter, Token, convert

from orebody.errors import UsageError
from orebody.files.places import locate

if TYPE_CHECKING:
    from orebody.engines.protocol import Engine
    from orebody.patterns.baskets import Baskets


def located(_: object, tokens: Sequence[Token]) -> str:
    return locate(tokens[0].value or ".")


def _unrounded(kind: Any) -> Parameter:
    """Cyclopts would round a fraction, and take --min-count 0.6 for 1."""

    def converter(_: object, tokens: Sequence[Token]) -> Any:
        number = convert(kind, tokens)
        with suppress(ValueError):  # as for 0x10
            if float(tokens[0].value) % 1:
                raise CoercionError(msg=f"{tokens[0].value} is not a whole number.")
        return number

    return Parameter(converter=converter)


Whole = Annotated[int, _unrounded(int)]
WholeOrNone = Annotated[int | None, _unrounded(int | None)]
Place = Annotated[str | None, Parameter(converter=located, metavar="PATH")]
"""A path or a URL."""
Text = Annotated[str | None, Parameter(allow_leading_hyphen=True)]
"""A value that may look like an option, such as an expression."""
Texts = Annotated[tuple[str, ...], Parameter(allow_leading_hyphen=True, show_default=False)]
"""An option that may repeat."""
Flag = Annotated[bool, Parameter(show_default=False)]
Inputs = Annotated[
    list[str], Parameter(name="INPUT", help="Files, folders, globs, URLs, or - for standard input.")
]
Output = Annotated[
    Place,
    Parameter(
        name=["--output", "-o"],
        help="A .csv, .tsv, .parquet, .jsonl or .xlsx file, or .txt for itemsets. "
        "By default, a short table on a terminal and CSV in a pipe.",
    ),
]


def _not_lines(_: object, path: str | None) -> None:
    if path and path.lower().endswith(".txt"):
        raise ValueError("Only itemsets can be written as .txt. Use .csv, for one.")


RuleOutput = Annotated[
    Output,
    Parameter(
        help="A .csv, .tsv, .parquet, .jsonl or .xlsx file. Only rules in .parquet can be read "
        "again. By default, a short table on a terminal and CSV in a pipe.",
        validator=_not_lines,
    ),
]


def _group(title: str, order: int) -> Parameter:
    return Parameter(name="*", group=Group(title, sort_key=order))


def comma_separated(text: str | None) -> list[str]:
    return [name.strip() for name in (text or "").split(",") if name.strip()]


@dataclass(frozen=True, kw_only=True)
class PatternOptions:
    """What every miner takes."""

    min_support: Text = None
    """The least share of baskets or sequences: 0.01, 1% or 28/9835."""
    min_count: WholeOrNone = None
    """The least number of them."""
    top: WholeOrNone = None
    """Keep this many of the most frequent, and all that tie with the last. With no threshold, 100.
    """
    kind: Literal["all", "closed", "maximal"] = "all"
    """Closed patterns are in no larger one with the same count; maximal, in none that is frequent.
    """
    min_size: Whole = 1
    """The fewest items in a pattern, or in a rule's two sides together."""
    max_size: WholeOrNone = None
    """The most items."""
    with_item: Texts = ()
    """An item that every pattern must hold. May repeat."""
    without_item: Texts = ()
    """An item to leave out. May repeat."""

    def keywords(self) -> dict[str, Any]:
        """The arguments of the miner's function."""
        plural = {"with_item": "with_items", "without_item": "without_items"}
        return {plural.get(name, name): value for name, value in vars(self).items()}


@_group("Itemsets", 1)
@dataclass(frozen=True, kw_only=True)
class Mining(PatternOptions):
    max_basket_size: WholeOrNone = None
    """Leave out baskets with more distinct items than this."""
    algorithm: Literal["auto", "son", "apriori", "eclat"] = "auto"
    """How to spread the work over partitions. All give the same rows."""
    chunk_size: WholeOrNone = None
    """Items per unit of work, under eclat."""
    max_itemsets: WholeOrNone = None
    """Refuse to mine more sets than this. By default, what this machine could store."""


@_group("Reading", 3)
@dataclass(frozen=True, kw_only=True)
class Reading:
    sep: Text = None
    """The text between values, or tab, or space. By default it is told from the file."""
    encoding: str = "utf-8"
    """The files' text encoding."""
    header: Annotated[bool | None, Parameter(negative="--no-header")] = None
    """Whether the first line names the columns. By default it is told from the file."""
    missing: Texts = ()
    """Text that stands for a missing value. May repeat."""
    type: Texts = ()
    """COLUMN=TYPE: integer, number, text, boolean, date[:FORMAT] or timestamp[:FORMAT]."""
    sheet: str | None = None
    """The sheet of a workbook that has several."""
    keep_totals: Flag = False
    """Read rows that look like totals, units or notes as data."""
    skip_bad_rows: Flag = False
    """Skip and count the rows that cannot be read."""
    skip_missing: Flag = False
    """Skip and count the rows with a missing value."""
    ignore_case: Flag = False
    """Count items that differ only in letter case as one."""

    def keywords(self) -> dict[str, Any]:
        """The arguments of `read_table`, `read_baskets` and `ReadOptions`."""
        if odd := [given for given in self.type if "=" not in given]:
            raise UsageError(f"--type takes COLUMN=TYPE, as in --type zip=text, not {odd[0]!r}.")
        types = {name.strip(): kind for name, kind in (given.split("=", 1) for given in self.type)}
        return {name: value for name, value in vars(self).items() if name != "type"} | {
            "types": types
        }


@_group("Baskets", 2)
@dataclass(frozen=True, kw_only=True)
class BasketInput:
    basket: str | None = None
    """For order lines: the column, or columns joined by commas, that identify a basket."""
    item: str | None = None
    """For order lines: the column of items."""
    item_sep: Text = None
    """What separates the items, if each cell of --item holds a whole basket."""
    where: Texts = ()
    """Use only the rows that meet this SQL condition. May repeat."""
    layout: Literal["lines", "id-lines", "one-hot", "quantities", "categorical"] | None = None
    """A basket a line; id;item,item; a column an item, with 0 and 1 or with any numbers; or each
    cell as column=value."""
    columns: Text = None
    """With --layout: the columns that give items, as names or selectors such as c..f."""
    bins: WholeOrNone = None
    """With --layout categorical: cut numbers and dates into so many ranges of about equal count."""

    @property
    def condition(self) -> str | None:
        several = len(self.where) > 1
        return " and ".join(f"({part}\n)" if several else part for part in self.where) or None

    def read(self, inputs: list[str], reading: Reading, engine: "Engine") -> "Baskets":
        from orebody.patterns.baskets import read_baskets

        return read_baskets(
            inputs,
            layout=self.layout,
            basket=comma_separated(self.basket),
            item=self.item,
            item_sep=self.item_sep,
            columns=self.columns,
            bins=self.bins,
            where=self.condition,
            engine=engine,
            **reading.keywords(),
        )


@_group("Running", 4)
@dataclass(frozen=True, kw_only=True)
class Running:
    engine: Literal["local", "spark", "boinc"] = "local"
    """Where the work runs."""
    master: str | None = None
    """Spark's master URL, or the BOINC project's URL."""
    key_file: Place = None
    """A file that holds the BOINC account key, instead of OREBODY_BOINC_KEY."""
    memory: str | None = None
    """A limit for the whole process, such as 2GB. By default, a share of the machine's."""
    threads: WholeOrNone = None
    """By default, one for each core."""
    partitions: WholeOrNone = None
    """Cut the input into this many parts."""
    checkpoint: Place = None
    """A folder that keeps finished work, so that a stopped job resumes."""
    log: Place = None
    """A file that gets the job's events, as JSON Lines."""
    quiet: Annotated[Flag, Parameter(alias="-q")] = False
    """Print only results, warnings and errors."""

    def make_engine(self) -> "Engine":
        if self.master and self.engine == "local":
            raise UsageError("--master goes with --engine spark or --engine boinc.")
        if self.key_file and self.engine != "boinc":
            raise UsageError("--key-file goes with --engine boinc.")
        common = ("memory", "threads", "partitions", "checkpoint", "log")
        settings = {name: getattr(self, name) for name in common}
        if self.engine == "spark":
            from orebody.engines.spark.engine import Spark

            return Spark(master=self.master, **settings)
        if self.engine == "boinc":
            from orebody.engines.boinc.engine import Boinc

            return Boinc(self.master, key_file=self.key_file, **settings)
        from orebody.engines.local.engine import Local

        return Local(**settings)
