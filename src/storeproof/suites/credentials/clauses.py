"""The credential clauses."""

from collections.abc import Callable
from dataclasses import replace
from datetime import UTC, datetime
from itertools import product
from operator import methodcaller as call
from typing import Any

from storeproof import clause
from storeproof.hazards import Crash
from storeproof.suites.credentials.contract import Credential, CredentialStore
from storeproof.suites.kit.clauses.assertions import (
    CREATED,
    DEADLINE,
    UNFIT_NAMES,
    Call,
    expect,
    expect_invalid,
    expect_refusal,
    expect_write,
)
from storeproof.suites.kit.clauses.base import sole_winner
from storeproof.suites.kit.clauses.races import Contest, Contests
from storeproof.suites.kit.clauses.secrecy import (
    AWKWARD_SECRETS,
    check_unspoken,
    logs_heard,
    marked,
)
from storeproof.suites.kit.clock import MINUTE
from storeproof.suites.kit.errors import Conflict
from storeproof.suites.kit.names import LOOKALIKES, own_words
from storeproof.suites.kit.secret import Secret

TOKEN = marked()
LONG_AGO = datetime(2001, 2, 3, 4, 5, 6, 789_012, tzinfo=UTC)

WORDS = own_words("token sealed subject credentials credential")
NAMES = [*LOOKALIKES, *WORDS]


def issued(id: str = "id", token: Secret = TOKEN) -> Credential:
    return Credential(id, "the subject", token, CREATED, DEADLINE)


def lapsed(id: str) -> Credential:
    return replace(issued(id), created_at=LONG_AGO, expires_at=LONG_AGO + MINUTE)


def creating(credential: Credential) -> Call:
    return call("create", credential)


class Calls(Contests):
    @clause("CRED-01")
    def test_every_field_and_the_exact_token_read_back_even_past_expiry(
        self,
        store: CredentialStore,
        open_store: Callable[..., CredentialStore],
        store_options: dict[str, Any],
    ) -> None:
        credentials = [lapsed("lapsed"), *(issued(*pair) for pair in AWKWARD_SECRETS.items())]

        assert store.get("lapsed") is None
        for credential in credentials:
            expect_write(store, creating(credential), credential)
        successor = open_store(**store_options)
        for credential in credentials:
            expect(successor, call("get", credential.id), credential)

    @clause("CRED-01")
    def test_every_operation_refuses_a_bad_name(self, store: CredentialStore) -> None:
        expect_invalid(store, creating, issued("a"), product(["id", "subject"], UNFIT_NAMES))

        for name, bad in product(["get", "delete"], UNFIT_NAMES):
            expect_refusal(store, call(name, bad), ValueError, issued("a"))

    @clause("CRED-02")
    def test_a_duplicate_id_is_a_conflict_and_keeps_the_first_token(
        self, store: CredentialStore
    ) -> None:
        for first in issued("live"), lapsed("lapsed"):
            store.create(first)
            rival = replace(issued(first.id, marked("second")), subject="another")

            for duplicate in first, rival:
                expect_refusal(store, creating(duplicate), Conflict, first)

    @clause("CRED-02-FAR")
    def test_after_many_others_the_oldest_are_still_taken_and_readable(
        self, store: CredentialStore, far: int
    ) -> None:
        oldest = [lapsed("lapsed"), issued("live")]
        for credential in *oldest, *(issued(f"id {number}") for number in range(far)):
            store.create(credential)

        for first in oldest:
            expect_refusal(store, creating(issued(first.id, marked("second"))), Conflict, first)

    @clause("CRED-03")
    def test_delete_removes_only_that_exact_id(self, store: CredentialStore) -> None:
        credentials = [replace(issued(name, marked(name)), subject=name) for name in NAMES]
        for credential in credentials:
            expect(store, creating(credential), credential)

        for credential in credentials:
            assert store.get(credential.id) == credential
            store.delete(credential.id)
            assert store.get(credential.id) is None

    @clause("CRED-03")
    def test_delete_succeeds_when_the_id_is_absent_and_frees_it(
        self, store: CredentialStore
    ) -> None:
        store.create(issued("bystander"))

        for token in marked("first"), marked("second"):
            for _ in range(2):
                expect(store, call("delete", "id"), None)
                assert store.get("id") is None
            expect_write(store, creating(issued("id", token)), issued("id", token))
        assert store.get("bystander") == issued("bystander")

    @clause("CRED-04")
    def test_the_token_is_in_no_str_repr_error_or_log_record(self, store: CredentialStore) -> None:
        with logs_heard() as logs:
            created, read = store.create(issued()), store.get("id")
            assert read is not None
            for shown in created, created.token, read, read.token, store:
                check_unspoken([str(shown), repr(shown)], f"Printed, a {type(shown).__name__}")
            expect(store, creating(issued("id", marked("second"))), Conflict)
            expect(store, creating(replace(issued(), subject="")), ValueError)
            store.delete("id")

        check_unspoken(logs, "A log record")

    @clause("CRED-05")
    def test_one_of_rival_creates_wins_and_its_token_is_the_stored_one(
        self, store: CredentialStore, crowd: Contest
    ) -> None:
        for id in crowd.ids:
            rivals = [replace(issued(id, marked(by)), subject=by) for by in crowd.actors]

            attempts = crowd(*map(creating, rivals))

            winner = sole_winner(attempts, Conflict)
            assert [winner.value, store.get(id)] == [rivals[attempts.index(winner)]] * 2

    @clause("CRED-05-ORDERS", needs="interleave")
    def test_in_every_order_one_create_wins(self, store: CredentialStore, pair: Contest) -> None:
        self.test_one_of_rival_creates_wins_and_its_token_is_the_stored_one(store, pair)

    @clause("CRED-01-CRASH", needs="crash")
    def test_a_create_that_crashes_anywhere_leaves_the_whole_credential_or_a_free_id(
        self,
        open_store: Callable[..., CredentialStore],
        store_options: dict[str, Any],
        crash: Crash,
    ) -> None:
        crash(creating(issued()))

        successor, second = open_store(**store_options), issued("id", marked("second"))
        if successor.get("id") != issued():
            assert successor.get("id") is None
            expect_write(successor, creating(second), second)
