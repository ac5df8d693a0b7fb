"""One caller at a time."""

from collections.abc import Callable
from dataclasses import replace
from functools import partial
from itertools import cycle
from types import MappingProxyType

from storeproof import clause
from storeproof.suites.kit.clauses.base import refused
from storeproof.suites.kit.clauses.nul_characters import WITH_NUL, check_rest_kept, unless_refused
from storeproof.suites.kit.clauses.samples import (
    BLOBS,
    MAPPINGS,
    NAMES,
    TEXTS,
    reason,
    refuses_bad_names,
    spoil,
)
from storeproof.suites.kit.errors import Conflict
from storeproof.suites.kit.names import own_words
from storeproof.suites.workflow_state.contract import Checkpoint, CheckpointStore

WORDS = own_words("labels generation state revision recovery checkpoints leases")
KEYS = [*NAMES, *WORDS]


class Calls:
    @clause("STATE-01")
    def test_content_round_trips_through_create_and_save(self, store: CheckpointStore) -> None:
        handle = store.create("saved", b"first", {"first": "label"}, "first")

        for recovery, state, labels in zip([*TEXTS, None], cycle(BLOBS), cycle(MAPPINGS)):
            created = store.create("created", state, MappingProxyType(labels), recovery)
            expected = Checkpoint("created", state, labels, recovery, 1, created.generation)
            loaded = store.load("created")
            assert created == loaded == expected
            assert loaded and isinstance(loaded.state, bytes)
            store.purge("created")

            edited = replace(handle, state=state, labels=dict(labels), recovery=recovery)
            handle = store.save(edited)
            expected = replace(edited, labels=labels, revision=edited.revision + 1)
            assert handle == store.load("saved") == expected

    @clause("STATE-01")
    def test_changing_an_argument_or_a_result_leaves_the_store_alone(
        self, store: CheckpointStore
    ) -> None:
        labels = {"step": "1"}
        handle = store.create("key", b"state", labels)

        for revision in 1, 2:
            expected = Checkpoint("key", b"state", {"step": "1"}, None, revision, handle.generation)
            loaded = store.load("key")
            assert loaded == expected
            for mapping in labels, handle.labels, loaded.labels:
                spoil(mapping)
            assert store.load("key") == expected

            labels = {"step": "1"}
            handle = store.save(replace(handle, labels=labels))

    @clause("STATE-01")
    def test_keys_match_exactly_and_never_affect_each_other(self, store: CheckpointStore) -> None:
        created = [store.create(key, key.encode(), {}) for key in KEYS]
        assert [(one.key, one.state) for one in created] == [(key, key.encode()) for key in KEYS]

        for number, handle in enumerate(created):
            assert store.load(handle.key) == handle
            saved = store.save(replace(handle, state=b"saved"))
            if number % 2:
                store.delete(saved)
            else:
                store.purge(handle.key)
            assert store.load(handle.key) is None

    @clause("STATE-01")
    def test_every_operation_refuses_a_bad_key(self, store: CheckpointStore) -> None:
        handle = store.create("key", b"state", {})

        refuses_bad_names(
            lambda bad: store.create(bad, b"state", {}),
            lambda bad: store.save(replace(handle, key=bad)),
            lambda bad: store.delete(replace(handle, key=bad)),
            store.load,
            store.purge,
            unchanged=lambda: store.load("key"),
        )

    @clause("STATE-01")
    def test_nul_in_a_text_is_kept_replaced_or_refused(self, store: CheckpointStore) -> None:
        labels, handle = {WITH_NUL: WITH_NUL}, store.create("saved", b"", {})
        writes = {
            "created": partial(store.create, "created", b"", labels, WITH_NUL),
            "saved": partial(store.save, replace(handle, labels=labels, recovery=WITH_NUL)),
        }

        for key, write in writes.items():
            for written in unless_refused(write, partial(store.load, key)):
                (label,) = written.labels.items()
                check_rest_kept(written.recovery, *label)
                assert store.load(key) == written

    @clause("STATE-02")
    def test_creating_an_existing_key_is_a_conflict_with_a_fixed_message(
        self, store: CheckpointStore
    ) -> None:
        store.create("same", b"state", {})
        store.save(store.create("other", b"earlier", {"a": "b"}, "stuck"))

        same, other = (
            reason(Conflict, partial(store.create, key, b"state", {}), partial(store.load, key))
            for key in ("same", "other")
        )

        assert same == other

    @clause("STATE-03")
    def test_save_replaces_the_content_and_adds_one_to_the_revision(
        self, store: CheckpointStore
    ) -> None:
        handle = first = store.create("key", b"a long first state", {"a": "1", "b": "2"})
        contents = [(b"2", {"b": "3", "c": "4"}), (b"2", {"b": "3", "c": "4"}), (b"", {})]

        for revision, (state, labels) in enumerate(contents, 2):
            handle = store.save(replace(handle, state=state, labels=dict(labels)))

            assert handle == Checkpoint("key", state, labels, None, revision, first.generation)
            assert store.load("key") == handle

    @clause("STATE-04")
    def test_a_wrong_revision_or_generation_is_a_conflict(self, store: CheckpointStore) -> None:
        current = store.save(store.create("key", b"state", {}))
        other = store.create("other", b"state", {})
        own = current.generation
        generations = {"invented", other.generation, own + "0", own[:-1] or "0"} - {own}
        wrong = [replace(current, revision=revision) for revision in (0, 1, 3, 4)]
        wrong += [replace(current, generation=generation) for generation in sorted(generations)]

        for handle in wrong:
            assert_powerless(store, handle)
            assert_powerless(store, replace(handle, state=b"lost", recovery="lost"))

    @clause("STATE-04")
    def test_a_missing_key_is_a_conflict(self, store: CheckpointStore) -> None:
        other = store.create("other", b"state", {})
        deleted = store.create("deleted", b"state", {})
        store.delete(deleted)

        for key in "never created", "deleted":
            for revision in 0, 1, 2:
                assert_powerless(store, replace(deleted, key=key, revision=revision))
            assert_powerless(store, replace(other, key=key))
        assert store.load("other") == other

    @clause("STATE-05")
    def test_delete_removes_the_record_whatever_content_its_handle_has(
        self, store: CheckpointStore
    ) -> None:
        handle = store.save(store.create("key", b"state", {"a": "b"}, "stuck"))

        store.delete(replace(handle, state=b"edited", labels={}, recovery=None))

        assert store.load("key") is None

    @clause("STATE-05")
    def test_purge_removes_the_record_and_tolerates_absence(self, store: CheckpointStore) -> None:
        other = store.create("other", b"state", {})
        store.save(store.create("key", b"state", {"a": "b"}, "stuck"))

        for key in "key", "key", "never created":
            store.purge(key)
            assert store.load(key) is None
        assert store.load("other") == other

    @clause("STATE-06")
    def test_a_recreated_key_refuses_the_handles_of_every_earlier_generation(
        self, store: CheckpointStore
    ) -> None:
        earlier: list[Checkpoint] = []
        store.delete(store.create("key", b"old", {"old": "label"}, "old"))

        for ending in "delete", "purge", "delete", "purge":
            first = store.create("key", b"state", {})
            assert first == Checkpoint("key", b"state", {}, None, 1, first.generation)
            assert store.load("key") == first
            assert first.generation not in [old.generation for old in earlier]
            for old in earlier[::2]:
                assert_powerless(store, old)
            second = store.save(first)
            for old in earlier[1::2]:
                assert_powerless(store, old)

            earlier += [first, second]
            if ending == "delete":
                store.delete(second)
            else:
                store.purge("key")

    @clause("STATE-07")
    def test_setting_or_clearing_recovery_is_an_ordinary_save(self, store: CheckpointStore) -> None:
        handle = first = store.create("key", b"state", {"a": "b"})

        for revision, recovery in enumerate(["stuck", "still stuck", None, "", None], 2):
            stale, handle = handle, store.save(replace(handle, recovery=recovery))

            expected = Checkpoint("key", b"state", {"a": "b"}, recovery, revision, first.generation)
            assert handle == store.load("key") == expected
            assert_powerless(store, replace(stale, recovery=recovery))


