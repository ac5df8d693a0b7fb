"""What the guard decides, as tables. The server is real, but only its catalog is ever read."""

from contextlib import suppress
from dataclasses import dataclass, replace

import psycopg
import pytest

from storeproof.observe.guard.access import KnownDatabases
from storeproof.observe.guard.clients import ClientCall
from storeproof.observe.guard.guard import Guard
from storeproof.observe.guard.journal import Created, Journal, Lent, Server, ServerObjects
from storeproof.observe.locations import Location, location_in_text
from storeproof.observe.sql.reach import ServerObject
from storeproof.problems import StoreproofError

OURS = "storeproof_lent"
NEW = "never_really_created"
"""The server has no database or role of this name. It does have template1 and pg_monitor."""


def at(database, port=1, family="postgresql", host="localhost"):
    return Location(family, database, host, port)


@dataclass
class Call(ClientCall):
    connection: psycopg.Connection | None = None

    def ask(self, sql):
        if self.connection is None:
            raise LookupError("it cannot be asked")
        return self.connection.execute(sql).fetchone()[0]


@pytest.fixture
def journal(tmp_path):
    (tmp_path / "journal").mkdir()
    return Journal(str(tmp_path / "journal"))


@pytest.fixture
def decide(postgres, journal):
    """Gives the refusal of the last statement, or nothing. The earlier ones must be let through."""

    def decide(*statements, on=OURS, asks=True, level="on", listed=None, dedicated=False, **call):
        databases = KnownDatabases([at("reports")], journal)
        server = Server(at(OURS), listed, dedicated)
        databases.lend(Lent(databases.parent, OURS, server), server)
        guard = Guard(databases, "The advice.")
        guard.level = level
        *earlier, last = (
            Call("psql", at(on), sql, connection=connection if asks else None, **call)
            for sql in statements
        )
        for one in earlier:
            guard.check_command(one)
        try:
            guard.check_command(last)
        except StoreproofError as error:
            assert guard.take_refusals() == [error.problem]
            return str(error)
        return ""

    with psycopg.connect(postgres, autocommit=True) as connection:
        yield decide


ONLY_SQL = {"sends_only_sql": True}
LENIENT = ONLY_SQL | {"level": "lenient", "on": "theirs"}
UNASKED = {"asks": False}
LISTED = {"listed": ServerObjects(["Listed"], ["Member"])}
DEDICATED = LISTED | {"dedicated": True}


