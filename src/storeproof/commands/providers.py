"""`storeproof providers`."""

import json
import os
import sys
from contextlib import ExitStack
from pathlib import Path
from typing import Any

import click
from tabulate import tabulate

from storeproof import pyproject
from storeproof.config import load_project
from storeproof.providers.base import Address
from storeproof.providers.registry import ConfiguredProvider, Registry, resolve
from storeproof.providers.startup import explain, start_providers

_COLUMNS = ("name", "status", "host", "port", "database", "user")


@click.command()
@click.option("--offline", is_flag=True, help="Only read the variables: connect to nothing.")
@click.option("--json", "as_json", is_flag=True, help="Print a JSON list.")
def providers(offline: bool, as_json: bool) -> None:
    """List the providers, and check that each answers. Exits 1 if any has a problem."""
    registry = current_registry()
    entries = [entry for entry in registry.entries.values() if entry.listed or entry.is_set]
    if not offline:
        with ExitStack() as cleanup:
            entries = start_providers(entries, cleanup, lambda line: click.echo(line, err=True))
    rows = [_row(entry) for entry in entries]
    problems = [row["problem"] for row in rows if row["problem"]]
    if as_json:
        click.echo(json.dumps(rows, indent=2))
    else:
        table = [[*(row[key] for key in _COLUMNS), row["server"] or row["reason"]] for row in rows]
        click.echo(tabulate(table, [*_COLUMNS, ""], disable_numparse=True))
    for problem in (*([] if as_json else problems), *registry.problems):
        click.echo(f"\n{problem}", err=True)
    if problems or registry.problems:
        raise SystemExit(1)


def current_registry() -> Registry:
    """Also makes the project's own providers importable, as they are under pytest."""
    project = load_project(Path.cwd())
    if any(":" in (table.kind or "") for table in project.config.provider.values()):
        pytest = pyproject.read_tools(project.root / pyproject.NAME).get("pytest", {})
        paths = pytest.get("ini_options", pytest).get("pythonpath", [])
        paths = paths.split() if isinstance(paths, str) else paths
        sys.path += [str(project.root / path) for path in (*paths, ".")]
    return resolve(project.config, os.environ)


def _row(entry: ConfiguredProvider) -> dict[str, Any]:
    address = Address()
    if entry.status == "ready" or (entry.problem and not entry.problem.code.endswith("-variable")):
        try:
            kind = entry.provider_class()
            if not kind.starts_server(entry.settings):
                address = kind(entry.settings).address()
            kind.check_driver(entry.settings)
        except Exception as error:
            entry = entry if entry.problem else entry.failed(explain(entry, error))
    return {
        "name": entry.name,
        "status": entry.status,
        "host": address.host,
        "port": address.port,
        "database": address.database,
        "user": address.user,
        "server": entry.server or None,
        "reason": entry.problem.code if entry.problem else entry.reason or None,
        "problem": str(entry.problem) if entry.problem else None,
    }
