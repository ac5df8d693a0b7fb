"""The invitation outbox's suite."""

from collections.abc import Callable
from dataclasses import replace
from datetime import timedelta
from operator import methodcaller as call
from typing import Any

import pytest

from storeproof import Database, clause
from storeproof.hazards import Faulty, Interleave, Race
from storeproof.suites.kit.cipher import Sealer, throwaway_cipher
from storeproof.suites.kit.clauses.base import ROUNDS, THREADS, all_succeed
from storeproof.suites.kit.clauses.long_histories import LongHistories
from storeproof.suites.kit.clauses.sealing import WatchedCipher, stored_blob
from storeproof.suites.kit.clock import MINUTE, SECOND, START, TICK
from storeproof.suites.kit.raw import forms_found
from storeproof.suites.user_tasks.dumping import DumpedSuite
from storeproof.suites.user_tasks.outbox.contract import InvitationOutbox
from storeproof.suites.user_tasks.records import Delivery
from storeproof.suites.user_tasks.samples import HOUR, LONGEST, NAMES, TENANT, WORDS, token_of
from storeproof.suites.user_tasks.stepping import in_steps

DELAYS = (5 * SECOND, TICK, timedelta(0), *(n * MINUTE + TICK for n in range(1, THREADS - 2)))
"""One for each thread of a race, and in no order that a formula could stand in for."""
LATER = START + HOUR
"""When everything is due, and nothing has expired."""

Opener = Callable[..., InvitationOutbox]


