"""The interceptor of `mutate`: probes every mutant of a statement, or applies one."""

import linecache
from collections.abc import Callable, Generator, Iterator
from contextlib import suppress
from dataclasses import dataclass, field
from hashlib import sha256
from pathlib import Path
from typing import Any

from storeproof.findings.places import Place, Places
from storeproof.launch.protocol import Event
from storeproof.mutation import ids, probes
from storeproof.mutation.edits import ROLLBACK, Edit, reading
from storeproof.mutation.events import ONLY_THE_COUNT, Mutations, Read, Sighting
from storeproof.mutation.model import Mutant
from storeproof.mutation.safety import Safety
from storeproof.mutation.tokens import Unreadable
from storeproof.observe.callers import (
    CALLER,
    EndsThreadQuietly,
    is_connection_set_up,
    is_introspection,
)
from storeproof.observe.dispatch import Send
from storeproof.observe.errors import is_unreadable
from storeproof.observe.guard.confinement import Confinement
from storeproof.observe.operations import Operation, Sending, TrackedConnection
from storeproof.problems import count_of

MAX_PROBES = 25
"""Of one mutant in one test. Past that, a difference is assumed."""
_VERBS = ("SELECT", "WITH", "INSERT", "UPDATE", "DELETE", "REPLACE", "MERGE")
_ON_ANY_WRITE = ("skip_write", "drop_assignment")


class Runaway(EndsThreadQuietly):
    """Stops a runaway mutant. It is a BaseException, so that a retry loop cannot catch it."""


@dataclass
class TestRun:
    """One run of one test: a recording, a run with one mutant, or an unbroken one."""

    is_recording: bool = False
    mutant: str = ""
    max_statements: float = float("inf")
    phase: str = "setup"
    statements: int = 0
    sightings: dict[str, Sighting] = field(default_factory=dict)
    families: set[str] = field(default_factory=set)
    was_applied: bool = False
    is_noting: bool = False
    """Whether an unbroken run has come to where a mutant would be confined."""
    is_invalid: bool = False
    ran_away: bool = False
    is_cut_short: bool = False
    undo: dict[TrackedConnection, tuple[Operation, list[str]]] = field(default_factory=dict)
    """Skipped writes whose RETURNING the application has yet to fetch."""


