"""Works out the commands that install a project and what its tests need."""

import configparser
import re
import shlex
from collections.abc import Iterable
from contextlib import suppress
from importlib.metadata import PackageNotFoundError, version
from pathlib import Path
from typing import Any

from packaging.requirements import InvalidRequirement, Requirement
from packaging.utils import canonicalize_name

from storeproof.adoption.sources import read

_FOR_TESTS = re.compile(r"(.*[-_])?(tests?|testing)([-_].*)?|dev|develop(ment)?")
_NOT_FOR_TESTS = re.compile(r".*(doc|lint|format|typ(e|ing)|mypy|release|build|style|bench).*")
_DRIVER = re.compile(r"psycopg.*|asyncpg|pg8000|aiosqlite")
_REQUIREMENTS = ("*requirements*.txt", "requirements/*.txt", "test*/requirements*.txt")
_IN_VENV = 'echo "$PWD/.venv/bin" >> "$GITHUB_PATH"'
_NEW_VENV = "python -m venv .venv"

Lists = dict[str, list[Any]]
"""Extras or dependency groups: the requirements of each, by its name."""


def install_commands(settings: dict[str, Any]) -> tuple[list[str], str]:
    """Gives the commands for the project, and the one that then adds packages to the same place.

    `settings` is all of pyproject.toml.
    """
    project, tools = _table(settings, "project"), _table(settings, "tool")
    extras, groups = _table(project, "optional-dependencies"), _table(settings, "dependency-groups")
    poetry = _table(tools, "poetry")
    if (top := _uv_workspace()) is not None:
        options = _each("--extra", _chosen(extras)) + _each("--group", _chosen(groups))
        sync, in_venv = _line("uv sync --locked", options), _IN_VENV.replace("$PWD", f"$PWD{top}")
        return ["pipx install uv", sync, in_venv], "uv pip install"
    if poetry or Path("poetry.lock").is_file():
        command = _line("poetry install", _poetry_options(poetry, project, extras, groups))
        return ["pipx install poetry", _NEW_VENV, command, _IN_VENV], "pip install"
    if Path("pdm.lock").is_file():
        command = _line("pdm install", _each("--group", _chosen(extras | groups)))
        return ["pipx install pdm", _NEW_VENV, command, _IN_VENV], "pip install"
    if Path("Pipfile").is_file():
        return ["pipx install pipenv", _NEW_VENV, "pipenv install --dev", _IN_VENV], "pip install"
    others = _each("--group", _chosen(groups)) + _each("-r", _requirements_files())
    if not _chosen(groups) and not any(map(_FOR_TESTS.fullmatch, extras)):
        others += _of_a_test_tool(tools)
    is_package = "build-system" in settings or Path("setup.py").is_file()
    if Path("requirements.txt").is_file() and "dependencies" in project:
        # An application may have a build system that nobody uses, and that does not work.
        is_package &= any(map(_is_installed, _requirements([project.get("name")])))
    if is_package or ("project" in settings and Path("src").is_dir()):
        names = ",".join(_chosen(extras or _setuptools_extras()))
        others = ["-e", f".[{names}]" if names else ".", *others]
    elif "project" in settings:
        # pip can install a project's dependencies only by building it, and an application with
        # several top-level folders cannot be built.
        options = ["-r", "pyproject.toml", *_each("--extra", _chosen(extras)), *others]
        return ["pipx install uv", _line("uv pip install --system", options)], "pip install"
    # `--group` needs pip 25.1.
    upgrade = ["python -m pip install --upgrade pip"] * ("--group" in others)
    return [*upgrade, *[_line("pip install", others)] * bool(others)], "pip install"


def _uv_workspace() -> str | None:
    """Gives the way up to the project's uv.lock, such as `/..`, or None if it has none."""
    if Path("uv.lock").is_file():
        return ""
    for depth, folder in enumerate(Path.cwd().parents, 1):
        if (folder / "uv.lock").is_file() and "workspace" in read(folder / "pyproject.toml"):
            return "/.." * depth
    return None


def _of_a_test_tool(tools: dict[str, Any]) -> list[str]:
    """Gives the packages of the tests' environment in Hatch or tox.

    Those that tox has for only some environments are left out.
    """
    environments = _table(_table(tools, "hatch"), "envs")
    found: list[Any] = []
    for name in filter(lambda name: name == "default" or _FOR_TESTS.fullmatch(name), environments):
        own = _table(environments, name)
        found += [*own.get("dependencies", []), *own.get("extra-dependencies", [])]
    found += _ini_section("tox.ini", "testenv").get("deps", "").splitlines()
    return list(dict.fromkeys(map(str, _requirements(found))))


