"""LangGraph's checkpoint saver: the history of each thread of a graph."""

from storeproof import StoreproofError

try:
    import langgraph.checkpoint.base  # noqa: F401
except ModuleNotFoundError as error:
    raise StoreproofError(
        "missing-extra",
        f"The checkpoints suite needs Storeproof's `langgraph` extra: {error}.",
        "Install Storeproof again with [langgraph] after its path or name.",
    ) from None

from storeproof.suites.checkpoints.deadlines import Blocked
from storeproof.suites.checkpoints.suite import CheckpointSuite

__all__ = ["Blocked", "CheckpointSuite"]
