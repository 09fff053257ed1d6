"""Parses an expression with sqlglot, so that any word can name a column or a function."""

from __future__ import annotations

import functools
import re

from sqlglot import Dialect, exp
from sqlglot.errors import ParseError, SqlglotError
from sqlglot.tokens import Token, TokenType

from orebody._support.wording import shortened
from orebody.errors import UsageError
from orebody.tables.expressions.values import unsupported

MAX_LENGTH = 1 << 20
MAX_DEPTH = 30
CALL = "call:"
"""Put before each function's name, or sqlglot would rewrite the calls that it knows."""

_GRAMMAR = re.compile(
    "and|or|not|in|is|null|true|false|between|like|ilike|escape|case|when|then|else|end|as|"
    "distinct|from|interval|cast|try_cast|extract|partition by|order by",
    re.IGNORECASE,
)
_FRAME = re.compile("rows|range|groups", re.IGNORECASE)
_CLAUSE = re.compile("over|asc|desc|nulls|first|last|rows|range|groups", re.IGNORECASE)
"""Keywords only after a value, where no name can stand."""
_ENDS_VALUE = re.compile(r"\)|end|null|true|false", re.IGNORECASE)
_WORDS = re.compile(r"[^\W\d]\w*(?: \w+)*")
_MISREAD = re.compile(r"""'[^']*'|"[^"]*"|`([^`]*)`|([\d.][eE][-+]?\d+)(?=[-+])""")


@functools.lru_cache(maxsize=4096)
def parse(text: str) -> exp.Expr:
    """The syntax tree, which callers must not change."""
    if len(text) > MAX_LENGTH:
        raise UsageError(f"An expression may have at most {MAX_LENGTH:,} characters.")
    try:
        return _tree(text, free_words=True)
    except (SqlglotError, RecursionError) as error:
        unreadable = _unreadable(text, error)
    try:
        _tree(text, free_words=False)
    except (SqlglotError, RecursionError):
        raise unreadable from None
    raise unsupported(shortened(text))


def is_sql_function(name: str) -> bool:
    parser = Dialect().parser()
    return name.upper() in parser.FUNCTIONS or name.upper() in parser.FUNCTION_PARSERS


def _tree(text: str, free_words: bool) -> exp.Expr:
    dialect = Dialect()
    dialect.NULL_ORDERING = "nulls_are_last"
    tokens = dialect.tokenize(text := _MISREAD.sub(_respelled, text))
    _check_depth(tokens)
    _check_is(tokens)
    if free_words:
        _free_words(tokens)
    # Most releases of sqlglot give % the precedence of +, so it is parsed as their `div`.
    tokens = [_as(TokenType.DIV, "%", t) if t.token_type == TokenType.MOD else t for t in tokens]
    trees = dialect.parser().parse_into(exp.Condition, tokens, text)
    if len(trees) != 1 or trees[0] is None or any(token.comments for token in tokens):
        raise SqlglotError("not one expression")
    root = exp.Paren(this=trees[0])
    for node in reversed(list(root.find_all(exp.IntDiv))):
        node.replace(exp.Mod(**node.args))
    return root.this  # type: ignore[no-any-return]


def _as(kind: TokenType, text: str, token: Token) -> Token:
    """A new token in the same place, since those of sqlglot's Rust tokenizer cannot be changed."""
    return Token(kind, text, token.line, token.col, token.start, token.end, token.comments)


def _respelled(match: re.Match[str]) -> str:
    """sqlglot knows no backticks, and takes `1e3+1` for one number."""
    if match[2]:
        return match[2] + " "
    return match[0] if match[1] is None else '"' + match[1].replace('"', '""') + '"'


def _check_depth(tokens: list[Token]) -> None:
    depth = 0
    for token in tokens:
        depth += token.token_type in (TokenType.L_PAREN, TokenType.CASE)
        depth -= token.token_type in (TokenType.R_PAREN, TokenType.END)
        if depth > MAX_DEPTH:
            raise UsageError(
                f"An expression may nest at most {MAX_DEPTH} deep.\n"
                "Compute its parts as columns of their own."
            )


def _check_is(tokens: list[Token]) -> None:
    """sqlglot reads `a = b is null` as `a = (b is null)`, and both engines the other way."""
    compared = [False]  # For the operand at each depth.
    for kind in (token.token_type.name for token in tokens):
        if kind == "IS" and compared[-1]:
            raise UsageError(
                "It is not clear what `is` tests after a comparison.\n"
                "Put the comparison in brackets, as in (a = b) is null."
            )
        if kind in ("L_PAREN", "CASE"):
            compared.append(False)
        elif kind in ("R_PAREN", "END"):
            compared = compared[:-1] or [False]
        elif kind in ("EQ", "NEQ", "LT", "LTE", "GT", "GTE", "NULLSAFE_EQ"):
            compared[-1] = True
        elif kind in ("AND", "OR", "COMMA", "WHEN", "THEN", "ELSE", "ORDER_BY"):
            compared[-1] = False


def _free_words(tokens: list[Token]) -> None:
    """Turn every word that is not in our small grammar into a quoted name."""
    kinds = [None, None, *(token.token_type for token in tokens), None]
    in_frame = False
    for index, token in enumerate(tokens):
        earlier, before, kind, after = kinds[index : index + 4]
        if in_frame:
            in_frame = kind != TokenType.R_PAREN
            continue
        if kind not in (TokenType.STRING, TokenType.IDENTIFIER) and _CLAUSE.fullmatch(token.text):
            opens_window = (earlier, before) == (TokenType.OVER, TokenType.L_PAREN)
            if opens_window or (index and _ends_value(tokens[index - 1])):
                in_frame = bool(_FRAME.fullmatch(token.text))
                continue
        if kind == TokenType.STRING or not _WORDS.fullmatch(token.text):
            continue
        if kind != TokenType.IDENTIFIER and _GRAMMAR.fullmatch(token.text):
            continue
        names_type = before in (TokenType.ALIAS, TokenType.DCOLON) or after == TokenType.STRING
        names_unit = earlier == TokenType.INTERVAL or after == TokenType.FROM
        if not names_type and not names_unit:
            name = CALL + token.text.lower() if after == TokenType.L_PAREN else token.text
            tokens[index] = _as(TokenType.IDENTIFIER, name, token)


def _ends_value(token: Token) -> bool:
    if token.token_type in (TokenType.STRING, TokenType.IDENTIFIER, TokenType.NUMBER):
        return True
    is_name = _WORDS.fullmatch(token.text) and not _GRAMMAR.fullmatch(token.text)
    return bool(is_name or _ENDS_VALUE.fullmatch(token.text))


def _unreadable(text: str, error: Exception) -> UsageError:
    faults = error.errors if isinstance(error, ParseError) else []
    word = shortened(faults[0]["highlight"] or "") if faults else ""
    fix = (
        "Write SQL, with 'single quotes' around text and \"double quotes\" around a column's name "
        "if it has spaces or is a keyword."
    )
    if word.lower() == "as":
        fix = "Put the name first, as in total=sum(x)."
    near = f" near {word!r}" if word else ""
    return UsageError(f"Cannot read the expression {shortened(text)!r}{near}.\n{fix}")
