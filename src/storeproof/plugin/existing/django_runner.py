"""Runs a Django project's tests as the project does: through its own command, or by pytest alone.

`integrations/django_command.py` says how the session comes to run inside the command.
"""

import os
import sys
import traceback
import warnings
from collections.abc import Callable, Generator, Iterator
from contextlib import chdir
from importlib import import_module
from pathlib import Path
from typing import Any

import pytest

from storeproof.integrations.django_checks import database_errors, failed_checks, own_test_runner
from storeproof.integrations.django_command import Command
from storeproof.integrations.django_databases import aliases_of
from storeproof.integrations.django_project import VARIABLE, DjangoProject
from storeproof.plugin.execute.schema_failure import schema_failure
from storeproof.plugin.existing.app import App
from storeproof.plugin.existing.django_collection import RunnerCollection, has_tests
from storeproof.plugin.existing.own_runner import (
    collect_unittest_files,
    discoverable_files,
    has_conftest,
    uses_pytest,
)
from storeproof.plugin.pytest_private import GivenTest
from storeproof.problems import Problem, StoreproofError, abbreviate, summarize
from storeproof.providers.redact import Redactor

RUNNER: pytest.StashKey["DjangoRunner"] = pytest.StashKey()
"""Present if the project's own command runs the session."""
_USE_THE_COMMAND = 'To run them as `manage.py test` does, set django = "manage.py".'


def follow_own_runner(config: pytest.Config, app: App) -> None:
    """Makes pytest collect and prepare the tests as the project's own runner does."""
    project, root = app.django_project, app.project.root
    if project and (module := vars(config.known_args_namespace).get("ds")):
        project.module = module
    is_on_pytest = uses_pytest(config, root)
    if project and (project.script or not is_on_pytest):
        config.stash[RUNNER] = DjangoRunner(config, app, project)
        config.pluginmanager.register(config.stash[RUNNER], "storeproof-django-runner")
    elif not is_on_pytest:
        collect_unittest_files(config)
    config.pluginmanager.register(_WithoutRunner(config, app), "storeproof-django")


class DjangoRunner:
    def __init__(self, config: pytest.Config, app: App, project: DjangoProject) -> None:
        self.command = Command(*project.command)
        self.collection: RunnerCollection | None = None
        self._config, self._app, self._project = config, app, project
        self._code: int = pytest.ExitCode.USAGE_ERROR
        self._rebuilds = 0
        self._redact = Redactor(app.entries.values())
        sys.argv = list(self.command.argv)  # Many settings look there for "test".
        # A conftest may import models, so it needs the settings that manage.py would load later.
        is_manage_py = Path(self.command.argv[0]).name == "manage.py"
        project.hide_settings(not (is_manage_py and has_conftest(app.project.root)))

    def problems(self) -> Iterator[Problem]:
        if self.command.failed_checks:
            yield failed_checks(self._app.name, self.command.failed_checks)
        if self.collection:
            yield from self.collection.problems()

    def set_up_databases(self, items: list[pytest.Item]) -> None:
        are_empty, self._rebuilds = self._rebuilds < self._app.rebuilds, self._app.rebuilds
        others = [item for item in items if not isinstance(item, GivenTest)]
        self.command.set_up_databases({one for i in others for one in aliases_of(i)}, are_empty)

    def pytest_cmdline_main(self, config: pytest.Config) -> int | None:
        option = vars(config.option)
        self._project.hide_settings(False)
        lists = "help", "version", "markers", "cacheshow", "showfixtures", "show_fixtures_per_test"
        has_workers = option.get("dist", "no") != "no" and option.get("tx")
        is_controller = has_workers and not hasattr(config, "workerinput")
        if any(map(option.get, lists)) or (is_controller and not option["collectonly"]):
            return None
        self.command.uses_databases &= not option["collectonly"]
        self.command.migrates = not option["nomigrations"]
        if "django.db" in sys.modules:
            _blocker(config).unblock()
        try:
            self.command.run(self._run_session)
        except pytest.UsageError:
            raise
        except KeyboardInterrupt:
            return pytest.ExitCode.INTERRUPTED
        except StoreproofError as error:
            raise pytest.UsageError(self._redact(str(error))) from None
        except (Exception, SystemExit) as error:
            if self.command.migration_error is None:
                raise self._failure(error) from None
        if self.command.migration_error:
            self._run_session()  # An xdist worker can report only from a session.
        elif not self.command.has_handed_over:
            raise self._failure(None)
        return self._code

    def _failure(self, error: BaseException | None) -> pytest.UsageError:
        if error is None:
            text = "ended before it gave its tests to unittest or pytest."
        else:
            when = "after" if self.command.has_handed_over else "before"
            frames = traceback.extract_tb(error.__traceback__)
            root = str(self._app.project.root)
            ours = [f for f in frames if f.filename.startswith(root)]
            ours = [frame for frame in ours if "site-packages" not in frame.filename]
            lines = [*traceback.format_list(ours), *traceback.format_exception_only(error)]
            text = f"failed on {self._app.name}, {when} its tests:\n{''.join(lines)}"
        return pytest.UsageError(self._redact(f"bad-config: `{self._shown}` {text}"))

    @property
    def _shown(self) -> str:
        return " ".join([Path(self.command.argv[0]).name, *self.command.argv[1:]])

    def _run_session(self) -> None:
        config, command = self._config, self.command
        if command.tests is not None:
            self.collection = RunnerCollection(command, self._app.project.root, self._unblock)
            config.pluginmanager.register(self.collection, "storeproof-django-collection")
            config.pluginmanager.register(_Fixtures(), "storeproof-django-set-up")
        if command.pytest_arguments:
            self._app.remark(
                f"`{self._shown}` gives pytest the arguments {' '.join(command.pytest_arguments)}, "
                "which had no effect. Put them in `args` of [tool.storeproof.app]."
            )
        main: Any = config.pluginmanager.get_plugin("main")
        self._code = main.pytest_cmdline_main(config)

    def _unblock(self) -> Callable[[], None]:
        _blocker(self._config).unblock()
        restore: Callable[[], None] = _blocker(self._config).restore
        return restore

    @pytest.hookimpl(trylast=True)
    def pytest_sessionstart(self) -> None:
        if error := self.command.migration_error:
            found = schema_failure(None, self._app.name, error)
            self._app.on_schema_failure(Problem(found.code, self._redact(found.message)))

    def pytest_report_header(self) -> str:
        return f"storeproof: the tests and their set-up are those of `{self._shown}`"

    def pytest_collection_modifyitems(self) -> None:
        for remark in self.collection.remarks() if self.collection else ():
            self._app.remark(remark)
        module = self._project.module
        if module and (module != os.environ.get(VARIABLE) or module not in sys.modules):
            self._app.remark(f"`{self._shown}` chose settings of its own, and not {module}.")

    @pytest.hookimpl(tryfirst=True)
    def pytest_runtest_setup(self) -> None:
        """Puts the command's filters for warnings ahead of those that pytest sets for each test."""
        for action, message, category, module, line in reversed(self.command.warning_filters):
            text, name = (getattr(one, "pattern", one) or "" for one in (message, module))
            warnings.filterwarnings(action, text, category, name, line)


