"""What the services refuse, and what they keep to themselves."""

from collections.abc import Callable
from dataclasses import replace
from datetime import timedelta

import pytest

from storeproof import clause
from storeproof.suites.kit.clauses.secrecy import words_of
from storeproof.suites.kit.clock import MINUTE, START, TICK
from storeproof.suites.kit.raw import forms_found
from storeproof.suites.user_tasks.errors import Reason, Refused
from storeproof.suites.user_tasks.hashes import hash_of
from storeproof.suites.user_tasks.records import Actor, Task
from storeproof.suites.user_tasks.samples import HOUR, manager, member
from storeproof.suites.user_tasks.services.clauses.office import GUEST, TTL, Office
from storeproof.suites.user_tasks.services.clauses.requests import invite

CALLS: dict[str, Callable[[Office, Actor, str, int], Task]] = {
    "claim": lambda o, actor, id, at: o.tasks.claim(actor, id, at, "op"),
    "release": lambda o, actor, id, at: o.tasks.release(actor, id, at, "op"),
    "complete": lambda o, actor, id, at: o.tasks.complete(actor, id, at, "op", "approve"),
    "cancel": lambda o, actor, id, at: o.tasks.cancel(actor, id, at, "op"),
    "invite": lambda o, actor, id, at: o.invitations.invite(
        actor, id, at, "op", "x", ["approve"], HOUR
    ),
    "revoke": lambda o, actor, id, at: o.invitations.revoke(actor, id, at, "first"),
}
ALLOWED_IN = {
    "claim": ["open"],
    "release": ["claimed"],
    "complete": ["claimed"],
    "cancel": ["open", "claimed"],
    "invite": ["open"],
}


def refuses(office: Office, reason: Reason, call: str, actor: Actor, id: str, at: int = 1) -> None:
    __tracebackhide__ = True
    try:
        with office.refusing(reason) as own:
            CALLS[call](own, actor, id, at)
    except BaseException as error:
        error.add_note(f"The call: {call} of {id!r} at revision {at}, by {actor}")
        raise


