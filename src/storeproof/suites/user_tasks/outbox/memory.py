"""The reference invitation outbox."""

from __future__ import annotations

import threading
from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from datetime import UTC, datetime, timedelta

from storeproof.suites.kit.cipher import Sealer
from storeproof.suites.kit.errors import Unreadable
from storeproof.suites.kit.inputs import check_times
from storeproof.suites.kit.secret import Secret
from storeproof.suites.user_tasks.outbox.contract import check_listing, check_options
from storeproof.suites.user_tasks.records import Delivery


@dataclass
class Queues:
    """The storage that memory outboxes share: each delivery, beside its sealed token."""

    held: dict[str, dict[str, tuple[Delivery, bytes]]] = field(default_factory=dict)
    lock: threading.RLock = field(default_factory=threading.RLock)


class MemoryInvitationOutbox:
    def __init__(
        self,
        queue: str,
        retry_delays: Sequence[timedelta],
        cipher: Sealer,
        storage: Queues | None = None,
    ) -> None:
        self._delays = tuple(retry_delays)
        check_options(queue, self._delays, cipher)
        storage = storage or Queues()
        self._cipher = cipher
        self._held = storage.held.setdefault(queue, {})
        self._lock = storage.lock

    def enqueue(self, delivery: Delivery) -> None:
        sealed = self._cipher.seal(delivery.id, Secret(delivery.token.encode()))
        with self._lock:
            self._held.setdefault(delivery.id, (replace(delivery, token="(sealed)"), sealed))

    def due(self, now: datetime, limit: int) -> Sequence[Delivery]:
        check_listing(now, limit)
        listed: list[Delivery] = []
        with self._lock:
            ordered = sorted(self._held.values(), key=lambda one: (one[0].not_before, one[0].id))
            for delivery, sealed in ordered:
                if delivery.expires_at <= now:
                    del self._held[delivery.id]
                elif delivery.not_before <= now and len(listed) < limit:
                    try:
                        token = self._cipher.open(delivery.id, sealed).expose().decode()
                    except Unreadable:
                        del self._held[delivery.id]
                    else:
                        listed.append(replace(delivery, token=token))
        return listed

    def complete(self, id: str) -> None:
        with self._lock:
            self._held.pop(id, None)

    def defer(self, id: str, now: datetime) -> None:
        check_times(now=now)
        with self._lock:
            if id not in self._held:
                return
            delivery, sealed = self._held[id]
            if delivery.attempts >= len(self._delays):
                del self._held[id]
                return
            later = now.astimezone(UTC) + self._delays[delivery.attempts]
            deferred = replace(delivery, not_before=later, attempts=delivery.attempts + 1)
            self._held[id] = deferred, sealed
