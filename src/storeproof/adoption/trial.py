"""Runs a sample of the tests under each guess, until one works or the time is up."""

import os
import re
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import ExitStack, contextmanager
from dataclasses import replace
from pathlib import Path

import msgspec

from storeproof import realtime
from storeproof.adoption.events import AnyEvent, Collected, Sample, Tried
from storeproof.adoption.guess import Guess
from storeproof.adoption.reading import Reading
from storeproof.adoption.revising import pruned, revisions, revisions_on_sqlite
from storeproof.adoption.seen import Seen
from storeproof.config import Config, Project
from storeproof.launch.launcher import Child, Launcher, launching_in
from storeproof.launch.protocol import Stopped, Task
from storeproof.problems import StoreproofError, change_texts, one_line
from storeproof.providers.redact import MASK, Redactor
from storeproof.providers.registry import resolve

SECONDS = 52
FOR_SQLITE_SECONDS = 12
"""The end of the time is kept for SQLite, once a test has ended on the server."""
SAMPLE_SECONDS = 8
"""How long a sample goes on after the first test that showed something, which may be slow."""
STOP_SECONDS = 2
"""How long a child has to end its test, and then to act on SIGTERM."""
MAX_GUESSES = 8
VARIABLE = "STOREPROOF_POSTGRES"


class Trial:
    """Make one with `trying`."""

    def __init__(
        self, launcher: Launcher, arguments: Sequence[str], reading: Reading, end: float
    ) -> None:
        assert launcher.servers
        self.providers = sorted(launcher.servers.names, key=lambda name: name == "sqlite")
        """A server comes first, since only it can show a test that stays on SQLite."""
        self._launcher = launcher
        self._arguments = ["--continue-on-collection-errors", *arguments, "--color=no"]
        self._reading = reading
        self._redact = Redactor(launcher.servers.entries.values())
        self._end = end
        self._model: Seen | None = None
        """The first run in which tests worked. Later ones collect and run only its tests."""

    def check(self, config: Config) -> list[Seen]:
        """Runs the sample once on each provider."""
        return [self._run(config, name) for name in self.providers if self._has_time(name)]

    def alternative_to(self, runs: list[Seen]) -> Guess | None:
        """Looks for a guess that works, in the time that is left after a check that failed."""
        has_tests = any(seen.tests for seen in runs)
        if has_tests and any(s.shows_a_fault for s in runs) and self._has_time(self.providers[0]):
            guess, found = self.search()
            if all(seen.worked and not seen.shows_a_fault for seen in found):
                return guess
        return None

    def search(self) -> tuple[Guess, list[Seen]]:
        """Gives the best guess, and what it showed on each provider."""
        reading, first = self._reading, self.providers[0]
        guess, seen = self._best(reading.guess, first, lambda g, s: revisions(g, s, reading))
        runs = [seen]
        if first == "sqlite":
            has_own_engine = any(test.has_own_engine for test in seen.tests)
            # With such a value, the engine on SQLite may be the one that the variable names.
            is_named = any(one.on_sqlite is not None for one in guess.variables.values())
            redirect = has_own_engine and (not is_named or reading.untried().redirect)
            guess = replace(guess, redirect=redirect)
        elif guess.has_libpq_variables and seen.reached and not reading.knows_sqlite:
            guess = replace(guess, only=first)
        elif "sqlite" in self.providers and self._has_time("sqlite"):
            guess, on_sqlite = self._best(guess, "sqlite", revisions_on_sqlite)
            runs.append(on_sqlite)
            is_unfit = not on_sqlite.worked and (on_sqlite.failed or not on_sqlite.is_cut_short)
            if seen.worked and is_unfit and not reading.knows_sqlite:
                guess = replace(guess, only=first)
        if not any(test.shows_something for test in seen.tests) and not seen.is_whole:
            guess = replace(guess, redirect=reading.untried().redirect)
        return pruned(guess, runs), runs

    def _best(
        self, guess: Guess, provider: str, revise: Callable[[Guess, Seen], Iterable[Guess]]
    ) -> tuple[Guess, Seen]:
        tried = [guess.table()]
        seen = self._run(guess.config(), provider)
        while len(tried) < MAX_GUESSES and self._has_time(provider):
            other = next((one for one in revise(guess, seen) if one.table() not in tried), None)
            if other is None:
                break
            tried.append(other.table())
            found = self._run(other.config(), provider)
            # Tests that fail for want of tables must not replace the error of a broken migration.
            is_fair = other.schemas == guess.schemas or len(found.worked) > len(found.failed)
            # Tests that can only fail on the server are truer there than on SQLite in its place.
            has_left_sqlite = seen.has_only_own_engines and other.redirect > guess.redirect
            if is_fair and (found.is_better_than(seen) or (has_left_sqlite and found.tests)):
                guess, seen = other, found
        return guess, seen

    def _end_on(self, provider: str) -> float:
        is_last = provider == self.providers[-1]
        return self._end - (0 if is_last else FOR_SQLITE_SECONDS)

    def _has_time(self, provider: str) -> bool:
        return realtime.perf_counter() < self._end_on(provider) - STOP_SECONDS

    def _run(self, config: Config, provider: str) -> Seen:
        model = self._model
        tests = [test.test for test in model.tests] if model and not model.is_whole else []
        sample = Sample(str(Path.cwd()), config, self._reading.first_files(), tests)
        advice = config.app.on(provider).advice
        task = Task("storeproof.plugin.tasks.trial:Trying", msgspec.to_builtins(sample), advice)
        child = self._launcher.start(self._arguments, provider, task=task, events=AnyEvent)
        stop_at, has_begun = self._end, False

        def stop_in_time() -> None:
            nonlocal stop_at, has_begun
            now = realtime.perf_counter()
            tried = (event for event in child.events if isinstance(event, Tried))
            if not has_begun and any(test.shows_something for test in tried):
                has_begun, stop_at = True, min(now + SAMPLE_SECONDS, self._end_on(provider))
            _stop(child, now - stop_at)

        list(self._launcher.as_they_end(stop_in_time))
        events = [
            msgspec.convert(change_texts(msgspec.to_builtins(event), self._hide), AnyEvent)
            for event in child.events
        ]
        seen = Seen(provider, events, is_cut_short=child.channel.is_asked_to_stop)
        if not seen.tests and not seen.is_cut_short:
            if stops := seen.all(Stopped):
                seen.error = stops[0].problem.cause
            elif child.exit.result() != 0 and not seen.collected:
                seen.error = one_line(self._hide(_last_error(child)))
        if model and tests and seen.collected:
            others = [event for event in events if not isinstance(event, Collected)]
            seen.events = [*others, model.collected]
        self._model = model or (seen if seen.worked else None)
        return seen

    def _hide(self, text: str) -> str:
        """Takes out our passwords, and any in a URL of the project's own."""
        return re.sub(r"(://[^\s:/@]*:)\S+@", rf"\1{MASK}@", self._redact(text))


