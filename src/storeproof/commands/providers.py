"""`storeproof providers`."""

import json
import os
import platform
import sys
from collections import Counter
from contextlib import ExitStack
from importlib.metadata import distributions
from pathlib import Path
from typing import Any

import click
from tabulate import tabulate

from storeproof import pyproject
from storeproof.config import load_project
from storeproof.providers.api.base import Address
from storeproof.providers.lifecycle.startup import (
    explain,
    interrupt_on_termination,
    start_providers,
)
from storeproof.providers.registry import ConfiguredProvider, Registry, resolve

_COLUMNS = ("name", "support", "status", "host", "port", "database", "user")
_PACKAGES = ("storeproof", "sqlalchemy", "psycopg", "psycopg2", "pymysql", "pyodbc", "oracledb")


@click.command()
@click.option("--offline", is_flag=True, help="Only read the variables: connect to nothing.")
@click.option("--json", "as_json", is_flag=True, help="Print a JSON list.")
@click.option("--verify", is_flag=True, help="Also check each provider's promises on its server.")
def providers(offline: bool, as_json: bool, verify: bool) -> None:
    """List the providers, and check that each answers. Exits 1 if any has a problem."""
    if verify and (offline or as_json):
        raise click.UsageError("--verify goes with neither --offline nor --json.")
    registry = current_registry()
    entries = [entry for entry in registry.entries.values() if entry.listed or entry.is_set]
    with ExitStack() as cleanup:
        if not offline:
            entries = start_providers(entries, cleanup, lambda line: click.echo(line, err=True))
        is_good = _list(entries, registry, as_json)
        if verify:
            interrupt_on_termination(cleanup)
            is_good &= _verify(entries)
    if not is_good:
        raise SystemExit(1)


def _list(entries: list[ConfiguredProvider], registry: Registry, as_json: bool) -> bool:
    rows = [_row(entry) for entry in entries]
    problems = [row["problem"] for row in rows if row["problem"]]
    if as_json:
        click.echo(json.dumps(rows, indent=2))
    else:
        table = [[*(row[key] for key in _COLUMNS), row["server"] or row["reason"]] for row in rows]
        click.echo(tabulate(table, [*_COLUMNS, ""], disable_numparse=True))
    for problem in (*([] if as_json else problems), *registry.problems):
        click.echo(f"\n{problem}", err=True)
    return not (problems or registry.problems)


def _verify(entries: list[ConfiguredProvider]) -> bool:
    """Prints one Markdown block, a line at a time."""
    from storeproof.providers.lifecycle.verify import (
        verify,
    )  # It imports SQLAlchemy, which is slow.

    versions = [f"{name} {one.version}" for name in _PACKAGES for one in distributions(name=name)]
    click.echo("\nFor a bug report, paste this block. It holds no password.\n\n```text")
    click.echo(f"Python {platform.python_version()} on {platform.system()} {platform.machine()}")
    click.echo(", ".join(dict.fromkeys(versions)))
    counts = Counter[str]()
    for entry in entries:
        if entry.status != "ready":
            why = entry.problem.code if entry.problem else entry.status
            click.echo(f"\n{entry.name}: not verified ({why})")
        elif entry.provider_class().has_storage:
            mode = ", disposable" if entry.settings.disposable else ""
            click.echo(f"\n{entry.name}: {entry.server} ({entry.support}{mode})")
            for promise, status, detail in verify(entry):
                click.echo(f"  {promise:<10} {status:<12} {detail}")
                counts[status] += 1
    summary = ", ".join(f"{count} {status}" for status, count in counts.items())
    click.echo(f"\n{summary or 'Nothing was verified.'}\n```")
    return bool(counts["ok"]) and not counts["FAILED"]


def current_registry() -> Registry:
    """Reads the providers, and makes the project's own importable, as they are under pytest."""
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
        "support": entry.support,
    }
