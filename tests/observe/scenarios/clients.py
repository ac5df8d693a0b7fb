"""Each driver behind the same four calls. A connection is in a transaction until it commits."""

import inspect
import sqlite3
from contextlib import asynccontextmanager

from sqlalchemy import NullPool, create_engine, make_url


async def settled(value):
    return await value if inspect.isawaitable(value) else value


class Client:
    """For a driver of the DB-API, or of its async likeness."""

    def __init__(self, raw):
        self.raw = raw

    async def run(self, sql):
        cursor = await settled(self.raw.cursor())
        await settled(cursor.execute(sql))
        return (await settled(cursor.fetchall()))[0][0] if sql.startswith("SELECT") else None

    async def commit(self):
        await settled(self.raw.commit())

    async def close(self):
        await settled(self.raw.close())


def keywords(url, database="database"):
    return {"host": url.host, "port": url.port, "user": url.username, "password": url.password} | {
        database: url.database
    }


async def on_sqlite3(url):
    return Client(sqlite3.connect(url.database))


async def on_aiosqlite(url):
    import aiosqlite

    return Client(await aiosqlite.connect(url.database))


async def on_psycopg(url):
    import psycopg

    return Client(psycopg.connect(**keywords(url, "dbname")))


async def on_psycopg_async(url):
    import psycopg

    return Client(await psycopg.AsyncConnection.connect(**keywords(url, "dbname")))


async def on_psycopg_pipeline(url):
    """Under autocommit, so that Sync is the commit."""
    import psycopg

    raw = psycopg.connect(**keywords(url, "dbname"), autocommit=True)
    block = raw.pipeline()
    pipeline = block.__enter__()

    class InPipeline(Client):
        async def commit(self):
            pipeline.sync()

        async def close(self):
            if not raw.closed:
                try:
                    block.__exit__(None, None, None)
                finally:
                    raw.close()

    return InPipeline(raw)


async def on_psycopg_pool(url):
    from psycopg_pool import ConnectionPool

    def prepare(connection):
        connection.execute("SELECT set_config('TimeZone', 'UTC', false)")
        connection.commit()

    options = {"kwargs": keywords(url, "dbname"), "min_size": 1, "open": True}
    pool = ConnectionPool(**options, configure=prepare, reset=prepare)

    class Pooled(Client):
        async def close(self):
            pool.putconn(self.raw)
            pool.close()

    try:
        return Pooled(pool.getconn(timeout=0.5 if "developer" in url.database else 30))
    except BaseException:
        pool.close()
        raise


async def on_psycopg2(url):
    import psycopg2

    return Client(psycopg2.connect(**keywords(url)))


class Asyncpg(Client):
    async def run(self, sql):
        if not self.raw.is_in_transaction():
            await self.raw.execute("BEGIN")
        return await self.send(sql)

    async def send(self, sql):
        return await (self.raw.fetchval if sql.startswith("SELECT") else self.raw.execute)(sql)

    async def commit(self):
        await self.raw.execute("COMMIT")


async def on_asyncpg(url):
    import asyncpg

    return Asyncpg(await asyncpg.connect(**keywords(url)))


async def on_asyncpg_prepared(url):
    class Preparing(Asyncpg):
        async def send(self, sql):
            return await (await self.raw.prepare(sql)).fetchval()

    return Preparing((await on_asyncpg(url)).raw)


async def on_pymysql(url):
    import pymysql

    return Client(pymysql.connect(**keywords(url), init_command="SELECT VERSION()"))


async def on_mysqlclient(url):
    import MySQLdb

    return Client(MySQLdb.connect(**keywords(url)))


async def on_aiomysql(url):
    import aiomysql

    return Client(await aiomysql.connect(**keywords(url, "db")))


async def on_pyodbc(url):
    import pyodbc

    pyodbc.pooling = False
    login = {"uid": url.username, "pwd": url.password, "database": url.database}
    return Client(
        pyodbc.connect(driver="PostgreSQL Unicode", server=url.host, port=url.port, **login)
    )


async def on_mysql_connector(url, use_pure=False):
    import mysql.connector

    return Client(mysql.connector.connect(**keywords(url), use_pure=use_pure))


async def on_mysql_connector_pure(url):
    return await on_mysql_connector(url, use_pure=True)


async def on_mysql_connector_async(url):
    import mysql.connector.aio

    return Client(await mysql.connector.aio.connect(**keywords(url), ssl_disabled=True))


async def on_pg8000(url):
    import pg8000.dbapi

    return Client(pg8000.dbapi.connect(**keywords(url)))


async def on_pg8000_native(url):
    import pg8000.native

    class Native(Client):
        async def run(self, sql):
            if self.raw._transaction_status != b"T":
                self.raw.run("BEGIN")
            rows = self.raw.prepare(sql).run() if "UPDATE" in sql else self.raw.run(sql)
            return rows and rows[0][0]

        async def commit(self):
            self.raw.run("COMMIT")

    return Native(pg8000.native.Connection(**keywords(url)))


async def on_pg8000_under_sqlalchemy(url):
    return under_sqlalchemy(url.set(drivername="postgresql+pg8000"))


async def on_mariadb_under_sqlalchemy(url):
    """This driver has no tap of its own."""
    return under_sqlalchemy(url.set(drivername="mariadb+mariadbconnector"))


def under_sqlalchemy(url):
    engine = create_engine(url.set(query={}), poolclass=NullPool)

    class OnEngine(Client):
        async def run(self, sql):
            result = self.raw.exec_driver_sql(sql)
            return result.scalar() if result.returns_rows else None

    return OnEngine(engine.connect())


def connect(name, url):
    return globals()[f"on_{name}"](make_url(url))


@asynccontextmanager
async def connected(name, url):
    client = await connect(name, url)
    try:
        yield client
    finally:
        await client.close()
