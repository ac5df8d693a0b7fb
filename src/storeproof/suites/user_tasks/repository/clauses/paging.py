"""Sorting, and walking the order a page at a time."""

import base64
from collections.abc import Callable, Iterable
from dataclasses import replace
from operator import attrgetter
from typing import Any

from storeproof import clause
from storeproof.suites.kit.clock import START, TICK
from storeproof.suites.user_tasks.records import Task
from storeproof.suites.user_tasks.repository.clauses.looking import ids, pages
from storeproof.suites.user_tasks.repository.contract import TaskRepository
from storeproof.suites.user_tasks.repository.query import SORTS, Query
from storeproof.suites.user_tasks.samples import HOUR, LONGEST, member, new_task

ANN = member("ann")
QUERIES = [Query(view="available", sort=s, descending=d) for s in SORTS for d in (False, True)]

TIMES = [START - HOUR, START, START + TICK, START + 500 * 365 * 24 * HOUR]
TASKS = [
    new_task(
        id,
        users=["ann"],
        title=title,
        priority=priority,
        created_at=TIMES[created],
        updated_at=TIMES[updated],
        due_at=None if due is None else TIMES[due],
    )
    for id, title, priority, created, updated, due in [
        ("b", "a", 10, 1, 2, None),
        ("🔑", "é", 9, 2, 1, 1),
        ("a ", "a", 100, 1, 3, 1),
        ("9", LONGEST[1:] + "🔒", 0, 3, 0, None),
        ("B", "a", 9, 0, 2, 2),
        ("\uff5e", "a ", 9, 2, 1, 1),
        ("é", "B", 0, 1, 0, None),
        ("10", "\uff5e", 10, 3, 1, 3),
        ("a", 'f|:,"', 100, 1, 3, 0),
        ('c|:,"', LONGEST, 0, 0, 2, None),
        (LONGEST, 'f|:,"', 10, 2, 0, 3),
    ]
]
"""Each sort has ties, and an order of its own. Insertion order is none of them."""

UNREADABLE = ["", " ", "not a cursor", "%%%", "é🔑", "null", "[]", "{}", "x" * 5001]
UNREADABLE += [
    base64.urlsafe_b64encode(content).decode()
    for content in (b"\xff\xfe\0", b"null", b"[]", b"{}", b'"x"', b"[1,2,3,4]", b'{"id":1}')
]


def in_order(tasks: Iterable[Task], query: Query) -> list[str]:
    """By two stable sorts, and with no code that a store has."""
    field = query.sort if query.sort in ("priority", "title") else f"{query.sort}_at"
    by_id = sorted(tasks, key=attrgetter("id"))
    valued = [task for task in by_id if getattr(task, field) is not None]
    valued.sort(key=attrgetter(field), reverse=query.descending)
    return [task.id for task in valued + [task for task in by_id if task not in valued]]


def fill(store: TaskRepository, tasks: Iterable[Task]) -> dict[str, Task]:
    return {task.id: store.add(task) for task in tasks}


