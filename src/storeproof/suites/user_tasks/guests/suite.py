"""The suite for guest sessions."""

import base64
import hashlib
import re
from collections.abc import Callable, Mapping
from datetime import datetime, timedelta
from operator import methodcaller as call
from typing import Any

import pytest

from storeproof import Database, clause
from storeproof.hazards import Race
from storeproof.suites.kit.clauses.base import ROUNDS, THREADS, all_succeed
from storeproof.suites.kit.clauses.long_histories import LongHistories
from storeproof.suites.kit.clock import MINUTE, START, TICK
from storeproof.suites.kit.raw import forms_found
from storeproof.suites.user_tasks.dumping import DumpedSuite
from storeproof.suites.user_tasks.guests.contract import GuestSessions
from storeproof.suites.user_tasks.records import GuestSession, Invitation
from storeproof.suites.user_tasks.samples import (
    LONGEST,
    NAMES,
    SPLITS,
    TENANT,
    WORDS,
    new_invitation,
)

TTL = 10 * MINUTE + TICK

Opener = Callable[..., GuestSessions]
Address = tuple[str, str, str]
"""A tenant, a task's id and an invitation's."""

ADDRESSES: list[Address] = [
    *((TENANT, "task", id) for id in ("first", "second", "FIRST", "first ", "first:x", "%")),
    *((TENANT, id, "first") for id in ("other", "TASK", "task ", "task:first", "tas_")),
    *((tenant, "task", "first") for tenant in ("other", "ACME", "acme ")),
    (TENANT, "task:first", "x"),
    *((tenant, task_id, "first") for tenant, task_id in SPLITS[1::4]),
]