class _Fixtures:
    """Replaces those of pytest-django's fixtures whose work the command has done."""

    @pytest.fixture(scope="session")
    @staticmethod
    def django_test_environment(request: pytest.FixtureRequest) -> Iterator[None]:
        with chdir(request.config.stash[RUNNER].command.folder):
            yield

    @pytest.fixture(scope="session", autouse=True)
    @staticmethod
    def django_db_setup(
        request: pytest.FixtureRequest, django_test_environment: None, django_db_blocker: Any
    ) -> None:
        with django_db_blocker.unblock():
            request.config.stash[RUNNER].set_up_databases(request.session.items)

    @pytest.fixture
    def _django_clear_site_cache(self) -> None:
        """Leaves the cache, as Django's runner does: `assertNumQueries` would count the query."""


class _WithoutRunner:
    """Checks the databases of a project on pytest, and says what Django's runner would add."""

    def __init__(self, config: pytest.Config, app: App) -> None:
        self._config, self._app = config, app
        self._has_checked = False

    @property
    def _applies(self) -> bool:
        runner = self._config.stash.get(RUNNER, None)
        return self._app.django.is_in_use and not (runner and runner.collection)

    def pytest_collection_modifyitems(self, config: pytest.Config) -> None:
        project, root = self._app.django_project, self._app.project.root
        if project and project.named_module not in ("", project.module):
            self._app.remark(
                f"The settings were {project.module}, from {VARIABLE} or --ds, and not "
                f"{project.named_module}, which `django` in [tool.storeproof.app] names."
            )
        if not self._applies or RUNNER in config.stash:
            return
        if name := own_test_runner():
            self._app.remark(
                f"The set-up of TEST_RUNNER, {name}, did not run, since pytest runs this "
                f"project's tests. {_USE_THE_COMMAND}"
            )
        folder = project.command[1] if project else root
        patterns = config.getini("python_files")
        if (folder / "manage.py").is_file():
            files = (f for f in discoverable_files(folder) if not any(map(f.match, patterns)))
            if names := [file.relative_to(root).as_posix() for file in files if has_tests(file)]:
                self._app.remark(
                    f"pytest's `python_files` leaves out {abbreviate(names)}, so no test there "
                    f"ran. {_USE_THE_COMMAND}"
                )

    @pytest.hookimpl(wrapper=True)
    def pytest_fixture_setup(
        self, fixturedef: pytest.FixtureDef[object]
    ) -> Generator[None, object, object]:
        __tracebackhide__ = True
        result = yield
        if fixturedef.argname == "django_db_setup" and self._applies and not self._has_checked:
            if aliases := self._app.django.migrated:
                self._has_checked = True
                self._check(aliases)
        return result

    def _check(self, aliases: list[str]) -> None:
        try:
            with _blocker(self._config).unblock():
                errors = database_errors(aliases)
        except Exception as error:
            text = f"Django's checks of the database did not run on {self._app.name}"
            self._app.remark(f"{text}: {summarize(error)}")
        else:
            if errors:
                self._app.problems.append(failed_checks(self._app.name, errors))


def _blocker(config: pytest.Config) -> Any:
    return config.stash[import_module("pytest_django.plugin").blocking_manager_key]