def _ini_section(file: str, section: str) -> dict[str, str]:
    parser = configparser.ConfigParser(interpolation=None, inline_comment_prefixes="#")
    with suppress(configparser.Error, KeyError):
        parser.read_string(read(Path(file)))
        return dict(parser[section])
    return {}


def _chosen(lists: Lists) -> list[str]:
    """Names those for tests, and any other that is installed here, as the tests may need it.

    Of several that add the same packages, one is enough.
    """
    chosen = [name for name in lists if _FOR_TESTS.fullmatch(name.lower())]
    have = {one.name for name in chosen for one in _requirements(lists[name])}
    for name in lists:
        wanted = _requirements(lists[name])
        new = [one for one in wanted if one.name not in have]
        is_spare = name in chosen or _NOT_FOR_TESTS.fullmatch(name.lower())
        has_driver = any(_DRIVER.fullmatch(one.name) and _is_installed(one) for one in new)
        # An extra with a driver may hold those of other products too, which need not be here.
        is_here = all(map(_is_installed, wanted)) or (has_driver and _is_only_wheels(wanted))
        if new and is_here and not is_spare:
            chosen.append(name)
            have |= {one.name for one in new}
    return chosen


def _is_only_wheels(requirements: list[Requirement]) -> bool:
    known = re.compile(r"psycopg2-binary|asyncpg|pg8000|aiosqlite|pymysql|aiomysql|cryptography")
    return all(known.fullmatch(one.name) or _is_installed(one) for one in requirements)


def _requirements(items: object) -> list[Requirement]:
    found = []
    for item in items if isinstance(items, list) else ():
        with suppress(InvalidRequirement):
            if isinstance(item, str):  # Or else it includes another group.
                found.append(one := Requirement(item))
                one.name = canonicalize_name(one.name)
    return [one for one in found if not one.marker or one.marker.evaluate({"extra": ""})]


def _is_installed(requirement: Requirement) -> bool:
    try:
        return requirement.specifier.contains(version(requirement.name), prereleases=True)
    except (PackageNotFoundError, ValueError):
        return False


def _poetry_options(
    poetry: dict[str, Any], project: dict[str, Any], extras: Lists, groups: Lists
) -> list[str]:
    optional = {
        name: list(_table(group, "dependencies")) or groups.get(name, [])
        for name, group in _table(poetry, "group").items()
        if isinstance(group, dict) and group.get("optional")
    }
    options = _each("--extras", _chosen(_table(poetry, "extras") | extras))
    options += _each("--with", _chosen(optional))
    package = re.sub(r"[-.]", "_", str(poetry.get("name") or project.get("name"))).lower()
    places = [Path(folder, f"{package}{end}") for folder in (".", "src") for end in ("", ".py")]
    return options + ["--no-root"] * (
        not poetry.get("packages") and not any(map(Path.exists, places))
    )


def _setuptools_extras() -> Lists:
    """Gives the extras of setup.cfg, and by name alone those of setup.py that are for tests."""
    if extras := _ini_section("setup.cfg", "options.extras_require"):
        return {name: text.splitlines() for name, text in extras.items()}
    after = read(Path("setup.py")).partition("extras_require")[2]
    return {name: [] for name in re.findall(r"""["']([\w-]+)["']\]?\s*[:=]""", after)}


def _requirements_files() -> list[str]:
    """Gives the main files, and those for tests or else those for development."""
    files = [file for pattern in _REQUIREMENTS for file in sorted(Path().glob(pattern))]

    def named(words: str) -> list[str]:
        pattern = rf"requirements[-_./]({words})\.txt|({words})[-_/]requirements\.txt"
        return [file.as_posix() for file in files if re.fullmatch(pattern, file.as_posix())]

    main = ["requirements.txt"] if Path("requirements.txt") in files else named("base|common|main")
    return main + (named("tests?|testing") or named("dev|develop(ment)?|local|ci"))


def _table(table: dict[str, Any], key: str) -> dict[str, Any]:
    found = table.get(key)
    return found if isinstance(found, dict) else {}


def _each(option: str, values: Iterable[str]) -> list[str]:
    return [word for value in values for word in (option, value)]


def _line(command: str, words: list[str]) -> str:
    # A name is left out if GitHub would read an expression in it, whatever the quotes.
    return f"{command} {shlex.join(w for w in words if w.isprintable() and '${{' not in w)}".strip()
