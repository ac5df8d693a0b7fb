"""Tells a retry loop, which may never end unless another actor moves, from an ordinary loop."""

from collections import Counter

from storeproof import realtime
from storeproof.hazards.stepping.model import Step

SAME_STATEMENT = 4
SAME_TEXT = 20
LONGEST_RUN = 200
ENDLESS_SAME_READ = 1000, 0.5
"""A loop of reads polls once it has made this many, or has spent this many seconds between them."""
ENDLESS_SAME_TEXT = 5000, 5.0


class Repeats:
    """What one actor has repeated, with no other actor moving and nothing to show.

    Reads repeat in lazy loading too, so a loop of them is first left to end by itself.
    """

    def __init__(self, polls: set[str]) -> None:
        self._polls = polls
        """The reads that the search has seen repeated without end."""
        self._run = 0
        self._texts: Counter[str] = Counter()
        self._statements: Counter[tuple[str, str]] = Counter()
        self._idle = 0.0
        self._idle_at_second: dict[object, float] = {}
        self._answered = realtime.perf_counter()

    def is_retry(self, step: Step) -> bool:
        if step.kind in ("commit", "rollback"):
            return False
        same_text, same = self._texts[step.text], self._statements[step.text, step.values]
        if step.reads_tables and step.text not in self._polls:
            if not (
                (same >= SAME_STATEMENT and self._is_endless(step, same, *ENDLESS_SAME_READ))
                or (
                    same_text >= SAME_TEXT
                    and self._is_endless(step.text, same_text, *ENDLESS_SAME_TEXT)
                )
            ):
                return False
            self._polls.add(step.text)
        return self._run >= LONGEST_RUN or same_text >= SAME_TEXT or same >= SAME_STATEMENT

    def _is_endless(self, what: Step | str, count: int, most: int, seconds: float) -> bool:
        key = what if isinstance(what, str) else (what.text, what.values)
        return count >= most or self._idle - self._idle_at_second.get(key, self._idle) > seconds

    def note_reached(self) -> None:
        self._idle += realtime.perf_counter() - self._answered

    def note_sent(self, step: Step) -> None:
        self._run += not (step.reads_tables or step.private or step.kind in ("commit", "rollback"))
        self._texts[step.text] += 1
        self._statements[step.text, step.values] += step.kind == "statement"
        self._answered = realtime.perf_counter()
        if self._texts[step.text] == 2:
            self._idle_at_second[step.text] = self._idle
        if self._statements[step.text, step.values] == 2:
            self._idle_at_second[step.text, step.values] = self._idle

    def note_answered(self, step: Step) -> None:
        self._answered = realtime.perf_counter()
        if step.changed:
            self._texts.clear()
        if step.durable:
            self._statements.clear()
