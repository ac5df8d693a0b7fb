"""The hooks that every project gets. They load the rest only if the project uses Storeproof."""

from __future__ import annotations

import os
import sys
from collections.abc import Generator
from typing import Any

import pytest

from storeproof.plugin.mode import Mode

_NEEDS_RUN = (
    "under plain pytest Django stays on its own database: "
    "use `storeproof run`, or pytest --storeproof-provider NAME"
)


class Hooks:
    def __init__(self, mode: Mode) -> None:
        self.mode = mode
        self.run = mode.run
        self._collected = False

    def _in_use(self) -> bool:
        if self.run.paths.asked_for or self.mode.has("collection"):
            return True
        suites = getattr(sys.modules.get("storeproof.declarations.suite"), "DEFINED", {})
        if any(
            s not in self.run.at_start.suites and (hasattr(s, "create") or s.providers)
            for s in suites
        ):
            return True
        if self.run.failed_collectors:
            from storeproof.plugin.collect.uncollected import skipped_files

            return any(skipped_files(self.run, every_test=False))
        return False

    @pytest.hookimpl(tryfirst=True)
    def pytest_sessionstart(self, session: pytest.Session) -> None:
        self.run.session = session
        if not self.run.is_dry_run and not self.run.is_worker:
            self.run.paths.set_aside_old_report()
            if self.run.paths.asked_for:
                _ = self.mode.controller
        if self.run.paths.asked_for and not self.run.is_dry_run:
            _ = self.run.resolved
        elif self._may_log_a_password():
            from storeproof.config import Config
            from storeproof.providers.registry import resolve

            self.run.redaction.redact.add(resolve(Config(), self.run.environ).entries.values())

        self.mode.before_collection()

    def _may_log_a_password(self) -> bool:
        """Says whether redaction must start at once.

        Live logs show while modules are imported, before any test has asked for a database.
        """
        live = self.run.config.pluginmanager.has_plugin("logging-plugin") and (
            self.run.config.option.log_cli_level is not None or self.run.config.getini("log_cli")
        )
        return live and any(v for n, v in self.run.environ.items() if n.startswith("STOREPROOF_"))

    def pytest_sessionfinish(self, exitstatus: int) -> None:
        codes = pytest.ExitCode
        reached_the_end = exitstatus in (codes.OK, codes.TESTS_FAILED, codes.NO_TESTS_COLLECTED)
        if reached_the_end and self._collected and not self.mode.has("controller"):
            for paths in self.run.paths, self.run.at_start.paths:
                paths.restore_old_report()

    @pytest.hookimpl(wrapper=True, trylast=True)
    def pytest_make_collect_report(
        self, collector: pytest.Collector
    ) -> Generator[None, pytest.CollectReport, pytest.CollectReport]:
        report = yield
        self.run.opened.add(collector)
        if report.passed and self.mode.has("collection"):
            self.mode.collection.collected(report.result)
        if not report.passed:
            self.run.failed_collectors.append((collector, report))
        return report

    @pytest.hookimpl(wrapper=True, trylast=True)
    def pytest_pycollect_makeitem(
        self, collector: pytest.Collector, name: str, obj: object
    ) -> Generator[None, Any, Any]:
        made = yield
        if isinstance(collector, pytest.Module):
            self.run.modules[collector.path] = collector
        if isinstance(made, pytest.Class):
            if any(base.__module__ == "storeproof.declarations.suite" for base in made.obj.__mro__):
                if not self.mode.collection.admits(made):
                    return []
            self.run.classes.append(made)
        return made

    @pytest.hookimpl(wrapper=True, tryfirst=True, specname="pytest_pycollect_makeitem")
    def pytest_pycollect_makeitem_after_others(self) -> Generator[None, Any, Any]:
        """Sees items after other plugins do, since pytest-asyncio replaces those that it runs."""
        made = yield
        if made and self.mode.has("collection"):
            self.mode.collection.made(made if isinstance(made, list) else [made])
        return made

    @pytest.hookimpl(wrapper=True, tryfirst=True)
    def pytest_generate_tests(self, metafunc: pytest.Metafunc) -> Generator[None]:
        """Goes ahead of any other parametrisation, so that the provider leads the test's id."""
        if self._is_left_to_run(metafunc.definition):
            pass
        elif "_storeproof" in metafunc.fixturenames:
            self.mode.collection.parametrize(metafunc)
        elif "provider_db" in metafunc.fixturenames:
            self.run.shadowed.append(metafunc.definition)
        return (yield)

    @pytest.hookimpl(wrapper=True, tryfirst=True)
    def pytest_collection_modifyitems(self, items: list[pytest.Item]) -> Generator[None]:
        yield
        for item in filter(self._is_on_djangos_database, items):
            item.add_marker(pytest.mark.skip(_NEEDS_RUN))
        if self.mode.has("collection"):
            self.mode.collection.route(items)

    def _is_on_djangos_database(self, item: pytest.Item) -> bool:
        """Says whether plain pytest would run it on Django's own database, whatever its id says."""
        names = getattr(item, "fixturenames", ())
        if self.mode.lent or "_storeproof" not in names or "django.db" not in sys.modules:
            return False
        from storeproof.integrations.django_databases import is_django_test
        from storeproof.plugin.target import target_of

        target = target_of(item)
        # Outside an existing suite, `provider_db` and a store have a database of their own.
        has_its_own = not self.run.paths.has_app and (
            "provider_db" in names or (target and not target.spec.plain)
        )
        return is_django_test(item) and not has_its_own and not (target and not target.entry.sql)

    def _is_left_to_run(self, item: pytest.Item) -> bool:
        """Says whether such a test is skipped once, with no gate, as one for `storeproof run`."""
        if not self._is_on_djangos_database(item) or not self.run.paths.has_app:
            return False
        bases = getattr(getattr(item, "cls", None), "__mro__", ())
        return all(base.__module__ != "storeproof.declarations.suite" for base in bases)

    @pytest.hookimpl(wrapper=True, trylast=True)
    def pytest_collection_finish(self, session: pytest.Session) -> Generator[None]:
        """Comes before xdist tells the controller that this worker has collected."""
        if not self.run.is_dry_run and (
            self._in_use() or any(map(self._uses_storeproof, session.items + self.run.shadowed))
        ):
            plan = self.mode.collection.plan(session)
            _ = self.mode.execution
            if self.run.is_worker:
                from storeproof.launch.protocol import Channel

                worker = vars(self.run.config)["workerinput"]["workerid"]
                Channel(self.run.folder).put(worker, plan)
            else:
                self.mode.controller.tally.expect(plan)
        return (yield)

    @pytest.hookimpl(optionalhook=True)
    def pytest_xdist_setupnodes(self) -> None:
        self.mode.share_job_with_workers()

    @pytest.hookimpl(optionalhook=True)
    def pytest_configure_node(self, node: Any) -> None:
        """Sends a worker the run's id and variables.

        They go as bytes, since xdist cannot send text that is not valid UTF-8.
        """
        tables = self.run.resolved[0].config.provider.values() if self.run.paths.configured else ()
        wanted = {"CI", *(table.variable for table in tables)}
        environ = [
            (os.fsencode(name), os.fsencode(value))
            for name, value in self.run.environ.items()
            if name in wanted or name.upper().startswith("STOREPROOF_")
        ]
        shared = {
            "environ": environ,
            "id": self.run.id,
            "started_at": self.run.started_at,
            "folder": os.fsencode(self.run.folder),
        }
        node.workerinput["storeproof"] = shared

    @pytest.hookimpl(optionalhook=True)
    def pytest_xdist_node_collection_finished(self, node: Any) -> None:
        if (self.run.folder / node.gateway.id).is_file():
            self.mode.controller.join(node.gateway.id)

    @pytest.hookimpl(wrapper=True, trylast=True)
    def pytest_runtestloop(self, session: pytest.Session) -> Generator[None, object, object]:
        """Starts the servers, and reports the gate after the tests.

        Any later, a failure would not reach the exit code.
        """
        self._collected = True
        if self.mode.has("controller") and self.mode.has("execution"):
            self.mode.controller.start()
        try:
            result = yield
        except BaseException as error:
            if self.mode.has("controller"):
                self.mode.controller.finish(session, error)
            raise
        if self.mode.has("controller"):
            self.mode.controller.finish(session, None)
        return result

    def _uses_storeproof(self, item: pytest.Item) -> bool:
        """Says whether the test needs Storeproof.

        In an existing suite, a marker alone is meant for `storeproof run`.
        """
        if "_storeproof" in getattr(item, "fixturenames", ()):
            return not self._is_left_to_run(item)
        return item.get_closest_marker("storeproof") is not None and not self.run.paths.has_app
