"""What a step is."""

from dataclasses import dataclass, field
from typing import Any, Literal

from storeproof.observe.callers import SourceLine
from storeproof.observe.operations import TrackedConnection
from storeproof.observe.sql.classify import Statement, names_in


@dataclass(eq=False)
class Step:
    """One step of an actor.

    It holds no cursor or driver's connection, whose locks would then outlast their user.
    """

    kind: Literal["statement", "commit", "rollback", "call", "mark"]
    text: str
    values: str = ""
    connection: TrackedConnection | None = None
    verb: str = ""
    line: SourceLine | None = None
    private: bool = False
    """No other actor can notice it, so there is nothing to gain by switching here."""
    result: str = ""
    rows: list[Any] = field(default_factory=list)
    """The first of those that the actor fetched, and then None. Empty if it fetched nothing."""
    changed: bool = False
    durable: bool = False
    """It made changes permanent: a commit, or a write under autocommit."""
    may_write: bool = True
    """False where nothing that was seen could change the database by this step."""
    no_wait: bool = False
    """Whether it is to raise WouldWait in place of waiting for a lock."""
    statement: Statement | None = None
    failed: bool = False
    was_open: bool = False
    """Whether its connection was in a transaction when it was sent."""
    leaves_open: bool = False
    is_elsewhere: bool = False
    """Whether it went to another database than the test's."""

    @property
    def words(self) -> frozenset[str]:
        return names_in(self.text, self.connection.family)[0] if self.connection else frozenset()

    @property
    def tables(self) -> frozenset[str]:
        """The names that the statement uses as tables.

        It may miss some, and hold names that are no table's.
        """
        return names_in(self.text, self.connection.family)[1] if self.connection else frozenset()

    @property
    def reads_tables(self) -> bool:
        statement = self.statement
        is_select = statement is not None and self.is_query and statement.effect != "write"
        return is_select and statement is not None and statement.uses_tables

    @property
    def shape(self) -> str:
        """What must be alike when an order is repeated.

        It is not the whole text, which may hold a name or a value that is new in each iteration.
        """
        return self.verb or self.kind

    @property
    def is_query(self) -> bool:
        return self.verb in ("SELECT", "WITH", "INSERT", "UPDATE", "DELETE", "MERGE")
