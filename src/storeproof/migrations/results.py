"""Makes the findings and the table of `storeproof migrations` from its processes' events."""

from collections import defaultdict
from collections.abc import Iterator

from msgspec.structs import replace
from tabulate import tabulate

from storeproof.findings.accepted import Accepted
from storeproof.findings.model import Finding, finding_id
from storeproof.findings.text import MAX_PLACES, render_findings
from storeproof.migrations.events import MODELS, NOT_CHECKED, Checked, Issue, Planned
from storeproof.systems import command_line

MIGRATIONS_FILE = "migrations.json"
MAX_TABLE_ROWS = 40
"""A longer table leaves out the migrations that passed everywhere, unless all is asked for."""


class Results:
    def __init__(self, accepted: Accepted) -> None:
        self.providers: list[str] = []
        self.notes: dict[str, None] = {}
        self._accepted = accepted
        self._names: dict[str, None] = {}
        self._expected: dict[tuple[str, str], int] = defaultdict(int)
        self._cells: dict[tuple[str, str], list[Checked]] = defaultdict(list)
        """By migration and provider. A Django project has an entry for each of its databases."""

    def add(self, provider: str, event: object) -> None:
        if isinstance(event, Planned):
            self.notes |= dict.fromkeys(event.notes)
            self._names |= dict.fromkeys(event.names)
            for name in event.names:
                self._expected[name, provider] += 1
        elif isinstance(event, Checked):
            self._names.setdefault(event.name)
            self._cells[event.name, provider].append(event)

    def progress(self) -> tuple[int, int]:
        return sum(map(bool, self._cells.values())), len(self._names) * len(self.providers)

    @property
    def unreached(self) -> int:
        """Counts the cells of the table that a process did not get to."""
        return sum(not self._is_reached(n, p) for n in self._names for p in self.providers)

    def findings(self) -> list[Finding]:
        """Gives one for each provider that has it, in the order of the history."""
        found = {
            (finding := self._finding(name, provider, issue)).id: finding
            for name in self._names
            for provider in self.providers
            for issue in self._issues(name, provider)
        }
        return list(found.values())

    def render(self, findings: list[Finding], shows_all: bool) -> Iterator[str]:
        """Yields the table, and those of the findings that are not accepted."""
        yield from self._table(shows_all)
        new = [one for one in findings if not self._accepted.reason_for(one)]
        whole = _joined([one for one in new if shows_all or not one.advice])
        rest = _joined([replace(one, detail="") for one in new if one.advice and not shows_all])
        yield ""
        yield from render_findings(whole, shows_all, "failed")
        for title, is_unchecked in ("Not checked", True), ("Advice", False):
            brief = [one for one in rest if (one.kind == NOT_CHECKED) == is_unchecked]
            if brief:
                yield f"{title} ({len(brief)}; --all shows each in full):"
                yield from (f"  {one.id}  {one.summary}" for one in brief[:MAX_PLACES])
        yield from self.notes

    def _issues(self, name: str, provider: str) -> list[Issue]:
        return [issue for checked in self._cells[name, provider] for issue in checked.issues]

    def _is_reached(self, name: str, provider: str) -> bool:
        return len(self._cells[name, provider]) >= max(self._expected[name, provider], 1)

    def _finding(self, name: str, provider: str, issue: Issue) -> Finding:
        parts = "migrations", issue.kind, name, issue.subject
        passing = [
            other
            for other in self.providers
            if self._is_reached(name, other) and self._expected[name, other]
            if not {issue.kind, NOT_CHECKED, "when-empty"}
            & {i.kind for i in self._issues(name, other)}
        ]
        places = ["when empty"] * issue.kind.startswith("over-")
        places += [f"on {_listed(passing)}"] * bool(passing and not issue.advice)
        summary = issue.what if name == MODELS else f"{name} {issue.what}"
        details = [*issue.details, *[f"It passes {', and '.join(places)}."] * bool(places)]
        selected = [] if name == MODELS or issue.kind == "in-one-run" else [name]
        selected *= bool(self._expected[name, provider])
        replay = ["storeproof", "migrations", *selected, "--storeproof-provider", provider]
        return Finding(
            finding_id(*parts, provider),
            issue.kind,
            *issue.line[:3],
            f"On {provider}, {summary}.",
            issue.advice,
            provider,
            replay=command_line(*replay),
            source=issue.line.source,
            detail="".join(f"{line}\n" for line in details),
            cure=issue.cure,
            group=finding_id(*parts),
        )

    def _cell(self, name: str, provider: str) -> str:
        findings = [self._finding(name, provider, one) for one in self._issues(name, provider)]
        failures = [one for one in findings if not one.advice]
        if new := [one.kind for one in failures if not self._accepted.reason_for(one)]:
            return f"FAILED: {', '.join(dict.fromkeys(new))}"
        if failures:
            return "accepted"
        if not self._is_reached(name, provider):
            return "not reached"
        if any(one.kind == NOT_CHECKED for one in findings):
            return "not checked"
        if findings:
            return "advice" if not all(map(self._accepted.reason_for, findings)) else "accepted"
        return "✓" if all(one.has_downgrade for one in self._cells[name, provider]) else "up only"

    def _table(self, shows_all: bool) -> Iterator[str]:
        names = sorted(self._names, key=lambda name: name == MODELS)
        rows = [[name, *(self._cell(name, one) for one in self.providers)] for name in names]
        shown = rows
        if len(rows) > MAX_TABLE_ROWS and not shows_all:
            shown = [row for row in rows if set(row[1:]) != {"✓"}]
        if shown:
            yield tabulate(shown, ["migration", *self.providers], disable_numparse=True)
        if hidden := len(rows) - len(shown):
            yield f"{hidden} rows with ✓ on {', '.join(self.providers)} are left out."


def _listed(names: list[str]) -> str:
    return " and ".join(filter(None, [", ".join(names[:-1]), *names[-1:]]))


def _joined(findings: list[Finding]) -> list[Finding]:
    """Shows what several providers found alike only once, under the id that they share."""
    alike: dict[object, list[Finding]] = defaultdict(list)
    for one in findings:
        alike[one.group, one.advice, one.summary.partition(", ")[2], one.detail].append(one)
    joined = []
    for first, *rest in alike.values():
        providers = _listed([one.provider for one in (first, *rest)])
        summary = f"On {providers}, {first.summary.partition(', ')[2]}"
        joined.append(replace(first, id=first.group if rest else first.id, summary=summary))
    return joined
