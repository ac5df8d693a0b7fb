"""What a test may commit, as SQL for each family of products."""

ALL = ("sqlite", "postgresql", "mysql")
SERVERS = ALL[1:]
SQLITE, POSTGRES, MYSQL = ([name] for name in ALL)

ROWS = {
    "rows": (ALL, "INSERT INTO users (name, plan_id) VALUES ('ann', 1), ('bob', NULL)"),
    "seed-updated": (ALL, "UPDATE plans SET name = 'FREE' WHERE id = 1"),
    "seed-deleted": (ALL, "DELETE FROM perks WHERE perk IS NULL"),
    "seed-cascaded": (ALL, "DELETE FROM users", "DELETE FROM plans WHERE id = 2"),
    "seeds-joined": (ALL, "INSERT INTO plans (name) VALUES ('team')"),
    "seed-repeated": (ALL, "INSERT INTO perks SELECT * FROM perks"),
    "inserted-then-deleted": (ALL, "INSERT INTO users (name) VALUES ('x')", "DELETE FROM users"),
    "key-cycle": (
        ALL,
        "INSERT INTO hens VALUES (1, NULL)",
        "INSERT INTO eggs VALUES (1, 1)",
        "UPDATE hens SET egg_id = 1",
    ),
    "insert-trigger": (ALL, "INSERT INTO orders (total) VALUES (1)"),
    "delete-trigger": (ALL, "DELETE FROM orders"),
    "seed-under-triggers": (ALL, "UPDATE orders SET total = 8"),
    "append-only": (ALL, "INSERT INTO ledger VALUES (5)"),
    "cte": (
        POSTGRES,
        "WITH new AS (INSERT INTO users (name) VALUES ('c') RETURNING id) SELECT * FROM new",
    ),
    "nextval": (POSTGRES, "SELECT nextval('tickets')"),
    "setval-unused": (POSTGRES, "SELECT setval('tickets', 500, false)"),
    "next-value": (["mariadb"], "SELECT NEXTVAL(tickets)"),
    "counter-set": (MYSQL, "ALTER TABLE users AUTO_INCREMENT = 50"),
    "partitions": (
        POSTGRES,
        "INSERT INTO events VALUES (2), (50)",
        "UPDATE events SET at = at + 9",
    ),
    "odd-types": (POSTGRES, 'UPDATE "odd %s; $1" SET f = 0.3'),
    "odd-columns": (MYSQL, "UPDATE `odd %s; $1` SET f = 1.2345679 WHERE t = 1"),
    "truncated-rows": (MYSQL, "TRUNCATE orders"),
    "truncated": (POSTGRES, "TRUNCATE orders RESTART IDENTITY"),
    "truncated-cascade": (POSTGRES, "TRUNCATE plans, events CASCADE"),
    "truncated-and-refilled": (POSTGRES, "TRUNCATE events", "INSERT INTO events VALUES (2)"),
    "new-table": (
        ALL,
        "CREATE TABLE queue (id INTEGER PRIMARY KEY, body TEXT)",
        "CREATE INDEX queue_order ON queue (id)",
        "INSERT INTO queue VALUES (1, 'a')",
    ),
    "new-view": (ALL, "CREATE VIEW cheap AS SELECT * FROM plans"),
    "new-objects": (
        POSTGRES,
        "CREATE TYPE state AS ENUM ('new')",
        "CREATE TABLE jobs (id serial, state state)",
        "CREATE SEQUENCE spare",
        "CREATE FUNCTION one() RETURNS int LANGUAGE sql AS 'SELECT 1'",
    ),
    "user-version": (SQLITE, "PRAGMA user_version = 4"),
}
"""The fast path undoes these."""

DDL = {
    "added-column": (ALL, "ALTER TABLE users ADD COLUMN age INTEGER"),
    "renamed-column": (ALL, "ALTER TABLE audit RENAME COLUMN what TO which"),
    "dropped-table": (ALL, "DROP TABLE ledger"),
    "dropped-index": (ALL[:2], "DROP INDEX users_name"),
    "dropped-key": (MYSQL, "DROP INDEX users_name ON users"),
    "new-index": (ALL, "CREATE UNIQUE INDEX one_amount ON audit (id)"),
    "dropped-trigger": (("sqlite", "mysql"), "DROP TRIGGER placed"),
    "changed-view": (SERVERS, "CREATE OR REPLACE VIEW names AS SELECT name FROM plans"),
    "new-routine": (MYSQL, "CREATE PROCEDURE nothing() DO 0"),
    "truncated-and-granted": (POSTGRES, "TRUNCATE users", "GRANT SELECT ON users TO PUBLIC"),
    "truncated-and-altered": (
        POSTGRES,
        "TRUNCATE users",
        "ALTER TABLE users ALTER name SET NOT NULL",
    ),
    "refreshed": (POSTGRES, "UPDATE orders SET total = 9", "REFRESH MATERIALIZED VIEW totals"),
    "refreshed-concurrently": (
        POSTGRES,
        "UPDATE orders SET total = 9",
        "REFRESH MATERIALIZED VIEW CONCURRENTLY totals",
    ),
    "disabled-trigger": (POSTGRES, "ALTER TABLE orders DISABLE TRIGGER placed"),
    "enum-value": (POSTGRES, "ALTER TYPE mood ADD VALUE 'glad'"),
    "sequence-step": (POSTGRES, "ALTER SEQUENCE tickets INCREMENT 5"),
    "comment": (POSTGRES, "COMMENT ON TABLE users IS 'people'"),
    "grant": (POSTGRES, "GRANT SELECT ON users TO PUBLIC"),
    "policy": (POSTGRES, "CREATE POLICY nobody ON users USING (false)"),
    "replaced-function": (
        POSTGRES,
        "CREATE OR REPLACE FUNCTION refuse() RETURNS trigger LANGUAGE plpgsql"
        " AS 'BEGIN RETURN NULL; END'",
    ),
}
"""On a server, these take a rebuild."""


def for_mode(table, mode):
    product = mode.split("-")[0]
    names = {product, {"postgres": "postgresql", "mariadb": "mysql"}.get(product)}
    return {name: sql for name, (families, *sql) in table.items() if names & set(families)}


def cases(table, modes):
    return [(mode, name) for mode in modes for name in for_mode(table, mode)]
