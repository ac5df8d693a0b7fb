"""Reads what `mutate`, `races` and `migrations` last left in the report's folder."""

from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

import msgspec

from storeproof.findings.file import FindingsFile
from storeproof.findings.model import Finding
from storeproof.mutation.model import load_mutants
from storeproof.mutation.text import new_survivors

_TITLES = {
    "races": "Races",
    "migrations": "Migrations that fail",
    "mutate": "Changes to SQL that no test noticed",
}


@dataclass
class Found:
    """One command's findings that are not accepted."""

    command: str
    findings: list[Finding]
    is_whole: bool

    @property
    def title(self) -> str:
        return _TITLES[self.command]

    @property
    def serious(self) -> list[Finding]:
        return [one for one in self.findings if not one.advice]

    @property
    def advice(self) -> list[Finding]:
        return [one for one in self.findings if one.advice]

    @property
    def note(self) -> str:
        advice = f", and {len(self.advice)} more as advice" if self.advice else ""
        return (
            f"The last `storeproof {self.command}` found {len(self.serious) or 'none'}{advice}. "
            + ("" if self.is_whole else "It was partial or did not finish. ")
            + "It may be of other code than the tests' run, and is no part of the verdict."
        )


def read_findings(folder: Path) -> list[Found]:
    """Leaves out a file that is missing or damaged, since the gate must not depend on one."""
    found = []
    for command in _TITLES:
        with suppress(OSError, ValueError, RecursionError, msgspec.DecodeError):
            if command != "mutate":
                content = (folder / f"{command}.json").read_bytes()
                file = msgspec.json.decode(content, type=FindingsFile)
                new = [one for one in file.findings if not one.accepted]
                found.append(Found(command, new, file.finished))
            elif mutants := load_mutants(folder):
                is_whole = mutants.finished and not mutants.partial
                found.append(Found(command, list(new_survivors(mutants)), is_whole))
    return found


def place_of(finding: Finding) -> str:
    function = f" in {finding.function}" if finding.function else ""
    return f"{finding.file}:{finding.line}{function}" if finding.file else "no line is known"
