"""Fits lines to the terminal. A path or a command is never broken, so that it can be copied."""

import os
import re
import shutil
import sys
import textwrap
from collections.abc import Iterable, Iterator

NARROWEST = 40
_KEPT_WHOLE = re.compile(r"""\s*(To replay it: |"|File ")""")
"""A command, a line to paste, or a traceback's line that an editor can follow."""
_UNBROKEN = re.compile(r"`[^`]*`|\S+::\S*\[[^\]]*\]|\bSee \S+$")
"""A span of code, a test's id with its parameters, and a last pointer to a file."""
_SPACE = "\0"


def terminal_width() -> int | None:
    """Gives None for a file or a pipe, in which a line stays whole for `grep`."""
    if sys.stdout.isatty() or os.environ.get("COLUMNS", "").isdecimal():
        return max(NARROWEST, shutil.get_terminal_size().columns)
    return None


def fitted(lines: Iterable[str]) -> Iterator[str]:
    """Wraps each line that is too long. A text of several lines, such as a table, stays whole."""
    width = terminal_width()
    for line in lines:
        if width is None or len(line) <= width or "\n" in line or _KEPT_WHOLE.match(line):
            yield line
            continue
        start = re.match(r" *([0-9a-f]{8}  )?", line)
        assert start
        indent = " " * (start.end() + (0 if start[1] else 2))
        joined = _UNBROKEN.sub(lambda span: span[0].replace(" ", _SPACE), line)
        for part in textwrap.wrap(
            joined, width, subsequent_indent=indent, break_long_words=False, break_on_hyphens=False
        ):
            yield part.replace(_SPACE, " ")
