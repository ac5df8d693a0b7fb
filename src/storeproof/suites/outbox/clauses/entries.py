"""Adding, moving and listing entries, one caller at a time."""

from collections.abc import Callable
from dataclasses import replace
from functools import partial

from storeproof import clause
from storeproof.suites.kit.clauses.base import refused
from storeproof.suites.kit.clauses.nul_characters import WITH_NUL, check_rest_kept, unless_refused
from storeproof.suites.kit.clauses.samples import (
    BLOBS,
    NAMES,
    TEXTS,
    reason,
    refuses_bad_names,
    spoil,
)
from storeproof.suites.kit.clock import MINUTE, SECOND, TICK, Clock
from storeproof.suites.kit.errors import Conflict, NotFound, WrongState
from storeproof.suites.kit.names import own_words
from storeproof.suites.outbox.clauses.scenes import (
    AMPLE,
    add,
    by_id,
    claimed,
    in_each_status,
    sending,
    shown,
)
from storeproof.suites.outbox.contract import Entry, Outbox, Status

Move = Callable[[Outbox, str, int], Entry]

FINISHES: dict[str, Move] = {
    "mark_sent": lambda store, id, attempt: store.mark_sent(id, attempt),
    "retry": lambda store, id, attempt: store.fail(id, attempt, "new error"),
    "give up": lambda store, id, attempt: store.fail(id, attempt, "new error", retry=False),
}
MOVES: dict[str, Move] = {**FINISHES, "mark_ready": lambda store, id, _: store.mark_ready(id)}

WORDS = own_words("status event_key entries entry outbox staged pending sending sent dead")
IDS = [*NAMES, *WORDS]


