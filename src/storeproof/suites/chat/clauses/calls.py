"""One caller at a time."""

from collections.abc import Callable, Sequence
from functools import partial
from itertools import cycle, product, starmap
from typing import Any

import pytest

from storeproof import clause
from storeproof.suites.chat.contract import ChatMemory, Message, Part
from storeproof.suites.kit.clauses.base import refused
from storeproof.suites.kit.clauses.nul_characters import WITH_NUL, check_rest_kept, unless_refused
from storeproof.suites.kit.clauses.samples import (
    BLOBS,
    NAMES,
    TEXTS,
    Interrupted,
    refuses_bad_names,
    spoil,
)
from storeproof.suites.kit.clock import SECOND, TICK, Clock
from storeproof.suites.kit.names import own_words

AMPLE = 1000

WORDS = own_words("messages parts conversations conversation chat history")
IDS = [*NAMES, *WORDS]


def batch(name: str, count: int = 1) -> list[Message]:
    """Texts fall as positions rise, so that ordering by text shows."""
    return [Message("user", f"{name} {count - n}") for n in range(count)]


class Breaking(Sequence[Message]):
    """A batch of four that raises when its third message is reached."""

    def __init__(self, error: BaseException) -> None:
        self._error = error

    def __len__(self) -> int:
        return 4

    def __getitem__(self, index: Any) -> Any:
        if isinstance(index, slice):
            return [self[n] for n in range(len(self))[index]]
        if range(len(self))[index] == 2:
            raise self._error
        return batch("interrupted", len(self))[index]


