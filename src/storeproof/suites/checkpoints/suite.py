"""The checkpoint saver's suite."""

from collections.abc import Iterator
from typing import Any, ClassVar

import pytest
from langgraph.checkpoint.base import BaseCheckpointSaver

from storeproof import StoreproofError, Suite
from storeproof.hazards import Race
from storeproof.suites.checkpoints.apis import APIS
from storeproof.suites.checkpoints.clauses.concurrency import Concurrency
from storeproof.suites.checkpoints.clauses.deltas import Deltas
from storeproof.suites.checkpoints.clauses.failures import Failures
from storeproof.suites.checkpoints.clauses.listing import Listing
from storeproof.suites.checkpoints.clauses.metadata import Metadata
from storeproof.suites.checkpoints.clauses.names import Names
from storeproof.suites.checkpoints.clauses.puts import Puts
from storeproof.suites.checkpoints.clauses.threads import Threads
from storeproof.suites.checkpoints.clauses.values import Values
from storeproof.suites.checkpoints.clauses.writes import Writes
from storeproof.suites.checkpoints.contract import CAPABILITIES
from storeproof.suites.checkpoints.deadlines import Blocked, Workers
from storeproof.suites.checkpoints.driver import Driver
from storeproof.suites.kit.clauses.long_histories import LongHistories


class CheckpointSuite(
    Puts,
    Listing,
    Metadata,
    Values,
    Names,
    Writes,
    Threads,
    Failures,
    Concurrency,
    Deltas,
    LongHistories,
    Suite[BaseCheckpointSaver[Any]],
):
    """Enrol with `create(self, db)`, and claim `sync`, `async` or both in `supports`."""

    capabilities = CAPABILITIES
    hooks = {"size_limit": "max_value_bytes"}
    variants = {
        "api": {"sync": "sync", "async": "async"},
        # As `needs`, it would have the matrix call a saver's only API unsupported.
        "apis": {"both": ["sync", "async"]},
        "bulk": {"prune": "prune", "delete_for_runs": "delete_for_runs"},
        "scope": {"thread": (), "everything": "list_all"},
        "mutation": {
            "put": (),
            "put_writes": (),
            "replace_writes": (),
            "delete_thread": (),
            "copy_thread": "copy_thread",
            "delete_for_runs": "delete_for_runs",
            "keep_latest": "prune",
            "prune_all": "prune",
        },
    }

    deadline: ClassVar[float] = 10
    """Seconds that one call may take before it counts as blocked."""
    reentrant_deadline: ClassVar[float | None] = None
    """The same, for calls made during a half-read listing. By default it is `deadline`."""

    def max_value_bytes(self) -> int | None:
        """The hook for `size_limit`: the saver refuses a `bytes` value any longer than this."""
        return None

    @classmethod
    def check_claims(cls, supports: frozenset[str]) -> None:
        if not supports & APIS.keys():
            raise ValueError('Add "sync", "async" or both to `supports`: the APIs the saver has.')
        if cls.max_value_bytes is not CheckpointSuite.max_value_bytes:
            # Otherwise a limit would shrink the value that must fit, and never be checked itself.
            if "size_limit" not in supports:
                raise ValueError('Add "size_limit" to `supports`, or remove max_value_bytes.')
        for seconds in (cls.deadline, cls.reentrant_deadline or cls.deadline):
            if not isinstance(seconds, int | float) or not 0 < seconds <= 3600:
                raise ValueError(f"A deadline is a number of seconds up to 3600, not {seconds!r}.")

    @pytest.fixture
    def saver(self, _storeproof: Any, store: object, api: str, race: Race) -> Iterator[Driver]:
        """The store, through one of its APIs."""
        if not isinstance(store, BaseCheckpointSaver):
            cause = f"`create` gave a {type(store).__name__}, which is no BaseCheckpointSaver."
            cure = "Return the saver. If from_conn_string gives a context, enter it and yield."
            raise StoreproofError("no-store", cause, cure)
        workers = Workers()
        try:
            yield Driver(APIS[api](store, workers, self.deadline), race)
            # Closing may wait for a call that is stuck. Each try goes on from the next step.
            while not all(call.done() for call in workers.overdue):
                try:
                    closing = workers.submit(_storeproof.handles.close)
                    workers.wait(closing, "closing", self.deadline)
                    break
                except Blocked:
                    continue
        finally:
            workers.shutdown()

    @pytest.fixture
    def size_limit(self) -> int | None:
        limit = self.max_value_bytes()
        declared = type(self).max_value_bytes is not CheckpointSuite.max_value_bytes
        if declared and (type(limit) is not int or limit < 2):
            cause = f"max_value_bytes() gave {limit!r}."
            raise StoreproofError("bad-declaration", cause, "Return the limit, in bytes.")
        return limit

    @pytest.fixture
    def paused_deadline(self) -> float:
        return self.reentrant_deadline or self.deadline
