"""pg8000: its DB-API, its legacy interface and its native one."""

import inspect
from functools import wraps
from importlib import import_module
from typing import Any

from storeproof.observe.locations import Location
from storeproof.observe.operations import Kind, Operation, TrackedConnection
from storeproof.observe.patching import Patcher, replace_method

_IN_TRANSACTION = (b"T", b"E")


class Connection(TrackedConnection):
    driver = "pg8000"
    family = "postgresql"
    repeatable_methods = ()

    @classmethod
    def raw_of(cls, target: Any) -> Any:
        """Reads a cursor's private attribute, since its `connection` gives a warning."""
        return vars(target).get("_c", vars(target).get("con", target))

    def locate(self) -> list[Location]:
        """Gives the address that was noted at `connect`.

        One that was opened before Storeproof loaded is not known to lead anywhere.
        """
        return [getattr(self.raw, "storeproof_location", Location(self.family))]

    def is_closed(self) -> bool:
        return getattr(self.raw, "_usock", None) is None

    def reports_transaction(self) -> bool:
        return not self.is_closed() and self.raw._transaction_status in _IN_TRANSACTION

    def is_autocommit(self) -> bool:
        """Is always true for the native interface, which has no other mode."""
        return bool(getattr(self.raw, "autocommit", True))

    def count_rows(self, operation: Operation) -> int:
        context = getattr(operation.target, "_context", None) or operation.result
        is_batch = operation.method == "executemany"
        return -1 if is_batch else int(getattr(context, "row_count", -1))

    def run(self, sql: str) -> Any:
        return self.raw.execute_simple(sql).rows[0][0]

    def command(self, sql: str) -> Any:
        return self.raw.execute_simple(sql)

    def can_hold_commit(self, operation: Operation) -> bool:
        return operation.method == "execute" and self.is_autocommit()

    def roll_back(self) -> None:
        if self.reports_transaction():
            self.raw.execute_simple("ROLLBACK")


def _noting_address(connect: Any) -> Any:
    """Patches `connect` to note the address. The driver keeps neither its host nor its database."""
    signature = inspect.signature(connect)

    @wraps(connect)
    def noted(raw: Any, *args: Any, **kwargs: Any) -> None:
        connect(raw, *args, **kwargs)
        given = signature.bind(raw, *args, **kwargs)
        given.apply_defaults()
        host, port, socket = (given.arguments[name] for name in ("host", "port", "unix_sock"))
        if socket:
            host, _, port = socket.rpartition("/.s.PGSQL.")
        database = given.arguments["database"] or given.arguments["user"]
        name = database.decode() if isinstance(database, bytes) else database
        number = int(port) if str(port).isdecimal() else None
        raw.storeproof_location = Location("postgresql", name, host or "", number)

    return noted


def _named(connection: Connection, raw: Any, *args: Any) -> tuple[Kind, str]:
    return "statement", args[-1]


def install(pg8000: Any) -> None:
    patcher, core = Patcher(Connection), import_module("pg8000.core").CoreConnection
    replace_method(core, "__init__", _noting_address(core.__init__))
    # All three interfaces send through these.
    patcher.statements(core, "execute_simple", "execute_unnamed")
    patcher.described(core, "execute_named", _named)
    patcher.calls(core, "close", kind="close")
    for interface in map(import_module, ("pg8000.dbapi", "pg8000.legacy")):
        # At the cursor too, where the SQL is still as the application wrote it.
        patcher.statements(interface.Cursor, "execute", "executemany")
        patcher.calls(interface.Connection, "commit", kind="commit")
        patcher.calls(interface.Connection, "rollback", kind="rollback")
        patcher.fetches(interface.Cursor)
