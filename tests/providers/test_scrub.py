import html
import json
from urllib.parse import quote, quote_plus

import pytest
from _pytest._io.saferepr import saferepr

from storeproof.providers.redact import Redactor
from tests.providers.backends import entry_for, provider_for

PASSWORD = "Zq7'x\"}<&\\ é@/Wk"
URL = f"postgresql://app:{quote(PASSWORD, safe='')}@db/conf"


def scrubber(value, name="postgres"):
    return Redactor([entry_for(name, value)])


@pytest.mark.parametrize(
    "encode",
    [
        *(str, repr, ascii, quote, quote_plus, json.dumps, html.escape),
        lambda text: repr(text.encode()),
        lambda text: repr(repr(text)),
        lambda text: html.escape(repr(text), quote=False),
        lambda text: text.replace("}", "}}"),
        lambda text: quote_plus(text.replace("}", "}}")),
    ],
)
def test_every_encoding_is_masked(encode):
    redacted = scrubber(URL)(f"before {encode(PASSWORD)} after")
    assert "Zq7" not in redacted and "Wk" not in redacted
    assert redacted.startswith("before ") and redacted.endswith(" after")


@pytest.mark.parametrize("password", ["QWRTYZXVKJHGFD98", "QWRT"])
def test_a_password_is_masked_wherever_pytest_cuts_it(password):
    url = f"postgresql://app:{password}@db/conf"
    redact = scrubber(url)
    for padding in range(30):
        for text in (" " * padding + url + " " * 60, " " * 60 + url + " " * padding):
            assert not set(redact(saferepr(text, maxsize=60))) & set(password)


def test_the_end_of_a_password_is_masked_in_a_difference():
    redact = scrubber("postgresql://app:QWRTYZXVKJ@db/conf")
    assert redact("- ZXVKJ@db/conf") == "- ***@db/conf"


@pytest.mark.parametrize("word", ["postgres", "app", "a", "password", "accounts"])
def test_an_everyday_word_is_masked_only_as_a_password(word):
    redact = scrubber(f"postgresql://app:{word}@db/accounts")
    prose = f'test_x[{word}] failed: {word} said no for user "{word}" in /var/{word}/...'

    assert redact(prose) == prose
    for shape in ("x://app:{}@db", "password={} host=db", "PWD={{{}}};", "{{'password': '{}'}}"):
        assert redact(shape.format(word)) == shape.format("***")


@pytest.mark.parametrize(
    ("name", "value"),
    [
        ("postgres", "postgresql://app:Zq7xWk@Jv9yHn@db/conf"),
        ("postgres", "mysql://app:Zq7xWk@db:x/conf?sslpassword=Jv9yHn"),
        ("sqlserver", "Server=db;User Id=sa;Password=Zq7xWk;Jv9yHn"),
        ("oracle", "app/Zq7xWk@Jv9yHn@db:x/s"),
    ],
)
def test_a_value_that_cannot_be_parsed_is_scrubbed_too(name, value):
    redacted = scrubber(value, name)(f"{value!r}, Zq7xWk and Jv9yHn")
    assert "Zq7xWk" not in redacted and "Jv9yHn" not in redacted


def test_the_password_of_an_oracle_worker_is_known_to_every_process():
    value = "app/Zq7xWk@db/s"
    password = provider_for("oracle", value).url("storeproof_x").password
    assert password != "Zq7xWk"
    assert scrubber(value, "oracle")(password) == "***"


@pytest.mark.parametrize("value", ["local", "docker:postgres:17", "${{ secrets.URL }}", ""])
def test_a_value_without_a_password_masks_nothing(value):
    assert scrubber(value)(f"starting {value}...") == f"starting {value}..."
