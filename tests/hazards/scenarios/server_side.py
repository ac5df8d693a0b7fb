"""Work that PostgreSQL does inside one statement: functions, defaults and row locks."""

import pytest

SCHEMA = """
    CREATE TABLE t (id int, n int);
    INSERT INTO t VALUES (1, 0), (2, 0);
    CREATE FUNCTION bump_timestamp(int) RETURNS int LANGUAGE sql
        AS 'UPDATE t SET n = n + 1 WHERE id = $1 RETURNING n';
    CREATE FUNCTION peek() RETURNS int LANGUAGE sql AS 'SELECT 1';
    CREATE TABLE identity_a (at int GENERATED ALWAYS AS IDENTITY);
    CREATE TABLE identity_b (at int DEFAULT nextval('identity_a_at_seq'));
    CREATE SEQUENCE ids;
    CREATE DOMAIN global_id AS int DEFAULT nextval('ids');
    CREATE TABLE domain_a (at global_id);
    CREATE TABLE domain_b (at global_id);
    CREATE TABLE clock_a (at timestamptz DEFAULT clock_timestamp());
    CREATE TABLE clock_b (at timestamptz DEFAULT clock_timestamp())
"""


def send(db, *statements):
    with db.engine.begin() as connection:
        results = [connection.exec_driver_sql(sql) for sql in statements]
        return [result.scalar() for result in results if result.returns_rows]


def schema(db):
    send(db, SCHEMA)


pytestmark = pytest.mark.storeproof(schema=schema, providers=["postgres"])
calls = pytest.mark.parametrize(
    "sql", ["SELECT bump_timestamp(1)", "SELECT bump_timestamp(id) FROM t WHERE id = 1"]
)


@calls
def test_ok_a_crash_around_a_function_that_writes(provider_db, crash, sql):
    crashed = crash(lambda db: send(db, sql))
    assert send(provider_db, "SELECT sum(n) FROM t") == [int(crashed.committed)]


def test_ok_a_crash_around_a_function_that_only_reads(crash):
    assert not crash(lambda db: send(db, "SELECT peek() FROM t")).committed


@calls
def test_ok_two_calls_of_a_function_that_writes(provider_db, interleave, sql):
    interleave(lambda db: send(db, sql), lambda db: send(db, sql))
    assert send(provider_db, "SELECT sum(n) FROM t") == [2]


@pytest.mark.parametrize("kind", ["identity", "domain", "clock"])
def test_caught_tables_that_share_a_counter_or_the_clock(interleave, kind):
    def writer(table):
        return lambda db: send(db, *[f"INSERT INTO {table} DEFAULT VALUES RETURNING at"] * 2)

    a, b = (one.value for one in interleave(writer(f"{kind}_a"), writer(f"{kind}_b")))
    assert not a[0] < b[0] < a[1] < b[1]


def lock(interleave, sql):
    attempts = interleave(*[lambda db: send(db, sql)] * 2, preemptions=None)
    assert [attempt.ok for attempt in attempts] == [True, True]


def test_ok_rows_locked_in_no_order(interleave):
    lock(interleave, "SELECT id FROM t FOR UPDATE")


def test_ok_rows_locked_in_order(interleave):
    lock(interleave, "SELECT id FROM t ORDER BY id FOR UPDATE")
