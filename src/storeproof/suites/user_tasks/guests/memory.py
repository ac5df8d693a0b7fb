"""The reference store of guest sessions."""

import threading
from datetime import datetime, timedelta

from storeproof.suites.kit.inputs import check_times
from storeproof.suites.user_tasks.guests.contract import check_ttl, session_for
from storeproof.suites.user_tasks.hashes import hash_of, new_secret
from storeproof.suites.user_tasks.records import GuestSession, Invitation


class MemoryGuestSessions:
    def __init__(self, ttl: timedelta, storage: dict[str, GuestSession] | None = None) -> None:
        """`storage` is where to keep each session, under its credential's hash."""
        check_ttl(ttl)
        self._ttl = ttl
        self._sessions = {} if storage is None else storage
        self._lock = threading.Lock()

    def issue(self, invitation: Invitation, now: datetime) -> str | None:
        if (session := session_for(invitation, now, self._ttl)) is None:
            return None
        credential = new_secret()
        with self._lock:
            self._sessions[hash_of(credential)] = session
        return credential

    def resolve(self, credential: str, now: datetime) -> GuestSession | None:
        check_times(now=now)
        with self._lock:
            session = self._sessions.get(hash_of(credential))
        return session if session and now < session.expires_at else None

    def revoke(self, tenant: str, task_id: str, invitation_id: str | None = None) -> None:
        with self._lock:
            for hash, session in list(self._sessions.items()):
                if (session.tenant, session.task_id) == (tenant, task_id):
                    if invitation_id in (None, session.invitation_id):
                        del self._sessions[hash]
