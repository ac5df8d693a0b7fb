"""Calls that meet: in every order of their store calls, and on real threads."""

from dataclasses import replace
from functools import partial
from typing import Any

import pytest

from storeproof import clause
from storeproof.hazards import Race
from storeproof.suites.kit.clauses.base import THREADS, all_succeed, allowing
from storeproof.suites.user_tasks.errors import RevisionConflict
from storeproof.suites.user_tasks.records import Task
from storeproof.suites.user_tasks.services.clauses.office import (
    Office,
    at_once,
    in_every_order,
    reasons,
)
from storeproof.suites.user_tasks.services.clauses.requests import (
    LIFETIME,
    REQUESTS,
    Pending,
    invite,
)
from storeproof.suites.user_tasks.stepping import Run

COMMANDS = [name for name in REQUESTS if name != "revoke"]


class Rivals:
    @clause("TASK-FAULT-01")
    @pytest.mark.parametrize("name", REQUESTS)
    def test_an_edit_before_a_call_or_between_its_read_and_its_save_makes_it_stale(
        self, office: Office, race: Race, name: str
    ) -> None:
        def scenario(office: Office, run: Run) -> None:
            pending = Pending(office, name)
            edited = replace(pending.before, summary="Edited")

            sent, edit = run(pending.send, lambda own: own.stores.repository.save(edited))

            allowing([edit], RevisionConflict)
            assert reasons([sent]) == ["stale" if edit.ok else "ok"]
            if edit.ok:
                assert office.read() == replace(edited, revision=2)
                assert (office.trail(), office.drain()) == ([], [])
            else:
                pending.check_done(sent.value)

        in_every_order(office, race, scenario)

    @clause("TASK-FAULT-02")
    def test_of_two_claims_on_one_revision_one_succeeds_and_one_is_stale(
        self, office: Office, race: Race
    ) -> None:
        def scenario(office: Office, run: Run) -> None:
            office.add()

            attempts = run(
                lambda own: own.tasks.claim(own.ann, "task", 1, "ann's"),
                lambda own: own.tasks.claim(own.bob, "task", 1, "bob's"),
            )

            assert sorted(reasons(attempts)) == ["ok", "stale"]
            winner, task = "ann" if attempts[0].ok else "bob", office.read()
            assert (task.assignee, task.revision, [*task.receipts]) == (winner, 2, [f"{winner}'s"])
            assert office.trail() == [("claimed", winner)]

        in_every_order(office, race, scenario)
        scenario(office, at_once(office, race))

    @clause("TASK-FAULT-02")
    def test_of_two_completions_on_one_revision_one_succeeds_and_one_is_stale(
        self, office: Office, race: Race
    ) -> None:
        def scenario(office: Office, run: Run) -> None:
            office.add("ann")

            attempts = run(
                lambda own: own.tasks.complete(own.ann, "task", 1, "approve", "approve"),
                lambda own: own.tasks.complete(own.ann, "task", 1, "reject", "reject"),
            )

            assert sorted(reasons(attempts)) == ["ok", "stale"]
            winner, task = "approve" if attempts[0].ok else "reject", office.read()
            assert (task.outcome, task.revision, [*task.receipts]) == (winner, 2, [winner])
            assert office.trail() == [("completed", "ann")]

        in_every_order(office, race, scenario)
        scenario(office, at_once(office, race))

    @clause("TASK-FAULT-03")
    def test_a_replay_succeeds_with_one_revision_step_and_one_event(
        self, office: Office, race: Race
    ) -> None:
        for number, name in enumerate(COMMANDS):
            pending = Pending(own := office.elsewhere(number), name)

            together = all_succeed(at_once(own, race)(*[pending.send] * 3))

            pending.check_done(*together, pending.send(own))
            # A receipt outlasts later saves, and a replay gives the task as it is now.
            later = own.stores.repository.save(replace(own.read(), summary="Edited"))
            assert pending.send(own) == later == own.read()

    @clause("TASK-FAULT-03")
    @pytest.mark.parametrize("name", ["claim", "invite"])
    def test_a_simultaneous_replay_succeeds_in_every_order(
        self, office: Office, race: Race, name: str
    ) -> None:
        def scenario(office: Office, run: Run) -> None:
            pending = Pending(office, name)
            pending.check_done(*all_succeed(run(pending.send, pending.send)))

        in_every_order(office, race, scenario)

    @clause("TASK-FAULT-03")
    def test_a_changed_request_under_a_used_operation_id_is_op_reused(
        self, office: Office, race: Race
    ) -> None:
        office.add()
        invite(office, boss := office.boss)
        office.add("ann", "done")
        office.tasks.complete(office.ann, "done", 1, "op", "approve")
        same: dict[str, Any] = {"actor": boss, "task_id": "task", "revision": 1, "op_id": "op"}
        same |= {"recipient": "op@example.com", "actions": ["reject"], "lifetime": LIFETIME}
        changes = {"actor": replace(boss, user="deputy"), "revision": 2, "recipient": "other"}
        changes |= {"actions": ["approve"], "lifetime": 2 * LIFETIME}

        for argument, value in changes.items():
            with office.refusing("op_reused") as own:
                own.invitations.invite(**{**same, argument: value})
        with office.refusing("op_reused") as own:
            own.tasks.cancel(boss, "task", 1, "op")
        with office.refusing("op_reused") as own:
            own.tasks.complete(own.ann, "done", 1, "op", "reject")

        def scenario(office: Office, run: Run) -> None:
            office.add(users=["boss"])
            attempts = run(
                lambda own: own.tasks.claim(own.boss, "task", 1, "op"),
                lambda own: own.tasks.cancel(own.boss, "task", 1, "op"),
            )
            assert sorted(reasons(attempts)) == ["ok", "op_reused"]

        in_every_order(office, race, scenario)

    @clause("TASK-FAULT-07")
    @pytest.mark.parametrize("revision", [1, 2], ids=["before-redeem", "after-redeem"])
    def test_in_no_order_does_a_returned_credential_outlive_a_successful_revoke(
        self, office: Office, race: Race, revision: int
    ) -> None:
        endings = set()

        def scenario(office: Office, run: Run) -> None:
            office.add()

            redeem, revoke = attempts = run(
                partial(redeeming, "first"),
                lambda own: own.invitations.revoke(own.boss, "task", revision, "first"),
            )

            endings.add(tuple(reasons(attempts)))
            if not revoke.ok:
                office.invitations.revoke(office.boss, "task", 2, "first")
            assert not (redeem.ok and office.works(redeem.value))
            task = office.read()
            assert (task.status, task.assignee, states(task)[0]) == ("open", None, "revoked")

        in_every_order(office, race, scenario)
        assert endings == {("ok", "stale"), ("unavailable" if revision == 1 else "ok", "ok")}

    @clause("TASK-FAULT-08")
    @pytest.mark.parametrize("rival", ["first", "second"], ids=["one-token", "siblings"])
    def test_racing_redeems_return_exactly_one_credential_and_it_works(
        self, office: Office, race: Race, rival: str
    ) -> None:
        def scenario(office: Office, run: Run, count: int = 2) -> None:
            office.add()
            ids = ["first", rival] * (count // 2)

            attempts = run(*(partial(redeeming, id) for id in ids))

            assert sorted(reasons(attempts)) == ["ok", *["unavailable"] * (count - 1)]
            [(id, credential)] = [(i, a.value) for i, a in zip(ids, attempts, strict=True) if a.ok]
            guest, task = office.guest(credential), office.read()
            assert guest.user == task.assignee == f"guest:task:{id}"
            assert states(task) == ["redeemed", "revoked"][:: 1 if id == "first" else -1]
            assert office.trail() == [("redeemed", guest.user)]
            assert office.tasks.complete(guest, "task", 2, "op", "approve").outcome == "approve"

        in_every_order(office, race, scenario)
        scenario(office, at_once(office, race), THREADS)

    @clause("TASK-FAULT-10")
    def test_however_invite_and_delivery_interleave_one_token_is_sent_and_it_redeems(
        self, office: Office, race: Race
    ) -> None:
        def scenario(office: Office, run: Run) -> None:
            pending = Pending(office, "invite")

            invited, _ = all_succeed(run(pending.send, Office.deliver))

            pending.check_done(invited)
            assert office.works(office.invitations.redeem(office.sent[0].token))

        in_every_order(office, race, scenario)

    @clause("TASK-FAULT-12")
    def test_in_no_order_does_a_credential_outlive_the_closing_of_its_task(
        self, office: Office, race: Race
    ) -> None:
        def scenario(office: Office, run: Run) -> None:
            office.add()

            redeem, cancel = attempts = run(
                partial(redeeming, "first"), lambda own: own.tasks.cancel(own.boss, "task", 2, "op")
            )

            assert reasons(attempts) in (["ok", "ok"], ["ok", "stale"])
            assert office.works(redeem.value) != cancel.ok

        in_every_order(office, race, scenario)


def redeeming(invitation_id: str, office: Office) -> str:
    return office.invitations.redeem(office.token(invitation_id))


def states(task: Task) -> list[str]:
    return [invitation.state for invitation in task.invitations]
