"""What a store of guest sessions promises."""

from datetime import UTC, datetime, timedelta
from typing import Protocol

from storeproof.suites.kit.inputs import check_times
from storeproof.suites.user_tasks.records import GuestSession, Invitation


class GuestSessions(Protocol):
    """Made with a `ttl`. Each call is atomic, shows at once on every handle, and reads no clock."""

    def issue(self, invitation: Invitation, now: datetime) -> str | None:
        """A new credential (32 random bytes, URL-safe), of which only a hash is kept.

        Its session has the invitation's actions and `invitation.guest` as its user, and expires at
        the earlier of `now + ttl` and the invitation's expiry. An invitation may have many
        sessions. None, with nothing stored, if the invitation is expired.
        """

    def resolve(self, credential: str, now: datetime) -> GuestSession | None:
        """The session, unless it is expired or swept. Takes any UTF-8 text, and extends nothing."""

    def revoke(self, tenant: str, task_id: str, invitation_id: str | None = None) -> None:
        """Sweeps one invitation's sessions, or all the task's. Ones issued later are good."""


def check_ttl(ttl: timedelta) -> None:
    if ttl <= timedelta(0):
        raise ValueError("ttl must be positive")


def session_for(invitation: Invitation, now: datetime, ttl: timedelta) -> GuestSession | None:
    check_times(now=now)
    now = now.astimezone(UTC)  # In another zone, adding a duration would count wall-clock time.
    if invitation.expires_at <= now:
        return None
    return GuestSession(
        tenant=invitation.tenant,
        task_id=invitation.task_id,
        invitation_id=invitation.id,
        user=invitation.guest,
        actions=invitation.actions,
        expires_at=now + min(ttl, invitation.expires_at - now),
    )
