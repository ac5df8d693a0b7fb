"""Keeps what each provider's pytest printed, and shows the part that the report does not tell."""

import re
from collections import defaultdict
from collections.abc import Iterator
from pathlib import Path

import click

from storeproof.commands.show import echo, say
from storeproof.launch.launcher import Child
from storeproof.launch.protocol import FailedOutside, Printed, Warned
from storeproof.launch.servers import Servers
from storeproof.problems import Problem, StoreproofError, abbreviate, count_of, problem
from storeproof.providers.redact import Redactor
from storeproof.report.causes import listed
from storeproof.report.files import log_file, write_log
from storeproof.systems import relative_path

MAX_LINES = 15
"""Of one traceback."""
MAX_OUTSIDE = 5
_OUR_WARNING = re.compile(r"^storeproof: (?!\d+ (?:orders|points) of ).*", re.M)
_CRASH = re.compile("Fatal Python error|Windows fatal exception")


class Output:
    def __init__(self, servers: Servers, out: Path, is_verbose: bool) -> None:
        self.is_verbose = is_verbose
        """Whether all of it is shown."""
        self._servers = servers
        self._out = out
        self._redact = Redactor(servers.entries.values())
        self._followed: dict[Child, int] = {}
        """How many bytes of a child's output have been shown."""
        self._kept: list[Child] = []
        self._quoted: set[Child] = set()
        """Those whose last lines are in a problem."""

    def heading(self, provider: str) -> None:
        names = self._servers.names
        server = self._servers.entries[provider].server
        say(f"{provider} ({names.index(provider) + 1} of {len(names)}): {server}")

    def follow(self, child: Child) -> None:
        """Prints what the child has added. It waits for a line's end, where no password is cut."""
        added = _bytes_of(child, self._followed.get(child, 0))
        if added := added if child.exit.done() else added[: added.rfind(b"\n") + 1]:
            if child not in self._followed:
                self.heading(child.provider)
            self._followed[child] = self._followed.get(child, 0) + len(added)
            click.echo(self._redact(added.decode(errors="replace")), nl=False)

    def finish(self, children: list[Child], is_cut_short: bool) -> None:
        """Writes the logs, and prints what the user would otherwise miss."""
        captured = [child for child in children if child.channel.output.exists()]
        unkept = []
        for child in captured:
            try:
                write_log(self._out, child.provider, self._text(child))
                self._kept.append(child)
            except StoreproofError:  # The report will say that its folder cannot be written.
                unkept.append(child)
        for child in captured if self.is_verbose else unkept:
            self.follow(child)
        if self.is_verbose or len(captured) < len(children):
            click.echo()
        if not self.is_verbose:
            self._show_failures_outside(self._kept)
            self._show_additions(self._kept)
        if is_cut_short:  # No report follows.
            for child in () if self.is_verbose else self._kept:
                echo([f"pytest's output on {child.provider} ended:", *_end_of(self._text(child))])
            echo(self.where_kept())

    def explained(self, code: str, cause: str, child: Child) -> Problem:
        """Gives a problem whose cure is the part of the child's output that shows it."""
        if not child.channel.output.exists():
            return problem(code, cause, "Read its output above.")
        cause += f" Its whole output is in {relative_path(log_file(self._out, child.provider))}."
        names = [one.name for one in child.events if isinstance(one, FailedOutside)]
        lines = _end_of(self._text(child))
        has_summary = any(isinstance(one, Warned) for one in child.events)
        if not (has_summary and code == "pytest-failed" and child.exit.result() == 1):
            self._quoted.add(child)
        elif names:
            return problem(code, cause, self._redact(f"These failed: {abbreviate(names)}."))
        else:
            lines = lines[-2:]  # What plugins added, such as a coverage report, is shown whole.
        return problem(code, cause, "\n".join(["It ended:", *lines]))

    def where_kept(self) -> Iterator[str]:
        if not self._kept:
            return
        names = [child.provider for child in self._kept]
        events = (one for child in self._kept for one in child.events)
        warnings = max((one.count for one in events if isinstance(one, Warned)), default=0)
        path = relative_path(log_file(self._out, "*" if names[1:] else names[0]))
        warned = f", with {count_of(warnings, 'warning')}" if warnings else ""
        yield f"pytest's output{warned}: {path}"

    def _show_failures_outside(self, children: list[Child]) -> None:
        """Shows each distinct error once, whichever files and providers had it."""
        alike: dict[str, list[tuple[str, str, list[str]]]] = defaultdict(list)
        for child in children:
            for one in child.events:
                if isinstance(one, FailedOutside):
                    lines = _end_of(click.unstyle(self._redact(one.text)))
                    key = "".join(lines[-2:])
                    alike[key].append((self._redact(one.name) or "pytest", child.provider, lines))
        for found in list(alike.values())[:MAX_OUTSIDE]:
            names = dict.fromkeys(name for name, _, _ in found)
            providers = dict.fromkeys(provider for _, provider, _ in found)
            echo([f"{abbreviate(names, 3)} failed on {listed(providers)}:"])
            echo([*(f"  {line}" for line in found[0][2]), ""])
        if len(alike) > MAX_OUTSIDE:
            echo([f"{count_of(len(alike) - MAX_OUTSIDE, 'more error')}: see pytest's output.", ""])

    def _show_additions(self, children: list[Child]) -> None:
        """Shows what plugins added to pytest's summary, what followed it, and our own warnings."""
        providers = defaultdict(list)
        for child in children:
            parts = _OUR_WARNING.findall(self._text(child))
            for one in child.events:
                if isinstance(one, Printed):
                    text = _bytes_of(child, one.start, one.end).decode(errors="replace")
                    text = _OUR_WARNING.sub("", self._redact(text)).strip("\r\n")
                    if one.end is not None:
                        parts.append(text)
                    elif child not in self._quoted:
                        parts.append("\n".join(_end_of(text)))
            if text := "\n".join(filter(None, parts)):
                providers[text].append(child.provider)
        for text, names in providers.items():
            say(f"pytest on {listed(names)} also printed:")
            click.echo(f"{text}\n")

    def _text(self, child: Child) -> str:
        return click.unstyle(self._redact(child.output))


def _bytes_of(child: Child, start: int, end: int | None = None) -> bytes:
    if not child.channel.output.exists():
        return b""
    with child.channel.output.open("rb") as file:
        file.seek(start)
        return file.read(-1 if end is None else end - start)


def _end_of(text: str) -> list[str]:
    """Quotes the last lines. Of a crash it quotes the first, which have the innermost calls."""
    crash = _CRASH.search(text)
    lines = [line.rstrip() for line in text[crash.start() if crash else 0 :].splitlines()]
    # pytest pads its headings to the whole width, so they would wrap once quoted.
    lines = [re.sub(r"([=_!-])\1{8,}", r"\1\1\1", line) for line in lines if line]
    return [f"| {line[:300]}" for line in (lines[:MAX_LINES] if crash else lines[-MAX_LINES:])]
