"""PostgreSQL: a database, or in place."""

import json
import re
from contextlib import suppress
from typing import NamedTuple

from sqlalchemy import URL

from storeproof.concurrency.threads import poll_while
from storeproof.providers.backends.postgres.reset.state import checksum
from storeproof.providers.backends.postgres.templates import DATABASE, database_properties
from storeproof.providers.sql.admin import AdminConnection, quoted
from storeproof.providers.sql.reset import Copy, NoCopy
from storeproof.providers.sql.strategy import (
    MARK,
    MARK_OBJECT,
    FingerprintedStrategy,
    NamespaceStrategy,
    retry_while_busy,
)

CLOSING_SECONDS = 2
"""How long closed connections get to leave a database, which cannot be copied before."""
_SEARCH_PATH = re.compile(r"(?:-c\s*|--)search[_-]path=((?:\\.|\S)*)", re.IGNORECASE)


def _literal(text: str) -> str:
    return "E" + quoted(text.replace("\\", "\\\\"), "'")


def _named(url: URL, namespace: str) -> URL:
    return url.update_query_dict({"application_name": namespace})


def _without_search_path(url: URL) -> URL:
    options = _SEARCH_PATH.sub("", str(url.query.get("options", ""))).strip()
    url = url.difference_update_query(["options"])
    return url.update_query_dict({"options": options}) if options else url


def _end(admin: AdminConnection, where: str, *parameters: object) -> None:
    """Ends the connections that this login may end. The DROP that follows waits for them."""
    admin.run(
        "SELECT pg_terminate_backend(pid) FROM pg_stat_activity"
        f" WHERE pid <> pg_backend_pid() AND pg_has_role(usesysid, 'USAGE') AND {where}",
        *parameters,
    )


