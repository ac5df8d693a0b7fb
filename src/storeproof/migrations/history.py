"""What the checks need of a migration tool."""

import linecache
from abc import ABC, abstractmethod
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any, NamedTuple

from sqlalchemy import Connection
from sqlalchemy.exc import DBAPIError
from sqlalchemy.types import TypeEngine

from storeproof.findings.places import Places
from storeproof.migrations.events import Issue, Line
from storeproof.observe.dispatch import own_work
from storeproof.observe.guard.guard import Guard
from storeproof.problems import StoreproofError, choices
from storeproof.providers.sql.namespace import SqlNamespace

Hint = TypeEngine[Any] | list[Any]
"""What a model says of a column that the database may not: its real type, or its choices."""
Hints = dict[tuple[str, str], Hint]
"""By table and column."""


class Step(NamedTuple):
    """One migration."""

    number: int
    name: str
    path: str
    file: str
    """From the project's folder. It is blank for a library's migration, which is only applied."""


class History(ABC):
    """A project's migrations on one database. A method that migrates lets any error through."""

    steps: list[Step]
    """In an order in which they can be applied."""
    own_table: str
    """The table in which the tool records what it has applied."""

    def __init__(self, namespace: SqlNamespace, guard: Guard, places: Places) -> None:
        self.namespace = namespace
        self.guard = guard
        self.places = places
        self.notes: list[str] = []
        self._connection_of_ours: Connection | None = None
        with own_work():
            self.engine = namespace.provider.connector(namespace.name).unpooled_engine()

    @abstractmethod
    def prepare(self) -> None:
        """Does what the tool does on a new database before the first migration."""

    @abstractmethod
    def up(self, steps: Sequence[Step]) -> None: ...

    @abstractmethod
    def down(self, step: Step) -> bool:
        """Reverts the last step that was applied, or gives False if it has no downgrade."""

    @abstractmethod
    def hints(self, step: Step) -> Hints:
        """Describes the columns as they are before the step, as far as the models can."""

    @abstractmethod
    def compare_with_models(self) -> list[Issue]:
        """Finds several heads, and what differs between the migrated database and the models."""

    @contextmanager
    def own_connection(self) -> Iterator[Connection]:
        """Gives a connection with none of the project's settings, which commits each statement."""
        with own_work():
            self._connection_of_ours = self._connection_of_ours or self._connect()
            yield self._connection_of_ours

    def _connect(self) -> Connection:
        connection = self.engine.connect().execution_options(isolation_level="AUTOCOMMIT")
        if self.engine.name == "sqlite":
            connection.exec_driver_sql("PRAGMA foreign_keys = ON")
            connection.exec_driver_sql("PRAGMA synchronous = OFF")
        if self.engine.driver == "psycopg":  # A prepared SELECT * fails once its table changes.
            connection.connection.driver_connection.prepare_threshold = None  # type: ignore[union-attr]
        connection.detach()  # So that `close_projects` leaves it open.
        return connection

    def close_projects(self) -> None:
        """Closes the project's connections, as the end of its own command would."""
        self.namespace.close_idle()

    def disconnect(self) -> None:
        self.close_projects()
        if self._connection_of_ours:
            with self.own_connection() as connection, suppress(DBAPIError):
                self._connection_of_ours = None
                connection.close()

    def spellings(self, step: Step) -> list[str]:
        """Gives the names by whose start a user may select the step."""
        return [step.name]

    def named(self, name: str) -> list[Step]:
        ours = [step for step in self.steps if step.file]
        found = [step for step in ours if name in self.spellings(step)] or [
            step for step in ours if any(one.startswith(name) for one in self.spellings(step))
        ]
        if not found or not name:
            cure = choices(name, (step.name for step in ours))
            raise StoreproofError("bad-config", f"No migration is called {name!r}.", cure)
        return found

    def line_at(self, path: str, number: int, function: str = "") -> Line:
        file = self.places.file_name(path, "") or Path(path).as_posix()
        file = next((step.file for step in self.steps if step.path == path and step.file), file)
        return Line(file, number, function, linecache.getline(path, number).strip())

    def line_with(self, path: str, *texts: str, function: str = "") -> Line:
        """Gives the file's first line that has one of the texts, of which the first is best."""
        lines = list(enumerate(linecache.getlines(path), 1))
        found = (number for text in texts for number, line in lines if text in line)
        return self.line_at(path, next(found, 1), function)

    def line_of(self, step: Step, function: str = "upgrade") -> Line:
        texts = f"def {function}(", "class Migration"
        return self.line_with(step.path, *texts, function=function)


def no_migrations(cause: str) -> StoreproofError:
    cure = (
        'For Alembic, set alembic = "path/to/alembic.ini" in [tool.storeproof.migrations]. '
        'For Django, set django = "mysite.settings" in [tool.storeproof.app].'
    )
    return StoreproofError("no-migrations", cause, cure)


def missing(subject: str, line: Line, is_table: bool) -> Issue:
    """Describes a table or a column that a model has, and the migrated database lacks."""
    kind = "table" if is_table else "column"
    what = f"the {kind} `{subject}` is in the models, but no migration makes it"
    return Issue(f"missing-{kind}", what, line, subject, cure="Write a migration that adds it.")


def differs(what: str, line: Line) -> Issue:
    cure = "Write a migration, or correct the model."
    return Issue("models-differ", what, line, what, advice=True, cure=cure)


def several_heads(names: list[str], line: Line, command: str) -> Issue:
    heads = ", ".join(sorted(names))
    what = f"there are {len(names)} heads: {heads}"
    return Issue("several-heads", what, line, heads, cure=f"Join them with `{command}`.")