class GuestSessionsSuite(LongHistories, DumpedSuite[GuestSessions]):
    """Enrol with `create(self, db, ttl)`."""

    @pytest.fixture
    def store_options(self) -> dict[str, Any]:
        return {"ttl": TTL}

    @clause("TASK-GUEST-01")
    def test_a_credential_resolves_on_any_handle_to_its_whole_session(
        self, store: GuestSessions, open_store: Opener
    ) -> None:
        longest = new_invitation(LONGEST, LONGEST, LONGEST, actions=NAMES)
        invitations = [new_invitation(), longest, new_invitation(" a:b ", "é", actions=())]
        credentials = [issued(store, invitation) for invitation in invitations]

        for handle in store, open_store(ttl=TTL):
            got = [handle.resolve(credential, START) for credential in credentials]
            assert got == [session(invitation, START + TTL) for invitation in invitations]
        for credential in credentials:
            assert re.fullmatch("[A-Za-z0-9_-]{43,}=*", credential), "not 32 URL-safe bytes"

    @clause("TASK-GUEST-02")
    def test_blank_unknown_and_altered_credentials_and_hashes_resolve_to_nothing(
        self, store: GuestSessions
    ) -> None:
        invitation = new_invitation()
        good = issued(store, invitation)
        wrong = ["", " ", "%", "é🔑", "A" * 43, "A" * 5000, invitation.token_hash]
        wrong += [good[:-1], good[1:], good + "A", good + " ", " " + good, good + "=", good + "\0"]
        wrong += [good.upper(), good.lower(), hashlib.sha256(good.encode()).hexdigest()]
        # The next character differs in the bits that base64 leaves unused at the end.
        wrong += [good[:at] + chr(ord(good[at]) + 1) + good[at + 1 :] for at in (0, 20, 42)]

        assert [one for one in wrong if one != good and store.resolve(one, START)] == []
        assert store.resolve(good, START) == session(invitation, START + TTL)

    @clause("TASK-GUEST-03")
    def test_a_session_ends_with_its_ttl_or_its_invitation_however_it_is_used(
        self, open_store: Opener
    ) -> None:
        for ttl, lifetime in (TTL, TTL + TICK), (TTL, TTL - TICK), (TTL, MINUTE), (MINUTE, TTL):
            store, invitation = open_store(ttl=ttl), new_invitation(expires_at=START + lifetime)
            credential, end = issued(store, invitation), START + min(ttl, lifetime)

            for now in START, START + (end - START) / 2, end - TICK:
                assert store.resolve(credential, now) == session(invitation, end)
            later = issued(store, invitation, end - TICK)
            its_end = min(end - TICK + ttl, invitation.expires_at)
            assert store.resolve(later, end - TICK) == session(invitation, its_end)
            assert store.resolve(credential, end) is None
            assert store.resolve(credential, end + TICK) is None

    @clause("TASK-GUEST-04")
    def test_an_expired_invitation_gets_no_credential(self, store: GuestSessions) -> None:
        for late in timedelta(0), TICK, TTL:
            assert store.issue(new_invitation(expires_at=START - late), START) is None

        nearly = new_invitation(expires_at=START + TICK)
        assert store.resolve(issued(store, nearly), START) == session(nearly, START + TICK)

    @clause("TASK-GUEST-05")
    def test_a_task_sweep_ends_all_its_sessions_and_no_others(self, store: GuestSessions) -> None:
        held = populate(store)
        swept = [(TENANT, "tas_"), (TENANT, "task"), SPLITS[1]]

        for count, (tenant, task_id) in enumerate(swept, 1):
            store.revoke(tenant, task_id)
            assert live(store, held) == [a for a in ADDRESSES if a[:2] not in swept[:count]] * 2
        assert store.resolve(issued(store, new_invitation()), START) is not None

    @clause("TASK-GUEST-05")
    def test_a_name_may_be_a_word_that_a_store_uses_itself(self, store: GuestSessions) -> None:
        held = {word: issued(store, new_invitation(word, word)) for word in WORDS}

        for word, credential in held.items():
            assert store.resolve(credential, START) == session(
                new_invitation(word, word), START + TTL
            )
            store.revoke(TENANT, word)
            assert store.resolve(credential, START) is None

    @clause("TASK-GUEST-05-FAR")
    def test_the_oldest_of_many_sessions_still_resolves_and_is_still_swept(
        self, store: GuestSessions, far: int
    ) -> None:
        credentials = [issued(store, new_invitation()) for _ in range(far)]
        probes = [credentials[0], credentials[far // 2], credentials[-1]]

        assert None not in [store.resolve(credential, START) for credential in probes]
        store.revoke(TENANT, "task")
        assert [store.resolve(credential, START) for credential in probes] == [None] * 3

    @clause("TASK-GUEST-06")
    def test_an_invitation_sweep_ends_all_its_sessions_and_no_others(
        self, store: GuestSessions
    ) -> None:
        held = populate(store)
        swept = [(TENANT, "task", id) for id in ("%", "first", "first:x")]

        for count, address in enumerate(swept, 1):
            store.revoke(*address)
            assert live(store, held) == [a for a in ADDRESSES if a not in swept[:count]] * 2
        assert store.resolve(issued(store, new_invitation(id="first")), START) is not None

    @clause("TASK-GUEST-07")
    def test_sweeps_under_another_tenant_of_unknown_ids_or_repeated_are_harmless(
        self, store: GuestSessions
    ) -> None:
        store.revoke(TENANT, "task")
        kept, swept = (issued(store, new_invitation(id=id)) for id in ("kept", "swept"))

        for _ in range(2):
            store.revoke(TENANT, "task", "swept")
            store.revoke(TENANT, "task", "unknown")
            for tenant, task_id in ("other", "task"), (TENANT, "unknown"):
                store.revoke(tenant, task_id)
                store.revoke(tenant, task_id, "kept")

            assert store.resolve(kept, START) == session(new_invitation(id="kept"), START + TTL)
            assert store.resolve(swept, START) is None

    @clause("TASK-GUEST-08")
    def test_a_sweep_shows_at_once_on_a_handle_that_had_resolved_the_credential(
        self, store: GuestSessions, open_store: Opener
    ) -> None:
        handles = [store, open_store(ttl=TTL), open_store(ttl=TTL)]

        for sweeper, invitation_id in (handles[0], None), (handles[1], "invitation"):
            credential = issued(store, new_invitation())
            assert None not in [handle.resolve(credential, START) for handle in handles]

            sweeper.revoke(TENANT, "task", invitation_id)
            assert [handle.resolve(credential, START) for handle in handles] == [None] * 3

    @clause("TASK-GUEST-09", needs="raw")
    def test_the_credential_is_in_neither_the_session_nor_the_stored_data(
        self, store: GuestSessions, db: Database
    ) -> None:
        credential = issued(store, new_invitation())
        resolved = store.resolve(credential, START)
        assert resolved is not None
        stored = list(self.dump(db))

        digest = hashlib.sha256(credential.encode()).digest()
        assert forms_found(digest, stored), "The dump lacks the credential's SHA-256: no proof"
        for secret in credential.encode(), base64.urlsafe_b64decode(credential + "=="):
            assert forms_found(secret, [*stored, vars(resolved)]) == []

    @clause("TASK-GUEST-10")
    def test_simultaneous_issues_give_distinct_working_credentials(
        self, store: GuestSessions, race: Race
    ) -> None:
        for number in range(ROUNDS):
            invitations = [new_invitation(f"task {number}", f"{n % 2}") for n in range(THREADS)]

            credentials = all_succeed(race(*(call("issue", one, START) for one in invitations)))

            assert len(set(credentials) - {None}) == THREADS
            got = [store.resolve(credential, START) for credential in credentials]
            assert got == [session(invitation, START + TTL) for invitation in invitations]


def issued(store: GuestSessions, invitation: Invitation, now: datetime = START) -> str:
    credential = store.issue(invitation, now)
    assert credential is not None, "A live invitation got no credential"
    return credential


def session(invitation: Invitation, end: datetime) -> GuestSession:
    return GuestSession(
        tenant=invitation.tenant,
        task_id=invitation.task_id,
        invitation_id=invitation.id,
        user=f"guest:{invitation.task_id}:{invitation.id}",
        actions=invitation.actions,
        expires_at=end,
    )


def populate(store: GuestSessions) -> dict[str, Address]:
    """Two sessions at each address, by credential."""
    return {issued(store, new_invitation(a[1], a[2], a[0])): a for a in ADDRESSES * 2}


def live(store: GuestSessions, held: Mapping[str, Address]) -> list[Address]:
    return [address for credential, address in held.items() if store.resolve(credential, START)]
