"""Collects an existing suite: every test is expected on every provider, under its own id."""

from collections.abc import Collection as Names
from collections.abc import Iterable
from pathlib import Path

import pytest

from storeproof.coverage_gate.record import NOT_SELECTED, OTHER_PROCESS
from storeproof.declarations.enrolment import EnrolmentSpec
from storeproof.plugin.collect.collection import Collection
from storeproof.plugin.collect.markers import name_of
from storeproof.plugin.existing.app import App
from storeproof.plugin.existing.django_runner import RUNNER
from storeproof.plugin.run import Run
from storeproof.plugin.target import EXPECTED, TARGET, Target, target_of
from storeproof.problems import Problem


class ExistingCollection(Collection):
    takes_every_test = True

    def __init__(self, run: Run, app: App, also: Names[str]) -> None:
        """`also` names the providers with no process of their own, whose suites run in this one."""
        super().__init__(run)
        self._app = app
        self._also = also
        self._specs: dict[tuple[Path, str], EnrolmentSpec] = {}

    def collected(self, nodes: Iterable[object]) -> None:
        """Gives each test that has no provider yet the one of this process."""
        for item in nodes:
            if isinstance(item, pytest.Function) and not target_of(item):
                at = item.path, name_of(item)
                if at not in self._specs:
                    module = self._relative(item.path)
                    self._specs[at] = self._markers.declare(item, module, existing=True)
                    self._plain.append(self._specs[at])
                target = Target(self._specs[at], at[1], self._registry.entries[self._app.name])
                item.stash[TARGET] = target
                case = item.callspec.id if hasattr(item, "callspec") else ""
                item.stash[EXPECTED] = target.expected(item.nodeid, case)
                self._items.append(item)

    def _declare_plain(self, definition: pytest.Function) -> None:
        """Declares nothing: a plain test keeps its id, and `collected` gives it its provider."""
        return None

    def _runs_suites_on(self, provider: str) -> bool:
        return provider == self._app.name or provider in self._also

    def _why_not_collected(self, provider: str) -> str:
        return super()._why_not_collected(provider) if provider == self._app.name else OTHER_PROCESS

    def _end(self, session: pytest.Session) -> Iterable[Problem]:
        self._app.end_collection()
        runner = session.config.stash.get(RUNNER, None)
        return [*self._app.guard.take_refusals(), *(runner.problems() if runner else ())]

    def _uncollected_files(
        self, session: pytest.Session, skipped: dict[Path, pytest.CollectReport]
    ) -> dict[str, str]:
        """Lists what is left out of the tests that Django's runner found, if it was asked."""
        files = super()._uncollected_files(session, skipped)
        runner = session.config.stash.get(RUNNER, None)
        if not (runner and runner.collection):
            return files
        root, opened = self._project.root, {collector.path for collector in self._run.opened}
        for name, reason in list(files.items()):
            if reason == NOT_SELECTED and not runner.collection.takes(root / name):
                del files[name]
        for name in map(self._relative, runner.collection.files.keys() - opened):
            if not self._out_of_scope.reason(root / name):
                files[name] = NOT_SELECTED
        return files
