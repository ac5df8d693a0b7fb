"""The records. Each checks its fields when it is made, and raises ValueError.

Names (ids, keys, users, groups, tags, actions) and titles have 1 to 200 characters and compare
exactly. No text has control characters. Times are aware, and count to the microsecond. Something
is expired when `expires_at <= now`.
"""

from collections.abc import Mapping
from dataclasses import dataclass, field
from datetime import UTC, datetime
from typing import Literal, get_args

from storeproof.suites.kit.inputs import check_numbers, check_times, own_text
from storeproof.suites.kit.secret import check_digests
from storeproof.suites.user_tasks.checks import MAX_USER_CHARS, check_choice, check_name, listed

Status = Literal["open", "claimed", "completed", "cancelled"]
InvitationState = Literal["pending", "redeemed", "revoked"]

STATUSES: tuple[Status, ...] = get_args(Status)
CLOSED = ("completed", "cancelled")
_MAX_COUNT = 2**63 - 1


def settle(record: object, **values: object) -> None:
    """Gives a frozen record's fields their one form, so that equal content compares equal."""
    vars(record).update(values)


def in_utc(record: object, *fields: str) -> None:
    for name in fields:
        time = getattr(record, name)
        check_times(**{name: time})
        settle(record, **{name: time.astimezone(UTC)})


@dataclass(frozen=True, kw_only=True)
class Invitation:
    """Lives inside its task. `token_hash` is unique across all tenants."""

    tenant: str
    task_id: str
    id: str
    recipient: str
    token_hash: str
    actions: tuple[str, ...]
    expires_at: datetime
    state: InvitationState = "pending"

    def __post_init__(self) -> None:
        check_name(tenant=self.tenant, task_id=self.task_id, id=self.id, recipient=self.recipient)
        check_digests(token_hash=self.token_hash)
        check_choice(get_args(InvitationState), state=self.state)
        in_utc(self, "expires_at")
        settle(self, actions=listed("actions", self.actions))

    @property
    def guest(self) -> str:
        """The user name of whoever redeems it."""
        return f"guest:{self.task_id}:{self.id}"


@dataclass(frozen=True, kw_only=True)
class Task:
    """`id`, `origin_key` and `callback_key` are each unique within the tenant."""

    tenant: str
    id: str
    origin_key: str
    callback_key: str
    title: str
    summary: str = ""
    """Of any length."""
    tags: tuple[str, ...] = ()
    priority: int = 50
    due_at: datetime | None = None
    created_at: datetime
    updated_at: datetime
    revision: int = 0
    status: Status = "open"
    assignee: str | None = None
    """Up to 407 characters, as a guest's name may be."""
    users: frozenset[str] = frozenset()
    groups: frozenset[str] = frozenset()
    excluded: frozenset[str] = frozenset()
    roster: frozenset[str] | None = None
    """Membership frozen at creation. Even when empty, it overrides `users` and `groups`."""
    actions: tuple[str, ...] = ()
    outcome: str | None = None
    invitations: tuple[Invitation, ...] = ()
    receipts: Mapping[str, str] = field(default_factory=dict)
    """The fingerprint of the request behind each operation id."""

    def __post_init__(self) -> None:
        check_name(tenant=self.tenant, id=self.id, title=self.title)
        check_name(origin_key=self.origin_key, callback_key=self.callback_key)
        own_text("summary", self.summary, controls=False)
        check_numbers(0, 100, priority=self.priority)
        check_numbers(0, _MAX_COUNT, revision=self.revision)
        check_choice(STATUSES, status=self.status)
        in_utc(self, "created_at", "updated_at", *([] if self.due_at is None else ["due_at"]))
        if self.assignee is not None:
            check_name(MAX_USER_CHARS, assignee=self.assignee)
        if self.outcome is not None:
            check_name(outcome=self.outcome)
        listed("receipts", [*self.receipts, *self.receipts.values()])
        settle(
            self,
            tags=listed("tags", self.tags),
            actions=listed("actions", self.actions),
            users=frozenset(listed("users", self.users)),
            groups=frozenset(listed("groups", self.groups)),
            excluded=frozenset(listed("excluded", self.excluded)),
            roster=None if self.roster is None else frozenset(listed("roster", self.roster)),
            invitations=tuple(self.invitations),
            receipts=dict(self.receipts),
        )
        if any((one.tenant, one.task_id) != (self.tenant, self.id) for one in self.invitations):
            raise ValueError("each invitation must carry its task's tenant and id")
        if len({one.id for one in self.invitations}) < len(self.invitations):
            raise ValueError("a task's invitations must have distinct ids")


@dataclass(frozen=True, kw_only=True)
class Event:
    """`id` is unique within its task."""

    id: str
    kind: str
    user: str | None = None
    """Up to 407 characters, as a guest's name may be."""
    at: datetime

    def __post_init__(self) -> None:
        check_name(id=self.id, kind=self.kind)
        if self.user is not None:
            check_name(MAX_USER_CHARS, user=self.user)
        in_utc(self, "at")


@dataclass(frozen=True, kw_only=True)
class GuestSession:
    tenant: str
    task_id: str
    invitation_id: str
    user: str
    """`guest:<task id>:<invitation id>`"""
    actions: tuple[str, ...]
    expires_at: datetime

    def __post_init__(self) -> None:
        check_name(tenant=self.tenant, task_id=self.task_id, invitation_id=self.invitation_id)
        check_name(MAX_USER_CHARS, user=self.user)
        in_utc(self, "expires_at")
        settle(self, actions=listed("actions", self.actions))


@dataclass(frozen=True, kw_only=True)
class Actor:
    """A tenant's member or, with a `session`, a guest."""

    tenant: str
    user: str
    groups: frozenset[str] = frozenset()
    manager: bool = False
    session: GuestSession | None = None

    def __post_init__(self) -> None:
        check_name(tenant=self.tenant)
        check_name(MAX_USER_CHARS, user=self.user)
        settle(self, groups=frozenset(listed("groups", self.groups)))

    @classmethod
    def guest(cls, session: GuestSession) -> "Actor":
        return cls(tenant=session.tenant, user=session.user, session=session)


@dataclass(frozen=True, kw_only=True)
class Delivery:
    """An invitation's token, waiting to be sent. `id` is unique within its queue."""

    id: str
    tenant: str
    task_id: str
    invitation_id: str
    recipient: str
    token: str = field(repr=False)
    not_before: datetime
    expires_at: datetime
    attempts: int = 0

    def __post_init__(self) -> None:
        check_name(id=self.id, tenant=self.tenant, task_id=self.task_id, token=self.token)
        check_name(invitation_id=self.invitation_id, recipient=self.recipient)
        check_numbers(0, 2**31 - 2, attempts=self.attempts)
        in_utc(self, "not_before", "expires_at")


def is_eligible(actor: Actor, task: Task) -> bool:
    if actor.user in task.excluded:
        return False
    if task.roster is not None:
        return actor.user in task.roster
    return actor.user in task.users or not actor.groups.isdisjoint(task.groups)
