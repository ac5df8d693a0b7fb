"""Starts child pytests, reads their events, and leaves none of them or their databases behind."""

import os
import subprocess
import sys
import tempfile
from collections.abc import Callable, Iterator, Mapping, Sequence
from concurrent.futures import FIRST_COMPLETED, Future, wait
from contextlib import ExitStack, contextmanager, suppress
from dataclasses import dataclass, field
from pathlib import Path
from typing import IO, Any

from storeproof import realtime
from storeproof.concurrency.threads import spawn
from storeproof.config import Project
from storeproof.launch import VARIABLE
from storeproof.launch.protocol import JOB, Channel, CommonEvent, Job, Share, Task
from storeproof.launch.servers import Servers, start_servers
from storeproof.observe.guard.journal import Journal
from storeproof.observe.guard.scratch import KeptScratch
from storeproof.problems import StoreproofError
from storeproof.providers.lifecycle.created import remove_created
from storeproof.providers.lifecycle.handoff import sweep
from storeproof.providers.lifecycle.startup import interrupt_on_termination
from storeproof.providers.redact import Redactor
from storeproof.systems import terminate

STOP_SECONDS = 30
"""How long a child may take to clean up, before it is killed."""
CTRL_C_SECONDS = 2
"""How long a child has to act on the terminal's Ctrl-C, before it is sent a signal of ours."""
DISCONNECT_SECONDS = 0.5
"""How long a server may take to notice that a process has died."""
POLL_SECONDS = 0.2
SHOWN_LINES = 30


@dataclass(eq=False)
class Child:
    """One pytest process."""

    provider: str
    job: Job
    channel: Channel
    process: "subprocess.Popen[bytes]"
    exit: Future[int] = field(init=False)
    """Gives the exit code, once its databases are removed."""
    events: list[Any] = field(default_factory=list)

    @property
    def out(self) -> Path:
        """Where it writes its report, unless its arguments name another place."""
        return self.channel.folder / "report"

    @property
    def output(self) -> str:
        """What it has printed, unless that went to the terminal. The caller must redact it."""
        file = self.channel.output
        return file.read_text("utf-8", errors="replace") if file.exists() else ""

    def terminate(self) -> None:
        """Has it clean up and end, as after Ctrl-C."""
        terminate(self.process, self.channel.folder)

    def unfinished(self) -> StoreproofError:
        """Describes a child with a task that ended too early. The caller must redact the error."""
        cause = f"pytest did not get through its tests; its exit code was {self.exit.result()}."
        lines = self.output.splitlines()[-SHOWN_LINES:]
        cure = "\n".join(["Make it run by itself first. Its output ended:", *lines])
        return StoreproofError("unfinished", cause, cure)


