"""Starts the pytest processes of `storeproof mutate`, and passes their events to the ledger."""

import os
import subprocess
import sys
import tempfile
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import FIRST_COMPLETED, Future, wait
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass, field
from pathlib import Path
from typing import IO

import click
import msgspec
from msgspec.structs import replace

from storeproof.commands.processes import Processes
from storeproof.concurrency.threads import spawn
from storeproof.mutation import events
from storeproof.mutation.ledger import Ledger
from storeproof.problems import StoreproofError

STOP_SECONDS = 30
SHOWN_LINES = 30


@dataclass
class _Process:
    provider: str
    exit: Future[int]
    channel: events.Channel
    log: Path
    names: set[str]
    """The mutants that are its to try."""
    news: list[events.AnyEvent] = field(default_factory=list)


class MutationRuns:
    def __init__(
        self,
        job: events.Job,
        arguments: Sequence[str],
        processes: Processes | None,
        ledger: Ledger,
        cleanup: ExitStack,
    ) -> None:
        """With no `processes`, the tests find their databases as under plain pytest."""
        self._job, self._arguments, self._processes = job, arguments, processes
        self._ledger = ledger
        temporary = tempfile.TemporaryDirectory(prefix="storeproof-", ignore_cleanup_errors=True)
        self._folder = Path(cleanup.enter_context(temporary))
        self._running: list[_Process] = []
        self._plain: list[subprocess.Popen[bytes]] = []
        cleanup.callback(self._stop)

    def record(self, provider: str) -> None:
        process = self._start(provider, self._job, set())
        with _progress(f"Recording tests{provider and f' on {provider}'}") as bar:

            def show() -> tuple[int, int]:
                total = sum(e.tests for e in process.news if isinstance(e, events.Collected))
                return sum(isinstance(e, events.Outcome) for e in process.news), total

            list(self._as_they_end(lambda: bar(*show())))
        if events.Ended() not in process.news:
            raise self._unfinished(process)

    def rerun(self, provider: str, workers: int) -> None:
        if not (names := sorted(self._ledger.due(provider))):
            return
        for index in range(workers):
            self._start_reruns(provider, set(names[index::workers]))
        with _progress(
            f"Rerunning tests for {len(names)} mutants{provider and f' on {provider}'}"
        ) as bar:
            for process in self._as_they_end(
                lambda: bar(len(names) - len(self._ledger.due(provider)), len(names))
            ):
                self._check(provider, process)
                self._start_reruns(provider, process.names)

    def _check(self, provider: str, process: _Process) -> None:
        results = events.Tried, events.LeftOut, events.Doubted
        if not (found := [event for event in process.news if isinstance(event, results)]):
            raise self._unfinished(process)
        last = found[-1]
        has_died = isinstance(last, events.Tried) and last.status is None
        if isinstance(last, events.Tried) and has_died:
            self._ledger.add(provider, replace(last, status="runaway"))
        files = list(filter(os.path.isfile, self._ledger.lasting.values()))
        if files and (has_died or events.Damaged() in process.news):
            cause = f"What a mutant did to {files[0]}, which the tests made, could not be undone."
            cure = (
                "Delete that file. Have the tests make it under tmp_path, or remove it at the end."
            )
            raise StoreproofError("unsafe-to-mutate", cause, cure)

    def _start_reruns(self, provider: str, names: set[str]) -> None:
        if reruns := self._ledger.reruns(provider, names):
            careful = {test for name, test in self._ledger.doubted if name == provider}
            self._start(provider, replace(self._job, reruns=reruns, careful=careful), names)

    def _start(self, provider: str, job: events.Job, names: set[str]) -> _Process:
        folder = Path(tempfile.mkdtemp(dir=self._folder))
        channel, log = events.Channel(folder), folder / "output"
        channel.job_file.write_bytes(msgspec.json.encode(job))
        # Nothing that a mutant run writes may reach the gate, `--lf` or Hypothesis's examples.
        arguments = [
            *("-p", "storeproof.plugin.mutating", *self._arguments),
            *(f"--storeproof-out={folder / 'report'}", f"--basetemp={folder / 'tmp'}"),
            f"--override-ini=cache_dir={folder / 'cache'}",
        ]
        environ = {
            events.VARIABLE: str(folder),
            "GITHUB_STEP_SUMMARY": str(folder / "summary"),
            "HYPOTHESIS_STORAGE_DIRECTORY": str(folder / "hypothesis"),
        }

        def run() -> int:
            with log.open("wb") as output:
                if self._processes:
                    return self._processes.pytest(provider, arguments, environ, output)
                return self._plain_pytest(arguments, environ, output)

        self._running.append(process := _Process(provider, spawn(run), channel, log, names))
        return process

    def _plain_pytest(self, arguments: list[str], environ: dict[str, str], out: IO[bytes]) -> int:
        command = [sys.executable, "-m", "pytest", *arguments]
        process = subprocess.Popen(command, env=os.environ | environ, stdout=out, stderr=out)
        self._plain.append(process)
        return process.wait()

    def _as_they_end(self, tick: Callable[[], None]) -> Iterator[_Process]:
        while self._running:
            ended = wait([one.exit for one in self._running], 0.5, FIRST_COMPLETED).done
            for process in list(self._running):
                for event in process.channel.news():
                    if isinstance(event, events.Stopped):
                        stop = event.problem
                        raise StoreproofError(stop.code, stop.cause, stop.cure)
                    process.news.append(event)
                    self._ledger.add(process.provider, event)
                if process.exit in ended:
                    self._running.remove(process)
                    yield process
            tick()

    def _unfinished(self, process: _Process) -> StoreproofError:
        cause = f"pytest did not get through its tests; its exit code was {process.exit.result()}."
        lines = process.log.read_text(errors="replace").splitlines()[-SHOWN_LINES:]
        cure = "\n".join(["Make it run by itself first. Its output ended:", *lines])
        return StoreproofError("unfinished", cause, cure)

    def _stop(self) -> None:
        """A process ends between two tests, and so removes its databases."""
        (self._folder / "stop").touch()
        try:
            wait([process.exit for process in self._running], STOP_SECONDS)
        finally:
            for plain in self._plain:
                plain.kill()
        for process in self._running:
            for event in process.channel.news():
                self._ledger.add(process.provider, event)


@contextmanager
def _progress(label: str) -> Iterator[Callable[[int, int], None]]:
    with click.progressbar(length=100, label=label, show_eta=False, file=sys.stderr) as bar:
        yield lambda done, total: bar.update(100 * done // max(total, 1) - bar.pos)