class Entries:
    @clause("OUTBOX-01")
    def test_entries_round_trip_and_get_and_find_agree_after_every_step(
        self, store: Outbox, clock: Clock
    ) -> None:
        assert (store.get("id 0"), store.find("key 0")) == (None, None)

        for n, (payload, error) in enumerate(zip(BLOBS, TEXTS, strict=True)):
            id, key = f"id {n}", f"key {n}"
            entry = Entry(id, key, payload, clock(), Status.STAGED)
            assert [store.add(id, key, payload), *shown(store, entry)] == [entry] * 3
            clock.advance(TICK)
            entry = replace(entry, status=Status.PENDING)
            assert [store.mark_ready(id), *shown(store, entry)] == [entry] * 3
            entry = claimed(entry, "é 🔑", clock())
            assert [*store.claim("é 🔑", 1, MINUTE), *shown(store, entry)] == [entry] * 3
            entry = replace(entry, status=Status.RETRYABLE, error=error)
            assert [store.fail(id, 1, error), *shown(store, entry)] == [entry] * 3
            entry = claimed(entry, "second", clock())
            assert [*store.claim("second", 1, MINUTE), *shown(store, entry)] == [entry] * 3
            entry = replace(entry, status=Status.SENT, sent_at=clock())
            assert [store.mark_sent(id, 2), *shown(store, entry)] == [entry] * 3
            assert all(one and isinstance(one.payload, bytes) for one in shown(store, entry))

    @clause("OUTBOX-01")
    def test_ids_and_event_keys_match_exactly_and_never_affect_each_other(
        self, store: Outbox, clock: Clock
    ) -> None:
        # Each name is one entry's id and another's event key.
        pairs = zip(IDS, [*IDS[1:], IDS[0]], strict=True)
        entries = [Entry(id, key, id.encode(), clock(), Status.STAGED) for id, key in pairs]
        assert [store.add(one.id, one.event_key, one.payload) for one in entries] == entries

        for entry in entries:
            assert shown(store, entry) == [entry, entry]
            assert store.mark_ready(entry.id) == replace(entry, status=Status.PENDING)
        assert [entry.id for entry in by_id(store.in_status(Status.PENDING, AMPLE))] == sorted(IDS)

    @clause("OUTBOX-01")
    def test_every_operation_refuses_a_bad_name(self, store: Outbox) -> None:
        add(store, "id")

        refuses_bad_names(
            lambda bad: store.add(bad, "new key", b""),
            lambda bad: store.add("new id", bad, b""),
            lambda bad: store.claim(bad, 1),
            lambda bad: store.mark_sent(bad, 0),
            lambda bad: store.fail(bad, 0, "error"),
            store.mark_ready,
            store.get,
            store.find,
            unchanged=lambda: (store.get("id"), store.get("new id"), store.find("new key")),
        )

    @clause("OUTBOX-01")
    def test_nul_in_an_error_is_kept_replaced_or_refused(self, store: Outbox) -> None:
        entry = sending(store, "id")

        failing = partial(store.fail, "id", 1, WITH_NUL)
        for failed in unless_refused(failing, partial(store.get, "id")):
            check_rest_kept(failed.error)
            expected = replace(entry, status=Status.RETRYABLE, error=failed.error)
            assert [failed, *shown(store, entry)] == [expected] * 3

    @clause("OUTBOX-02")
    def test_a_repeated_id_or_event_key_is_a_conflict_with_distinct_reasons_and_no_orphan(
        self, store: Outbox
    ) -> None:
        same_id, same_key = set(), set()

        def refusal(entry: Entry, id: str, key: str, ready: bool) -> str:
            return reason(
                Conflict,
                partial(store.add, id, key, entry.payload, ready),
                lambda: [*shown(store, entry), store.get("new id"), store.find("new key")],
            )

        for number, (entry,) in enumerate(in_each_status(store, 1).values()):
            same_id.add(refusal(entry, entry.id, "new key", ready=number % 2 == 0))
            same_key.add(refusal(entry, "new id", entry.event_key, ready=number % 2 == 0))
            refusal(entry, entry.id, entry.event_key, ready=number % 2 == 1)

        assert len(same_id) == len(same_key) == 1, "a reason must be fixed text"
        assert same_id != same_key
        assert [len(store.in_status(status, AMPLE)) for status in Status] == [1] * len(Status)
        new = store.add("new id", "new key", b"")
        assert shown(store, new) == [new, new]

    @clause("OUTBOX-02-FAR")
    def test_many_entries_hide_neither_an_old_duplicate_nor_an_eligible_entry(
        self, store: Outbox, clock: Clock, far: int
    ) -> None:
        sent = store.mark_sent(sending(store, "a sent one").id, 1)
        first = sending(store, "a lapsed one")
        clock.advance(MINUTE)
        staged = [add(store, f"staged {number}", ready=False) for number in range(far)]
        clock.advance(MINUTE)
        last = add(store, "the last")

        for id, key in (sent.id, "new key"), ("new id", sent.event_key):
            with refused(Conflict, partial(shown, store, sent)):
                store.add(id, key, b"")
        assert by_id(store.in_status(Status.STAGED, far + 1)) == by_id(staged)
        assert (store.in_status(Status.SENT, 1), store.lapsed(1)) == ([sent], [first])
        taken = by_id(store.claim("second", 2, MINUTE))
        assert taken == [claimed(entry, "second", clock()) for entry in (first, last)]

    @clause("OUTBOX-03")
    def test_an_unknown_id_is_not_found_whatever_the_attempt(self, store: Outbox) -> None:
        entry = sending(store, "id")

        for id in "unknown", entry.event_key:
            unchanged = partial(store.get, id)
            with refused(NotFound, unchanged):
                store.mark_ready(id)
            for finish in FINISHES.values():
                for attempt in 0, 1:
                    with refused(NotFound, unchanged):
                        finish(store, id, attempt)

    @clause("OUTBOX-03")
    def test_a_wrong_attempt_is_a_conflict_whatever_the_status(self, store: Outbox) -> None:
        for (entry,) in in_each_status(store, 1).values():
            for finish in FINISHES.values():
                for attempt in 1 - entry.attempt, 2:
                    with refused(Conflict, partial(store.get, entry.id)):
                        finish(store, entry.id, attempt)

    @clause("OUTBOX-03")
    def test_only_the_listed_moves_occur_and_any_other_is_wrong_state(self, store: Outbox) -> None:
        listed = {
            (Status.STAGED, "mark_ready"): Status.PENDING,
            (Status.STAGED, "give up"): Status.DEAD,
            (Status.SENDING, "mark_sent"): Status.SENT,
            (Status.SENDING, "retry"): Status.RETRYABLE,
            (Status.SENDING, "give up"): Status.DEAD,
        }

        for status, entries in in_each_status(store, len(MOVES)).items():
            for entry, (name, move) in zip(entries, MOVES.items(), strict=True):
                assert entry.status == status
                if (status, name) in listed:
                    moved = move(store, entry.id, entry.attempt)
                    assert (moved.status, store.get(entry.id)) == (listed[status, name], moved)
                else:
                    with refused(WrongState, partial(store.get, entry.id)):
                        move(store, entry.id, entry.attempt)

    @clause("OUTBOX-03")
    def test_a_refused_move_has_a_fixed_message(self, store: Outbox) -> None:
        def refusals(id: str, wrong_attempt: int) -> list[str]:
            add(store, id)
            unchanged = partial(store.get, id)
            return [
                reason(NotFound, partial(store.mark_ready, f"not {id}"), unchanged),
                reason(Conflict, partial(store.mark_sent, id, wrong_attempt), unchanged),
                reason(WrongState, partial(store.fail, id, 0, f"error of {id}"), unchanged),
            ]

        assert refusals("first", 1) == refusals("second", 2)

    @clause("OUTBOX-05")
    def test_mark_sent_sets_sent_at_and_fail_sets_error_and_the_rest_stays(
        self, store: Outbox, clock: Clock
    ) -> None:
        sent, dead, retryable = (sending(store, id) for id in ("sent", "dead", "retryable"))
        staged = add(store, "staged", ready=False)
        clock.advance(SECOND + TICK)
        expected = [
            replace(sent, status=Status.SENT, sent_at=clock()),
            replace(dead, status=Status.DEAD, error="gone"),
            replace(retryable, status=Status.RETRYABLE, error="busy"),
            replace(staged, status=Status.DEAD, error="rolled back"),
        ]

        assert [
            store.mark_sent("sent", 1),
            store.fail("dead", 1, "gone", retry=False),
            store.fail("retryable", 1, "busy"),
            store.fail("staged", 0, "rolled back", retry=False),
        ] == expected
        assert [store.get(entry.id) for entry in expected] == expected

    @clause("OUTBOX-08")
    def test_listings_filter_exactly_and_then_apply_the_limit(
        self, store: Outbox, clock: Clock
    ) -> None:
        add(store, "a live claim")
        live = store.claim("first", 1, 2 * MINUTE)
        entries = in_each_status(store, 3)
        clock.advance(MINUTE)
        listings = [(store.lapsed, entries[Status.SENDING])]
        entries[Status.SENDING] = live + entries[Status.SENDING]
        listings += [(partial(store.in_status, status), entries[status]) for status in Status]

        for listing, eligible in listings:
            for limit in 1, 2, 3, AMPLE:
                page = listing(limit)
                assert len(page) == min(limit, len(eligible))
                assert by_id(page) == [entry for entry in by_id(eligible) if entry in page]
                spoil(page)

    @clause("OUTBOX-08")
    def test_a_limit_below_one_is_a_value_error(self, store: Outbox) -> None:
        calls: list[Callable[[int], object]] = [store.lapsed, partial(store.claim, "first")]
        calls.append(partial(store.in_status, Status.PENDING))

        for id in "while empty", "with an entry":
            for call in calls:
                for limit in 0, -1:
                    with refused(ValueError, lambda: store.in_status(Status.PENDING, AMPLE)):
                        call(limit)
            add(store, id)
