"""What a step is."""

from dataclasses import dataclass, field
from typing import Any, Literal

from storeproof.observe.callers import SourceLine
from storeproof.observe.operations import TrackedConnection


@dataclass(eq=False)
class Step:
    """It holds no cursor or driver's connection, whose locks would then outlast their user."""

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

    @property
    def shape(self) -> str:
        """Not the whole text, which may hold a name or a value that is new in each iteration."""
        return self.verb or self.kind

    @property
    def is_query(self) -> bool:
        return self.verb in ("SELECT", "WITH", "INSERT", "UPDATE", "DELETE", "MERGE")
