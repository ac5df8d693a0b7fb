"""ORMs on top of the drivers, with no hook."""

import asyncio
import sys

import django
import peewee
import pytest
from django.conf import settings
from sqlalchemy import make_url, text
from tortoise import Tortoise, fields, models
from tortoise.expressions import F

sys.modules["asyncmy"] = None  # Tortoise would prefer it to aiomysql, and its steps are not seen.
settings.configure(DATABASES={"default": {}}, USE_TZ=True)
django.setup()

from django.db import connections, transaction  # noqa: E402
from django.db import models as django_models  # noqa: E402

ENGINES = {"sqlite": "sqlite3", "postgres": "postgresql", "mariadb": "mysql"}


def schema(db):
    key = {"sqlite": "integer", "postgres": "serial", "mariadb": "int AUTO_INCREMENT"}[db.provider]
    with db.engine.begin() as connection:
        for table, name in ("tags", "varchar(20)"), ("unique_tags", "varchar(20) UNIQUE"):
            connection.execute(text(f"CREATE TABLE {table} (id {key} PRIMARY KEY, name {name})"))
        connection.execute(text("CREATE TABLE stock (id int PRIMARY KEY, n int)"))
        connection.execute(text("INSERT INTO stock VALUES (1, 0)"))


pytestmark = pytest.mark.storeproof(schema=schema, providers=list(ENGINES))


def scalar(db, sql):
    with db.engine.connect() as connection:
        return connection.scalar(text(sql))


class Tag(django_models.Model):
    name = django_models.CharField(max_length=20)

    class Meta:
        app_label, db_table = "shop", "tags"


class UniqueTag(django_models.Model):
    name = django_models.CharField(max_length=20, unique=True)

    class Meta:
        app_label, db_table = "shop", "unique_tags"


@pytest.fixture
def on_django(provider_db):
    url = make_url(provider_db.url)
    login = {"HOST": url.host, "PORT": url.port, "USER": url.username, "PASSWORD": url.password}
    engine = f"django.db.backends.{ENGINES[provider_db.provider]}"
    connections.settings["default"].update(login, ENGINE=engine, NAME=url.database)
    connections["default"] = connections.create_connection("default")
    yield
    connections.close_all()


def test_caught_django_get_or_create(on_django, interleave):
    interleave(*[lambda db: Tag.objects.get_or_create(name="red")] * 2)
    assert Tag.objects.count() == 1


def test_ok_django_get_or_create(on_django, interleave):
    attempts = interleave(*[lambda db: UniqueTag.objects.get_or_create(name="red")] * 2)
    assert sorted(attempt.value[1] for attempt in attempts) == [False, True]


def test_caught_async_django(on_django, interleave):
    interleave(*[lambda db: Tag.objects.aget_or_create(name="red")] * 2)
    assert Tag.objects.count() == 1


def test_ok_async_django(on_django, interleave):
    interleave(*[lambda db: UniqueTag.objects.aget_or_create(name="red")] * 2, preemptions=1)
    assert UniqueTag.objects.count() == 1


def test_ok_django_atomic(on_django, crash):
    @transaction.atomic
    def add_two(db):
        Tag.objects.create(name="a")
        Tag.objects.create(name="b")

    crashed = crash(add_two)
    assert Tag.objects.count() == 2 * crashed.committed


def test_caught_django_without_atomic(on_django, crash):
    crash(lambda db: [Tag.objects.create(name=name) for name in "ab"])
    assert Tag.objects.count() in (0, 2)


@pytest.fixture
def peewee_stock(provider_db):
    url = make_url(provider_db.url)
    if provider_db.provider == "sqlite":
        on = peewee.SqliteDatabase(url.database, pragmas={"foreign_keys": 1})
    else:
        kinds = {"postgres": peewee.PostgresqlDatabase, "mariadb": peewee.MySQLDatabase}
        login = {"host": url.host, "port": url.port, "user": url.username, "password": url.password}
        on = kinds[provider_db.provider](url.database, **login)

    class Stock(peewee.Model):
        n = peewee.IntegerField()

        class Meta:
            database = on

    return Stock, on


def test_caught_peewee(provider_db, peewee_stock, interleave):
    stock, database = peewee_stock

    @database.connection_context()
    def add(db):
        row = stock.get()
        row.n += 1
        row.save()

    interleave(add, add)
    assert scalar(provider_db, "SELECT n FROM stock") == 2


def test_ok_peewee(provider_db, peewee_stock, interleave):
    stock, database = peewee_stock

    @database.connection_context()
    @database.atomic()
    def add(db):
        stock.update(n=stock.n + 1).execute()

    interleave(add, add, preemptions=None)
    assert scalar(provider_db, "SELECT n FROM stock") == 2


class Stock(models.Model):
    n = fields.IntField()


def on_tortoise(work):
    """Each actor has a client of its own, as each process would."""

    async def act(db):
        url = make_url(db.url)
        scheme = {"sqlite": "sqlite", "postgres": "asyncpg", "mariadb": "mysql"}[db.provider]
        address = url.set(drivername=scheme, query={}).render_as_string(False)
        if db.provider == "sqlite":
            address = f"sqlite://{url.database}?journal_mode=DELETE"
        # Tortoise caches SQL by the connection's name.
        app = {"models": [__name__], "default_connection": db.provider}
        await Tortoise.init({"connections": {db.provider: address}, "apps": {"models": app}})
        try:
            await work()
        finally:
            await asyncio.shield(Tortoise.close_connections())

    return act


def test_caught_tortoise(provider_db, interleave):
    @on_tortoise
    async def add():
        row = await Stock.get(id=1)
        row.n += 1
        await row.save()

    assert all(attempt.ok for attempt in interleave(add, add))
    assert scalar(provider_db, "SELECT n FROM stock") == 2


def test_ok_tortoise(provider_db, interleave):
    add = on_tortoise(lambda: Stock.filter(id=1).update(n=F("n") + 1))

    interleave(add, add)
    assert scalar(provider_db, "SELECT n FROM stock") == 2
