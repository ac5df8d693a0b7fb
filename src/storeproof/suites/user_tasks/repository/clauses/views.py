"""Who sees which tasks."""

from dataclasses import replace
from typing import Any

from storeproof import clause
from storeproof.suites.kit.clock import START, TICK
from storeproof.suites.user_tasks.records import STATUSES
from storeproof.suites.user_tasks.repository.clauses.looking import (
    everywhere,
    found,
    ids,
    lookups,
    pages,
)
from storeproof.suites.user_tasks.repository.contract import TaskRepository
from storeproof.suites.user_tasks.repository.query import SORTS, VIEWS, Query
from storeproof.suites.user_tasks.samples import (
    HOUR,
    LONGEST_GUEST,
    TENANT,
    keyed_task,
    manager,
    member,
    new_event,
    new_invitation,
    new_task,
)

ANN = member("ann", "staff", "night")

TIES: dict[str, dict[str, Any]] = {
    "user": {"users": ["ann", "zoe"]},
    "group": {"groups": ["day", "night"]},
    "roster": {"roster": ["ann"]},
    "assignee": {"assignee": "ann"},
    "event": {"assignee": "bob"},
    "stranger": {"users": ["bob", "staff"], "groups": ["day", "ann"], "assignee": "bob"},
    "nobody": {},
}
"""How a task may be tied to Ann. The stranger's has her user name as a group, and the reverse."""


