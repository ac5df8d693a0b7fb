"""Run one storage test suite on every database, and prove that it ran.

PYTEST_DONT_REWRITE: this is imported before pytest starts, which would otherwise warn of that.
"""

from importlib import import_module
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from storeproof.declarations.suite import SQL, KnownFailure, Suite, clause
    from storeproof.hazards.faulty import InjectedFault
    from storeproof.integrations.alembic import alembic
    from storeproof.problems import LeakWarning, StoreproofError
    from storeproof.providers.api.base import Address, Provider, Settings
    from storeproof.providers.api.database import Database

__all__ = [
    "SQL",
    "Address",
    "Database",
    "InjectedFault",
    "KnownFailure",
    "LeakWarning",
    "Provider",
    "Settings",
    "StoreproofError",
    "Suite",
    "alembic",
    "clause",
]

# pytest imports this package into every project that has it installed, so names load on first use.
_MODULES = {
    **dict.fromkeys(("SQL", "KnownFailure", "Suite", "clause"), "declarations.suite"),
    **dict.fromkeys(("Address", "Provider", "Settings"), "providers.api.base"),
    **dict.fromkeys(("LeakWarning", "StoreproofError"), "problems"),
    "Database": "providers.api.database",
    "InjectedFault": "hazards.faulty",
    "alembic": "integrations.alembic",
}

if not TYPE_CHECKING:

    def __getattr__(name: str) -> Any:
        if name not in _MODULES:
            raise AttributeError(f"module 'storeproof' has no attribute {name!r}")
        return getattr(import_module(f"storeproof.{_MODULES[name]}"), name)
