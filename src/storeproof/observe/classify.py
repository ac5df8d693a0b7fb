"""Sorts SQL by what other transactions can notice of it. In doubt, a statement is a write."""

import re
from functools import lru_cache
from typing import Literal

Effect = Literal["private", "read", "lock", "write", "commit", "rollback"]
"""`lock` changes no row, but may hold something until its transaction ends."""

_FLAGS = re.IGNORECASE | re.VERBOSE | re.DOTALL
_NOISE = re.compile(r"""--[^\n]* | /\*(?![!M]).*?\*/ | ('[^']*' | "[^"]*" | `[^`]*`)""", _FLAGS)
_PATTERNS: dict[Effect, str] = {
    "commit": r"(COMMIT|END)(\s+(WORK|TRAN|TRANSACTION))?",
    "rollback": r"ROLLBACK(\s+(WORK|TRAN|TRANSACTION))?",
    "private": r"""BEGIN(\s+DEFERRED)?(\s+(WORK|TRAN|TRANSACTION))?
        | (SAVEPOINT|SAVE\s+TRANSACTION)\s+\w+
        | SET\s+(SESSION\s+)?TRANSACTION\s[\w\s,]+ | SET\s+LOCAL\s[^;(]+""",
    "lock": r"""(BEGIN\s+(IMMEDIATE|EXCLUSIVE|ISOLATION)|START\s+TRANSACTION)[\w\s,]*
        | (LOCK|UNLOCK|SET|PRAGMA|SHOW|DESCRIBE|RELEASE|ROLLBACK|EXEC\s+sp_getapplock)\s[^;]+
        | CREATE\s[\w\s]+\sIF\s+NOT\s+EXISTS\s[^;]+""",
}
_QUERY = re.compile(r"\(*\s*(SELECT|WITH)\b", _FLAGS)
_WRITING = re.compile(r"\b(INTO | DELETE\s+FROM | SET)\b | ;", _FLAGS)
_LOCKING = re.compile(
    r"\bFOR\s+(UPDATE|SHARE|NO\s+KEY|KEY)\b | \bLOCK\s+IN\b | \bWITH\s*\(", _FLAGS
)
_FROM_TABLE = re.compile(r"\bFROM\s+(?!dual\b)[\w.\[\]]++(?!\s*\()", _FLAGS)
_CALLS = re.compile(r"(\w+)\s*\(")
_HARMLESS = re.compile(
    r"""select|from|join|on|using|where|and|or|not|in|exists|any|all|as|by|when|then|else|having
    |union|values|over|filter|with|distinct|between|like|limit|offset|first|top|cast|coalesce|nullif
    |n?varchar|count|min|max|sum|avg|abs|mod|lower|upper|length|substr|concat|row_number|extract
    |now|\w+_timestamp|getdate|getutcdate|sysutcdatetime|gen_random_uuid|uuid|random|version
    |last_insert_id|scope_identity|current_\w+|database|pg_backend_pid|connection_id""",
    _FLAGS,
)
_NO_ROWS = re.compile(
    r"pg_(try_)?advisory_\w+|(get|release)_lock|hashtext\w*|nextval|set_config|(pg_)?sleep", _FLAGS
)


@lru_cache(maxsize=1024)
def effect_of(sql: str, family: str) -> Effect:
    text = _bare(sql)
    for effect, pattern in _PATTERNS.items():
        if re.fullmatch(pattern, text, _FLAGS):
            return effect
    if not _QUERY.match(text) or _WRITING.search(text):
        return "write"
    if family == "sqlite":
        return "read"
    calls = [name for name in _CALLS.findall(text) if not _HARMLESS.fullmatch(name)]
    # A query of no table that calls a function of its own is how a procedure is run.
    if not all(map(_NO_ROWS.fullmatch, calls)) and not _FROM_TABLE.search(text):
        return "write"
    return "lock" if calls or _LOCKING.search(text) else "read"


@lru_cache(maxsize=1024)
def verb_of(sql: str) -> str:
    return next(iter(_bare(sql).split(maxsplit=1)), "").upper()


def _bare(sql: str) -> str:
    """Without comments, and with a plain word for whatever is in quotes."""
    return _NOISE.sub(lambda found: "quoted" if found[1] else " ", sql).strip("; \t\r\n")