class Mutator:
    def __init__(
        self,
        job: Mutations,
        safety: Safety,
        confinement: Confinement,
        post: Callable[[Event], None],
    ) -> None:
        self._confinement = confinement
        self.run = TestRun(phase="none")
        self.places = Places(Path(job.root))
        self._job = job
        self._safety = safety
        self._post = post
        self._read: set[str] = set()

    def __call__(self, send: Send, operation: Operation) -> Sending:
        __tracebackhide__ = True
        run, connection = self.run, operation.connection
        if deferred := run.undo.pop(connection, None):
            with suppress(Exception):
                yield from probes.finish(*deferred)
        is_safe = self._safety.admit(operation)
        is_active = run.phase in ("setup", "call")
        if is_active and operation.kind == "statement":
            run.statements += 1
            # An unbroken statement may write what a mutant has read.
            writes_elsewhere = run.mutant and not is_safe and operation.statement.effect == "write"
            if run.statements > run.max_statements or (writes_elsewhere and run.was_applied):
                run.ran_away = True
                raise Runaway
        is_wanted = is_active and is_safe and not run.is_noting
        mutants = dict(self._mutants(operation)) if is_wanted else {}
        if mutants and not run.is_recording and not run.mutant:
            run.is_noting = True
            self._confinement.set_mode("noting")
        try:
            if run.is_recording and mutants:
                yield from self._record(send, operation, mutants)
            elif run.mutant in mutants:
                run.was_applied = True
                self._confinement.set_mode("refusing")
                yield from self._apply(send, operation, mutants[run.mutant][0])
            else:
                yield from send(operation)
        finally:
            self._safety.note(operation)

    def _mutants(self, operation: Operation) -> Iterator[tuple[str, tuple[Edit, Place]]]:
        statement, connection = operation.statement, operation.connection
        is_commit = operation.kind == "commit" and connection.has_changed
        is_sql = operation.kind == "statement" and statement.verb in _VERBS
        if not (is_commit or (is_sql and statement.uses_tables)) or is_connection_set_up():
            return
        if is_introspection():
            return
        place, is_generated = self.places.of(operation.sql)
        if place is None or (self._job.files is not None and place.file not in self._job.files):
            return
        edits, outline = ([ROLLBACK], "") if is_commit else self._edits(operation, place)
        for edit in edits:
            if not is_generated or edit.operator in (*_ON_ANY_WRITE, "rollback"):
                name, only = ids.working_name(place, edit, outline), self._job.only
                if not only or {ids.group_of(place, edit), *ids.possible_ids(name)} & set(only):
                    yield name, (edit, place)

    def _edits(self, operation: Operation, place: Place) -> tuple[list[Edit], str]:
        try:
            found = reading(operation.sql, operation.connection.family)
            edits, outline, why = found.edits, found.outline, ""
        except Unreadable as error:
            edits, outline, why = [], "", f"{place.file}:{place.line}: {error}"
        if fixed := operation.connection.why_sql_is_fixed(operation):
            edits, why = [], f"{place.file}:{place.line}: {fixed}"
        if self.run.is_recording:
            name = sha256(repr((place, why or outline)).encode()).hexdigest()[:16]
            if name not in self._read:
                self._read.add(name)
                self._post(Read(name, why))
        return edits, outline

    def _record(
        self, send: Send, operation: Operation, mutants: dict[str, tuple[Edit, Place]]
    ) -> Sending:
        __tracebackhide__ = True
        originals: dict[str, probes.Answer] = {}
        skipped = None
        self.run.families.add(operation.connection.family)
        for name, (edit, place) in mutants.items():
            if name not in self.run.sightings:
                mutant = Mutant(name, *place[:3], edit.operator, edit.change)
                mutant.group = ids.group_of(place, edit)
                mutant.source = linecache.getline(place.path, place.line).strip()
                self.run.sightings[name] = Sighting(mutant)
            seen = self.run.sightings[name]
            seen.in_body |= self.run.phase == "call"
            if edit is ROLLBACK:
                seen.difference = "the changes were lost"
            elif edit.operator == "skip_write":
                skipped = seen
            elif seen.difference in ("", ONLY_THE_COUNT) and not seen.is_invalid:
                try:
                    yield from self._probe(operation, edit, seen, originals)
                except Exception:
                    seen.is_unsure = True
        yield from send(operation)
        if skipped and operation.rowcount != 0:
            skipped.difference = "the write was lost"

    def _probe(
        self, operation: Operation, edit: Edit, seen: Sighting, originals: dict[str, probes.Answer]
    ) -> Generator[Any, Any, None]:
        seen.probes += 1
        writes = operation.statement.effect == "write"
        # A probe would take locks between an actor's steps, and cannot see what a SELECT writes.
        is_hidden = CALLER.get().actor is not None or (writes and edit.verb == "SELECT")
        if is_hidden or seen.probes > MAX_PROBES or not probes.can_probe(operation):
            seen.is_unsure = True
            return
        table = reading(operation.sql, operation.connection.family).target if writes else ""
        if table not in originals:
            originals[table] = yield from probes.probe(operation, operation.sql, table)
        original = originals[table]
        mutated = yield from probes.probe(operation, edit.apply(operation.sql), table)
        if original.error or not original.is_whole:
            seen.is_unsure = True
        elif mutated.is_invalid:
            seen.is_invalid = True
        elif mutated != original:
            seen.difference = _difference(original, mutated, edit) or seen.difference
            seen.is_unsure |= not seen.difference

    def _apply(self, send: Send, operation: Operation, edit: Edit) -> Sending:
        __tracebackhide__ = True
        run, connection = self.run, operation.connection
        if edit is ROLLBACK:
            if operation.takes_sql:
                operation.sql = "ROLLBACK"
            else:
                yield connection.roll_back
            yield from send(operation)
        elif edit.operator == "skip_write":
            # It is sent and taken back, since an ORM checks the count of rows and wants their ids.
            undo = yield from probes.begin(operation)
            try:
                yield from send(operation)
            except Exception:
                with suppress(Exception):
                    yield from probes.finish(operation, undo)
                raise
            if connection.family == "sqlite" and "RETURNING" in operation.statement.words:
                run.undo[connection] = operation, undo
            else:
                yield from probes.finish(operation, undo)
        else:
            operation.sql = edit.apply(operation.sql)
            try:
                yield from send(operation)
            except Exception as error:
                run.is_invalid |= is_unreadable(error)
                raise


def _difference(original: probes.Answer, mutated: probes.Answer, edit: Edit) -> str:
    """Says in words how the results differ.

    It is blank if only an order differs that the statement did not ask for.
    """
    if mutated.error:
        return f"it raised {mutated.error}"
    if edit.verb != "SELECT" and edit.operator == "drop_assignment":
        return "the column kept its old value"
    was, now = (len(one.rows) or max(one.changed, 0) for one in (original, mutated))
    did = "returned" if edit.verb == "SELECT" else "changed"
    if now > was and original.table and original.table == mutated.table:
        return ONLY_THE_COUNT
    if was != now:
        return f"it {did} {count_of(now, 'row')}, not {was}"
    if sorted(original.rows) != sorted(mutated.rows) or original.table != mutated.table:
        return "it gave another result" if did == "returned" else "it changed other rows"
    return "the rows came in another order" if edit.operator == "reverse_order" else ""
