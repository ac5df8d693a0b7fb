"""Where a connection leads."""

import os
import re
from dataclasses import dataclass
from typing import Any
from urllib.parse import unquote, urlsplit

from storeproof.systems import path_of_uri

_LOOPBACK = ("", "127.0.0.1", "::1", "localhost")
_FAMILIES = {
    **dict.fromkeys(("postgres", "cockroachdb"), "postgresql"),
    "mariadb": "mysql",
    "sqlserver": "mssql",
    "sqlite3": "sqlite",
}
DEFAULT_PORTS = {"postgresql": 5432, "mysql": 3306, "mssql": 1433, "oracle": 1521}


@dataclass(frozen=True)
class Location:
    """One database, with no login."""

    family: str
    """`sqlite`, `postgresql`, `mysql` (MariaDB too), `mssql`, `oracle`, or a scheme of `allow`."""
    database: str = ""
    """On SQLite the file's path, or blank in memory. On Oracle, the schema."""
    host: str = ""
    port: int | None = None
    """None where the driver does not say."""
    service: str = ""
    """Oracle's, which has schemas of its own."""

    def is_on_server_of(self, other: "Location") -> bool:
        return (
            (self.family, _host(self)) == (other.family, _host(other))
            and (self.port == other.port or None in (self.port, other.port))
            and self.service.casefold() == other.service.casefold()
        )

    def __str__(self) -> str:
        # Messages offer this text for a TOML string, where a backslash would be an escape.
        path = self.database.replace(os.sep, "/")
        if self.family == "sqlite":
            return f"sqlite:///{path}" if path else "sqlite://"
        if self.family == "file":
            return f"file:{path}"
        host = "localhost" if self.host.startswith("/") or not self.host else self.host
        address = (f"[{host}]" if ":" in host else host) + (f":{self.port}" if self.port else "")
        if self.family == "oracle":
            return f"oracle://{self.database}@{address}/?service_name={self.service}"
        return f"{self.family}://{address}/{self.database}"


def _host(location: Location) -> str:
    """Gives the host, with one name for every spelling of this machine and for a Unix socket."""
    host = location.host.casefold()
    return "localhost" if host in _LOOPBACK or host.startswith("/") else host


def family_of(scheme: str) -> str:
    backend = scheme.partition("+")[0].casefold()
    return _FAMILIES.get(backend, backend)


def location_in_text(text: str) -> Location | None:
    """Reads a URL, or the path of a file, without SQLAlchemy. None for anything else."""
    try:
        url = urlsplit(text)
        family, port = family_of(url.scheme), url.port
    except ValueError:
        return None
    if "://" not in text or family == "sqlite":
        path = url.path[1:] if "://" in text else text
        return Location("sqlite", os.path.abspath(path)) if os.path.isfile(path) else None
    return Location(
        family, unquote(url.path[1:]), url.hostname or "", port or DEFAULT_PORTS.get(family)
    )


def on_sql_server(server: str, database: str, port: object = None) -> Location:
    """Reads a server as SQL Server's drivers take it, such as `tcp:host,1433`."""
    found = re.match(r"(?:tcp:)?([^,:\\]*)(?:\\[^,:]*)?[,:]?\s*(\d*)", server.strip())
    assert found is not None
    host = "localhost" if found[1].lower() in (".", "(local)") else found[1]
    return Location("mssql", database, host, int(found[2] or str(port or DEFAULT_PORTS["mssql"])))


def odbc_keywords(text: str) -> dict[str, str]:
    """Reads the `key=value;` pairs of an ODBC connection string, and passes over anything else."""
    pairs = re.findall(r"\s*([^=;]+?)\s*=\s*(?:\{((?:[^}]|\}\})*)\}|([^;]*))", text)
    return {key: braced.replace("}}", "}") or bare.strip() for key, braced, bare in pairs}


def location_of(url: Any) -> Location:
    """Gives the location of a SQLAlchemy URL."""
    family, query = family_of(url.get_backend_name()), url.query
    if family == "sqlite":
        path = url.database or ""
        if path.startswith("file:") and query.get("uri", "").lower() in ("true", "1", "yes", "on"):
            path = path_of_uri(path)
        in_memory = path in ("", ":memory:") or query.get("mode") == "memory"
        return Location(family, "" if in_memory else os.path.abspath(path))
    # A password with an @ that is not encoded leaves its end in the host.
    host = str(url.host or query.get("host") or "").rpartition("@")[2].partition(",")[0]
    port = str(url.port or query.get("port") or "").partition(",")[0]
    number = int(port) if port.isdigit() else DEFAULT_PORTS.get(family)
    if family == "oracle":
        service = query.get("service_name") or url.database or ""
        return Location(family, url.username or "", host, number, service)
    return Location(
        family, query.get("dbname") or query.get("database") or url.database or "", host, number
    )
