"""Starts a run's servers once, and then a pytest process for each provider."""

import os
import subprocess
import sys
from collections.abc import Callable, Collection, Mapping, Sequence
from contextlib import ExitStack, suppress
from typing import IO

from msgspec.structs import replace

from storeproof import realtime
from storeproof.concurrency.threads import spawn
from storeproof.config import Project
from storeproof.observe.guard.journal import Journal
from storeproof.problems import StoreproofError, choices
from storeproof.providers.lifecycle.handoff import Handoff, sweep, updated, updates_for
from storeproof.providers.lifecycle.startup import interrupt_on_termination, start_providers
from storeproof.providers.redact import Redactor
from storeproof.providers.registry import resolve

STOP_SECONDS = 30
DISCONNECT_SECONDS = 0.5
"""For a server to notice that a process has died."""


class Processes:
    def __init__(
        self,
        project: Project,
        only: Collection[str],
        journal: Journal,
        cleanup: ExitStack,
        say: Callable[[str], None],
    ) -> None:
        """Closing `cleanup` stops the servers. `only` may narrow the run to some providers."""
        self.registry = resolve(project.config, os.environ)
        self._say = say
        given = self.registry.entries
        sql = [name for name, entry in given.items() if entry.sql]
        for name in only:
            if name not in sql:
                cause = f"--storeproof-provider names {name!r}, which is no SQL provider."
                raise StoreproofError("bad-config", cause, choices(name, sql))
        interrupt_on_termination(cleanup)
        found = start_providers((given[name] for name in only or given), cleanup, say)
        updates = updates_for(found, self.registry)
        self.entries = updated(self.registry, updates)
        self._handoff = Handoff(os.urandom(4).hex(), journal.folder, str(project.root), updates)
        ready = [entry for entry in found if entry.status == "ready"]
        self.names = [e.name for e in ready if e.sql and (e.listed or e.name in only)]
        """The providers that get a process."""
        self.others = [entry.name for entry in ready if entry.name not in self.names]
        """Their suites run in the first provider's process."""

    def pytest(
        self,
        name: str,
        arguments: Sequence[str],
        environ: Mapping[str, str] | None = None,
        output: IO[bytes] | None = None,
    ) -> int:
        """Runs it to its end, leaves none of its databases, and gives its exit code.

        Several may run at once. What goes to `output` is for the caller to redact.
        """
        also = self.others if name == self.names[0] else []
        handoff = replace(self._handoff, id=os.urandom(4).hex(), is_part=True, also=also)
        process = subprocess.Popen(
            [sys.executable, "-m", "pytest", f"--storeproof-provider={name}", *arguments],
            env={**os.environ, **(environ or {}), **handoff.environ()},
            stdout=output,
            stderr=output or subprocess.PIPE,
        )
        copying = spawn(lambda: self._copy_redacted(process.stderr))
        try:
            return process.wait()
        finally:
            _stop(process)
            # A process that a test left may hold the pipe open.
            with suppress(TimeoutError):
                copying.result(1)
            self._sweep([name, *also], handoff.id, has_died=process.returncode != 0)

    def _copy_redacted(self, errors: IO[bytes] | None) -> None:
        """pytest reports a conftest's error here, before any plugin can take a password out."""
        redact = Redactor(self.entries.values())
        for line in errors or ():
            print(redact(line.decode(errors="replace")), end="", file=sys.stderr, flush=True)

    def _sweep(self, names: list[str], run: str, has_died: bool) -> None:
        if has_died:
            realtime.sleep(DISCONNECT_SECONDS)
        for name in sweep(map(self.entries.__getitem__, names), run):
            self._say(f"databases may be left on {name}: see `storeproof clean`")


def _stop(process: subprocess.Popen[bytes]) -> None:
    """Ctrl-C reaches the process by itself, but a signal that was sent to this one does not."""
    with suppress(KeyboardInterrupt, subprocess.TimeoutExpired):
        with suppress(subprocess.TimeoutExpired):
            process.wait(2)
        process.terminate()
        process.wait(STOP_SECONDS)
    process.kill()
    process.wait()
