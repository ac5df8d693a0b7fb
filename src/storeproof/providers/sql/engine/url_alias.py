"""New spellings of one address.

A store that keeps an engine for each URL often creates its tables only when it makes that engine.
Once the reset has dropped those tables, a URL that it has not seen makes it create them again.
"""

import os

from sqlalchemy import URL

_HARMLESS = {"mssql": "WSID", "oracle": "terminal"}
"""Where a client names itself."""


def url_alias(url: URL, generation: int) -> URL:
    backend = url.get_backend_name()
    if generation and backend == "sqlite":
        return url.set(database=path_alias(url.database or "", generation))
    if generation and backend in ("postgresql", "mysql", "mariadb"):
        # The one parameter that every driver of these products takes.
        seconds = int(str(url.query.get("connect_timeout", 10))) + generation
        return url.update_query_dict({"connect_timeout": str(seconds)})
    if generation and url.drivername == "mssql+mssqlpython":  # It refuses WSID.
        return url.update_query_dict({"KeepAlive": str(30 + generation)})
    if generation and backend in _HARMLESS:
        return url.update_query_dict({_HARMLESS[backend]: f"storeproof{generation}"})
    return url


def path_alias(path: str, generation: int) -> str:
    """Writes the generation in binary, with `./` for 1 and `/` for 0."""
    folder, name = os.path.split(path)
    detour = f"{generation:b}".lstrip("0").replace("1", f".{os.sep}").replace("0", os.sep)
    return folder + os.sep + detour + name
