"""The modes of a process that runs an existing suite on one provider."""

import os
import sys
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from importlib.util import find_spec
from pathlib import Path
from typing import NoReturn

import pytest
from msgspec.structs import replace

from storeproof import bootstrap
from storeproof.config import load_project
from storeproof.coverage_gate.record import REVERSED, Record
from storeproof.coverage_gate.rules import judge
from storeproof.launch.protocol import Channel, Job, ReachedMaxfail, Stopped
from storeproof.observe import reversing
from storeproof.observe.dispatch import intercepting
from storeproof.observe.guard.journal import Journal
from storeproof.observe.guard.scratch import KeptScratch
from storeproof.plugin.at_exit import own_journal, stack_until_exit
from storeproof.plugin.existing.app import App
from storeproof.plugin.existing.collection import ExistingCollection
from storeproof.plugin.existing.django_runner import follow_own_runner
from storeproof.plugin.existing.execution import ExistingExecution
from storeproof.plugin.existing.kept_schema import KeptSchemas
from storeproof.plugin.existing.sharing import share_with_others
from storeproof.plugin.mode import Mode
from storeproof.plugin.output.controller import Controller
from storeproof.plugin.output.gate import GateController
from storeproof.plugin.paths import Paths
from storeproof.plugin.settings import resolve_settings
from storeproof.problems import Problem, StoreproofError, problem
from storeproof.providers.api.namespace import Namespace
from storeproof.providers.lifecycle.created import remove_created
from storeproof.providers.lifecycle.handoff import updated, updates_for
from storeproof.providers.lifecycle.startup import interrupt_on_termination, start_providers
from storeproof.providers.registry import resolve
from storeproof.report.files import write_record


class OneProvider(Mode):
    """`pytest --storeproof-provider NAME`: every test runs on a database of that provider."""

    def __init__(
        self, config: pytest.Config, job: Job | None, channel: Channel | None, provider: str
    ) -> None:
        super().__init__(config, job, channel)
        self.column = provider
        self.provider = "sqlite" if provider == REVERSED else provider
        self.replay_options = f" --storeproof-provider={provider}"
        self._app: App | None = None

    @property
    def app(self) -> App:
        assert self._app is not None
        return self._app

    @property
    def lent(self) -> Sequence[Namespace]:
        return self._app.namespaces if self._app else ()

    def before_plugins(self, paths: Paths, plugins: Sequence[str], args: list[str]) -> None:
        """Lends the database now, unless a plugin such as pytest-env may yet set its variable."""
        if _is_set(self.provider, paths):
            if "PYTEST_XDIST_WORKER" not in os.environ:
                paths.set_aside_old_report()
            self._start_app(paths)
            args[:0] = self.app.arguments()
            if any(_is_the_projects(plugin.strip(), self.app.project.root) for plugin in plugins):
                self.app.call_hook()

    def before_conftests(self, paths: Paths, args: list[str]) -> None:
        if self._app is None:
            self._start_app(paths)
            args[:0] = self.app.arguments()
        with _as_usage_error():
            self._check(paths)
        self.app.set_environment()
        self.app.call_hook()
        follow_own_runner(self.config, self.app)

    def after_other_plugins(self) -> None:
        """Sets the variables again, since a plugin such as pytest-env may have replaced them."""
        self.app.set_environment()

    def before_collection(self) -> None:
        self.run.redaction.redact.add(self.app.entries.values())
        _ = self.collection
        if not self.run.is_dry_run:
            _ = self.execution  # Its fixture must be there before collection.
        self.app.build()

    def _new_collection(self) -> ExistingCollection:
        return ExistingCollection(self.run, self.app, self.job.also if self.job else [])

    def _new_execution(self) -> ExistingExecution:
        execution = ExistingExecution(self.run, self.app)
        execution.replay_options = self.replay_options
        return execution

    def _new_controller(self) -> Controller:
        return GateController(self.run, lambda: self.guard, self.app.entries)

    def _start_app(self, paths: Paths) -> None:
        """Starts the server unless a command has, switches the guard on, and lends a database."""
        # An `atexit` function may use the database too, so it lasts as long as the process.
        cleanup = stack_until_exit()
        bootstrap.stop_being_a_child()
        project, registry = resolve_settings(paths.project, [], dict(os.environ), "local", None)
        with _as_usage_error():
            registry.require_sql(self.provider)
        if self.job is None or not self.job.providers:
            journal = Journal(self.job.journal) if self.job and self.job.journal else None
            if journal is None:
                journal = Journal.new()
                own_journal(journal, KeptScratch(project.root), paths.out, cleanup)
            found = start_providers([registry.entries[self.provider]], cleanup, print)
            cleanup.callback(remove_created, journal, found)
            job = self.job or Job(os.urandom(4).hex())
            self.job = replace(job, journal=journal.folder, providers=updates_for(found, registry))
        interrupt_on_termination(cleanup)
        entries = updated(registry, self.job.providers)
        if (entry := entries[self.provider]).status != "ready":
            cause = f"{self.provider} cannot be used: {entry.reason}."
            why = entry.problem or problem("provider-not-covered", cause, "Choose another.")
            raise pytest.UsageError(str(why))
        advice = project.config.app.on(self.provider).advice
        guard = self.install_guard(project, Journal(self.job.journal), advice)
        guard.set_level("on")
        cleanup.callback(guard.pass_on_refusals)
        if self.column == REVERSED:
            os.environ[reversing.VARIABLE] = "1"
            cleanup.enter_context(intercepting("reversing", reversing.Reverser()))
        self._app = App(project, entries, self.provider, self.job.id, guard, cleanup)
        self._app.on_schema_failure = self._stop_for_schema
        with _as_usage_error():
            self._app.start(is_shared=bool(self.job.task and self.job.task.forks))
        if not self.job.task or self.job.task.may_skip_migrations:
            is_ours = bool(self.job.providers[self.provider].value)
            KeptSchemas(self._app, self.config, is_our_server=is_ours).start()

    def _check(self, paths: Paths) -> None:
        """Refuses options and plugins that this mode cannot work with."""
        config, project = self.config, self.app.project
        for root in filter(None, [self.job and self.job.root, str(project.root)]):
            if paths.table and not paths.project.samefile(str(root)):
                cause = f"These tests are configured by {paths.table}, which is not this folder's."
                raise StoreproofError("bad-config", cause, f"Run it in {paths.project}.")
        has_workers = vars(config.known_args_namespace).get("numprocesses")
        if self.app.entry.settings.disposable and has_workers:
            cause = f"{self.provider} is disposable, so it has no database for a second process."
            raise StoreproofError("in-use", cause, "Run without -n.")
        if self.app.settings.django and not config.pluginmanager.has_plugin("django"):
            if "pytest_django.plugin" not in sys.modules:
                cause = "`django` is set in [tool.storeproof.app], but pytest-django is not loaded."
                raise StoreproofError("missing-driver", cause, "pip install pytest-django")

    def _stop_for_schema(self, failure: Problem) -> NoReturn:
        raise pytest.UsageError(str(failure)) from None


