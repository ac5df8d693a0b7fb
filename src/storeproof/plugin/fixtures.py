"""The fixtures that any test may ask for. A suite has more: see `Suite`."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from typing import TYPE_CHECKING

import pytest

from storeproof.plugin.hooks import HOOKS

if TYPE_CHECKING:
    from storeproof.plugin.case import CaseStorage
    from storeproof.providers.database import Database

__all__ = ["_storeproof", "agree", "provider_db"]


@pytest.fixture
def _storeproof(request: pytest.FixtureRequest) -> Iterator[CaseStorage]:
    """A test that depends on this, however indirectly, runs once per provider."""
    case = request.config.stash[HOOKS].execution.begin(request)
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
