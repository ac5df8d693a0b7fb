"""Adds up what the processes of `storeproof races` report, and renders it."""

from collections import Counter
from collections.abc import Iterator

from storeproof.findings.model import Finding
from storeproof.findings.text import render_findings
from storeproof.problems import count_of
from storeproof.races import events

RACES_FILE = "races.json"
MAX_ADVICE = 10
NO_PROOF = (
    "Finding nothing proves nothing: each call was tried only against itself, in a state that "
    "some test reaches."
)


class Results:
    def __init__(self) -> None:
        self.tests = self.ended = self.failed = self.calls = 0
        self.searched = self.orders = self.crashes = 0
        self.providers: list[str] = []
        self.narrowed_by: list[str] = []
        self.is_out_of_time = False
        self.not_reached: dict[str, list[events.Wanted]] = {}
        self.not_searched: list[events.LeftOut] = []
        self._not_chosen: Counter[str] = Counter()
        self._findings: dict[str, Finding] = {}

    def add(self, event: events.AnyEvent) -> None:
        if isinstance(event, events.Collected):
            self.tests, self.narrowed_by = self.tests + event.tests, event.narrowed_by
        elif isinstance(event, events.TestEnded):
            self.ended, self.calls = self.ended + 1, self.calls + event.calls
            self.failed += not event.has_passed
            self._not_chosen.update(event.left_out)
        elif isinstance(event, events.Searched):
            self.searched += 1
            self.orders, self.crashes = self.orders + event.orders, self.crashes + event.crashes
        elif isinstance(event, events.Found):
            self._findings.setdefault(event.finding.id, event.finding)
        elif isinstance(event, events.LeftOut):
            self.not_searched.append(event)
        elif isinstance(event, events.NotReached):
            self.not_reached[event.test] = event.calls
        elif isinstance(event, events.Ended):
            self.is_out_of_time |= event.is_out_of_time

    @property
    def findings(self) -> list[Finding]:
        return sorted(self._findings.values(), key=lambda finding: finding.rank)

    def render(self, new: list[Finding], accepted: int, shows_all: bool) -> Iterator[str]:
        """`new` has the findings that are not accepted."""
        serious, advice = ([one for one in new if one.advice is kind] for kind in (False, True))
        yield from render_findings(serious, shows_all, "were found")
        for one in advice[: None if shows_all else MAX_ADVICE]:
            yield f"advice {one.id}  {one.file}:{one.line} {one.function}: {one.summary}"
        if len(advice) > MAX_ADVICE and not shows_all:
            yield f"{len(advice) - MAX_ADVICE} more are advice. --all shows them."
        yield from [""] if advice else []
        yield (
            f"Searched {self.searched} of the {count_of(self.calls, 'call')} that "
            f"{count_of(self.ended - self.failed, 'test')} made on {' and '.join(self.providers)}, "
            f"in {count_of(self.orders, 'order')} and at {count_of(self.crashes, 'crash point')}."
        )
        yield from self._left_out()
        counts = [count_of(len(serious), "finding"), f"{len(advice)} more as advice"]
        yield ", ".join([*counts, *([f"{accepted} accepted"] if accepted else [])]) + "."
        yield from [] if serious else [NO_PROOF]

    def _left_out(self) -> Iterator[str]:
        for why, number in self._not_chosen.most_common():
            yield f"  {number:5}  calls that {why}"
        examples = {one.why: one.test for one in reversed(self.not_searched)}
        for why, number in Counter(one.why for one in self.not_searched).most_common():
            yield f"  {number:5}  NOT SEARCHED: calls that {why}, as in {examples[why]}"
        if self.failed:
            yield f"  {self.failed:5}  NOT SEARCHED: tests that fail or are skipped"
        if self.is_out_of_time:
            yield f"  {self.tests - self.ended:5}  NOT SEARCHED: tests after the --budget"
