"""Says what a statement does. In doubt, it is a write."""

import re
from dataclasses import dataclass
from functools import lru_cache
from typing import Literal

from storeproof.observe.reach import Reach, reach_of
from storeproof.observe.sql_text import mask

Effect = Literal["private", "read", "lock", "write", "commit", "rollback"]
"""What other transactions can notice. `lock` changes no row, but may hold something."""
MAX_CACHED_LENGTH = 20_000

_FLAGS = re.IGNORECASE | re.VERBOSE | re.DOTALL
_EFFECTS: dict[Effect, str] = {
    "commit": r"(COMMIT|END)(\s+(WORK|TRAN|TRANSACTION))?",
    "rollback": r"(ROLLBACK|ABORT)(\s+(WORK|TRAN|TRANSACTION))?",
    "private": r"""BEGIN(\s+DEFERRED)?(\s+(WORK|TRAN|TRANSACTION))?
        | (BEGIN|START\s+TRANSACTION)(\s+(ISOLATION|READ|DEFERRABLE)[\w\s,]*)?
        | (SAVEPOINT|SAVE\s+TRANSACTION)\s+\w+
        | SET\s+(SESSION\s+)?TRANSACTION\s[\w\s,]+ | SET\s+LOCAL\s[^;(]+
        | PRAGMA\s+(busy_timeout|foreign_keys|synchronous|cache_size|temp_store)\b[^;]* |""",
    "lock": r"""(BEGIN\s+(IMMEDIATE|EXCLUSIVE|TRANSACTION)|START\s+TRANSACTION)[\w\s,]*
        | (LOCK|UNLOCK|SET|PRAGMA|SHOW|DESCRIBE|RELEASE|ROLLBACK|USE|LISTEN|UNLISTEN|DEALLOCATE
            |ATTACH|DETACH|EXEC\s+sp_getapplock)\s[^;]+
        | CREATE\s[\w\s]+\sIF\s+NOT\s+EXISTS\s[^;]+""",
}
_BEGINS = re.compile(
    r"(BEGIN(?=\s*$|\s+(DEF|IMM|EXCL|ISOL|READ|WORK|TRAN))|START\s+TRANSACTION)", _FLAGS
)
_CONTROL = re.compile(
    r"""(BEGIN|COMMIT|END|ROLLBACK|ABORT|START\s+TRANSACTION|SAVEPOINT|SAVE\s+TRAN|RELEASE)[\w\s,]*
    | (SET|USE|DEALLOCATE)\s[^;]* | PRAGMA\s+\w+\s*=[^;]* |""",
    _FLAGS,
)
# What no server's own session reset undoes, or what would confuse the driver after one.
_OUTLASTS_RESET = re.compile(
    r"""set_config | (?:^|;)\s*(?: (?:LISTEN|LOAD|PREPARE|DEALLOCATE|DISCARD|SET\s+ROLE)\s
        | (?:RE)?SET\s+(?:SESSION\s+|LOCAL\s+)?"?\w+"?\. )""",
    _FLAGS,
)
_QUOTED_SAVEPOINT = re.compile(r'((?:RELEASE |ROLLBACK TO )?SAVEPOINT )(["`])\w+\2')
_QUERY = re.compile(r"\(*\s*(SELECT|WITH)\b", _FLAGS)
_WRITING = re.compile(r"\b(INTO | DELETE\s+FROM | SET)\b | ;", _FLAGS)
_LOCKING = re.compile(
    r"\bFOR\s+(UPDATE|SHARE|NO\s+KEY|KEY)\b | \bLOCK\s+IN\b | \bWITH\s*\(", _FLAGS
)
_SESSION_LOCK = re.compile(r"\b(pg_(try_)?advisory_lock(_shared)?|get_lock)\s*\(", _FLAGS)
_NEXT_VALUE = re.compile(r"NEXT\s+VALUE|\.\s*nextval", _FLAGS)
_FROM_TABLE = re.compile(r"\bFROM\s+(?!dual\b)[\w.]++(?!\s*\()", _FLAGS)
_CALLS = re.compile(r"(\w++)\s*\(")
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


@dataclass(frozen=True, slots=True)
class Statement:
    verb: str
    """Its first word, in capitals."""
    effect: Effect
    may_write: bool
    """False only if the database cannot differ afterwards, even in a sequence."""
    begins_transaction: bool
    is_control: bool
    """It only steers a transaction or a session, so it is no evidence."""
    uses_tables: bool
    """Unlike `SELECT 1`."""
    takes_session_lock: bool
    outlasts_session_reset: bool
    reach: Reach | None
    """What it names beyond its connection's database."""
    text: str
    """Without comments, and with a plain word for whatever was in quotes."""

    @property
    def is_ddl(self) -> bool:
        return self.verb in ("CREATE", "ALTER", "DROP", "TRUNCATE", "RENAME")

    @property
    def calls_functions(self) -> bool:
        """Whether it calls one that is known to take a lock or to use a sequence."""
        names = _CALLS.findall(self.text)
        return any(map(_NO_ROWS.fullmatch, names)) or bool(_NEXT_VALUE.search(self.text))


def classify(sql: str, family: str) -> Statement:
    # Django gives each savepoint a new name, which would never be found in the cache.
    if savepoint := _QUOTED_SAVEPOINT.fullmatch(sql):
        sql = f"{savepoint[1]}{savepoint[2]}name{savepoint[2]}"
    return (_cached if len(sql) <= MAX_CACHED_LENGTH else _classify)(sql, family)


def _classify(sql: str, family: str) -> Statement:
    masked = mask(sql, family)
    text = masked.text
    effect, is_control = _effect(text, family), bool(_CONTROL.fullmatch(text))
    verb = next(iter(text.split(maxsplit=1)), "").upper()
    return Statement(
        verb=verb,
        effect=effect,
        may_write=effect in ("lock", "write") or bool(_NEXT_VALUE.search(text)),
        begins_transaction=bool(_BEGINS.match(text)),
        is_control=is_control,
        uses_tables=not is_control
        and (effect == "write" or verb == "CREATE" or bool(_FROM_TABLE.search(text))),
        takes_session_lock=bool(_SESSION_LOCK.search(text)),
        outlasts_session_reset=bool(_OUTLASTS_RESET.search(sql)),
        reach=reach_of(masked, family),
        text=text,
    )


_cached = lru_cache(maxsize=2048)(_classify)


def _effect(text: str, family: str) -> Effect:
    for effect, pattern in _EFFECTS.items():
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
