"""The real services on the enrolled stores, at work for one tenant."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field, replace
from functools import partial
from typing import Any, Literal
from unittest.mock import Mock

import pytest

from storeproof.authoring import each_order_of_calls
from storeproof.hazards import Attempt, Race
from storeproof.suites.kit.clock import MINUTE, SECOND, Clock
from storeproof.suites.user_tasks.errors import Reason, Refused
from storeproof.suites.user_tasks.records import Actor, Delivery, Task
from storeproof.suites.user_tasks.samples import (
    TENANT,
    manager,
    member,
    new_invitation,
    new_task,
    token_of,
)
from storeproof.suites.user_tasks.services.commands import TaskStores
from storeproof.suites.user_tasks.services.invitations import InvitationService
from storeproof.suites.user_tasks.services.manager import TaskManager
from storeproof.suites.user_tasks.stepping import Run

TTL = 30 * MINUTE
DELAYS = (SECOND, SECOND)
GUEST = "guest:task:first"
WRITES = {"add", "save", "append_event", "issue", "revoke", "enqueue", "complete", "defer"}

Holder = Literal["nobody", "ann", "guest"]


@dataclass(frozen=True)
class Office:
    """Its task is "task", which Ann and Bob may claim, with invitations "first" and "second"."""

    stores: TaskStores
    clock: Clock
    services: tuple[type[TaskManager], type[InvitationService]]
    tenant: str = TENANT
    sent: list[Delivery] = field(default_factory=list)

    @property
    def tasks(self) -> TaskManager:
        return self.services[0](self.stores, self.clock)

    @property
    def invitations(self) -> InvitationService:
        return self.services[1](self.stores, self.clock)

    @property
    def ann(self) -> Actor:
        return member("ann", tenant=self.tenant)

    @property
    def bob(self) -> Actor:
        return member("bob", "staff", tenant=self.tenant)

    @property
    def boss(self) -> Actor:
        return manager(self.tenant)

    def token(self, invitation_id: str = "first", task_id: str = "task") -> str:
        return token_of(task_id, invitation_id, self.tenant)

    def add(self, holder: Holder = "nobody", id: str = "task", **fields: Any) -> Task:
        states = ["redeemed", "revoked"] if holder == "guest" else ["pending", "pending"]
        assignee = {"nobody": None, "ann": "ann", "guest": f"guest:{id}:first"}[holder]
        usual = {
            "users": ["ann"],
            "groups": ["staff"],
            "actions": ["approve", "reject"],
            "status": "claimed" if assignee else "open",
            "assignee": assignee,
            "invitations": [
                new_invitation(id, name, self.tenant, state=state)
                for name, state in zip(["first", "second"], states, strict=True)
            ],
        }
        return self.stores.repository.add(new_task(id, tenant=self.tenant, **{**usual, **fields}))

    def read(self, id: str = "task") -> Task:
        task = self.stores.repository.get(self.tenant, id)
        assert task is not None, f"The task {id!r} is gone"
        return task

    def trail(self) -> list[tuple[str, str | None]]:
        events = self.stores.repository.events(self.tenant, "task")
        return [(event.kind, event.user) for event in events]

    def let_in(self, task: Task) -> str:
        """A credential for the task's first invitation, from the store itself."""
        credential = self.stores.sessions.issue(task.invitations[0], self.clock())
        assert credential is not None, "A live invitation got no credential"
        return credential

    def works(self, credential: str) -> bool:
        return self.stores.sessions.resolve(credential, self.clock()) is not None

    def guest(self, credential: str) -> Actor:
        session = self.stores.sessions.resolve(credential, self.clock())
        assert session is not None, "The credential does not work"
        return Actor.guest(session)

    def deliver(self) -> None:
        self.invitations.deliver_due(self.sent.append)

    def drain(self) -> list[str]:
        """Delivers until every retry is spent. Gives the distinct tokens that were ever sent."""
        for delay in (*DELAYS, SECOND):
            if not self.stores.outbox.due(self.clock() + max(DELAYS), 1):
                break
            self.clock.advance(delay)
            self.deliver()
        assert list(self.stores.outbox.due(self.clock() + MINUTE, 10)) == [], "It never drains"
        return list(dict.fromkeys(delivery.token for delivery in self.sent))

    def on(self, stores: TaskStores) -> Office:
        return replace(self, stores=stores)

    def through(self, proxy: Callable[[Any], Any]) -> Office:
        stores = self.stores.repository, self.stores.sessions, self.stores.outbox
        return self.on(TaskStores(*map(proxy, stores)))

    def elsewhere(self, number: int) -> Office:
        """For a new start, as another tenant."""
        return replace(self, tenant=f"tenant {number}", sent=[])

    @contextmanager
    def refusing(self, reason: Reason) -> Iterator[Office]:
        """What the block does with the office that it is given is refused, with no write tried."""
        __tracebackhide__ = True
        recording = self.through(lambda store: Mock(wraps=store))
        with pytest.raises(Refused) as caught:
            yield recording
        if caught.value.reason != reason:
            pytest.fail(f"It must be refused as {reason}, and was refused as {caught.value.reason}")
        stores: Any = recording.stores
        calls = [
            *stores.repository.mock_calls,
            *stores.sessions.mock_calls,
            *stores.outbox.mock_calls,
        ]
        if writes := [name for name, _, _ in calls if name in WRITES]:
            pytest.fail(f"A call that was refused as {reason} wrote to the stores: {writes}")


Work = Callable[[Office], object]
Scenario = Callable[[Office, Run], None]
"""Sets an office up, runs actors that each get it on handles of their own, and checks the end."""


def reasons(attempts: Sequence[Attempt]) -> list[str]:
    """For each, "ok" or the reason of its refusal. Any other error is raised."""
    __tracebackhide__ = True
    for attempt in attempts:
        if attempt.error is not None and not isinstance(attempt.error, Refused):
            raise attempt.error
    return [a.error.reason if isinstance(a.error, Refused) else "ok" for a in attempts]


def at_once(office: Office, race: Run) -> Run:
    def seated(work: Work, stores: TaskStores) -> object:
        return work(office.on(stores))

    return lambda *actors: race(*(partial(seated, work) for work in actors))


def in_every_order(office: Office, race: Race, scenario: Scenario) -> None:
    """Plays the scenario for each order of its actors' store calls, each time as a new tenant."""
    __tracebackhide__ = True

    def run(order: Any, own: Office, *actors: Work) -> Sequence[Attempt]:
        def in_steps(work: Work) -> Work:
            return lambda office: work(office.through(order.stepping))

        return at_once(own, order)(*map(in_steps, actors))

    for number, order in enumerate(each_order_of_calls(race)):
        own = office.elsewhere(number)
        try:
            scenario(own, partial(run, order, own))
        except BaseException as error:
            error.add_note(f"The order of the calls: {', '.join(order.calls)}")
            raise
