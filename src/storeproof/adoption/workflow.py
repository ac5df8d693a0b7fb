"""Fills in the GitHub workflow."""

import json
import sys
from importlib.metadata import distribution
from pathlib import Path
from typing import Any

from jinja2 import Template

from storeproof.adoption.installing import install_commands
from storeproof.adoption.reading import Reading
from storeproof.config import Config

VARIABLE = "STOREPROOF_GIT_URL"


def git_url() -> str | None:
    """Gives the git URL of this copy, if CI can fetch it too.

    By name alone, pip could get another package.
    """
    origin = json.loads(distribution("storeproof").read_text("direct_url.json") or "{}")
    if "vcs_info" in origin and origin["url"].startswith("https://"):
        return f"git+{origin['url']}@{origin['vcs_info']['commit_id']}"
    return None


def folder_in_repository() -> str:
    """Gives the path from the top of the repository to the project, or a blank if that is it."""
    here = Path.cwd()
    top = next((folder for folder in (here, *here.parents) if (folder / ".git").exists()), here)
    return "/".join(here.relative_to(top).parts)


def render(template: str, settings: dict[str, Any], config: Config, reading: Reading) -> str:
    """`settings` is all of pyproject.toml, with our table."""
    has_postgres = "postgres" in (config.providers or ["postgres"])
    apps = [config.app, *config.app.provider.values()]
    texts = [text for app in apps for text in (*app.env.values(), *app.args)]
    is_async = any("{async_url}" in text for text in texts) or (
        config.app.redirect and reading.sources.mentions("create_async_engine")
    )
    extras = ["postgres"] * has_postgres + ["async"] * is_async
    extras += ["alembic"] * (config.schema or "").endswith((".ini", ".toml"))
    commands, add = install_commands(settings)
    url, folder = git_url(), folder_in_repository()
    is_run = "app" in settings["tool"]["storeproof"]
    page: Template = Template(
        template,
        variable_start_string="<<",
        variable_end_string=">>",
        trim_blocks=True,
        keep_trailing_newline=True,
    )
    return page.render(
        has_postgres=has_postgres,
        python=f"{sys.version_info.major}.{sys.version_info.minor}",
        folder=json.dumps(folder) if folder else "",
        report=json.dumps(f"{folder}/storeproof-report") if folder else "storeproof-report",
        commands=commands,
        add=add,
        extras=f"[{','.join(extras)}]" if extras else "",
        others=" pytest-django" if is_run and (reading.guess.django or config.app.django) else "",
        source=json.dumps(url) if url else f"${{{{ vars.{VARIABLE} }}}}",
        command="storeproof run" if is_run else "python -m pytest",
    )
