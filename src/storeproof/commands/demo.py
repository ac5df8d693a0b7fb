"""`storeproof demo`"""

import os
import tempfile
from contextlib import ExitStack
from importlib.util import find_spec
from pathlib import Path

import click
import msgspec

import storeproof.suites
from storeproof.commands.show import INTERRUPTED, say
from storeproof.config import Config, Project, load_project
from storeproof.coverage_gate.record import ProviderState, Record
from storeproof.coverage_gate.rules import judge
from storeproof.launch.launcher import launching
from storeproof.problems import StoreproofError, choices
from storeproof.providers.lifecycle.startup import start_providers
from storeproof.providers.registry import KINDS, resolve
from storeproof.report.files import DEFAULT_OUT, publish, write_report
from storeproof.suites import EXTRAS


def shipped() -> list[str]:
    folder = Path(storeproof.suites.__file__).parent
    return sorted(file.parent.name for file in folder.glob("*/enrolments.py"))


def _is_installed(package: str) -> bool:
    module = package.replace("-", ".")
    return bool(find_spec(module.partition(".")[0]) and find_spec(module))


@click.command(epilog=f"Suites: {', '.join(shipped())}.")
@click.argument("suites", metavar="[SUITE...]", nargs=-1)
@click.option("--all", "everything", is_flag=True, help="Run every shipped suite.")
@click.option("--out", type=click.Path(path_type=Path), default=DEFAULT_OUT, show_default=True)
def demo(suites: tuple[str, ...], everything: bool, out: Path) -> None:
    """Run shipped suites (default: leases) on the shipped stores, on every available provider."""
    chosen = []
    for suite in shipped() if everything else [s.replace("-", "_") for s in suites] or ["leases"]:
        if suite not in shipped():
            cause = f"There is no shipped suite named {suite}."
            raise StoreproofError("unknown-suite", cause, choices(suite, shipped()))
        if suite in EXTRAS and not _is_installed(EXTRAS[suite][1]):
            extra, package = EXTRAS[suite]
            cause = f"The {suite} suite needs Storeproof's `{extra}` extra, which is not installed."
            cure = f"Install the extra storeproof[{extra}], or: pip install {package}"
            if not everything:
                raise StoreproofError("missing-extra", cause, cure)
            click.echo(f"{cause} It is left out. {cure}")
        else:
            chosen.append(suite)
    project = load_project(Path.cwd())
    _stop_if_unusable(project, out)
    with tempfile.TemporaryDirectory(prefix="storeproof-demo-") as folder:
        raise SystemExit(_run(project, chosen, Path(folder), out.absolute()))


def _stop_if_unusable(project: Project, out: Path) -> None:
    """Exits at once if a provider cannot be used.

    The gate would say the same, but only after the other providers' tests.
    """
    write_report(out, Record(verdict="unfinished"))
    registry = resolve(project.config, os.environ)
    entries = [entry for entry in registry.entries.values() if entry.listed or entry.is_set]
    built_in = [entry for entry in entries if entry.kind in KINDS]
    running = [e for e in built_in if not e.provider_class().starts_server(e.settings)]
    with ExitStack() as cleanup:
        found = start_providers(running, cleanup, say=lambda line: None)
    if problems := [*registry.problems, *(entry.problem for entry in found if entry.problem)]:
        states = [ProviderState(e.name, e.status, e.server, e.reason, e.is_set) for e in found]
        record = judge(
            Record(verdict="unfinished", mode="strict", providers=states, errors=problems)
        )
        errors = publish(out, record, os.environ.get("GITHUB_STEP_SUMMARY")).record.errors
        click.echo("\n".join(map(str, errors)), err=True)
        raise SystemExit(1)


def _run(project: Project, suites: list[str], folder: Path, out: Path) -> int:
    """Runs pytest in a project of its own, which shares only the user's providers."""
    tables = project.config.provider
    (folder / "pyproject.toml").write_bytes(_provider_settings(project.config))
    for suite in suites:
        line = f"from storeproof.suites.{suite}.enrolments import *\n"
        (folder / f"test_{suite}.py").write_text(line, encoding="utf-8")
    paths = filter(None, [os.environ.get("PYTHONPATH"), str(project.root) if tables else ""])
    environ = {
        "PYTEST_ADDOPTS": "",
        "PYTEST_DISABLE_PLUGIN_AUTOLOAD": "1",
        "PYTEST_PLUGINS": "storeproof.plugin,xdist.plugin",
        "PYTHONPATH": os.pathsep.join(paths),
    }
    arguments = ["-q", "--tb=short", "-p", "no:cacheprovider"]
    arguments += ["--storeproof-gate=strict", f"--storeproof-out={out}"]
    arguments += ["-n", "auto", "--maxprocesses=4"] if len(suites) > 1 else []
    try:
        with launching(say) as launcher:
            return launcher.wait(launcher.start(arguments, environ=environ, cwd=folder))
    except KeyboardInterrupt:
        return INTERRUPTED


def _provider_settings(config: Config) -> bytes:
    """Writes the project's provider settings as TOML.

    JSON's text, booleans and lists are valid there.
    """
    keys = {"providers": config.providers} | {
        f"provider.{name}.{key}": value
        for name, table in config.provider.items()
        for key, value in msgspec.structs.asdict(table).items()
    }
    given = {key: value for key, value in keys.items() if value is not None}
    lines = [b"%s = %s" % (k.encode(), msgspec.json.encode(v)) for k, v in given.items()]
    return b"\n".join([b"[tool.pytest.ini_options]", b"[tool.storeproof]", *lines])