class InvitationOutboxSuite(LongHistories, DumpedSuite[InvitationOutbox]):
    """Enrol with `create(self, db, queue, retry_delays, cipher)`."""

    @pytest.fixture
    def cipher(self) -> WatchedCipher:
        return WatchedCipher()

    @pytest.fixture
    def store_options(self, cipher: WatchedCipher) -> dict[str, Any]:
        return {"queue": "mail", "retry_delays": DELAYS, "cipher": Sealer(cipher, "outbox")}

    @pytest.fixture
    def open_outbox(self, open_store: Opener, store_options: dict[str, Any]) -> Opener:
        """Opens a handle with the usual options, but for those given."""
        return lambda **options: open_store(**store_options | options)

    @clause("TASK-OUTBOX-01")
    def test_every_field_comes_back_on_any_handle(self, open_outbox: Opener) -> None:
        texts = ["tenant", "task_id", "invitation_id", "recipient", "token"]
        longest = {field: LONGEST[1:] + str(number) for number, field in enumerate(texts)}
        deliveries = [
            delivery(LONGEST, **longest, attempts=3, not_before=START - 80 * 365 * 24 * HOUR),
            delivery(" ", recipient=" Zoë '\"\\ <é@example.com> ", expires_at=START + TICK),
        ]
        writer = open_outbox(queue=LONGEST)
        for one in deliveries:
            writer.enqueue(one)

        for handle in writer, open_outbox(queue=LONGEST):
            assert list(handle.due(START, 10)) == deliveries

    @clause("TASK-OUTBOX-02")
    def test_a_delivery_is_due_from_exactly_not_before_and_listing_leaves_it_there(
        self, store: InvitationOutbox, open_outbox: Opener
    ) -> None:
        store.enqueue(delivery())

        assert list(store.due(START - TICK, 10)) == []
        for now in START, START, START + TICK:
            for handle in store, open_outbox():
                assert list(handle.due(now, 10)) == [delivery()]

    @clause("TASK-OUTBOX-03")
    def test_due_gives_the_first_deliverable_ones_by_time_and_then_by_id(
        self, store: InvitationOutbox, open_outbox: Opener
    ) -> None:
        tied = [
            delivery(id, tenant=id, not_before=START - TICK)
            for id in dict.fromkeys([*NAMES, *WORDS])
        ]
        first, last = delivery("z", not_before=START - 2 * TICK), delivery("!")
        for one in last, *tied, first, delivery("future", not_before=START + TICK):
            store.enqueue(one)
        store.enqueue(delivery("expired", not_before=START - HOUR, expires_at=START))
        stranger = open_outbox(cipher=Sealer(throwaway_cipher(), "outbox"))
        stranger.enqueue(delivery("unreadable", not_before=START - HOUR))
        order = [first, *sorted(tied, key=lambda one: one.id), last]

        for limit in 1, 2, 7, len(order), len(order) + 1:
            assert list(store.due(START, limit)) == order[:limit]

    @clause("TASK-OUTBOX-03")
    def test_a_queue_sees_and_changes_only_its_own_deliveries(
        self, store: InvitationOutbox, open_outbox: Opener
    ) -> None:
        names = ["post", "MAIL", "mail ", "mail:"]
        others = [
            open_outbox(queue=name, cipher=Sealer(throwaway_cipher(), name)) for name in names
        ]
        theirs = [[delivery(id, recipient=name) for id in ("a", "b", "c")] for name in names]
        for other, deliveries in zip(others, theirs, strict=True):
            for one in deliveries:
                other.enqueue(one)
        ours = [delivery("b"), delivery("z")]
        for one in ours:
            store.enqueue(one)

        assert list(store.due(START, 2)) == ours
        for id in "a", "b":
            store.defer(id, START)
            store.complete(id)
        assert list(store.due(delivery().expires_at, 10)) == []
        assert [list(other.due(START, 10)) for other in others] == theirs

    @clause("TASK-OUTBOX-03-FAR")
    def test_many_deliveries_hide_neither_a_due_one_nor_a_held_id(
        self, store: InvitationOutbox, far: int
    ) -> None:
        waiting = [delivery(f"id {number:06}", not_before=LATER) for number in range(far)]
        first, last = delivery("a"), delivery("z")
        for one in first, *waiting, last, delivery("a", recipient="other"):
            store.enqueue(one)

        assert list(store.due(START, 3)) == [first, last]
        assert list(store.due(LATER, far + 3)) == [first, last, *waiting]

    @clause("TASK-OUTBOX-04")
    def test_a_completed_delivery_is_gone_and_an_unknown_id_changes_nothing(
        self, store: InvitationOutbox, open_outbox: Opener
    ) -> None:
        for id in "done", "kept":
            store.enqueue(delivery(id))

        for id in "done", "done", "unknown", "KEPT", "kept ", "képt", "%":
            store.complete(id)
            store.defer(id, START)
            for handle in store, open_outbox():
                assert list(handle.due(LATER, 10)) == [delivery("kept")]

    @clause("TASK-OUTBOX-05")
    def test_each_deferral_adds_one_attempt_and_applies_the_matching_delay(
        self, store: InvitationOutbox, open_outbox: Opener
    ) -> None:
        handles, idle = [store, open_outbox()], delivery("idle", not_before=START - HOUR)
        for one in delivery(), idle:
            store.enqueue(one)

        for attempts, delay in enumerate(DELAYS, 1):
            now = START + attempts * MINUTE
            handles[attempts % 2].defer("delivery", now)

            deferred = delivery(attempts=attempts, not_before=now + delay)
            assert list(store.due(now + delay - TICK, 10)) == [idle]
            assert list(store.due(now + delay, 10)) == [idle, deferred]

    @clause("TASK-OUTBOX-06")
    def test_with_n_delays_a_delivery_survives_n_deferrals_and_no_more(
        self, open_outbox: Opener
    ) -> None:
        for count in 0, 1, 3:
            store = open_outbox(retry_delays=DELAYS[:count])
            store.enqueue(delivery())
            for _ in range(count):
                store.defer("delivery", START)
            assert [one.attempts for one in store.due(LATER, 10)] == [count]

            store.enqueue(delivery("spent", attempts=count + 1))
            store.enqueue(delivery("bystander"))
            for id in "delivery", "spent":
                store.defer(id, START)
            assert list(store.due(LATER, 10)) == [delivery("bystander")]
            store.complete("bystander")

    @clause("TASK-OUTBOX-07")
    def test_an_expired_delivery_is_never_listed_even_if_the_clock_goes_back(
        self, store: InvitationOutbox, open_outbox: Opener
    ) -> None:
        end = START + MINUTE
        kept = delivery("a", expires_at=end + TICK)
        doomed = [delivery(id, expires_at=end) for id in "bcd"]
        for one in kept, *doomed:
            store.enqueue(one)
        assert list(store.due(end - TICK, 10)) == [kept, *doomed]
        store.enqueue(delivery("never due", not_before=LATER, expires_at=end))
        store.enqueue(delivery("deferred", expires_at=end, not_before=end))
        store.defer("deferred", end - TICK)

        # The limit is reached before any expired one is, and two are not even due.
        assert list(store.due(end, 1)) == [kept]

        store.defer("deferred", START - HOUR)
        store.defer("never due", START - HOUR)
        for handle in store, open_outbox():
            assert list(handle.due(START, 10)) == [kept]

    @clause("TASK-OUTBOX-08")
    def test_enqueueing_an_id_that_is_held_changes_nothing(
        self, store: InvitationOutbox, race: Race
    ) -> None:
        rival = delivery(tenant="other", recipient="other", token="other", expires_at=LATER)
        all_succeed(race(*[call("enqueue", delivery())] * THREADS))
        store.enqueue(rival)
        assert list(store.due(START, 10)) == [delivery()]

        store.defer("delivery", START)
        for one in delivery(), rival:
            store.enqueue(one)
        assert list(store.due(LATER, 10)) == [delivery(attempts=1, not_before=START + DELAYS[0])]

    @clause("TASK-OUTBOX-09", needs="raw")
    def test_a_token_is_stored_only_sealed(
        self, store: InvitationOutbox, db: Database, cipher: WatchedCipher
    ) -> None:
        for step in (
            call("enqueue", delivery()),
            call("due", START, 1),
            call("defer", "delivery", START),
        ):
            step(store)

            stored = list(self.dump(db))
            assert forms_found(delivery().token.encode(), stored) == []
            stored_blob(stored, cipher, b"outbox:delivery")

    @clause("TASK-OUTBOX-09", needs="raw")
    def test_a_token_that_cannot_be_opened_is_deleted_without_blocking_others(
        self, store: InvitationOutbox, open_outbox: Opener
    ) -> None:
        stranger = open_outbox(cipher=Sealer(throwaway_cipher(), "outbox"))
        for id in "abcdefg":
            (store if id in "dg" else stranger).enqueue(delivery(id))

        assert list(store.due(START, 2)) == [delivery("d"), delivery("g")]
        assert list(stranger.due(START, 10)) == []

    @clause("TASK-OUTBOX-10")
    def test_simultaneous_deferrals_all_count(self, store: InvitationOutbox, race: Race) -> None:
        for _ in range(ROUNDS // 2):
            store.enqueue(delivery())

            all_succeed(race(*[call("defer", "delivery", START)] * THREADS))

            deferred = delivery(attempts=THREADS, not_before=START + DELAYS[-1])
            assert list(store.due(LATER, 10)) == [deferred]
            store.complete("delivery")
            store.enqueue(delivery())

            all_succeed(race(call("complete", "delivery"), *[call("defer", "delivery", START)] * 3))

            assert list(store.due(LATER, 10)) == []

    @clause("TASK-OUTBOX-10")
    @pytest.mark.parametrize("rival", ["defer", "complete"])
    def test_in_any_order_two_deferrals_both_count_and_none_undoes_a_completion(
        self, store: InvitationOutbox, interleave: Interleave, faulty: Faulty, rival: str
    ) -> None:
        store.enqueue(delivery())
        defer = call("defer", "delivery", START)
        twice = delivery(attempts=2, not_before=START + DELAYS[1])
        second, left = (defer, [twice]) if rival == "defer" else (call("complete", "delivery"), [])

        all_succeed(in_steps(interleave, faulty)(defer, second))

        assert list(store.due(LATER, 10)) == left


def delivery(id: str = "delivery", **fields: Any) -> Delivery:
    usual = Delivery(
        id=id,
        tenant=TENANT,
        task_id="task",
        invitation_id="invitation",
        recipient="guest@example.com",
        token=token_of(id),
        not_before=START,
        expires_at=START + 2 * HOUR,
    )
    return replace(usual, **fields)
