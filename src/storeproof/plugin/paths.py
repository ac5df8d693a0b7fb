"""Where the project and its report are. This is needed before any conftest is imported."""

import os
from argparse import Namespace
from contextlib import suppress
from functools import cached_property
from glob import escape, glob
from pathlib import Path

import pytest

from storeproof import pyproject

_DRY_RUN_OPTIONS = (
    "collectonly",
    "showfixtures",
    "show_fixtures_per_test",
    "cacheshow",
    "help",
    "markers",
)


class Paths:
    def __init__(self, config: pytest.Config, option: Namespace) -> None:
        self._config = config
        self._option = option
        self._set_aside: dict[Path, bytes] = {}
        self.is_dry_run = any(
            getattr(option, name, None) for name in (*_DRY_RUN_OPTIONS, "version")
        )
        """Whether the run only lists things."""

    @cached_property
    def root(self) -> Path:
        """pytest's rootdir, unless `--storeproof-out DIR` led it astray.

        It is chosen before our options are known, when an existing DIR looks like a test path.
        """
        config, here = self._config, self._config.invocation_params.dir
        if self._given_out and not config.rootpath.is_relative_to(here):
            if config.inipath is None or not here.is_relative_to(config.rootpath):
                paths = self._option.file_or_dir
                if all((here / path).resolve().is_relative_to(here) for path in paths):
                    return here
        return config.rootpath

    @cached_property
    def out(self) -> Path:
        if self._given_out:
            return self._config.invocation_params.dir / os.path.expanduser(self._given_out)
        return self.project / "storeproof-report"

    @cached_property
    def table(self) -> Path | None:
        """The file whose `[tool.storeproof]` counts: the root's, or else that of the tests."""
        above = pyproject.nearest(self.root)
        if above and pyproject.has_table(above):
            return above
        return pyproject.nearest_table_below(self.root, self._start)

    @property
    def configured(self) -> bool:
        return self.table is not None

    @property
    def project(self) -> Path:
        return self.table.parent if self.table else self.root

    @property
    def asked_for(self) -> bool:
        """Whether a gate is due even if no test of Storeproof's turns up."""
        options = ("storeproof_require", "storeproof_gate", "storeproof_provider")
        if any(getattr(self._option, name, None) for name in options):
            return True
        return self.configured and not self.has_app

    @cached_property
    def has_app(self) -> bool:
        """Whether the project has `[tool.storeproof.app]`.

        Plain pytest leaves such a project's own tests as they were.
        """
        with suppress(OSError, ValueError, TypeError):
            return bool(self.table and "app" in pyproject.read_tools(self.table)["storeproof"])
        return False

    @property
    def has_old_report(self) -> bool:
        return (self.out / "record.json").is_file()

    def set_aside_old_report(self) -> None:
        """Replaces the last report, so that no crash, however early, leaves a green record."""
        if not self.is_dry_run and not self._set_aside and self.has_old_report:
            from storeproof.coverage_gate.record import Record
            from storeproof.plugin.settings import write_or_stop
            from storeproof.report.files import REPORT_FILES

            files = [self.out / name for name in REPORT_FILES]
            self._set_aside = {file: file.read_bytes() for file in files if file.is_file()}
            write_or_stop(self.out, Record(verdict="unfinished"))

    def restore_old_report(self) -> None:
        """Puts the last report back, after a run that had nothing to do with Storeproof."""
        for file, content in self._set_aside.items():
            from storeproof.writing import write

            write(file, content)

    @property
    def _given_out(self) -> str | None:
        return getattr(self._option, "storeproof_out", None)

    @property
    def _start(self) -> Path:
        """The innermost place that holds every test that the run was asked for."""
        config, here = self._config, self._config.invocation_params.dir
        given = (here / name.partition("::")[0] for name in self._option.file_or_dir or ())
        paths = [os.path.abspath(path) for path in given if os.path.exists(path)]
        if not paths and here == config.rootpath:
            globs = (os.path.join(escape(str(here)), path) for path in config.getini("testpaths"))
            paths = [os.path.abspath(path) for one in globs for path in glob(one, recursive=True)]
        return Path(os.path.commonpath(paths)) if paths else here
