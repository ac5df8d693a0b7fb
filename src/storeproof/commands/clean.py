"""`storeproof clean`."""

from contextlib import ExitStack, suppress

import click

from storeproof.commands.providers import current_registry
from storeproof.problems import Problem, problem
from storeproof.providers.lifecycle.startup import explain, start_providers
from storeproof.providers.registry import ConfiguredProvider


@click.command()
@click.option("--yes", is_flag=True, help="Remove them.")
def clean(yes: bool) -> None:
    """List what killed runs left behind: only what can be shown to be a dead run's."""
    registry = current_registry()
    lasting = [entry for entry in registry.entries.values() if not _is_throwaway(entry)]
    with ExitStack() as cleanup:
        entries = start_providers(lasting, cleanup, lambda line: None)
    problems, found = list(registry.problems), False
    for entry in entries:
        if entry.problem:
            problems.append(entry.problem)
        elif entry.status == "ready":
            found |= _sweep(entry, yes, problems)
    if found and not yes:
        click.echo("Nothing was removed. To remove what was found, run: storeproof clean --yes")
    elif not found and not problems:
        asked = [entry.name for entry in entries if entry.status == "ready" and entry.is_set]
        where = f"on {', '.join(asked)}" if asked else "here, and no variable names a server"
        click.echo(f"No leftovers {where}.")
    for one in problems:
        click.echo(str(one), err=True)
    if problems:
        raise SystemExit(1)


def _is_throwaway(entry: ConfiguredProvider) -> bool:
    with suppress(Exception):  # `start_providers` reports it.
        return entry.status == "ready" and entry.provider_class().starts_server(entry.settings)
    return False


def _sweep(entry: ConfiguredProvider, remove: bool, problems: list[Problem]) -> bool:
    """Whether there were leftovers. It names all of them before it removes any."""
    try:
        provider = entry.provider_class()(entry.settings)
        leftovers = {name: provider.describe(name) for name in provider.leftovers()}
    except Exception as error:
        problems.append(explain(entry, error))
        return False
    for leftover in leftovers.values():
        for what in leftover.removable:
            click.echo(f"{entry.name}: found {what}")
        for what in leftover.kept:
            click.echo(f"{entry.name}: keeping {what}, which may not be the killed run's")
    for namespace, leftover in leftovers.items() if remove else ():
        try:
            if provider.drop(namespace) is False:
                click.echo(f"{entry.name}: left {namespace}, which has since been used or removed")
                continue
        except Exception as error:
            problems.append(explain(entry, error))
            continue
        for what in leftover.removable:
            click.echo(f"{entry.name}: removed {what}")
        if leftover.kept:
            cause = (
                f"The disposable database of {entry.name} is not as the killed run built it, so "
                "its objects were kept: they or their rows may be someone else's."
            )
            cure = "Look at the objects listed above, and drop them yourself if they can go."
            problems.append(problem("not-empty", cause, cure))
    return bool(leftovers)
