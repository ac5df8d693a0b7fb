"""The contract is LangGraph's `BaseCheckpointSaver`. These are its optional parts."""

from collections.abc import Callable, Iterable
from typing import Any, TypeVar

from storeproof import clause

Test = TypeVar("Test", bound=Callable[..., Any])

CAPABILITIES = {
    "sync": "has the sync API: put, get_tuple, list and the rest",
    "async": "has the async API: aput, aget_tuple, alist and the rest",
    "list_all": "lists every thread when the config is None",
    "nested_filter": "filters on lists and mappings by equality",
    "legacy_writes": "keeps the old `writes` key of the metadata",
    "config_metadata": "adds the config's public scalars to the metadata",
    "size_limit": "refuses values over the enrolment's max_value_bytes()",
    "atomic_writes": "stores a batch of writes whole or not at all",
    "fault_injection": "has steps at which its storage can be made to fail",
    "reentrant": "takes other calls while a listing is half read",
    "durable": "shares its data with a second saver on the same storage",
    "copy_thread": "copies a thread",
    "delete_for_runs": "deletes the checkpoints of runs",
    "prune": "prunes threads",
    "delta": "gives the history of a delta channel",
}


def documented(id: str, *, needs: str | Iterable[str] = ()) -> Callable[[Test], Test]:
    """A clause that the docstrings of `langgraph.checkpoint.base` require."""
    return clause(id, needs=needs, note="LangGraph's docs require this.")


def undocumented(id: str, *, needs: str | Iterable[str] = ()) -> Callable[[Test], Test]:
    """A clause on which they are silent."""
    return clause(id, needs=needs, note="LangGraph's docs do not require this.")