class Reopening:
    @clause("STATE-06-FAR")
    def test_a_record_outlasts_many_others_and_no_generation_of_long_ago_returns(
        self, store: CheckpointStore, far: int
    ) -> None:
        oldest = saved = store.create("oldest", b"state", {})
        idle, generations = store.create("idle", b"state", {}), set()
        for number in range(far):
            store.create(f"key {number}", b"", {})
            generations.add(store.create("key", b"", {}).generation)
            store.purge("key")
            saved = store.save(saved)

        assert len(generations) == far
        assert store.load("oldest") == saved == replace(oldest, revision=far + 1)
        assert_powerless(store, oldest)
        assert store.load("idle") == idle
        with refused(Conflict, lambda: store.load("idle")):
            store.create("idle", b"", {})

    @clause("STATE-06")
    def test_a_generation_is_new_whichever_store_object_creates_it(
        self, open_store: Callable[[], CheckpointStore]
    ) -> None:
        first, second = open_store(), open_store()
        old = first.create("key", b"state", {})
        second.delete(old)

        new = second.create("key", b"state", {})

        assert new.generation != old.generation
        assert first.load("key") == new
        assert_powerless(first, old)


def assert_powerless(store: CheckpointStore, handle: Checkpoint) -> None:
    with refused(Conflict, lambda: store.load(handle.key)):
        store.save(handle)
    with refused(Conflict, lambda: store.load(handle.key)):
        store.delete(handle)
