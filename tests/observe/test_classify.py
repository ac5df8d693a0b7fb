import pytest

from storeproof.observe.sql.classify import classify

CASES = {
    "private": ["BEGIN", "SAVEPOINT sa_1", "SET TRANSACTION ISOLATION LEVEL SERIALIZABLE"],
    "commit": ["COMMIT", " commit; ", "/* why */ END TRANSACTION"],
    "rollback": ["ROLLBACK"],
    "read": [
        "SELECT count(*) FROM t WHERE a IN (1, 2)",
        "SELECT \"set\" FROM t WHERE note = 'delete from; f(x)'",
        "SELECT date_trunc('day', a), CAST(b AS money(2)) FROM t AS x (a, b)",
        "WITH c (a) AS (SELECT replace(b, 'x', 'y') FROM t) SELECT * FROM c",
        "(SELECT a FROM t) UNION (SELECT a FROM u)",
        "SELECT a /* outer /* inner */ ; DELETE FROM t */ FROM t",
        "-- why\nWITH c AS (SELECT 1) SELECT * FROM c",
    ],
    "lock": [
        "BEGIN IMMEDIATE",
        "SELECT a FROM t FOR UPDATE SKIP LOCKED",
        "SELECT a FROM t WITH (UPDLOCK)",
        "SELECT pg_advisory_xact_lock(hashtext('k'))",
        "SELECT bump(id) FROM t",
        "ROLLBACK TO SAVEPOINT sa_1",
        "CREATE TABLE IF NOT EXISTS t (a int)",
    ],
    "write": [
        "UPDATE t SET a = 1",
        "WITH c AS (DELETE FROM t RETURNING a) SELECT * FROM c",
        "SELECT transfer(1, 2)",
        "SELECT bump_timestamp(1)",
        "SELECT current_balance(1)",
        "SELECT app.count(1)",
        "WITH c AS (SELECT 1) DELETE t FROM t JOIN c",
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
        ("mysql", "DELETE FROM 2024_shop.users", {"2024_shop"}),
        ("mysql", "DELETE FROM master.users", {"master"}),
        ("mssql", "SELECT shop.orders.id FROM shop.orders", set()),
        ("mssql", "UPDATE shop.orders SET n = 1 WHERE shop.orders.id = 1", set()),
        ("mssql", "DELETE FROM master.dbo.t", {"master"}),
        ("mssql", "SELECT name FROM master.sys.databases", set()),
        ("mssql", "EXEC ('DELETE FROM dev.dbo.users')", {"dev"}),
        ("oracle", "SELECT q'[it's]' FROM dev.users -- '", {"dev"}),
        ("oracle", "SELECT ids.nextval FROM dual", set()),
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
        ("mssql", "IF DB_ID('shop') IS NOT NULL DROP DATABASE shop", ["database shop"]),
        ("mssql", "PRINT 'a'\nALTER DATABASE [shop] SET SINGLE_USER", ["database shop"]),
        ("mssql", "RESTORE DATABASE shop FROM DISK = 'x' WITH REPLACE", ["database shop"]),
        ("mssql", "EXEC sys.sp_executesql N'DROP DATABASE shop'", ["database shop"]),
        ("mssql", "SET @s = 'DROP DATABASE shop' EXEC (@s)", ["database shop"]),
        ("mssql", "EXEC ('DROP DATABASE ' + @name)", ["database ?"]),
        ("mssql", "EXEC sp_renamedb N'shop', N'old'", ["database shop"]),
        ("mssql", "sp_configure 'clr enabled', 1", ["setting ?"]),
        ("mssql", "SELECT 1 SHUTDOWN", ["setting ?"]),
        ("mssql", "execute sp_addextendedproperty 'MS_Description', N'Shutdown time'", []),
        ("mssql", "ALTER DATABASE CURRENT SET RECOVERY SIMPLE", []),
        ("mssql", "ALTER TABLE t DROP login", []),
        ("mssql", "GRANT CREATE TABLE, ALTER ON DATABASE::shop TO a", ["database shop+role a"]),
        ("oracle", "BEGIN EXECUTE IMMEDIATE 'DROP USER dev CASCADE'; END;", ["database dev"]),
        ("oracle", "DROP DATABASE LINK remote", []),
        ("mysql", "SHUTDOWN", ["setting ?"]),
        ("mysql", "SELECT CASE WHEN a THEN shutdown ELSE install END FROM t", []),
        ("mysql", "SET @global = 1", []),
        ("mysql", "RENAME USER a TO b, c TO d", ["role a", "role c"]),
        ("mysql", "EXECUTE IMMEDIATE CONCAT('DROP DATABASE test_', @n)", ["database ?"]),
        ("mysql", "ALTER DATABASE CHARACTER SET utf8mb4", []),
        ("postgresql", "DO $$ BEGIN EXECUTE 'DROP ROLE app_' || r; END $$", ["role ?"]),
        ("postgresql", "DO $$ BEGIN EXECUTE format('DROP ROLE app_%s', r); END $$", ["role ?"]),
        (
            "postgresql",
            "DO $$ DECLARE s text := 'DROP ROLE a'; BEGIN EXECUTE s; END $$",
            ["role a"],
        ),
        ("postgresql", "DO $$ BEGIN INSERT INTO log VALUES ('drop user bob'); END $$", []),
        ("postgresql", "DO $$ BEGIN RAISE 'Drop role first'; EXECUTE s; END $$", []),
        ("postgresql", "DO $$ BEGIN CREATE TYPE s AS ENUM ('shutdown'); END $$", []),
        ("postgresql", "WITH a AS (SELECT 1) UPDATE pg_authid SET rolsuper = true", ["setting ?"]),
    ],
)
def test_what_a_statement_changes_on_the_server(family, sql, changes):
    reach = classify(sql, family).reach
    found = ["+".join(map(" ".join, objects)) for objects in (reach.changes if reach else [])]
    assert found == changes


