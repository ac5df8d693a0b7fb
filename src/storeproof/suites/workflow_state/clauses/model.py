"""Random histories, against a model that shares no code with any store."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import partial
from itertools import chain

from storeproof import clause
from storeproof.suites.kit.clauses.histories import Walks, outcome
from storeproof.suites.kit.errors import Conflict
from storeproof.suites.workflow_state.contract import Checkpoint, CheckpointStore

KEYS = ["a", "A"]


@dataclass(frozen=True)
class Step:
    call: str
    key: str
    state: bytes = b""
    label: str = ""
    recovery: str | None = None
    age: int = 0
    """Which handle to use: 0 is the key's newest."""


WALKS = Walks(
    Step,
    {
        "call": [*["create", "save", "save"] * 3, "delete", "delete", "purge"],
        "key": [*KEYS, "a"],
        "state": [b"", b"1", b"2"],
        "label": ["", "x", "y"],
        "recovery": [None, "", "stuck"],
        "age": [0, 0, 0, 0, 1, 2, 3],
    },
    histories=3,
)
OPENING = [Step(call, "a") for call in ("create", "delete", "create", "purge", "create")]
"""Leaves no history with fewer than three generations."""


class Model:
    @clause("STATE-10")
    def test_histories_over_several_generations_match_the_model(
        self, store: CheckpointStore
    ) -> None:
        WALKS.play(partial(play, store))


def play(store: CheckpointStore, steps: Iterator[Step]) -> None:
    stored: dict[str, Checkpoint] = {}
    handles: dict[str, list[Checkpoint]] = {key: [] for key in KEYS}
    for key in KEYS:
        store.purge(key)
    for step in chain(OPENING, steps):
        key, issued = step.key, handles[step.key]
        labels = {step.label: "value"} if step.label else {}
        handle = issued[step.age % len(issued)] if issued else None
        current = handle is not None and handle is stored.get(key)
        expected: object = Conflict

        if step.call == "purge":
            got = expected = None
            store.purge(key)
            stored.pop(key, None)
        elif step.call == "create" or handle is None:
            got = outcome(partial(store.create, key, step.state, labels, step.recovery), Conflict)
            if key not in stored:
                assert isinstance(got, Checkpoint)
                assert got.generation not in [old.generation for old in issued]
                created = Checkpoint(key, step.state, labels, step.recovery, 1, got.generation)
                expected = stored[key] = created
                issued.insert(0, created)
        elif step.call == "save":
            edited = replace(handle, state=step.state, labels=labels, recovery=step.recovery)
            got = outcome(partial(store.save, edited), Conflict)
            if current:
                expected = stored[key] = replace(edited, revision=handle.revision + 1)
                issued.insert(0, stored[key])
        else:
            got = outcome(partial(store.delete, handle), Conflict)
            if current:
                expected = None
                del stored[key]

        assert got == expected
        assert [store.load(name) for name in KEYS] == [stored.get(name) for name in KEYS]
