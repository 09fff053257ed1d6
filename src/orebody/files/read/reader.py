"""The contract between a file format's reader and the typing of its columns."""

from collections.abc import Callable, Iterator, Sequence
from typing import Any, NamedTuple, Protocol, Self

import pyarrow as pa

from orebody._support.wording import listed
from orebody.errors import InputError

SAMPLE_BYTES = 256 << 10
MAX_COLUMNS = 50_000


class WrongGuess(InputError):
    """The data disagrees with what a sample suggested. Its reader revises and starts again."""


class Cells(NamedTuple):
    """Consecutive rows, before their text is given a type."""

    table: pa.Table
    where: Callable[[int], str]
    """Names a row's file and line. It is slow, and meant for messages."""
    bad_rows: int = 0
    """Rows that were left out because they do not fit the table."""
    first_fault: Callable[[], str] = str
    """Says where the first of them is, and what is wrong with it."""
    revision: str | None = None
    """What the reader must learn, through `revised`, before these rows can be trusted."""
    check_total: Callable[[str], object] = str
    """Refuses the row that holds this number, if that row is a subtotal."""


class FirstRows(NamedTuple):
    table: pa.Table
    complete: bool
    """Whether it has seen every row of every file."""
    clean: bool = True
    """Whether it left none of them out as bad."""


class FileReader(Protocol):
    """Reads files of one format. It is immutable, and travels to wherever the tasks run."""

    def describe(self) -> str:
        """How the files were understood, in a few words."""

    def sample(self) -> FirstRows:
        """The first rows, with every column."""

    def pieces(self, target_bytes: int, partitions: int | None) -> Sequence[Sequence[Any]]:
        """The files' rows in order, shared among splits."""

    def read(
        self, pieces: Sequence[Any], names: Sequence[str], block_bytes: int
    ) -> Iterator[Cells]:
        """The named columns of one split."""

    def revised(self, revision: str) -> Self:
        """The reader that knows what `Cells.revision` taught."""


def check_same_columns(
    first: str, expected: Sequence[str], other: str, found: Sequence[str]
) -> None:
    """Refuse a file whose columns, in any order and letter case, are not the first file's."""
    wanted, present = ({name.casefold(): name for name in names} for names in (expected, found))
    if wanted.keys() == present.keys() and len(expected) == len(found):
        return
    lacking = [name for key, name in wanted.items() if key not in present]
    extra = [name for key, name in present.items() if key not in wanted]
    parts = [
        f"{verb} {listed(names)}" for verb, names in [("lacks", lacking), ("adds", extra)] if names
    ]
    raise InputError(
        f"{other} has other columns than {first}: it {' and '.join(parts) or 'repeats one'}.\n"
        "Name only files of one table. In Python, Table.concat joins tables whose columns differ."
    )


def positions_of(wanted: Sequence[str], names: Sequence[str]) -> list[int]:
    """Where a file holds these columns, whose letter case may differ from the first file's."""
    places = {name: place for place, name in enumerate(names)}
    if not places.keys() >= set(wanted):
        folded = {name.casefold(): place for name, place in places.items()}
        places = {name: folded[name.casefold()] for name in wanted} | places
    return [places[name] for name in wanted]
