"""Starts a command's servers once, and says which providers get a pytest process."""

import os
from collections.abc import Callable, Collection
from contextlib import ExitStack
from typing import NamedTuple

from storeproof.config import Project
from storeproof.problems import StoreproofError
from storeproof.providers.lifecycle.handoff import Entries, ProviderUpdate, updated, updates_for
from storeproof.providers.lifecycle.startup import start_providers
from storeproof.providers.registry import resolve


class Servers(NamedTuple):
    entries: Entries
    updates: dict[str, ProviderUpdate]
    names: list[str]
    """The providers that get a process."""
    others: list[str]
    """The other providers that are ready. Their suites run in the first provider's process."""


def start_servers(
    project: Project, only: Collection[str], cleanup: ExitStack, say: Callable[[str], None]
) -> Servers:
    """Starts those of `only`, or else of every provider. Closing `cleanup` stops them."""
    registry = resolve(project.config, os.environ)
    for name in only:
        registry.require_sql(name)
    given = registry.entries
    found = start_providers((given[name] for name in only or given), cleanup, say)
    updates = updates_for(found, registry)
    entries = updated(registry, updates)
    ready = [entry for entry in found if entry.status == "ready"]
    names = [entry.name for entry in ready if entry.sql and (entry.listed or entry.name in only)]
    missing = [name for name in only if name not in names]
    if missing or not names:
        reasons = "; ".join(entries[n].reason.rstrip(".") for n in missing or registry.sql_names())
        cause = f"There is nothing to run on: {reasons or '`providers` names no SQL provider'}."
        cure = "See what each provider needs with `storeproof providers`."
        raise StoreproofError("provider-not-covered", cause, cure)
    return Servers(entries, updates, names, [e.name for e in ready if e.name not in names])
