"""The first things that a run does once it knows that the project uses Storeproof."""

from pathlib import Path

import pytest
from msgspec.structs import replace

from storeproof.config import Project, load_project
from storeproof.coverage_gate.accepting import FILE_NAME
from storeproof.coverage_gate.record import Mode, Record
from storeproof.findings.accepted import read_accepted
from storeproof.problems import StoreproofError, choices
from storeproof.providers.allowed import allowed_databases
from storeproof.providers.registry import KINDS, Registry, resolve
from storeproof.report.files import write_report


def resolve_settings(
    folder: Path, required: list[str], environ: dict[str, str], mode: Mode, out: Path | None
) -> tuple[Project, Registry]:
    """Reads the project's settings and providers.

    Bad settings end the run, and leave a failed record in `out`.
    """
    try:
        project = load_project(folder)
        known = [*KINDS, *project.config.provider]
        for name in required:
            if name not in known:
                cause = f"--storeproof-require names an unknown provider, {name!r}."
                raise StoreproofError("bad-config", cause, choices(name, known))
        allowed_databases(project.config.allow, project.root)
        read_accepted(project.root / FILE_NAME)
        config = replace(project.config, require=sorted({*project.config.require, *required}))
        return replace(project, config=config), resolve(config, environ)
    except StoreproofError as error:
        if out:
            found = [error.problem]
            write_or_stop(out, Record(verdict="fail", mode=mode, problems=found, errors=found))
        raise pytest.UsageError(str(error)) from None


def write_or_stop(out: Path, record: Record) -> None:
    try:
        write_report(out, record)
    except StoreproofError as error:
        raise pytest.UsageError(str(error)) from None