class PartOfRun(OneProvider):
    """A child of `storeproof run`: it runs one provider, and leaves the verdict to the command."""

    def before_other_plugins(self) -> None:
        if self.job and self.job.share and self.channel:
            share_with_others(self.config, self.job.share, self.channel, self.column)

    def before_configure(self) -> None:
        """Adds the provider to the JUnit file's name, so that runs do not overwrite each other."""
        if self.config.getoption("xmlpath", None):
            stem, suffix = os.path.splitext(self.config.option.xmlpath)
            self.config.option.xmlpath = f"{stem}-{self.column}{suffix}"

    def _new_controller(self) -> Controller:
        assert self.channel is not None
        controller = PartController(self.run, lambda: self.guard, self.app.entries)
        controller.channel = self.channel
        return controller

    def _stop_for_schema(self, failure: Problem) -> NoReturn:
        """Leaves the traceback to the command, which shows it once for all providers."""
        assert self.channel is not None
        self.channel.post(Stopped(failure))
        raise pytest.UsageError(failure.cause) from None


class PartController(Controller):
    """Writes one provider's record. Evidence is weighed later, when every provider's is in."""

    channel: Channel

    def _conclude(
        self, session: pytest.Session, record: Record, error: BaseException | None
    ) -> None:
        verdict = judge(replace(record, mode="shard")).verdict if error is None else "unfinished"
        self._judged = replace(record, verdict=verdict)
        write_record(self._run.paths.out, self._judged)
        if 0 < (self._run.config.option.maxfail or 0) <= session.testsfailed:
            self.channel.post(ReachedMaxfail())


def _is_set(provider: str, paths: Paths) -> bool:
    """Says whether the provider's variable is set. An error in the settings is reported later."""
    try:
        entry = resolve(load_project(paths.project).config, os.environ).entries.get(provider)
    except StoreproofError:
        return False
    return entry is not None and entry.status != "unset"


def _is_the_projects(plugin: str, root: Path) -> bool:
    """Says whether a plugin is in the project. Such a one imports the application, after `hook`."""
    package = plugin.partition(".")[0]
    if not package.isidentifier() or package in sys.modules or not (spec := find_spec(package)):
        return False
    home = Path(spec.origin or next(iter(spec.submodule_search_locations or [""])))
    return home.is_relative_to(root) and "site-packages" not in home.parts


@contextmanager
def _as_usage_error() -> Iterator[None]:
    try:
        yield
    except StoreproofError as error:
        raise pytest.UsageError(str(error)) from None
