"""Rival callers, each with a handle of its own."""

from itertools import cycle

import pytest

from storeproof import clause
from storeproof.hazards import Crash
from storeproof.suites.audit.clauses.builds import Builder, chain, fill
from storeproof.suites.audit.contract import AuditStore
from storeproof.suites.kit.clauses.base import all_succeed, sole_winner
from storeproof.suites.kit.clauses.races import Contest
from storeproof.suites.kit.errors import Conflict


class Races:
    @clause("AUDIT-08")
    def test_rival_appends_to_one_or_two_streams_all_succeed_and_form_unbroken_chains(
        self, store: AuditStore, crowd: Contest
    ) -> None:
        for name, count, length in zip(crowd.ids, cycle([1, 1, 2, 2]), cycle([0, 1])):
            rival_appends(store, crowd, [f"{name}, stream {n}" for n in range(count)], length)

    @clause("AUDIT-08")
    def test_one_of_many_appends_with_a_shared_id_wins(
        self, store: AuditStore, crowd: Contest
    ) -> None:
        for stream, length in zip(crowd.ids[::2], cycle([0, 1])):
            shared_id(store, crowd, stream, length)


class Steps:
    @clause("AUDIT-08-ORDERS", needs="interleave")
    @pytest.mark.parametrize("length", [0, 1], ids=["new", "existing"])
    def test_in_every_order_two_appends_succeed_and_form_an_unbroken_chain(
        self, store: AuditStore, pair: Contest, length: int
    ) -> None:
        rival_appends(store, pair, ["stream"], length)

    @clause("AUDIT-05-CRASH", needs="crash")
    def test_a_crashed_append_is_whole_or_leaves_no_trace_and_no_gap(
        self, store: AuditStore, crash: Crash
    ) -> None:
        crashed = Builder("stream", "crashed", {"a": "b"})

        crash(crashed.append_to)

        stored = store.read("stream")
        assert stored in ([], chain(crashed))
        assert store.head("stream") == (stored[-1] if stored else None)
        # An append that left no trace has not used up its id.
        builders = [crashed, Builder("stream", "next")]
        for builder in builders[len(stored) :]:
            builder.append_to(store)
        assert store.read("stream") == chain(*builders)


def rival_appends(store: AuditStore, contest: Contest, streams: list[str], length: int) -> None:
    """The actors are spread over `streams`, which already have `length` events each."""
    earlier = {name: [Builder(name, f"earlier {n}") for n in range(length)] for name in streams}
    for builders in earlier.values():
        for builder in builders:
            builder.append_to(store)
    rivals = list(map(Builder, cycle(streams), contest.actors))

    appended = all_succeed(contest(*(rival.append_to for rival in rivals)))

    in_order = sorted(zip(rivals, appended, strict=True), key=lambda pair: pair[1].seq)
    for stream, builders in earlier.items():
        builders += [rival for rival, _ in in_order if rival.stream == stream]
        expected = chain(*builders)
        assert [event for rival, event in in_order if rival.stream == stream] == expected[length:]
        assert (store.read(stream), store.head(stream)) == (expected, expected[-1])
        assert [one.heads for one in builders] == [[head] for head in [None, *expected[:-1]]]


def shared_id(store: AuditStore, contest: Contest, stream: str, length: int) -> None:
    before = fill(store, stream, length)
    builders = [Builder(stream, "shared", {"by": by}) for by in contest.actors]

    attempts = contest(*(builder.append_to for builder in builders))

    won = sole_winner(attempts, Conflict)
    assert won.value == builders[attempts.index(won)].after(before[-1] if before else None)
    assert store.read(stream) == [*before, won.value]
    assert [len(builder.heads) for builder in builders] == [1] * len(builders)
