"""Oracle: a user, or in place. The mark is the text of a procedure."""

import hashlib
import re
from contextlib import suppress
from functools import cache

from sqlalchemy import URL

from storeproof.problems import ProviderError
from storeproof.providers.sql.admin import AdminConnection, quoted
from storeproof.providers.sql.strategy import (
    MARK,
    MARK_OBJECT,
    DisposableStrategy,
    NamespaceStrategy,
    retry_while_busy,
)

RIGHTS = (
    "CREATE SESSION, CREATE TABLE, CREATE SEQUENCE, CREATE VIEW, CREATE PROCEDURE, "
    "CREATE TRIGGER, CREATE TYPE, CREATE SYNONYM, CREATE MATERIALIZED VIEW"
)
_MARK_SOURCE = f"name = '{MARK_OBJECT.upper()}' AND type = 'PROCEDURE'"


def code(error: BaseException) -> str:
    """Gives an error's code, such as ORA-01940 or DPY-6005."""
    found = re.match(r"[A-Z]{3}-\d+", str(error))
    return found[0] if found else ""


@cache
def worker_password(secret: str) -> str:
    """Makes the password of a namespace's user.

    It is derived from the given one, so that every process of a run can redact it.
    """
    digest = hashlib.pbkdf2_hmac("sha256", secret.encode(), b"storeproof worker", 50_000)
    return f"Sp9_{digest.hex()[:22]}_Zz"


def with_retries(url: URL) -> URL:
    """Adds retries to a URL.

    The listener is slow to count closed connections, and refuses a burst of logins.
    """
    return url.set(query={"retry_count": "5", "retry_delay": "1", **url.query})


def _mark(inside: AdminConnection, namespace: str) -> None:
    inside.run(f"CREATE PROCEDURE {MARK_OBJECT} AS BEGIN NULL; /* {MARK}{namespace} */ END;")


def _marks(text: str) -> list[str]:
    return re.findall(rf"{MARK}(\w+)", text)


def other_sessions(admin: AdminConnection, user: str, condition: str = "") -> list[str]:
    return admin.column(
        "SELECT sid || ',' || serial# || ',@' || inst_id FROM gv$session"
        " WHERE username = :1 AND status <> 'KILLED' AND type = 'USER'"
        f" AND NVL(module, '-') <> 'storeproof-holder'{condition}",
        user,
    )


def end_session(admin: AdminConnection, session: str) -> None:
    try:
        admin.run(f"ALTER SYSTEM KILL SESSION '{session}' IMMEDIATE")
    except admin.Error as error:
        if code(error) not in ("ORA-00030", "ORA-00031"):  # Gone, or about to be.
            raise


def _end(admin: AdminConnection, user: str) -> None:
    for session in other_sessions(admin, user):
        end_session(admin, session)


class OwnUser(NamespaceStrategy):
    kind = "schema"
    ask_name = "SELECT SYS_CONTEXT('USERENV', 'CURRENT_SCHEMA') FROM dual"

    def name(self, namespace: str) -> str:
        return namespace

    def url(self, namespace: str) -> URL:
        password = worker_password(str(self.base.password))
        url = self.base.set(username=namespace, password=password)
        return with_retries(url.difference_update_query(["mode"]))

    def make(self, admin: AdminConnection, namespace: str) -> None:
        # Fails now, rather than at the end, without the grant.
        other_sessions(admin, namespace.upper())
        # SQLAlchemy's reflection hides tables in SYSTEM, which is the default of some images.
        found = admin.value(
            "SELECT tablespace_name FROM dba_tablespaces"
            " WHERE contents = 'PERMANENT' AND status = 'ONLINE'"
            " AND tablespace_name NOT IN ('SYSTEM', 'SYSAUX') ORDER BY CASE"
            " WHEN tablespace_name = (SELECT property_value FROM database_properties"
            " WHERE property_name = 'DEFAULT_PERMANENT_TABLESPACE') THEN 0"
            " WHEN tablespace_name = 'USERS' THEN 1 ELSE 2 END, tablespace_name"
        )
        if found is None:
            cause = f"{self.settings.name} has no tablespace for tests, only SYSTEM and SYSAUX."
            raise ProviderError("setup-failed", cause, "Have an administrator create one.")
        tablespace = quoted(found)
        url = self.url(namespace)
        admin.run(
            f'CREATE USER {namespace} IDENTIFIED BY "{url.password}"'
            f" DEFAULT TABLESPACE {tablespace} QUOTA UNLIMITED ON {tablespace}"
        )
        with self._removed_on_failure(admin, namespace):
            for rights in (RIGHTS, *self.settings.grants):
                admin.run(f"GRANT {rights} TO {namespace}")
            with self.enter(namespace) as inside:
                _mark(inside, namespace)

    def marked(self, admin: AdminConnection) -> list[str]:
        rows = admin.run(f"SELECT owner, text FROM dba_source WHERE {_MARK_SOURCE}")
        return [mark for owner, text in rows for mark in _marks(text) if mark.upper() == owner]

    def has_other_sessions(self, admin: AdminConnection, namespace: str) -> bool:
        return bool(other_sessions(admin, namespace.upper()))

    def remove(self, admin: AdminConnection, namespace: str) -> None:
        def drop() -> None:
            _end(admin, namespace.upper())
            if admin.run("SELECT 1 FROM all_users WHERE username = :1", namespace.upper()):
                admin.run(f"DROP USER {namespace} CASCADE")

        retry_while_busy(drop, lambda error: code(error) == "ORA-01940")


