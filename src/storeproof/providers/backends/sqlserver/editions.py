"""SQL Server: which product answers, and whether a new database on it costs money."""

from typing import NamedTuple

from storeproof.problems import ProviderError
from storeproof.providers.api.base import Settings
from storeproof.providers.sql.admin import AdminConnection

AZURE = {
    "5": "Azure SQL Database",
    "6": "Azure Synapse Analytics",
    "8": "Azure SQL Managed Instance",
    "11": "Azure Synapse Analytics",
}
"""By EngineEdition."""
_UNBILLED = ("1", "2", "3", "4", "8", "9")
"""Where a database costs nothing more. An edition that we do not know may charge for one."""


class Edition(NamedTuple):
    product: str
    version: str
    is_billed: bool


def edition(admin: AdminConnection) -> Edition:
    keys = ("ProductVersion", "EngineEdition", "Babelfish", "BabelfishVersion")
    version, engine, is_babelfish, own_version = admin.run(
        "SELECT " + ", ".join(f"CAST(SERVERPROPERTY('{key}') AS VARCHAR(128))" for key in keys)
    )[0]
    # Babelfish can be told to fake every other property.
    if is_babelfish:
        return Edition("Babelfish", own_version or "", is_billed=False)
    # Azure gives version 12, as SQL Server 2014 does, whatever it runs.
    version = "" if engine in AZURE else version
    return Edition(AZURE.get(engine, "SQL Server"), version, engine not in _UNBILLED)


def refuse_if_billed(found: Edition, settings: Settings) -> None:
    if found.is_billed and not settings.disposable:
        raise ProviderError(
            "bad-config",
            f"{settings.variable} reaches {found.product}, which may bill each new database by "
            "the hour, so Storeproof creates none there.",
            "Name an empty database that tests may fill and wipe, and set disposable = true in "
            f"[tool.storeproof.provider.{settings.name}].",
        )
