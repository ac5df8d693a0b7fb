"""The CIPHER clauses, for any store that seals a secret with an injected cipher."""

from collections import defaultdict
from collections.abc import Callable, Collection, Iterable, Mapping
from dataclasses import dataclass
from typing import Any, ClassVar

import pytest

from storeproof import Database, clause
from storeproof.suites.kit.cipher import throwaway_cipher
from storeproof.suites.kit.clauses.assertions import expect
from storeproof.suites.kit.clauses.secrecy import check_unspoken, marked, words_of
from storeproof.suites.kit.errors import Unreadable
from storeproof.suites.kit.raw import forms_found
from storeproof.suites.kit.secret import Secret

ID = "é:1"


class WatchedCipher:
    """A real cipher that notes its blobs, and lets a clause step in."""

    def __init__(self) -> None:
        self.real = throwaway_cipher()
        self.blobs: dict[bytes, list[bytes]] = defaultdict(list)
        self.decryptions = 0
        self.failure: type[Exception] | None = None
        self.while_decrypting: Callable[[], object] = lambda: None

    def encrypt(self, plaintext: bytes, context: bytes) -> bytes:
        self._work()
        blob = self.real.encrypt(plaintext, context)
        self.blobs[bytes(context)].append(blob)
        return blob

    def decrypt(self, blob: bytes, context: bytes) -> bytes:
        self.decryptions += 1
        self._work()
        self.while_decrypting()
        return self.real.decrypt(bytes(blob), context)

    def _work(self) -> None:
        if self.failure:
            raise self.failure("the cipher is out of order")


@dataclass(frozen=True)
class Keeping:
    """How one contract's secret goes in, comes out and ends. Each takes the store and an id."""

    family: str
    put: Callable[[Any, str, Secret], object]
    """Gives the record that `get` should then show."""
    take: Callable[[Any, str], Secret]
    endings: Mapping[str, Callable[[Any, str], object]]

    def context(self, id: str) -> bytes:
        return f"{self.family}:{id}".encode()

    def reading(self, id: str) -> Callable[[Any], Secret]:
        return _Reading(self, id)


@dataclass(frozen=True)
class _Reading:
    keeping: Keeping
    id: str

    def __call__(self, store: Any) -> Secret:
        return self.keeping.take(store, self.id)

    def __repr__(self) -> str:
        return f"Reading the secret of {self.id!r}"


