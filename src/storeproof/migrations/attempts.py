"""Runs a migration, and notes its statements and how it failed."""

import re
import traceback
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass, field
from textwrap import shorten

from storeproof.migrations.events import Line
from storeproof.migrations.history import History, Step
from storeproof.observe.callers import is_connection_set_up, is_introspection
from storeproof.observe.dispatch import Send, intercepting
from storeproof.observe.operations import Operation, Sending
from storeproof.problems import StoreproofError, one_line, summarize

_DATABASE_ERRORS = {"DatabaseError", "DBAPIError", "PostgresError"}


def named_in(text: str, names: Iterable[str]) -> list[str]:
    """Gives the names that are whole words of the text, in any case."""
    text = text.lower()
    words = set(re.findall(r"\w+", text))
    return [n for n in names if n.lower() in (words if re.fullmatch(r"\w+", n) else text)]


@dataclass
class Attempt:
    statements: list[str] = field(default_factory=list)
    """Without those by which an ORM looks at the database."""
    writes: list[str] = field(default_factory=list)
    """Those of them that may have changed it, less the tool's own records."""
    error: BaseException | None = None
    failed_sql: str = ""

    @property
    def causes(self) -> list[BaseException]:
        """The error and those that led to it, the first of which comes last."""
        found, error = [], self.error
        while error and error not in found:
            found.append(error)
            error = error.__cause__ or (None if error.__suppress_context__ else error.__context__)
        return found

    @property
    def refusal(self) -> BaseException | None:
        """The database's own error, if it was the database that stopped the migration."""
        kinds = ((one, {kind.__name__ for kind in type(one).__mro__}) for one in self.causes[::-1])
        return next((one for one, names in kinds if names & _DATABASE_ERRORS), None)

    @property
    def message(self) -> str:
        assert self.error
        return " ".join(str(self.refusal).split()) if self.refusal else summarize(self.error)

    @property
    def frames(self) -> list[traceback.FrameSummary]:
        return [f for one in self.causes for f in traceback.extract_tb(one.__traceback__)]

    def details(self) -> list[str]:
        sql = [shorten(self.failed_sql, 300, placeholder=" ...")] if self.refusal else []
        return [*filter(None, sql), one_line(self.message)]

    def line(self, history: History, step: Step, function: str = "upgrade") -> Line:
        """Gives the migration's innermost line in the traceback, or else its first."""
        for frame in reversed(self.frames):
            if frame.filename == step.path:
                return history.line_at(step.path, frame.lineno or 1, frame.name)
        return history.line_of(step, function)


def attempt(history: History, work: Callable[[], object]) -> Attempt:
    """Gives any failure of the migration. A refusal of the guard or a lost server is raised."""
    done, failed = Attempt(), {}

    def note_error(operation: Operation, error: BaseException) -> None:
        failed[str(error)] = operation.sql or operation.kind.upper()

    def note(send: Send, operation: Operation) -> Sending:
        __tracebackhide__ = True
        operation.on_error = note_error
        if operation.kind in ("statement", "prepare"):
            if not is_introspection() and not is_connection_set_up():
                sql, statement = operation.sql, operation.statement
                done.statements.append(sql)
                is_write = statement.may_write and statement.verb != "PRAGMA"
                if is_write and not statement.is_control and history.own_table not in sql.lower():
                    done.writes.append(sql)
        return send(operation)

    try:
        with intercepting("rejections", note):
            work()
    except StoreproofError:
        raise
    except (Exception, SystemExit) as error:
        done.error = error
        done.failed_sql = next(_sql_of(done.causes, failed), "")
        if done.refusal and history.namespace.provider.is_lost(done.refusal):
            cause = f"The connection was lost during a migration: {one_line(done.message)}."
            raise StoreproofError("unfinished", cause, "Check the server.") from None
    finally:
        history.close_projects()
    return done


def _sql_of(causes: list[BaseException], failed: dict[str, str]) -> Iterator[str]:
    return (failed[str(one)] for one in causes[::-1] if str(one) in failed)
