"""What the parts of the plugin share within one pytest process."""

from __future__ import annotations

import os
import tempfile
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING, NamedTuple

import pytest

from storeproof import realtime
from storeproof.plugin.paths import Paths

if TYPE_CHECKING:
    from storeproof.config import Project
    from storeproof.coverage_gate.record import Mode
    from storeproof.observe.guard.journal import Journal
    from storeproof.observe.guard.scratch import KeptScratch
    from storeproof.plugin.output.redaction import Redaction
    from storeproof.providers.registry import Registry


class AtStart(NamedTuple):
    """What was there before any conftest was imported."""

    environ: dict[str, str]
    suites: set[type]
    paths: Paths
    time: float
    kept: KeptScratch | None = None


AT_START: pytest.StashKey[AtStart] = pytest.StashKey()


class Run:
    """The settings, the environment and what pytest collected, alike in each xdist worker."""

    def __init__(self, config: pytest.Config, id: str = "") -> None:
        """`id` is that of the process's job, if it has one."""
        self.config = config
        self.paths = Paths(config, config.option)
        # A plugin that a conftest names is loaded too late to see the start.
        self.at_start = config.stash.setdefault(
            AT_START, AtStart({}, set(), self.paths, realtime.timestamp())
        )
        given = getattr(config, "workerinput", {}).get("storeproof")
        self.is_worker = given is not None
        # A conftest may load variables from a file, but it cannot take one away.
        self.environ: dict[str, str] = self.at_start.environ | dict(os.environ)
        if given:
            self.environ = {
                os.fsdecode(name): os.fsdecode(value) for name, value in given["environ"]
            }
        self.id: str = given["id"] if given else id or os.urandom(4).hex()
        self.started_at: float = given["started_at"] if given else self.at_start.time
        self.is_dry_run = self.paths.is_dry_run
        self.modules: dict[Path, pytest.Module] = {}
        self.classes: list[pytest.Class] = []
        self.opened: set[pytest.Collector] = set()
        self.failed_collectors: list[tuple[pytest.Collector, pytest.CollectReport]] = []
        """Collectors that were skipped, or that failed."""
        self.shadowed: list[pytest.Function] = []
        self._folder = os.fsdecode(given["folder"]) if given else None
        self.session: pytest.Session

    @property
    def gate(self) -> Mode:
        """How strictly the run is judged: "strict", "local" or "shard"."""
        from storeproof.coverage_gate.rules import default_mode

        mode: Mode = self.config.option.storeproof_gate or default_mode(self.environ)
        return mode

    @property
    def required(self) -> list[str]:
        """The providers that `--storeproof-require` names."""
        given: list[str] = self.config.option.storeproof_require
        return [name.strip() for names in given for name in names.split(",")]

    @property
    def folder(self) -> Path:
        """The folder through which the xdist controller and its workers exchange messages."""
        if self._folder is None:
            self._folder = f"{tempfile.gettempdir()}/storeproof-run-{os.urandom(4).hex()}"
        return Path(self._folder)

    @cached_property
    def journal(self) -> Journal:
        """The journal of a run whose guard starts after collection. Each worker finds the same."""
        from storeproof.observe.guard.journal import Journal

        os.makedirs(folder := f"{self.folder}-journal", mode=0o700, exist_ok=True)
        return Journal(folder)

    @cached_property
    def resolved(self) -> tuple[Project, Registry]:
        from storeproof.plugin.settings import resolve_settings

        out = None if self.is_dry_run or self.is_worker else self.paths.out
        project, registry = resolve_settings(
            self.paths.project, self.required, self.environ, self.gate, out
        )
        self.redaction.redact.add(registry.entries.values())
        return project, registry

    @cached_property
    def redaction(self) -> Redaction:
        from storeproof.plugin.output.redaction import Redaction

        redaction = Redaction(self.config)
        self.config.pluginmanager.register(redaction, "storeproof-redaction")
        return redaction

    def redact_files(self) -> None:
        if "redaction" in vars(self) and not self.is_worker:
            self.redaction.redact_files()