class OwnDatabase(NamespaceStrategy):
    ask_name = "SELECT current_database()"

    def url(self, namespace: str) -> URL:
        return _named(_without_search_path(self.base.set(database=namespace)), namespace)

    def make(self, admin: AdminConnection, namespace: str) -> None:
        self._create(admin, namespace, self._like_the_given_database(admin))
        with self._removed_on_failure(admin, namespace):
            # Only a crash of the server could show that commits do not wait for the disk.
            with suppress(admin.Error):  # A compatible server may lack the setting.
                admin.run(f"ALTER DATABASE {namespace} SET synchronous_commit = off")
            if "public" not in admin.value("SHOW search_path"):
                admin.run(f"ALTER ROLE SESSION_USER IN DATABASE {namespace} SET search_path=public")
            # So that a search need not wait a second for each deadlock. Few logins may set it.
            with suppress(admin.Error):
                admin.run(f"ALTER DATABASE {namespace} SET deadlock_timeout = '1ms'")

    def save_copy(self, admin: AdminConnection, namespace: str, template: str) -> Copy:
        if poll_while(lambda: self.has_other_sessions(admin, namespace), CLOSING_SECONDS):
            raise NoCopy("the schema left a connection open")
        statements = database_properties(admin, namespace)
        self._create(admin, template, f"TEMPLATE {namespace} ALLOW_CONNECTIONS false")
        return Copy(template, statements, is_portable=namespace not in "".join(statements))

    def load_copy(self, admin: AdminConnection, namespace: str, copy: Copy) -> None:
        if copy.template:
            self.remove(admin, namespace)
            self._create(admin, namespace, f"TEMPLATE {copy.template}")
        else:
            with self.enter(namespace) as inside:
                inside.run(copy.script)
        for statement in copy.statements:
            admin.run(statement.replace(DATABASE, namespace))

    def _create(self, admin: AdminConnection, name: str, options: str) -> None:
        admin.run(f"CREATE DATABASE {name} {options}")
        with self._removed_on_failure(admin, name):
            admin.run(f"COMMENT ON DATABASE {name} IS '{MARK}{name}'")

    def marked(self, admin: AdminConnection) -> list[str]:
        return admin.column(
            "SELECT datname FROM pg_database WHERE pg_has_role(datdba, 'USAGE')"
            " AND shobj_description(oid, 'pg_database') = %s || datname",
            MARK,
        )

    def has_other_sessions(self, admin: AdminConnection, namespace: str) -> bool:
        # Autovacuum has no user.
        sql = "SELECT 1 FROM pg_stat_activity WHERE datname = %s AND usesysid IS NOT NULL"
        return bool(admin.run(sql, namespace))

    def remove(self, admin: AdminConnection, namespace: str) -> None:
        if admin.run("SELECT 1 FROM pg_database WHERE datname = %s AND datistemplate", namespace):
            admin.run(f"ALTER DATABASE {quoted(namespace)} IS_TEMPLATE false")
        sql = "SELECT gid FROM pg_prepared_xacts WHERE database = %s"
        for prepared in admin.column(sql, namespace):
            with self.enter(namespace) as inside:
                inside.run(f"ROLLBACK PREPARED {_literal(prepared)}")

        def drop() -> None:
            if _is_postgres(admin) and admin.connection.info.server_version >= 130000:
                # FORCE is refused if there is any process, even autovacuum, that we may not end.
                with suppress(admin.connection.ProgrammingError):
                    admin.run(f"DROP DATABASE IF EXISTS {quoted(namespace)} WITH (FORCE)")
                    return
            if self.has_other_sessions(admin, namespace):
                _end(admin, "datname = %s", namespace)
            admin.run(f"DROP DATABASE IF EXISTS {quoted(namespace)}")

        retry_while_busy(drop, lambda error: getattr(error, "sqlstate", None) == "55006")

    def _like_the_given_database(self, admin: AdminConnection) -> str:
        """Gives the options of CREATE DATABASE for the same encoding and collation.

        They name template0, since template1 may hold tables or be in use.
        """
        if not _is_postgres(admin):
            return ""
        encoding, row = admin.run(
            "SELECT pg_encoding_to_char(encoding), to_jsonb(d) FROM pg_database d"
            " WHERE datname = current_database()"
        )[0]
        options = {"ENCODING": encoding, "LC_COLLATE": row["datcollate"]}
        options["LC_CTYPE"] = row["datctype"]
        if kind := {"c": "libc", "i": "icu", "b": "builtin"}.get(row.get("datlocprovider")):
            options["LOCALE_PROVIDER"] = kind
            options[f"{kind.upper()}_LOCALE"] = row.get("datlocale") or row.get("daticulocale")
            options["ICU_RULES"] = row.get("daticurules")
        settings = (f"{name} {_literal(value)}" for name, value in options.items() if value)
        return f"TEMPLATE template0 {' '.join(settings)}"


def _is_postgres(admin: AdminConnection) -> bool:
    return not admin.connection.info.parameter_status("crdb_version")


# Everything that someone has created, but for the parts of tables, types and extensions.
_OBJECTS = r"""
SELECT i.type || ' ' || i.identity, i.type, i.identity, o.holds_data
FROM (
    SELECT d.classid, d.objid, d.classid <> 'pg_extension'::regclass AS holds_data
    FROM pg_depend d JOIN pg_namespace n ON n.oid = d.refobjid
    WHERE d.refclassid = 'pg_namespace'::regclass AND n.nspname !~ '^(pg_|information_schema$)'
      AND d.classid::regclass::text NOT IN ('pg_default_acl', 'pg_publication_namespace')
    UNION SELECT 'pg_largeobject'::regclass::oid, oid, true FROM pg_largeobject_metadata
    UNION SELECT tableoid, oid, false FROM pg_extension
    UNION SELECT tableoid, oid, false FROM pg_event_trigger
    UNION SELECT tableoid, oid, false FROM pg_publication
    UNION SELECT tableoid, oid, false FROM pg_foreign_server
    UNION SELECT tableoid, oid, false FROM pg_foreign_data_wrapper
    UNION SELECT tableoid, oid, false FROM pg_cast WHERE oid >= 16384
    UNION SELECT tableoid, oid, false FROM pg_namespace WHERE nspname !~ '^pg_'
) o, pg_identify_object(o.classid, o.objid, 0) i
WHERE NOT EXISTS (
    SELECT FROM pg_depend d
    WHERE (d.classid, d.objid, d.objsubid) = (o.classid, o.objid, 0) AND d.deptype IN ('e', 'i'))
ORDER BY i.type <> 'event trigger', i.type <> 'table', i.identity
"""


