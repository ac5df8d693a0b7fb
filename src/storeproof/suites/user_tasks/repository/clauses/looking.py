"""How clauses look into a repository."""

from dataclasses import replace
from typing import Any

import pytest

from storeproof.suites.user_tasks.records import Actor, Task
from storeproof.suites.user_tasks.repository.contract import TaskRepository
from storeproof.suites.user_tasks.repository.query import Page, Query
from storeproof.suites.user_tasks.samples import manager

MAX_PAGES = 30


def lookups(store: TaskRepository, task: Task) -> list[Task | None]:
    """What the task's id, keys and hashes each lead to."""
    return [
        store.get(task.tenant, task.id),
        store.by_origin(task.tenant, task.origin_key),
        store.by_callback(task.tenant, task.callback_key),
        *(store.by_token_hash(invitation.token_hash) for invitation in task.invitations),
    ]


def everywhere(task: Task) -> list[Task]:
    """The `lookups` of a task that is stored so."""
    return [task] * (3 + len(task.invitations))


def traces(store: TaskRepository, *tasks: Task) -> list[object]:
    """All that a write of these tasks could leave behind."""
    found: list[object] = [(lookups(store, t), list(store.events(t.tenant, t.id))) for t in tasks]
    for tenant in sorted({task.tenant for task in tasks}):
        found.append(store.search(manager(tenant), Query(view="all")))
    return found


def ids(page: Page) -> list[str]:
    return [task.id for task in page.items]


def found(store: TaskRepository, actor: Actor, **query: Any) -> list[str]:
    """The sorted ids of what a search gives, having checked its total."""
    __tracebackhide__ = True
    asked = Query(limit=200, **query)
    page = store.search(actor, asked)
    if page.total != len(page.items):
        pytest.fail(f"The only page holds {ids(page)}, but its total is {page.total}: {asked}")
    return sorted(ids(page))


def pages(store: TaskRepository, actor: Actor, query: Query) -> list[Page]:
    """Follows the cursors to the end."""
    __tracebackhide__ = True
    taken = [store.search(actor, query)]
    while taken[-1].next_cursor is not None:
        if len(taken) == MAX_PAGES:
            pytest.fail(f"The pages of {query} do not end: {[ids(page) for page in taken]}")
        taken.append(store.search(actor, replace(query, cursor=taken[-1].next_cursor)))
    return taken
