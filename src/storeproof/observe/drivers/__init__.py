"""A module for each driver, which is loaded only once the project has imported that driver.

Its `install` lists the methods to patch. Its subclass of `TrackedConnection` holds all that differs
between drivers: where a connection leads, whether a transaction is open, and how to run a statement
of our own on it. Code outside this package asks those methods, and not the driver's name.
"""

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
    "mssql_python": "mssql_python",
    "pymssql": "pymssql",
    "oracledb": "oracledb",
    **dict.fromkeys(("apsw", "asyncmy", "mariadb"), "connect_only"),
    "sqlalchemy": "other_sqlalchemy_drivers",
}
"""By the module that the project imports, the one here whose `install` is then called with it."""


@cache
def install() -> None:
    """Patches each driver as it is imported, for good.

    With no interceptor, a patched method only calls the driver's own.
    """
    # Every child imports this module for its table, and most never call this.
    from wrapt import register_post_import_hook

    from storeproof.observe.callers import follow_threads

    follow_threads()
    for imported, name in DRIVERS.items():
        register_post_import_hook(partial(_install, name), imported)


def _install(name: str, driver: object) -> None:
    import_module(f"{__name__}.{name}").install(driver)
