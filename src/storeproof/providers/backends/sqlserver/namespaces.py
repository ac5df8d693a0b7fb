"""SQL Server: a database, or in place. The mark is the text of a procedure."""

import re
from collections.abc import Iterator
from contextlib import contextmanager, suppress

from sqlalchemy import URL

from storeproof.concurrency.threads import poll_while
from storeproof.problems import StoreproofError, abbreviate
from storeproof.providers.api.base import PREFIX, Settings
from storeproof.providers.backends.sqlserver.editions import edition, refuse_if_billed
from storeproof.providers.backends.sqlserver.errors import has_number
from storeproof.providers.sql.admin import AdminConnection, quoted
from storeproof.providers.sql.strategy import (
    MARK,
    MARK_OBJECT,
    DisposableStrategy,
    NamespaceStrategy,
    retry_while_busy,
)

PROGRAM = "storeproof-holder"
IS_NOT_OURS = f"ISNULL(program_name, '') NOT LIKE '%{PROGRAM}'"
"""Holds for a session that is not Storeproof's own. mssql-python puts its name before ours."""
LEAVING_SECONDS = 2
"""How long our own connection that read the mark may take to leave a database."""
SYSTEM_DATABASES = ("master", "model", "msdb", "tempdb")
_OPTIONS = {
    "READ_COMMITTED_SNAPSHOT": "IIF(is_read_committed_snapshot_on = 1, 'ON', 'OFF')",
    "ALLOW_SNAPSHOT_ISOLATION": "IIF(snapshot_isolation_state = 1, 'ON', 'OFF')",
    "COMPATIBILITY_LEVEL": "CONCAT('= ', compatibility_level)",
}


def options_of(admin: AdminConnection, database: str | None) -> dict[str, str]:
    """The settings that change what a store sees, as ALTER DATABASE takes them."""
    sql = f"SELECT {', '.join(_OPTIONS.values())} FROM sys.databases WHERE name = ?"
    return dict(zip(_OPTIONS, admin.run(sql, database)[0], strict=True))


def wanted_options(admin: AdminConnection, base: URL, settings: Settings) -> dict[str, str]:
    """Gives the options for a new database, which are those of the named one.

    A system database's say nothing of an application's, so fixed ones replace them.
    """
    is_system = str(base.database).lower() in SYSTEM_DATABASES
    wanted = {"READ_COMMITTED_SNAPSHOT": "ON"} if is_system else options_of(admin, base.database)
    if settings.read_committed_snapshot is not None:
        wanted["READ_COMMITTED_SNAPSHOT"] = "ON" if settings.read_committed_snapshot else "OFF"
    return wanted


def name(text: str) -> str:
    return quoted(text, "[", "]")


def take_lock(session: AdminConnection, key: str, seconds: int) -> bool:
    result = session.value(
        "DECLARE @result INT; EXEC @result = sp_getapplock"
        f" '{key}', 'Exclusive', 'Session', {seconds * 1000}; SELECT @result"
    )
    return bool(result >= 0)


@contextmanager
def _one_at_a_time(admin: AdminConnection) -> Iterator[None]:
    """Holds a lock for creating databases.

    CREATE DATABASE locks `model` on SQL Server, and collides with another on Babelfish.
    """
    key = "storeproof:databases"
    taken = take_lock(admin, key, seconds=100)
    try:
        yield
    finally:
        if taken:
            with suppress(admin.Error):
                admin.run(f"EXEC sp_releaseapplock '{key}', 'Session'")


def _mark(inside: AdminConnection, namespace: str) -> None:
    inside.run(f"CREATE PROCEDURE {MARK_OBJECT} AS SELECT '{MARK}{namespace}'")


def _marks(inside: AdminConnection) -> list[str]:
    texts = inside.column(
        "SELECT m.definition FROM sys.sql_modules m JOIN sys.objects o ON o.object_id = m.object_id"
        f" WHERE o.name = '{MARK_OBJECT}'"
    )
    return [mark for text in texts for mark in re.findall(rf"'{MARK}(\w+)'", text or "")]


