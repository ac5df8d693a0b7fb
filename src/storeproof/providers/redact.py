"""Keeps known passwords out of whatever is printed or saved."""

import html
import json
import re
from collections.abc import Callable, Iterable
from contextlib import suppress
from urllib.parse import quote, quote_plus, unquote, unquote_plus
from xml.sax.saxutils import escape

from storeproof.providers.api.base import Address, Settings
from storeproof.providers.registry import ConfiguredProvider

MASK = "***"

_EVERYDAY = {
    *("administrator", "changeme", "database", "default", "docker", "example", "manager"),
    *("localhost", "mariadb", "master", "oracle", "passwd", "password", "postgres", "postgresql"),
    *("public", "pytest", "python", "secret", "sqlite", "sqlserver", "storeproof", "system"),
    "testing",
}
_ENCODINGS: tuple[Callable[[str], str], ...] = (
    lambda text: quote(text, safe="", errors="replace"),
    lambda text: quote(text, safe=" +", errors="replace"),
    lambda text: quote(text, errors="replace"),
    lambda text: quote_plus(text, errors="replace"),
    lambda text: re.sub(r"%[0-9A-F]{2}", lambda code: code[0].lower(), text),
    lambda text: repr(text)[1:-1],
    lambda text: repr(text + '"')[1:-2],
    lambda text: ascii(text)[1:-1],
    lambda text: repr(text.encode(errors="replace"))[2:-1],
    lambda text: json.dumps(text)[1:-1],
    lambda text: json.dumps(text, ensure_ascii=False)[1:-1],
    escape,
    lambda text: escape(text, {'"': "&quot;"}),
    html.escape,
    lambda text: text.replace("}", "}}"),
    lambda text: text.replace('"', '""'),
    lambda text: text.replace("'", "''"),
)
_KEY = r"(?i:password|passwd|pwd|psw)"
_QUOTE = r"""(?:\\*['"]|&quot;|&\#x27;)"""
# What stands just before a password: in a URL, after its key, or in Oracle's user/password@.
_LEAD = rf"://[^\s:/]*:|{_KEY}{_QUOTE}?\s*(?:=|:|%3[Dd])\s*(?:b?{_QUOTE}|\{{|%7[Bb])?"
_FRAGMENT = 4
"""A piece of a password this long is masked beside an ellipsis, wherever it stands."""


