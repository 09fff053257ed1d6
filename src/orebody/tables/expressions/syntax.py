"""Parses an expression with sqlglot, so that any word can name a column or a function."""

import functools
import re

from sqlglot import Dialect, exp
from sqlglot.errors import ParseError, SqlglotError
from sqlglot.tokenizer_core import Token, TokenType

from orebody._support.wording import shortened
from orebody.errors import UsageError

MAX_LENGTH = 1 << 20
MAX_DEPTH = 30
CALL = "call:"
"""Put before each function's name, or sqlglot would rewrite the calls that it knows."""

_GRAMMAR = re.compile(
    "and|or|not|in|is|null|true|false|between|like|ilike|escape|case|when|then|else|end|as|"
    "distinct|from|interval|cast|try_cast|extract",
    re.IGNORECASE,
)
_WORDS = re.compile(r"[^\W\d]\w*(?: \w+)*")
_QUOTED = re.compile(r"""'[^']*'|"[^"]*"|`([^`]*)`""")


@functools.lru_cache(maxsize=4096)
def parse(text: str) -> exp.Expr:
    """The syntax tree, which callers must not change."""
    if len(text) > MAX_LENGTH:
        raise UsageError(f"An expression may have at most {MAX_LENGTH:,} characters.")
    dialect = Dialect()
    try:
        tokens = dialect.tokenize(_QUOTED.sub(_double_quoted, text))
        _check_depth(tokens)
        _free_words(tokens)
        trees = dialect.parser().parse_into(exp.Condition, tokens, text)
    except (SqlglotError, RecursionError) as error:
        raise _unreadable(text, error) from None
    if len(trees) != 1 or trees[0] is None or any(token.comments for token in tokens):
        raise _unreadable(text, None)
    return trees[0]


def _double_quoted(match: re.Match[str]) -> str:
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


def _free_words(tokens: list[Token]) -> None:
    """Turn every word that is not in our small grammar into a quoted name."""
    kinds = [None, None, *(token.token_type for token in tokens), None]
    for index, token in enumerate(tokens):
        earlier, before, kind, after = kinds[index : index + 4]
        if kind == TokenType.STRING or not _WORDS.fullmatch(token.text):
            continue
        if kind != TokenType.IDENTIFIER and _GRAMMAR.fullmatch(token.text):
            continue
        names_type = before in (TokenType.ALIAS, TokenType.DCOLON) or after == TokenType.STRING
        names_unit = earlier == TokenType.INTERVAL or after == TokenType.FROM
        if not names_type and not names_unit:
            token.token_type = TokenType.IDENTIFIER
            token.text = CALL + token.text.lower() if after == TokenType.L_PAREN else token.text


def _unreadable(text: str, error: Exception | None) -> UsageError:
    faults = error.errors if isinstance(error, ParseError) else []
    near = (
        f" near {shortened(faults[0]['highlight'])!r}" if faults and faults[0]["highlight"] else ""
    )
    return UsageError(
        f"Cannot read the expression {shortened(text)!r}{near}.\n"
        "Write SQL, with 'single quotes' around text and \"double quotes\" around a column's name "
        "if it has spaces or is a keyword."
    )
