"""After random writes and DDL, by any kind of client, a reset gives a fresh build's dump."""

import os
import random
from contextlib import ExitStack, closing, suppress

import pytest
from sqlalchemy import NullPool, create_engine
from sqlalchemy.exc import DBAPIError

from storeproof.observe.dispatch import own_work
from tests.providers.reset.leftovers import DDL, ROWS, for_mode
from tests.providers.reset.modes import EVERYWHERE
from tests.providers.reset.shop import STOCK, Bench, Shop, send

ROUNDS = int(os.environ.get("TEST_RESET_ROUNDS", "12"))
WRITES = [
    "UPDATE goods SET name = 'changed {n}' WHERE id = {n}",
    "UPDATE goods SET price = price + 1 WHERE id % {few} = 0",
    "UPDATE goods SET id = 9000 + {n} WHERE id = {n}",
    "UPDATE goods SET name = name WHERE id < {few}",
    "UPDATE shelves SET goods_id = {n} WHERE id = {few}",
    "UPDATE tags SET tag = NULL WHERE shelf_id = {few}",
    "DELETE FROM goods WHERE id BETWEEN {n} AND {n} + {few}",
    "DELETE FROM shelves WHERE id = {few}",
    "DELETE FROM tags",
    "INSERT INTO goods VALUES (5000 + {n}, 'new {n}', 1)",
    "INSERT INTO shelves VALUES (5000 + {n}, {n})",
    "INSERT INTO tags SELECT * FROM tags WHERE shelf_id = {few}",
    "INSERT INTO sales VALUES ({n})",
    "TRUNCATE tags",
]
MAINTENANCE = {
    "sqlite": ["VACUUM"],
    "postgresql": ["VACUUM goods", "VACUUM FULL goods", "VACUUM FREEZE", "ANALYZE"],
    "mysql": ["OPTIMIZE TABLE goods", "ANALYZE TABLE goods"],
}


@pytest.mark.parametrize("mode", EVERYWHERE)
def test_random_leftovers_never_reach_the_next_test(pool, mode):
    chance, bench = random.Random(f"leftovers on {mode}"), Bench(pool, Shop(stock=STOCK))
    rows, ddl = (list(for_mode(table, mode).values()) for table in (ROWS, DDL))
    unpooled = create_engine(bench.workspace.url, poolclass=NullPool)

    def write():
        return [chance.choice(WRITES).format(n=chance.randint(1, STOCK), few=chance.randint(2, 9))]

    for _ in range(ROUNDS):
        steps = chance.sample(rows, chance.randint(0, 3))
        steps += [write() for _ in range(chance.randint(0, 4))]
        steps += chance.sample(ddl, chance.random() < 0.15)
        chance.shuffle(steps)
        with ExitStack() as after_reset:
            for statements in steps:
                engine = chance.choice([bench.engine, bench.engine, bench.other, unpooled])
                # An earlier step may have taken away what this one needs.
                with suppress(DBAPIError), engine.connect() as connection:
                    send(connection, *statements)
                    chance.choice([connection.commit] * 3 + [connection.rollback])()
            if chance.random() < 0.3:
                steps.append(write())
                _write_unseen(after_reset, unpooled, *steps[-1])
            if chance.random() < 0.2:
                steps.append(chance.choice(MAINTENANCE[bench.family]))
                with bench.other.connect() as connection:
                    send(connection.execution_options(isolation_level="AUTOCOMMIT"), steps[-1])
            leaked = [bench.other.connect() for _ in range(chance.random() < 0.15)]
            for connection in leaked:
                send(connection, "UPDATE plans SET name = 'held' WHERE id = 1")

            print(steps)
            assert len(bench.reset(rebuilds=None)) == len(leaked)


def _write_unseen(stack, engine, sql):
    """As another process would, which then stays connected."""
    with own_work():
        arguments, options = engine.dialect.create_connect_args(engine.url)
        connection = engine.dialect.loaded_dbapi.connect(*arguments, **options)
        stack.enter_context(closing(connection))
        with suppress(connection.Error):
            connection.cursor().execute(sql)
        connection.commit()
