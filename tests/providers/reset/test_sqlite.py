"""SQLite's files: whose they are, and what a test may do to them."""

import os
import sqlite3
import subprocess
import sys
import tempfile
from contextlib import closing
from pathlib import Path

import pytest
from sqlalchemy import URL, make_url

from storeproof import systems
from storeproof.observe.dispatch import own_work
from storeproof.problems import StoreproofError
from tests.providers.backends import new_name, provider_for
from tests.providers.reset.shop import Bench, Shop, commit, send


@pytest.fixture
def mode():
    return "sqlite"


@pytest.fixture
def provider(tmp_path, monkeypatch):
    folder = tmp_path / "a 100% odd #folder"
    folder.mkdir()
    monkeypatch.setattr(tempfile, "tempdir", str(folder))
    monkeypatch.setenv("TMPDIR", str(folder))
    return provider_for("sqlite", "")


def test_a_killed_run_leaves_what_leftovers_finds_and_a_live_one_does_not(provider):
    dead, live = new_name(), new_name()
    script = (
        "import os; from storeproof.providers.api import base\n"
        "from storeproof.providers.backends.sqlite import provider as sqlite\n"
        f"sqlite.Sqlite(base.Settings('sqlite')).create({dead!r}) or os._exit(0)"
    )
    subprocess.run([sys.executable, "-c", script], check=True)
    provider.create(live)
    cleaner = provider_for("sqlite", "")

    assert cleaner.leftovers() == [dead]

    cleaner.drop(dead)
    cleaner.drop(live)
    assert os.listdir(tempfile.tempdir) == [live]
    provider.drop(live)
    assert os.listdir(tempfile.tempdir) == []


def test_a_folder_with_our_prefix_and_no_mark_is_never_touched(provider):
    name = new_name()
    theirs = Path(tempfile.tempdir, name, "data", "test.db")
    theirs.parent.mkdir(parents=True)
    theirs.write_text("precious")

    with pytest.raises(FileExistsError):
        provider.create(name)
    provider.wipe(name)
    provider.drop(name)

    assert provider.leftovers() == []
    assert theirs.read_text() == "precious"


def test_every_form_of_the_url_is_recognised(provider, tmp_path, monkeypatch):
    name = new_name()
    provider.create(name)
    file = Path(provider.dsn(name))
    link = tmp_path / "link" if not systems.IS_WINDOWS else file.parent  # It takes a privilege.
    if link != file.parent:
        link.symlink_to(file.parent)
    monkeypatch.chdir(file.parent)
    uri = URL.create("sqlite", database=file.as_uri(), query={"uri": "true", "mode": "rw"})

    for url in ["sqlite:///test.db", f"sqlite+aiosqlite:///{link}/test.db", uri]:
        assert provider.owns(name, provider.locate(make_url(url)))
    for url in ["sqlite://", "sqlite:///:memory:", "sqlite:///../../test.db", "mysql:///test.db"]:
        assert not provider.owns(name, provider.locate(make_url(url)))
    monkeypatch.chdir(tmp_path)
    provider.drop(name)


@pytest.mark.parametrize(
    "harm",
    [
        Path.unlink,
        lambda file: file.write_bytes(b""),
        lambda file: file.write_bytes(b"no database" * 1000),
        lambda file: file.with_name("attached.db").write_text("beside it"),
    ],
    ids=["removed", "emptied", "damaged", "neighbour"],
)
def test_harm_to_the_file_is_undone(bench, harm):
    file = Path(bench.workspace.dsn)
    bench.workspace.close_idle()
    harm(file)

    assert bench.reset() == []
    assert [name for name in os.listdir(file.parent) if name[0] != "."] == [file.name]


def test_a_stranded_connection_cannot_upset_a_later_transaction(bench):
    stranded = sqlite3.connect(bench.workspace.dsn)
    stranded.execute("INSERT INTO ledger VALUES (1)")
    assert len(bench.reset()) == 1

    with bench.engine.begin() as connection:
        send(connection, "INSERT INTO ledger VALUES (2)")
        stranded.close()

    assert commit(bench.other, "SELECT * FROM ledger") == [(2,)]


