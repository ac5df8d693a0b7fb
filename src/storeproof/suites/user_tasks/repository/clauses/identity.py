"""Which names are the same, and which tenant they belong to."""

from dataclasses import replace
from functools import partial

from storeproof import clause
from storeproof.suites.kit.clauses.base import refused
from storeproof.suites.user_tasks.errors import RevisionConflict
from storeproof.suites.user_tasks.repository.clauses.looking import (
    everywhere,
    found,
    lookups,
    traces,
)
from storeproof.suites.user_tasks.repository.contract import TaskRepository
from storeproof.suites.user_tasks.repository.query import VIEWS
from storeproof.suites.user_tasks.samples import (
    NAMES,
    SPLITS,
    TENANT,
    WORDS,
    keyed_task,
    manager,
    member,
    new_event,
    new_task,
)


class Identity:
    @clause("TASK-REPO-05")
    def test_tenants_may_reuse_ids_and_keys(self, store: TaskRepository) -> None:
        pairs = [(tenant, "task") for tenant in ("acme", "ACME", "acme ", "acmé")] + SPLITS
        tasks = [new_task(id, tenant=tenant, title=f"{tenant}/{id}") for tenant, id in pairs]
        assert [store.add(task) for task in tasks] == [replace(t, revision=1) for t in tasks]

        for task in tasks:
            store.save(replace(task, revision=1), new_event("saved", kind=task.title))
            store.append_event(task.tenant, task.id, new_event("added", kind=task.title))

        for task in tasks:
            assert lookups(store, task) == everywhere(replace(task, revision=2))
            assert [event.kind for event in store.events(task.tenant, task.id)] == [task.title] * 2
            ours = sorted(id for tenant, id in pairs if tenant == task.tenant)
            assert found(store, manager(task.tenant), view="all") == ours

    @clause("TASK-REPO-05")
    def test_another_tenant_can_neither_read_nor_write_a_task(self, store: TaskRepository) -> None:
        task = store.save(store.add(keyed_task(users=["ann"])), new_event())
        store.add(keyed_task("claimed", status="claimed", assignee="ann"))
        store.save(store.add(keyed_task("closed", status="completed")), new_event())
        foreign, before = keyed_task(tenant="other", revision=2), traces(store, task)

        assert lookups(store, foreign) == [None] * 4
        assert list(store.events("other", task.id)) == []
        with refused(RevisionConflict, partial(traces, store, foreign)):
            store.save(foreign, new_event("saved"))
        store.append_event("other", task.id, new_event("added"))
        for view in VIEWS:
            assert found(store, replace(manager("other"), user="ann"), view=view) == []
        assert traces(store, task) == before

    @clause("TASK-REPO-05")
    def test_people_tags_and_events_stay_with_their_tenant(self, store: TaskRepository) -> None:
        store.add(new_task("open", users=["ann"], groups=["staff"], tags=["ours"]))
        store.add(new_task("roster", roster=["ann"]))
        store.save(store.add(new_task("closed", status="completed")), new_event(user="ann"))
        for twin in [
            new_task("open", tenant="other", users=["bob"], excluded=["ann"]),
            new_task("roster", tenant="other", roster=["bob"]),
            new_task("closed", tenant="other", status="completed"),
        ]:
            store.save(store.add(twin))

        assert found(store, member("ann"), view="available") == ["open", "roster"]
        assert found(store, member("bob"), view="available") == []
        assert found(store, member("cy", "staff", tenant="other"), view="available") == []
        assert found(store, member("ann"), view="history") == ["closed"]
        assert found(store, member("ann", tenant="other"), view="history") == []
        assert found(store, manager(), view="all", text="ours") == ["open"]
        assert found(store, manager("other"), view="all", text="ours") == []

    @clause("TASK-REPO-06")
    def test_a_name_may_be_a_word_that_a_store_uses_itself(self, store: TaskRepository) -> None:
        tasks = [new_task(word) for word in WORDS] + [new_task(tenant=word) for word in WORDS[:10]]
        tasks = [store.save(store.add(task), new_event(task.id)) for task in tasks]

        for task in tasks:
            assert lookups(store, task) == everywhere(task)
            assert list(store.events(task.tenant, task.id)) == [new_event(task.id)]
        assert found(store, manager(), view="all") == sorted(WORDS)

    @clause("TASK-REPO-06")
    def test_ids_keys_and_names_that_look_alike_are_distinct(self, store: TaskRepository) -> None:
        tasks = [store.add(new_task(name, users=[name], groups=[name])) for name in NAMES]
        assert [task.id for task in tasks] == NAMES

        for task in tasks:
            assert lookups(store, task) == everywhere(task)
            assert found(store, member(task.id), view="available") == [task.id]
            assert found(store, member("nobody", task.id), view="available") == [task.id]

    @clause("TASK-REPO-06")
    def test_people_and_event_ids_that_look_alike_are_distinct(self, store: TaskRepository) -> None:
        store.add(new_task("roster", roster=["ané"]))
        store.add(new_task("excluded", groups=["staff"], excluded=["ané"]))
        store.add(new_task("claimed", status="claimed", assignee="ané"))
        store.add(new_task("closed", status="completed"))
        alike = ["ané", "ANÉ", "Ané", "ane", "ané ", "ane\u0301"]
        for id in alike:
            store.append_event(TENANT, "closed", new_event(id, user="ané"))

        assert {event.id for event in store.events(TENANT, "closed")} == set(alike)
        for name in alike:
            views = [found(store, member(name, "staff"), view=view) for view in VIEWS[:3]]
            theirs = [["roster"], ["claimed"], ["closed"]]
            assert views == (theirs if name == "ané" else [["excluded"], [], []]), repr(name)
