import threading
from types import SimpleNamespace

import pytest
from sqlalchemy import Column, Integer, MetaData, Table, create_mock_engine, func, select
from sqlalchemy.exc import DBAPIError, IntegrityError

from storeproof.suites.kit.clauses.base import THREADS, all_succeed
from storeproof.suites.kit.columns import Name
from storeproof.suites.kit.transactions import (
    MAX_TRIES,
    Transactions,
    changed,
    in_chunks,
    lock_row,
)

metadata = MetaData()
counters = Table(
    "counters",
    metadata,
    Column("name", Name(), primary_key=True),
    Column("locks", Integer, nullable=False, default=0),
    Column("total", Integer, nullable=False, default=0),
)
pytestmark = pytest.mark.storeproof(suite="Transactions", schema=metadata)


@pytest.fixture
def sql(provider_db):
    return Transactions(provider_db.engine)


def add(name, **values):
    return lambda connection: connection.execute(counters.insert().values(name=name, **values))


def totals(connection):
    return dict(connection.execute(select(counters.c.name, counters.c.total)).all())


def test_a_write_commits_unless_its_work_raises(sql):
    def fails(connection):
        add("lost")(connection)
        raise LookupError

    sql.write(add("kept"))
    with pytest.raises(LookupError):
        sql.write(fails)

    assert sql.read(totals) == {"kept": 0}


def test_a_duplicate_starts_the_work_again_in_a_new_transaction(sql):
    sql.write(add("taken"))
    seen = []

    def work(connection):
        seen.append(totals(connection))
        add("mine")(connection)
        if len(seen) == 1:
            add("taken")(connection)
        return "done"

    assert sql.write(work) == "done"
    assert seen == [{"taken": 0}] * 2
    assert sql.read(totals) == {"taken": 0, "mine": 0}


def test_retries_end_and_other_integrity_errors_get_none(sql):
    sql.write(add("taken"))

    for write, expected in (add("taken"), MAX_TRIES), (add("new", total=None), 1):
        tries = []
        with pytest.raises(IntegrityError):
            sql.write(lambda c, tries=tries, write=write: (tries.append(1), write(c)))
        assert len(tries) == expected


def test_a_read_sees_what_was_committed_before_each_statement(sql):
    def work(connection):
        before = totals(connection)
        sql.write(add("new"))
        return before, totals(connection)

    assert sql.read(work) == ({}, {"new": 0})


def test_changed_tells_whether_a_row_matched_even_if_its_values_stay(sql):
    sql.write(add("a"))
    update, delete = counters.update().values(total=0), counters.delete()

    for statement in update, delete:
        assert not sql.write(lambda c, s=statement: changed(c, s.filter_by(name="b")))
        assert sql.write(lambda c, s=statement: changed(c, s.filter_by(name="a")))


def test_lock_row_makes_rivals_take_turns_even_for_a_new_row(sql, race):
    def count(connection):
        lock_row(connection, counters, name="a")
        connection.execute(counters.update().values(total=totals(connection)["a"] + 1))

    all_succeed(race(*[lambda db: sql.write(count)] * THREADS))

    assert sql.read(totals) == {"a": THREADS}


def test_a_deadlock_victim_is_run_again(sql, race):
    sql.write(add("a"))
    sql.write(add("b"))
    # SQLite lets one writer in at a time, so there the two cannot meet.
    rivals = 1 if sql.engine.name == "sqlite" else 2
    each_holds_one, tries = threading.Barrier(rivals), []

    def cross(first, second):
        def work(connection):
            tries.append(first)
            bump = counters.update().values(total=counters.c.total + 1)
            connection.execute(bump.filter_by(name=first))
            if tries.count(first) == 1:
                each_holds_one.wait(30)
            connection.execute(bump.filter_by(name=second))

        return lambda db: sql.write(work)

    all_succeed(race(cross("a", "b"), cross("b", "a")))

    assert len(tries) > rivals
    assert sql.read(totals) == {"a": 2, "b": 2}


def test_chunks_cover_a_long_list_and_each_fits_a_statement(sql):
    names = [f"name {number}" for number in range(2201)]
    sql.write(lambda c: c.execute(counters.insert(), [{"name": name} for name in names]))

    counts = [select(func.count()).where(counters.c.name.in_(some)) for some in in_chunks(names)]

    assert sql.read(lambda c: [c.scalar(count) for count in counts]) == [500] * 4 + [201]
    assert list(in_chunks([])) == []


def odbc(state, message):
    prefix = f"[{state}] [Microsoft][ODBC Driver 18 for SQL Server][SQL Server]"
    return "mssql", Exception(state, prefix + message)


def oracle(code):
    return "oracle", Exception(SimpleNamespace(code=code))


# Written from the drivers' formats: no real SQL Server or Oracle raised these.
@pytest.mark.parametrize(
    ("server", "error", "kind"),
    [
        (*odbc("23000", "The duplicate key value is (1205). (2627) (SQLExecDirectW)"), "duplicate"),
        (*odbc("23000", "Duplicate row. (2601) (SQLExecute); [23000] Ended. (3621)"), "duplicate"),
        (*odbc("40001", "Process ID 52 was deadlocked. (1205) (SQLExecDirectW)"), "victim"),
        (*odbc("42000", "Snapshot update conflict. (3960) (SQLExecDirectW)"), "victim"),
        (*odbc("23000", "NULL in column 'a (2627) b'. (515) (SQLExecDirectW)"), None),
        (*oracle(1), "duplicate"),
        (*oracle(60), "victim"),
        (*oracle(8177), "victim"),
        (*oracle(1400), None),
    ],
)
def test_errors_of_sql_server_and_oracle_are_told_apart(server, error, kind):
    sql, wrapped = Transactions(create_mock_engine(f"{server}://", None)), DBAPIError("", (), error)

    assert (sql.is_duplicate(wrapped), sql.is_victim(wrapped)) == (
        kind == "duplicate",
        kind == "victim",
    )
