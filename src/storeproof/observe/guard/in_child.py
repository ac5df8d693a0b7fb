"""The guard of a Python process that a test started. `storeproof.bootstrap` loads it."""

import os
from contextlib import ExitStack
from typing import cast

from storeproof.observe import reversing
from storeproof.observe.dispatch import intercepting
from storeproof.observe.guard.access import KnownDatabases
from storeproof.observe.guard.guard import Guard, Level
from storeproof.observe.guard.journal import Configured, Journal
from storeproof.observe.guard.refusals import USE_THE_TESTS
from storeproof.observe.guard.shared_files import Parent


def start(parent: Parent) -> tuple[Guard, ExitStack]:
    """Installs a child's guard, which lasts until the process ends or the stack is closed."""
    journal = Journal(parent.folder)
    settings = next(
        (one for one in journal.read(Configured) if one.parent == parent.name),
        Configured(parent.name, [], USE_THE_TESTS, ""),
    )
    databases = KnownDatabases(settings.allowed, journal, parent.name)
    guard, cleanup = Guard(databases, settings.advice, settings.root), ExitStack()
    guard.level = cast(Level, parent.level)
    if parent.may_confine:
        guard.confinement.prepare()
    cleanup.enter_context(guard.installed())
    cleanup.enter_context(intercepting("evidence", guard.reports.report_use))
    if os.environ.get(reversing.VARIABLE):
        cleanup.enter_context(intercepting("reversing", reversing.Reverser()))
    # This cycle keeps the blocks open while Python empties its modules, as after `gc.freeze`.
    cleanup.callback(id, cleanup)
    return guard, cleanup
