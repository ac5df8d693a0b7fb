"""The fixtures for races and crashes."""

from __future__ import annotations

from typing import TYPE_CHECKING

import pytest

if TYPE_CHECKING:
    from storeproof.hazards import Crash, Faulty, Interleave, Race
    from storeproof.plugin.case import CaseStorage

__all__ = ["crash", "faulty", "interleave", "pytest_runtest_protocol", "race"]


@pytest.fixture
def race(_storeproof: CaseStorage) -> Race:
    """Runs functions at once on real threads, each with a handle of its own."""
    from storeproof.hazards import Race
    from storeproof.plugin.rerun import environment_of

    return Race(environment_of(_storeproof, _storeproof.actors))


@pytest.fixture
def interleave(request: pytest.FixtureRequest, _storeproof: CaseStorage) -> Interleave:
    """Runs functions step by step. The test runs again for each order of their steps."""
    from storeproof.hazards import Interleave
    from storeproof.plugin.rerun import iteration_for

    return Interleave(iteration_for(request, _storeproof, must_call=True))


@pytest.fixture
def crash(request: pytest.FixtureRequest, _storeproof: CaseStorage) -> Crash:
    """Kills a function part of the way through. The test runs again for each such point."""
    from storeproof.hazards import Crash
    from storeproof.plugin.rerun import iteration_for

    return Crash(iteration_for(request, _storeproof, must_call=True))


@pytest.fixture
def faulty(request: pytest.FixtureRequest, _storeproof: CaseStorage) -> Faulty:
    """Makes proxies whose calls can be made to fail, before or after they take effect."""
    from storeproof.hazards import Faulty
    from storeproof.plugin.rerun import iteration_for

    return Faulty(iteration_for(request, _storeproof, must_call=False))


@pytest.hookimpl(tryfirst=True)
def pytest_runtest_protocol(item: pytest.Item, nextitem: pytest.Item | None) -> bool | None:
    if not isinstance(item, pytest.Function) or "_storeproof" not in item.fixturenames:
        return None
    if {"interleave", "crash", "faulty"}.isdisjoint(item.fixturenames):
        return None
    from storeproof.plugin.rerun import run_iterations

    run_iterations(item, nextitem)
    return True
