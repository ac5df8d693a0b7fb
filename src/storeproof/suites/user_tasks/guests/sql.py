"""Guest sessions for every SQL provider."""

from datetime import datetime, timedelta

import msgspec
from sqlalchemy import Column, Engine, Index, MetaData, Table, select

from storeproof.suites.kit.columns import Blob, Instant
from storeproof.suites.kit.inputs import check_times
from storeproof.suites.kit.transactions import Transactions
from storeproof.suites.user_tasks.columns import KEY
from storeproof.suites.user_tasks.guests.contract import check_ttl, session_for
from storeproof.suites.user_tasks.hashes import hash_of, key_of, new_secret
from storeproof.suites.user_tasks.records import GuestSession, Invitation

metadata = MetaData()

sessions = Table(
    "guest_sessions",
    metadata,
    Column("credential_hash", KEY, primary_key=True),
    Column("task", KEY, nullable=False),
    Column("invitation", KEY, nullable=False),
    Column("expires_at", Instant, nullable=False),
    Column("record", Blob, nullable=False),
    Index("guest_sessions_by_invitation", "task", "invitation"),
)


class SqlGuestSessions:
    def __init__(self, engine: Engine, ttl: timedelta) -> None:
        check_ttl(ttl)
        self._sql = Transactions(engine)
        self._ttl = ttl

    def issue(self, invitation: Invitation, now: datetime) -> str | None:
        if (session := session_for(invitation, now, self._ttl)) is None:
            return None
        credential = new_secret()
        row = {
            "credential_hash": hash_of(credential),
            "task": key_of(session.tenant, session.task_id),
            "invitation": key_of(session.invitation_id),
            "expires_at": session.expires_at,
            "record": msgspec.json.encode(session),
        }
        self._sql.write(lambda connection: connection.execute(sessions.insert(), row))
        return credential

    def resolve(self, credential: str, now: datetime) -> GuestSession | None:
        check_times(now=now)
        query = select(sessions.c.record).where(
            sessions.c.credential_hash == hash_of(credential), sessions.c.expires_at > now
        )
        record = self._sql.read(lambda connection: connection.scalar(query))
        return None if record is None else msgspec.json.decode(record, type=GuestSession)

    def revoke(self, tenant: str, task_id: str, invitation_id: str | None = None) -> None:
        sweep = sessions.delete().where(sessions.c.task == key_of(tenant, task_id))
        if invitation_id is not None:
            sweep = sweep.where(sessions.c.invitation == key_of(invitation_id))
        self._sql.write(lambda connection: connection.execute(sweep))
