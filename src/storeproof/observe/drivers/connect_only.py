"""Drivers whose statements are not seen. The guard refuses their foreign connections."""

import os
from collections.abc import Callable, Mapping
from functools import wraps
from typing import Any

from storeproof.observe.callers import is_other_tool
from storeproof.observe.guard.guard import current_guard
from storeproof.observe.locations import DEFAULT_PORTS, Location, location_in_text


def check_first(owner: Any, name: str, locate: Callable[..., Location]) -> None:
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


def install(driver: Any) -> None:
    match driver.__name__:
        case "apsw":
            driver.connection_hooks.append(_check_apsw)
        case "asyncmy":
            check_first(driver.Connection, "connect", _of_asyncmy)
        case "mariadb":
            check_first(driver.Connection, "__init__", _of_mariadb)
