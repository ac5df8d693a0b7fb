"""One pytest process: notices whether the project uses Storeproof, and only then loads it."""

from __future__ import annotations

import os
import sys
import tempfile
from collections.abc import Generator
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING, Any

import pytest

from storeproof.plugin.paths import Paths

if TYPE_CHECKING:
    from storeproof.config import Project
    from storeproof.coverage_gate.record import Mode
    from storeproof.plugin.collection import Collection
    from storeproof.plugin.controller import Controller
    from storeproof.plugin.execution import Execution
    from storeproof.plugin.redaction import Redaction
    from storeproof.providers.registry import Registry

RUN: pytest.StashKey[Run] = pytest.StashKey()
AT_START: pytest.StashKey[tuple[dict[str, str], set[type], Paths]] = pytest.StashKey()
"""The environment and the suites that were there before any conftest was imported."""


class Run:
    def __init__(self, config: pytest.Config) -> None:
        self.config = config
        self.paths = Paths(config, config.option)
        # A plugin that a conftest names is loaded too late to see the start.
        config.stash.setdefault(AT_START, ({}, set(), self.paths))
        early, self.older_suites, self._early = config.stash[AT_START]
        given = getattr(config, "workerinput", {}).get("storeproof")
        self.is_worker = given is not None
        # A conftest may load variables from a file, but it cannot take one away.
        self.environ: dict[str, str] = early | dict(os.environ)
        if given:
            self.environ = {
                os.fsdecode(name): os.fsdecode(value) for name, value in given["environ"]
            }
        self.id: str = given["id"] if given else os.urandom(4).hex()
        self.is_dry_run = self.paths.is_dry_run
        self.modules: dict[Path, pytest.Module] = {}
        self.classes: list[pytest.Class] = []
        self.opened: set[pytest.Collector] = set()
        self.failed_collectors: list[tuple[pytest.Collector, pytest.CollectReport]] = []
        """Collectors that were skipped, or that failed."""
        self.shadowed: list[pytest.Function] = []
        self._collected = False
        self._channel: str | None = os.fsdecode(given["mailbox"]) if given else None

    @property
    def mode(self) -> Mode:
        in_ci = self.environ.get("CI", "").strip().lower() not in ("", "0", "false", "no")
        mode: Mode = self.config.option.storeproof_gate or ("strict" if in_ci else "local")
        return mode

    @property
    def channel(self) -> Path:
        """Where the controller and its workers leave each other word. Made on first use."""
        self._channel = self._channel or f"{tempfile.gettempdir()}/storeproof-run-{self.id}"
        return Path(self._channel)

    @cached_property
    def resolved(self) -> tuple[Project, Registry]:
        from storeproof.plugin.settings import resolve_settings

        project, registry = resolve_settings(self)
        self.redaction.redact.add(registry.entries.values())
        return project, registry

    @cached_property
    def redaction(self) -> Redaction:
        from storeproof.plugin.redaction import Redaction

        redaction = Redaction(self.config)
        self.config.pluginmanager.register(redaction, "storeproof-redaction")
        return redaction

    @cached_property
    def collection(self) -> Collection:
        from storeproof.plugin.collection import Collection

        return Collection(self)

    @cached_property
    def execution(self) -> Execution:
        from storeproof.plugin.execution import Execution

        execution = Execution(self)
        self.config.pluginmanager.register(execution, "storeproof-execution")
        return execution

    @cached_property
    def controller(self) -> Controller:
        from storeproof.plugin.controller import Controller

        controller = Controller(self)
        self.config.pluginmanager.register(controller, "storeproof-controller")
        return controller

    @property
    def has_gate(self) -> bool:
        return self._loaded("controller")

    def redact_files(self) -> None:
        if self._loaded("redaction") and not self.is_worker:
            self.redaction.redact_files()

    def _loaded(self, part: str) -> bool:
        return part in vars(self)

    def _in_use(self) -> bool:
        if self.paths.asked_for or self._loaded("collection"):
            return True
        suites = getattr(sys.modules.get("storeproof.declarations.suite"), "DEFINED", {})
        if any(
            s not in self.older_suites and (hasattr(s, "create") or s.providers) for s in suites
        ):
            return True
        if self.failed_collectors:
            from storeproof.plugin.uncollected import skipped_files

            return any(skipped_files(self))
        return False

    @pytest.hookimpl(tryfirst=True)
    def pytest_sessionstart(self, session: pytest.Session) -> None:
        self.session = session
        if not self.is_dry_run and not self.is_worker:
            self.paths.set_aside_old_report()
            if self.paths.asked_for:
                _ = self.controller
        if self.paths.asked_for and not self.is_dry_run:
            _ = self.resolved
        elif self._may_log_a_password():
            from storeproof.config import Config
            from storeproof.providers.registry import resolve

            self.redaction.redact.add(resolve(Config(), self.environ).entries.values())

    def _may_log_a_password(self) -> bool:
        """Live logs show while modules are imported, before any test has asked for a database."""
        live = self.config.pluginmanager.has_plugin("logging-plugin") and (
            self.config.option.log_cli_level is not None or self.config.getini("log_cli")
        )
        return live and any(v for n, v in self.environ.items() if n.startswith("STOREPROOF_"))

    def pytest_sessionfinish(self, exitstatus: int) -> None:
        codes = pytest.ExitCode
        reached_the_end = exitstatus in (codes.OK, codes.TESTS_FAILED, codes.NO_TESTS_COLLECTED)
        if reached_the_end and self._collected and not self.has_gate:
            for paths in self.paths, self._early:
                paths.restore_old_report()

    @pytest.hookimpl(wrapper=True)
    def pytest_make_collect_report(
        self, collector: pytest.Collector
    ) -> Generator[None, pytest.CollectReport, pytest.CollectReport]:
        report = yield
        self.opened.add(collector)
        if not report.passed:
            self.failed_collectors.append((collector, report))
        return report

    @pytest.hookimpl(wrapper=True, trylast=True)
    def pytest_pycollect_makeitem(
        self, collector: pytest.Collector, name: str, obj: object
    ) -> Generator[None, Any, Any]:
        made = yield
        if isinstance(collector, pytest.Module):
            self.modules[collector.path] = collector
        if isinstance(made, pytest.Class):
            if any(base.__module__ == "storeproof.declarations.suite" for base in made.obj.__mro__):
                if not self.collection.admits(made):
                    return []
            self.classes.append(made)
        return made

    @pytest.hookimpl(wrapper=True, tryfirst=True, specname="pytest_pycollect_makeitem")
    def pytest_pycollect_makeitem_last_word(self) -> Generator[None, Any, Any]:
        """Sees items after other plugins do, since pytest-asyncio replaces those that it runs."""
        made = yield
        if made and self._loaded("collection"):
            self.collection.made(made if isinstance(made, list) else [made])
        return made

    @pytest.hookimpl(wrapper=True, tryfirst=True)
    def pytest_generate_tests(self, metafunc: pytest.Metafunc) -> Generator[None]:
        """Goes ahead of any other parametrisation, so that the provider leads the test's id."""
        if "_storeproof" in metafunc.fixturenames:
            self.collection.parametrize(metafunc)
        elif "provider_db" in metafunc.fixturenames:
            self.shadowed.append(metafunc.definition)
        return (yield)

    @pytest.hookimpl(wrapper=True, trylast=True)
    def pytest_collection_finish(self, session: pytest.Session) -> Generator[None]:
        """Comes before xdist tells the controller that this worker has collected."""
        if not self.is_dry_run and (
            self._in_use() or any(map(_uses_storeproof, session.items + self.shadowed))
        ):
            plan = self.collection.plan(session)
            _ = self.execution
            if self.is_worker:
                from storeproof.plugin.xdist_channel import post

                post(self.channel, getattr(self.config, "workerinput")["workerid"], plan)  # noqa: B009
            else:
                self.controller.tally.expect(plan)
        return (yield)

    @pytest.hookimpl(optionalhook=True)
    def pytest_configure_node(self, node: Any) -> None:
        """As bytes, since xdist cannot send text that is not valid UTF-8."""
        tables = self.resolved[0].config.provider.values() if self.paths.configured else ()
        wanted = {"CI", *(table.variable for table in tables)}
        environ = [
            (os.fsencode(name), os.fsencode(value))
            for name, value in self.environ.items()
            if name in wanted or name.upper().startswith("STOREPROOF_")
        ]
        shared = {"environ": environ, "id": self.id, "mailbox": os.fsencode(self.channel)}
        node.workerinput["storeproof"] = shared

    @pytest.hookimpl(optionalhook=True)
    def pytest_xdist_node_collection_finished(self, node: Any) -> None:
        if (self.channel / node.gateway.id).is_file():
            self.controller.join(node.gateway.id)

    @pytest.hookimpl(wrapper=True, trylast=True)
    def pytest_runtestloop(self, session: pytest.Session) -> Generator[None, object, object]:
        """The gate reports from here: any later, a failure would not reach the exit code."""
        self._collected = True
        if self.has_gate and self._loaded("execution"):
            self.controller.start()
        try:
            result = yield
        except BaseException as error:
            if self.has_gate:
                self.controller.finish(session, error)
            raise
        if self.has_gate:
            self.controller.finish(session, None)
        return result


def _uses_storeproof(item: pytest.Item) -> bool:
    in_closure = "_storeproof" in getattr(item, "fixturenames", ())
    return in_closure or item.get_closest_marker("storeproof") is not None
