"""Says what a statement does. In doubt, it is a write."""

from dataclasses import dataclass
from functools import lru_cache
from typing import Literal

from storeproof.observe.sql import functions
from storeproof.observe.sql.reach import Reach, reach_of
from storeproof.observe.sql.tokens import Token, at, dotted_name, scan, statements, without_nocount

Effect = Literal["private", "read", "lock", "write", "commit", "rollback"]
"""What other transactions can notice. `lock` changes no row itself, but may hold something."""
MAX_CACHED_LENGTH = 20_000

_TRANSACTION = ("WORK", "TRAN", "TRANSACTION")
_MODES = ("ISOLATION", "READ", "DEFERRABLE")
_TAKES_WRITE_LOCK = ("IMMEDIATE", "EXCLUSIVE")
_PRIVATE_PRAGMAS = ("BUSY_TIMEOUT", "FOREIGN_KEYS", "SYNCHRONOUS", "CACHE_SIZE", "TEMP_STORE")
_CONTROL = {
    *("COMMIT", "END", "ROLLBACK", "ABORT", "SAVEPOINT", "SAVE", "RELEASE"),
    *("SET", "USE", "DEALLOCATE"),
}
_CHANGES_NO_ROW = {
    *("LOCK", "UNLOCK", "SET", "PRAGMA", "SHOW", "DESCRIBE", "RELEASE", "ROLLBACK", "USE"),
    *("LISTEN", "UNLISTEN", "DEALLOCATE", "ATTACH", "DETACH"),
}
_WRITES = {"INSERT", "UPDATE", "DELETE", "MERGE", "REPLACE", "INTO"}
_STARTS_TSQL = {*_WRITES, "CREATE", "ALTER", "DROP", "TRUNCATE", "RESTORE", "EXEC", "EXECUTE"}
_OUTLASTS_RESET = ("LISTEN", "LOAD", "PREPARE", "DEALLOCATE", "DISCARD")
_CATALOG_SCHEMAS = {"pg_catalog", "information_schema", "performance_schema", "sys", "mysql"}
_CATALOG_TABLES = ("pg_", "sqlite_master", "sqlite_schema", "sqlite_temp_")
_TAKES_FROM = ("EXTRACT", "SUBSTRING", "TRIM", "OVERLAY")


@dataclass(frozen=True, slots=True)
class Statement:
    verb: str
    """Its first word, in capitals."""
    effect: Effect
    may_write: bool
    """False only if the database cannot differ afterwards, even in a sequence."""
    is_several: bool
    """Whether the text holds more than one statement."""
    begins_transaction: bool
    is_control: bool
    """It only steers a transaction or a session, so it is no evidence."""
    uses_tables: bool
    """Unlike `SELECT 1`."""
    only_reads_catalog: bool
    """It is a query, and each of its tables is one in which the server describes itself."""
    calls_functions: bool
    """Whether it calls one that is known to take a lock or to use a sequence."""
    calls_unknown_function: bool
    """Whether it is a query that calls one that is not built in, and that may therefore write."""
    locks_in_no_order: bool
    """Whether it waits for the lock of each row that it finds, and asks for no order."""
    is_routine: bool
    """It works on rows, tables or indexes, and can change nothing else in the database."""
    takes_session_lock: bool
    outlasts_session_reset: bool
    """No server's own session reset undoes it, or it would confuse the driver after one."""
    words: frozenset[str]
    """Its keywords and bare names, in capitals."""
    reach: Reach | None
    """What it names beyond its connection's database."""

    @property
    def uses_own_tables(self) -> bool:
        """Whether it works on tables of the application, and so shows that a backend serves it."""
        return self.uses_tables and not self.only_reads_catalog

    @property
    def is_ddl(self) -> bool:
        return self.verb in ("CREATE", "ALTER", "DROP", "TRUNCATE", "RENAME")


def classify(sql: str, family: str) -> Statement:
    # Django gives each savepoint a new name, which would never be found in the cache.
    if sql.startswith(("SAVEPOINT ", "RELEASE SAVEPOINT ", "ROLLBACK TO SAVEPOINT ")):
        command, _, name = sql.partition("SAVEPOINT ")
        if name[1:-1].isidentifier() and name[0] == name[-1] in '"`':
            sql = f"{command}SAVEPOINT name"
    return (_cached if len(sql) <= MAX_CACHED_LENGTH else _classify)(sql, family)


