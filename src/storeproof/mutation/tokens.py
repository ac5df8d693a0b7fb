"""Nests a statement's tokens by brackets and CASE, and describes parts of it in words."""

import re
from collections.abc import Iterator, Sequence
from typing import NamedTuple

from storeproof.observe.sql.tokens import scan, without_nocount

MAX_LENGTH = 200_000
MAX_DEPTH = 100
_CLOSERS = {"(": ")", "[": "]", "CASE": "END"}


class Unreadable(Exception):
    """Says why."""


class Token(NamedTuple):
    """A token of `scan`, or a `group` of them."""

    kind: str
    text: str
    """Of a group, only what opens it."""
    start: int
    end: int
    word: str = ""
    inner: Sequence["Token"] = ()


def read(sql: str, family: str) -> list[Token]:
    if len(sql) > MAX_LENGTH:
        raise Unreadable(f"it is longer than {MAX_LENGTH} characters")
    tokens: list[Token] = []
    outer: list[tuple[Token, list[Token]]] = []
    for found in without_nocount(list(scan(sql, family)), family):
        if found.kind == "unclosed":
            raise Unreadable("a quote is not closed")
        token, word = Token(*found), found.word
        if word in _CLOSERS:
            outer.append((token, tokens))
            tokens = []
            if len(outer) > MAX_DEPTH:
                raise Unreadable(f"it is nested more than {MAX_DEPTH} deep")
        elif outer and word == _CLOSERS[outer[-1][0].word]:
            inner, (opener, tokens) = tokens, outer.pop()
            tokens.append(opener._replace(kind="group", end=token.end, inner=inner))
        elif word == ")":
            raise Unreadable("its brackets do not match")
        else:
            tokens.append(token)
    if outer:
        raise Unreadable("its brackets do not match")
    while tokens and tokens[-1].word == ";":
        tokens.pop()
    if any(token.word == ";" for token in tokens):
        raise Unreadable("it holds several statements")
    return tokens


def split(tokens: Sequence[Token], separator: str) -> list[list[Token]]:
    """Splits the tokens at a separator. The AND of a BETWEEN separates nothing."""
    parts: list[list[Token]] = [[]]
    in_between = False
    for token in tokens:
        if token.word == separator and not in_between:
            parts.append([])
        else:
            parts[-1].append(token)
            if separator == "AND" and token.word in ("BETWEEN", "AND"):
                in_between = token.word == "BETWEEN"
    return [part for part in parts if part]


def unquoted(token: Token) -> str:
    return token.text[1:-1] if token.kind == "name" else token.text


def described(tokens: Sequence[Token], table: str) -> str:
    """Writes the tokens on one line, with no values, and alike in every dialect."""
    text = " ".join(_words(tokens)).replace(" . ", ".")
    text = re.sub(r" ?:: ?\w+( (WITH(OUT)? TIME ZONE|PRECISION|VARYING))?( \([?, ]+\))?", "", text)
    text = re.sub(r"CAST \(\? AS [\w ]+(\([?, ]+\))?\)", "?", text.replace(" ,", ","))
    text = re.sub(r"\?(, \?)+", "?", text)
    return re.sub(rf"(?<![\w.])(\w+\.)?{re.escape(table)}\.", "", text)


def _words(tokens: Sequence[Token]) -> Iterator[str]:
    for token in tokens:
        if token.kind == "group":
            inner = " ".join(_words(token.inner))
            is_case = token.word == "CASE"
            yield f"CASE {inner} END" if is_case else f"{token.word}{inner}{_CLOSERS[token.word]}"
        elif (
            token.kind in ("value", "string") or token.word in ("TRUE", "FALSE") or _is_text(token)
        ):
            yield "?"
        else:
            yield unquoted(token)


def _is_text(token: Token) -> bool:
    """Says whether a quoted name is really a string.

    SQLite and MySQL take double quotes for a string too.
    """
    return token.kind == "name" and not re.fullmatch(r"[\w$ ]+", unquoted(token))
