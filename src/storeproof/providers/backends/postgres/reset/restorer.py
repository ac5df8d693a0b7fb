"""PostgreSQL: find what changed in one query, undo that in one batch, and look again."""

from collections.abc import Sequence
from contextlib import suppress
from itertools import count
from typing import Any

from storeproof.observe.operations import activity
from storeproof.providers.backends.postgres.reset.counters import REPORT, WriteCounters
from storeproof.providers.backends.postgres.reset.seeds import Difference
from storeproof.providers.backends.postgres.reset.sessions import discard, end_busy, other_sessions
from storeproof.providers.backends.postgres.reset.state import (
    BUILT_IN_OBJECTS,
    CATALOG,
    EMPTY,
    LARGE_OBJECTS,
    LASTING_ADDITIONS,
    RELATIONS,
    USER_SCHEMAS,
    CountsByTable,
    Relation,
    Relations,
    RowCounts,
    read_layout,
)
from storeproof.providers.backends.postgres.reset.undo import Undo, UndoStatements
from storeproof.providers.sql.admin import AdminConnection
from storeproof.providers.sql.reset import (
    CLEAN,
    LARGE_TABLE_ROWS,
    NeedsRebuild,
    Restored,
    ServerRestorer,
)

VACUUM_EVERY = 100
MAX_PREPARED = 200
MANY_SEED_ROWS = 2000
"""With fewer rows in all large tables, reading them is as quick as asking who wrote them."""
_SETTINGS = {
    "lock_timeout": "2s",
    "statement_timeout": "120s",
    "idle_session_timeout": "0",
    "idle_in_transaction_session_timeout": "0",
    "transaction_timeout": "0",
    "default_transaction_isolation": "read committed",
    "default_transaction_read_only": "off",
    "synchronous_commit": "off",
    # An error, where a policy would have hidden rows from the probe.
    "row_security": "off",
    "extra_float_digits": "3",
    "client_min_messages": "error",
    "plan_cache_mode": "force_generic_plan",
    # The catalog's statistics do not show how few of its rows are the user's.
    "enable_seqscan": "off",
    "enable_bitmapscan": "off",
    "jit": "off",
    "synchronize_seqscans": "off",
    "stats_fetch_consistency": "none",
    "max_parallel_workers_per_gather": "0",
}
_NOW = "SELECT txid_current() % 4294967296"


