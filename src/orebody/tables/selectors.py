"""Picks columns by name, by type (`type:number`), by range (`a..d`) or by pattern (`sales_*`)."""

import fnmatch
import re
from collections.abc import Iterable, Sequence
from typing import Any

from orebody._support.wording import listed
from orebody.errors import UsageError
from orebody.files.read.column_names import UnknownColumnError, folded
from orebody.files.types.arrow import TYPES, type_name
from orebody.files.types.formats import type_word
from orebody.files.types.lookalikes import LookalikeError
from orebody.tables.relation import Column, Relation
from orebody.tables.run import QueryRun, TypeMismatchError

Names = str | Sequence[str]
_PIECES = re.compile(r"""'[^']*'|"[^"]*"|`[^`]*`|.""", re.DOTALL)


def as_list(*given: Names) -> tuple[str, ...]:
    """Arguments that are each a text or a list of texts, as one tuple."""
    items: list[Any] = [item for g in given for item in (g if isinstance(g, list | tuple) else [g])]
    if wrong := [item for item in items if not isinstance(item, str)]:
        raise UsageError(f"Columns and expressions are given as text, not as {wrong[0]!r}.")
    return tuple(items)


def one_text(text: str) -> str:
    if not isinstance(text, str):
        shown = f"a {type(text).__name__}" if hasattr(text, "__len__") else repr(text)
        raise UsageError(
            f"Columns and expressions are given as text, not as {shown}.\n"
            'Write them like "price" or "plan = \'basic\'".'
        )
    return text


def separate(texts: Iterable[str], relation: Relation) -> list[str]:
    """Split lists at their commas, but not within quotes, brackets or a column's name."""
    items = []
    for text in texts:
        if "," not in text or relation.matching(text):
            items.append(text)
            continue
        depth, item = 0, ""
        for piece in _PIECES.findall(text):
            depth += (piece == "(") - (piece == ")")
            if piece == "," and not depth:
                items.append(item)
                item = ""
            else:
                item += piece
        items.append(item)
    return [item if relation.matching(item) == [item] else item.strip() for item in items]


def picked(run: QueryRun, relation: Relation, selector: str) -> list[Column] | None:
    """The columns that a text stands for, or None if it is not a name or a selector."""
    if selector[:1] == selector[-1:] == '"' and not relation.matching(selector):
        return [relation.column(selector[1:-1])] if '"' not in selector[1:-1] else None
    if relation.matching(selector):
        return [relation.column(selector)]
    if selector.lower().startswith("type:"):
        return _of_type(run, relation, selector[5:])
    first, dots, last = (part.strip() for part in selector.partition(".."))
    if dots and "'" not in selector:
        names = relation.names
        start = names.index(relation.column(first).name) if first else 0
        end = names.index(relation.column(last).name) if last else len(names) - 1
        if start > end:
            raise UsageError(f"Column {first} comes after {last}.\nWrite {last}..{first}.")
        return list(relation.columns[start : end + 1])
    if "*" in selector or "?" in selector:
        pattern = re.compile(fnmatch.translate(folded(selector).replace("[", "[[]")))
        return [c for c in relation.columns if pattern.match(folded(c.name))] or None
    return None


def columns_of(run: QueryRun, relation: Relation, selectors: Iterable[str]) -> list[Column]:
    """Every column that a list of names and selectors stands for, each once."""
    columns: dict[str, Column] = {}
    for selector in separate(selectors, relation):
        found = picked(run, relation, selector)
        if found is None and ("*" in selector or "?" in selector):
            raise UnknownColumnError(
                f"No column matches {selector!r}.\nThe columns are {listed(relation.names, 20)}."
            )
        columns |= {column.name: column for column in found or [relation.column(selector)]}
    run.mentioned += columns.values()
    return list(columns.values())


def _of_type(run: QueryRun, relation: Relation, word: str) -> list[Column]:
    word = "number" if word.lower() == "numeric" else type_word(word)
    if word not in TYPES:
        raise UsageError(f"There is no type {word!r}.\nThe types are {listed(list(TYPES))}.")
    run.picks_by_type = True
    wanted = {word, "integer"} if word == "number" else {word}
    names = {kind: type_name(kind) for kind in {column.type for column in relation.columns}}
    found = []
    for column in relation.columns:
        lookalike = column.lookalike if word != "text" and names[column.type] == "text" else None
        if names[column.type] in wanted or (
            lookalike and lookalike.kind == "codes" and word == "number"
        ):
            found.append(column)
        elif lookalike and lookalike.kind != "codes" and word in lookalike.types:
            run.mentioned.append(column)
            raise LookalikeError(f"type:{word} would leave out {column.name}.\n{lookalike.reason}")
    if found:
        return found
    run.mentioned += relation.columns
    raise TypeMismatchError(f"No column has the type {word}.\n`orebody describe` shows the types.")
