"""Splits SQL into tokens, as each dialect writes them.

No pattern here fails after reading far ahead: a quote or a comment that is not closed takes the
rest of the text. That keeps the time linear.
"""

import re
from collections.abc import Iterable, Iterator
from functools import cache
from typing import Literal, NamedTuple

Kind = Literal["word", "name", "string", "value", "symbol", "unclosed"]

_PLAIN_STRING = r"'(?:[^']++|'')*+'"
_ESCAPING_STRING = r"'(?:[^'\\]++|\\.|'')*+'"
_DOUBLE_QUOTED = r'"(?:[^"]++|"")*+"'
_BLOCK_COMMENT = r"/\*.*?(?:\*/|\Z)"
_NESTS_COMMENTS = ("postgresql", "mssql")
_COMMENTS = {
    # The server runs what is inside /*! */, so only its two ends are skipped.
    "mysql": rf"(?:--(?=\s|\Z)|\#)[^\n]*+ | /\*M?!\d* | {_BLOCK_COMMENT} | \*/(?!\*)",
    **dict.fromkeys(_NESTS_COMMENTS, r"--[^\r\n]*+ | /\*"),
    "": rf"--[^\n]*+ | {_BLOCK_COMMENT}",
}
_STRINGS = {
    "postgresql": rf"[Ee]{_ESCAPING_STRING} | {_PLAIN_STRING}"
    r"| \$(?P<tag>(?:[^\W\d]\w*+)?)\$.*?\$(?P=tag)\$",
    "mysql": _ESCAPING_STRING,
    "oracle": r"[Nn]?[Qq]'(?:\[.*?\] | \{.*?\} | \(.*?\) | <.*?> | (?P<tag>[^\s\[{(<]).*?(?P=tag))'"
    f"| {_PLAIN_STRING}",
    "": _PLAIN_STRING,
}
_NAMES = {
    "mysql": r'`(?:[^`]++|``)*+` | "(?:[^"\\]++|\\.|"")*+"',
    "mssql": rf"{_DOUBLE_QUOTED} | \[(?:[^\]]++|\]\])*+\]",
    "sqlite": rf"{_DOUBLE_QUOTED} | `(?:[^`]++|``)*+` | \[[^\]]*+\]",
    "": _DOUBLE_QUOTED,
}
_OPENERS = {
    "postgresql": r"""[Ee]?' | " | \$(?:[^\W\d]\w*+)?\$""",
    "mysql": r"""['"`]""",
    "mssql": r"""['"\[]""",
    "sqlite": r"""['"`\[]""",
    "oracle": r"""[Nn]?[Qq]' | ['"]""",
    "": r"""['"]""",
}
_WORDS = {
    # A name may begin with digits there, unless it reads as a number.
    "mysql": r"(?:[^\W\d] | (?!0[xb]|\d++[Ee][-+]?\d)\d++[^\W\d])[\w$]*+",
    "": r"[^\W\d][\w$]*+",
}
_VALUE = r"%\([^()]*+\)[sbt] | %[sbt] | \?\d* | (?<!:)[:$@]\w++ | \d[\w.]*+"
_SYMBOL = r"%% | :: | ->>? | \#>>? | <[=>@<]*+ | [>!=@][=>]*+ | \|\| | \S"
_COMMENT_EDGE = re.compile(r"/\*|\*/")


class Token(NamedTuple):
    kind: Kind
    """A `name` is in quotes. A `value` is a number, a placeholder or a variable."""
    text: str
    start: int
    end: int
    word: str
    """In capitals, if it could be SQL's own: a word or a symbol, and not after a dot."""

    @property
    def is_name(self) -> bool:
        return self.kind == "word" or self.kind == "name"

    @property
    def unquoted(self) -> str:
        text = self.text
        if self.kind != "string" and self.kind != "name":
            return text
        if text[0] == "$":
            size = text.index("$", 1) + 1
            return text[size:-size]
        if text[0] in "NnQq":
            return text[text.index("'") + 2 : -2]
        if text[0] in "Ee":
            text = text[1:].replace("\\'", "''")
        return text[1:-1].replace(text[-1] * 2, text[-1])


END = Token("symbol", "", 0, 0, "")
"""Stands for the place before the first token, or after the last."""


@cache
def _pattern(family: str) -> re.Pattern[str]:
    comment, string, name, opener, word = (
        table.get(family, table[""]) for table in (_COMMENTS, _STRINGS, _NAMES, _OPENERS, _WORDS)
    )
    return re.compile(
        rf"""\s*+ (?: (?P<comment>{comment}) | (?P<string>{string}) | (?P<name>{name})
        | (?P<unclosed>(?:{opener}).*) | (?P<word>{word}) | (?P<value>{_VALUE})
        | (?P<symbol>{_SYMBOL}) )""",
        re.VERBOSE | re.DOTALL,
    )


def scan(sql: str, family: str) -> Iterator[Token]:
    """Yields every token but the comments."""
    match, position, is_after_dot = _pattern(family).match, 0, False
    while found := match(sql, position):
        kind: Kind | Literal["comment"] = found.lastgroup  # type: ignore[assignment]
        text, position = found[kind], found.end()
        if kind == "comment":
            if text == "/*" and family in _NESTS_COMMENTS:
                position = _end_of_nested_comment(sql, position)
            continue
        is_plain = kind == "symbol" or (kind == "word" and not is_after_dot)
        word, is_after_dot = text.upper() if is_plain else "", text == "."
        # NamedTuple's own constructor would take a third of the time of this loop.
        yield tuple.__new__(Token, (kind, text, position - len(text), position, word))


def _end_of_nested_comment(sql: str, position: int) -> int:
    depth = 1
    for edge in _COMMENT_EDGE.finditer(sql, position):
        depth += 1 if edge[0] == "/*" else -1
        if not depth:
            return edge.end()
    return len(sql)


def statements(tokens: Iterable[Token]) -> Iterator[list[Token]]:
    """Yields the tokens between semicolons, where there are any."""
    statement: list[Token] = []
    for token in tokens:
        if token.word != ";":
            statement.append(token)
        elif statement:
            yield statement
            statement = []
    if statement:
        yield statement


def without_nocount(tokens: list[Token], family: str) -> list[Token]:
    """Drops the `SET NOCOUNT` that mssql-django puts before each write."""
    words = [token.word for token in tokens[:5]]
    if family != "mssql" or words[:2] != ["SET", "NOCOUNT"] or len(words) < 5:
        return tokens
    return tokens[4 if words[3] == ";" else 3 :]


def at(tokens: list[Token], index: int) -> Token:
    return tokens[index] if 0 <= index < len(tokens) else END


def dotted_name(tokens: list[Token], index: int) -> tuple[list[str], int]:
    """The parts of the name that begins there, in lower case, and the index after it.

    T-SQL's `shop..orders` has a blank part.
    """
    parts = [tokens[index].unquoted.casefold()]
    index += 1
    while at(tokens, index).word == ".":
        part = at(tokens, index + 1)
        has_part = part.is_name or part.word == "*"
        parts.append(part.unquoted.casefold() if has_part else "")
        index += 1 + has_part
    return parts, index
