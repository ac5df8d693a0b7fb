"""Finds the comments, strings and quoted names in SQL, as each dialect writes them."""

import re
from functools import cache, lru_cache
from typing import NamedTuple

_PLAIN_STRING = r"'(?:[^']|'')*+'"
_ESCAPING_STRING = r"'(?:[^'\\]|\\.|'')*+'"
_COMMENTS = {
    # The server runs what is inside /*! */.
    "mysql": r"(?:--(?=\s)|\#)[^\n]*+ | /\*M?!\d* | /\*.*?\*/ | \*/",
    "": r"--[^\n]*+ | /\*.*?\*/",
}
_STRINGS = {
    "postgresql": rf"\b[Ee]{_ESCAPING_STRING} | {_PLAIN_STRING}"
    r"| (?<!\w)\$(?P<tag>(?:[^\W\d]\w*)?)\$.*?\$(?P=tag)\$",
    "mysql": _ESCAPING_STRING,
    "": _PLAIN_STRING,
}
_NAMES = {
    "mysql": r'`(?:[^`]|``)*+` | "(?:[^"\\]|\\.|"")*+"',
    "mssql": r'"(?:[^"]|"")*+" | \[(?:[^\]]|\]\])*+\]',
    "sqlite": r'"(?:[^"]|"")*+" | `[^`]*+` | \[[^\]]*+\]',
    "": r'"(?:[^"]|"")*+"',
}
_TABLE = re.compile(
    r"\b(?:FROM|JOIN|INTO|(?<!FOR )(?<!DO )(?<!KEY )UPDATE)\s+(?:\w+\s*\.\s*)*(\w+)", re.I
)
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
_PLACEHOLDER = re.compile(r"_(?:string|name)_(\d+)_")


class Masked(NamedTuple):
    """SQL without comments, and with a plain word in place of whatever was in quotes."""

    text: str
    quoted: list[str]

    def unmask(self, word: str) -> str:
        found = _PLACEHOLDER.fullmatch(word)
        if not found or int(found[1]) >= len(self.quoted):
            return word
        quoted = self.quoted[int(found[1])].lstrip("Ee")
        if quoted[0] == "$":
            size = quoted.index("$", 1) + 1
            return quoted[size:-size]
        return quoted[1:-1].replace(quoted[-1] * 2, quoted[-1])

    def strings(self) -> list[str]:
        return [self.unmask(word) for word in re.findall(r"_string_\d+_", self.text)]


def mask(sql: str, family: str) -> Masked:
    quoted: list[str] = []

    def replacement(found: re.Match[str]) -> str:
        if found["comment"]:
            return " "
        quoted.append(found[0])
        return f" _{'string' if found['string'] else 'name'}_{len(quoted) - 1}_ "

    return Masked(quoting_pattern(family).sub(replacement, sql).strip("; \t\r\n"), quoted)


@cache
def quoting_pattern(family: str) -> re.Pattern[str]:
    comment, string, name = (t.get(family, t[""]) for t in (_COMMENTS, _STRINGS, _NAMES))
    return re.compile(
        f"(?P<comment>{comment}) | (?P<string>{string}) | {name}", re.VERBOSE | re.DOTALL
    )


@lru_cache(2048)
def names_in(sql: str, family: str) -> tuple[frozenset[str], frozenset[str]]:
    """In lower case: every word or quoted name, and those that seem to be its tables."""
    masked = mask(sql, family)
    words = [word for word in re.findall(r"[\w$]+", masked.text) if not word.startswith("_string_")]
    tables = _TABLE.findall(" ".join(masked.text.split()))
    return (
        frozenset(masked.unmask(word).lower() for word in words),
        frozenset(masked.unmask(word).lower() for word in tables),
    )


def shortened(sql: str) -> str:
    """SQL on one line, without its long lists of columns. Tables and conditions stay whole."""
    for pattern, replacement in _LONG_LISTS:
        sql = re.sub(pattern, replacement, sql)
    return sql