def _other_sessions(
    admin: AdminConnection, database: str | None, own_login_only: bool = False
) -> list[int]:
    """Lists the database's other sessions.

    Without VIEW SERVER STATE a login sees none, and gets no error.
    """
    return admin.column(
        "SELECT session_id FROM sys.dm_exec_sessions"
        " WHERE database_id = DB_ID(?) AND session_id <> @@SPID AND is_user_process = 1"
        f" AND {IS_NOT_OURS}" + (" AND login_name = SUSER_NAME()" if own_login_only else ""),
        database,
    )


def _end(admin: AdminConnection, sessions: list[int]) -> None:
    for session in sessions:
        # It may have ended by itself. If it is not ours to end, the DROP's time-out says so.
        with suppress(admin.Error):
            admin.run(f"KILL {session:d}")


class OwnDatabase(NamespaceStrategy):
    ask_name = "SELECT DB_NAME()"

    def url(self, namespace: str) -> URL:
        return self.base.set(database=namespace)

    def make(self, admin: AdminConnection, namespace: str) -> None:
        """Creates the database with the given one's collation and options, which tests can see."""
        found = edition(admin)
        refuse_if_billed(found, self.settings)
        sql = "SELECT collation_name FROM sys.databases WHERE name = ?"
        collation = admin.value(sql, self.base.database)
        differs = collation != admin.value(sql, "master") and re.fullmatch(r"\w+", collation or "")
        create = f"CREATE DATABASE {namespace} {f'COLLATE {collation}' if differs else ''}"
        with _one_at_a_time(admin):
            # Another client may be copying `model` too.
            retry_while_busy(lambda: admin.run(create), lambda error: has_number(error, 1807))
        with self._removed_on_failure(admin, namespace):
            if found.product != "Babelfish":  # It refuses ALTER DATABASE ... SET.
                # A login that may not list databases still sees the one that it is in.
                with self.connect(self.base) as named:
                    wanted = wanted_options(named, self.base, self.settings)
                inherited = options_of(admin, namespace)
                for option, value in wanted.items():
                    if value != inherited[option]:
                        admin.run(f"ALTER DATABASE {namespace} SET {option} {value}")
            with self.enter(namespace) as inside:
                _mark(inside, namespace)

    def marked(self, admin: AdminConnection) -> list[str]:
        found = []
        for database in admin.column("SELECT name FROM sys.databases"):
            if database.startswith(PREFIX):
                # It may be another login's, or be dropped at this moment.
                with suppress(admin.Error), self.connect(self.url(database)) as inside:
                    found += [mark for mark in _marks(inside) if mark == database]
        return found

    def has_other_sessions(self, admin: AdminConnection, namespace: str) -> bool:
        return bool(_other_sessions(admin, namespace))

    def remove(self, admin: AdminConnection, namespace: str) -> None:
        def drop() -> None:
            try:
                # An owner may do this, while KILL takes a server-wide right.
                admin.run(
                    f"ALTER DATABASE {name(namespace)} SET SINGLE_USER WITH ROLLBACK IMMEDIATE"
                )
            except admin.Error:
                _end(admin, _other_sessions(admin, namespace))
            _drop(admin, namespace)

        retry_while_busy(drop, _is_in_use)

    def remove_leftover(self, admin: AdminConnection, namespace: str) -> bool:
        """Drops it without ending any session, so that the server refuses while one is there.

        That also covers the sessions that a login without VIEW SERVER STATE cannot see.
        """

        def is_refused() -> bool:
            try:
                _drop(admin, namespace)
            except admin.Error as error:
                if not _is_in_use(error):
                    raise
                return True
            return False

        return not poll_while(is_refused, LEAVING_SECONDS, max_pause=0.2)


def _drop(admin: AdminConnection, database: str) -> None:
    with _one_at_a_time(admin):
        admin.run(f"DROP DATABASE IF EXISTS {name(database)}")


def _is_in_use(error: Exception) -> bool:
    return has_number(error, 3702) or "in use" in str(error)  # Babelfish has another number.


