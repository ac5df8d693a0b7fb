"""A module for each driver. It is loaded, and taps its driver, only once that has been imported."""

from functools import cache, partial
from importlib import import_module

from wrapt import register_post_import_hook

from storeproof.observe.callers import follow_threads

DRIVERS = {
    "sqlite3": "sqlite3",
    "aiosqlite": "aiosqlite",
    "psycopg": "psycopg",
    "psycopg2": "psycopg2",
    "asyncpg": "asyncpg",
    "pymysql": "pymysql",
    "MySQLdb.connections": "mysqlclient",
    "aiomysql": "aiomysql",
    "pyodbc": "pyodbc",
    "oracledb": "oracledb",
    "sqlalchemy": "other_sqlalchemy_drivers",
}
"""By the module that the project imports, the one here whose `install` is then called with it."""


@cache
def install() -> None:
    """For good. With no interceptor, a tap only calls the driver's own method."""
    follow_threads()
    for imported, name in DRIVERS.items():
        register_post_import_hook(partial(_install, name), imported)


def _install(name: str, driver: object) -> None:
    import_module(f"{__name__}.{name}").install(driver)
