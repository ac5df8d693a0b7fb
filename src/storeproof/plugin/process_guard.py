"""The one guard of a pytest process. Nothing heavy is imported until a run needs it."""

from __future__ import annotations

import os
from contextlib import ExitStack
from typing import TYPE_CHECKING

import pytest

if TYPE_CHECKING:
    from storeproof.config import Project
    from storeproof.observe.guard.guard import Guard
    from storeproof.observe.guard.journal import Journal

GUARD: pytest.StashKey[Guard] = pytest.StashKey()
_UNTIL_EXIT = ExitStack()
"""Never closed, since Python may still run the application's code after every `atexit` function."""


def guard_of(
    config: pytest.Config,
    project: Project,
    journal: Journal,
    advice: str,
    until: ExitStack = _UNTIL_EXIT,
) -> Guard:
    """Gives the process's guard, which the first caller installs. It starts switched off."""
    from storeproof.observe.guard.access import KnownDatabases
    from storeproof.observe.guard.guard import Guard
    from storeproof.providers.allowed import allowed_databases

    if GUARD not in config.stash:
        allowed = allowed_databases(project.config.allow, project.root)
        guard = Guard(KnownDatabases(allowed, journal), advice, os.path.realpath(project.root))
        until.enter_context(guard.installed())
        config.stash[GUARD] = guard
    return config.stash[GUARD]


def pass_on_refusals(guard: Guard) -> None:
    """Leaves those that came after the last test to the process that began the run."""
    from storeproof.observe.guard.journal import Refused

    for problem in guard.take_refusals():
        guard.databases.journal.append(Refused(problem))
