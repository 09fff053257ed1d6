"""Column names: made unique, and found in any letter case."""

import difflib
import unicodedata
from collections.abc import Collection, Iterable

from orebody._support.wording import listed, shortened
from orebody.errors import UsageError


class UnknownColumnError(UsageError):
    """No column has the name that the user gave."""


def unique_names(cells: Iterable[str]) -> list[str]:
    """A header's names. The third is `column3` if it is empty, and a second `a` is `a_2`."""
    names = [cell or f"column{number}" for number, cell in enumerate(cells, 1)]
    taken, uses = set(names), dict.fromkeys(names, 0)
    for index, name in enumerate(names):
        uses[name] += 1
        if uses[name] > 1:
            while f"{name}_{uses[name]}" in taken:
                uses[name] += 1
            names[index] = f"{name}_{uses[name]}"
            taken.add(names[index])
    return names


def folded(name: str) -> str:
    return unicodedata.normalize("NFC", name).strip().casefold()


def matching(name: str, names: Collection[str]) -> list[str]:
    """The name as it is spelled if there is one, or else all that differ only in letter case."""
    if name in names:
        return [name]
    key = folded(name)
    return [other for other in names if folded(other) == key]


def resolve(name: str, names: Collection[str]) -> str:
    """The one column that `name` stands for."""
    found = matching(name, names)
    if len(found) == 1:
        return found[0]
    if found:
        raise UsageError(f"{name!r} could be any of {listed(found)}.\nSpell it as the table does.")
    spellings = {folded(other): other for other in names}
    near = [spellings[key] for key in difflib.get_close_matches(folded(name)[:200], spellings)]
    guess = f"Did you mean {' or '.join(near)}? " if near else ""
    choice = f"\n{guess}The columns are {listed(list(names), 20)}." if names else ""
    raise UnknownColumnError(f"There is no column {shortened(name)!r}.{choice}")


def column_named(key: object, names: Collection[str]) -> str:
    """The column that `rows[key]` asks for."""
    if not isinstance(key, str):
        raise UsageError(
            f"A column is picked by its name, not by {key!r}.\n"
            "Use Table.select for several, and head or where for rows."
        )
    return resolve(key, names)
