"""Callers with a handle each: on real threads, and in forced orders."""

from dataclasses import replace
from operator import methodcaller as call

from storeproof import clause
from storeproof.hazards import Faulty, Interleave, Race
from storeproof.suites.kit.clauses.base import THREADS, all_succeed, sole_winner
from storeproof.suites.kit.clock import START, TICK
from storeproof.suites.user_tasks.errors import DuplicateKey, RevisionConflict
from storeproof.suites.user_tasks.records import Task
from storeproof.suites.user_tasks.repository.clauses.looking import everywhere, found, lookups
from storeproof.suites.user_tasks.repository.contract import TaskRepository
from storeproof.suites.user_tasks.samples import (
    TENANT,
    keyed_task,
    manager,
    member,
    new_event,
    new_invitation,
)
from storeproof.suites.user_tasks.stepping import Run, in_steps

ROUNDS = [f"round {number}" for number in range(4)]


class Races:
    @clause("TASK-REPO-03")
    def test_simultaneous_adds_of_one_origin_key_all_return_one_task(
        self, store: TaskRepository, race: Race
    ) -> None:
        for number, tenant in enumerate(ROUNDS):
            add_at_once(store, race, tenant, [f"task {n * (number % 2)}" for n in range(THREADS)])

    @clause("TASK-REPO-03")
    def test_two_adds_of_one_origin_key_return_one_task_in_any_order(
        self, store: TaskRepository, interleave: Interleave, faulty: Faulty
    ) -> None:
        add_at_once(store, in_steps(interleave, faulty), TENANT, ["first", "second"])

    @clause("TASK-REPO-04")
    def test_of_simultaneous_writes_of_one_key_or_hash_one_wins(
        self, store: TaskRepository, race: Race
    ) -> None:
        for tenant, write in zip(ROUNDS, ["add", "save"] * 2, strict=True):
            rivals = [keyed_task(f"task {n}", tenant) for n in range(THREADS)]
            if write == "save":
                rivals = [store.add(task) for task in rivals]
            if tenant in ROUNDS[:2]:
                clashing = [replace(task, callback_key="wanted") for task in rivals]
            else:
                hash = new_invitation("wanted", tenant=tenant).token_hash
                clashing = [
                    replace(task, invitations=(replace(task.invitations[0], token_hash=hash),))
                    for task in rivals
                ]

            winner = sole_winner(race(*(call(write, t) for t in clashing)), DuplicateKey).value

            assert lookups(store, winner) == everywhere(winner)
            for loser in (task for task in rivals if task.id != winner.id):
                assert lookups(store, loser) == [loser if write == "save" else None] * 4

    @clause("TASK-REPO-09")
    def test_of_simultaneous_saves_on_one_revision_one_wins_whole(
        self, store: TaskRepository, race: Race
    ) -> None:
        for tenant in ROUNDS:
            save_at_once(store, race, tenant, THREADS)

    @clause("TASK-REPO-09")
    def test_of_two_saves_on_one_revision_one_wins_whole_in_any_order(
        self, store: TaskRepository, interleave: Interleave, faulty: Faulty
    ) -> None:
        save_at_once(store, in_steps(interleave, faulty), TENANT, 2)

    @clause("TASK-REPO-09")
    def test_a_reader_sees_all_of_a_save_or_none_of_it(
        self, store: TaskRepository, interleave: Interleave, faulty: Faulty
    ) -> None:
        task = store.add(keyed_task(users=["ann"], tags=["old"]))
        run = in_steps(interleave, faulty)

        saved, read = all_succeed(run(call("save", edit(task, "bob")), call("get", TENANT, "task")))

        assert read in (task, saved)

    @clause("TASK-REPO-13")
    def test_appends_that_race_each_other_and_a_save_are_all_kept_in_order(
        self, store: TaskRepository, race: Race
    ) -> None:
        for tenant in ROUNDS:
            task = store.add(keyed_task(tenant=tenant))
            events = [
                new_event(f"{n % 3}-{n}", at=START + n // 3 * TICK) for n in range(THREADS - 1)
            ]
            # The last event comes twice, and must be kept once.
            appends = [call("append_event", tenant, task.id, e) for e in [*events[1:], events[-1]]]

            *_, saved = all_succeed(race(*appends[::-1], call("save", task, events[0])))

            assert list(store.events(tenant, task.id)) == events
            assert store.get(tenant, task.id) == saved == replace(task, revision=2)

    @clause("TASK-REPO-13")
    def test_an_append_and_a_save_are_both_kept_in_any_order(
        self, store: TaskRepository, interleave: Interleave, faulty: Faulty
    ) -> None:
        task, events = store.add(keyed_task()), [new_event("a"), new_event("b")]
        append = call("append_event", TENANT, task.id, events[1])

        all_succeed(
            in_steps(interleave, faulty)(append, call("save", edit(task, "bob"), events[0]))
        )

        assert list(store.events(TENANT, task.id)) == events
        assert store.get(TENANT, task.id) == replace(edit(task, "bob"), revision=2)


def edit(task: Task, by: str) -> Task:
    """Changes something in each place where a store may keep a part of the task."""
    invitations = (new_invitation(task.id, by, task.tenant),)
    return replace(task, title=by, users=frozenset({by}), tags=(by,), invitations=invitations)


def add_at_once(store: TaskRepository, run: Run, tenant: str, ids: list[str]) -> None:
    rivals = [keyed_task(id, tenant, origin_key="shared", revision=1) for id in ids]

    returned = all_succeed(run(*(call("add", task) for task in rivals)))

    winner = returned[0]
    assert winner in rivals
    assert returned == [winner] * len(rivals)
    assert found(store, manager(tenant), view="all") == [winner.id]
    for task in rivals:
        alone = [None, winner, None, None]
        assert lookups(store, task) == (everywhere(winner) if task == winner else alone)


def save_at_once(store: TaskRepository, run: Run, tenant: str, count: int) -> None:
    task = store.add(keyed_task(tenant=tenant))
    edits = [edit(task, f"user {number}") for number in range(count)]

    attempts = run(*(call("save", one, new_event(one.title)) for one in edits))

    winner = sole_winner(attempts, RevisionConflict).value
    assert lookups(store, winner) == everywhere(winner)
    assert list(store.events(tenant, task.id)) == [new_event(winner.title)]
    for one, attempt in zip(edits, attempts, strict=True):
        assert (replace(one, revision=2) == winner) == attempt.ok
        assert store.by_token_hash(one.invitations[0].token_hash) == attempt.value
        offered = found(store, member(one.title, tenant=tenant), view="available")
        assert offered == [task.id] * attempt.ok
