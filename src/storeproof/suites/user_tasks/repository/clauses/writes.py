"""Adding and saving, one caller at a time."""

from collections.abc import Callable
from dataclasses import replace
from datetime import UTC, datetime
from functools import partial

import pytest

from storeproof import clause
from storeproof.suites.kit.clauses.base import refused
from storeproof.suites.kit.clock import START, TICK
from storeproof.suites.user_tasks.errors import DuplicateKey, RevisionConflict
from storeproof.suites.user_tasks.records import Task
from storeproof.suites.user_tasks.repository.clauses.looking import (
    everywhere,
    found,
    lookups,
    traces,
)
from storeproof.suites.user_tasks.repository.contract import TaskRepository, try_update
from storeproof.suites.user_tasks.repository.query import Query
from storeproof.suites.user_tasks.samples import (
    LONGEST,
    LONGEST_GUEST,
    NAMES,
    TENANT,
    keyed_task,
    manager,
    member,
    new_event,
    new_invitation,
    new_task,
)

LONG_AGO = datetime(1969, 12, 31, 23, 59, 59, 999_999, tzinfo=UTC)
FAR_OFF = datetime(2999, 1, 2, 3, 4, 5, 1, tzinfo=UTC)


def variants(id: str) -> list[Task]:
    """One task with every field filled, with none, and with some that are empty or zero."""
    invitation = partial(new_invitation, id, tenant=LONGEST)
    full = new_task(
        id,
        tenant=LONGEST,
        origin_key=id[::-1],
        callback_key=id[::-1],
        title=LONGEST,
        summary=" é e\u0301 日本 '\"\\%s\u2028 " + "é" * 33_000 + " ",
        tags=(*NAMES, "a"),
        priority=100,
        due_at=FAR_OFF,
        created_at=LONG_AGO,
        updated_at=START + TICK,
        status="completed",
        assignee=LONGEST_GUEST,
        users=NAMES,
        groups=NAMES[1:],
        excluded=NAMES[2:],
        roster=NAMES[3:],
        actions=NAMES[::-1],
        outcome=LONGEST,
        invitations=[
            invitation("z", state="revoked", actions=(), expires_at=LONG_AGO),
            invitation(LONGEST, state="redeemed", recipient=LONGEST, actions=NAMES),
            invitation("a", expires_at=FAR_OFF),
        ],
        receipts=dict(zip(NAMES, NAMES[::-1], strict=True)),
    )
    bare = new_task(id, tenant=LONGEST)
    return [full, bare, replace(bare, roster=frozenset(), priority=0, summary=" ", title="null")]


def retitled(task: Task) -> Task:
    return replace(task, title="Changed")


