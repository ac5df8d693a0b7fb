"""Finds out who skipped a test of an existing suite: a mark, its own body, or its set-up."""

from contextlib import suppress
from unittest import SkipTest

import pytest

from storeproof.coverage_gate.record import Skip
from storeproof.observe.operations import activity
from storeproof.plugin.execute.outcomes import causes

ENDINGS = (pytest.skip.Exception, pytest.xfail.Exception, SkipTest)
_DATABASE_ERRORS = {"DatabaseError", "InterfaceError", "DBAPIError", "PostgresError"}


class Skips:
    def __init__(self) -> None:
        self._statements = 0

    def begin_test(self) -> None:
        self._statements = activity.statements

    def note_fixture(self, ending: BaseException) -> None:
        """Marks the exception, which pytest raises again for each later test of a wider fixture."""
        vars(ending).setdefault("storeproof_skip", self._in_set_up(ending))

    def kind(self, item: pytest.Item, when: str, ending: BaseException | None, ran: bool) -> Skip:
        """Says who skipped the test. `ran` says whether the test's own function was entered."""
        if not ran and _has_skip_decorator(item):
            return "declared"
        if ending is not None and "storeproof_skip" in vars(ending):
            kind: Skip = vars(ending)["storeproof_skip"]
            return kind
        # pytest runs a TestCase's setUp in the call phase.
        return self._in_set_up(ending) if when == "call" and not ran else "declared"

    def _in_set_up(self, ending: BaseException | None) -> Skip:
        errors = causes(ending) if ending else ()
        kinds = {base.__name__ for error in errors for base in type(error).__mro__}
        met_database = activity.statements > self._statements or kinds & _DATABASE_ERRORS
        return "database set-up" if met_database else "set-up"


def _has_skip_decorator(item: pytest.Item) -> bool:
    """Says whether a decorator skips the test.

    Django's own decorators ask the database, which pytest-django may have blocked by now.
    """
    with suppress(Exception, pytest.fail.Exception):
        owners = getattr(item, "obj", None), getattr(item, "cls", None)
        return any(getattr(owner, "__unittest_skip__", False) for owner in owners)
    return True
