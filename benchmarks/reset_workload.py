"""The tests that reset.py times. It runs this module under pytest, once for each strategy."""

import json
import os
import time
from pathlib import Path

import psutil
import pytest
from sqlalchemy import (
    Column,
    ForeignKey,
    Identity,
    Integer,
    MetaData,
    NullPool,
    String,
    Table,
    create_engine,
    func,
    make_url,
    select,
    text,
)
from sqlalchemy.orm import Session

JOB = json.loads(os.environ.get("RESET_BENCHMARK", "{}"))
PARENTS = {
    "plans": None,
    "users": "plans",
    "addresses": "users",
    "orders": "users",
    "items": "orders",
    "payments": "orders",
    "refunds": "payments",
    "notes": "users",
}


def define(count):
    """Eight tables with identities and foreign keys, and as many more as make up `count`."""
    metadata = MetaData()
    more = {f"extra{number}": "users" for number in range(count - len(PARENTS))}
    for name, parent in (PARENTS | more).items():
        key = [Column("parent", ForeignKey(f"{parent}.id"), index=True)] if parent else []
        identity = Column("id", Integer, Identity(), primary_key=True)
        Table(name, metadata, identity, Column("name", String(80), nullable=False), *key)
    return metadata


def build(engine, metadata, seeds=2):
    with engine.begin() as connection:
        metadata.create_all(connection)
        if seeds > 2:
            names = f"SELECT 'plan ' || generate_series(1, {seeds})"
            connection.exec_driver_sql(f"INSERT INTO plans (name) {names}")
        else:
            connection.execute(metadata.tables["plans"].insert(), [{"name": "a"}, {"name": "b"}])


def populate(engine):
    """What the job asks for, as a strategy other than Storeproof builds it."""
    if "alembic" not in JOB:
        return build(engine, METADATA, JOB.get("seeds", 2))
    from alembic import command, config

    settings = config.Config(JOB["alembic"])
    settings.set_main_option("sqlalchemy.url", engine.url.render_as_string(hide_password=False))
    command.upgrade(settings, "heads")


def schema(db):
    populate(db.engine)
    if JOB.get("flush"):
        with db.engine.begin() as connection:
            name = db.engine.url.database
            connection.exec_driver_sql(f"ALTER DATABASE {name} RESET synchronous_commit")


def change_seed(session):
    session.execute(text("UPDATE plans SET name = 'changed' WHERE id = 500"))


def work(session, metadata):
    """Five rows in two commits, and a read that fails unless the database was clean."""

    def add(table, parent):
        insert = metadata.tables[table].insert().values(name="x", parent=parent)
        return session.execute(insert).inserted_primary_key[0]

    user = add("users", 1)
    add("addresses", user)
    session.commit()
    order = add("orders", user)
    add("items", order)
    add("items", order)
    session.commit()
    assert session.scalar(select(func.count()).select_from(metadata.tables["items"])) == 2


def truncate(engine, metadata):
    """Spares the lookup table, so that it need not be seeded again."""
    tables = ", ".join(name for name in metadata.tables if name != "plans")
    with engine.begin() as connection:
        connection.exec_driver_sql(f"TRUNCATE {tables} RESTART IDENTITY")


METADATA = define(len(PARENTS))
STRATEGY = JOB.get("strategy")

if STRATEGY == "storeproof":
    from storeproof import alembic

    pytestmark = pytest.mark.storeproof(
        schema=alembic(JOB["alembic"]) if "alembic" in JOB else schema
    )

    @pytest.fixture
    def bind(provider_db):
        return provider_db.engine

elif STRATEGY == "template":
    from pytest_postgresql import factories

    URL = make_url(JOB["url"])

    def load(dbname, **_):
        populate(create_engine(URL.set(database=dbname), poolclass=NullPool))

    login = {"host": URL.host, "port": URL.port, "user": URL.username, "password": URL.password}
    server = factories.postgresql_noproc(**login, dbname=f"{URL.database}_copy", load=[load])
    postgresql = factories.postgresql("server")

    @pytest.fixture
    def bind(postgresql):
        engine = create_engine(URL, creator=lambda: postgresql)
        yield engine
        engine.dispose()

elif STRATEGY == "create_all":

    @pytest.fixture
    def bind(tmp_path_factory):
        file = tmp_path_factory.getbasetemp() / "test.db"
        engine = create_engine(f"sqlite:///{file}")
        build(engine, METADATA)
        yield engine
        engine.dispose()
        file.unlink()

else:

    @pytest.fixture(scope="session")
    def engine():
        url = make_url(JOB["url"])
        if worker := os.environ.get("PYTEST_XDIST_WORKER"):
            with create_engine(url, isolation_level="AUTOCOMMIT").connect() as connection:
                url = url.set(database=f"{url.database}_{worker}")
                connection.exec_driver_sql(f"CREATE DATABASE {url.database}")
        engine = create_engine(url)
        populate(engine)
        return engine

    @pytest.fixture
    def bind(engine):
        if STRATEGY == "truncate":
            yield engine
            truncate(engine, METADATA)
        else:
            with engine.connect() as connection, connection.begin() as outer:
                yield connection
                outer.rollback()


@pytest.mark.parametrize("number", range(JOB.get("tests", 0)))
def test_order(bind, number):
    with Session(bind, join_transaction_mode="create_savepoint") as session:
        if "seeds" in JOB and number % 2:
            change_seed(session)
        work(session, METADATA)


TIMES, MEMORY = [], []


@pytest.hookimpl(wrapper=True, tryfirst=True)
def pytest_runtest_protocol():
    """Times each test as pytest runs it, and takes turns with the other strategies."""
    if len(TIMES) % JOB["turn"] == 0:
        wait_for_turn()
    start = time.perf_counter()
    try:
        return (yield)
    finally:
        TIMES.append(time.perf_counter() - start)
        if len(TIMES) == JOB["tests"]:
            wait_for_turn()


def wait_for_turn():
    MEMORY.append(psutil.Process().memory_info().rss)
    os.write(JOB["done"], b".")
    if not os.read(JOB["go"], 1):
        pytest.exit("the benchmark has ended")


def pytest_sessionfinish():
    Path("result.json").write_text(json.dumps({"times": TIMES, "memory": MEMORY}))
