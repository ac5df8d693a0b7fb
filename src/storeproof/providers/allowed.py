"""Reads `allow`: the databases, servers and files, other than its own, that a project uses."""

import os
from collections.abc import Mapping
from dataclasses import replace
from pathlib import Path

from sqlalchemy import make_url
from sqlalchemy.exc import ArgumentError

from storeproof.observe.locations import DEFAULT_PORTS, Location, location_of
from storeproof.problems import StoreproofError


def allowed_databases(allow: Mapping[str, str], root: Path) -> dict[Location, str]:
    """Reads the locations of `allow`, each with its reason.

    An address with no port, or no database, covers any.
    """
    return {_read(address.strip(), root): reason for address, reason in allow.items()}


def _read(address: str, root: Path) -> Location:
    if address.startswith("file:"):
        path = root / os.path.expanduser(address.removeprefix("file:").removeprefix("//"))
        return Location("file", os.path.realpath(path))
    try:
        url = make_url(address)
    except (ArgumentError, ValueError):
        raise _bad_address() from None
    location = location_of(url)
    if location.family == "sqlite" and location.database:
        path = root / os.path.expanduser(url.database or "")
        return replace(location, database=os.path.realpath(path))
    if location.family not in ("sqlite", *DEFAULT_PORTS) and not location.host:
        raise _bad_address()
    return location if url.port or "port" in url.query else replace(location, port=None)


def _bad_address() -> StoreproofError:
    """Describes a bad key of `allow`. It does not repeat the key, which may hold a password."""
    return StoreproofError(
        "bad-config",
        "A key of `allow` in [tool.storeproof] is not the URL of a database, server or file.",
        'Write it like "postgresql://127.0.0.1/reports", "redis://127.0.0.1:6379", "file:exports" '
        'or "sqlite:///data/cities.db". A path starts at pyproject.toml.',
    )
