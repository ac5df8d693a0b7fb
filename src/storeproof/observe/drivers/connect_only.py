"""Drivers whose statements are not seen. The guard refuses their connections to foreign databases.

The parts for pymssql and mssql-python have never met a SQL Server.
"""

import inspect
import os
import re
from collections.abc import Callable, Mapping
from functools import wraps
from importlib import import_module
from typing import Any

from storeproof.observe.callers import is_other_tool
from storeproof.observe.guard.guard import current_guard
from storeproof.observe.locations import DEFAULT_PORTS, Location, location_in_text


def _check_first(owner: Any, name: str, locate: Callable[..., Location]) -> None:
    """Patches a `connect` to ask the guard first. `locate` gets the call's own arguments."""
    connect = getattr(owner, name)

    @wraps(connect)
    def checked(*args: Any, **kwargs: Any) -> Any:
        __tracebackhide__ = True
        if guard := current_guard():
            guard.check_connection(locate(*args, **kwargs))
        return connect(*args, **kwargs)

    setattr(owner, name, checked)


def _check_apsw(connection: Any) -> None:
    """Checks a new apsw connection.

    The file is open by now, and SQLite has created it if it was missing, but nothing is sent.
    """
    __tracebackhide__ = True
    if (guard := current_guard()) and (path := connection.filename) and not is_other_tool():
        if os.path.isfile(path) and not os.path.getsize(path):
            guard.databases.journal.made.add(os.path.realpath(path))
        guard.check_connection(Location("sqlite", path))


def _on_mysql(given: Mapping[str, Any]) -> Location:
    database = given.get("database") or given.get("db") or ""
    name = database.decode() if isinstance(database, bytes) else database
    if given.get("unix_socket"):
        return Location("mysql", name)
    port = int(given.get("port") or DEFAULT_PORTS["mysql"])
    return Location("mysql", name, given.get("host") or "", port)


def _of_asyncmy(raw: Any) -> Location:
    return _on_mysql(
        {key: getattr(raw, f"_{key}") for key in ("db", "host", "port", "unix_socket")}
    )


def _of_mariadb(raw: Any, *args: Any, **kwargs: Any) -> Location:
    return (location_in_text(str(args[0])) if args else None) or _on_mysql(kwargs)


def _on_sql_server(server: str, database: str, port: object = None) -> Location:
    found = re.match(r"(?:tcp:)?([^,:\\]*)(?:\\[^,:]*)?[,:]?\s*(\d*)", server.strip())
    assert found is not None
    host = "localhost" if found[1].lower() in (".", "(local)") else found[1]
    return Location("mssql", database, host, int(found[2] or str(port or DEFAULT_PORTS["mssql"])))


def _of_mssql_python(raw: Any, connection_str: str = "", *_: Any, **kwargs: Any) -> Location:
    pairs = re.findall(r"\s*([^=;]+?)\s*=\s*(?:\{((?:[^}]|\}\})*)\}|([^;]*))", connection_str)
    given = {key.lower(): braced or bare.strip() for key, braced, bare in pairs}
    given |= {key.lower(): str(value) for key, value in kwargs.items()}
    server = given.get("server") or given.get("address") or given.get("addr", "")
    return _on_sql_server(server, given.get("database", ""))


def _install_pymssql(pymssql: Any) -> None:
    signature = inspect.signature(pymssql.connect)

    def locate(*args: Any, **kwargs: Any) -> Location:
        given = signature.bind_partial(*args, **kwargs).arguments
        server = given.get("host") or given.get("server") or "."
        return _on_sql_server(server, given.get("database") or "", given.get("port"))

    def locate_low_level(server: str = ".", *_: Any, **given: Any) -> Location:
        return _on_sql_server(server, given.get("database") or "", given.get("port"))

    _check_first(pymssql, "connect", locate)
    _check_first(import_module("pymssql._mssql"), "connect", locate_low_level)


def install(driver: Any) -> None:
    match driver.__name__:
        case "apsw":
            driver.connection_hooks.append(_check_apsw)
        case "asyncmy":
            _check_first(driver.Connection, "connect", _of_asyncmy)
        case "mariadb":
            _check_first(driver.Connection, "__init__", _of_mariadb)
        case "mssql_python":
            _check_first(driver.Connection, "__init__", _of_mssql_python)
        case "pymssql":
            _install_pymssql(driver)
