"""The async driver of each product, and engines on it."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any
from urllib.parse import quote, urlencode

from sqlalchemy import URL, event
from sqlalchemy.exc import NoSuchModuleError

from storeproof.problems import StoreproofError
from storeproof.providers.connection_strings.urls import named_driver
from storeproof.providers.sql.engine.loop_pool import LoopPool
from storeproof.providers.sql.provider import SqlProvider

if TYPE_CHECKING:
    from sqlalchemy.ext.asyncio import AsyncEngine


_USUAL = {
    "sqlite": "aiosqlite",
    "postgresql": "psycopg",
    "mysql": "aiomysql",
    "mariadb": "aiomysql",
    "mssql": "aioodbc",
    "oracle": "oracledb",
}
# asyncpg reads these from a libpq URI. It would send any other name to the server as a setting.
_ASYNCPG_READS = ("host", "port", "passfile", "target_session_attrs", "application_name", "options")
_ASYNCPG_TLS = ("sslmode", "sslcert", "sslkey", "sslrootcert", "sslcrl", "sslpassword")


def async_url(provider: SqlProvider, namespace: str) -> URL:
    url, name = provider.url(namespace), provider.settings.name
    backend = url.get_backend_name()
    driver = (
        provider.settings.async_driver
        or _named(provider)
        or _USUAL.get(backend, url.get_driver_name())
    )
    url = url.set(drivername=f"{backend}+{driver}")
    if driver == "aioodbc" and not {"driver", "dsn"} & url.query.keys():  # As for mssql-python.
        url = url.update_query_dict({"driver": "ODBC Driver 18 for SQL Server"})
    other = f"set async_driver in [tool.storeproof.provider.{name}]"
    try:
        dialect = url.get_dialect().get_async_dialect_cls(url)
        if dialect.is_async:
            import greenlet  # type: ignore[import-untyped,unused-ignore]  # noqa: F401

            dialect.import_dbapi()
            return url
    except ImportError as error:
        cause = f"{name} has no async driver here: {error}."
        cure = f"Run `pip install greenlet {driver}`, or {other}."
        raise StoreproofError("no-async-driver", cause, cure) from None
    except (NoSuchModuleError, ValueError):
        pass
    cause = f"{name} has no async driver: SQLAlchemy knows none called {driver} for {backend}."
    raise StoreproofError("no-async-driver", cause, f"Use db.engine, or {other}.")


def _named(provider: SqlProvider) -> str | None:
    """The driver in the connection string, if that is an async one."""
    named = named_driver(provider.settings.value)
    return named if named in ("asyncpg", "aiomysql", "asyncmy", "aioodbc") else None


def without_connect_args(url: URL) -> URL:
    """Takes out of a URL the options that asyncpg would refuse.

    A user's `create_async_engine` passes a URL's options to asyncpg as they are.
    """
    if url.get_driver_name() != "asyncpg":
        return url
    query = {name: text for name, text in url.query.items() if name in ("host", "port")}
    if "sslmode" in url.query:
        query["ssl"] = url.query["sslmode"]
    if "connect_timeout" in url.query:
        # It keeps aliases apart, and SQLAlchemy reads this one itself.
        query["prepared_statement_cache_size"] = str(100 + int(str(url.query["connect_timeout"])))
    return url.set(query=query)


def create_async(provider: SqlProvider, namespace: str) -> AsyncEngine:
    url = async_url(provider, namespace)
    from sqlalchemy.ext.asyncio import create_async_engine

    engine = create_async_engine(url, connect_args=provider.connect_args(), poolclass=LoopPool)
    if engine.driver == "asyncpg":
        # The URL keeps libpq's parameters, since they may be all that names the namespace.
        @event.listens_for(engine.sync_engine, "do_connect")
        def translate(dialect: Any, record: Any, args: Any, options: dict[str, Any]) -> None:
            for name in {*url.query, "host", "port"}:
                options.pop(name, None)
            timeout = options.pop("connect_timeout", url.query.get("connect_timeout"))
            options.update({"timeout": float(timeout)} if timeout else {}, dsn=_asyncpg_dsn(url))

    return engine


def _asyncpg_dsn(url: URL) -> str:
    query = {k: v for k, v in url.query.items() if k in _ASYNCPG_READS + _ASYNCPG_TLS}
    address = URL.create("postgresql", host=url.host, port=url.port)
    return f"{address}?{urlencode(query, doseq=True, quote_via=quote)}"
