"""One record, and one caller at a time."""

from collections.abc import Callable
from datetime import timedelta
from itertools import product
from operator import methodcaller as call
from typing import Any

from storeproof import clause
from storeproof.hazards import Crash
from storeproof.suites.continuations.clauses.samples import (
    ARGUMENTS,
    OPERATIONS,
    ROUTES,
    WORKER,
    effect,
    expect_at,
    expect_claimable,
    operation,
    paused,
    prepared,
    result,
)
from storeproof.suites.continuations.contract import Claim, Continuation, ContinuationStore
from storeproof.suites.kit.clauses.assertions import DEADLINE, PROBES, at, expect, expect_refusal
from storeproof.suites.kit.clauses.secrecy import AWKWARD_SECRETS, check_unreachable, check_unspoken
from storeproof.suites.kit.clock import MINUTE, START, TICK, Clock
from storeproof.suites.kit.errors import Conflict, NotFound, WrongState

EARLY = DEADLINE - TICK
DUE = [DEADLINE, DEADLINE + TICK]
FROM = {
    "claim": "pending",
    "cancel": "pending",
    "expire": "pending",
    "complete": "claimed",
    "abandon": "claimed",
}


class Transitions:
    @clause("CONT-03")
    def test_each_operation_sets_its_status_version_and_fields_and_keeps_the_rest(
        self, store: ContinuationStore, clock: Clock
    ) -> None:
        bystanders = [prepared(store, clock, id, id) for id in ("pending", "claimed")]

        for name in OPERATIONS:
            for now in DUE if name == "expire" else [START + MINUTE, EARLY]:
                record = prepared(store, clock, f"{name} {now}", FROM[name])
                after = effect(name, record, now)

                action = operation(name, record.id, record.version)
                expect_at(store, clock, now, action, result(name, after), after)
        assert [store.get(record.id) for record in bystanders] == bystanders
        expect_claimable(store, clock, bystanders[0])

    @clause("CONT-03")
    def test_the_claimant_too_may_abandon(self, store: ContinuationStore, clock: Clock) -> None:
        closed = effect("abandon", prepared(store, clock, "id", "claimed"), EARLY, WORKER)

        expect_at(store, clock, EARLY, operation("abandon", "id", 1, WORKER), closed, closed)

    @clause("CONT-04")
    def test_an_operation_from_any_other_status_is_wrong_state(
        self, store: ContinuationStore, clock: Clock
    ) -> None:
        for status in ROUTES:
            record = prepared(store, clock, status, status)

            for name, now in product(OPERATIONS, PROBES.values()):
                if FROM[name] != status:
                    action = operation(name, status, record.version)
                    expect_at(store, clock, now, action, WrongState, record)
        expect_claimable(store, clock, paused("pending"))

    @clause("CONT-04")
    def test_an_early_expire_or_completion_by_another_is_wrong_state(
        self, store: ContinuationStore, clock: Clock
    ) -> None:
        pending, claimed = (prepared(store, clock, id, id) for id in ("pending", "claimed"))

        expect_at(store, clock, EARLY, operation("expire", "pending", 0), WrongState, pending)
        expect_claimable(store, clock, pending)
        for by in "a rival", WORKER.upper(), WORKER.replace("e", "é"), WORKER[:-1]:
            expect_refusal(store, operation("complete", "claimed", 1, by), WrongState, claimed)

    @clause("CONT-04")
    def test_an_unknown_id_is_not_found(self, store: ContinuationStore, clock: Clock) -> None:
        record = prepared(store, clock, "id", "pending")

        for name, version in product(OPERATIONS, [0, 1]):
            expect_refusal(store, operation(name, "ID", version), NotFound, record)
        assert store.get("ID") is None

    @clause("CONT-05")
    def test_a_wrong_version_is_a_conflict_ahead_of_the_status(
        self, store: ContinuationStore, clock: Clock
    ) -> None:
        for status in ROUTES:
            record = prepared(store, clock, status, status)

            for name, now, off in product(OPERATIONS, [EARLY, DEADLINE], [-1, 1]):
                lapsed = status == "expired" or (status == "pending" and now in DUE)
                if not (lapsed and name in ("claim", "cancel")):
                    action = operation(name, status, record.version + off)
                    expect_at(store, clock, now, action, Conflict, record)
        stranger = operation("complete", "claimed", 0, "a rival")
        expect(store, stranger, Conflict)
        expect_claimable(store, clock, paused("pending"))

    @clause("CONT-06")
    def test_the_claim_returns_the_exact_bytes(self, store: ContinuationStore) -> None:
        for id, arguments in AWKWARD_SECRETS.items():
            store.create(paused(id, arguments), arguments)

        for id, arguments in AWKWARD_SECRETS.items():
            assert store.claim(id, 0, WORKER).arguments.expose() == arguments.expose(), id

    @clause("CONT-06")
    def test_not_even_the_claimant_gets_the_arguments_again(
        self, store: ContinuationStore, clock: Clock
    ) -> None:
        record = prepared(store, clock, "id", "claimed")

        for by in WORKER, "a rival":
            expect_refusal(store, operation("claim", "id", 0, by), Conflict, record)
            expect_refusal(store, operation("claim", "id", 1, by), WrongState, record)

    @clause("CONT-06")
    def test_no_other_result_carries_the_arguments(
        self, store: ContinuationStore, clock: Clock
    ) -> None:
        for id, route in ROUTES.items():
            check_unreachable(store.create(paused(id), ARGUMENTS), "The result of create")
            for version, name in enumerate(route):
                with at(clock, DEADLINE if name == "expire" else START):
                    got = operation(name, id, version)(store)
                record = got.continuation if name == "claim" else got
                check_unreachable(record, f"The record from {name}")
                check_unspoken([str(got), repr(got)], f"Printed, the result of {name}")
            check_unreachable(store.get(id), "The result of get")
        stale = store.stale_claims(DEADLINE, 10)
        assert len(stale) == 1
        check_unreachable(stale, "The result of stale_claims")

    @clause("CONT-07")
    def test_get_stores_the_expiry_of_a_due_pending_record_once(
        self, store: ContinuationStore, clock: Clock
    ) -> None:
        bystander = prepared(store, clock, "bystander", "pending")
        for due in DUE:
            record = prepared(store, clock, str(due), "pending")
            expired, get = effect("expire", record, due), call("get", record.id)

            expect_at(store, clock, EARLY, get, record, record)
            for now in due, due, due + MINUTE:
                expect_at(store, clock, now, get, expired, expired)
        assert store.get("bystander") == bystander

    @clause("CONT-07")
    def test_get_expires_no_record_of_another_status(
        self, store: ContinuationStore, clock: Clock
    ) -> None:
        for status in list(ROUTES)[1:]:
            record = prepared(store, clock, status, status)

            expect_at(store, clock, DEADLINE + TICK, call("get", status), record, record)

    @clause("CONT-08")
    def test_a_late_claim_or_cancel_stores_the_expiry_and_is_wrong_state_at_any_version(
        self, store: ContinuationStore, clock: Clock
    ) -> None:
        for name, now, version in product(["claim", "cancel"], DUE, [-1, 0, 1, 2]):
            record = prepared(store, clock, f"{name} {now} {version}", "pending")
            action, expired = operation(name, record.id, version), effect("expire", record, now)

            expect_at(store, clock, now, action, WrongState, expired)
            expect_at(store, clock, now, action, WrongState, expired)
        for name in "claim", "cancel":
            expect_at(store, clock, EARLY, operation(name, expired.id, 0), WrongState, expired)

    @clause("CONT-09")
    def test_a_claimed_record_never_expires_and_can_be_closed_after_its_deadline(
        self, store: ContinuationStore, clock: Clock
    ) -> None:
        for name, now in product(["complete", "abandon"], [*DUE, DEADLINE + timedelta(days=400)]):
            record = prepared(store, clock, f"{name} {now}", "claimed")
            closed = effect(name, record, now)

            expect_at(store, clock, now, call("get", record.id), record, record)
            expect_at(store, clock, now, call("sweep"), 0, record)
            for refused in "expire", "cancel", "claim":
                expect_at(store, clock, now, operation(refused, record.id, 1), WrongState, record)
            expect_at(store, clock, now, operation(name, record.id, 1), closed, closed)

    @clause("CONT-17")
    def test_a_new_store_object_lists_a_dead_workers_claim_and_never_releases_it_again(
        self,
        store: ContinuationStore,
        open_store: Callable[..., ContinuationStore],
        store_options: dict[str, Any],
        clock: Clock,
    ) -> None:
        record = prepared(store, clock, "id", "claimed")
        clock.now = DEADLINE + timedelta(days=400)

        expect_stale(open_store(**store_options), clock, record)

    @clause("CONT-17-CRASH", needs="crash")
    def test_a_claimant_that_crashes_anywhere_leaves_a_stale_claim_or_none(
        self,
        store: ContinuationStore,
        open_store: Callable[..., ContinuationStore],
        store_options: dict[str, Any],
        clock: Clock,
        crash: Crash,
    ) -> None:
        record = prepared(store, clock, "id", "pending")
        received: list[Claim] = []

        crash(lambda handle: received.append(handle.claim("id", 0, WORKER)))

        successor = open_store(**store_options)
        if received or successor.get("id") != record:
            expect_stale(successor, clock, effect("claim", record, START))
        else:
            expect_claimable(successor, clock, record)


def expect_stale(store: ContinuationStore, clock: Clock, record: Continuation) -> None:
    __tracebackhide__ = True
    expect(store, call("stale_claims", clock.now, 10), [record])
    for by in WORKER, "a successor":
        expect_refusal(store, operation("claim", record.id, 0, by), Conflict, record)
        expect_refusal(store, operation("claim", record.id, 1, by), WrongState, record)
