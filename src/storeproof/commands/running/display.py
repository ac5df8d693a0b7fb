"""Shows the progress of providers that print to files."""

import os
import shutil
import sys

import click

from storeproof import realtime
from storeproof.launch.launcher import Child
from storeproof.launch.protocol import Advanced

LOG_SECONDS = 20
"""How often progress is printed where lines cannot be drawn again, as in CI."""
_ERASE_LINE_ABOVE = "\x1b[A\x1b[K"


class Display:
    def __init__(self, is_verbose: bool) -> None:
        self._is_live = sys.stdout.isatty()
        self._drawn = 0
        self._logged_at = realtime.perf_counter()
        self.arguments: list[str] = []
        self.variables: dict[str, str] = {}
        """With these two, a child prints to its file as it would to this terminal."""
        if self._is_live:
            self.variables["COLUMNS"] = str(shutil.get_terminal_size().columns)
            if is_verbose and not os.environ.get("NO_COLOR"):
                self.arguments.append("--color=yes")

    def draw(self, children: list[Child]) -> None:
        """Draws a line for each child, over the lines that it drew before."""
        lines = [f"{child.provider:10} {_progress_of(child)}" for child in children]
        if self._is_live:
            width = shutil.get_terminal_size().columns - 1
            text = "".join(f"{line[:width]}\n" for line in lines)
            click.echo(_ERASE_LINE_ABOVE * self._drawn + text, nl=False)
            self._drawn = len(lines)
        elif lines and realtime.perf_counter() > self._logged_at + LOG_SECONDS:
            self._logged_at = realtime.perf_counter()
            click.echo("\n".join(lines))

    def erase(self) -> None:
        self.draw([])


def _progress_of(child: Child) -> str:
    last = next((one for one in reversed(child.events) if isinstance(one, Advanced)), None)
    if last is None:
        return "starting"
    failed = f", {last.failed} failed" if last.failed else ""
    return f"{last.done} of {last.total} tests{failed}"
