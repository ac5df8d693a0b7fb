"""The first things that a run does once it knows that the project uses Storeproof."""

from pathlib import Path

import pytest
from msgspec.structs import replace

from storeproof.config import Project, load_project
from storeproof.coverage_gate.record import Record
from storeproof.plugin.run import Run
from storeproof.problems import StoreproofError, choices
from storeproof.providers.registry import KINDS, Registry, resolve
from storeproof.report.files import write_report


def resolve_settings(run: Run) -> tuple[Project, Registry]:
    try:
        project = load_project(run.paths.project)
        known = [*KINDS, *project.config.provider]
        extra = demanded_providers(run)
        for name in extra:
            if name not in known:
                cause = f"--storeproof-require names an unknown provider, {name!r}."
                raise StoreproofError("bad-config", cause, choices(name, known))
        config = replace(project.config, require=sorted({*project.config.require, *extra}))
        return replace(project, config=config), resolve(config, run.environ)
    except StoreproofError as error:
        if not run.is_dry_run and not run.is_worker:
            found = [error.problem]
            write_or_stop(
                run.paths.out, Record(verdict="fail", mode=run.mode, problems=found, errors=found)
            )
        raise pytest.UsageError(str(error)) from None


def demanded_providers(run: Run) -> list[str]:
    given: list[str] = run.config.option.storeproof_require
    return [name.strip() for names in given for name in names.split(",")]


def write_or_stop(out: Path, record: Record) -> None:
    try:
        write_report(out, record)
    except StoreproofError as error:
        raise pytest.UsageError(str(error)) from None
