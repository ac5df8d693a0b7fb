"""Creating a request, and deciding it."""

from collections.abc import Callable
from dataclasses import replace
from itertools import product
from operator import methodcaller as call

import pytest

from storeproof import clause
from storeproof.suites.approvals.clauses.samples import (
    CLOSED,
    CONSUMER,
    DIGEST,
    STATES,
    WRONG_DIGESTS,
    closed,
    creating,
    prepared,
    request,
    transitions,
)
from storeproof.suites.approvals.contract import ApprovalStore, Receipt, Status
from storeproof.suites.kit.clauses.assertions import (
    DEADLINE,
    PROBES,
    UNFIT_NAMES,
    Call,
    expect,
    expect_invalid,
    expect_lifetimes,
    expect_refusal,
    expect_write,
)
from storeproof.suites.kit.clauses.nul_characters import WITH_NUL, check_rest_kept, unless_refused
from storeproof.suites.kit.clock import MINUTE, SECOND, START, TICK, Clock
from storeproof.suites.kit.errors import Conflict, NotFound, WrongState
from storeproof.suites.kit.names import LOOKALIKES, own_words

DECISIONS: dict[str, Status] = {"approve": "approved", "deny": "denied"}

WORDS = own_words("consumed version approvals approval pending approved denied")
NAMES = [*LOOKALIKES, *WORDS]


