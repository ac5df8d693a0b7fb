"""Starts the servers that a run asks for, and checks that each provider answers."""

import os
import signal
import sys
import threading
from collections.abc import Callable, Iterable
from concurrent.futures import Future, wait
from contextlib import ExitStack, suppress
from dataclasses import replace

from storeproof import realtime
from storeproof.concurrency.threads import spawn
from storeproof.observe.dispatch import own_work
from storeproof.observe.guard.journal import ServerObjects
from storeproof.problems import Problem, ProviderError, StoreproofError, one_line, problem
from storeproof.providers.api.base import Provider
from storeproof.providers.redact import Redactor
from storeproof.providers.registry import ConfiguredProvider
from storeproof.providers.servers.readiness import abandoned

ANSWER_SECONDS = 10
START_SECONDS = 1800
"""Allows for pulling a large image."""
PROGRESS_SECONDS = 15


def start_providers(
    entries: Iterable[ConfiguredProvider], cleanup: ExitStack, say: Callable[[str], None]
) -> list[ConfiguredProvider]:
    """The same entries, each ready one with its `server` and a real connection string, or failed.

    Closing `cleanup` stops whatever was started. Until then SIGTERM acts as Ctrl-C does, so that
    it gets closed.
    """
    launches = [_Launch(entry) for entry in entries]
    throwaway = [launch for launch in launches if launch.starts_server]
    with ExitStack() as started:
        if throwaway:
            interrupt_on_termination(started)
            started.callback(_stop, throwaway)
        for launch in throwaway:
            say(f"starting {launch.entry.name} ({launch.entry.settings.value})")
        for launch in launches:
            launch.start()
        _await(launches, say)
        cleanup.push(started.pop_all())
    return [launch.outcome() for launch in launches]


def check_alive(entry: ConfiguredProvider) -> ConfiguredProvider:
    """Asks a provider that was brought up whether it still answers."""
    checked = _identified(entry)
    return checked if checked.problem else entry


def explain(entry: ConfiguredProvider, error: BaseException) -> Problem:
    """Whatever a provider raised, as a problem with no password in it."""
    redact = Redactor([entry])
    if isinstance(error, StoreproofError):
        return Problem(error.problem.code, redact(error.problem.message))
    said = f"{type(error).__name__}: {one_line(redact(str(error)))}"
    if isinstance(error, ImportError):
        cause = f"{entry.name} needs a package that cannot be imported: {said}."
        return problem("missing-driver", cause, "Install it.")
    source = entry.settings.variable or "its configuration"
    cure = f"Check {source}, and that the server is running."
    return problem("unreachable", f"{entry.name} cannot be used: {said}.", cure)


def _identified(entry: ConfiguredProvider) -> ConfiguredProvider:
    try:
        provider = entry.provider_class()(entry.settings)
        provider.check_driver(entry.settings)
        server, objects = _ask(provider)
        return replace(entry, server=server, before_run=objects)
    except (Exception, SystemExit) as error:
        return entry.failed(explain(entry, error))


def _ask(provider: Provider) -> tuple[str, ServerObjects | None]:
    with own_work():
        answer = spawn(lambda: (str(provider.identify()), provider.server_objects()))
    if not wait([answer], ANSWER_SECONDS).done:
        name, variable = provider.settings.name, provider.settings.variable
        raise ProviderError(
            "unreachable",
            f"{name} did not answer within {ANSWER_SECONDS} seconds.",
            f"Check the host and port in {variable}, and any firewall or tunnel on the way.",
        )
    return answer.result()


class _Launch:
    def __init__(self, entry: ConfiguredProvider) -> None:
        self.entry = entry
        self.starts_server = False
        self.future: Future[ConfiguredProvider] | None = None
        self.abandoned = threading.Event()
        self._server = ExitStack()
        if entry.status == "ready":
            # Threads that import one package at once can each get it half made, so imports come
            # first. A failure is reported later, after any fault in the value.
            with suppress(Exception):
                entry.provider_class().check_driver(entry.settings)
            try:
                self.starts_server = entry.provider_class().starts_server(entry.settings)
            except Exception as error:
                self.entry = entry.failed(explain(entry, error))

    def start(self) -> None:
        if self.entry.status == "ready":
            self.future = spawn(self._run)

    def outcome(self) -> ConfiguredProvider:
        if self.future is None:
            return self.entry
        if self.future.done():
            return self.future.result()
        cause = f"{self.entry.name} had not started after {START_SECONDS // 60} minutes."
        cure = "Pull its image ahead of the run, or use a connection string."
        return self.entry.failed(problem("start-failed", cause, cure))

    def stop(self) -> None:
        if self.future is not None:
            # A start that is under way sees `abandoned`, and removes what it has made.
            wait([self.future], 30)
        self._server.close()

    def _run(self) -> ConfiguredProvider:
        entry = self.entry
        if self.starts_server:
            abandoned.set(self.abandoned)
            try:
                value = self._server.enter_context(entry.provider_class().serve(entry.settings))
            except (Exception, SystemExit) as error:
                return entry.failed(explain(entry, error))
            # Nothing on it is anyone else's.
            entry = replace(entry, settings=replace(entry.settings, value=value, dedicated=True))
        return _identified(entry)


def _await(launches: list[_Launch], say: Callable[[str], None]) -> None:
    began = last_word = realtime.perf_counter()
    pending = {launch.future: launch for launch in launches if launch.future}
    while pending and realtime.perf_counter() - began < START_SECONDS:
        for future in wait(pending, 0.2).done:
            launch, entry = pending.pop(future), future.result()
            if entry.problem:
                continue
            if launch.starts_server:
                took = realtime.perf_counter() - began
                say(f"{entry.name} is up after {took:.0f} s: {entry.server}")
            if note := entry.provider_class()(entry.settings).note():
                say(note)
        if pending and realtime.perf_counter() - last_word > PROGRESS_SECONDS:
            last_word = realtime.perf_counter()
            names = ", ".join(launch.entry.name for launch in pending.values())
            say(f"still starting {names} after {last_word - began:.0f} s")


def _stop(launches: list[_Launch]) -> None:
    for launch in launches:
        launch.abandoned.set()
    if len(launches) == 1:
        # Without a thread, which Python does not allow once it is exiting.
        return launches[0].stop()
    for stopped in wait([spawn(launch.stop) for launch in launches], 120).done:
        stopped.result()


def interrupt_on_termination(cleanup: ExitStack) -> None:
    """Makes SIGTERM and SIGHUP act as Ctrl-C does, until `cleanup` is closed."""
    process = os.getpid()

    def interrupt(number: int, _: object) -> None:
        if os.getpid() != process:
            # A process that a test forked inherits this, and should die as it otherwise would.
            signal.signal(number, signal.SIG_DFL)
            signal.raise_signal(number)
        if not isinstance(sys.exception(), KeyboardInterrupt):  # It would cut the clean-up short.
            raise KeyboardInterrupt

    if threading.current_thread() is threading.main_thread():
        for name in ("SIGTERM", "SIGHUP"):
            number = getattr(signal, name, None)
            if number and signal.getsignal(number) == signal.SIG_DFL:
                signal.signal(number, interrupt)
                cleanup.callback(signal.signal, number, signal.SIG_DFL)