@pytest.mark.parametrize(
    ("statements", "options", "refusal"),
    [
        (["DELETE FROM t"], {}, ""),
        (["DELETE FROM t"], {"on": "reports"}, ""),
        (["DELETE FROM t"], {"on": "theirs"}, "psql at "),
        (["SELECT 1"], ONLY_SQL | {"on": "theirs"}, "/theirs, which Storeproof did not hand out"),
        (["DELETE FROM t"], {"on": "theirs", "level": "off"}, ""),
        (["DELETE FROM t"], {"others": [at("reports"), at("theirs")]}, "The advice."),
        (["DELETE FROM t"], {"others": [at("reports")]}, ""),
        # A suite that makes its own databases has to start from another.
        (["SELECT 1"], LENIENT, ""),
        (["SELECT * FROM pg_catalog.pg_database"], LENIENT, ""),
        ([f"CREATE DATABASE {NEW}"], LENIENT, ""),
        ([f"DROP DATABASE IF EXISTS {NEW}"], LENIENT, ""),
        ([f"CREATE DATABASE {NEW}; DELETE FROM t"], LENIENT, "/theirs"),
        (["CREATE TABLE t (n int)"], LENIENT, "/theirs"),
        (["SELECT * FROM t"], LENIENT, "/theirs"),
        (["SELECT 1"], {"level": "lenient", "on": "theirs"}, "/theirs"),
        ([f"CREATE DATABASE {NEW}"], ONLY_SQL | {"on": "postgres"}, ""),
        (["DELETE FROM t"], ONLY_SQL | {"on": "postgres"}, "/postgres"),
        # What exists is protected, and so is what may.
        (["DROP DATABASE template1"], {}, "the database template1 of the whole server"),
        (["ALTER ROLE pg_monitor LOGIN"], {}, "the role pg_monitor"),
        (["ALTER SYSTEM SET work_mem = 1"], {}, "whole server"),
        ([f"DROP ROLE IF EXISTS {NEW}, pg_monitor"], {}, "pg_monitor"),
        ([f"DROP ROLE IF EXISTS {NEW}"], {}, ""),
        ([f"DROP ROLE IF EXISTS {NEW}"], UNASKED, NEW),
        (['DROP ROLE IF EXISTS "it\'s"'], {}, "it's"),
        (["DROP ROLE IF EXISTS \"a' AND 'b' = 'c\""], {}, "'b' = 'c"),
        (
            [f"CREATE ROLE {NEW}", f"DO 'BEGIN DROP ROLE {NEW}; END'", f"DROP ROLE {NEW}"],
            UNASKED,
            "",
        ),
        (["BEGIN"], {"on": "theirs"}, "/theirs"),
        (["DETACH other"], {"on": "theirs"}, ""),
        ([f"ALTER DATABASE {OURS} SET work_mem = 1"], UNASKED, ""),
        ([f"DROP ROLE {OURS}"], UNASKED, OURS),
        (["DROP DATABASE listed"], LISTED, "listed"),
        (["DROP ROLE member"], LISTED, "member"),
        (["DROP ROLE listed"], LISTED | UNASKED, ""),
        (["DROP DATABASE template1"], LISTED, "template1"),
        (["DROP DATABASE template1"], DEDICATED, ""),
        # Only a statement that cannot have met an older one makes it the run's.
        ([f"CREATE ROLE {NEW}", f"DROP ROLE {NEW}"], UNASKED, ""),
        ([f"CREATE ROLE {NEW}", f"DROP ROLE {NEW}", f"DROP ROLE {NEW}"], UNASKED, NEW),
        ([f"CREATE ROLE {NEW}", f"DROP DATABASE {NEW}"], UNASKED, NEW),
        ([f"CREATE ROLE IF NOT EXISTS {NEW}", f"DROP ROLE {NEW}"], UNASKED, NEW),
        ([f"CREATE OR REPLACE ROLE {NEW}"], UNASKED, NEW),
        ([f"CREATE ROLE {NEW}; SELECT 1", f"DROP ROLE {NEW}"], UNASKED, NEW),
        (["CREATE ROLE pg_monitor", "DROP ROLE pg_monitor"], {}, "pg_monitor"),
    ],
)
def test_a_statement(decide, statements, options, refusal):
    found = decide(*statements, **options)

    assert refusal in found and bool(found) == bool(refusal)


def test_what_the_server_lacked_is_the_runs_once_it_is_created(decide):
    assert decide("DELETE FROM t", on=NEW)
    assert not decide(f"CREATE DATABASE IF NOT EXISTS {NEW}")
    assert not decide("DELETE FROM t", on=NEW.upper())
    assert not decide(f"DROP DATABASE {NEW}", asks=False)
    assert decide("DELETE FROM t", on=NEW)


@pytest.mark.parametrize(
    ("sql", "refusal"),
    [
        ("SELECT * FROM listed.t", "Leave the database's name out"),
        ("SELECT * FROM missing.t", ""),
        (f"SELECT * FROM {OURS}.t", ""),
        ("SELECT * FROM reports.t", ""),
        ("USE second", "/second"),
        ("USE missing", "/missing"),
        ("CREATE DATABASE missing; USE missing", ""),
        ("CREATE DATABASE IF NOT EXISTS listed; USE listed", "/listed"),
        (f"USE {OURS.upper()}", ""),
    ],
)
@pytest.mark.parametrize("start", [OURS, "listed"])
def test_another_databases_name_on_a_server_that_cannot_be_asked(journal, sql, refusal, start):
    """From a foreign database, only a statement that leaves it is let through."""
    if start == "listed" and not sql.startswith("USE"):
        refusal = "/listed"
    databases = KnownDatabases([at("reports", family="mysql")], journal)
    server = Server(at(OURS, family="mysql"), ServerObjects(["listed", "second", "reports"]))
    databases.lend(Lent(databases.parent, OURS, server), server)
    guard = Guard(databases)
    guard.level = "on"
    call = Call("mysql", at(start, family="mysql"), sql)

    if refusal:
        with pytest.raises(StoreproofError, match=refusal):
            guard.check_command(call)
    else:
        guard.check_command(call)
    assert len(guard.take_refusals()) == bool(refusal)


