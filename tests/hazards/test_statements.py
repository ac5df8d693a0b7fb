import pytest

from storeproof.observe.classify import effect_of

CASES = {
    "private": ["BEGIN", "SAVEPOINT sa_1", "SET TRANSACTION ISOLATION LEVEL SERIALIZABLE"],
    "commit": ["COMMIT", " commit; ", "/* why */ END TRANSACTION"],
    "rollback": ["ROLLBACK"],
    "read": [
        "SELECT count(*) FROM t WHERE a IN (1, 2)",
        "SELECT \"set\" FROM t WHERE note = 'delete from; f(x)'",
        "-- why\nWITH c AS (SELECT 1) SELECT * FROM c",
    ],
    "lock": [
        "BEGIN IMMEDIATE",
        "SELECT a FROM t FOR UPDATE SKIP LOCKED",
        "SELECT a FROM t WITH (UPDLOCK)",
        "SELECT pg_advisory_xact_lock(hashtext('k'))",
        "SELECT date_trunc('day', a) FROM t",
        "ROLLBACK TO SAVEPOINT sa_1",
        "CREATE TABLE IF NOT EXISTS t (a int)",
    ],
    "write": [
        "UPDATE t SET a = 1",
        "WITH c AS (DELETE FROM t RETURNING a) SELECT * FROM c",
        "SELECT transfer(1, 2)",
        "SELECT * FROM transfer(1, 2)",
        "SELECT 1; TRUNCATE t",
        "BEGIN transfer(1, 2); END;",
        "CALL transfer()",
    ],
}


@pytest.mark.parametrize(("effect", "sql"), [(e, sql) for e, sqls in CASES.items() for sql in sqls])
def test_a_statement_is_sorted_by_what_others_can_notice(effect, sql):
    assert effect_of(sql, "postgresql") == effect


def test_no_function_writes_on_sqlite():
    assert effect_of("SELECT strftime('%s')", "sqlite") == "read"
