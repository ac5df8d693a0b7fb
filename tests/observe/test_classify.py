import pytest

from storeproof.observe.classify import classify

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
    assert classify(sql, "postgresql").effect == effect


def test_no_function_writes_on_sqlite():
    assert classify("SELECT strftime('%s')", "sqlite").effect == "read"


@pytest.mark.parametrize(
    ("sql", "is_control", "uses_tables"),
    [
        ("/* app */ BEGIN", True, False),
        ('SAVEPOINT "s 1"', True, False),
        ("SET TIME ZONE 'UTC'", True, False),
        ("PRAGMA foreign_keys = ON", True, False),
        ("-- nothing", True, False),
        ("SELECT 1", False, False),
        ("SELECT 'FROM t'", False, False),
        ('SELECT a FROM "t"', False, True),
        ("SET a = 1; DELETE FROM t", False, True),
        ("CREATE TABLE IF NOT EXISTS t (a int)", False, True),
    ],
)
def test_what_counts_as_evidence(sql, is_control, uses_tables):
    statement = classify(sql, "postgresql")
    assert (statement.is_control, statement.uses_tables) == (is_control, uses_tables)


@pytest.mark.parametrize(
    ("family", "sql", "named"),
    [
        ("mysql", "DELETE FROM dev.users", {"dev"}),
        ("mysql", "DELETE FROM `Dev` . /* x */ `users` WHERE dev = 1", {"dev"}),
        ("mysql", "UPDATE t, dev.users SET n = 1", {"dev"}),
        ("mysql", "TRUNCATE dev.dev", {"dev"}),
        ("mysql", "RENAME TABLE t TO dev.t", {"dev"}),
        ("mysql", "SELECT dev.users.id FROM t dev", {"dev"}),
        ("mysql", r"SELECT 'it\'s' FROM dev.users -- '", {"dev"}),
        ("mysql", "/*!50000 DROP TABLE dev.users */", {"dev"}),
        ("mysql", "PREPARE s FROM 'DELETE FROM dev.users'", {"dev"}),
        ("mysql", "SELECT users.id, u.id FROM users JOIN other AS u", set()),
        ("mysql", "SELECT EXTRACT(YEAR FROM users.born) FROM users", set()),
        ("mysql", "INSERT INTO users VALUES (1) ON DUPLICATE KEY UPDATE users.n = 1", set()),
        ("mysql", "SELECT 'dev.users' FROM information_schema.tables # dev.users", set()),
        ("mssql", "DELETE FROM [dev].dbo.users", {"dev"}),
        ("mssql", "DELETE FROM dev..users", {"dev"}),
        ("mssql", "SELECT dbo.users.id FROM dbo.users", {"dbo"}),
        ("oracle", 'DELETE FROM "DEV".users', {"dev"}),
        ("postgresql", "DELETE FROM dev.users", set()),
    ],
)
def test_the_names_that_may_be_other_databases(family, sql, named):
    reach = classify(sql, family).reach
    assert (reach.databases if reach else set()) == named


@pytest.mark.parametrize(
    ("family", "sql", "changes"),
    [
        ("postgresql", "ALTER ROLE app PASSWORD 'x'", ["role app"]),
        ("postgresql", 'drop user if exists a, "B c"', ["role a", "role b c"]),
        ("postgresql", "SELECT 1; DROP DATABASE dev WITH (FORCE)", ["database dev"]),
        ("postgresql", "ALTER ROLE app SET search_path = a, b", ["role app"]),
        ("postgresql", "ALTER ROLE CURRENT_USER SET a = 1", ["role ?"]),
        ("postgresql", "ALTER ROLE app IN DATABASE own SET a = 1", ["role app+database own"]),
        (
            "postgresql",
            "DO $x$ BEGIN IF true THEN ALTER ROLE app LOGIN; END IF; END $x$",
            ["role app"],
        ),
        ("postgresql", "DO $$ BEGIN EXECUTE format('DROP ROLE %I', r); END $$", ["role ?"]),
        ("postgresql", "DO $$ BEGIN EXECUTE 'DROP ROLE ' || r; END $$", ["role ?"]),
        ("postgresql", "REASSIGN OWNED BY app TO other", ["role app"]),
        ("postgresql", "GRANT admins TO app", ["role app+role admins"]),
        ("postgresql", "REVOKE CONNECT ON DATABASE dev FROM PUBLIC", ["database dev+role ?"]),
        ("postgresql", "ALTER SYSTEM SET work_mem = 1", ["setting ?"]),
        ("postgresql", "UPDATE pg_database SET datallowconn = false", ["setting ?"]),
        ("postgresql", "GRANT SELECT ON t TO app", []),
        ("postgresql", "ALTER TABLE t DROP role", []),
        ("postgresql", "INSERT INTO log VALUES ('; drop user bob')", []),
        ("postgresql", "DROP USER MAPPING FOR app SERVER s", []),
        ("postgresql", "DROP SCHEMA dev", []),
        (
            "postgresql",
            "DO $$ BEGIN EXECUTE format('ALTER DATABASE %I SET a = 1', current_database()); END $$",
            [],
        ),
        ("mysql", "DROP SCHEMA IF EXISTS `dev`", ["database dev"]),
        ("mysql", "CREATE OR REPLACE DATABASE dev", ["database dev"]),
        ("mysql", "DROP USER 'a'@'%', b@localhost", ["role a", "role b"]),
        ("mysql", "ALTER USER a IDENTIFIED BY 'x', b IDENTIFIED BY 'y'", ["role a", "role b"]),
        ("mysql", "SET PASSWORD FOR 'a'@'%' = 'x'", ["role a"]),
        ("mysql", "SET PASSWORD = 'x'", ["role ?"]),
        ("mysql", "GRANT ALL ON *.* TO a", ["database ?+role a"]),
        ("mysql", "REVOKE ALL PRIVILEGES, GRANT OPTION FROM a", ["role a"]),
        ("mysql", "SET a = 1, @@global.max_connections = 1", ["setting ?"]),
        ("mysql", "DELETE FROM mysql.user", ["setting ?"]),
        ("mysql", "SET @a = @@global.max_connections", []),
        ("mssql", "IF EXISTS (SELECT 1) DROP LOGIN [app]", ["role app"]),
        ("mssql", "DROP USER app", []),
    ],
)
def test_what_a_statement_changes_on_the_server(family, sql, changes):
    reach = classify(sql, family).reach
    found = ["+".join(map(" ".join, objects)) for objects in (reach.changes if reach else [])]
    assert found == changes