@contextmanager
def trying(
    config: Config, arguments: Sequence[str], reading: Reading, say: Callable[[str], None]
) -> Iterator[Trial]:
    """Starts a trial on SQLite and PostgreSQL, as far as `config` and this machine have them.

    With no variable for PostgreSQL, it starts a server of its own.
    """
    project, end = Project(Path.cwd(), config, configured=True), realtime.perf_counter() + SECONDS
    with ExitStack() as cleanup:
        entries = resolve(config, os.environ).entries
        names = [name for name in ("postgres", "sqlite") if entries[name].listed]
        names = names or [name for name, one in entries.items() if one.listed and one.sql][:1]
        if "postgres" in names and entries["postgres"].status == "unset":
            variable = entries["postgres"].settings.variable or VARIABLE
            os.environ[variable] = "local"
            cleanup.callback(os.environ.pop, variable)
        try:
            launcher = cleanup.enter_context(launching_in(project, names, lambda _: None))
        except StoreproofError as error:
            if names != ["postgres", "sqlite"]:
                raise
            reason = error.problem.cause.partition(": ")[2]
            say(f"The trial has only SQLite, since {reason}")
            launcher = cleanup.enter_context(launching_in(project, ["sqlite"], lambda _: None))
        yield Trial(launcher, arguments, reading, end)


def _stop(child: Child, seconds_late: float) -> None:
    if seconds_late > 2 * STOP_SECONDS:
        child.process.kill()
    elif seconds_late > STOP_SECONDS:
        child.terminate()
    if seconds_late > 0:
        child.channel.ask_to_stop()


def _last_error(child: Child) -> str:
    """Gives the line of a child's output that best says why it ended."""
    output = child.output
    lines = re.findall(r"(?m)^(?:E +|ERROR: |INTERNALERROR> )?([\w.]+(?:-\w+)*: \S.*)", output)
    wanted = [line for line in lines if re.match(r"[\w.]*(Error|Exception|Configured|-\w+):", line)]
    wanted = wanted or re.findall(r"(?m)^(?:E +|ERROR: |.*: error: )(.*)", output)
    return str(wanted[-1]) if wanted else f"pytest's exit code was {child.exit.result()}"
