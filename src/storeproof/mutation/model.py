"""`mutants.json`: what `storeproof mutate` found."""

from pathlib import Path
from typing import Literal

import msgspec

from storeproof.findings.model import Finding

MUTANTS_FILE = "mutants.json"

Status = Literal["killed", "unnoticed", "never_mattered", "runaway", "invalid"]
_WORST_FIRST = (
    *("drop_condition", "skip_write", "rollback", "drop_branch", "drop_assignment"),
    *("inner_join", "reverse_order", "boundary"),
)


class Mutant(msgspec.Struct):
    id: str
    file: str
    line: int
    function: str
    operator: str
    change: str
    """In words, as in "UPDATE notes without `tenant = ?`". It holds no value."""
    status: Status = "never_mattered"
    source: str = ""
    """The text of its line."""
    detail: str = ""
    """What was seen, in a sentence."""
    cure: str = ""
    providers: list[str] = []
    """Those on which a test reached it."""
    accepted: str = ""
    """The reason that the file of accepted survivors gives."""
    group: str = ""
    """The id that it shares with the same change to its function's other statements."""
    test: str = ""
    """For a survivor, a test that reaches it and could be made to notice."""

    @property
    def ids(self) -> set[str]:
        """The ids that accept or select it."""
        return {self.id, self.group}

    @property
    def survived(self) -> bool:
        return self.status in ("unnoticed", "never_mattered")

    def as_finding(self) -> Finding:
        finding = Finding(self.id, self.operator, self.file, self.line, self.function, self.change)
        finding.source, finding.detail, finding.cure = self.source, self.detail, self.cure
        finding.group, finding.test = self.group, self.test
        is_read, is_quiet = self.change.startswith("SELECT"), self.status != "unnoticed"
        finding.severity = _WORST_FIRST.index(self.operator), is_read, is_quiet
        return finding


class Mutants(msgspec.Struct):
    format: Literal[1] = 1
    mutants: list[Mutant] = []
    """Survivors first, and the worst of them first."""
    finished: bool = False
    partial: list[str] = []
    """What narrowed the run, such as `-k`."""
    providers: list[str] = []
    left_out: dict[str, str] = {}
    """By test, why it could not judge a mutant."""
    untried: list[str] = []
    """Mutants with no verdict, in words."""
    statements: int = 0
    """How many different ones the application sent, the unreadable ones too."""
    unreadable: list[str] = []
    """For each statement that got no mutant, its place and the reason."""

    @property
    def findings(self) -> list[Mutant]:
        """The survivors that are not accepted."""
        return [mutant for mutant in self.mutants if mutant.survived and not mutant.accepted]


def load_mutants(folder: Path) -> Mutants | None:
    """Reads `mutants.json`, or gives None if there is none.

    A damaged one raises `msgspec.DecodeError`.
    """
    file = folder / MUTANTS_FILE
    return msgspec.json.decode(file.read_bytes(), type=Mutants) if file.is_file() else None
