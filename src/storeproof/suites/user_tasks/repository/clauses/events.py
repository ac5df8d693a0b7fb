"""A task's audit trail."""

from dataclasses import replace

from storeproof import clause
from storeproof.suites.kit.clock import START, TICK
from storeproof.suites.user_tasks.repository.clauses.looking import everywhere, found, lookups
from storeproof.suites.user_tasks.repository.contract import TaskRepository
from storeproof.suites.user_tasks.samples import (
    NAMES,
    TENANT,
    keyed_task,
    member,
    new_event,
    new_task,
)


class Events:
    @clause("TASK-REPO-11")
    def test_appending_leaves_the_task_as_it_is_and_a_later_save_keeps_the_events(
        self, store: TaskRepository
    ) -> None:
        task = store.add(keyed_task())
        events = [new_event(id) for id in "abc"]
        for event in events[:2]:
            store.append_event(TENANT, task.id, event)

        assert lookups(store, task) == everywhere(task)
        saved = store.save(replace(task, title="Changed"), events[2])
        assert saved == replace(task, title="Changed", revision=2)
        store.save(saved)
        assert list(store.events(TENANT, task.id)) == events

    @clause("TASK-REPO-12")
    def test_appending_to_an_unknown_task_does_nothing(self, store: TaskRepository) -> None:
        store.append_event(TENANT, "task", new_event())

        assert (store.get(TENANT, "task"), list(store.events(TENANT, "task"))) == (None, [])
        store.add(new_task())
        assert list(store.events(TENANT, "task")) == []

    @clause("TASK-REPO-12")
    def test_a_task_keeps_the_first_event_of_each_id(self, store: TaskRepository) -> None:
        events = [new_event("appended"), new_event("saved")]
        task, other = store.save(store.add(new_task()), events[1]), store.add(new_task("other"))
        store.append_event(TENANT, task.id, events[0])
        repeats = [replace(event, kind="again", user="bob", at=START + TICK) for event in events]

        for repeat in repeats:
            store.append_event(TENANT, task.id, repeat)
            store.append_event(TENANT, other.id, repeat)
            assert store.get(TENANT, task.id) == task
            task = store.save(task, repeat)

        assert (task.revision, store.get(TENANT, task.id)) == (4, task)
        assert list(store.events(TENANT, task.id)) == events
        assert list(store.events(TENANT, other.id)) == repeats

    @clause("TASK-REPO-12-FAR")
    def test_the_oldest_of_many_events_is_still_listed_unique_and_part_of_a_history(
        self, store: TaskRepository, far: int
    ) -> None:
        task = store.add(new_task(status="completed"))
        events = [new_event("oldest", user="bob")]
        events += [new_event(f"id {n}", at=START + (n + 1) * TICK) for n in range(far)]
        for event in events:
            store.append_event(TENANT, task.id, event)

        repeat = new_event("oldest", at=START + far * TICK)
        store.append_event(TENANT, task.id, repeat)
        store.save(task, repeat)

        assert list(store.events(TENANT, task.id)) == events
        assert found(store, member("bob"), view="history") == [task.id]

    @clause("TASK-REPO-13")
    def test_events_are_ordered_by_time_and_then_by_id(self, store: TaskRepository) -> None:
        task = store.add(new_task())
        last, first = new_event("!", at=START + TICK), new_event("z", at=START - TICK)
        for event in last, *map(new_event, NAMES), first:
            store.append_event(TENANT, task.id, event)

        assert list(store.events(TENANT, task.id)) == [first, *map(new_event, sorted(NAMES)), last]
