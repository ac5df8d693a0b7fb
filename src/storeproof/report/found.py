"""What `mutate`, `races` and `migrations` last left in the report's folder."""

from dataclasses import dataclass

from storeproof.findings.model import Finding

TITLES = {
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
        return TITLES[self.command]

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


def place_of(finding: Finding) -> str:
    function = f" in {finding.function}" if finding.function else ""
    return f"{finding.file}:{finding.line}{function}" if finding.file else "no line is known"