class Redactor:
    def __init__(self, entries: Iterable[ConfiguredProvider]) -> None:
        self._rare: list[str] = []
        self._everyday: list[str] = []
        self.add(entries)

    def add(self, entries: Iterable[ConfiguredProvider]) -> None:
        for entry in entries:
            address = None
            if entry.settings.value:
                with suppress(Exception):
                    kind = entry.provider_class()
                    if kind.starts_server(entry.settings):
                        continue
                    address = kind(entry.settings).address()
                self.learn(entry.settings, address)

    def learn(self, settings: Settings, address: Address | None) -> "Redactor":
        """Adds a provider's password to those that are hidden.

        Without an address, whatever might be a password in the value is taken for one.
        """
        known = address or Address()
        names = (settings.name, known.user, known.database, known.host)
        words = _EVERYDAY | {name.casefold() for name in names if name}
        for password in {*known.passwords, *_guesses(settings.value, address is None)} - {""}:
            plain = password.isalpha() or password.isdigit()
            is_everyday = len(password) < (6 if plain else 4) or password.casefold() in words
            found = self._everyday if is_everyday else self._rare
            found[:] = sorted({*found, *_forms(password)}, key=len, reverse=True)
        return self

    def __call__(self, text: str) -> str:
        if len(text) < 2:  # Most are a blank reason, or a test's dot.
            return text
        for form in self._rare:
            text = text.replace(form, MASK)
        for form in self._everyday:
            if form in text:
                word = re.escape(form)
                text = re.sub(rf"({_LEAD}){word}(?!\w)", rf"\1{MASK}", text)
                text = re.sub(rf"(?<=[^\s/][/:]){word}(?=@)", MASK, text)
        if self._rare or self._everyday:
            text = self._mask_fragments(text)
        return text

    def _mask_fragments(self, text: str) -> str:
        """Hides the part of a password that is next to a cut.

        pytest cuts the middle out of a long value, and the start off a long difference.
        """
        pieces = re.split(r"(\.\.\.|…)", text)
        for i in range(1, len(pieces), 2):
            pieces[i - 1] = self._mask_head(pieces[i - 1])
            pieces[i + 1] = self._mask_tail(pieces[i + 1])
        text = "".join(pieces)
        for form in self._rare:
            if f"{form[-_FRAGMENT:]}@" in text:
                for start in range(1, len(form) - _FRAGMENT + 1):
                    text = text.replace(f"{form[start:]}@", f"{MASK}@")
        return text

    def _mask_head(self, text: str) -> str:
        for size, is_rare in self._overlaps(text, at_end=True):
            before = text[:-size]
            if (is_rare and size >= _FRAGMENT) or re.search(rf"(?:{_LEAD})\Z", before[-200:]):
                return before + MASK
        return text

    def _mask_tail(self, text: str) -> str:
        for size, is_rare in self._overlaps(text, at_end=False):
            after = text[size:]
            if (is_rare and size >= _FRAGMENT) or after.startswith(("@", ";", "&", "};")):
                return MASK + after
        return text

    def _overlaps(self, text: str, at_end: bool) -> list[tuple[int, bool]]:
        """Gives the sizes of the overlaps between one end of the text and a form, longest first."""
        found = set()
        for forms in (self._rare, self._everyday):
            for form in forms if text else ():
                edge = text[-len(form) :] if at_end else text[: len(form)][::-1]
                other = form if at_end else form[::-1]
                start = edge.find(other[0])
                while start >= 0:
                    if other.startswith(edge[start:]):
                        found.add((len(edge) - start, forms is self._rare))
                    start = edge.find(other[0], start + 1)
        return sorted(found, reverse=True)


def _forms(password: str) -> set[str]:
    """Gives a password's forms, encoded up to three times over.

    An ODBC string in a URL in a repr is encoded that often.
    """
    forms = {password}
    for _ in range(3 if len(password) < 100 else 1):
        forms |= {encode(form) for form in forms for encode in _ENCODINGS}
    return forms


def _guesses(value: str, unparsed: bool) -> set[str]:
    """Passwords as they were typed, for a provider that reports none or cannot parse them."""
    patterns = [
        r"://[^:/@]*:([^@]*)@",
        rf"{_KEY}\s*=\s*" + r"""(?:"((?:[^"]|"")*)"|'((?:[^'\\]|\\.|'')*)'|\{((?:[^}]|\}\})*)\})""",
        rf"[?&]\w*{_KEY}=([^&]*)",
    ]
    if unparsed:
        # Where the password ends is not known, so take each place where it might.
        patterns += [r"://[^:/]*:(.*)@", r"^[^/@]*/(?!/)(.*)@", r"^[^:/@]*:(?!//)(.*)@"]
        patterns += [
            rf"{_KEY}\s*=\s*['\"{{]?(.+?)(?:{end}|\Z)"
            for end in (";", r"\s", "&", r";[\w ]+=", r"\s\w+=", r"\Z")
        ]
        patterns += [r"^([^\s$%{<]{8,})$"]
    found = {
        group
        for pattern in patterns
        for match in re.finditer(pattern, value, re.DOTALL)
        for group in match.groups()
        if group
    }
    if unparsed:
        pieces = {piece for text in found - {value} for piece in re.split(r"[@;]", text)}
        found |= {piece for piece in pieces if "=" not in piece}
    return found | set(map(unquote, found)) | set(map(unquote_plus, found))
