"""One caller at a time."""

from collections.abc import Callable, MutableMapping
from dataclasses import replace
from datetime import UTC, datetime
from itertools import product
from operator import methodcaller as call
from typing import Any

from storeproof import clause
from storeproof.suites.kit.clauses.assertions import (
    UNFIT_NAMES,
    expect,
    expect_invalid,
    expect_refusal,
    expect_write,
    near_misses,
)
from storeproof.suites.kit.clauses.nul_characters import WITH_NUL, check_rest_kept, unless_refused
from storeproof.suites.kit.clauses.secrecy import (
    AWKWARD_SECRETS,
    check_unreachable,
    check_unspoken,
    marked,
)
from storeproof.suites.kit.errors import Conflict, NotFound, WrongState
from storeproof.suites.kit.names import LOOKALIKES, own_words
from storeproof.suites.kit.secret import Secret
from storeproof.suites.suspensions.clauses.samples import (
    ENVELOPE,
    WORKER,
    creating,
    described,
    expect_envelope,
    stored,
)
from storeproof.suites.suspensions.contract import Suspension, SuspensionStore

OTHERS = ["a rival", WORKER.upper(), WORKER.replace("e", "é"), WORKER[:-1]]

WORDS = own_words("envelope labels claim suspensions suspension sealed")
NAMES = [*LOOKALIKES, *WORDS]


