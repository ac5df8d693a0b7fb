"""A module for each driver. It is loaded, and taps its driver, only once that has been imported."""

from functools import cache, partial
from importlib import import_module

DRIVERS = {
    "sqlite3": "sqlite3",
    "aiosqlite": "aiosqlite",
    "psycopg": "psycopg",
    "psycopg2": "psycopg2",
    "asyncpg": "asyncpg",
    "pg8000": "pg8000",
    "pymysql": "pymysql",
    "MySQLdb.connections": "mysqlclient",
    "aiomysql": "aiomysql",
    **dict.fromkeys(("mysql.connector", "mysql.connector.aio"), "mysql_connector"),
    "pyodbc": "pyodbc",
    "oracledb": "oracledb",
    **dict.fromkeys(("apsw", "asyncmy", "mariadb", "pymssql", "mssql_python"), "connect_only"),
    "sqlalchemy": "other_sqlalchemy_drivers",
}
"""By the module that the project imports, the one here whose `install` is then called with it."""


@cache
def install() -> None:
    """For good. With no interceptor, a tap only calls the driver's own method."""
    # Every child imports this module for its table, and most never call this.
    from wrapt import register_post_import_hook

    from storeproof.observe.callers import follow_threads

    follow_threads()
    for imported, name in DRIVERS.items():
        register_post_import_hook(partial(_install, name), imported)


def _install(name: str, driver: object) -> None:
    import_module(f"{__name__}.{name}").install(driver)
