"""Removes the databases that a run's tests created on its providers' servers, and left there."""

import sys
from collections.abc import Iterable

from storeproof.observe.dispatch import own_work
from storeproof.observe.guard.access import KnownDatabases
from storeproof.observe.guard.journal import Created, Journal
from storeproof.observe.sql.reach import ServerObject
from storeproof.providers.registry import ConfiguredProvider


@own_work()
def remove_created(journal: Journal, entries: Iterable[ConfiguredProvider]) -> None:
    """Drops each database that the run was seen to create, and that was not there before it."""
    if not any(one.kind == "database" for e in journal.read(Created) for one in e.objects):
        return
    from storeproof.providers.sql.server import ServerProvider  # Slow to import.

    seen = KnownDatabases(journal=journal)
    for entry in entries:
        if entry.status != "ready" or not entry.before_run or not entry.sql:
            continue
        older = set(map(str.casefold, entry.before_run.databases))
        try:
            provider = entry.provider_class()(entry.settings)
            if not isinstance(provider, ServerProvider) or not (now := provider.server_objects()):
                continue
            server, folded = provider.locate(provider.base), list(map(str.casefold, now.databases))
            for name, key in zip(now.databases, folded, strict=True):
                # The journal ignores case, so of two such names either may be someone else's.
                if key not in older and folded.count(key) == 1:
                    if seen.was_created(server, ServerObject("database", key)):
                        provider.drop_created(name)
        except Exception as error:
            cause = f"a database that the tests created may be left on {entry.name}"
            print(f"storeproof: {cause} ({type(error).__name__}).", file=sys.stderr)