class Paging:
    @clause("TASK-REPO-21")
    def test_every_sort_goes_both_ways_with_ties_by_ascending_id_and_undated_last(
        self, store: TaskRepository
    ) -> None:
        fill(store, TASKS)

        for query in QUERIES:
            assert ids(store.search(ANN, query)) == in_order(TASKS, query), query

    @clause("TASK-REPO-22")
    def test_pages_of_one_two_and_three_rebuild_the_order(self, store: TaskRepository) -> None:
        fill(store, TASKS)

        for query in (replace(query, limit=limit) for query in QUERIES for limit in (1, 2, 3)):
            walked = [id for page in pages(store, ANN, query) for id in ids(page)]
            assert walked == in_order(TASKS, query), query

    @clause("TASK-REPO-22")
    def test_filters_hold_on_every_page_of_every_sort(self, store: TaskRepository) -> None:
        fill(store, TASKS)
        passing = [task for task in TASKS if task.priority >= 9 and task.due_at]

        for query in (replace(one, priority_min=9, undated=False, limit=3) for one in QUERIES):
            walked = pages(store, ANN, query)
            assert [id for page in walked for id in ids(page)] == in_order(passing, query), query
            assert {page.total for page in walked} == {len(passing)}, query

    @clause("TASK-REPO-23")
    def test_pages_are_full_up_to_the_limit_and_only_the_last_has_no_cursor(
        self, store: TaskRepository
    ) -> None:
        def sizes(limit: int, priority_max: int | None = None) -> list[int]:
            query = Query(view="available", limit=limit, priority_max=priority_max)
            return [len(page.items) for page in pages(store, ANN, query)]

        assert sizes(1) == [0]
        fill(store, (new_task(f"{n:03}", users=["ann"], priority=int(n > 3)) for n in range(201)))
        store.add(new_task("hidden, and last"))

        assert (sizes(200), sizes(67)) == ([200, 1], [67, 67, 67])
        got = [sizes(limit, priority_max=0) for limit in (1, 2, 3, 4, 5)]
        assert got == [[1, 1, 1, 1], [2, 2], [3, 1], [4], [4]]

    @clause("TASK-REPO-24")
    def test_changes_between_pages_never_skip_or_repeat_the_other_tasks(
        self, store: TaskRepository, open_store: Callable[[], TaskRepository]
    ) -> None:
        second = open_store()
        for number, query in enumerate(replace(query, limit=2) for query in QUERIES):
            ann = member("ann", tenant=f"tenant {number}")
            stored = fill(store, (replace(task, tenant=ann.tenant) for task in TASKS[:7]))
            page = store.search(ann, query)
            walked = ids(page)

            for change in add_twins, hide_last, move_and_hide_last:
                assert page.next_cursor is not None, query
                change(store, [stored[id] for id in ids(page) if id in stored])
                page = second.search(ann, replace(query, cursor=page.next_cursor))
                walked += ids(page)

            assert walked == in_order(TASKS[:7], query), query

    @clause("TASK-REPO-24")
    def test_a_cursor_beyond_all_that_the_store_holds_gives_an_empty_last_page(
        self, store: TaskRepository
    ) -> None:
        # Both tie on every sort, so the cursor after "a" is beyond whatever is left.
        _, last = fill(store, (new_task(id, users=["ann"]) for id in "ab")).values()
        queries = [replace(query, limit=1) for query in QUERIES]
        cursors = [store.search(ANN, query).next_cursor for query in queries]
        hide_last(store, [last])

        for query, cursor in zip(queries, cursors, strict=True):
            page = store.search(ANN, replace(query, cursor=cursor))
            assert (ids(page), page.total, page.next_cursor) == ([], 1, None), query

    @clause("TASK-REPO-25")
    def test_a_cursor_that_is_unreadable_or_of_another_order_gives_the_first_page(
        self, store: TaskRepository
    ) -> None:
        fill(store, TASKS)
        queries = [replace(query, limit=3) for query in QUERIES]
        cursors = {query: store.search(ANN, query).next_cursor for query in queries}
        assert None not in cursors.values()

        for query in queries:
            foreign = [cursor for other, cursor in cursors.items() if other != query]
            for cursor in [*foreign, *(UNREADABLE if query in queries[::5] else [])]:
                page = store.search(ANN, replace(query, cursor=cursor))

                assert (ids(page), page.total) == (in_order(TASKS, query)[:3], len(TASKS)), cursor
                assert page.next_cursor is not None


def add_twins(store: TaskRepository, page: list[Task]) -> None:
    """Each ties with a task of the page and has a lower id, so it sorts ahead of the cursor."""
    for task in page:
        id = f"!{task.id}"
        store.add(replace(task, id=id, origin_key=id, callback_key=id))


def hide_last(store: TaskRepository, page: list[Task]) -> None:
    for task in page[-1:]:
        store.save(replace(task, status="claimed", assignee="bob"))


def move_and_hide_last(store: TaskRepository, page: list[Task]) -> None:
    """A cursor that holds only an id would follow the task to its new place."""
    times = dict.fromkeys(["created_at", "updated_at", "due_at"], START - 2 * HOUR)
    values: dict[str, Any] = {"title": "!", "priority": 50, **times}
    hide_last(store, [replace(task, **values) for task in page])