class Calls:
    @clause("SUSPEND-01")
    def test_all_fields_read_back_equal_however_old(self, store: SuspensionStore) -> None:
        awkward = {
            "a": "",
            "A": " 🔑 ",
            "a.b": '"\\\n',
            "n": "007",
            "z": "null",
            "long": "é" * 5000,
        }
        long_ago = datetime(2001, 2, 3, 4, 5, 6, 789_012, tzinfo=UTC)

        assert store.get("bare") is None
        for record in (
            replace(described("bare"), labels={}),
            replace(described("awkward"), labels=awkward),
            replace(described("old"), created_at=long_ago),
        ):
            expect_write(store, creating(record), record)
            expect_envelope(store, record.id)

    @clause("SUSPEND-01")
    def test_changing_the_labels_of_an_argument_or_a_result_changes_nothing_stored(
        self, store: SuspensionStore
    ) -> None:
        def scribble_on(record: Suspension | None) -> None:
            if record and isinstance(record.labels, MutableMapping):
                record.labels["tool"] = "scribble"

        given = described()
        for record in store.create(given, ENVELOPE), given, store.get("id"):
            scribble_on(record)
        assert store.get("id") == described()
        scribble_on(store.claim("id", WORKER))
        assert store.get("id") == replace(described(), claimed_by=WORKER)

    @clause("SUSPEND-01")
    def test_a_duplicate_id_is_a_conflict_and_keeps_the_first_envelope(
        self, store: SuspensionStore
    ) -> None:
        for id, by in ("unclaimed", None), ("claimed", WORKER):
            record = stored(store, id, by=by)

            for envelope in ENVELOPE, marked("second"):
                expect_refusal(store, creating(described(id, envelope), envelope), Conflict, record)
            expect_envelope(store, id)

    @clause("SUSPEND-01")
    def test_names_are_kept_and_matched_exactly(self, store: SuspensionStore) -> None:
        records = [replace(described(name, marked(name)), operation=name) for name in NAMES]
        for record in records:
            expect(store, creating(record, marked(record.id)), record)

        for name, record in zip(NAMES, records, strict=True):
            expect_write(store, call("claim", name, name), replace(record, claimed_by=name))
            expect(store, call("reveal", name, name), marked(name))
            expect(store, call("remove", name), replace(record, claimed_by=name))

    @clause("SUSPEND-01")
    def test_nul_in_a_label_is_kept_replaced_or_refused(self, store: SuspensionStore) -> None:
        record = replace(described(), labels={WITH_NUL: WITH_NUL})

        for created in unless_refused(
            lambda: store.create(record, ENVELOPE), lambda: store.get("id")
        ):
            (label,) = created.labels.items()
            check_rest_kept(*label)
            assert store.get("id") == created

    @clause("SUSPEND-01-FAR")
    def test_after_many_others_the_oldest_is_still_taken_claimed_and_revealed(
        self, store: SuspensionStore, far: int
    ) -> None:
        oldest = stored(store, by=WORKER)
        for number in range(far):
            store.create(described(f"id {number}"), ENVELOPE)

        expect_refusal(store, creating(described()), Conflict, oldest)
        expect_refusal(store, call("claim", "id", "a rival"), Conflict, oldest)
        expect_envelope(store, "id")

    @clause("SUSPEND-02")
    def test_create_refuses_a_bad_name_a_claim_or_a_digest_that_is_not_the_envelopes(
        self, store: SuspensionStore
    ) -> None:
        flaws = [
            *product(["id", "operation"], UNFIT_NAMES),
            *product(["claimed_by"], [WORKER, ""]),
            *product(["envelope_digest"], near_misses(described().envelope_digest)),
        ]

        for altered in marked("altered"), Secret(ENVELOPE.expose()[:-1]), Secret(b""):
            expect(store, creating(described(), altered), ValueError, "with an altered envelope")
        expect_invalid(store, creating, described(), flaws)
        expect_envelope(store, "id")

    @clause("SUSPEND-02")
    def test_create_refuses_what_validate_refuses(
        self, open_store: Callable[..., SuspensionStore], store_options: dict[str, Any]
    ) -> None:
        seen: list[tuple[Suspension, Secret]] = []

        def validate(suspension: Suspension, envelope: Secret) -> None:
            seen.append((suspension, envelope))
            if envelope != ENVELOPE:
                raise ValueError("the arguments are not blanked out")

        store = open_store(**store_options, validate=validate)
        unblanked = described("id", marked("unblanked")), marked("unblanked")

        expect(store, creating(*unblanked), ValueError)
        assert store.get("id") is None
        expect_write(store, creating(described()), described())
        expect_refusal(store, creating(*unblanked), ValueError, described(), "with its id taken")
        assert unblanked in seen
        assert (described(), ENVELOPE) in seen
        expect_envelope(store, "id")

    @clause("SUSPEND-02")
    def test_every_operation_refuses_a_bad_name_ahead_of_any_other_error(
        self, store: SuspensionStore
    ) -> None:
        records = [stored(store, "unclaimed"), stored(store, "a", by=WORKER)]

        for bad in UNFIT_NAMES:
            calls = [call("get", bad), call("remove", bad)]
            for name in "claim", "reveal":
                calls += [call(name, bad, WORKER)]
                calls += [call(name, id, bad) for id in ("unclaimed", "a", "unknown")]
            for one in calls:
                expect(store, one, ValueError)
            assert [store.get(record.id) for record in records] == records

    @clause("SUSPEND-03")
    def test_only_reveal_gives_the_envelope_and_it_prints_masked(
        self, store: SuspensionStore
    ) -> None:
        check_unreachable(store.create(described(), ENVELOPE), "The result of create")
        check_unreachable(store.get("id"), "The result of get")
        check_unreachable(store.claim("id", WORKER), "The result of claim")

        revealed = store.reveal("id", WORKER)

        assert revealed == ENVELOPE
        check_unspoken([str(revealed), repr(revealed), f"{revealed}"], "Printed, the envelope")
        for again in call("get", "id"), call("claim", "id", WORKER), call("remove", "id"):
            record = again(store)
            check_unreachable(record, f"After reveal, the result of {again}")
            assert record == replace(described(), claimed_by=WORKER)

    @clause("SUSPEND-04")
    def test_the_first_claimant_sticks(self, store: SuspensionStore) -> None:
        bystander = stored(store, "bystander")
        claimed = replace(stored(store), claimed_by=WORKER)

        for _ in range(2):
            expect_write(store, call("claim", "id", WORKER), claimed)
            for by in OTHERS:
                expect_refusal(store, call("claim", "id", by), Conflict, claimed)
            expect(store, call("reveal", "id", WORKER), ENVELOPE)
        assert store.get("bystander") == bystander

    @clause("SUSPEND-05")
    def test_reveal_is_for_the_claimant_alone(self, store: SuspensionStore) -> None:
        stored(store, "another", by=WORKER)
        record = stored(store)
        expect_refusal(store, call("reveal", "id", WORKER), WrongState, record, "before a claim")
        store.claim("id", WORKER)

        for by in OTHERS:
            claimed = replace(record, claimed_by=WORKER)
            expect_refusal(store, call("reveal", "id", by), WrongState, claimed)
            expect(store, call("reveal", "id", WORKER), ENVELOPE)

    @clause("SUSPEND-05")
    def test_an_unknown_id_is_not_found(self, store: SuspensionStore) -> None:
        record = stored(store, by=WORKER)

        for name in "claim", "reveal":
            expect_refusal(store, call(name, "ID", WORKER), NotFound, record)
            assert store.get("ID") is None

    @clause("SUSPEND-06")
    def test_the_claimant_gets_the_exact_bytes_again_and_again(
        self,
        store: SuspensionStore,
        open_store: Callable[..., SuspensionStore],
        store_options: dict[str, Any],
    ) -> None:
        for id, envelope in AWKWARD_SECRETS.items():
            record = stored(store, id, envelope, WORKER)

            for handle in store, store, open_store(**store_options):
                assert handle.reveal(id, WORKER).expose() == envelope.expose(), id
                assert handle.get(id) == record

    @clause("SUSPEND-07")
    def test_remove_ends_both_parts_and_frees_the_id(self, store: SuspensionStore) -> None:
        bystander = stored(store, "bystander")

        for id, by in ("unclaimed", None), ("claimed", WORKER):
            record = stored(store, id, by=by)
            if by:
                store.reveal(id, by)

            expect(store, call("remove", id), record)

            assert (store.get(id), store.remove(id)) == (None, None)
            for name in "reveal", "claim":
                expect(store, call(name, id, WORKER), NotFound, "after remove")
            afresh = replace(described(id, marked("afresh")), labels={"new": "label"})
            expect_write(store, creating(afresh, marked("afresh")), afresh)
            expect(store, call("reveal", id, WORKER), WrongState, "when created afresh")
            store.claim(id, "a successor")
            expect(store, call("reveal", id, "a successor"), marked("afresh"))
        assert store.get("bystander") == bystander
        expect_envelope(store, "bystander")

    @clause("SUSPEND-08")
    def test_two_ids_may_hold_identical_envelopes(self, store: SuspensionStore) -> None:
        first, second = stored(store, "first"), stored(store, "second")

        expect_envelope(store, "first")
        assert store.get("second") == second
        expect(store, call("remove", "first"), replace(first, claimed_by=WORKER))
        expect_envelope(store, "second")
