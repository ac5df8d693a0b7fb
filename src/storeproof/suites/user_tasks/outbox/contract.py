"""What an invitation outbox promises."""

from collections.abc import Sequence
from datetime import datetime, timedelta
from typing import Protocol

from storeproof.suites.kit.cipher import Sealer
from storeproof.suites.kit.inputs import check_numbers, check_times
from storeproof.suites.user_tasks.checks import check_name
from storeproof.suites.user_tasks.records import Delivery


class InvitationOutbox(Protocol):
    """Made with a `queue`, `retry_delays` and a `cipher`. No call reads a clock.

    Queues on one storage never see or change each other's deliveries, and may use the same ids.
    A token is stored only as `cipher.seal(delivery.id, Secret(token.encode()))`, which is bytes.
    `cipher.open(id, blob).expose()` gives it back, or raises Unreadable.
    """

    def enqueue(self, delivery: Delivery) -> None:
        """Keeps it as given, `attempts` included. Does nothing if the queue holds its id."""

    def due(self, now: datetime, limit: int) -> Sequence[Delivery]:
        """The first `limit` with `not_before <= now`, of all tenants. They stay in the queue.

        The order is `(not_before, id)`, ids by code point. Every expired delivery of the queue is
        deleted first, due or not. One whose token cannot be opened is deleted when it is reached,
        and takes no slot.
        """

    def complete(self, id: str) -> None:
        """Deletes it, if the queue holds it."""

    def defer(self, id: str, now: datetime) -> None:
        """Atomically sets `not_before = now + retry_delays[attempts]`, and adds an attempt.

        Deletes it if no delay is left. Does nothing if the queue does not hold it.
        """


def check_options(queue: str, retry_delays: Sequence[timedelta], cipher: Sealer) -> None:
    check_name(queue=queue)
    if any(delay < timedelta(0) for delay in retry_delays):
        raise ValueError("retry_delays must not be negative")
    if not (hasattr(cipher, "seal") and hasattr(cipher, "open")):
        raise ValueError('cipher must seal and open, as Sealer(AesGcmCipher(key), "outbox") does')


def check_listing(now: datetime, limit: int) -> None:
    check_times(now=now)
    check_numbers(1, 2**31 - 1, limit=limit)
