"""Finds what a statement names beyond its connection's database: other databases, roles, settings.

It reads names and not meanings. Whether a name is that of something on the server is for the guard.
A command counts only where the dialect lets one begin, and a string only where the server runs it.
"""

from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import Literal, NamedTuple

from storeproof.observe.sql.dynamic import sql_in_strings
from storeproof.observe.sql.tokens import Token, at, dotted_name, scan

Kind = Literal["database", "role", "tablespace", "setting"]
UNKNOWN = "?"
"""Stands for a name that is worked out on the server, or that means the login itself."""
MAX_DEPTH = 4
"""Of SQL in a string in SQL in a string."""
MAX_GRANTED = 20

_KINDS: dict[str, dict[str, Kind]] = {
    "mysql": {
        "DATABASE": "database",
        "SCHEMA": "database",
        "TABLESPACE": "tablespace",
        "USER": "role",
        "ROLE": "role",
    },
    # A user or a role belongs to one database there.
    "mssql": {"DATABASE": "database", "LOGIN": "role", "SERVER ROLE": "role"},
    "oracle": {
        "USER": "database",
        "ROLE": "role",
        "TABLESPACE": "tablespace",
        "DATABASE": "setting",
        "PLUGGABLE DATABASE": "setting",
    },
    "postgresql": {
        "DATABASE": "database",
        "TABLESPACE": "tablespace",
        "ROLE": "role",
        "GROUP": "role",
        "USER": "role",
        "OWNED BY": "role",
    },
}
_NOT_ON_THE_SERVER = ("USER MAPPING", "DATABASE LINK", "DATABASE SCOPED")
_CHANGES = ("CREATE OR REPLACE", "COMMENT ON", "ALTER", "DROP", "RENAME", "REASSIGN", "RESTORE")
_SETTINGS = {
    "postgresql": ("ALTER SYSTEM",),
    "oracle": ("ALTER SYSTEM", "ALTER PROFILE"),
    "mssql": ("ALTER SERVER CONFIGURATION", "SHUTDOWN"),
    "mysql": (
        *("ALTER INSTANCE", "RESET PERSIST", "SHUTDOWN"),
        *(f"{v} {w}" for v in ("INSTALL", "UNINSTALL") for w in ("PLUGIN", "COMPONENT", "SONAME")),
    ),
}
_TABLE_WRITES = (
    *("UPDATE", "INSERT INTO", "REPLACE INTO", "DELETE FROM", "TRUNCATE TABLE", "TRUNCATE"),
    *("DROP TABLE IF EXISTS", "DROP TABLE", "ALTER TABLE"),
)
_SHARED_CATALOGS = ("pg_authid", "pg_database", "pg_auth_members")
_COMMANDS = {
    *("CREATE", "ALTER", "DROP", "RENAME", "REASSIGN", "RESTORE", "COMMENT", "GRANT", "REVOKE"),
    *("DENY", "USE", "SET", "RESET", "SHUTDOWN", "INSTALL", "UNINSTALL", "EXEC", "EXECUTE"),
    *("UPDATE", "INSERT", "REPLACE", "DELETE", "TRUNCATE"),
}
_IN_A_BLOCK = ("BEGIN", "ATOMIC", "THEN", "ELSE", "LOOP", "DO", "REPEAT")
_MAY_BE_COLUMNS = ("USE", "SHUTDOWN")
_CATALOGS = {
    "mysql": {"information_schema", "performance_schema", "sys", "mysql"},
    "mssql": {"tempdb"},
    "oracle": {"sys"},
}
_BEFORE_TABLE = {"FROM", "JOIN", "INTO", "UPDATE", "TABLE", "TRUNCATE", "EXISTS", "CALL", "VIEW"}
_TAKES_FROM = ("EXTRACT", "SUBSTRING", "SUBSTR", "TRIM")
_LOGIN_ITSELF = {"CURRENT_USER", "SESSION_USER", "CURRENT_ROLE", "ALL", "PUBLIC", "USER"}