# Each catalog row of a user's object names the transaction that last wrote it.
_CATALOG_VERSIONS = """
SELECT count(*), sum(xmin::text::int8) FROM (
    SELECT xmin FROM pg_class WHERE oid >= 16384
    UNION ALL SELECT xmin FROM pg_attribute WHERE attrelid >= 16384
    UNION ALL SELECT xmin FROM pg_proc WHERE oid >= 16384
    UNION ALL SELECT xmin FROM pg_enum
    UNION ALL SELECT xmin FROM pg_depend WHERE objid >= 16384
) AS versions
"""


class _Mark(NamedTuple):
    namespace: str
    function: str
    found: list[str]
    """The empty schemas and the extensions that were there before the run."""
    fingerprint: str | None


class DisposableDatabase(FingerprintedStrategy):
    """The mark is a function, and its comment holds the rest of `_Mark`."""

    ask_name = OwnDatabase.ask_name
    _found: list[str]

    def url(self, namespace: str) -> URL:
        return _named(self.base, namespace)

    def key(self, admin: AdminConnection) -> str:
        return str(admin.value("SELECT current_database()"))

    def contents(self, admin: AdminConnection) -> list[str]:
        return [key for key, _, _, data in self._objects(admin) if data]

    def make(self, admin: AdminConnection, namespace: str) -> None:
        self._mark(admin, namespace, [key for key, *_ in self._objects(admin)])

    def marked(self, admin: AdminConnection) -> list[str]:
        return [mark.namespace for mark in self._marks(admin)]

    def has_other_sessions(self, admin: AdminConnection, namespace: str) -> bool:
        sql = "SELECT 1 FROM pg_stat_activity WHERE application_name = %s"
        return bool(admin.run(sql, namespace))

    def wipe(self, admin: AdminConnection, namespace: str) -> None:
        with admin.connection.transaction():
            self._mark(admin, namespace, self._empty(admin, namespace))

    def remove(self, admin: AdminConnection, namespace: str) -> None:
        with admin.connection.transaction():
            self._empty(admin, namespace)

    def unmark(self, admin: AdminConnection) -> None:
        for mark in self._marks(admin):
            admin.run(f"DROP FUNCTION {mark.function}")

    def added(self, admin: AdminConnection, namespace: str) -> list[str]:
        found = [key for mark in self._marks(admin, namespace) for key in mark.found]
        return [key for key, *_ in self._objects(admin) if key not in found]

    def _state(self, admin: AdminConnection) -> object:
        objects = self._objects(admin)
        tables = admin.column(
            "SELECT relnamespace::regnamespace || '.' || quote_ident(relname) FROM pg_class"
            " WHERE oid >= 16384 AND relkind = 'r' AND relpersistence <> 't' ORDER BY oid"
        )
        with admin.connection.transaction():
            # An error, where a policy would have hidden rows.
            admin.run("SET LOCAL row_security = off")
            rows = [admin.run(checksum(table)) for table in tables]
        large = admin.column("SELECT md5(lo_get(oid)) FROM pg_largeobject_metadata ORDER BY oid")
        return objects, admin.run(_CATALOG_VERSIONS), rows, large

    def _read_fingerprint(self, admin: AdminConnection, namespace: str) -> str | None:
        return next((mark.fingerprint for mark in self._marks(admin, namespace)), None)

    def _write_fingerprint(self, admin: AdminConnection, namespace: str, fingerprint: str) -> None:
        for mark in self._marks(admin, namespace):
            comment = _literal(f"{MARK}{namespace} {json.dumps(mark.found)} {fingerprint}")
            admin.run(f"COMMENT ON FUNCTION {mark.function} IS {comment}")

    def _mark(self, admin: AdminConnection, namespace: str, found: list[str]) -> None:
        comment = _literal(f"{MARK}{namespace} {json.dumps(found)}")
        with admin.connection.transaction():
            admin.run(f"CREATE FUNCTION {MARK_OBJECT}() RETURNS int LANGUAGE sql AS 'SELECT 1'")
            admin.run(f"COMMENT ON FUNCTION {MARK_OBJECT}() IS {comment}")
        self._found = found

    def _empty(self, admin: AdminConnection, namespace: str) -> list[str]:
        # A test that drops the schema takes the mark with it.
        marks = self._marks(admin, namespace)
        found = marks[0].found if marks else self._found
        _end(
            admin,
            "datname = current_database() AND (application_name = %s OR usename = session_user"
            " AND application_name <> 'storeproof-holder')",
            namespace,
        )
        for mark in marks:
            admin.run(f"DROP FUNCTION {mark.function}")
        while made := [o for o in self._objects(admin) if o[0] not in found]:
            # One DROP may take others along, whose names then no longer parse: list them again.
            _, kind, name, _ = made[0]
            if kind == "large object":
                _run_as_owner(admin, f"SELECT lo_unlink({name})")
            else:
                names = [o[2] for o in made if o[1] == kind] if kind == "table" else [name]
                kind = kind.removesuffix(" object").replace("-", " ")
                _run_as_owner(admin, *(f"DROP {kind} IF EXISTS {name} CASCADE" for name in names))
        present = {key for key, *_ in self._objects(admin)}
        for key in found:
            if key not in present and key.startswith("schema "):
                self._restore(admin, key.removeprefix("schema "))
        return found

    def _restore(self, admin: AdminConnection, schema: str) -> None:
        # The name comes from a comment, so the server reads it as one identifier or refuses it.
        admin.run(f"CREATE SCHEMA {quoted(admin.value('SELECT (parse_ident(%s))[1]', schema))}")

    def _objects(self, admin: AdminConnection) -> list[tuple[str, str, str, bool]]:
        marks = {mark.function for mark in self._marks(admin)}
        return [row for row in admin.run(_OBJECTS) if row[2] not in marks]

    def _marks(self, admin: AdminConnection, namespace: str | None = None) -> list[_Mark]:
        rows = admin.run(
            "SELECT obj_description(oid, 'pg_proc'), identity"
            " FROM pg_proc, pg_identify_object(tableoid, oid, 0) WHERE proname = %s",
            MARK_OBJECT,
        )
        comment = re.compile(rf"{MARK}({namespace or '[a-z0-9_]+'}) (\[.*\]) ?(\w+)?")
        marks = ((comment.fullmatch(text or ""), name) for text, name in rows)
        return [_Mark(mark[1], name, json.loads(mark[2]), mark[3]) for mark, name in marks if mark]


def _run_as_owner(admin: AdminConnection, *statements: str) -> None:
    """Runs the statements in a transaction, as their objects' owner if need be.

    A login that does not inherit has its roles' rights by SET ROLE.
    """
    try:
        with admin.connection.transaction():
            admin.run("; ".join(statements))
        return
    except admin.Error as error:
        if getattr(error, "sqlstate", None) != "42501":
            raise
    roles = admin.column("SELECT rolname FROM pg_roles WHERE pg_has_role(oid, 'MEMBER')")
    usual = quoted(admin.value("SELECT current_user"))
    for statement in statements:
        for role in roles:
            with suppress(admin.connection.ProgrammingError), admin.connection.transaction():
                admin.run(f"SET LOCAL ROLE {quoted(role)}; {statement}; SET LOCAL ROLE {usual}")
                break
        else:
            admin.run(statement)  # For the server's own words on why not.
