"""Seeded random programs, each searched with and without the reduction."""

import os
from random import Random

import pytest
from sqlalchemy import text
from sqlalchemy.exc import DBAPIError

TABLES = ["a", "b", "child", "logged", "log"]
STATEMENTS = [
    *(f"SELECT sum(n) FROM {name}" for name in [*TABLES, "a", "b", "shown"] * 2),
    *(f"UPDATE {name} SET n = n * 2 + :seen" for name in ["a", "b", "logged"] * 2),
    "INSERT INTO b (n) SELECT max(n) + :seen FROM a",
    "DELETE FROM a",
    "SELECT n FROM a FOR UPDATE",
    *["COMMIT"] * 3,
]
LOGGING = "UPDATE log SET n = n + 1;"
TRIGGER = {
    "sqlite": [f"CREATE TRIGGER t AFTER UPDATE ON logged BEGIN {LOGGING} END"],
    "postgres": [
        "CREATE FUNCTION f() RETURNS trigger LANGUAGE plpgsql"
        f" AS $$ BEGIN {LOGGING} RETURN NULL; END $$",
        "CREATE TRIGGER t AFTER UPDATE ON logged EXECUTE FUNCTION f()",
    ],
}


def schema(db):
    with db.engine.begin() as connection:
        for name in TABLES:
            key = {"a": "PRIMARY KEY", "child": "REFERENCES a ON DELETE CASCADE"}.get(name, "")
            connection.exec_driver_sql(f"CREATE TABLE {name} (id int {key}, n int)")
            connection.exec_driver_sql(f"INSERT INTO {name} VALUES (1, 1)")
        for sql in ["CREATE VIEW shown AS SELECT n FROM b", *TRIGGER[db.provider]]:
            connection.exec_driver_sql(sql)


pytestmark = pytest.mark.storeproof(schema=schema, providers=["sqlite", "postgres"])


def actor(dice, number):
    program = dice.choices(STATEMENTS, k=dice.randint(3, 4))
    level = dice.choice(["READ COMMITTED"] * 2 + ["REPEATABLE READ", "SERIALIZABLE", "AUTOCOMMIT"])

    def act(db):
        is_sqlite, seen = db.provider == "sqlite", [number]
        options = {} if is_sqlite and level != "AUTOCOMMIT" else {"isolation_level": level}
        with db.engine.execution_options(**options).connect() as connection:
            try:
                for sql in program:
                    if sql == "COMMIT":
                        connection.commit()
                        continue
                    sql = sql.removesuffix(" FOR UPDATE") if is_sqlite else sql
                    result = connection.execute(text(sql), {"seen": sum(seen)})
                    seen += [n or 0 for n in result.scalars()] if result.returns_rows else []
                connection.commit()
            except DBAPIError:
                return "refused"
        return seen

    return act


@pytest.mark.parametrize("reduce", [True, False])
@pytest.mark.parametrize("seed", range(int(os.environ["PROGRAMS"])))
def test_outcomes(provider_db, interleave, seed, reduce):
    dice = Random(seed)
    actors = actor(dice, 1), actor(dice, 2)
    attempts = interleave(*actors, preemptions=dice.choice([2, 2, 3]), reduce=reduce)
    with provider_db.engine.connect() as connection:
        rows = [sorted(connection.scalars(text(f"SELECT coalesce(n, 0) FROM {t}"))) for t in TABLES]
    assert all(attempt.ok for attempt in attempts)
    with open(f"{provider_db.provider}-{seed}-{reduce}.txt", "a") as notes:
        print([attempt.value for attempt in attempts], rows, file=notes)