class ServerObject(NamedTuple):
    kind: Kind
    name: str


_SETTING = (ServerObject("setting", UNKNOWN),)


@dataclass
class Reach:
    databases: set[str] = field(default_factory=set)
    """Names that qualify a table, if the server has a database of that name."""
    switches: list[str] = field(default_factory=list)
    """The databases that it makes current, in order."""
    created: list[ServerObject] = field(default_factory=list)
    """What exists afterwards, and may not have before."""
    dropped: list[ServerObject] = field(default_factory=list)
    changes: list[tuple[ServerObject, ...]] = field(default_factory=list)
    """Each is harmless if any of its objects is the run's own, as a new role given to an old."""


def reach_of(tokens: list[Token], family: str) -> Reach | None:
    if family not in _KINDS:
        return None
    reach = Reach()
    _read_text(tokens, family, reach, MAX_DEPTH)
    return reach if reach != Reach() else None


def _read_text(tokens: list[Token], family: str, reach: Reach, depth: int) -> None:
    if family != "postgresql":
        reach.databases |= _qualifiers(tokens, family)
    for command in _commands(tokens, family):
        _Command(command, family, reach).read()
    for sql in sql_in_strings(tokens, family) if depth else ():
        _read_text(list(scan(sql, family)), family, reach, depth - 1)


def _commands(tokens: list[Token], family: str) -> Iterator[list[Token]]:
    """Yields each command that may concern the server, up to a semicolon or the next command."""
    start = None
    for index in [
        i for i, token in enumerate(tokens) if token.word in _COMMANDS or token.word == ";"
    ]:
        is_end = tokens[index].word == ";"
        if is_end or _begins_command(tokens, index, family):
            if start is not None:
                yield tokens[start:index]
            start = None if is_end else index
    if start is not None:
        yield tokens[start:]
    if family == "mssql" and at(tokens, 0).is_name and tokens[0].word not in _COMMANDS:
        yield [tokens[0]._replace(word="EXEC"), *tokens]  # A batch's first call needs no EXEC.


def _begins_command(tokens: list[Token], index: int, family: str) -> bool:
    word, before = tokens[index].word, at(tokens, index - 1).word
    if not index or before == ";":
        return True
    if family == "mssql":
        # Its commands are reserved words, and need no semicolon before them.
        is_right = before in ("GRANT", "REVOKE", "DENY", ",", "WITH", "OR")
        # As in `ALTER TABLE t DROP login`, where no name follows.
        drops_constraint = word == "DROP" and at(tokens, index + 2).text in ("", ";", ",")
        return not is_right and not (drops_constraint and at(tokens, index + 1).word == "LOGIN")
    if before in _IN_A_BLOCK:
        return word not in _MAY_BE_COLUMNS or at(tokens, index + 1).word == ";"
    # The body of a routine, or the main statement after a WITH.
    return before == ")" and word in ("ALTER", "DROP", "UPDATE", "DELETE", "INSERT")


