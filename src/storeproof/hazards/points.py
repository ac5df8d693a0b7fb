"""The search of `crash` and `faulty.sweep`: one run finds the points, then one strikes at each."""

from storeproof.hazards.search import BLIND, Account, bad_replay, not_deterministic
from storeproof.hazards.stepping.unseen import Checked
from storeproof.hazards.timeline import Event

MAX_RECOUNTS = 1


class PointSearch:
    def __init__(self, word: str, replay: str | None) -> None:
        self.tried = 0
        self.checked = Checked()
        self.target: int | None = int(replay) if replay else None
        """The number of the point at which this run strikes; None while they are being found."""
        self.events: list[Event] = []
        self._word = word
        self._replay = bool(replay)
        self._known: list[str] | None = None
        self._points: list[str] = []
        self._recounts = 0

    @property
    def more(self) -> bool:
        return not self._replay and (self._known is None or (self.target or 0) < len(self._known))

    @property
    def exhaustive(self) -> bool:
        return not (self._replay or self.more or self.checked.is_blind)

    @property
    def limits(self) -> list[str]:
        return [BLIND] if self.checked.is_blind else []

    @property
    def token(self) -> str | None:
        return f"{self._word}-{self.target}" if self.target else None

    @property
    def points(self) -> list[str]:
        return self._points

    def begin(self) -> None:
        self.events, self._points = [], []
        if not self._replay:
            self.target = None if self._known is None else (self.target or 0) + 1

    def should_inject(self, shape: str) -> bool:
        """Notes a point, and says whether it is this run's."""
        self._points.append(shape)
        return len(self._points) == self.target

    def end(self) -> bool:
        """Whether this run struck where it was meant to."""
        __tracebackhide__ = True
        points = self._points[: self.target]
        if self.target is None:
            self._known = points
        elif self._known is None:
            if len(points) < self.target:
                raise bad_replay(f"it has only {len(points)} points")
        elif points != self._known[: self.target]:
            if self._recounts == MAX_RECOUNTS:
                raise not_deterministic(f"Its steps up to point {self.target} were not the same.")
            # A cache that the first run filled is no reason to give up.
            self._recounts += 1
            self._known, self.target, self.tried = None, None, 0
        self.tried += self.target is not None
        return self.target is not None

    def account(self) -> Account:
        total = f" of {len(self._known)}" if self._known else ""
        title = f"Point {self.target}{total}" if self.target else f"With no {self._word}"
        return Account(title, 1, self.events)
