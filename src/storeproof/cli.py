"""The `storeproof` command."""

import atexit
import gc
from pkgutil import resolve_name
from typing import Any

import click

from storeproof.problems import StoreproofError

COMMANDS = (
    "demo",
    "init",
    "run",
    "races",
    "mutate",
    "migrations",
    "providers",
    "check",
    "baseline",
    "clean",
)


class Commands(click.Group):
    def list_commands(self, ctx: click.Context) -> list[str]:
        return list(COMMANDS)

    def get_command(self, ctx: click.Context, cmd_name: str) -> click.Command | None:
        if cmd_name not in COMMANDS:
            return None
        command: click.Command = resolve_name(f"storeproof.commands.{cmd_name}:{cmd_name}")
        return command

    def invoke(self, ctx: click.Context) -> Any:
        gc.set_threshold(100_000)  # Imports and records make many objects, and next to no garbage.
        atexit.register(gc.freeze)  # Python's last collection would only make the user wait.
        try:
            return super().invoke(ctx)
        except StoreproofError as error:
            click.echo(str(error), err=True)
            ctx.exit(1)


@click.group(cls=Commands, context_settings={"help_option_names": ["-h", "--help"]})
@click.version_option(package_name="storeproof")
def main() -> None:
    """Run one storage test suite on every database, and prove that it ran."""