def test_connecting_does_not_wait_for_a_lock(bench):
    with bench.engine.begin() as holder:
        send(holder, "BEGIN EXCLUSIVE")

        assert commit(bench.engine, "PRAGMA busy_timeout") == [(5000,)]


def test_a_journal_mode_that_the_schema_chose_is_kept(pool):
    class InWalMode(Shop):
        def __call__(self, db):
            commit(db.engine, "PRAGMA journal_mode = WAL")
            super().__call__(db)

    bench = Bench(pool, InWalMode())
    for change in ["DELETE FROM perks", "PRAGMA journal_mode = DELETE"]:
        bench.workspace.close_idle()
        commit(bench.engine, change)

        assert bench.reset() == []
    assert commit(bench.engine, "PRAGMA journal_mode") == [("wal",)]


@pytest.mark.parametrize("journal", ["DELETE", "WAL"])
@pytest.mark.parametrize("name", ["built.db", "later.db", "folder/later.db"])
def test_an_idle_connection_to_a_file_beside_the_database_sees_the_reset(pool, name, journal):
    def open_beside(dsn):
        file = Path(dsn).parent / name
        file.parent.mkdir(exist_ok=True)
        connection = sqlite3.connect(file, isolation_level=None)
        connection.execute(f"PRAGMA journal_mode = {journal}")
        connection.execute("CREATE TABLE IF NOT EXISTS log (n)")
        return connection

    class WithNeighbour(Shop):
        def __call__(self, db):
            if name == "built.db":
                open_beside(db.dsn).close()

    bench = Bench(pool, WithNeighbour())
    with pool._guard.guarding():
        idle = open_beside(bench.workspace.dsn)
        idle.execute("INSERT INTO log VALUES (1)")

    assert bench.reset() == []
    idle.execute("CREATE TABLE IF NOT EXISTS log (n)")
    idle.execute("INSERT INTO log VALUES (2)")
    assert idle.execute("SELECT n FROM log").fetchall() == [(2,)]
    idle.close()


def test_where_an_open_file_stays_a_locked_one_is_left_behind_unless_its_address_is_fixed(
    pool, monkeypatch
):
    monkeypatch.setattr(systems, "CAN_REMOVE_OPEN_FILES", False)
    bench = Bench(pool, Shop())
    provider, old = bench.workspace.provider, bench.workspace.dsn

    # Under `own_work` a connection is unknown to the reset, as a child process's would be.
    with own_work(), closing(sqlite3.connect(old)) as stranded:
        stranded.execute("INSERT INTO ledger VALUES (1)")
        assert len(bench.reset()) == 1
        stranded.commit()
    assert commit(bench.engine, "SELECT * FROM ledger") == []
    assert not bench.workspace.owns_url(URL.create("sqlite", database=old))

    assert bench.reset() == []
    assert commit(bench.other, "SELECT * FROM ledger") == []
    assert bench.workspace.owns_url(bench.other.url)

    provider.has_fixed_address, place = True, provider.dsn(bench.workspace.name)
    with own_work(), closing(sqlite3.connect(place)) as stranded:
        stranded.execute("INSERT INTO ledger VALUES (1)")
        with pytest.raises(StoreproofError, match=r"cleanup-failed.*still in use"):
            pool.reset(bench.schema)
        stranded.commit()
        assert commit(pool.take(bench.schema).engine, "SELECT * FROM ledger") == []
    assert provider.dsn(pool.take(bench.schema).name) == place


def test_a_folder_that_an_open_file_kept_is_removed_by_a_later_run(provider):
    first, later = new_name(), new_name()
    provider.create(first)
    with closing(sqlite3.connect(provider.dsn(first))) as idle:
        idle.execute("CREATE TABLE t (n)")
        provider.drop(first)

    provider.create(later)
    provider.drop(later)

    assert os.listdir(tempfile.tempdir) == []
