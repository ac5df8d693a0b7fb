"""MySQL and MariaDB: a database, or in place. The mark is the comment of an empty procedure."""

import re
from contextlib import suppress

from sqlalchemy import URL

from storeproof.providers.sql.admin import AdminConnection, quoted
from storeproof.providers.sql.strategy import (
    MARK,
    MARK_OBJECT,
    FingerprintedStrategy,
    NamespaceStrategy,
)


def _name(name: str) -> str:
    return quoted(name, "`")


def _mark(admin: AdminConnection, database: str, namespace: str) -> None:
    procedure = f"{_name(database)}.{MARK_OBJECT}"
    admin.run(f"CREATE PROCEDURE {procedure}() COMMENT '{MARK}{namespace}' DO 0")


def _marks(admin: AdminConnection) -> list[tuple[str, str]]:
    """Each marked database, and its mark: a namespace's name, then perhaps a fingerprint."""
    rows = admin.run(
        "SELECT routine_schema, routine_comment FROM information_schema.routines"
        " WHERE routine_name = %s",
        MARK_OBJECT,
    )
    return [(database, text[len(MARK) :]) for database, text in rows if text.startswith(MARK)]


def _other_sessions(admin: AdminConnection, database: str, user: str | None = None) -> list[int]:
    rows = admin.run(
        "SELECT id, db, user FROM information_schema.processlist"
        " WHERE db = %s AND id <> CONNECTION_ID()",
        database,
    )
    return [number for number, db, name in rows if db == database and user in (None, name)]


def _end(admin: AdminConnection, connections: list[int]) -> None:
    for connection in connections:
        # It may have ended by itself. If it is not ours to end, the DROP's time-out says so.
        with suppress(admin.Error):
            admin.run(f"KILL {connection:d}")


class OwnDatabase(NamespaceStrategy):
    ask_name = "SELECT DATABASE()"

    def url(self, namespace: str) -> URL:
        return self.base.set(database=namespace)

    def make(self, admin: AdminConnection, namespace: str) -> None:
        given = admin.value(
            "SELECT default_collation_name FROM information_schema.schemata WHERE schema_name = %s",
            self.base.database,
        )
        admin.run(f"CREATE DATABASE {namespace}" + (f" COLLATE {_name(given)}" if given else ""))
        with self._removed_on_failure(admin, namespace):
            _mark(admin, namespace, namespace)

    def marked(self, admin: AdminConnection) -> list[str]:
        return [database for database, namespace in _marks(admin) if database == namespace]

    def has_other_sessions(self, admin: AdminConnection, namespace: str) -> bool:
        return bool(_other_sessions(admin, namespace))

    def remove(self, admin: AdminConnection, namespace: str) -> None:
        _end(admin, _other_sessions(admin, namespace))
        admin.run(f"DROP DATABASE IF EXISTS {_name(namespace)}")


class DisposableDatabase(FingerprintedStrategy):
    ask_name = OwnDatabase.ask_name

    def url(self, namespace: str) -> URL:
        return self.base

    def key(self, admin: AdminConnection) -> str:
        return self._database.casefold()

    def contents(self, admin: AdminConnection) -> list[str]:
        return [f"{kind.lower()} {name}" for kind, name in self._objects(admin)]

    def make(self, admin: AdminConnection, namespace: str) -> None:
        _mark(admin, self._database, namespace)

    def marked(self, admin: AdminConnection) -> list[str]:
        return [mark.partition(" ")[0] for db, mark in _marks(admin) if db == self._database]

    def has_other_sessions(self, admin: AdminConnection, namespace: str) -> bool:
        return bool(_other_sessions(admin, self._database))

    def wipe(self, admin: AdminConnection, namespace: str) -> None:
        _end(admin, _other_sessions(admin, self._database, self.base.username))
        admin.run("SET foreign_key_checks = 0")
        for kind, name in self._objects(admin):
            admin.run(f"DROP {kind} IF EXISTS {_name(self._database)}.{_name(name)}")

    def remove(self, admin: AdminConnection, namespace: str) -> None:
        self.wipe(admin, namespace)
        self.unmark(admin)

    def unmark(self, admin: AdminConnection) -> None:
        admin.run(f"DROP PROCEDURE IF EXISTS {_name(self._database)}.{MARK_OBJECT}")

    def _state(self, admin: AdminConnection) -> object:
        state: list[object] = []
        for kind, name in sorted(self._objects(admin)):
            whole = f"{_name(self._database)}.{_name(name)}"
            definition = repr(admin.run(f"SHOW CREATE {kind} {whole}"))
            state.append(re.sub(r" AUTO_INCREMENT=\d+", "", definition))
            if kind == "TABLE":
                state += admin.run(f"SELECT COUNT(*) FROM {whole}")
                state += admin.run(f"CHECKSUM TABLE {whole} EXTENDED")
        triggers = (
            "SELECT trigger_name, action_statement FROM information_schema.triggers"
            " WHERE trigger_schema = %s ORDER BY 1"
        )
        return state, admin.run(triggers, self._database)

    def _read_fingerprint(self, admin: AdminConnection, namespace: str) -> str | None:
        marks = (mark for database, mark in _marks(admin) if database == self._database)
        return next(marks, "").partition(f"{namespace} ")[2]

    def _write_fingerprint(self, admin: AdminConnection, namespace: str, fingerprint: str) -> None:
        procedure = f"{_name(self._database)}.{MARK_OBJECT}"
        admin.run(f"ALTER PROCEDURE {procedure} COMMENT '{MARK}{namespace} {fingerprint}'")

    @property
    def _database(self) -> str:
        return self.base.database or ""

    def _objects(self, admin: AdminConnection) -> list[tuple[str, str]]:
        listings = (
            "SELECT 'EVENT', event_name FROM information_schema.events WHERE event_schema = %s",
            "SELECT IF(table_type IN ('VIEW', 'SEQUENCE'), table_type, 'TABLE'), table_name"
            " FROM information_schema.tables WHERE table_schema = %s",
            "SELECT routine_type, routine_name FROM information_schema.routines"
            " WHERE routine_schema = %s",
        )
        found = [row for sql in listings for row in admin.run(sql, self._database)]
        mark = ("PROCEDURE", MARK_OBJECT) if self.marked(admin) else None
        return [row for row in found if row != mark]
