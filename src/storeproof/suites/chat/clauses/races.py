"""Rival callers, each with a handle of its own."""

from itertools import cycle
from operator import methodcaller as call

import pytest

from storeproof import clause
from storeproof.hazards import Crash
from storeproof.suites.chat.clauses.calls import AMPLE, batch
from storeproof.suites.chat.contract import ChatMemory, Message
from storeproof.suites.kit.clauses.base import all_succeed
from storeproof.suites.kit.clauses.races import Contest
from storeproof.suites.kit.clock import SECOND, Clock

new_or_not = pytest.mark.parametrize("length", [0, 1], ids=["new", "existing"])


class Races:
    @clause("CHAT-07")
    def test_rival_appends_all_succeed_and_each_batch_appears_once_and_contiguous(
        self, store: ChatMemory, crowd: Contest
    ) -> None:
        for name, count, length in zip(crowd.ids, cycle([1, 1, 1, 4]), cycle([0, 1, 1])):
            rival_appends(store, crowd, [f"{name}, chat {n}" for n in range(count)], length)

    @clause("CHAT-08")
    def test_an_append_against_a_delete_leaves_the_whole_batch_or_nothing(
        self, store: ChatMemory, crowd: Contest
    ) -> None:
        for id, length in zip(crowd.ids, cycle([0, 1])):
            append_against_delete(store, crowd, id, length)


class Steps:
    @clause("CHAT-07-ORDERS", needs="interleave")
    @new_or_not
    def test_in_every_order_two_appends_succeed_and_each_batch_is_contiguous(
        self, store: ChatMemory, pair: Contest, length: int
    ) -> None:
        rival_appends(store, pair, ["id"], length)

    @clause("CHAT-08-ORDERS", needs="interleave")
    @new_or_not
    def test_in_every_order_an_append_against_a_delete_leaves_the_whole_batch_or_nothing(
        self, store: ChatMemory, pair: Contest, length: int
    ) -> None:
        append_against_delete(store, pair, "id", length)

    @clause("CHAT-09-CRASH", needs="crash")
    @new_or_not
    def test_a_crashed_append_is_whole_or_leaves_no_trace(
        self, store: ChatMemory, clock: Clock, crash: Crash, length: int
    ) -> None:
        earlier, crashed = batch("earlier", length), batch("crashed", 3)
        for id, messages in ("id", earlier), ("other", batch("other")):
            store.append(id, messages)
            clock.advance(SECOND)

        crash(call("append", "id", crashed))

        history, listing = store.messages("id"), store.conversations(AMPLE)
        no_trace = earlier, ["other", "id"] if earlier else ["other"]
        assert (history, listing) in (no_trace, (earlier + crashed, ["id", "other"]))
        assert_goes_on_from(history, store, "id")


def rival_appends(store: ChatMemory, contest: Contest, ids: list[str], length: int) -> None:
    """The actors are spread over `ids`, which already have `length` messages each."""
    earlier = batch("earlier", length)
    for id in ids:
        store.append(id, earlier)
    rivals = [(id, batch(by, 3)) for id, by in zip(cycle(ids), contest.actors)]

    all_succeed(contest(*(call("append", id, list(messages)) for id, messages in rivals)))

    listing = store.conversations(AMPLE)
    for id in ids:
        history = store.messages(id)
        position = {message: n for n, message in enumerate(history)}
        batches = sorted((m for to, m in rivals if to == id), key=lambda m: position.get(m[0], 0))
        assert history == [message for one in (earlier, *batches) for message in one]
        assert listing.count(id) == 1


def append_against_delete(store: ChatMemory, contest: Contest, id: str, length: int) -> None:
    store.append(id, batch("earlier", length))

    all_succeed(contest(call("append", id, batch("rival", 3)), call("delete", id)))

    history = store.messages(id)
    assert history in ([], batch("rival", 3))
    assert store.conversations(AMPLE).count(id) == (1 if history else 0)
    assert_goes_on_from(history, store, id)


def assert_goes_on_from(history: list[Message], store: ChatMemory, id: str) -> None:
    """Rows that no read shows may come back with the next append."""
    store.append(id, batch("next"))
    assert store.messages(id) == history + batch("next")