class PostgresRestorer(ServerRestorer):
    _resets = 0
    _built = 0
    """The last transaction whose writes belong to the built state."""
    _numbers = count()
    _large = WriteCounters([], is_supported=False)

    def remember(self) -> None:
        session = self.session
        self._layout = read_layout(session, self._own_database)
        self._whole_probe = self._layout.probe()
        self._built = session.value(_NOW)
        self._counts = self._read_counts(self._whole_probe)
        self._undo = Undo(session, self._layout, self._counts, self._replica)
        self._relations = self._read_relations()
        self._built_in = self._batch(BUILT_IN_OBJECTS)
        self._unusual = activity.unusual
        large = [oid for oid in self._undo.seeds if self._counts[oid].old >= LARGE_TABLE_ROWS]
        if sum(self._counts[oid].old for oid in large) < MANY_SEED_ROWS:
            large = []
        self._large = WriteCounters(large, session.connection.info.server_version >= 150000)
        everything = CATALOG, LARGE_OBJECTS, *self._layout.tables, *self._layout.sequences
        self._probe = self._layout.probe([oid for oid in everything if oid not in large])
        # A custom setting that a session has once had reads as '' and never again as NULL.
        self._sets_config = session.value(
            "SELECT EXISTS (SELECT FROM pg_proc WHERE prosrc ~* 'set_config'"
            f" AND pronamespace IN {USER_SCHEMAS})"
        )

    @property
    def _own_database(self) -> bool:
        return not self.provider.settings.disposable

    def renew(self, connection: Any, needs_reconnect: bool) -> bool:
        # Also when it is spoilt: after a close, temporary tables go only in the server's own time.
        is_as_new = discard(connection)
        if is_as_new and self._large.is_used:
            with suppress(connection.Error):
                self._large.ask_to_report(connection)
        return is_as_new and not needs_reconnect and not self._sets_config

    def end_leaks(self, idle: Sequence[Any]) -> list[str]:
        known = [connection.info.backend_pid for connection in idle]
        others = other_sessions(self._own_database, self.namespace)
        present = self._batch(self._prepared(f"SELECT pid {others}"))
        leaks = []
        if any(pid not in known for (pid,) in present):
            leaks = end_busy(self.session, self._own_database, self.namespace, known)
        return leaks + self._end_two_phase()

    def restore(self) -> Restored:
        self._check_built_in_objects()
        restored, counts, expected = Restored.ROWS, self._look(), self._counts[CATALOG]
        relations = None
        if counts[CATALOG] != expected:
            # TRUNCATE replaces rows of pg_class, and changes nothing in them but the file.
            replaced = expected.old - counts[CATALOG].old
            if replaced and expected.new:
                raise NeedsRebuild("the catalog has rows so old that they would pass for a test's")
            relations = self._truncated_relations(replaced) if replaced else None
            if counts[CATALOG].new != expected.new + replaced:
                drops = self._undo.drop_additions(self.session)
                restored, counts = Restored.CATALOG, self._look(*drops, *self._reports)
            if counts[CATALOG][:2] != (expected.old - replaced, expected.new + replaced):
                raise NeedsRebuild("the test added to something that the schema built")
        # A cascade may fire a trigger that writes again.
        for _ in range(4):
            differences = self._compare(counts, relations or self._relations)
            if counts == self._counts and not differences:
                self._large.reported.clear()
                self._vacuum()
                return restored
            counts, relations = self._put_back(counts, differences, relations), None
        raise NeedsRebuild("rows came back as they were deleted")

    def _check_built_in_objects(self) -> None:
        """Looks only after a statement or a child process that could have changed one."""
        if self._own_database and self._unusual != activity.unusual:
            self._unusual = activity.unusual
            if self._batch(BUILT_IN_OBJECTS) != self._built_in:
                raise NeedsRebuild("the test changed something that came with the server")

    def digest(self) -> object | None:
        short_timeouts = "SET LOCAL lock_timeout = 100; SET LOCAL statement_timeout = 5000"
        with self.session.connection.transaction():
            self._batch("SET TRANSACTION ISOLATION LEVEL REPEATABLE READ", short_timeouts)
            catalog = self._layout.probe([CATALOG])
            if self._read_counts(catalog)[CATALOG] == self._counts[CATALOG]:
                counts = self._read_counts(self._whole_probe)
            else:
                counts = self._read_counts(read_layout(self.session, self._own_database).probe())
                # A temporary table goes in the server's own time, which is no change by anyone.
                [[new, writers, temporary]] = self._batch(self._prepared(LASTING_ADDITIONS))
                if new or temporary:
                    counts[CATALOG] = RowCounts(counts[CATALOG].old, new, writers)
        return CLEAN if counts == self._counts else counts

    def _look(self, *first: str, built: int | None = None) -> CountsByTable:
        """Takes the large tables to be as built: `_compare` sees to those."""
        counts = _counts(self._batch(*first, self._prepared(self._probe, built)))
        return counts | {oid: self._counts[oid] for oid in self._large.tables}

    def _read_relations(self) -> Relations:
        return {oid: Relation(*row) for oid, *row in self._batch(self._prepared(RELATIONS))}

    def _truncated_relations(self, replaced: int) -> Relations:
        """Raises unless new files explain all the catalog rows that were replaced."""
        now = {oid: one for oid, one in self._read_relations().items() if oid in self._relations}
        moved = [oid for oid, one in now.items() if one.file != self._relations[oid].file]
        if len(moved) != replaced or any(
            oid not in now or now[oid].definition != one.definition
            for oid, one in self._relations.items()
        ):
            raise NeedsRebuild("the test altered or dropped something that the schema built")
        if self._layout.views.intersection(moved):
            raise NeedsRebuild("a materialised view changed")
        return now

    def _compare(self, counts: CountsByTable, relations: Relations) -> dict[int, Difference]:
        """The large tables that differ, and the others that have lost seeds."""
        suspects, found = self._large.suspects(lambda sql: self._batch(self._prepared(sql))), {}
        for oid, seeds in self._undo.seeds.items():
            if relations[oid].file != self._relations[oid].file:
                found[oid] = seeds.everything()
            elif oid in suspects or counts.get(oid, EMPTY).old != self._counts[oid].old:
                is_short = self._counts[oid].old < LARGE_TABLE_ROWS
                found[oid] = (
                    seeds.everything() if is_short else seeds.compare(self.session, self._built)
                )
        return {oid: difference for oid, difference in found.items() if any(difference)}

    def _put_back(
        self, counts: CountsByTable, differences: dict[int, Difference], relations: Relations | None
    ) -> CountsByTable:
        """Gives the counts that it finds afterwards."""
        changed = [
            oid
            for oid in sorted(counts.keys() | self._counts.keys())
            if counts.get(oid) != self._counts.get(oid) and not (relations and oid == CATALOG)
        ]
        plan = self._undo.plan(changed, differences, self._built)
        deletes = [self._prepared(plan.delete)] if plan.delete else []
        if plan.before or relations:
            self._refill(plan, deletes, relations)
            return self._look()
        if self._undo.has_side_effects or self._large.is_used:
            return self._look(*deletes, *self._reports)
        # With no trigger or rule to run, nothing else can have changed.
        after = self._read_counts(self._layout.probe(changed), *deletes)
        return {oid: count for oid, count in counts.items() if oid not in changed} | after

    @property
    def _reports(self) -> list[str]:
        return [REPORT] if self._large.is_used else []

    def _refill(
        self, plan: UndoStatements, deletes: list[str], relations: Relations | None
    ) -> None:
        session, seeds = self.session, self._undo.seeds
        inserted: dict[int, dict[bytes, str]] = {oid: {} for oid in plan.differences}
        with session.connection.transaction():
            self._batch(*deletes, *plan.before, "SELECT 1")
            for oid, ctid, text in session.run(plan.refill) if plan.refill else ():
                inserted[oid][ctid] = text
            after, expected = self._look(*plan.after, *self._reports), dict(self._counts)
            for oid, rows in inserted.items():
                if not seeds[oid].came_back(plan.differences[oid], rows):
                    raise NeedsRebuild(
                        f"the seeds of {self._layout.tables[oid]} came back different"
                    )
                if oid not in self._large.tables:
                    expected[oid] = RowCounts(expected[oid].old - len(rows), len(rows), 0)
            if sum(after.pop(CATALOG)[:2]) != sum(expected.pop(CATALOG)[:2]):
                raise NeedsRebuild("the catalog changed during the reset")
            if any(
                after.get(oid, EMPTY)[:2] != expected.get(oid, EMPTY)[:2]
                for oid in after.keys() | expected.keys()
            ):
                raise NeedsRebuild("putting seeds back changed other rows")
            # Our own writes are newer than the build, so the build moves up to now.
            now = session.value(_NOW)
            counts = self._look(built=now)
        # Only after the commit: were that lost, the test's own writes would pass for seeds.
        self._built, self._counts, self._relations = now, counts, relations or self._relations
        for oid, difference in plan.differences.items():
            seeds[oid].move(difference, inserted[oid])
            if difference.extra is None or self._undo.has_rules:
                self._large.forget(oid)
            else:
                self._large.expect(oid, len(difference.extra) + len(difference.missing))

    def _end_two_phase(self) -> list[str]:
        if not self._two_phase or not self._own_database:
            return []
        names = self.session.column(
            "SELECT quote_literal(gid) FROM pg_prepared_xacts WHERE database = current_database()"
        )
        for name in names:
            self.session.run(f"ROLLBACK PREPARED {name}")
        return ["a prepared transaction" for _ in names]

    def _vacuum(self) -> None:
        """Vacuums now and then.

        Dead rows would slow every probe, and autovacuum comes only once a minute.
        """
        self._resets += 1
        if self._resets % VACUUM_EVERY:
            return
        catalogs = "OR relnamespace = 'pg_catalog'::regnamespace AND NOT relisshared"
        grown = self.session.column(
            "SELECT oid::regclass::text FROM pg_class WHERE relkind = 'r'"
            f" AND (relnamespace IN {USER_SCHEMAS} {catalogs if self._own_database else ''})"
            " AND pg_relation_size(oid) > (relpages + 1) * 8192::int8"
        )
        if grown:
            with suppress(self.session.Error):
                self.session.run(f"VACUUM (SKIP_LOCKED) {', '.join(grown)}")

    def _read_counts(self, probe: str, *first: str) -> CountsByTable:
        return _counts(self._batch(*first, self._prepared(probe)))

    def _prepared(self, sql: str, built: int | None = None) -> str:
        """The statement that runs `sql`, which is planned only once."""
        session = self.session
        if sql not in self._statements:
            name = f"storeproof_{next(self._numbers)}"
            if len(self._statements) >= MAX_PREPARED:
                session.run(f"DEALLOCATE {self._statements.pop(next(iter(self._statements)))}")
            session.run(f"PREPARE {name} (xid) AS {sql}")
            self._statements[sql] = name
        self._statements[sql] = name = self._statements.pop(sql)
        return f"EXECUTE {name} ('{built or self._built}')"

    def _batch(self, *statements: str) -> list[list[int]]:
        """Sends the statements in one round trip and transaction, and gives the last one's rows.

        It calls libpq itself, since a cursor would take as long as the server does.
        """
        connection = self.session.connection
        result = connection.pgconn.exec_("; ".join(statements).encode())
        if result.error_message or connection.closed:
            failure = ConnectionError if connection.closed else NeedsRebuild
            raise failure(result.error_message.decode(errors="replace"))
        value, columns = result.get_value, range(result.nfields)
        return [[int(value(row, column)) for column in columns] for row in range(result.ntuples)]

    def _connect(self) -> AdminConnection:
        session = self.connector.admin(
            application_name="storeproof-reset", client_encoding="utf8", prepare_threshold=None
        )
        self._statements: dict[str, str] = {}
        # The server may have restarted, which sets its counters to zero.
        self._large.forget()
        try:
            # Older servers lack some of them.
            session.run(
                "SELECT set_config(name, value, false)"
                " FROM unnest(%s::text[], %s::text[]) AS wanted (name, value)"
                " WHERE current_setting(name, true) IS NOT NULL",
                list(_SETTINGS),
                list(_SETTINGS.values()),
            )
            self._two_phase = session.value("SHOW max_prepared_transactions") != "0"
            self._replica = False
            # It takes a superuser, or a grant. With it, foreign keys and most triggers are off.
            with suppress(session.connection.ProgrammingError):
                session.run("SET session_replication_role = replica")
                self._replica = True
        except BaseException:
            session.close()
            raise
        return session


def _counts(rows: list[list[int]]) -> CountsByTable:
    return {oid: RowCounts(*count) for oid, *count in rows}