class _Command:
    """Reads one command from left to right, and adds what it finds to a `Reach`."""

    def __init__(self, tokens: list[Token], family: str, reach: Reach) -> None:
        self._tokens = tokens
        self._family = family
        self._reach = reach
        self._index = 0

    def read(self) -> None:
        family, changes = self._family, self._reach.changes
        if self._take(*_SETTINGS[family]):
            changes.append(_SETTING)
        elif self._take("ALTER SESSION SET CURRENT_SCHEMA =") or (
            family in ("mysql", "mssql") and self._take("USE")
        ):
            if self._next.word not in ("HINT", "PLAN") or family != "mssql":
                self._reach.switches.append(self._name())
        elif family == "mysql" and self._take("SET"):
            self._read_set()
        elif self._take("GRANT", "REVOKE", "DENY"):
            self._read_grant()
        elif self._take(*_TABLE_WRITES):
            if self._next.is_name and self._is_shared_table(self._dotted()):
                changes.append(_SETTING)
        elif self._take("EXEC", "EXECUTE"):
            self._read_procedure()
        elif verb := self._take(*_CHANGES, "CREATE"):
            self._read_definition(verb)

    @property
    def _next(self) -> Token:
        return at(self._tokens, self._index)

    def _take(self, *phrases: str) -> str:
        """Moves past the first of these that comes next, and gives it."""
        for phrase in phrases:
            words = phrase.split()
            if [t.word for t in self._tokens[self._index : self._index + len(words)]] == words:
                self._index += len(words)
                return phrase
        return ""

    def _skip_to(self, *phrases: str) -> str:
        """Moves past the first of these, wherever it is. Stays in place if there is none."""
        began, firsts = self._index, {phrase.split()[0] for phrase in phrases}
        for index in range(began, len(self._tokens)):
            self._index = index
            if self._next.word in firsts and (phrase := self._take(*phrases)):
                return phrase
        self._index = began
        return ""

    def _dotted(self) -> list[str]:
        parts, self._index = dotted_name(self._tokens, self._index)
        return parts

    def _name(self) -> str:
        """Reads the next name. Of MySQL's `user@host`, it gives only the user."""
        token = self._next
        self._index += 1
        after = self._next
        # As in `test_%s`, whose end the driver or `format` fills in.
        is_partial = after.start == token.end and after.text.startswith(("%", "$"))
        while self._next.text.startswith("@") or self._next.word == ".":
            self._index += 1 + (self._next.word in ("@", "."))
        is_known = token.is_name or token.kind == "string"
        is_template = token.kind != "word" and "%s" in token.text
        if not is_known or is_partial or is_template or token.word in _LOGIN_ITSELF:
            return UNKNOWN
        return token.unquoted

    def _objects(self, kind: Kind, *between: str) -> list[ServerObject]:
        """Reads a list of names. After one of `between`, more of an item may precede its comma."""
        names = [self._name()]
        while self._take(",") or (self._take("IDENTIFIED", *between) and self._skip_to(",")):
            names.append(self._name())
        return [ServerObject(kind, name.casefold()) for name in names]

    def _is_shared_table(self, table: list[str]) -> bool:
        if self._family == "mysql":
            return table[:-1] == ["mysql"]
        return self._family == "postgresql" and table[-1] in _SHARED_CATALOGS

    def _read_set(self) -> None:
        if self._take("PASSWORD FOR", "PASSWORD =", "PASSWORD TO RANDOM", "DEFAULT ROLE"):
            has_user = self._tokens[self._index - 1].word == "FOR" or self._skip_to("FOR", "TO")
            roles = self._objects("role") if has_user else [ServerObject("role", UNKNOWN)]
            self._reach.changes += [(role,) for role in roles]
            return
        while True:
            # `@@global` is the symbol `@` and then a variable.
            scope = self._next.text.upper()[1:] if self._take("@") else self._next.word
            is_scope = at(self._tokens, self._index + 1).word not in ("=", ":")
            if is_scope and scope in ("GLOBAL", "PERSIST", "PERSIST_ONLY"):
                self._reach.changes.append(_SETTING)
            if not self._skip_to(","):
                return

    def _read_grant(self) -> None:
        self._skip_to("OPTION FOR")
        given, on = self._objects("role"), None
        self._index = 1
        if self._skip_to("ON"):
            names_one = self._family == "mysql" and at(self._tokens, self._index + 1).word == "."
            if not (names_one or self._take("DATABASE ::", "DATABASE")):
                return
            on = self._objects("database")
        elif self._family == "mssql":
            return
        grantees = self._objects("role") if self._skip_to("TO", "FROM") else []
        for grantee in grantees:
            if on is not None:
                self._reach.changes += [(database, grantee) for database in _at_most_few(on)]
            elif self._family == "postgresql":
                self._reach.changes += [(grantee, role) for role in _at_most_few(given)]
            else:
                self._reach.changes.append((grantee,))

    def _read_procedure(self) -> None:
        if self._family == "mssql" and self._next.is_name:
            procedure = self._dotted()[-1]
            if procedure == "sp_configure" and self._skip_to(","):
                self._reach.changes.append(_SETTING)
            elif procedure in ("sp_renamedb", "sp_detach_db"):
                if at(self._tokens, self._index + 1).word == "=":
                    self._index += 2
                self._take("N")
                self._reach.changes.append((ServerObject("database", self._name().casefold()),))

    def _read_definition(self, verb: str) -> None:
        kinds, reach = _KINDS[self._family], self._reach
        if self._take(*_NOT_ON_THE_SERVER) or not (what := self._take(*kinds)):
            return
        kind = kinds[what]
        self._take("IF EXISTS", "IF NOT EXISTS")
        # With no name, these are about the connection's own database.
        if kind == "database" and self._take(
            "CURRENT", "DEFAULT", "CHARACTER", "CHARSET", "COLLATE"
        ):
            return
        new_name = ["TO"] if verb == "RENAME" else []
        objects = self._objects(kind, *new_name) if kind != "setting" else list(_SETTING)
        if verb in ("CREATE", "CREATE OR REPLACE", "RESTORE"):
            reach.created += objects
        if verb == "DROP" and what != "OWNED BY":
            reach.dropped += objects
        if self._take("RENAME TO", "MODIFY NAME ="):
            reach.dropped += objects
            reach.created += self._objects(kind)[:1]
        if verb != "CREATE" or kind == "setting":
            within = self._objects("database")[:1] if self._take("IN DATABASE") else []
            reach.changes += [(one, *within) for one in objects]


