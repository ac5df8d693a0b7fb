"""The mode of a pytest process, and the mode of plain pytest, which the others extend."""

from __future__ import annotations

import os
from contextlib import ExitStack
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING

import pytest

from storeproof import launch, realtime
from storeproof.plugin.paths import Paths
from storeproof.plugin.run import Run

if TYPE_CHECKING:
    from collections.abc import Sequence

    from storeproof.config import Project
    from storeproof.launch.protocol import Channel, Job
    from storeproof.observe.guard.guard import Guard
    from storeproof.observe.guard.journal import Journal
    from storeproof.plugin.collect.collection import Collection
    from storeproof.plugin.execute.execution import Execution
    from storeproof.plugin.output.controller import Controller
    from storeproof.providers.api.namespace import Namespace

MODE: pytest.StashKey[Mode] = pytest.StashKey()
_UNTIL_EXIT = ExitStack()
"""Never closed, since Python may still run the application's code after every `atexit` function."""


class Mode:
    """Plain pytest: a test that asks for a provider runs once on each, all in this process.

    A process has one mode, which `startup.py` chooses. The mode owns the process's job and its
    guard. It makes the three parts of a run, each on first use, so that a project that does not
    use Storeproof imports none of them. `existing/modes.py` has the other modes.
    """

    replay_options = ""
    """What a replay command needs in order to run in this mode."""

    def __init__(self, config: pytest.Config, job: Job | None, channel: Channel | None) -> None:
        """`job` and `channel` are those of a process that a command or xdist has started."""
        self.config = config
        self.job = job
        self.channel = channel
        self.guard: Guard | None = None

    @property
    def lent(self) -> Sequence[Namespace]:
        """The databases that the application has for as long as the process runs."""
        return ()

    # These six are the steps of start-up, in their order. Plain pytest needs none of them.
    # Those that get `args` may add to them, which pytest has yet to parse in full.

    def before_plugins(self, paths: Paths, plugins: Sequence[str], args: list[str]) -> None:
        """Runs before pytest imports `plugins`, if `storeproof.bootstrap` is there to call it."""

    def before_other_plugins(self) -> None:
        """Runs when the plugins' options are known, before any plugin has acted on them."""

    def before_conftests(self, paths: Paths, args: list[str]) -> None:
        """Runs when the plugins are loaded, ahead of their own hooks."""

    def after_other_plugins(self) -> None:
        """Runs after those hooks, and still before any conftest is imported."""

    def before_configure(self) -> None:
        """Runs when the options are final, before any plugin has read them."""

    def before_collection(self) -> None:
        """Runs when the session has started."""

    @cached_property
    def run(self) -> Run:
        """What the parts share. It is first used in `pytest_configure`."""
        return Run(self.config, self.job.id if self.job else "")

    @cached_property
    def collection(self) -> Collection:
        return self._new_collection()

    @cached_property
    def execution(self) -> Execution:
        execution = self._new_execution()
        execution.register()
        return execution

    @cached_property
    def controller(self) -> Controller:
        controller = self._new_controller()
        controller.register()
        if not (self.job and self.job.journal):
            from storeproof.plugin.at_exit import own_journal_of_run

            own_journal_of_run(self.run)
        return controller

    def has(self, part: str) -> bool:
        """Says whether "run", "collection", "execution" or "controller" has been made."""
        return part in vars(self)

    def _new_collection(self) -> Collection:
        from storeproof.plugin.collect.collection import Collection

        return Collection(self.run)

    def _new_execution(self) -> Execution:
        from storeproof.plugin.execute.execution import Execution

        return Execution(self.run, self._guard_after_collection(), lambda: self.controller.entries)

    def _new_controller(self) -> Controller:
        from storeproof.plugin.output.gate import GateController

        return GateController(self.run, lambda: self.guard)

    def install_guard(
        self, project: Project, journal: Journal, advice: str, until: ExitStack = _UNTIL_EXIT
    ) -> Guard:
        """Gives the process's one guard. The first call installs it, switched off."""
        from storeproof.observe.guard.access import KnownDatabases
        from storeproof.observe.guard.guard import Guard
        from storeproof.providers.allowed import allowed_databases

        if self.guard is None:
            databases = KnownDatabases(
                allowed_databases(project.config.allow, project.root), journal
            )
            self.guard = Guard(databases, advice, os.path.realpath(project.root))
            until.enter_context(self.guard.installed())
        return self.guard

    def _guard_after_collection(self) -> Guard:
        """Installs the guard of a run that only now turns out to need one, until pytest ends."""
        from storeproof.observe.guard.journal import Unwatched
        from storeproof.observe.guard.refusals import USE_THE_TESTS

        if self.guard:
            return self.guard
        run, session = self.run, ExitStack()
        self.config.add_cleanup(session.close)
        run.journal.append(Unwatched(run.started_at, realtime.timestamp()))
        guard = self.install_guard(run.resolved[0], run.journal, USE_THE_TESTS, session)
        session.callback(guard.pass_on_refusals)
        return guard

    def start_task(self) -> None:
        """Starts the plugin of the job's task, if any, before the application is imported."""
        if not (self.job and self.job.task):
            return
        from pkgutil import resolve_name

        from storeproof import bootstrap
        from storeproof.config import load_project
        from storeproof.observe.guard.journal import Journal

        bootstrap.stop_being_a_child()
        task, project = self.job.task, load_project(Path(self.job.root))
        self.install_guard(project, Journal(self.job.journal), task.advice)
        resolve_name(task.plugin)(self).start()

    def share_job_with_workers(self) -> None:
        """Lets the xdist workers that are about to start find this process's job."""
        if self.job:
            from storeproof.launch.protocol import JOB, Channel

            if self.channel is None:
                self.channel = Channel(self.run.folder)
                self.channel.put(JOB, self.job)
            os.environ[launch.VARIABLE] = str(self.channel.folder)
