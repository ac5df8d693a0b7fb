"""The fixtures that any test may ask for. A suite has more: see `Suite`."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from typing import TYPE_CHECKING

import pytest

from storeproof.plugin.mode import MODE

if TYPE_CHECKING:
    from storeproof.hazards import Crash, Faulty, Interleave, Race
    from storeproof.plugin.execute.case import CaseStorage
    from storeproof.providers.api.database import Database

__all__ = [
    "_storeproof",
    "agree",
    "crash",
    "faulty",
    "interleave",
    "provider_db",
    "pytest_runtest_protocol",
    "race",
]


@pytest.fixture
def _storeproof(request: pytest.FixtureRequest) -> Iterator[CaseStorage]:
    """The test's storage.

    A test that depends on this, however indirectly, runs once per provider.
    """
    case = request.config.stash[MODE].execution.begin(request)
    yield case
    case.close_handles()


@pytest.fixture
def provider_db(_storeproof: CaseStorage) -> Database:
    """A clean database with real commits. The test runs once per SQL provider."""
    return _storeproof.db


@pytest.fixture
def agree(_storeproof: CaseStorage) -> Callable[[object], None]:
    """Reports a value. The gate fails unless this test reports the same on every provider."""
    return _storeproof.agree


@pytest.fixture
def race(_storeproof: CaseStorage) -> Race:
    """Runs functions at once on real threads, each with a handle of its own."""
    from storeproof.hazards import Race
    from storeproof.plugin.execute.iterations import environment_of

    return Race(environment_of(_storeproof, _storeproof.actors))


@pytest.fixture
def interleave(request: pytest.FixtureRequest, _storeproof: CaseStorage) -> Interleave:
    """Runs functions step by step. The test runs again for each order of their steps."""
    from storeproof.hazards import Interleave
    from storeproof.plugin.execute.iterations import iteration_for

    return Interleave(iteration_for(request, _storeproof, must_call=True))


@pytest.fixture
def crash(request: pytest.FixtureRequest, _storeproof: CaseStorage) -> Crash:
    """Kills a function part of the way through. The test runs again for each such point."""
    from storeproof.hazards import Crash
    from storeproof.plugin.execute.iterations import iteration_for

    return Crash(iteration_for(request, _storeproof, must_call=True))


@pytest.fixture
def faulty(request: pytest.FixtureRequest, _storeproof: CaseStorage) -> Faulty:
    """Makes proxies whose calls can be made to fail, before or after they take effect."""
    from storeproof.hazards import Faulty
    from storeproof.plugin.execute.iterations import iteration_for

    return Faulty(iteration_for(request, _storeproof, must_call=False))


@pytest.hookimpl(tryfirst=True)
def pytest_runtest_protocol(item: pytest.Item, nextitem: pytest.Item | None) -> bool | None:
    if not isinstance(item, pytest.Function) or "_storeproof" not in item.fixturenames:
        return None
    if {"interleave", "crash", "faulty"}.isdisjoint(item.fixturenames):
        return None
    from storeproof.plugin.execute.iterations import run_iterations

    run_iterations(item, nextitem)
    return True
