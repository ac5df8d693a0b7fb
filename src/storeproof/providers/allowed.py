"""Reads `allow`: the databases, other than their own, that a project lets its tests use."""

import os
from collections.abc import Mapping
from dataclasses import replace
from pathlib import Path

from sqlalchemy import make_url
from sqlalchemy.exc import ArgumentError

from storeproof.observe.locations import Location, location_of
from storeproof.problems import StoreproofError

_SCHEMES = {"postgres": "postgresql", "sqlserver": "mssql", "sqlite3": "sqlite"}
_FAMILIES = ("sqlite", "postgresql", "mysql", "mssql", "oracle")


def allowed_databases(allow: Mapping[str, str], root: Path) -> dict[Location, str]:
    """Each with its reason. An address with no port, or no database, covers any."""
    return {_read(address.strip(), root): reason for address, reason in allow.items()}


def _read(address: str, root: Path) -> Location:
    try:
        url = make_url(address)
    except (ArgumentError, ValueError):
        raise _bad_address() from None
    backend = url.get_backend_name().casefold()
    url = url.set(drivername=_SCHEMES.get(backend, backend))
    location = location_of(url)
    if location.family not in _FAMILIES:
        raise _bad_address()
    if location.family == "sqlite" and location.database:
        path = root / os.path.expanduser(url.database or "")
        return replace(location, database=os.path.realpath(path))
    return location if url.port or "port" in url.query else replace(location, port=None)


def _bad_address() -> StoreproofError:
    """It does not repeat the key, which may hold a password."""
    return StoreproofError(
        "bad-config",
        "A key of `allow` in [tool.storeproof] is not the URL of a SQL database.",
        'Write it like "postgresql://127.0.0.1/reports", "mysql://db:3306/shop" or '
        '"sqlite:///data/cities.db", whose path starts at pyproject.toml.',
    )
