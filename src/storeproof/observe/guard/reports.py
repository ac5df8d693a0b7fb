"""What a child process tells its pytest process: refusals, and the statements that are evidence."""

import os

from storeproof.observe.callers import is_cache, is_connection_set_up, source_line
from storeproof.observe.dispatch import Send
from storeproof.observe.guard.access import KnownDatabases
from storeproof.observe.guard.journal import Entries, Report, Used
from storeproof.observe.guard.shared_files import Lines
from storeproof.observe.operations import Operation, Sending


class Reports:
    """A child may serve many tests, and reports each kind of statement once in each.

    It knows that another test has begun when the file of rounds has grown.
    """

    def __init__(self, databases: KnownDatabases) -> None:
        self._databases = databases
        self.prefix = os.path.join(databases.journal.folder, databases.parent)
        self._file = Entries[Report](f"{self.prefix}.reports", Report)
        self._rounds = Lines(f"{self.prefix}.rounds")
        self._round = 0
        self._sent: set[object] = set()

    def news(self) -> list[Report]:
        return self._file.news()

    def ask_again(self) -> None:
        if not self._file.is_empty:
            self._rounds.append(b"")

    def send(self, report: Report) -> None:
        self._file.append(report)

    def report_use(self, send: Send, operation: Operation) -> Sending:
        """The interceptor that stands in for a test's `Watch` in a child."""
        __tracebackhide__ = True
        if operation.kind == "statement" and not operation.statement.is_control:
            self._report_use(operation)
        return send(operation)

    def _report_use(self, operation: Operation) -> None:
        access = self._databases.of_connection(operation.connection)
        line, uses_tables = source_line(), operation.statement.uses_own_tables
        if not access.namespace and (access.kind != "scratch" or is_cache(line)):
            return
        if (now := self._rounds.size) != self._round:
            self._round, self._sent = now, set()
        kind = access, operation.connection.driver, uses_tables, line and line.code
        if kind not in self._sent and not is_connection_set_up():
            self._sent.add(kind)
            name = access.namespace.name if access.namespace else ""
            where = (line.code.co_filename, line.code.co_qualname, line.number) if line else None
            driver = operation.connection.driver
            self.send(Used(name, access.location, driver, uses_tables, *where or ("", "", 0)))
