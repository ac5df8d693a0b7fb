"""What the process that starts a run's servers tells the processes that use them."""

from collections.abc import Iterable, Mapping
from dataclasses import replace

import msgspec

from storeproof.observe.guard.journal import ServerObjects
from storeproof.problems import Problem
from storeproof.providers.api.base import PREFIX
from storeproof.providers.registry import ConfiguredProvider, Registry

Entries = dict[str, ConfiguredProvider]


class ProviderUpdate(msgspec.Struct):
    problem: Problem | None = None
    value: str | None = None
    """Only for a server that we started, so that an operator's password is never written down."""
    before_run: ServerObjects | None = None
    server: str = ""


def updates_for(
    started: Iterable[ConfiguredProvider], given: Registry
) -> dict[str, ProviderUpdate]:
    updates = {}
    for entry in started:
        is_ours = entry.settings.value != given.entries[entry.name].settings.value
        value = entry.settings.value if is_ours else None
        updates[entry.name] = ProviderUpdate(entry.problem, value, entry.before_run, entry.server)
    return updates


def updated(given: Registry, updates: Mapping[str, ProviderUpdate]) -> Entries:
    entries = dict(given.entries)
    for name, update in updates.items():
        entry = replace(entries[name], before_run=update.before_run, server=update.server)
        if update.value:
            settings = replace(entry.settings, value=update.value, dedicated=True)
            entry = replace(entry, settings=settings)
        entries[name] = entry.failed(update.problem) if update.problem else entry
    return entries


def sweep(entries: Iterable[ConfiguredProvider], run: str) -> list[str]:
    """Removes what a process of this run could not, since it died. Names where that failed."""
    failed = []
    for entry in entries:
        if entry.status == "ready":
            try:
                provider = entry.provider_class()(entry.settings)
                for namespace in provider.leftovers():
                    if namespace.lower().startswith(f"{PREFIX}{run}_"):
                        provider.drop_for_worker(namespace)
            except Exception:
                failed.append(entry.name)
    return failed
