"""The parts that every store of secrets is built and judged with."""

import base64
import copy
import dataclasses
import json
import traceback

import pytest
from cryptography.exceptions import InvalidTag
from sqlalchemy import Column, MetaData, Table, create_engine

from storeproof.suites.credentials import (
    AesGcmCipher,
    CredentialSuite,
    Secret,
    Unreadable,
    dump_tables,
    overwrite_value,
)
from storeproof.suites.credentials.clauses import issued
from storeproof.suites.credentials.sql import SqlCredentialStore
from storeproof.suites.kit.cipher import Sealer
from storeproof.suites.kit.clauses.secrecy import MARK, check_unreachable, marked
from storeproof.suites.kit.columns import Blob, Name
from storeproof.suites.kit.raw import forms_found

KEY = bytes(range(32))


def test_a_secret_prints_the_same_whatever_it_holds():
    printed = {show(Secret(content)) for content in (b"", MARK) for show in (str, repr, format)}

    assert printed == {"Secret(****)"}
    assert MARK.decode() not in repr(dataclasses.asdict(issued()))


def test_secrets_compare_by_content():
    assert len({Secret(b"a"), copy.deepcopy(Secret(b"a")), Secret(b"b")}) == 2
    assert Secret(b"a") != b"a"


def test_a_secret_refuses_text_without_quoting_it():
    with pytest.raises(ValueError, match=r"^a Secret wraps bytes, not str: encode it first$"):
        Secret("hunter2")


def test_the_cipher_never_repeats_a_blob_and_binds_key_and_context():
    cipher = AesGcmCipher(KEY)
    first, second = (cipher.encrypt(MARK, b"here") for _ in range(2))

    assert first != second
    assert AesGcmCipher(KEY).decrypt(first, b"here") == cipher.decrypt(second, b"here") == MARK
    for reader, context in (cipher, b"there"), (AesGcmCipher(KEY[::-1]), b"here"):
        with pytest.raises(InvalidTag):
            reader.decrypt(first, context)


def test_a_ciphers_own_words_stay_out_of_the_traceback():
    class Talkative:
        def decrypt(self, blob, context):
            raise RuntimeError(MARK)

    with pytest.raises(Unreadable, match="RuntimeError") as caught:
        Sealer(Talkative(), "family").open("id", b"blob")

    assert MARK.decode() not in "".join(traceback.format_exception(caught.value))


def test_a_sql_store_has_no_plaintext_default():
    with pytest.raises(ValueError, match="a cipher is required"):
        SqlCredentialStore(create_engine("sqlite://"), None)


def test_raw_cannot_be_claimed_without_cipher():
    with pytest.raises(ValueError, match="claim `cipher` too"):
        CredentialSuite.check_claims(frozenset({"raw"}))


@pytest.mark.parametrize("before", [b"", b"x", b"xx", b"x" * 50])
@pytest.mark.parametrize(
    "encode",
    [
        memoryview,
        repr,
        bytes.hex,
        lambda content: content.hex().upper(),
        base64.b64encode,
        base64.urlsafe_b64encode,
        base64.encodebytes,
        lambda content: json.dumps({"a": base64.encodebytes(content).decode()}),
    ],
)
def test_content_is_found_within_a_longer_value_in_any_form(before, encode):
    content = b"\xfb\xff\xfe\0" + MARK

    assert forms_found(content, [1, encode(before + content + b"after")])
    assert not forms_found(content, [1, encode(before + content[::-1] + b"after")])


def test_a_secret_is_reached_through_containers_and_closures():
    secret = marked()

    for holder in [{"a": (secret,)}], {MARK.decode(): 1}, lambda: secret, secret.expose:
        with pytest.raises(AssertionError, match="It holds the secret"):
            check_unreachable(holder, "It")
    check_unreachable([Secret(b"another"), marked, Secret], "It")


def test_the_dump_has_every_table_as_stored_and_overwrite_changes_one_row():
    engine, metadata = create_engine("sqlite://"), MetaData()
    table = Table("order", metadata, Column("id", Name()), Column("sealed", Blob))
    metadata.create_all(engine)
    with engine.begin() as connection:
        connection.execute(table.insert(), [{"id": id, "sealed": None} for id in "ab"])
        connection.exec_driver_sql("CREATE TABLE undeclared AS SELECT 'text', 7")

    overwrite_value(engine, table.c.sealed, b"new", id="b")

    assert dump_tables(engine) == [b"a", b"b", b"\x01new", b"text", b"7"]
    with pytest.raises(LookupError):
        overwrite_value(engine, table.c.sealed, b"new", id="c")
    engine.dispose()