@pytest.mark.parametrize(
    ("location", "kind"),
    [
        (at(OURS), "handed out"),
        (at("Reports", port=7), "allowed"),
        (at("reports", host="other.invalid"), "foreign"),
        (at("reports", family="mysql"), "foreign"),
        (at("any", port=2), "allowed"),
        (at("Made"), "scratch"),
        (at("made", port=4), "foreign"),
        (at("theirs"), "foreign"),
        (at("new", port=3), "scratch"),
        (at("old", port=3), "foreign"),
        (at("", port=3), "foreign"),
    ],
)
@pytest.mark.parametrize("is_child", [False, True])
def test_whose_a_database_is(journal, location, kind, is_child):
    databases = KnownDatabases([at("reports", port=None), at("", port=2)], journal)
    shared = Server(at(OURS), ServerObjects([]))
    dedicated = Server(at("storeproof_second", port=3), ServerObjects(["Old"]), is_dedicated=True)
    for name, server in (OURS, shared), ("storeproof_second", dedicated):
        databases.lend(Lent(databases.parent, name, server), server)
    KnownDatabases([], journal).lend(Lent("another worker", "theirs", None), None)
    journal.append(Created(at(OURS), [ServerObject("database", "made")]))
    if is_child:
        databases = KnownDatabases(databases.allowed, journal, databases.parent)

    assert databases.of(location)[:2] == (kind, location)


@pytest.mark.parametrize(
    ("name", "kind", "may_change"),
    [
        ("old.db", "foreign", False),
        ("made.db", "scratch", True),
        ("data/old.db", "allowed", True),
        ("exports/old.db", "foreign", True),
        ("missing.db", "scratch", False),
    ],
)
def test_whose_a_file_is(tmp_path, journal, name, kind, may_change):
    root = tmp_path.resolve()
    allowed = [Location("sqlite", str(root / "data")), Location("file", str(root / "exports"))]
    databases = KnownDatabases([*allowed, Location("sqlite"), at(str(root))], journal)
    journal.made.add(str(root / "made.db"))
    if name != "missing.db":
        (root / name).parent.mkdir(exist_ok=True)
        (root / name).write_bytes(b"data")

    assert databases.of(Location("sqlite", str(root / name))).kind == kind
    assert databases.may_change_file(str(root / name)) == may_change
    assert databases.of(Location("sqlite")).kind == "allowed"


@pytest.mark.parametrize(
    ("level", "is_allowed", "sql", "refusal"),
    [
        ("on", True, "SELECT 1", ""),
        ("on", False, "SELECT 1", "did not hand out"),
        ("lenient", False, "SELECT 1", ""),
        ("lenient", False, "SELECT * FROM missing", "did not hand out"),
        ("off", False, "SELECT 1", ""),
        ("on", True, f"DROP ROLE IF EXISTS {NEW}", ""),
        ("on", True, "DROP ROLE pg_monitor", "the role pg_monitor"),
    ],
)
def test_a_drivers_statement_after_another(postgres, journal, level, is_allowed, sql, refusal):
    """The guard remembers whose the connection is. The server itself would refuse that DROP."""
    server = replace(location_in_text(postgres), database="")
    guard = Guard(KnownDatabases([server] * is_allowed, journal))

    with guard.installed(), psycopg.connect(postgres, autocommit=True) as connection:
        guard.level = "lenient"
        connection.execute("SELECT 0")
        guard.level = level
        with suppress(StoreproofError):
            connection.execute(sql)

    found = [problem.message for problem in guard.take_refusals()]
    assert [refusal in message for message in found] == [True] * bool(refusal)