class Sealing:
    """The suite supplies the fixture `keeping`."""

    capabilities: ClassVar[Mapping[str, str]] = {
        "cipher": "seals its secrets with the injected cipher",
        "raw": "lets the suite read and alter what it has really stored",
    }
    hooks: ClassVar[Mapping[str, str | Collection[str]]] = {"raw": ("dump", "overwrite")}

    @classmethod
    def check_claims(cls, supports: frozenset[str]) -> None:
        if "raw" in supports and "cipher" not in supports:
            raise ValueError("`raw` checks what the cipher sealed: claim `cipher` too, or neither.")

    def dump(self, db: Database) -> Iterable[bytes | str]:
        """Every stored value. A blob may show as it is, as hex or as base64."""
        raise NotImplementedError

    def overwrite(self, db: Database, id: str, blob: bytes) -> None:
        """Replaces the record's stored blob, behind the store's back."""
        raise NotImplementedError

    @pytest.fixture
    def cipher(self) -> WatchedCipher:
        return WatchedCipher()

    @pytest.fixture
    def store_options(self, cipher: WatchedCipher) -> dict[str, Any]:
        return {"cipher": cipher}

    @clause("CIPHER-01", needs=("cipher", "raw"))
    def test_raw_storage_holds_the_blob_and_the_secret_in_no_form(
        self, store: Any, db: Database, cipher: WatchedCipher, keeping: Keeping
    ) -> None:
        keeping.put(store, ID, marked())

        check_unspoken(self.dump(db), "Raw storage")
        stored_blob(self.dump(db), cipher, keeping.context(ID))
        assert keeping.take(store, ID) == marked()
        check_unspoken(self.dump(db), "Once it has been read, raw storage")

    @clause("CIPHER-02", needs=("cipher", "raw"))
    def test_a_wrong_key_or_an_altered_or_copied_blob_is_unreadable(
        self,
        open_store: Callable[..., Any],
        store_options: dict[str, Any],
        db: Database,
        cipher: WatchedCipher,
        keeping: Keeping,
    ) -> None:
        writer = open_store(**store_options)
        # With equal secrets, a digest cannot do the work of the context.
        for id in ID, "other":
            keeping.put(writer, id, marked())
        blob, copied = (
            stored_blob(self.dump(db), cipher, keeping.context(id)) for id in (ID, "other")
        )
        forgeries = {"cut short": blob[:-1], "cut to one byte": blob[:1], "copied": copied}
        for place in 0, len(blob) // 2, len(blob) - 1:
            flipped = bytes([blob[place] ^ 1])
            forgeries[f"altered at byte {place}"] = blob[:place] + flipped + blob[place + 1 :]
        reader = open_store(**store_options)

        right_key, cipher.real = cipher.real, throwaway_cipher()
        expect(reader, keeping.reading(ID), Unreadable, "with another key")
        cipher.real = right_key
        for how, forgery in forgeries.items():
            self.overwrite(db, ID, forgery)
            expect(reader, keeping.reading(ID), Unreadable, f"with its blob {how}")
        self.overwrite(db, ID, blob)
        expect(reader, keeping.reading(ID), marked(), "with its blob put back")

    @clause("CIPHER-03", needs=("cipher", "raw"))
    def test_the_blob_is_erased_by_every_route_that_ends_its_use(
        self, store: Any, db: Database, cipher: WatchedCipher, keeping: Keeping
    ) -> None:
        for route, end in keeping.endings.items():
            keeping.put(store, route, marked())
            stored_blob(self.dump(db), cipher, keeping.context(route))

            end(store, route)

            values = list(self.dump(db))
            if any(forms_found(blob, values) for blob in cipher.blobs[keeping.context(route)]):
                raise AssertionError(f"The blob is still stored after {route}")

    @clause("CIPHER-05", needs="cipher")
    def test_a_failed_encrypt_stores_nothing(
        self,
        store: Any,
        open_store: Callable[..., Any],
        store_options: dict[str, Any],
        cipher: WatchedCipher,
        keeping: Keeping,
    ) -> None:
        cipher.failure = OSError
        with pytest.raises(Exception) as caught:
            keeping.put(store, ID, marked("lost"))
        cipher.failure = None

        check_unspoken(words_of(caught.value), "The error from create")
        for handle in store, (successor := open_store(**store_options)):
            assert handle.get(ID) is None
        keeping.put(successor, ID, marked("kept"))
        expect(successor, keeping.reading(ID), marked("kept"))

    @clause("CIPHER-05", needs="cipher")
    def test_a_failed_decrypt_is_unreadable_and_leaves_the_secret_to_be_had(
        self,
        open_store: Callable[..., Any],
        store_options: dict[str, Any],
        cipher: WatchedCipher,
        keeping: Keeping,
    ) -> None:
        keeping.put(open_store(**store_options), ID, marked())
        reader = open_store(**store_options)

        for failure in OSError, KeyError, ValueError:
            cipher.failure = failure
            expect(reader, keeping.reading(ID), Unreadable, f"as decrypt raises {failure.__name__}")
        cipher.failure = None
        expect(open_store(**store_options), keeping.reading(ID), marked(), "once decrypt works")


class SealingApart(Sealing):
    """For a store whose records do not include their secret."""

    @clause("CIPHER-04", needs="cipher")
    def test_get_works_without_decrypting(
        self, store: Any, cipher: WatchedCipher, keeping: Keeping
    ) -> None:
        record = keeping.put(store, ID, marked())
        cipher.failure, cipher.decryptions = OSError, 0

        assert store.get(ID) == record
        assert cipher.decryptions == 0


def stored_blob(values: Iterable[object], cipher: WatchedCipher, context: bytes) -> bytes:
    """Fails if there is none, as then the dump, or the absence of a secret from it, is no proof."""
    __tracebackhide__ = True
    if context not in cipher.blobs:
        raise AssertionError(f"encrypt must get the context {context!r}; got {list(cipher.blobs)}")
    held = list(values)
    for blob in cipher.blobs[context]:
        if forms_found(blob, held):
            return blob
    raise AssertionError("The cipher's blob is not in the dump, as it is, as hex or as base64")
