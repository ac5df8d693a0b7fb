"""Decides whether a statement may name another database, or change a role or a setting.

Something that the run did not create is protected if it exists. A colleague may have created it a
moment ago, so the server is asked, on the connection that is about to send the statement.
"""

import re
from collections.abc import Callable, Generator
from dataclasses import replace
from functools import partial
from typing import Any, TypeVar

from storeproof.observe.dispatch import own_work
from storeproof.observe.guard.access import Access, KnownDatabases
from storeproof.observe.guard.journal import Created
from storeproof.observe.sql.classify import Statement
from storeproof.observe.sql.reach import UNKNOWN, Reach, ServerObject

T = TypeVar("T")
Asking = Generator[Callable[[], Any], Any, T]
"""Yields each question as a call, and is sent its answer, as `Sending` is."""

_LISTS = {
    ("postgresql", "database"): ("pg_catalog.pg_database", "datname"),
    ("postgresql", "role"): ("pg_catalog.pg_roles", "rolname"),
    ("postgresql", "tablespace"): ("pg_catalog.pg_tablespace", "spcname"),
    ("mysql", "database"): ("information_schema.schemata", "schema_name"),
    ("mysql", "role"): ("mysql.user", "user"),
    ("mssql", "database"): ("sys.databases", "name"),
    ("mssql", "role"): ("sys.server_principals", "name"),
    ("oracle", "database"): ("all_users", "username"),
}
_PLAIN_NAME = re.compile(r"[a-z0-9_$# .@-]+")
"""Safe between quotes on every server, and the same in lower case on each."""
_SERVER_WORK = ("CREATE", "ALTER", "DROP", "RENAME", "COMMENT", "GRANT", "REVOKE")


def leaves_tables_alone(statement: Statement) -> bool:
    """Whether it only reads the catalog, or creates or drops something beside the database."""
    reach = statement.reach
    is_server_work = bool(reach and (reach.created or reach.changes))
    return (
        not statement.uses_tables
        or statement.only_reads_catalog
        or (is_server_work and statement.verb in _SERVER_WORK and not statement.is_several)
    )


class Review:
    """The questions about one statement. `ask` gives a query's first value, or raises."""

    def __init__(
        self, databases: KnownDatabases, access: Access, reach: Reach, ask: Callable[[str], Any]
    ) -> None:
        self._databases = databases
        self._access = access
        self._reach = reach
        self._ask = ask
        self._server = databases.server_of(access)
        self._answers: dict[ServerObject, bool | None] = {}

    def other_database(self, is_off_limits: Callable[[Access], bool]) -> Asking[Access | None]:
        """The first database that it moves to, or names a table of, and may not."""
        here, reach = self._access.location, self._reach
        created = {one.name for one in reach.created if one.kind == "database"}
        for name in [*reach.switches, *sorted(reach.databases)]:
            with own_work():
                other = self._databases.of(replace(here, database=name))
            if name.casefold() != here.database.casefold() and is_off_limits(other):
                exists = yield from self._exists(ServerObject("database", name.casefold()))
                is_new = name.casefold() in created and exists is False
                if exists or (name in reach.switches and not is_new):
                    return other
        return None

    def protected_object(self) -> Asking[ServerObject | None]:
        """The first thing on the server that it would change, and may not."""
        if self._server and self._server.is_dedicated:
            return None
        before = self._server.before_run if self._server else None
        for one in self._reach.dropped if before else ():
            # A disposable database is lent to be emptied. It is still its owner's.
            if (
                before
                and one.kind == "database"
                and one.name in map(str.casefold, before.databases)
            ):
                return one
        for objects in self._reach.changes:
            for one in objects:
                if self._is_ours(one) or (yield from self._exists(one)) is False:
                    break
            else:
                return objects[0]
        return None

    def new_objects(self, statement: Statement) -> Asking[list[ServerObject]]:
        """Gives the objects that will be the run's own if the statement succeeds."""
        fails_if_it_exists = statement.verb == "CREATE" and not (
            statement.is_several or {"IF", "REPLACE"} & statement.words
        )
        new = []
        for one in self._reach.created:
            exists = yield from self._exists(one)
            is_new = exists is False or (exists is None and fails_if_it_exists)
            if one.name != UNKNOWN and (is_new or self._is_ours(one)):
                new.append(one)
        return new

    def note_success(self, statement: Statement, new: list[ServerObject]) -> None:
        """Tells the run's other processes what is now ours, and what no longer is."""
        journal, location = self._databases.journal, self._access.location
        # A block may have skipped its DROP.
        if self._reach.dropped and statement.verb in _SERVER_WORK:
            journal.append(Created(location, self._reach.dropped, is_dropped=True))
        if new:
            journal.append(Created(location, new))

    def _is_ours(self, one: ServerObject) -> bool:
        location = self._access.location
        if one.kind == "database" and one.name != UNKNOWN:
            with own_work():
                if self._databases.of(replace(location, database=one.name)).namespace:
                    return True
        return self._databases.was_created(location, one)

    def _exists(self, one: ServerObject) -> Asking[bool | None]:
        """Says whether the object exists, or gives None if that cannot be told."""
        if one not in self._answers:
            self._answers[one] = yield from self._find_out(one)
        return self._answers[one]

    def _find_out(self, one: ServerObject) -> Asking[bool | None]:
        before = self._server.before_run if self._server else None
        listed = (
            {"database": before.databases, "role": before.roles}.get(one.kind) if before else None
        )
        if one.name in map(str.casefold, listed or ()) and not (
            self._server and self._server.is_dedicated
        ):
            return True
        table = _LISTS.get((self._access.location.family, one.kind))
        if table is None or not _PLAIN_NAME.fullmatch(one.name):
            return None
        sql = f"SELECT count(*) FROM {table[0]} WHERE lower({table[1]}) = '{one.name}'"
        try:
            return int((yield partial(self._ask, sql))) > 0
        except Exception:
            return None if listed is None else one.name in map(str.casefold, listed)


def answered(asking: Asking[T]) -> T:
    """Runs questions whose calls block, and gives the result."""
    try:
        call = next(asking)
        while True:
            try:
                answer = call()
            except Exception as error:
                call = asking.throw(error)
            else:
                call = asking.send(answer)
    except StopIteration as end:
        result: T = end.value
        return result
