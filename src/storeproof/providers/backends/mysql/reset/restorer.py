"""MySQL and MariaDB: compare definitions and contents, rewrite what differs, and look again."""

from collections.abc import Sequence
from contextlib import suppress
from typing import Any

from storeproof.concurrency.threads import poll_while
from storeproof.providers.backends.mysql.reset.state import (
    SETTINGS,
    Listing,
    Shape,
    batch,
    connect,
    is_plain,
    keeps_history,
    name,
    read_definitions,
    read_listing,
    read_shapes,
)
from storeproof.providers.sql.admin import AdminConnection
from storeproof.providers.sql.reset import (
    CLEAN,
    DISCONNECT_SECONDS,
    NeedsRebuild,
    Restored,
    ServerRestorer,
)

_COM_RESET_CONNECTION = 0x1F
_LOCK_TIMEOUT = 1205


class MySqlRestorer(ServerRestorer):
    @property
    def _database(self) -> str:
        return self.connector.url.database or ""

    def remember(self) -> None:
        session = self.session
        self._listing = read_listing(session, self._database)
        self._restarts = {
            sequence: self._uncache(sequence) for sequence in _named(self._listing, "SEQUENCE")
        }
        self._definitions = read_definitions(session, list(self._listing.kinds))
        self._shapes = self._read_shapes(self._listing, self._definitions)
        self._contents = self._read_contents(self._shapes, self._listing)
        self._seeds = {
            table: shape.rows(session)
            for table, shape in self._shapes.items()
            if self._contents[table][0][0]
        }
        self._triggers: dict[str, list[tuple[Any, ...]]] = {}
        for table, trigger, event, *_ in self._listing.triggers:
            found = session.run(f"SHOW CREATE TRIGGER {name(trigger)}")[0]
            self._triggers.setdefault(table, []).append((event, *found[:5]))

    def renew(self, connection: Any, needs_reconnect: bool) -> bool:
        """Sends the server's own reset, which PyMySQL has no method for: connecting is slow."""
        if (
            needs_reconnect
            or type(connection).__module__ != "pymysql.connections"
            or connection.autocommit_mode
            or connection.cursorclass.__name__ != "Cursor"
        ):
            return False
        try:
            connection._execute_command(_COM_RESET_CONNECTION, b"")
            connection._read_ok_packet()
            connection.select_db(self._database)
            connection.set_character_set(connection.charset, connection.collation)
            connection.autocommit(False)
        except (connection.Error, AttributeError):  # The first two methods are private.
            return False
        return not (connection.sql_mode or connection.init_command)

    def end_leaks(self, idle: Sequence[Any]) -> list[str]:
        known = {connection.thread_id() for connection in idle}
        # Longer than elsewhere, because InnoDB's own clean-up locks tables for a moment too.
        leaked = poll_while(lambda: self._suspects(known), 3 * DISCONNECT_SECONDS)
        for number in leaked:
            with suppress(self.session.connection.OperationalError):
                self.session.run(f"KILL {number:d}")
        if leaked and poll_while(lambda: [n for n in self._other_sessions() if n in leaked], 5):
            raise NeedsRebuild("a connection did not end when it was told to")
        numbers = " or ".join(map(str, leaked))
        return [f"connection {numbers} of {self.provider.settings.name}"] if leaked else []

    def restore(self) -> Restored:
        restored, listing = Restored.ROWS, read_listing(self.session, self._database)
        if added := listing.kinds.keys() - self._listing.kinds.keys():
            kinds = ((listing.kinds[table], name(table)) for table in added)
            batch(
                self.session, *(f"DROP {'VIEW' if k == 'VIEW' else 'TABLE'} {n}" for k, n in kinds)
            )
            restored, listing = Restored.CATALOG, read_listing(self.session, self._database)
        if listing != self._listing:
            raise NeedsRebuild("the test changed the catalog")
        if odd := listing.kinds.keys() - {*self._shapes, *self._restarts, *_named(listing, "VIEW")}:
            raise NeedsRebuild(f"{min(odd)} has an unusual storage engine")
        if any(keeps_history(ddl) for ddl, _ in self._definitions.values()):
            raise NeedsRebuild("a table is system-versioned")
        rows, counters = self._differences(list(listing.kinds))
        if rows or counters:
            self._put_back(rows, counters)
            if any(self._differences(sorted({*rows, *counters}))):
                raise NeedsRebuild("a table came back different")
        return restored

    def digest(self) -> object | None:
        session = self.session
        session.run("SET lock_wait_timeout = 0")
        try:
            listing = read_listing(session, self._database)
            definitions = read_definitions(session, list(listing.kinds))
            same = _ddl(definitions) == _ddl(self._definitions)
            shapes = self._shapes if same else self._read_shapes(listing, definitions)
            state = listing, definitions, self._read_contents(shapes, listing)
        finally:
            session.run("SET lock_wait_timeout = 5")
        return CLEAN if state == (self._listing, self._definitions, self._contents) else state

    def _differences(self, tables: list[str]) -> tuple[list[str], list[str]]:
        """The tables whose rows have changed, and those whose counter has."""
        definitions = read_definitions(self.session, tables)
        if any(ddl != self._definitions[table][0] for table, (ddl, _) in definitions.items()):
            raise NeedsRebuild("the test altered a table")
        counters = [table for table in tables if definitions[table] != self._definitions[table]]
        exact = {t: self._shapes[t].content for t in tables if t in self._seeds}
        exact |= {t: f"SELECT * FROM {name(t)}" for t in tables if t in self._restarts}
        empty = [table for table in tables if table in self._shapes and table not in exact]
        tests = (f"EXISTS (SELECT 1 FROM {name(table)})" for table in empty)
        (filled,), *contents = batch(
            self.session, f"SELECT {', '.join([*tests, '0'])}", *exact.values()
        )
        rows = [table for table, has_rows in zip(empty, filled, strict=False) if has_rows]
        rows += [t for t, found in zip(exact, contents, strict=True) if found != self._contents[t]]
        return rows, counters

    def _put_back(self, rows: list[str], counters: list[str]) -> None:
        session, tables = self.session, [table for table in rows if table in self._shapes]
        # A trigger cannot be turned off. All of a table's go, so that they come back in order.
        triggers = [
            trigger[1:]
            for table in tables
            if any(self._would_fire(table, event) for event, *_ in self._triggers.get(table, ()))
            for trigger in self._triggers[table]
        ]
        undo = [self._shapes[table].undo(session, self._seeds.get(table, [])) for table in tables]
        batch(
            session,
            *(f"DROP TRIGGER {name(trigger)}" for trigger, *_ in triggers),
            *(["BEGIN"] if all("ENGINE=InnoDB" in self._definitions[t][0] for t in tables) else []),
            *(delete for delete, *_ in undo),
        )
        for _, *inserts in undo:
            for insert in inserts:
                session.run(insert)
        batch(
            session,
            "COMMIT",
            *(self._restarts[sequence] for sequence in rows if sequence in self._restarts),
            *(
                f"ALTER TABLE {name(t)} AUTO_INCREMENT = {self._definitions[t][1]}"
                for t in counters
            ),
        )
        for _, mode, statement, charset, collation in triggers:
            context = "SET sql_mode = %s, character_set_client = %s, collation_connection = %s"
            session.run(context, mode, charset, collation)
            session.run(statement)
        if triggers:
            session.run(SETTINGS)
            if read_listing(session, self._database) != self._listing:
                raise NeedsRebuild("a trigger came back different")

    def _would_fire(self, table: str, event: str) -> bool:
        return event == "DELETE" or (event == "INSERT" and table in self._seeds)

    def _uncache(self, sequence: str) -> str:
        """Drops the values that the server has set aside, so that the next use of one shows."""
        value = self.session.value(f"SELECT NEXTVAL({name(sequence)})")
        restart = f"ALTER SEQUENCE {name(sequence)} RESTART WITH {value:d}"
        self.session.run(restart)
        return restart

    def _read_shapes(self, listing: Listing, ddl: dict[str, tuple[str, int]]) -> dict[str, Shape]:
        tables = _named(listing, "BASE TABLE") + _named(listing, "SYSTEM VERSIONED")
        return read_shapes(self.session, [table for table in tables if is_plain(ddl[table][0])])

    def _read_contents(self, shapes: dict[str, Shape], listing: Listing) -> dict[str, Any]:
        queries = {table: shape.content for table, shape in shapes.items()}
        queries |= {t: f"SELECT * FROM {name(t)}" for t in _named(listing, "SEQUENCE")}
        return dict(zip(queries, batch(self.session, *queries.values()), strict=True))

    def _other_sessions(self) -> dict[int, str]:
        """What each other connection to the database is doing."""
        url, own = self.connector.url, self.session.connection.thread_id()
        rows = self.session.run("SHOW PROCESSLIST")
        return {
            number: command
            for number, user, _, database, command, *_ in rows
            if database == url.database
            and number != own
            and (user == url.username or not self.provider.settings.disposable)
        }

    def _suspects(self, idle: set[int]) -> list[int]:
        """Gives the sessions that may hold a transaction.

        No view shows transactions promptly, but each holds a lock on the tables that it used.
        """
        other_sessions = {
            number: doing for number, doing in self._other_sessions().items() if number not in idle
        }
        if not other_sessions:
            return []
        tables = [t for t, kind, *_ in self.session.run("SHOW FULL TABLES") if kind != "VIEW"]
        if tables:
            # One by one: with GTIDs, MySQL refuses to lock InnoDB and MyISAM tables together.
            locks = (f"LOCK TABLES {name(table)} WRITE" for table in tables)
            try:
                batch(self.session, "SET lock_wait_timeout = 0", *locks)
            except self.session.Error as error:
                if error.args[0] != _LOCK_TIMEOUT:
                    raise
                return list(other_sessions)
            finally:
                batch(self.session, "UNLOCK TABLES", "SET lock_wait_timeout = 5")
        return [number for number, doing in other_sessions.items() if doing == "Query"]

    def _connect(self) -> AdminConnection:
        return connect(self.connector)


def _named(listing: Listing, kind: str) -> list[str]:
    return [table for table, its_kind in listing.kinds.items() if its_kind == kind]


def _ddl(definitions: dict[str, tuple[str, int]]) -> dict[str, str]:
    return {table: ddl for table, (ddl, _) in definitions.items()}
