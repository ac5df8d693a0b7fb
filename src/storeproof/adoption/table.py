"""Adds `[tool.storeproof]` to pyproject.toml."""

import json
import re
import tomllib
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from storeproof.problems import StoreproofError

PYPROJECT = Path("pyproject.toml")
WIDTH = 100


def render(table: dict[str, Any], name: str = "tool.storeproof") -> str:
    """Gives the table as TOML, with a section for each table in it but a short `env`."""
    return "\n".join(_sections(table, name))


def read_settings() -> dict[str, Any]:
    """Gives all of pyproject.toml."""
    try:
        return tomllib.loads(_text())
    except tomllib.TOMLDecodeError as error:
        cause = f"{PYPROJECT} cannot be read: {error}."
        cure = "Correct it, and save it with LF or CRLF at the ends of its lines."
        raise StoreproofError("bad-config", cause, cure) from None


def check_can_append(text: str) -> None:
    """Raises unless the text would add `[tool.storeproof]`, and change nothing else."""
    try:
        before, after = read_settings(), tomllib.loads(_text() + _addition(text))
        after["tool"].pop("storeproof")
        if after == {"tool": {}} | before:
            return
    except (tomllib.TOMLDecodeError, AttributeError, KeyError, TypeError):
        pass
    cause = f"{PYPROJECT} writes `tool` inline or as something other than a table."
    raise StoreproofError("bad-config", cause, "Write it as [tool.NAME] sections.")


def append(text: str) -> None:
    """Adds the text to the end, so that every comment and blank line stays where it is.

    If the disk is full, the file is cut back to what it was.
    """
    check_can_append(text)
    rest = _addition(text).encode()
    with PYPROJECT.open("ab", buffering=0) as file:
        size = file.tell()
        try:
            while rest:
                rest = rest[file.write(rest) :]
        except BaseException:
            file.truncate(size)
            raise


def _text() -> str:
    try:
        return PYPROJECT.read_bytes().decode("utf-8-sig")
    except FileNotFoundError:
        return ""


def _addition(text: str) -> str:
    old = _text()
    added = ("" if not old else "\n" if old.endswith("\n") else "\n\n") + text
    return added.replace("\n", "\r\n") if "\r\n" in old else added


def _sections(table: dict[str, Any], name: str) -> Iterator[str]:
    lines, inner = [], {}
    for key, value in table.items():
        line = f"{_key(key)} = {_value(value)}"
        if isinstance(value, dict) and (key != "env" or len(line) > WIDTH):
            inner[key] = value
        else:
            lines.append(line)
    if name == "tool.storeproof.app" and "django" not in table:
        lines += ["# A clean database for each test:", "# reset = true"]
    if name.endswith(".sqlite") and re.search(r'= "(sqlite[^"]*:/[^"]*)?"', "".join(lines)):
        lines.insert(0, "# The tests keep their own SQLite. Take this out for `reset` or `race`.")
    if lines or name.endswith(".app"):
        yield "\n".join([f"[{name}]", *lines, ""])
    for key, value in inner.items():
        yield from _sections(value, f"{name}.{_key(key)}")


def _value(value: Any) -> str:
    if isinstance(value, dict):
        return f"{{ {', '.join(f'{_key(k)} = {_value(v)}' for k, v in value.items())} }}"
    # JSON's strings, lists and booleans are TOML's too, but for this one character.
    return json.dumps(value, ensure_ascii=False).replace("\x7f", "\\u007f")


def _key(key: str) -> str:
    return key if re.fullmatch(r"[\w-]+", key, re.ASCII) else _value(key)
