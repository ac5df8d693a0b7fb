"""One caller at a time."""

import sqlite3
from collections.abc import Callable
from dataclasses import replace
from functools import partial
from typing import Any

import pytest
from sqlalchemy.exc import IntegrityError, OperationalError

from storeproof import clause
from storeproof.suites.audit.clauses.builds import Builder, chain, fill
from storeproof.suites.audit.contract import AuditStore, Event, verify
from storeproof.suites.kit.clauses.base import refused
from storeproof.suites.kit.clauses.nul_characters import WITH_NUL, unless_refused
from storeproof.suites.kit.clauses.samples import (
    MAPPINGS,
    NAMES,
    Interrupted,
    reason,
    refuses_bad_names,
    spoil,
)
from storeproof.suites.kit.clock import START, TICK
from storeproof.suites.kit.errors import Conflict
from storeproof.suites.kit.names import own_words

Open = Callable[[], AuditStore]

WORDS = own_words("head ids events event stream streams audit hash")
STREAMS = [*NAMES, *WORDS]


class Calls:
    @clause("AUDIT-01")
    def test_build_runs_once_with_the_true_head_whichever_handle_wrote_it(
        self, store: AuditStore, open_store: Open
    ) -> None:
        fill(store, "other", 1)
        second = open_store()
        builders = [Builder("stream", f"id {n}", {"n": str(n)}) for n in range(5)]

        for builder, handle in zip(builders, [store, store, second, store, second], strict=True):
            builder.append_to(handle)

        heads = [None, *chain(*builders)[:-1]]
        assert [builder.heads for builder in builders] == [[head] for head in heads]

    @clause("AUDIT-01")
    def test_build_runs_once_also_when_its_event_is_refused(self, store: AuditStore) -> None:
        (head,) = fill(store, "stream", 1)
        repeated, unsound = Builder("stream", head.id), Builder("stream", "new", edits={"seq": 1})

        with pytest.raises(Conflict):
            repeated.append_to(store)
        with pytest.raises(ValueError):
            unsound.append_to(store)

        assert repeated.heads == unsound.heads == [head]

    @clause("AUDIT-02")
    def test_each_stream_starts_at_one_and_cites_its_own_hashes(self, store: AuditStore) -> None:
        for id in "first", "second":
            for stream in STREAMS:
                Builder(stream, id).append_to(store)

        for stream in STREAMS:
            first, second = store.read(stream)
            assert (first.seq, first.prev_hash) == (1, None)
            assert (second.seq, second.prev_hash) == (2, first.hash)
            assert [first, second] == chain(Builder(stream, "first"), Builder(stream, "second"))

    @clause("AUDIT-03")
    @pytest.mark.parametrize("length", [0, 2], ids=["first", "later"])
    def test_an_unsound_event_is_a_value_error_with_a_distinct_reason_for_each_rule(
        self, store: AuditStore, length: int
    ) -> None:
        others = fill(store, "other", length)
        events = fill(store, "stream", length)
        right = Builder("stream", "new").after(events[-1] if events else None)
        earlier = [None, events[0].hash, others[-1].hash] if events else []
        wrong: dict[str, list[Any]] = {
            "stream": ["other", "STREAM"],
            "seq": [length + 2, length, -1],
            "prev_hash": ["0" * 64, "", *earlier],
            "hash": ["0" * 64, "", right.hash.upper()],
            "schema": [2, 0],
            "id": ["  ", ""],
        }

        def refusal(**edits: object) -> str:
            append = partial(Builder("stream", "new", edits=edits).append_to, store)
            return reason(ValueError, append, lambda: (store.read("stream"), store.read("other")))

        said = {rule: {refusal(**{rule: one}) for one in values} for rule, values in wrong.items()}
        for edit in {"id": "edited"}, {"at": START + TICK}, {"data": {"edited": "later"}}:
            said["hash"].add(refusal(**edit, hash=right.hash))

        messages = [message for of_one_rule in said.values() for message in of_one_rule]
        assert len(set(messages)) == len(messages), f"two rules share a message: {said}"
        assert Builder("stream", "new").append_to(store) == right

    @clause("AUDIT-03")
    def test_every_operation_refuses_a_bad_name(self, store: AuditStore) -> None:
        refuses_bad_names(
            lambda bad: Builder(bad, "id").append_to(store),
            lambda bad: Builder("stream", bad).append_to(store),
            store.head,
            store.read,
            unchanged=lambda: store.read("stream"),
        )

    @clause("AUDIT-04")
    def test_an_id_repeated_within_a_stream_is_a_conflict_with_a_fixed_message(
        self, store: AuditStore
    ) -> None:
        events = fill(store, "stream", 3)
        repeats = [Builder("stream", event.id, event.data) for event in events]
        repeats.append(Builder("stream", events[0].id, {"other": "data"}))

        messages = {
            reason(Conflict, partial(repeat.append_to, store), lambda: store.read("stream"))
            for repeat in repeats
        }

        assert len(messages) == 1
        assert Builder("stream", "new").append_to(store).seq == 4
        assert fill(store, "other", 3) == store.read("other")

    @clause("AUDIT-04")
    def test_ids_match_exactly(self, store: AuditStore) -> None:
        pairs = [("stream", id) for id in STREAMS] + [("s:t", "u"), ("s", "t:u"), ("s:", "tu")]

        for stream, id in pairs:
            Builder(stream, id).append_to(store)

        assert [event.id for event in store.read("stream")] == STREAMS

    @clause("AUDIT-04-FAR")
    def test_a_long_stream_reads_whole_and_still_refuses_its_oldest_ids(
        self, store: AuditStore, open_store: Open, far: int
    ) -> None:
        events = fill(store, "stream", far)

        for handle in store, open_store():
            for old in events[0], events[1], events[far // 2]:
                with refused(Conflict, lambda: store.head("stream")):
                    Builder("stream", old.id).append_to(handle)
        assert store.read("stream") == events
        assert store.read("stream", 1, far - 2) == events[1:-1]
        assert store.read("stream", far - 1) == [store.head("stream")] == events[-1:]

    @clause("AUDIT-05")
    def test_whatever_build_raises_escapes_as_it_is_and_leaves_no_gap(
        self, store: AuditStore, open_store: Open
    ) -> None:
        other = open_store()
        busy: Any = sqlite3.OperationalError("database is locked")
        busy.sqlite_errorcode = sqlite3.SQLITE_BUSY
        # The last four look like the errors that a store retries or translates.
        errors: list[BaseException] = [Interrupted(), SystemExit(3), KeyError("k"), ValueError("v")]
        errors += [Conflict(), busy, OperationalError("", None, busy)]
        errors += [IntegrityError("", None, sqlite3.IntegrityError("UNIQUE constraint failed"))]

        def failing(error: BaseException, heads: list[Event | None], head: Event | None) -> Event:
            heads.append(head)
            raise error

        for number, error in enumerate(errors):
            stream = f"stream {number}"
            builders = [Builder(stream, "first"), Builder(stream, "second")]
            for length, builder in enumerate(builders):
                heads: list[Event | None] = []
                with pytest.raises(BaseException) as caught:
                    store.append(stream, partial(failing, error, heads))

                assert caught.value is error
                assert heads == [other.head(stream)]
                assert other.read(stream) == chain(*builders[:length])
                assert builder.append_to(other if length else store) == chain(*builders)[length]

    @clause("AUDIT-06")
    def test_events_read_back_equal_and_verify_and_the_head_is_the_last(
        self, store: AuditStore
    ) -> None:
        assert (store.head("é"), store.read("é")) == (None, [])
        # Time runs backwards, so that ordering by it shows.
        builders = [
            Builder("é", f"🔑 {n}", data, START - n * TICK) for n, data in enumerate(MAPPINGS)
        ]

        for builder, expected in zip(builders, chain(*builders), strict=True):
            assert builder.append_to(store) == expected
            assert store.head("é") == expected

        assert store.read("é") == chain(*builders)
        verify(store.read("é"))

    @clause("AUDIT-06")
    def test_changing_an_argument_or_a_result_leaves_the_store_alone(
        self, store: AuditStore
    ) -> None:
        builders = [Builder("stream", id, {"a": "b"}) for id in ("first", "second")]
        built: list[Event] = []

        def meddling(builder: Builder, head: Event | None) -> Event:
            if head:
                spoil(head.data)
            built.append(replace(builder(head), data={"a": "b"}))
            return built[-1]

        returned = [store.append("stream", partial(meddling, builder)) for builder in builders]
        page = store.read("stream")
        for event in *built, *returned, *page, store.head("stream"):
            spoil(event and event.data)
        spoil(page)

        assert store.read("stream") == chain(*builders)
        assert store.head("stream") == chain(*builders)[-1]

    @clause("AUDIT-06")
    def test_nul_in_data_is_kept_or_refused(self, store: AuditStore) -> None:
        """NUL in data is kept or refused, as replacing it would break the hash."""
        builder = Builder("stream", "id", {WITH_NUL: WITH_NUL})

        appended = unless_refused(partial(builder.append_to, store), partial(store.read, "stream"))

        assert store.read("stream") == appended
        assert appended in ([], chain(builder))

    @clause("AUDIT-07")
    def test_a_cursor_beyond_all_that_the_store_holds_gives_nothing(
        self, store: AuditStore
    ) -> None:
        assert store.read("stream", 1) == []
        fill(store, "stream", 2)

        for after in 2, 3, 10**9:
            assert store.read("stream", after) == store.read("stream", after, 1) == []

    @clause("AUDIT-07")
    def test_pages_are_exact_slices(self, store: AuditStore) -> None:
        fill(store, "other", 2)
        events = fill(store, "stream", 11)

        for after in 0, 1, 4, 9, 10, 11, 12, 1000:
            assert store.read("stream", after) == events[after:]
            for limit in 1, 3, 11, 1000:
                assert store.read("stream", after=after, limit=limit) == events[after:][:limit]
        assert store.read("unknown", 1, 1) == []

    @clause("AUDIT-07")
    def test_a_limit_below_one_or_a_negative_cursor_is_a_value_error(
        self, store: AuditStore
    ) -> None:
        fill(store, "stream", 2)

        for stream in "stream", "unknown":
            for after, limit in (0, 0), (0, -1), (-1, None), (-1, 1):
                with refused(ValueError, lambda: store.read("stream")):
                    store.read(stream, after, limit)
