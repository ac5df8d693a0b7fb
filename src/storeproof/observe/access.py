"""Whose a database is: handed out by Storeproof, made by the run, allowed, or foreign."""

import ctypes
import os
import struct
import sys
from collections.abc import Callable, Iterable
from dataclasses import dataclass, field
from pathlib import Path
from typing import Literal, NamedTuple, Protocol

import msgspec

from storeproof import realtime
from storeproof.observe.dispatch import own_work
from storeproof.observe.locations import Location
from storeproof.observe.operations import TrackedConnection
from storeproof.observe.sql.reach import UNKNOWN, ServerObject

_STATX_BTIME = 0x800
_AT_FDCWD = -100


class ServerObjects(msgspec.Struct, frozen=True):
    """The names on a server. Those that the login may not list are None."""

    databases: list[str]
    roles: list[str] | None = None


class HandedOut(Protocol):
    """A namespace."""

    def owns(self, location: Location) -> bool: ...


@dataclass
class Server:
    """A provider's server."""

    location: Location
    before_run: ServerObjects | None
    list_now: Callable[[], ServerObjects | None]
    is_dedicated: bool = False


class Access(NamedTuple):
    kind: Literal["foreign", "handed out", "allowed", "scratch"]
    location: Location
    namespace: HandedOut | None = None


@dataclass
class KnownDatabases:
    allowed: list[Location] = field(default_factory=list)
    started_at: float = field(default_factory=realtime.timestamp)
    namespaces: dict[HandedOut, Server | None] = field(default_factory=dict)
    _created: list[tuple[Location, ServerObject]] = field(default_factory=list)
    _new_files: set[str] = field(default_factory=set)

    def of_connection(self, connection: TrackedConnection) -> Access:
        """With attached databases, the one that matters most."""
        if connection.access is None:
            order = ("foreign", "handed out", "allowed", "scratch")
            with own_work():
                accesses = [self.of(location) for location in connection.locations]
            connection.access = min(accesses, key=lambda access: order.index(access.kind))
        access: Access = connection.access
        return access

    def of(self, location: Location) -> Access:
        for namespace in list(self.namespaces):
            if namespace.owns(location):
                return Access("handed out", location, namespace)
        if any(_covers(allowed, location) for allowed in self.allowed):
            return Access("allowed", location)
        is_new = self._is_new_file if location.family == "sqlite" else self._is_new_database
        return Access("scratch" if is_new(location) else "foreign", location)

    def server_of(self, access: Access) -> Server | None:
        if access.namespace:
            return self.namespaces.get(access.namespace)
        servers = filter(None, list(self.namespaces.values()))
        return next((s for s in servers if access.location.is_on_server_of(s.location)), None)

    def note_created(self, location: Location, objects: Iterable[ServerObject]) -> None:
        self._created += [(location, one) for one in objects]

    def predates_run(self, access: Access, one: ServerObject) -> bool:
        """True in doubt."""
        if one.name == UNKNOWN:
            return True
        if one.kind == "database" and access.namespace:
            if one.name in (access.location.database.casefold(), "current", "scoped"):
                return False
        server = self.server_of(access)
        before, names = server and server.before_run, None
        if isinstance(before, ServerObjects):
            names = {"database": before.databases, "role": before.roles}.get(one.kind)
        if names is None:
            return not self._was_created(access.location, one)
        return one.name in map(str.casefold, names)

    def _was_created(self, location: Location, one: ServerObject) -> bool:
        return any(one == made and location.is_on_server_of(on) for on, made in self._created)

    def _is_new_database(self, location: Location) -> bool:
        server = self.server_of(Access("foreign", location))
        name = location.database.casefold()
        if server is None or server.before_run is None:
            return self._was_created(location, ServerObject("database", name))
        if name in map(str.casefold, server.before_run.databases):
            return False
        # One that the provider's login cannot see was in neither list.
        now = server.list_now()
        return now is not None and name in map(str.casefold, now.databases)

    def _is_new_file(self, location: Location) -> bool:
        path = location.database
        if path and os.path.exists(path) and path not in self._new_files:
            born = _birth_time(path)
            if born is not None:
                return born >= self.started_at
            if os.path.getsize(path):
                return False
            self._new_files.add(path)
        return True


def _covers(allowed: Location, location: Location) -> bool:
    """What `allowed` leaves out may be anything. A folder covers the files below it."""
    if "sqlite" in (allowed.family, location.family):
        if allowed.family != location.family or not (allowed.database and location.database):
            return allowed == location
        return Path(os.path.realpath(location.database)).is_relative_to(allowed.database)
    same_database = allowed.database.casefold() in ("", location.database.casefold())
    return same_database and allowed.is_on_server_of(location)


def _birth_time(path: str) -> float | None:
    """None if the file system keeps none. On Linux, `os.stat` does not give it."""
    if sys.platform != "linux":
        return getattr(os.stat(path), "st_birthtime", None)
    statx, found = getattr(ctypes.CDLL(None), "statx", None), ctypes.create_string_buffer(256)
    if statx is None or statx(_AT_FDCWD, os.fsencode(path), 0, _STATX_BTIME, found):
        return None
    (mask,), (seconds, nanoseconds) = (
        struct.unpack_from("I", found),
        struct.unpack_from("qI", found, 80),
    )
    return seconds + nanoseconds / 1e9 if mask & _STATX_BTIME and seconds else None
