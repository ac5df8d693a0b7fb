"""`mutants.json`: what `storeproof mutate` found."""

from pathlib import Path
from typing import Literal

import msgspec

MUTANTS_FILE = "mutants.json"

Status = Literal["killed", "unnoticed", "never_mattered", "runaway", "invalid"]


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

    @property
    def ids(self) -> set[str]:
        """Those that accept or select it."""
        return {self.id, self.group}

    @property
    def survived(self) -> bool:
        return self.status in ("unnoticed", "never_mattered")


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
    """None if the report folder has no such file. A damaged one raises `msgspec.DecodeError`."""
    file = folder / MUTANTS_FILE
    return msgspec.json.decode(file.read_bytes(), type=Mutants) if file.is_file() else None