def _classify(sql: str, family: str) -> Statement:
    everything = list(scan(sql, family))
    tokens = without_nocount(everything, family)
    words = frozenset([token.word for token in tokens])
    parts = list(statements(tokens)) if ";" in words else [tokens]
    first = parts[0] if parts else []
    verb = next((token.word or token.text for token in first if token.word != "("), "")
    # T-SQL needs no semicolon between two statements.
    hides_more = family == "mssql" and verb not in _STARTS_TSQL and _writes(first, _STARTS_TSQL)
    is_several = len(parts) > 1 or (hides_more and verb != "WITH")
    is_query = verb in ("SELECT", "WITH") and not is_several
    calls = _calls(tokens) if "(" in words else set()
    unknown = is_query and family != "sqlite" and bool(calls - functions.NO_ROWS)
    tables = _tables_read(tokens) if "FROM" in words else []
    begins = _begins_transaction(first)
    if is_query:
        effect = _effect_of_query(first, words, family, bool(calls), unknown and not tables)
    else:
        effect = "write" if is_several else _effect_of_command(first, begins)
    is_control = not is_several and (
        not verb or begins or verb in _CONTROL or (verb == "PRAGMA" and "=" in words)
    )
    uses_sequence = _uses_sequence(tokens, words, sql)
    return Statement(
        verb=verb,
        effect=effect,
        may_write=effect in ("lock", "write") or uses_sequence,
        is_several=is_several,
        begins_transaction=begins,
        is_control=is_control,
        uses_tables=not is_control and (effect == "write" or verb == "CREATE" or bool(tables)),
        only_reads_catalog=(
            is_query and effect != "write" and bool(tables) and all(map(_is_catalog, tables))
        ),
        calls_functions=uses_sequence or not calls.isdisjoint(functions.NO_ROWS),
        calls_unknown_function=unknown,
        locks_in_no_order=words.isdisjoint(("ORDER", "SKIP", "NOWAIT"))
        and (verb in ("UPDATE", "DELETE") or (effect == "lock" and _locks_rows(first))),
        is_routine=is_control or (not is_several and not unknown and _is_routine(first, sql)),
        takes_session_lock=not calls.isdisjoint(functions.SESSION_LOCKS),
        # Also in a string, which may be the body of a block.
        outlasts_session_reset="set_config" in sql.lower() or any(map(_outlasts_reset, parts)),
        words=words,
        reach=reach_of(everything, family),
    )


_cached = lru_cache(maxsize=2048)(_classify)


def _begins_transaction(tokens: list[Token]) -> bool:
    """Says whether it begins a transaction.

    A BEGIN that anything else follows opens a block of PL/SQL or T-SQL.
    """
    verb, second = at(tokens, 0).word, at(tokens, 1)
    if verb == "BEGIN":
        return not second.text or second.word in (
            *("DEFERRED", *_TAKES_WRITE_LOCK, *_MODES, *_TRANSACTION),
        )
    return (verb, second.word) == ("START", "TRANSACTION")


def _effect_of_command(tokens: list[Token], begins: bool) -> Effect:
    verb, second, third = (at(tokens, index).word for index in range(3))
    is_bare = len(tokens) == 1 + (second in _TRANSACTION)
    if is_bare and verb in ("COMMIT", "END"):
        return "commit"
    if is_bare and verb in ("ROLLBACK", "ABORT"):
        return "rollback"
    if begins:
        options = [t.word for t in tokens[1:] if t.word not in ("DEFERRED", *_TRANSACTION)]
        return "private" if not options or options[0] in _MODES else "lock"
    if (
        not tokens
        or verb in ("SAVEPOINT", "SAVE")
        or (verb == "SET" and "TRANSACTION" in (second, third))
        or ((verb, second) == ("SET", "LOCAL") and all(token.word != "(" for token in tokens))
        or (verb == "PRAGMA" and second in _PRIVATE_PRAGMAS)
    ):
        return "private"
    opening = [token.word for token in tokens[:8]]
    is_conditional = verb == "CREATE" and "IF NOT EXISTS" in " ".join(opening)
    takes_lock = (verb, second) == ("EXEC", "SP_GETAPPLOCK")
    return "lock" if verb in _CHANGES_NO_ROW or is_conditional or takes_lock else "write"


def _effect_of_query(
    tokens: list[Token], words: frozenset[str], family: str, has_calls: bool, runs_procedure: bool
) -> Effect:
    """Says whether a query reads, locks or writes.

    A query of no table that calls a function of its own is how a procedure is run.
    """
    if runs_procedure or (not words.isdisjoint(_WRITES) and _writes(tokens, _WRITES)):
        return "write"
    if family == "sqlite":
        return "read"
    has_hint = "WITH" in words and _has_pair(tokens, "WITH", "(")
    return "lock" if has_calls or has_hint or _locks_rows(tokens) else "read"


def _writes(tokens: list[Token], verbs: set[str]) -> bool:
    """Says whether one of these verbs is used to write.

    `FOR UPDATE` writes nothing, and `REPLACE(` and `INSERT(` are functions of strings.
    """
    return any(
        token.word in verbs
        and at(tokens, index - 1).word != "AS"
        and not (token.word == "UPDATE" and at(tokens, index - 1).word in ("FOR", "KEY"))
        and not (token.word in ("REPLACE", "INSERT") and at(tokens, index + 1).word == "(")
        for index, token in enumerate(tokens)
    )