class Views:
    @clause("TASK-REPO-15")
    def test_each_view_holds_exactly_its_tasks(self, store: TaskRepository) -> None:
        everything = sorted(f"{status} {tie}" for status in STATUSES for tie in TIES)
        for id in everything:
            status, tie = id.split()
            store.add(new_task(id, status=status, **TIES[tie]))
            if user := {"event": "ann", "stranger": "bob"}.get(tie):
                store.append_event(TENANT, id, new_event(user=user))
        store.append_event(TENANT, "completed nobody", new_event(user=None))

        for ann in ANN, replace(ANN, manager=True):
            assert found(store, ann, view="available") == ["open group", "open roster", "open user"]
            assert found(store, ann, view="mine") == ["claimed assignee"]
            assert found(store, ann, view="history") == ["cancelled event", "completed event"]
            assert found(store, ann, view="all") == (everything if ann.manager else [])
        assert found(store, member("ann"), view="available") == ["open roster", "open user"]

    @clause("TASK-REPO-15")
    def test_mine_and_history_do_not_depend_on_eligibility(self, store: TaskRepository) -> None:
        for user in "ann", LONGEST_GUEST:
            id, barred = user[:9], {"excluded": ["ann"], "roster": []}
            task = store.add(new_task(id, status="claimed", assignee=user, **barred))
            assert found(store, member(user), view="mine") == [id]

            store.save(replace(task, status="completed"), new_event(user=user))
            assert found(store, member(user), view="history") == [id]

    @clause("TASK-REPO-16")
    def test_a_roster_overrides_users_and_groups_until_it_is_removed(
        self, store: TaskRepository
    ) -> None:
        task = store.add(new_task(users=["ann"], groups=["staff"], roster=["cy", "night"]))
        actors = [member("ann"), member("bob", "staff"), member("cy"), member("dee", "night")]

        def offered() -> list[str]:
            return [actor.user for actor in actors if found(store, actor, view="available")]

        assert offered() == ["cy"]
        task = store.save(replace(task, roster=None))
        assert offered() == ["ann", "bob"]
        task = store.save(replace(task, roster=frozenset()))
        assert offered() == []
        store.add(new_task("empty", users=["ann"], groups=["staff"], roster=[]))
        assert offered() == []

    @clause("TASK-REPO-17")
    def test_exclusion_beats_user_group_and_roster(self, store: TaskRepository) -> None:
        grants: dict[str, Any] = {"users": ["ann", "bob"], "groups": ["staff"]}
        grants["roster"] = grants["users"]
        for field, names in grants.items():
            # Only users are excluded, so a group of an excluded name is not.
            store.add(new_task(field, excluded=["ann", "staff", "cy"], **{field: names}))

        assert found(store, replace(ANN, manager=True), view="available") == []
        assert found(store, member("bob", "staff"), view="available") == sorted(grants)
        assert found(store, member("cy"), view="available") == []

    @clause("TASK-REPO-18")
    def test_total_counts_each_visible_match_once_and_hidden_tasks_take_no_slot(
        self, store: TaskRepository
    ) -> None:
        matching = {"users": ["ann"], "groups": ["staff", "night"], "tags": ["sign", "sign it"]}
        kinds: dict[str, dict[str, Any]] = {
            "a excluded": {"excluded": ["ann"]},
            "b filtered": {"title": "Other", "tags": []},
            "c available": {},
            "d theirs": {"status": "claimed", "assignee": "bob"},
            "e mine": {"status": "claimed", "assignee": "ann"},
            "f history": {"status": "completed"},
        }
        for number in range(3):
            for kind, fields in kinds.items():
                store.add(new_task(f"{number}{kind}", **{**matching, **fields}))
            for id in "one", "two":
                store.append_event(TENANT, f"{number}f history", new_event(id))

        for query in (Query(view=view, text="sign", limit=2) for view in VIEWS[:3]):
            [kind] = [kind for kind in kinds if kind.endswith(query.view)]
            taken = [(ids(page), page.total) for page in pages(store, ANN, query)]
            assert taken == [([f"0{kind}", f"1{kind}"], 3), ([f"2{kind}"], 3)]
        everything = pages(store, manager(), Query(view="all", text="sign", limit=10))
        assert [(len(page.items), page.total) for page in everything] == [(10, 15), (5, 15)]

    @clause("TASK-REPO-26")
    def test_after_a_save_only_the_new_keys_find_the_task(self, store: TaskRepository) -> None:
        old = store.add(keyed_task())
        assert lookups(store, old) == everywhere(old)
        rehashed = new_invitation(token_hash="0" * 64)

        new = store.save(replace(old, origin_key="o", callback_key="c", invitations=(rehashed,)))

        assert lookups(store, new) == everywhere(new)
        assert lookups(store, old) == [new, None, None, None]
        heir = replace(old, id="heir", invitations=(replace(old.invitations[0], task_id="heir"),))
        assert store.add(heir) == heir
        assert lookups(store, heir) == everywhere(heir)
        store.save(replace(new, invitations=()))
        assert store.by_token_hash(rehashed.token_hash) is None

    @clause("TASK-REPO-26")
    def test_after_a_save_searches_reflect_only_the_new_values(self, store: TaskRepository) -> None:
        def values(name: str, step: int) -> dict[str, Any]:
            texts = {"title": f"{step} {name}", "summary": f"{name} sum", "tags": [f"{name} tag"]}
            people = {"users": [name], "groups": [name, "all"], "excluded": [f"not {name}"]}
            times = dict.fromkeys(["created_at", "updated_at", "due_at"], START + step * HOUR)
            return {**texts, **people, **times, "priority": step}

        def seen(name: str, step: int) -> list[list[str]]:
            due = START + step * HOUR
            filters: list[dict[str, Any]] = [
                *({"text": text} for text in (f"{step} {name}", f"{name} sum", f"{name} tag")),
                {"priority_min": step, "priority_max": step},
                {"due_from": due, "due_to": due + TICK},
            ]
            return [
                *(found(store, manager(), view="all", **one) for one in filters),
                *(found(store, a, view="available") for a in (member(name), member("x", name))),
            ]

        store.add(new_task("middle", **values("middle", 2) | {"groups": []}))
        task = store.add(new_task(**values("old", 1)))
        assert seen("old", 1) == [["task"]] * 7

        task = store.save(replace(task, **values("new", 3)))

        assert (seen("old", 1), seen("new", 3)) == ([[]] * 7, [["task"]] * 7)
        assert seen("middle", 2) == [["middle"]] * 6 + [[]], (
            "The save changed another task's values"
        )
        assert found(store, member("not old", "all"), view="available") == ["task"]
        assert found(store, member("not new", "all"), view="available") == []
        for sort in SORTS:
            assert ids(store.search(manager(), Query(view="all", sort=sort))) == ["middle", "task"]
        for assignee, former in ("ann", "bob"), ("bob", "ann"):
            task = store.save(replace(task, status="claimed", assignee=assignee, due_at=None))
            assert found(store, member(assignee), view="mine", undated=True) == ["task"]
            assert found(store, member(former), view="mine") == []
        assert found(store, member("new"), view="available") == []
        assert found(store, manager(), view="all", statuses={"open"}) == ["middle"]
