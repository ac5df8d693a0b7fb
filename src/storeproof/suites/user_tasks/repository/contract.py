"""What a task repository promises."""

from collections.abc import Callable, Sequence
from dataclasses import replace
from typing import Protocol

from storeproof.suites.user_tasks.errors import RevisionConflict
from storeproof.suites.user_tasks.records import Actor, Event, Task
from storeproof.suites.user_tasks.repository.query import Page, Query


class TaskRepository(Protocol):
    """Each call is atomic, and a refused one writes nothing. No call reads a clock.

    Every field comes back as it was given, with tags, actions and invitations in their order.
    A lookup takes any text that UTF-8 can encode, and gives None if nothing matches it exactly.
    Refusals are raised `from None`, with no driver's error behind them.
    """

    def add(self, task: Task) -> Task:
        """Stores the task at revision 1, whatever its own, and returns it so.

        If the tenant has a task with this `origin_key`, returns that one as it is now and writes
        nothing, whatever else clashes. Otherwise DuplicateKey if the id or `callback_key` is taken
        in the tenant, or a token hash is taken in any tenant or is twice in this task.
        """

    def get(self, tenant: str, id: str) -> Task | None: ...

    def by_origin(self, tenant: str, key: str) -> Task | None: ...

    def by_callback(self, tenant: str, key: str) -> Task | None: ...

    def by_token_hash(self, hash: str) -> Task | None:
        """The task, of any tenant, that has an invitation with this hash, in any state."""

    def save(self, task: Task, event: Event | None = None) -> Task:
        """Replaces the task and adds the event, together. Returns it at `task.revision + 1`.

        Any field but `tenant` and `id` may change, and keys or hashes that it gives up are free.
        RevisionConflict(task.id, task.revision) if the task is missing or at another revision;
        otherwise DuplicateKey if either key or a token hash clashes. An event whose id the task
        already has is left out, and the task is saved all the same.
        """

    def append_event(self, tenant: str, id: str, event: Event) -> None:
        """Leaves the task as it is. Does nothing if it is unknown, or has an event with this id."""

    def events(self, tenant: str, id: str) -> Sequence[Event]:
        """Ordered by `(at, id)`, ids by code point. Empty for an unknown task."""

    def search(self, actor: Actor, query: Query) -> Page:
        """Takes the view, filters it, counts, sorts and then cuts a page: see `Query`."""


def try_update(
    repo: TaskRepository,
    tenant: str,
    id: str,
    revision: int,
    change: Callable[[Task], Task | None],
) -> Task | None:
    """Saves what `change` makes of the task.

    None if the task is missing or not at `revision`, if `change` declines by returning None, or if
    another save gets in first.
    """
    task = repo.get(tenant, id)
    if task is None or task.revision != revision or (changed := change(task)) is None:
        return None
    if (changed.tenant, changed.id) != (tenant, id):
        raise ValueError("change must keep the task's tenant and id")
    try:
        return repo.save(replace(changed, revision=revision))
    except RevisionConflict:
        return None