class Refusals:
    @clause("TASK-FAULT-13")
    def test_a_command_is_refused_as_not_found_stale_wrong_state_or_forbidden_in_that_order(
        self, office: Office
    ) -> None:
        tasks = [office.add(id="open", excluded=["bob"]), office.add("ann", "claimed")]
        tasks += [office.add("ann", status, status=status) for status in ("completed", "cancelled")]
        outsider = member("zoe")

        for call, statuses in ALLOWED_IN.items():
            refuses(office, "not_found", call, office.boss, "unknown")
            refuses(office, "not_found", call, manager("other"), "open")
            for task in tasks:
                refuses(office, "stale", call, outsider, task.id, 2)
                reason: Reason = "forbidden" if task.status in statuses else "wrong_state"
                refuses(office, reason, call, outsider, task.id)
        for call, actor, id in [
            *(("claim", actor, "open") for actor in (office.bob, office.boss)),
            *(("complete", actor, "claimed") for actor in (office.bob, office.boss)),
            ("release", office.bob, "claimed"),
            ("cancel", office.ann, "claimed"),
            ("invite", office.ann, "open"),
        ]:
            refuses(office, "forbidden", call, actor, id)
        with office.refusing("forbidden") as own:
            own.tasks.complete(own.ann, "claimed", 1, "op", "Approve")

        assert [office.read(task.id) for task in tasks] == tasks
        assert CALLS["release"](office, office.boss, "claimed", 1).assignee is None
        assert CALLS["cancel"](office, office.boss, "open", 1).status == "cancelled"

    @clause("TASK-FAULT-13")
    def test_a_refused_revoke_sweeps_nothing(self, office: Office) -> None:
        credential = office.let_in(task := office.add("guest"))

        refuses(office, "not_found", "revoke", office.ann, "unknown")
        refuses(office, "not_found", "revoke", manager("other"), "task")
        refuses(office, "forbidden", "revoke", office.ann, "task", 2)
        refuses(office, "stale", "revoke", office.boss, "task", 2)
        with office.refusing("not_found") as own:
            own.invitations.revoke(own.ann, "task", 1, "unknown")
        with office.refusing("forbidden") as own:
            own.invitations.revoke(own.ann, "task", 1, "second")

        assert (office.read(), office.works(credential)) == (task, True)

    @clause("TASK-FAULT-13")
    def test_an_invitation_needs_some_of_the_tasks_actions_and_time_before_it_is_due(
        self, office: Office
    ) -> None:
        office.add(due_at=START + MINUTE)
        office.add(id="overdue", due_at=START)

        refuses(office, "wrong_state", "invite", office.ann, "overdue")
        with office.refusing("wrong_state") as own:
            own.invitations.invite(own.boss, "task", 1, "op", "x", ["approve"], timedelta(0))
        for actions in [], ["approve", "escalate"]:
            with office.refusing("forbidden") as own:
                own.invitations.invite(own.boss, "task", 1, "op", "x", actions, HOUR)
        with office.refusing("op_reused") as own:
            invite(own, own.boss, op_id="first")

        assert office.drain() == []
        assert invite(office, office.boss).invitations[-1].expires_at == START + MINUTE

    @clause("TASK-FAULT-13")
    def test_a_guest_can_only_complete_its_own_task_with_a_granted_action(
        self, office: Office
    ) -> None:
        office.add()
        guest = office.guest(office.invitations.redeem(office.token()))
        abroad = office.elsewhere(1)
        abroad.add("guest")
        office.add(id="open", users=[GUEST], groups=["staff"])
        office.add("ann", "same name", assignee=GUEST)
        replaced = office.guest(office.let_in(office.add("guest", "replaced", assignee="ann")))

        for actor in guest, replace(guest, manager=True, groups=frozenset({"staff"})):
            for call in "release", "cancel", "revoke":
                refuses(office, "forbidden", call, actor, "task", 2)
            for call, id in ("claim", "open"), ("invite", "open"), ("complete", "same name"):
                refuses(office, "forbidden", call, actor, id)
        refuses(office, "forbidden", "complete", replace(guest, tenant=abroad.tenant), "task")
        refuses(office, "forbidden", "complete", replaced, "replaced")
        for actor in guest, replace(guest, session=None):
            with office.refusing("forbidden") as own:
                own.tasks.complete(actor, "task", 2, "op", "reject")
        office.clock.advance(TTL)
        refuses(office, "forbidden", "complete", guest, "task", 2)

        office.clock.advance(-TICK)
        assert CALLS["complete"](office, guest, "task", 2).outcome == "approve"

    @clause("TASK-FAULT-14")
    def test_unknown_expired_spent_and_revoked_tokens_are_refused_alike(
        self, office: Office
    ) -> None:
        for id in "spent", "revoked", "expired":
            office.add(id=id)
        office.add("ann", "claimed")
        office.add(id="cancelled", status="cancelled")
        office.invitations.redeem(office.token("first", "spent"))
        # With the task open again, only the invitations' own states stand in the way.
        office.tasks.release(office.boss, "spent", 2, "op")
        office.invitations.revoke(office.boss, "revoked", 1, "first")
        good = office.token("first", "expired")
        tokens = ["", "unknown", good + " ", hash_of(good), office.token("second", "spent")]
        tokens += [office.token("first", id) for id in ("spent", "revoked", "claimed", "cancelled")]
        said = set()

        for token in *tokens, good:
            office.clock.now = START + HOUR if token == good else START
            with office.refusing("unavailable") as own:
                own.invitations.redeem(token)
            with pytest.raises(Refused) as caught:
                office.invitations.redeem(token)
            said.add(tuple(words_of(caught.value)))

        assert len(said) == 1
        office.clock.advance(-TICK)
        assert office.works(office.invitations.redeem(good))

    @clause("TASK-FAULT-14")
    def test_no_secret_reaches_a_task_or_an_event(self, office: Office) -> None:
        office.add()
        seen: list[object] = [invite(office, office.boss)]
        [token] = office.drain()
        credential = office.invitations.redeem(token)
        seen += [office.read()]
        seen += [office.tasks.complete(office.guest(credential), "task", 3, "end", "reject")]
        seen += [office.invitations.revoke(office.boss, "task", 4, "op")]
        seen += office.stores.repository.events(office.tenant, "task")

        assert [kind for kind, _ in office.trail()] == [
            "invited",
            "redeemed",
            "completed",
            "revoked",
        ]
        assert forms_found(hash_of(token).encode(), seen)
        assert forms_found(token.encode(), seen) + forms_found(credential.encode(), seen) == []