def _locks_rows(tokens: list[Token]) -> bool:
    return _has_pair(tokens, "FOR", "UPDATE", "SHARE", "NO", "KEY") or _has_pair(
        tokens, "LOCK", "IN"
    )


def _has_pair(tokens: list[Token], first: str, *seconds: str) -> bool:
    places = [index for index, token in enumerate(tokens) if token.word == first]
    return any(at(tokens, index + 1).word in seconds for index in places)


def _uses_sequence(tokens: list[Token], words: frozenset[str], sql: str) -> bool:
    if "NEXT" in words and _has_pair(tokens, "NEXT", "VALUE"):
        return True
    return "nextval" in sql.lower() and any(
        token.kind == "word" and not token.word and token.text.lower() == "nextval"
        for token in tokens
    )


def _calls(tokens: list[Token]) -> set[str]:
    """The functions that it calls, but for those that are known to have no effect."""
    found, opened = set[str](), list[str]()
    for index, token in enumerate(tokens):
        if token.word == "(":
            opened.append(_function_before(tokens, index))
        elif token.word == ")" and opened:
            name = opened.pop()
            # In `WITH totals (a, b) AS (...)`, the brackets list columns.
            is_cte = at(tokens, index + 1).word == "AS" and at(tokens, index + 2).word in (
                *("(", "MATERIALIZED", "NOT"),
            )
            if not is_cte:
                found.add(name)
    return (found | set(opened)) - {""}


def _function_before(tokens: list[Token], bracket: int) -> str:
    name, before = at(tokens, bracket - 1), at(tokens, bracket - 2).word
    # After these comes a type with its size, or an alias with its columns.
    if not name.is_name or before in ("AS", "::") or name.word in functions.SYNTAX:
        return ""
    called = name.unquoted.upper()
    if before == "." and (schema := at(tokens, bracket - 3).unquoted.upper()) != "PG_CATALOG":
        return f"{schema}.{called}"
    return "" if called in functions.PURE else called


def _tables_read(tokens: list[Token]) -> list[list[str]]:
    """The names after FROM and JOIN, each in its parts."""
    tables, functions_open = [], [""]
    for index, token in enumerate(tokens):
        word = token.word
        if word == "(":
            functions_open.append(at(tokens, index - 1).word)
        elif word == ")" and len(functions_open) > 1:
            functions_open.pop()
        elif word in ("FROM", "JOIN") and functions_open[-1] not in _TAKES_FROM:
            if at(tokens, index - 1).word != "DISTINCT":
                tables += _listed_tables(tokens, index + 1)
    return tables


def _listed_tables(tokens: list[Token], index: int) -> list[list[str]]:
    """Reads `a, b AS x, c y`. A function or a subquery ends the list."""
    tables = []
    while at(tokens, index).word in ("(", "ONLY"):
        index += 1
    while at(tokens, index).is_name and tokens[index].word not in functions.SYNTAX:
        parts, index = dotted_name(tokens, index)
        if at(tokens, index).word == "(" or parts == ["dual"]:
            break
        tables.append(parts)
        index += at(tokens, index).word == "AS"
        index += at(tokens, index).is_name and at(tokens, index + 1).word == ","
        if at(tokens, index).word != ",":
            break
        index += 1
    return tables


def _is_routine(tokens: list[Token], sql: str) -> bool:
    verb, what = at(tokens, 0).word, at(tokens, 1).word
    is_definition = verb in ("CREATE", "ALTER", "DROP") and what in ("TABLE", "INDEX", "UNIQUE")
    is_write = is_definition or verb in (*_WRITES, "WITH", "TRUNCATE")
    return verb in ("SELECT", "(", "SHOW") or (is_write and "pg_" not in sql.lower())


def _is_catalog(table: list[str]) -> bool:
    return table[-2] in _CATALOG_SCHEMAS if table[1:] else table[0].startswith(_CATALOG_TABLES)


def _outlasts_reset(tokens: list[Token]) -> bool:
    verb, second = at(tokens, 0).word, at(tokens, 1).word
    if verb not in ("SET", "RESET"):
        return verb in _OUTLASTS_RESET
    name = 1 + (second in ("SESSION", "LOCAL"))
    is_custom = at(tokens, name + 1).word == "." or "." in at(tokens, name).text
    return is_custom or (verb, second) == ("SET", "ROLE")


@lru_cache(2048)
def names_in(sql: str, family: str) -> tuple[frozenset[str], frozenset[str]]:
    """Gives, in lower case, every word or quoted name, and those that seem to be its tables."""
    tokens = list(scan(sql, family))
    tables = _tables_read(tokens)
    for index, token in enumerate(tokens):
        is_write = token.word == "UPDATE" and at(tokens, index - 1).word not in ("FOR", "DO", "KEY")
        if (is_write or token.word == "INTO") and at(tokens, index + 1).is_name:
            tables.append(dotted_name(tokens, index + 1)[0])
    names = frozenset(token.unquoted.casefold() for token in tokens if token.is_name)
    return names, frozenset(table[-1] for table in tables)
