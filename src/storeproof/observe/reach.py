"""Finds what a statement names beyond its connection's database: other databases, roles, settings.

It reads names and not meanings. Whether a name is that of something on the server is for the guard.
"""

import re
from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import Literal, NamedTuple

from storeproof.observe.sql_text import Masked, mask

Kind = Literal["database", "role", "tablespace", "setting"]
UNKNOWN = "?"
"""Stands for a name that is worked out on the server, or that means the login itself."""

_FLAGS = re.IGNORECASE | re.VERBOSE | re.DOTALL
_CATALOGS = {"information_schema", "performance_schema", "sys", "mysql", "master", "tempdb"}
_RUNS_STRINGS = re.compile(
    r"(^|;)\s*(DO|EXEC|EXECUTE|PREPARE|DECLARE|BEGIN|IF|CREATE\s[\w\s]*(FUNCTION|PROCEDURE))\b",
    _FLAGS,
)
_STATEMENT_START = re.compile(
    r"; | \b(?:BEGIN|THEN|ELSE|LOOP)\b | \)\s*(?=(?:ALTER|DROP)\s)", _FLAGS
)
_QUALIFIED = re.compile(
    r"""(?P<before>\b(?:FROM|JOIN|INTO|UPDATE|TABLE|TRUNCATE|EXISTS|CALL|VIEW)\s+)?
    (?<![\w$.@])(?P<first>[\w$]++) (?P<rest>(?:\s*\.\s*[\w$*]*+)*+)""",
    _FLAGS,
)
# Here a column follows a word that a table usually does.
_BEFORE_COLUMN = re.compile(
    r"\b(DISTINCT|KEY|FOR|(EXTRACT|SUBSTRING|SUBSTR|TRIM)\s*\([^()]*)\s*$", _FLAGS
)
_SWITCH = re.compile(r"(?:USE|ALTER\s+SESSION\s+SET\s+CURRENT_SCHEMA\s*=)\s*([\w$]+)$", _FLAGS)
_MAY_BE_SERVER_WIDE = re.compile(
    r"""\b(ALTER|DROP|CREATE|RENAME|COMMENT|GRANT|REVOKE|REASSIGN|GLOBAL|PERSIST\w*|PASSWORD|DEFAULT
    |SHUTDOWN|(UN)?INSTALL|USE|sp_configure|mysql|pg_authid|pg_database|pg_auth_members)\b""",
    _FLAGS,
)
_SETTING = re.compile(
    r"""ALTER\s+(SYSTEM|INSTANCE|SERVER\s+CONFIGURATION|PROFILE)\b | SHUTDOWN\b | (UN)?INSTALL\s
    | (EXEC\w*\s+)?([\w\s.]*\.\s*)?sp_configure\s+\w+\s*, | RESET\s+PERSIST\b
    | SET\s(.*,)?\s*(@@)?(GLOBAL|PERSIST|PERSIST_ONLY)[\s.]
    | (UPDATE|(INSERT|REPLACE)\s+INTO|DELETE\s+FROM|TRUNCATE(\s+TABLE)?|(DROP|ALTER)\s+TABLE)\s+
        (mysql\s*\.|(pg_catalog\s*\.\s*)?pg_(authid|database|auth_members)\b)""",
    _FLAGS,
)
_KINDS: dict[str, dict[Kind, str]] = {
    "mysql": {"database": "DATABASE|SCHEMA", "role": "USER|ROLE", "tablespace": "TABLESPACE"},
    # A user or a role belongs to one database there.
    "mssql": {"database": "DATABASE", "role": r"LOGIN|SERVER\s+ROLE"},
    "oracle": {"database": "USER", "role": "ROLE", "tablespace": "TABLESPACE"},
    "postgresql": {
        "database": "DATABASE",
        "role": r"ROLE|GROUP|USER(?!\s+MAPPING)|OWNED\s+BY",
        "tablespace": "TABLESPACE",
    },
}
_CHANGE = r"ALTER|DROP|RENAME|REASSIGN|COMMENT\s+ON|CREATE\s+OR\s+REPLACE"
_PASSWORD = re.compile(r"SET\s+(?:PASSWORD|DEFAULT\s+ROLE)\b(?:.*?\b(?:FOR|TO)\b(.*))?", _FLAGS)
_GRANT = re.compile(r"(?:GRANT|REVOKE)\s(.*?)(?:\bON\b(.*?))?\b(?:TO|FROM)\b(.*)", _FLAGS)
_IN_DATABASE = re.compile(r"\bIN\s+DATABASE\b(.*)", _FLAGS)
_LOGIN_ITSELF = {"current_user", "session_user", "current_role", "all", "public", "user"}


class ServerObject(NamedTuple):
    kind: Kind
    name: str


