"""Shortens SQL for display. Nothing is decided from the result."""

import re

_COLUMN = r"""[\w."`\[\]]+(?: AS [\w"`\[\]]+)?"""
_VALUE = r"(?:\?|%s|%\(\w+\)s|[$:]\w+)(?:::[\w ]+(?:\(\d+\))?)?"
_LONG_LISTS = [
    (
        rf"\b(SELECT (?:DISTINCT )?|RETURNING )(?={_COLUMN}, {_COLUMN}, |[\w.]+ AS )"
        rf"{_COLUMN}(?:, {_COLUMN})+(?= FROM |$)",
        r"\1...",
    ),
    (rf"(\bINTO \S+ )\({_COLUMN}(?:, {_COLUMN}){{3,}}\)", r"\1(...)"),
    (rf"(\bVALUES )(?:\({_VALUE}(?:, {_VALUE}){{3,}}\)(?:, )?)+", r"\1(...)"),
    (r"(\bVALUES \([^()]*\))(?:, \([^()]*\)){3,}", r"\1, ..."),
    (r"\b(SELECT [\w.]+) AS \w+(?= FROM )", r"\1"),
]


def shortened(sql: str) -> str:
    """SQL on one line, without its long lists of columns. Tables and conditions stay whole."""
    for pattern, replacement in _LONG_LISTS:
        sql = re.sub(pattern, replacement, sql)
    return sql
