"""Whose a database is: handed out by Storeproof, made by the run, allowed, or foreign."""

import atexit
import os
from collections.abc import Iterable
from dataclasses import replace
from functools import cache
from pathlib import Path
from typing import Literal, NamedTuple, Protocol

from storeproof.observe.dispatch import own_work
from storeproof.observe.guard.journal import Created, Journal, Lent, Server, UsedScratch
from storeproof.observe.guard.scratch import is_made
from storeproof.observe.locations import Location
from storeproof.observe.operations import TrackedConnection
from storeproof.observe.sql.reach import ServerObject


class HandedOut(Protocol):
    """A namespace."""

    @property
    def name(self) -> str: ...

    def owns(self, location: Location) -> bool: ...


class Access(NamedTuple):
    kind: Literal["foreign", "handed out", "allowed", "scratch"]
    location: Location
    namespace: HandedOut | None = None


class KnownDatabases:
    def __init__(
        self, allowed: Iterable[Location] = (), journal: Journal | None = None, parent: str = ""
    ) -> None:
        """`parent` is given in a child, and names the pytest process whose namespaces it shares."""
        self.allowed = list(allowed)
        self.journal = journal or _journal_of_this_process()
        self.parent = parent or os.urandom(4).hex()
        self.is_child = bool(parent)
        self.namespaces: dict[HandedOut, Server | None] = {}
        self._used_files: set[str] = set()

    def lend(self, namespace: HandedOut, server: Server | None) -> None:
        self.namespaces[namespace] = server
        self.journal.append(Lent(self.parent, namespace.name, server))

    def of_connection(self, connection: TrackedConnection) -> Access:
        """Says whose database a connection reaches.

        Of several attached ones, it gives the one that matters most.
        """
        if connection.access is None:
            order = ("foreign", "handed out", "allowed", "scratch")
            with own_work():
                accesses = [self.of(location) for location in connection.locations]
            connection.access = min(accesses, key=lambda access: order.index(access.kind))
        access: Access = connection.access
        return access

    def of(self, location: Location) -> Access:
        for server in list(self._lent().values()):
            if server and server.own_name and location.host == server.own_name:
                if location.port is None and location.family == server.location.family:
                    location = replace(server.location, database=location.database)
        for namespace in list(self._lent()):
            if namespace.owns(location):
                return Access("handed out", location, namespace)
        if any(_covers(allowed, location) for allowed in self.allowed):
            return Access("allowed", location)
        is_new = self._is_new_file if location.family == "sqlite" else self._is_new_database
        return Access("scratch" if is_new(location) else "foreign", location)

    def may_change_file(self, path: str) -> bool:
        files = (one.database for one in self.allowed if one.family in ("sqlite", "file"))
        is_allowed = any(file and Path(path).is_relative_to(file) for file in files)
        return is_allowed or is_made(self.journal, path)

    def server_of(self, access: Access) -> Server | None:
        if access.namespace:
            return self.namespaces.get(access.namespace)
        servers = filter(None, list(self._lent().values()))
        return next((s for s in servers if access.location.is_on_server_of(s.location)), None)

    def was_created(self, location: Location, one: ServerObject) -> bool:
        """Whether a process of this run created it on that server, and none has dropped it."""
        for entry in reversed(self.journal.read(Created)):
            if one in entry.objects and location.is_on_server_of(entry.location):
                return not entry.is_dropped
        return False

    def _lent(self) -> dict[HandedOut, Server | None]:
        if self.is_child:
            known = {namespace.name for namespace in list(self.namespaces)}
            for lent in self.journal.read(Lent):
                if lent.parent == self.parent and lent.name not in known:
                    self.namespaces[lent] = lent.server
        return self.namespaces

    def _is_new_database(self, location: Location) -> bool:
        server, name = self.server_of(Access("foreign", location)), location.database.casefold()
        if name and server and server.is_dedicated and server.before_run:
            return name not in map(str.casefold, server.before_run.databases)
        return self.was_created(location, ServerObject("database", name))

    def _is_new_file(self, location: Location) -> bool:
        if not location.database or not os.path.exists(location.database):
            return True
        path = os.path.realpath(location.database)
        if path not in self._used_files and is_made(self.journal, path):
            self._used_files.add(path)
            self.journal.append(UsedScratch(path))
        return path in self._used_files


def _covers(allowed: Location, location: Location) -> bool:
    """Says whether an entry of `allow` covers the location.

    What `allowed` leaves out may be anything. A folder covers the files below it.
    """
    if "sqlite" in (allowed.family, location.family):
        if allowed.family != location.family or not (allowed.database and location.database):
            return allowed == location
        return Path(os.path.realpath(location.database)).is_relative_to(allowed.database)
    same_database = allowed.database.casefold() in ("", location.database.casefold())
    return same_database and allowed.is_on_server_of(location)


@cache
def _journal_of_this_process() -> Journal:
    """Makes a journal for a guard outside any run, as in `storeproof providers --verify`."""
    journal, process = Journal.new(), os.getpid()
    atexit.register(lambda: journal.remove() if os.getpid() == process else None)
    return journal
