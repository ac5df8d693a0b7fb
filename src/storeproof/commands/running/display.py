"""Shows the progress of providers that print to files, and then what they printed."""

import os
import shutil
import sys
from pathlib import Path

import click

from storeproof import realtime
from storeproof.commands.show import say
from storeproof.launch.launcher import Child
from storeproof.launch.protocol import Advanced
from storeproof.launch.servers import Servers
from storeproof.providers.redact import Redactor
from storeproof.writing import write

LOG_SECONDS = 20
"""How often progress is printed where lines cannot be drawn again, as in CI."""
_ERASE_LINE_ABOVE = "\x1b[A\x1b[K"


class Display:
    def __init__(self, servers: Servers, out: Path) -> None:
        self._servers = servers
        self._out = out
        self._is_live = sys.stdout.isatty()
        self._drawn = 0
        self._logged_at = realtime.perf_counter()
        self.arguments: list[str] = []
        self.variables: dict[str, str] = {}
        """With these two, a child prints to its file as it would to this terminal."""
        if self._is_live:
            self.variables["COLUMNS"] = str(shutil.get_terminal_size().columns)
            self.arguments += [] if os.environ.get("NO_COLOR") else ["--color=yes"]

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

    def heading(self, provider: str) -> None:
        names = self._servers.names
        server = self._servers.entries[provider].server
        say(f"{provider} ({names.index(provider) + 1} of {len(names)}): {server}")

    def show_output(self, child: Child) -> None:
        """Prints a child's output, and keeps it in the report's folder."""
        if text := Redactor(self._servers.entries.values())(child.output):
            self.heading(child.provider)
            click.echo(text, nl=False)
            write(self._out / f"pytest-{child.provider}.log", click.unstyle(text).encode())


def _progress_of(child: Child) -> str:
    last = next((one for one in reversed(child.events) if isinstance(one, Advanced)), None)
    if last is None:
        return "starting"
    failed = f", {last.failed} failed" if last.failed else ""
    return f"{last.done} of {last.total} tests{failed}"
