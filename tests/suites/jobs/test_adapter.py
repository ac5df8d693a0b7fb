"""What the SQL store does beyond the contract."""

from datetime import timedelta
from uuid import UUID

import pytest
from sqlalchemy import create_engine, func, select
from sqlalchemy.orm import Session

from storeproof.suites.jobs import FINAL, Beat, Done, Fail, Limits, Report, State
from storeproof.suites.jobs.clauses.helpers.given import (
    LATE,
    LEASE,
    NOW,
    QUEUE,
    WORKER,
    Given,
    report,
)
from storeproof.suites.jobs.sql import SqlJobStore, metadata
from storeproof.suites.kit.transactions import MAX_IN_LIST

pytestmark = pytest.mark.storeproof(suite="SqlJobStore", schema=metadata)


@pytest.fixture
def store(provider_db):
    return SqlJobStore(provider_db.engine)


@pytest.fixture
def given(store):
    return Given(store)


def test_it_joins_an_orm_session(provider_db, store, given):
    lost, kept = given.new(), given.new()

    with Session(provider_db.engine) as session:
        assert store.enqueue(lost, NOW, session)
        session.rollback()
        assert store.enqueue(kept, NOW, session)
        session.commit()

    assert [job.id for job in store.find()] == [kept.id]


def test_it_joins_a_connection_that_has_not_begun(provider_db, store, given):
    with provider_db.engine.connect() as connection:
        assert store.enqueue(given.new(), NOW, connection)
        connection.rollback()

    assert store.find() == []


def test_it_refuses_a_connection_with_no_transaction_in_its_database(provider_db, store, given):
    elsewhere = create_engine("sqlite://")
    autocommit = provider_db.engine.execution_options(isolation_level="AUTOCOMMIT")

    for engine, words in (elsewhere, "another URL"), (autocommit, "autocommit"):
        with engine.connect() as connection, pytest.raises(TypeError, match=words):
            store.enqueue(given.new(), NOW, connection)
    elsewhere.dispose()

    assert store.find() == []


def test_a_callers_old_snapshot_misleads_no_enqueue(provider_db, store, given):
    """MySQL's default isolation reads from the moment of the transaction's first read."""
    finished = given.running()
    child, rival = given.new(), given.new()

    with provider_db.engine.begin() as tx:
        assert tx.scalar(select(func.count()).select_from(metadata.tables["jobs"])) == 1
        store.settle([report(finished, Done())], NOW)
        store.enqueue(rival, NOW)

        assert store.enqueue(rival, NOW, tx) is False
        assert store.enqueue(given.new(id=child.id, parents=[finished.id, rival.id]), NOW, tx)

    assert store.get(child.id).waiting_on == {rival.id}


def test_lists_may_be_longer_than_a_server_takes_in_one_statement(store, given):
    late, early = given.running(), given.running(queue="last", lease=timedelta(seconds=1))
    unknown = [UUID(int=number) for number in range(2 * MAX_IN_LIST + 1)]

    assert store.heartbeat(WORKER, [*unknown, late.id], LEASE, NOW)[-2:] == [Beat.LOST, Beat.OK]
    assert store.expire([QUEUE, *map(str, unknown), "last"], [], 1, LATE) == 1
    assert store.get(early.id).state is State.FAILED
    stale = [Report(id, WORKER, 1, Done()) for id in unknown]
    assert store.settle([*stale, report(late, Done())], NOW)[-2:] == [False, True]


def test_any_uuid_any_limit_and_any_detail_are_taken(store, given):
    job = given.running(id=UUID("ffffffff-ffff-ffff-0fff-ffffffffffff"))

    assert store.expire([QUEUE], [], 2**70, NOW) == 0
    assert store.settle([report(job, Fail("a\0b\udcff"))], NOW) == [True]
    assert store.history(job.id)[-1].detail == "a\0b?"


def test_a_purge_leaves_no_row_of_the_job(provider_db, store, given):
    parent = given.job(tags=["tag"])
    given.child(parent)
    store.cancel(parent.id, NOW)

    assert store.purge(FINAL, NOW, 2) == 2

    with provider_db.engine.connect() as connection:
        assert [row for t in metadata.sorted_tables for row in connection.execute(t.select())] == []


def test_names_longer_than_the_columns_are_refused_up_front():
    with pytest.raises(ValueError, match=r"lower Limits\.name"):
        SqlJobStore(create_engine("sqlite://"), Limits(name=129))