def _at_most_few(objects: list[ServerObject]) -> list[ServerObject]:
    """Takes a long list for one unknown name, since each item is paired with every grantee."""
    return objects if len(objects) <= MAX_GRANTED else [objects[0]._replace(name=UNKNOWN)]


def _qualifiers(tokens: list[Token], family: str) -> set[str]:
    """The first parts of the names that are long enough to begin with a database.

    In `users.id` or T-SQL's `shop.orders.id`, all but the last part may instead be a table of the
    statement, or an alias. That is ruled out only where a table is due, as after FROM.
    """
    size = 3 if family == "mssql" else 2
    sure, possible, tables = set[str](), set[tuple[str, ...]](), set[tuple[str, ...]]()
    index, functions_open = 0, [""]
    while index < len(tokens):
        token, began = tokens[index], index
        if not token.is_name:
            if token.word == "(":
                functions_open.append(at(tokens, index - 1).word)
            elif token.word == ")" and len(functions_open) > 1:
                functions_open.pop()
            index += 1
            continue
        parts, index = dotted_name(tokens, index)
        if len(parts) < size:
            tables.add(tuple(parts))
        elif not _is_system_name(parts, family):
            is_table = (
                at(tokens, began - 1).word in _BEFORE_TABLE
                and at(tokens, began - 2).word not in ("DISTINCT", "KEY", "FOR")
                and functions_open[-1] not in _TAKES_FROM
            )
            if is_table:
                tables.add(tuple(parts[1:]))
            if is_table or len(parts) > size or "" in parts:
                sure.add(parts[0])
            else:
                possible.add(tuple(parts[:-1]))
    return sure | {prefix[0] for prefix in possible - tables}


def _is_system_name(parts: list[str], family: str) -> bool:
    if family == "mssql" and parts[0] == "master":
        is_view = parts[1] in ("sys", "information_schema")
        return is_view or parts[2].startswith(("sp_", "spt_", "sysdatabases", "sysprocesses"))
    return parts[0] in _CATALOGS[family] or (family == "oracle" and parts[-1] == "nextval")