# In the order of dropping. The other kinds go with one of these.
_KINDS = {
    "JOB": "",
    "MATERIALIZED VIEW": "",
    "TABLE": " CASCADE CONSTRAINTS PURGE",
    "VIEW": " CASCADE CONSTRAINTS",
    "TYPE": " FORCE",
    **dict.fromkeys(("SEQUENCE", "SYNONYM", "PACKAGE", "PROCEDURE", "FUNCTION", "TRIGGER"), ""),
    "CLUSTER": "",
    "DOMAIN": " FORCE",
    "DATABASE LINK": "",
}


class DisposableSchema(DisposableStrategy):
    kind = OwnUser.kind
    ask_name = OwnUser.ask_name

    def name(self, namespace: str) -> str:
        """Gives the schema's name. A proxy login is written `proxy[user]`."""
        return (self.base.username or "").rpartition("[")[2].strip(']"')

    def url(self, namespace: str) -> URL:
        return with_retries(self.base)

    def key(self, admin: AdminConnection) -> str:
        return str(admin.value("SELECT USER FROM dual"))

    def contents(self, admin: AdminConnection) -> list[str]:
        return [f"{kind.lower()} {name}" for kind, name in self._objects(admin)]

    def make(self, admin: AdminConnection, namespace: str) -> None:
        _mark(admin, namespace)

    def marked(self, admin: AdminConnection) -> list[str]:
        texts = admin.column(f"SELECT text FROM user_source WHERE {_MARK_SOURCE}")
        return [mark for text in texts for mark in _marks(text)]

    def has_other_sessions(self, admin: AdminConnection, namespace: str) -> bool:
        with suppress(admin.Error):  # A plain login sees no sessions; the lock still shows a run.
            return bool(other_sessions(admin, self.key(admin)))
        return False

    def wipe(self, admin: AdminConnection, namespace: str) -> None:
        with suppress(admin.Error):  # If it may not end them, the DROP's time-out says so.
            _end(admin, self.key(admin))
        for kind, ending in _KINDS.items():
            for name in [name for found, name in self._objects(admin) if found == kind]:
                if kind == "JOB":
                    admin.run("BEGIN DBMS_SCHEDULER.DROP_JOB(:1, TRUE); END;", quoted(name))
                else:
                    admin.run(f"DROP {kind} {quoted(name)}{ending}")
        # What was in the recycle bin before the mark is not ours.
        for name in admin.column(
            "SELECT object_name FROM user_recyclebin WHERE type = 'TABLE' AND createtime >="
            " (SELECT TO_CHAR(created, 'YYYY-MM-DD:HH24:MI:SS') FROM user_objects"
            f" WHERE object_name = '{MARK_OBJECT.upper()}' AND object_type = 'PROCEDURE')"
        ):
            admin.run(f"PURGE TABLE {quoted(name)}")

    def remove(self, admin: AdminConnection, namespace: str) -> None:
        self.wipe(admin, namespace)
        self.unmark(admin)

    def unmark(self, admin: AdminConnection) -> None:
        if self.marked(admin):
            admin.run(f"DROP PROCEDURE {MARK_OBJECT}")

    def _objects(self, admin: AdminConnection) -> list[tuple[str, str]]:
        mark = ("PROCEDURE", MARK_OBJECT.upper()) if self.marked(admin) else None
        rows = admin.run(
            "SELECT object_type, object_name FROM user_objects"
            " WHERE generated = 'N' AND secondary = 'N' AND subobject_name IS NULL"
            " AND object_name NOT LIKE 'BIN$%'"
            " AND object_name NOT IN (SELECT table_name FROM user_nested_tables)"
        )
        return [row for row in rows if row[0] in _KINDS and row != mark]