class Launcher:
    """Runs children, any number at once. Make one with `launching` or `launching_in`."""

    def __init__(
        self,
        folder: Path,
        say: Callable[[str], None],
        root: str = "",
        journal: Journal | None = None,
        servers: Servers | None = None,
    ) -> None:
        self.journal = journal
        self.servers = servers
        self.on_event: Callable[[Child, Any], None] = lambda child, event: None
        self._folder = folder
        self._say = say
        self._root = root
        self._running: list[Child] = []

    def start(
        self,
        arguments: Sequence[str],
        provider: str = "",
        *,
        task: Task | None = None,
        share: Share | None = None,
        events: Any = CommonEvent,
        environ: Mapping[str, str] | None = None,
        cwd: Path | None = None,
    ) -> Child:
        """Starts a child. With no `provider`, its tests find their databases as under plain pytest.

        `events` is the union of the kinds that it may post. A child with a `task` prints nothing.
        """
        channel = Channel(Path(tempfile.mkdtemp(dir=self._folder)), events)
        folder, job = channel.folder, self._job(provider, task)
        job.share = share
        channel.put(JOB, job)
        command = [sys.executable, "-m", "pytest", f"--storeproof-out={folder / 'report'}"]
        if provider:
            command.append(f"--storeproof-provider={provider}")
        command += arguments
        environ = {**os.environ, **(environ or {}), VARIABLE: str(folder)}
        with ExitStack() as files:
            output = None
            if task:
                # Nothing that a task writes may reach the gate, `--lf` or Hypothesis's examples.
                command += [f"--basetemp={folder / 'tmp'}", "-o", f"cache_dir={folder / 'cache'}"]
                environ["GITHUB_STEP_SUMMARY"] = str(folder / "summary")
                environ["HYPOTHESIS_STORAGE_DIRECTORY"] = str(folder / "hypothesis")
            if task or (share and not share.has_terminal):
                environ.setdefault("PYTHONIOENCODING", "utf-8")
                output = files.enter_context(channel.output.open("wb"))
            errors = output or (subprocess.PIPE if self.servers else None)
            process = subprocess.Popen(command, env=environ, cwd=cwd, stdout=output, stderr=errors)
        child = Child(provider, job, channel, process)
        child.exit = spawn(lambda: self._wait_and_sweep(child))
        self._running.append(child)
        return child

    def as_they_end(self, tick: Callable[[], None] = lambda: None) -> Iterator[Child]:
        """Yields each child that has ended, until none runs. The caller may start more meanwhile.

        Each event goes to `on_event` and to the child's `events`. `tick` follows each look at them.
        """
        while self._running:
            ended = wait([one.exit for one in self._running], POLL_SECONDS, FIRST_COMPLETED).done
            for child in list(self._running):
                self._read_events(child)
                if child.exit in ended:
                    self._running.remove(child)
                    yield child
            tick()

    def wait(self, child: Child) -> int:
        """Waits for every running child, and gives this one's exit code."""
        list(self.as_they_end())
        return child.exit.result()

    def stop(self) -> None:
        """Ends the children that still run, giving each the time to remove its databases."""
        exits = [child.exit for child in self._running]
        has_task = any(child.job.task for child in self._running)
        with suppress(KeyboardInterrupt):  # A second Ctrl-C means now.
            for child in self._running:
                child.channel.ask_to_stop()  # A task then ends between two tests.
            # Ctrl-C reaches a child by itself, but a signal that was sent to this process does not.
            wait(exits, STOP_SECONDS if has_task else CTRL_C_SECONDS)
            for child in self._running:
                child.terminate()
            wait(exits, STOP_SECONDS)
        for child in self._running:
            child.process.kill()
        wait(exits)
        while self._running:
            # The command is ending already, for a reason that a later event must not replace.
            with suppress(StoreproofError):
                self._read_events(self._running.pop())

    def _job(self, provider: str, task: Task | None) -> Job:
        journal = self.journal.folder if self.journal else ""
        job = Job(os.urandom(4).hex(), self._root, journal, task=task)
        if provider and self.servers:
            job.providers, job.is_part = self.servers.updates, True
            job.also = self.servers.others if provider == self.servers.names[0] else []
        return job

    def _read_events(self, child: Child) -> None:
        for event in child.channel.news():
            child.events.append(event)
            self.on_event(child, event)

    def _wait_and_sweep(self, child: Child) -> int:
        copying = spawn(lambda: self._copy_redacted(child.process.stderr))
        code = child.process.wait()
        with suppress(TimeoutError):  # A process that a test left may hold the pipe open.
            copying.result(1)
        if child.provider and self.servers:
            if not child.channel.is_closed:
                realtime.sleep(DISCONNECT_SECONDS)
            entries = [self.servers.entries[name] for name in (child.provider, *child.job.also)]
            for name in sweep(entries, child.job.id):
                self._say(f"databases may be left on {name}: see `storeproof clean`")
        return code

    def _copy_redacted(self, errors: IO[bytes] | None) -> None:
        """Copies a child's stderr, where a conftest's error appears before any plugin can act."""
        if errors and self.servers:
            redact = Redactor(self.servers.entries.values())
            for line in errors:
                print(redact(line.decode(errors="replace")), end="", file=sys.stderr, flush=True)


@contextmanager
def launching(say: Callable[[str], None], **run: Any) -> Iterator[Launcher]:
    """Gives a launcher, and stops its children at the end, also on SIGTERM."""
    with ExitStack() as cleanup:
        interrupt_on_termination(cleanup)
        temporary = tempfile.TemporaryDirectory(prefix="storeproof-", ignore_cleanup_errors=True)
        launcher = Launcher(Path(cleanup.enter_context(temporary)), say, **run)
        cleanup.callback(launcher.stop)
        yield launcher


@contextmanager
def launching_in(
    project: Project, providers: Sequence[str] | None, say: Callable[[str], None]
) -> Iterator[Launcher]:
    """Gives a launcher whose children are one run of the project, and so share a journal.

    It has the servers of `providers`: all of them if that is empty, and none if it is None.
    """
    with ExitStack() as cleanup:
        interrupt_on_termination(cleanup)
        journal = cleanup.enter_context(KeptScratch(project.root).during(Journal.new()))
        servers = None if providers is None else start_servers(project, providers, cleanup, say)
        if servers:
            cleanup.callback(remove_created, journal, servers.entries.values())
        with launching(say, root=str(project.root), journal=journal, servers=servers) as launcher:
            yield launcher
