"""The audit outbox: events delivered at least once."""

from storeproof.suites.kit.errors import Conflict, NotFound, WrongState
from storeproof.suites.kit.names import check_names
from storeproof.suites.outbox.contract import CLAIM_TTL, Entry, Outbox, Status
from storeproof.suites.outbox.suite import OutboxSuite

__all__ = [
    "CLAIM_TTL",
    "Conflict",
    "Entry",
    "NotFound",
    "Outbox",
    "OutboxSuite",
    "Status",
    "WrongState",
    "check_names",
]