class Writes:
    @clause("TASK-REPO-01")
    def test_every_field_survives_add_and_save(
        self, store: TaskRepository, open_store: Callable[[], TaskRepository]
    ) -> None:
        reader = open_store()
        for first in range(3):
            id = LONGEST[1:] + str(first)
            added, saved = variants(id)[first], variants(id)[(first + 1) % 3]

            assert store.add(replace(added, revision=7 * first)) == replace(added, revision=1)
            assert lookups(reader, added) == everywhere(replace(added, revision=1))
            assert store.save(replace(saved, revision=1)) == replace(saved, revision=2)
            assert lookups(reader, saved) == everywhere(replace(saved, revision=2))
            listed = reader.search(manager(LONGEST), Query(view="all")).items
            assert replace(saved, revision=2) in listed

    @clause("TASK-REPO-01")
    def test_every_field_of_an_event_survives(self, store: TaskRepository) -> None:
        events = [
            new_event(LONGEST, kind=LONGEST, user=LONGEST_GUEST, at=LONG_AGO),
            new_event(" ", kind="null", user=None, at=FAR_OFF),
        ]
        saved, appended = store.add(new_task("saved")), store.add(new_task("appended"))
        for event in events:
            saved = store.save(saved, event)
            store.append_event(TENANT, appended.id, event)

        assert list(store.events(TENANT, saved.id)) == events
        assert list(store.events(TENANT, appended.id)) == events

    @clause("TASK-REPO-02")
    def test_a_repeated_origin_key_returns_the_current_task_and_writes_nothing(
        self, store: TaskRepository
    ) -> None:
        first, other = keyed_task(), store.add(keyed_task("other"))
        store.save(retitled(store.add(first)))
        fresh = keyed_task("fresh", users=["bob"])

        for repeat in first, fresh, other:
            repeat = replace(repeat, origin_key=first.origin_key)
            before = traces(store, first, other, fresh)

            assert store.add(repeat) == replace(retitled(first), revision=2)
            assert traces(store, first, other, fresh) == before
        assert found(store, member("bob"), view="available") == []
        assert store.add(fresh) == replace(fresh, revision=1)

    @clause("TASK-REPO-04")
    def test_an_add_that_clashes_is_a_duplicate_key_and_leaves_no_trace(
        self, store: TaskRepository
    ) -> None:
        held, abroad = store.add(keyed_task("held")), store.add(keyed_task("far", "other"))
        fresh = keyed_task("fresh")
        same_id = keyed_task("held", origin_key="fresh", callback_key="fresh", invitations=())
        # Each also has what must not be left behind: a person, a tag, new keys and a new hash.
        for clash in [same_id, *clashes(fresh, held, abroad)]:
            with refused(DuplicateKey, partial(traces, store, held, abroad, clash)):
                store.add(replace(clash, users=frozenset({"bob"}), tags=("stray",)))

        assert store.add(fresh) == replace(fresh, revision=1)
        assert found(store, member("bob"), view="available") == []
        assert found(store, manager(), view="all", text="stray") == []

    @clause("TASK-REPO-04")
    def test_a_save_that_clashes_is_a_duplicate_key_and_leaves_no_trace(
        self, store: TaskRepository
    ) -> None:
        held, abroad = store.add(keyed_task("held")), store.add(keyed_task("far", "other"))
        task = store.add(keyed_task(users=["ann"]))
        moved = keyed_task(origin_key="new", callback_key="new", revision=1, users=["bob"])
        moved = replace(moved, invitations=(new_invitation(id="new"),))

        for clash in [replace(moved, origin_key=held.origin_key), *clashes(moved, held, abroad)]:
            with refused(DuplicateKey, partial(traces, store, held, abroad, task, clash)):
                store.save(clash, new_event())

        assert found(store, member("ann"), view="available") == [task.id]
        assert found(store, member("bob"), view="available") == []
        assert store.save(moved) == replace(moved, revision=2)

    @clause("TASK-REPO-04")
    def test_keys_of_different_kinds_do_not_clash(self, store: TaskRepository) -> None:
        first = store.add(keyed_task())
        [invitation] = first.invitations
        crossed = [
            new_task(first.origin_key, origin_key=first.callback_key, callback_key=first.id),
            new_task(first.callback_key, origin_key=first.id, callback_key=first.origin_key),
            new_task(invitation.token_hash),
        ]
        for task in crossed:
            store.add(task)

        for task in first, *crossed:
            assert lookups(store, task) == everywhere(replace(task, revision=1))

    @clause("TASK-REPO-07")
    def test_save_raises_the_revision_by_one_and_a_second_handle_sees_it(
        self, store: TaskRepository, open_store: Callable[[], TaskRepository]
    ) -> None:
        second, task = open_store(), store.add(keyed_task())
        assert lookups(second, task) == everywhere(task)

        # The first and the last change nothing, and still count.
        saves = [(store, second, None), (second, store, new_event()), (store, second, None)]
        for revision, (writer, reader, event) in enumerate(saves, 2):
            edited = retitled(task) if event else task
            task = writer.save(edited, event)

            assert task == replace(edited, revision=revision)
            assert lookups(reader, task) == everywhere(task)

    @clause("TASK-REPO-08")
    def test_a_stale_or_missing_save_is_a_revision_conflict_and_writes_nothing(
        self, store: TaskRepository
    ) -> None:
        other = store.add(keyed_task("other"))
        task = store.save(store.add(keyed_task()))
        edited = replace(task, callback_key="new", users=frozenset({"bob"}))
        attempts = [replace(edited, revision=revision) for revision in (0, 1, 3)]
        attempts += [
            replace(task, revision=1),
            replace(task, revision=1, origin_key=other.origin_key),
        ]
        attempts += [keyed_task("missing", revision=revision) for revision in (0, 1)]

        for attempt in attempts:
            with refused(RevisionConflict, partial(traces, store, task, attempt)):
                store.save(attempt, new_event())
            with pytest.raises(RevisionConflict) as caught:
                store.save(attempt)
            assert (caught.value.task_id, caught.value.expected) == (attempt.id, attempt.revision)
        assert lookups(store, task) == everywhere(task)
        assert found(store, member("bob"), view="available") == []
        store.add(keyed_task("missing"))
        assert list(store.events(TENANT, "missing")) == []

    @clause("TASK-REPO-10")
    def test_try_update_gives_none_when_stale_beaten_or_declined(
        self, store: TaskRepository, open_store: Callable[[], TaskRepository]
    ) -> None:
        rival, task = open_store(), store.save(store.add(keyed_task()))
        before = traces(store, task)

        def beaten(read: Task) -> Task:
            rival.save(replace(read, title="The rival's"))
            return retitled(read)

        assert try_update(store, TENANT, task.id, 1, retitled) is None
        assert try_update(store, TENANT, task.id, 3, retitled) is None
        assert try_update(store, TENANT, "missing", 2, retitled) is None
        assert try_update(store, TENANT, task.id, 2, lambda read: None) is None
        assert traces(store, task) == before
        assert try_update(store, TENANT, task.id, 2, beaten) is None
        assert store.get(TENANT, task.id) == replace(task, title="The rival's", revision=3)

        updated = replace(retitled(task), revision=4)
        assert try_update(store, TENANT, task.id, 3, retitled) == updated
        assert store.get(TENANT, task.id) == updated

    @clause("TASK-REPO-14")
    def test_a_token_hash_alone_finds_its_task(self, store: TaskRepository) -> None:
        abroad, task = store.add(keyed_task(tenant="other")), store.add(keyed_task())
        assert store.by_token_hash(task.invitations[0].token_hash) == task
        more = [new_invitation(id=s, state=s) for s in ("pending", "redeemed", "revoked")]
        task = store.save(replace(task, invitations=(*task.invitations, *more), status="cancelled"))

        for owner in task, abroad:
            for invitation in owner.invitations:
                assert store.by_token_hash(invitation.token_hash) == owner
        known = more[0].token_hash
        for unknown in "0" * 64, known[:-1], known[:-1] + ("1" if known[-1] == "0" else "0"), "%":
            assert store.by_token_hash(unknown) is None


def clashes(task: Task, held: Task, abroad: Task) -> list[Task]:
    """The task with another's callback key or hash, and with one of its own hashes twice."""
    hashes = [holder.invitations[0].token_hash for holder in (held, abroad, task)]
    extras = [new_invitation(task.id, "extra", token_hash=hash) for hash in hashes]
    return [
        replace(task, callback_key=held.callback_key),
        *(replace(task, invitations=(*task.invitations, extra)) for extra in extras),
    ]
