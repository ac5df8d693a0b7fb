"""Rival callers, each with a handle of its own."""

from dataclasses import replace
from itertools import cycle
from operator import methodcaller as call

import pytest

from storeproof import clause
from storeproof.hazards import Crash
from storeproof.suites.kit.clauses.base import sole_winner
from storeproof.suites.kit.clauses.races import Contest
from storeproof.suites.kit.errors import Conflict
from storeproof.suites.workflow_state.contract import Checkpoint, CheckpointStore

MIXES = [("save", "save"), ("save", "delete")]


class Races:
    @clause("STATE-08")
    def test_one_of_many_creates_wins_and_is_stored(
        self, store: CheckpointStore, crowd: Contest
    ) -> None:
        rival_creates(store, crowd)

    @clause("STATE-08")
    def test_one_of_many_writes_to_a_revision_wins_and_is_stored(
        self, store: CheckpointStore, crowd: Contest
    ) -> None:
        for key, mix in zip(crowd.ids, cycle(MIXES)):
            rival_writes(store, crowd, key, mix)

    @clause("STATE-09")
    def test_a_current_handle_always_beats_an_earlier_generation(
        self, store: CheckpointStore, crowd: Contest
    ) -> None:
        for key, write in zip(crowd.ids, cycle(["save", "delete"])):
            old = store.create(key, b"old", {})
            store.delete(old)
            new = replace(store.create(key, b"new", {}), state=b"newer")

            attempts = crowd(call("save", old), call("delete", old), call(write, new))

            assert sole_winner(attempts, Conflict) is attempts[-1]
            assert store.load(key) == (replace(new, revision=2) if write == "save" else None)


class Steps:
    @clause("STATE-08-ORDERS", needs="interleave")
    def test_in_every_order_one_of_two_creates_wins_and_is_stored(
        self, store: CheckpointStore, pair: Contest
    ) -> None:
        rival_creates(store, pair)

    @clause("STATE-08-ORDERS", needs="interleave")
    @pytest.mark.parametrize("mix", MIXES, ids="-".join)
    def test_in_every_order_one_of_two_writes_to_a_revision_wins_and_is_stored(
        self, store: CheckpointStore, pair: Contest, mix: tuple[str, str]
    ) -> None:
        rival_writes(store, pair, "key", mix)

    @clause("STATE-03-CRASH", needs="crash")
    def test_a_crashed_save_is_whole_or_leaves_no_trace(
        self, store: CheckpointStore, crash: Crash
    ) -> None:
        before = store.create("key", b"before", {"a": "1"})
        edited = replace(before, state=b"after", labels={"b": "2"}, recovery="stuck")

        crash(call("save", edited))

        assert store.load("key") in (before, replace(edited, revision=2))


def rival_creates(store: CheckpointStore, contest: Contest) -> None:
    for key in contest.ids:
        attempts = contest(*(call("create", key, by.encode(), {by: ""}) for by in contest.actors))

        won = sole_winner(attempts, Conflict)
        by = contest.actors[attempts.index(won)]
        expected = Checkpoint(key, by.encode(), {by: ""}, None, 1, won.value.generation)
        assert won.value == store.load(key) == expected


def rival_writes(store: CheckpointStore, contest: Contest, key: str, mix: tuple[str, str]) -> None:
    handle = store.create(key, b"first", {})
    edits = [replace(handle, state=by.encode(), labels={by: ""}) for by in contest.actors]

    attempts = contest(*map(call, cycle(mix), edits))

    won = sole_winner(attempts, Conflict)
    n = attempts.index(won)
    expected = replace(edits[n], revision=2) if mix[n % 2] == "save" else None
    assert won.value == store.load(key) == expected
