"""The `key=value;` strings of ADO.NET, ODBC and SQL Server's JDBC driver. No driver parses them."""

import re

from storeproof.providers.connection_strings.options import BadConnectionString, Option, options

_PAIR = re.compile(
    r"""
    (?P<name>[^=;]*[^=;\s]) \s*=\s*+
    (?: "(?P<double>(?:[^"]|"")*+)"
      | '(?P<single>(?:[^']|'')*+)'
      | \{(?P<braces>(?:[^}]|\}\})*+)\}
      | (?!["'{])(?P<bare>[^;]*?) )
    \s*(?:;[\s;]*|\Z)
    """,
    re.VERBOSE,
)
_CLOSERS = {"double": '"', "single": "'", "braces": "}", "bare": ""}

POOLING = re.compile(
    r"pool|lifetime|prun|idle|keepalive|timeout|retry|reconnect|enlist|persistsecurity|cache"
    r"|prepare|prepstmt|batch|buffer|fetchsize|packetsize|connectionlimit|connectionreset"
)
"""Keys that tune another language's client, and change nothing about where or how we connect."""


def split(text: str) -> list[tuple[str, str]]:
    """Splits `key=value;` pairs.

    A value may be in quotes or braces, inside which the closing character is doubled.
    """
    text = text.lstrip("; \t\r\n")
    pairs, position = [], 0
    while position < len(text):
        pair = _PAIR.match(text, position)
        if pair is None or pair.lastgroup is None:
            raise BadConnectionString(
                "has a piece that is not key=value, or a quote that is not closed",
                "Put a value that holds a semicolon, or starts with a quote, in double quotes.",
            )
        closer = _CLOSERS[pair.lastgroup]
        pairs.append((pair["name"], pair[pair.lastgroup].replace(closer * 2, closer)))
        position = pair.end()
    return pairs


def read(text: str) -> list[Option]:
    return options(split(text))
