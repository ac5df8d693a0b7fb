"""A finding, its id, and the order in which findings are shown."""

from hashlib import sha256

import msgspec


class Finding(msgspec.Struct):
    """Something that the tests do not assert, at one line of the application."""

    id: str
    kind: str
    file: str
    line: int
    function: str
    summary: str
    """What was found, in a line. It holds no value from the database."""
    advice: bool = False
    """Whether it is of a weak kind, which is listed only with `--all`."""
    provider: str = ""
    test: str = ""
    replay: str = ""
    """A command that shows it again."""
    source: str = ""
    """The text of its line."""
    detail: str = ""
    """What was seen, in a sentence or a few lines. The cure continues its last line."""
    cure: str = ""
    group: str = ""
    """A second id that accepts it, which it may share with similar findings."""
    accepted: str = ""
    """The reason that the accepted file gives. Only a command's file of findings has it."""
    severity: tuple[int, ...] = ()
    """Lower is worse. Each command has a scale of its own."""

    @property
    def rank(self) -> tuple[object, ...]:
        """A key that sorts the worst first, and then by place."""
        return self.severity, self.file, self.line, self.id


def finding_id(*parts: object) -> str:
    """Hashes what identifies a finding. Users store ids, so this must never change.

    Leave line numbers out of `parts`, so that the id outlasts an edit above it.
    """
    return sha256(repr(parts).encode()).hexdigest()[:8]
