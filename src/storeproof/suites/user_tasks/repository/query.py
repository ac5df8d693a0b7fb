"""What a search asks for, and what it gives."""

from dataclasses import dataclass
from datetime import datetime
from typing import Literal, get_args

from storeproof.suites.kit.inputs import check_numbers
from storeproof.suites.user_tasks.checks import check_choice, check_name
from storeproof.suites.user_tasks.records import STATUSES, Status, Task, in_utc, settle

View = Literal["available", "mine", "history", "all"]
Sort = Literal["created", "updated", "due", "priority", "title"]

VIEWS: tuple[View, ...] = get_args(View)
SORTS: tuple[Sort, ...] = get_args(Sort)
MAX_ITEMS = 200


@dataclass(frozen=True, kw_only=True)
class Query:
    """Filters combine with AND, and None is no filter. Bounds are inclusive."""

    view: View
    """Always within the actor's tenant.

    available: open, and the actor is eligible. mine: claimed, with the actor as assignee.
    history: completed or cancelled, with an event whose user is the actor. all: every task for a
    manager, and none for anyone else.
    """
    statuses: frozenset[Status] | None = None
    """An empty set matches nothing."""
    priority_min: int | None = None
    priority_max: int | None = None
    due_from: datetime | None = None
    """Either due bound omits undated tasks."""
    due_to: datetime | None = None
    undated: bool | None = None
    """True keeps only tasks without `due_at`, and False only those with one."""
    text: str | None = None
    """Up to 200 characters: after `str.casefold` on both sides, a literal substring of the title,
    of the summary or of one tag. So the empty string matches every task."""
    sort: Sort = "created"
    """Titles sort by code point. In both directions, ties go by ascending id (by code point too)
    and, when sorting by `due`, undated tasks come last."""
    descending: bool = False
    limit: int = 50
    cursor: str | None = None
    """An earlier page's `next_cursor`, from any handle. One that is unreadable, or that was made
    for another sort or direction, gives the first page."""

    def __post_init__(self) -> None:
        check_choice(VIEWS, view=self.view)
        check_choice(SORTS, sort=self.sort)
        check_numbers(1, MAX_ITEMS, limit=self.limit)
        for bound in "priority_min", "priority_max":
            if getattr(self, bound) is not None:
                check_numbers(0, 100, **{bound: getattr(self, bound)})
        in_utc(self, *(b for b in ("due_from", "due_to") if getattr(self, b) is not None))
        if self.text not in (None, ""):
            check_name(text=self.text)
        if self.statuses is not None:
            settle(self, statuses=frozenset(self.statuses))
            for status in self.statuses:
                check_choice(STATUSES, **{"each of statuses": status})
        settle(self, descending=bool(self.descending))


@dataclass(frozen=True)
class Page:
    items: tuple[Task, ...]
    total: int
    """How many tasks of the view pass the filters, wherever the cursor is."""
    next_cursor: str | None = None
    """None unless more follows. It marks a place in the order, so it stays good when tasks are
    added, changed or hidden, the page's last one included."""

    def __post_init__(self) -> None:
        settle(self, items=tuple(self.items))