@pytest.mark.parametrize(
    ("family", "sql", "switches"),
    [
        ("mysql", "use `dev`", ["dev"]),
        ("mysql", "SELECT 1; USE dev", ["dev"]),
        ("mysql", "SELECT CASE WHEN a THEN username ELSE password END FROM t USE INDEX (i)", []),
        ("mssql", "USE shop\nDELETE FROM orders", ["shop"]),
        ("mssql", "SELECT 1 USE [shop]", ["shop"]),
        ("mssql", "SELECT a FROM t OPTION (USE HINT ('x'))", []),
        ("mssql", "EXEC sp_addextendedproperty 'MS_Description', 'Use sparingly'", []),
        ("oracle", "ALTER SESSION SET CURRENT_SCHEMA = dev", ["dev"]),
        ("postgresql", "SELECT CASE WHEN a THEN use ELSE password END FROM t", []),
    ],
)
def test_the_database_that_a_statement_moves_to(family, sql, switches):
    reach = classify(sql, family).reach
    assert (reach.switches if reach else []) == switches


@pytest.mark.parametrize(
    ("sql", "verb", "effect", "is_control"),
    [
        ("SELECT 1 DELETE FROM t", "SELECT", "write", False),
        ("USE shop DELETE FROM t", "USE", "write", False),
        ("SET NOCOUNT OFF; UPDATE t SET a = 1", "UPDATE", "write", False),
        ("SET NOCOUNT ON", "SET", "lock", True),
    ],
)
def test_tsql_needs_no_semicolon(sql, verb, effect, is_control):
    statement = classify(sql, "mssql")
    assert (statement.verb, statement.effect, statement.is_control) == (verb, effect, is_control)


@pytest.mark.parametrize(
    ("sql", "expected"),
    [
        ("SELECT 1 FROM pg_database d, pg_catalog.pg_roles r", True),
        ("SELECT 1 FROM information_schema.tables", True),
        ("SELECT 1 FROM pg_database d, users", False),
        ("SELECT 1 FROM pg_class JOIN users ON true", False),
        ("WITH a AS (SELECT 1 FROM pg_class) UPDATE users SET n = 1", False),
        ("SELECT 1", False),
    ],
)
def test_a_query_of_the_catalog_alone(sql, expected):
    assert classify(sql, "postgresql").only_reads_catalog == expected