_KINDS = {
    "U": "TABLE",
    "V": "VIEW",
    "P": "PROCEDURE",
    "PC": "PROCEDURE",
    "SO": "SEQUENCE",
    **dict.fromkeys(("FN", "IF", "TF", "FS", "FT"), "FUNCTION"),
    "SN": "SYNONYM",
    "SP": "SECURITY POLICY",
    "R": "RULE",
    "AF": "AGGREGATE",
}
_OWN = "is_ms_shipped = 0 AND SCHEMA_NAME(schema_id) <> 'sys'"


class DisposableDatabase(DisposableStrategy):
    ask_name = OwnDatabase.ask_name

    def url(self, namespace: str) -> URL:
        return self.base

    def key(self, admin: AdminConnection) -> str:
        return "in-place"  # An application lock belongs to its database already.

    def contents(self, admin: AdminConnection) -> list[str]:
        """Lists its objects, each as DROP names it."""
        objects = admin.run(
            f"SELECT RTRIM(type), SCHEMA_NAME(schema_id), name FROM sys.objects WHERE {_OWN}"
        )
        mark = ("P", MARK_OBJECT) if _marks(admin) else None
        types = "SELECT SCHEMA_NAME(schema_id), name FROM sys.types WHERE is_user_defined = 1"
        # Schemas 1 to 4, and those from 16384 to 16399, are built in.
        schemas = (
            "SELECT name FROM sys.schemas WHERE schema_id NOT BETWEEN 16384 AND 16399"
            " AND name NOT IN ('dbo', 'guest', 'sys', 'INFORMATION_SCHEMA', SCHEMA_NAME())"
        )
        triggers = "SELECT name FROM sys.triggers WHERE parent_class = 0 AND is_ms_shipped = 0"
        return [
            *(f"TRIGGER {name(trigger)} ON DATABASE" for trigger in admin.column(triggers)),
            *(
                f"{_KINDS[kind]} {name(schema)}.{name(item)}"
                for kind, schema, item in objects
                if kind in _KINDS and (kind, item) != mark
            ),
            *(f"TYPE {name(schema)}.{name(item)}" for schema, item in admin.run(types)),
            *(f"SCHEMA {name(schema)}" for schema in admin.column(schemas)),
        ]

    def make(self, admin: AdminConnection, namespace: str) -> None:
        _mark(admin, namespace)

    def marked(self, admin: AdminConnection) -> list[str]:
        return _marks(admin)

    def has_other_sessions(self, admin: AdminConnection, namespace: str) -> bool:
        return bool(_other_sessions(admin, self.base.database))

    def wipe(self, admin: AdminConnection, namespace: str) -> None:
        _end(admin, _other_sessions(admin, self.base.database, own_login_only=True))
        for schema, table, key in admin.run(
            "SELECT SCHEMA_NAME(schema_id), OBJECT_NAME(parent_object_id), name"
            f" FROM sys.foreign_keys WHERE {_OWN}"
        ):
            admin.run(f"ALTER TABLE {name(schema)}.{name(table)} DROP CONSTRAINT {name(key)}")
        for schema, table in admin.run(
            "SELECT SCHEMA_NAME(schema_id), name FROM sys.tables WHERE temporal_type = 2"
        ):
            admin.run(f"ALTER TABLE {name(schema)}.{name(table)} SET (SYSTEM_VERSIONING = OFF)")
        # There is no CASCADE, so each round drops what nothing depends on any more.
        before: list[str] = []
        while (left := self.contents(admin)) and left != before:
            for item in left:
                try:
                    admin.run(f"DROP {item}")
                except admin.Error as error:
                    if has_number(error, 1222):  # A lock's time-out, which would come every round.
                        raise
            before = left
        if left:
            cause = (
                f"The disposable database still has {abbreviate(left)}, which could not be dropped."
            )
            raise StoreproofError("cleanup-failed", cause, "Drop it by hand.")

    def remove(self, admin: AdminConnection, namespace: str) -> None:
        self.wipe(admin, namespace)
        self.unmark(admin)

    def unmark(self, admin: AdminConnection) -> None:
        admin.run(f"DROP PROCEDURE IF EXISTS {MARK_OBJECT}")
