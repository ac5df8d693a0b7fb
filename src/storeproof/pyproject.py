"""Finds and parses pyproject.toml. Every pytest run loads this, so it imports little."""

import re
from pathlib import Path
from typing import Any

NAME = "pyproject.toml"
MAX_KEY_PARTS = 200
# tomllib's time and memory grow with the square of a dotted key's length.
_LONG_KEY = rf"""(?:\.[ \t]*+(?:[\w-]++|"[^"\n]*+"|'[^'\n]*+')[ \t]*+){{{MAX_KEY_PARTS}}}"""


def read_tools(path: Path) -> dict[str, Any]:
    """The `tool` table. Raises OSError or ValueError."""
    import tomllib

    text = path.read_text(encoding="utf-8-sig")
    if re.search(_LONG_KEY, text):
        raise ValueError(f"a key has more than {MAX_KEY_PARTS} dotted parts")
    try:
        tools = tomllib.loads(text).get("tool")
    except RecursionError:
        raise ValueError("its arrays or tables are nested too deeply") from None
    return tools if isinstance(tools, dict) else {}


def has_table(path: Path) -> bool:
    """Whether the file has `[tool.storeproof]`, or is broken and seems to."""
    try:
        content = path.read_bytes()
        return b"storeproof" in content and "storeproof" in read_tools(path)
    except OSError:
        return False
    except ValueError:
        return b"tool.storeproof" in content


def nearest(start: Path) -> Path | None:
    """The first pyproject.toml at or above `start`."""
    return next(filter(Path.is_file, (folder / NAME for folder in (start, *start.parents))), None)


def nearest_table_below(root: Path, start: Path) -> Path | None:
    """The first one with our table on the way up from `start`, short of `root` and its parents."""
    folders = (folder for folder in (start, *start.parents) if not root.is_relative_to(folder))
    return next(filter(has_table, (folder / NAME for folder in folders)), None)
