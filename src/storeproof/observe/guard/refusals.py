"""The guard's messages."""

import threading
from dataclasses import replace

from storeproof.observe.callers import EndsThreadQuietly, source_line
from storeproof.observe.locations import Location
from storeproof.observe.sql.reach import UNKNOWN, ServerObject
from storeproof.problems import StoreproofError

USE_THE_TESTS = "Give the application the test's database: db.engine, db.url or db.dsn."
USE_THE_SCHEMAS = (
    "Use db.engine or db.url in a `schema` function, and op.get_bind() in a migration."
)
LEAVE_THE_NAME_OUT = "Leave the database's name out of the SQL, and `schema=` out of the table."


class LateWrite(StoreproofError, EndsThreadQuietly):
    """Raised in a thread that outlived its test."""


def foreign_database(location: Location, what: str, cure: str) -> StoreproofError:
    return StoreproofError(
        "foreign-database",
        f"{what}{place()} was refused: it is for {location}, which Storeproof did not hand out.",
        f"{cure}\n{_allow(location)}",
    )


def foreign_file(verb: str, path: str, database: str) -> StoreproofError:
    what = "is" if path == database else "holds part or all of"
    location = Location("sqlite", database)
    return StoreproofError(
        "foreign-database",
        f"{verb} {path}{place()} was refused: it {what} {location}, which this run did not create.",
        "Have the tests work on a copy, such as one under tmp_path. If the file is only left from "
        f"plain pytest, delete it.\n{_allow(location)}",
    )


def server_wide(one: ServerObject, location: Location, what: str) -> StoreproofError:
    target = f"a {one.kind}" if one.name == UNKNOWN else f"the {one.kind} {one.name}"
    return StoreproofError(
        "foreign-database",
        f"{what}{place()} was refused: it would change {target} of the whole server at "
        f"{replace(location, database='')}, which this run is not known to have created.",
        "Use a server that Storeproof starts (`local` or `docker`). If this one is only for tests, "
        "set dedicated = true in its [tool.storeproof.provider.NAME].",
    )


def late_write(starter: str, verb: str) -> LateWrite:
    return LateWrite(
        "late-write",
        f"{starter} started the thread {threading.current_thread().name}, which outlived it. "
        f"Its {verb}{place()} was refused.",
        "Join the thread in the test. One that serves several tests belongs in a fixture of a "
        "wider scope.",
    )


def place() -> str:
    line = source_line()
    return f" at {line}" if line and not line.code.co_filename.startswith("<") else ""


def _allow(location: Location) -> str:
    return (
        "If tests may use that database, say so in [tool.storeproof]: "
        f'allow = {{ "{location}" = "the reason" }}'
    )