@dataclass
class Reach:
    databases: set[str] = field(default_factory=set)
    """Names that qualify a table, if the server has a database of that name."""
    switches: list[str] = field(default_factory=list)
    """The databases that it makes current, in order."""
    created: list[ServerObject] = field(default_factory=list)
    changes: list[tuple[ServerObject, ...]] = field(default_factory=list)
    """Each is harmless if any of its objects is the run's own, as a new role given to an old."""


def reach_of(masked: Masked, family: str) -> Reach | None:
    if family not in _KINDS:
        return None
    reach = Reach()
    for sql in _with_inner_sql(masked, family):
        if family != "postgresql" and "." in sql.text:
            reach.databases.update(_qualifiers(sql, parts=3 if family == "mssql" else 2))
        if _MAY_BE_SERVER_WIDE.search(sql.text):
            for statement in _STATEMENT_START.split(sql.text):
                _read(statement.strip(), sql, family, reach)
    if any("current_database" in sql.text.lower() for sql in _with_inner_sql(masked, family)):
        # EXECUTE format('ALTER DATABASE %I ...', current_database())
        reach.changes = [c for c in reach.changes if ServerObject("database", UNKNOWN) not in c]
    return reach if reach != Reach() else None


def _with_inner_sql(masked: Masked, family: str, depth: int = 3) -> Iterator[Masked]:
    """The strings of a block or a routine may be SQL themselves."""
    yield masked
    if depth and masked.quoted and _RUNS_STRINGS.search(masked.text):
        for string in masked.strings():
            yield from _with_inner_sql(mask(string, family), family, depth - 1)


def _qualifiers(sql: Masked, parts: int) -> set[str]:
    """A name that also stands alone is a table's or an alias, unless a table is due there."""
    sure, possible, alone = set[str](), set[str](), set[str]()
    for found in _QUALIFIED.finditer(sql.text):
        name, count = sql.unmask(found["first"]).casefold(), found["rest"].count(".") + 1
        before = sql.text[max(0, found.start() - 60) : found.start()]
        if count == 1:
            alone.add(name)
        elif count >= parts:
            is_table = found["before"] and not _BEFORE_COLUMN.search(before)
            (sure if is_table or count > parts else possible).add(name)
            if is_table:
                alone.add(sql.unmask(found["rest"].rpartition(".")[2].strip()).casefold())
    return (sure | (possible - alone)) - _CATALOGS


def _read(statement: str, sql: Masked, family: str, reach: Reach) -> None:
    def objects(kind: Kind, text: str | None) -> list[ServerObject]:
        return [ServerObject(kind, name) for name in _names(text or "", sql)]

    if found := _SWITCH.match(statement):
        reach.switches.append(sql.unmask(found[1]))
    elif found := _SETTING.match(statement):
        reach.changes.append((ServerObject("setting", UNKNOWN),))
    elif found := _PASSWORD.match(statement):
        reach.changes += [(role,) for role in objects("role", found[1])]
    elif found := _GRANT.match(statement):
        granted, on, grantees = found[1], found[2], objects("role", found[3])
        if on is None and family != "mssql":
            given = objects("role", re.sub(r"(?i).*\bOPTION\s+FOR\b", "", granted))
            is_roles = family == "postgresql"
            reach.changes += [(g, r) if is_roles else (g,) for g in grantees for r in given]
        elif on and (whole := re.match(r"(?is)\s*DATABASE\b(.*)", on)):
            reach.changes += [(d, g) for d in objects("database", whole[1]) for g in grantees]
        elif on and family == "mysql" and "." in on:
            reach.changes += [(d, g) for d in objects("database", on) for g in grantees]
    for kind, words in _KINDS[family].items():
        pattern = rf"(?:({_CHANGE})|CREATE)\s+(?:{words})\b\s*(IF\s+(?:NOT\s+)?EXISTS\b)?(.*)"
        if found := re.match(pattern, statement, _FLAGS):
            scope = _IN_DATABASE.search(statement)
            within = objects("database", scope[1]) if scope else []
            if found[1]:
                reach.changes += [(one, *within) for one in objects(kind, found[3])]
            elif not found[2]:
                reach.created += objects(kind, found[3])


def _names(text: str, sql: Masked) -> Iterator[str]:
    """The list with which the text begins. Of MySQL's `user@host`, only the user."""
    for item in text.split(","):
        found = re.match(r"\s*([\w$]+)\s*(?:@\s*[\w$%.]+)?(?:\s+TO\s.*)?", item, _FLAGS)
        if not found or found[1].casefold() in _LOGIN_ITSELF:
            yield UNKNOWN
        else:
            yield sql.unmask(found[1]).casefold()
        if not found or (item[found.end() :].strip() and "IDENTIFIED" not in item.upper()):
            return
