"""Watches each test's body, and puts on its result what that did to its database."""

from collections.abc import Callable
from contextlib import ExitStack

from storeproof.coverage_gate.record import Key
from storeproof.coverage_gate.tally import PhaseResult
from storeproof.declarations.source import function_of
from storeproof.observe.dispatch import intercepting
from storeproof.observe.evidence import Watch
from storeproof.observe.guard.guard import Guard
from storeproof.plugin.execute.case import CaseStorage
from storeproof.providers.api.namespace import Namespace


class Watching:
    """Holds the one `Watch` of a process, and decides when a database's content must be read."""

    def __init__(self, guard: Guard, expect_changes: Callable[[], None]) -> None:
        """`expect_changes` is called when a test has used a namespace other than its own."""
        self._guard = guard
        self._expect_changes = expect_changes
        self._active = ExitStack()
        self._clean: dict[tuple[Namespace, object], object | None] = {}
        """The digest of each namespace as its schema leaves it."""
        self._cells_with_statements: set[tuple[Key, str]] = set()

    def start(self, storage: CaseStorage, test: object) -> Watch:
        """Replaces the present watch with a new one for this test."""
        self.stop()
        function, namespace = function_of(test), storage.namespace
        code = function.__code__ if function else None
        watch = Watch(self._guard.databases, namespace, namespace.digest, code, storage.also_counts)
        storage.watch = watch
        # An engine that is left from another test may write to that test's database.
        self._active.callback(lambda: self._expect_changes() if watch.other_namespaces else None)
        self._active.enter_context(intercepting("evidence", watch))
        return watch

    def stop(self) -> None:
        self._active.close()

    def start_for_set_up(self, storage: CaseStorage, test: object) -> None:
        """Watches the fixtures of a test that has just been given a clean namespace."""
        key = storage.namespace, storage.target.spec.schema
        if key not in self._clean:
            self._clean[key] = storage.namespace.digest()
        self.start(storage, test)

    def start_for_body(self, storage: CaseStorage, test: object) -> Watch | None:
        """Watches the body alone. If set-up may have written, the content is read again first."""
        if not (set_up := storage.watch):
            return None
        is_first = _cell(storage) not in self._cells_with_statements
        watch = self.start(storage, test)
        if set_up.drivers or set_up.changed or is_first:
            watch.before = watch.digest()
        else:
            watch.before = self._clean[storage.namespace, storage.target.spec.schema]
        return watch

    def end_body(self, storage: CaseStorage, watch: Watch | None) -> None:
        if watch:
            watch.note_children(self._guard.take_uses())
        self.stop()
        if watch and watch.drivers:
            self._cells_with_statements.add(_cell(storage))


def add_evidence(phase: PhaseResult, storage: CaseStorage) -> None:
    """Fills in what the body was seen to do."""
    watch = storage.watch
    # A provider of the user's own is asked for evidence only if it can give some.
    if not watch or not (storage.namespace.provider.sql or watch.before is not None):
        return
    phase.evidence, phase.elsewhere = watch.evidence, watch.elsewhere
    phase.drivers, phase.used_tables = sorted(watch.drivers), watch.used_tables
    phase.dialects = sorted(watch.dialects)
    for other in watch.other_namespaces:
        if isinstance(other, Namespace):
            if (provider := other.provider.settings.name) != storage.target.entry.name:
                phase.evidence, phase.elsewhere = "none", f"the database of provider {provider}"
    if phase.evidence != "none":
        phase.elsewhere = ""


def _cell(storage: CaseStorage) -> tuple[Key, str]:
    return storage.target.spec.key, storage.target.entry.name