class Calls:
    @clause("CHAT-01")
    def test_a_history_is_its_batches_in_caller_order_with_repeats_kept(
        self, store: ChatMemory, open_store: Callable[..., ChatMemory], clock: Clock
    ) -> None:
        batches = [batch("z", 2), batch("z", 2), batch("same") * 3, batch("long", 120), batch("a")]
        expected: list[Message] = []
        assert store.messages("id") == []

        for messages, handle in zip(batches, cycle([store, open_store(clock=clock)])):
            handle.append("id", tuple(messages))
            handle.append("other", batch("other"))

            expected += messages
            assert store.messages("id") == expected

    @clause("CHAT-01")
    def test_the_order_of_a_history_does_not_come_from_the_clock(
        self, store: ChatMemory, clock: Clock
    ) -> None:
        store.append("id", batch("first"))
        clock.advance(-SECOND)
        store.append("id", batch("second"))

        assert store.messages("id") == batch("first") + batch("second")

    @clause("CHAT-01")
    def test_ids_match_exactly_and_never_affect_each_other(self, store: ChatMemory) -> None:
        for id in IDS:
            store.append(id, batch(id))

        for id in IDS:
            assert store.messages(id) == batch(id)
            store.delete(id)
            assert store.messages(id) == []

    @clause("CHAT-01")
    def test_every_operation_refuses_a_bad_id(self, store: ChatMemory) -> None:
        refuses_bad_names(
            lambda bad: store.append(bad, batch("lost")),
            lambda bad: store.append(bad, []),
            store.messages,
            store.delete,
            unchanged=lambda: store.conversations(AMPLE),
        )

    @clause("CHAT-01-FAR")
    def test_a_long_history_among_many_conversations_is_kept_listed_and_deleted_whole(
        self, store: ChatMemory, clock: Clock, far: int
    ) -> None:
        ids = ["long", *(f"id {number}" for number in range(far))]
        for id in ids:
            store.append(id, batch(id, far if id == "long" else 1))
            clock.advance(TICK)

        assert store.conversations(far + 2) == ids[::-1]
        assert store.conversations(2, far) == ["long"]
        store.append("long", batch("last"))
        assert store.messages("long") == batch("long", far) + batch("last")
        store.delete("long")
        store.append("long", batch("anew"))
        assert store.messages("long") == batch("anew")

    @clause("CHAT-02")
    def test_messages_round_trip(self, store: ChatMemory) -> None:
        labels = [text[:300] for text in TEXTS]
        parts = [Part("image", data, label) for data, label in zip(BLOBS, labels, strict=True)]
        parts += [Part(kind, b"data", None) for kind in labels]
        mixed = [parts[n] for n in (5, 0, 9, 3, 3, 1, 12, 2, 8, 4, 11, 7)]
        messages = [Message(role, "text") for role in ["system", "tool", "USER", "judge", *labels]]
        messages += [Message("user", text) for text in TEXTS]
        messages += [Message("user", "", some) for some in (None, (), tuple(parts), tuple(mixed))]
        kinds = None, (), (parts[5],), (parts[0], parts[-1])
        messages += starmap(Message, product(["", "user", "tool"], ["", "text"], kinds))

        store.append("id", messages)

        stored = store.messages("id")
        assert stored == messages
        assert all(isinstance(part.data, bytes) for one in stored for part in one.parts or ())

    @clause("CHAT-02")
    def test_nul_in_a_text_is_kept_replaced_or_refused(self, store: ChatMemory) -> None:
        message = Message(WITH_NUL, WITH_NUL, (Part(WITH_NUL, b"\0", WITH_NUL),))

        appending = partial(store.append, "id", [*batch("plain"), message])
        if unless_refused(appending, lambda: (store.messages("id"), store.conversations(AMPLE))):
            plain, stored = store.messages("id")
            (part,) = stored.parts or ()
            check_rest_kept(stored.role, stored.text, part.kind, part.media_type)
            assert ([plain], part.data) == (batch("plain"), b"\0")

    @clause("CHAT-03")
    def test_an_empty_batch_neither_creates_nor_promotes_a_conversation(
        self, store: ChatMemory, clock: Clock
    ) -> None:
        for id in "older", "younger":
            store.append(id, batch(id))
            clock.advance(SECOND)

        for id in "older", "unknown":
            store.append(id, [])
            store.append(id, ())

        assert store.conversations(AMPLE) == ["younger", "older"]
        assert (store.messages("older"), store.messages("unknown")) == (batch("older"), [])

    @clause("CHAT-04")
    def test_a_returned_list_is_a_snapshot(self, store: ChatMemory) -> None:
        empty = store.messages("id")
        store.append("id", batch("first"))
        history, listing = store.messages("id"), store.conversations(AMPLE)

        store.append("id", batch("second"))
        store.append("other", batch("other"))
        assert (empty, history, listing) == ([], batch("first"), ["id"])
        store.delete("id")
        assert (empty, history, listing) == ([], batch("first"), ["id"])

    @clause("CHAT-04")
    def test_changing_an_argument_or_a_result_leaves_the_store_alone(
        self, store: ChatMemory
    ) -> None:
        given = batch("first", 2)
        store.append("id", given)
        store.append("id", batch("second"))
        assert given == batch("first", 2)

        for one in given, store.messages("id"), store.messages("unknown"), store.conversations(9):
            spoil(one)

        assert store.messages("id") == batch("first", 2) + batch("second")
        assert (store.messages("unknown"), store.conversations(9)) == ([], ["id"])

    @clause("CHAT-05")
    def test_delete_is_idempotent_and_unlists_and_a_later_append_starts_afresh(
        self, store: ChatMemory, clock: Clock
    ) -> None:
        store.append("id", [Message("user", "old", (Part("image", b"old"),))] * 3)
        clock.advance(SECOND)
        store.append("a bystander", batch("other"))

        for id in "id", "id", "unknown":
            store.delete(id)
            assert (store.messages(id), store.conversations(AMPLE)) == ([], ["a bystander"])

        clock.advance(SECOND)
        store.append("id", batch("new"))
        assert store.conversations(AMPLE) == ["id", "a bystander"]
        assert (store.messages("id"), store.messages("a bystander")) == (
            batch("new"),
            batch("other"),
        )

    @clause("CHAT-06")
    def test_each_id_is_listed_once_and_only_an_append_promotes_it(
        self, store: ChatMemory, clock: Clock
    ) -> None:
        expected: list[str] = []
        assert store.conversations(AMPLE) == []

        for id in "bcabbac":
            store.append(id, batch(id, 2))
            clock.advance(TICK)
            expected = [id, *(other for other in expected if other != id)]
            store.messages(expected[-1])

            assert store.conversations(AMPLE) == expected

    @clause("CHAT-06")
    def test_pages_are_exact_slices_with_ties_in_order_of_id(
        self, store: ChatMemory, clock: Clock
    ) -> None:
        for id in IDS:
            store.append(id, batch("tied"))
        clock.advance(TICK)
        for id in "m2", "m10", "m3":
            store.append(id, batch("later", 2))
        expected = ["m10", "m2", "m3", *sorted(IDS)]

        assert store.conversations(2) == expected[:2]
        for offset in 0, 1, 5, len(expected) - 1, len(expected), AMPLE:
            for limit in 1, 4, AMPLE:
                assert store.conversations(limit, offset) == expected[offset:][:limit]

    @clause("CHAT-06")
    def test_a_limit_below_one_or_a_negative_offset_is_a_value_error(
        self, store: ChatMemory
    ) -> None:
        for id in "while empty", "with a conversation":
            for limit, offset in (0, 0), (-1, 0), (1, -1):
                with refused(ValueError, lambda: store.conversations(AMPLE)):
                    store.conversations(limit, offset)
            store.append(id, batch(id))

    @clause("CHAT-06")
    def test_an_offset_beyond_all_that_the_store_holds_gives_nothing(
        self, store: ChatMemory
    ) -> None:
        assert store.conversations(1, 1) == []
        store.append("id", batch("only"))

        for offset in 1, 2, 10**9:
            assert store.conversations(1, offset) == store.conversations(AMPLE, offset) == []

    @clause("CHAT-09")
    def test_a_batch_that_breaks_off_midway_leaves_no_trace(
        self, store: ChatMemory, open_store: Callable[..., ChatMemory], clock: Clock
    ) -> None:
        for id in "older", "younger":
            store.append(id, batch(id))
            clock.advance(SECOND)
        other = open_store(clock=clock)

        for id in "older", "new":
            for error in OSError("the source of the batch failed"), Interrupted():
                with pytest.raises((Exception, Interrupted)):
                    store.append(id, Breaking(error))

                assert other.conversations(AMPLE) == ["younger", "older"]
                assert (other.messages("older"), other.messages("new")) == (batch("older"), [])

        store.append("older", batch("next"))
        assert other.messages("older") == batch("older") + batch("next")