class Decisions:
    @clause("APPROVAL-01")
    def test_a_created_record_reads_back_equal_even_when_overdue(
        self, store: ApprovalStore, clock: Clock
    ) -> None:
        assert store.get("id") is None
        expect_write(store, creating(request()), request())

        for clock.now in PROBES.values():
            assert store.get("id") == request()

    @clause("APPROVAL-01")
    def test_a_duplicate_id_is_a_conflict(self, store: ApprovalStore, clock: Clock) -> None:
        for state in STATES:
            record = prepared(store, clock, state, state)
            rival = replace(request(state), subject="another", token_digest=WRONG_DIGESTS[0])

            for duplicate in request(state), rival:
                expect_refusal(store, creating(duplicate), Conflict, record)
        clock.now = DEADLINE
        late = replace(request("pending"), created_at=DEADLINE, expires_at=DEADLINE + MINUTE)
        expect_refusal(store, creating(late), Conflict, request("pending"), "when it is overdue")

    @clause("APPROVAL-01")
    def test_names_are_kept_and_matched_exactly(self, store: ApprovalStore) -> None:
        records = [replace(request(name), subject=name, requested_by=name) for name in NAMES]
        for record in records:
            expect(store, creating(record), record)

        for record in records:
            name = record.id
            assert store.get(name) == record
            store.approve(name, 0, name)
            spent = replace(record, status="approved", decided_by=name, decided_at=START)
            spent = replace(spent, version=2, consumed_by=name, consumed_at=START)
            expect(store, call("consume", name, 1, DIGEST, name), Receipt(spent, False))
            assert store.get(name) == spent

    @clause("APPROVAL-01-FAR")
    def test_after_many_requests_the_oldest_are_still_taken_and_still_spent(
        self, store: ApprovalStore, clock: Clock, far: int
    ) -> None:
        records = [prepared(store, clock, state, state) for state in STATES]
        for number in range(far):
            store.create(request(f"id {number}"))

        for record in records:
            expect_refusal(store, creating(request(record.id)), Conflict, record)
        expect(store, call("consume", "consumed", 1, DIGEST, CONSUMER), Receipt(records[-1], True))
        expect(store, call("consume", "consumed", 1, DIGEST, "another"), WrongState)

    @clause("APPROVAL-02")
    def test_create_refuses_all_but_a_well_formed_untouched_request(
        self, store: ApprovalStore
    ) -> None:
        flaws = [
            *product(["version"], [-1, 1, 2]),
            *product(["status"], CLOSED),
            *product(["decided_by", "consumed_by", "comment"], ["someone", ""]),
            *product(["decided_at", "consumed_at"], [START]),
            *product(["id", "subject", "requested_by"], UNFIT_NAMES),
            *product(["token_digest"], ["", DIGEST[1:], DIGEST + "\n", DIGEST.upper(), "g" * 64]),
        ]
        expect_invalid(store, creating, request(), flaws)

    @clause("APPROVAL-02")
    @pytest.mark.parametrize("minutes", [None, 1, 60], ids=["default", "shorter", "longer"])
    def test_create_refuses_a_request_that_is_early_due_or_too_long_lived(
        self, open_store: Callable[..., ApprovalStore], clock: Clock, minutes: int | None
    ) -> None:
        options = {"max_ttl": minutes * MINUTE} if minutes else {}
        store = open_store(clock=clock, **options)

        expect_lifetimes(store, creating, request(), (minutes or 15) * MINUTE)

    @clause("APPROVAL-02")
    def test_every_operation_refuses_a_bad_name_ahead_of_any_other_error(
        self, store: ApprovalStore, clock: Clock
    ) -> None:
        pending, approved = (prepared(store, clock, state, state) for state in STATES[:2])

        for bad in UNFIT_NAMES:
            calls = list(transitions(bad, 0).values())
            calls += [call("get", bad), call("consume", bad, 1, DIGEST, "someone")]
            calls += [call(name, id, 0, bad) for name in DECISIONS for id in ("pending", "unknown")]
            calls += [call("consume", id, 1, DIGEST, bad) for id in ("approved", "unknown")]
            for one in calls:
                expect(store, one, ValueError)
            assert (store.get("pending"), store.get("approved")) == (pending, approved)

    @clause("APPROVAL-03")
    def test_a_pending_request_is_decided_before_its_deadline_and_timed_out_from_then(
        self, store: ApprovalStore, clock: Clock
    ) -> None:
        for probe, status in product(PROBES, CLOSED):
            record = prepared(store, clock, f"{status} {probe}", "pending")
            transition = transitions(record.id, 0)[status]
            clock.now = PROBES[probe]

            if (status == "timed_out") == (clock.now >= DEADLINE):
                expect_write(store, transition, closed(record, status, clock.now), probe)
            else:
                expect_refusal(store, transition, WrongState, record, probe)

    @clause("APPROVAL-03")
    def test_a_closed_request_stays_closed(self, store: ApprovalStore, clock: Clock) -> None:
        for state in STATES[1:]:
            record = prepared(store, clock, state, state)

            for probe, clock.now in PROBES.items():
                for transition in transitions(state, record.version).values():
                    expect_refusal(store, transition, WrongState, record, probe)

    @clause("APPROVAL-04")
    def test_a_decision_sets_version_time_actor_and_comment_and_nothing_else(
        self, store: ApprovalStore, clock: Clock
    ) -> None:
        bystander = prepared(store, clock, "bystander", "pending")
        comments = [None, "", " Two\nlines, é ", "🔑" * 4096]

        for number, (name, comment) in enumerate(product(DECISIONS, comments)):
            record = prepared(store, clock, f"id {number}", "pending")
            clock.advance(SECOND + TICK)
            decided = replace(record, status=DECISIONS[name], version=1, comment=comment)
            decided = replace(decided, decided_by="someone", decided_at=clock.now)
            given = [] if comment is None else [comment]

            expect_write(store, call(name, record.id, 0, "someone", *given), decided)
        assert store.get("bystander") == bystander

    @clause("APPROVAL-04")
    def test_a_timeout_sets_version_and_time_and_nothing_else(
        self, store: ApprovalStore, clock: Clock
    ) -> None:
        record, bystander = (prepared(store, clock, id, "pending") for id in ("id", "bystander"))
        clock.now = DEADLINE + MINUTE + TICK

        timed_out = replace(record, status="timed_out", version=1, decided_at=clock.now)
        expect_write(store, call("time_out", "id", 0), timed_out)
        assert store.get("bystander") == bystander

    @clause("APPROVAL-04")
    def test_a_comment_over_4096_characters_is_refused_ahead_of_any_other_error(
        self, store: ApprovalStore, clock: Clock
    ) -> None:
        record = prepared(store, clock, "id", "pending")

        for name, (id, version) in product(DECISIONS, [("id", 0), ("id", 1), ("unknown", 0)]):
            decision = call(name, id, version, "someone", "x" * 4097)
            expect_refusal(store, decision, ValueError, record)

    @clause("APPROVAL-04")
    def test_nul_in_a_comment_is_kept_replaced_or_refused(
        self, store: ApprovalStore, clock: Clock
    ) -> None:
        prepared(store, clock, "id", "pending")

        for denied in unless_refused(
            lambda: store.deny("id", 0, "someone", WITH_NUL), lambda: store.get("id")
        ):
            check_rest_kept(denied.comment)
            assert store.get("id") == denied

    @clause("APPROVAL-05")
    def test_a_wrong_version_is_a_conflict_whatever_the_status_and_time(
        self, store: ApprovalStore, clock: Clock
    ) -> None:
        for state in STATES:
            record = prepared(store, clock, state, state)

            for (probe, clock.now), off in product(PROBES.items(), [-1, 1]):
                for transition in transitions(state, record.version + off).values():
                    expect_refusal(store, transition, Conflict, record, probe)

    @clause("APPROVAL-06")
    def test_an_unknown_id_is_not_found(self, store: ApprovalStore, clock: Clock) -> None:
        record = prepared(store, clock, "id", "pending")

        for id, version in product(["unknown", "ID"], [0, 1]):
            consumption: Call = call("consume", id, version, DIGEST, "someone")
            for one in consumption, *transitions(id, version).values():
                expect_refusal(store, one, NotFound, record)
            assert store.get(id) is None
