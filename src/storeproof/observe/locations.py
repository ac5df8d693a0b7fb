"""Where a connection leads."""

import os
from dataclasses import dataclass
from typing import Any
from urllib.parse import unquote, urlsplit

_LOOPBACK = ("", "127.0.0.1", "::1", "localhost")
SQLITE_HEADER = b"SQLite format 3\0"
DEFAULT_PORTS = {"postgresql": 5432, "mysql": 3306, "mssql": 1433, "oracle": 1521}


@dataclass(frozen=True)
class Location:
    """One database, with no login."""

    family: str
    """`sqlite`, `postgresql`, `mysql` (MariaDB too), `mssql` or `oracle`."""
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
        if self.family == "sqlite":
            return f"sqlite:///{self.database}" if self.database else "sqlite://"
        host = "localhost" if self.host.startswith("/") else self.host
        address = (f"[{host}]" if ":" in host else host) + (f":{self.port}" if self.port else "")
        if self.family == "oracle":
            return f"oracle://{self.database}@{address}/?service_name={self.service}"
        return f"{self.family}://{address}/{self.database}"


def _host(location: Location) -> str:
    """A Unix socket is on this machine too."""
    host = location.host.casefold()
    return "localhost" if host in _LOOPBACK or host.startswith("/") else host


def location_of(url: Any) -> Location:
    """Of a SQLAlchemy URL."""
    backend, query = url.get_backend_name(), url.query
    family = {"mariadb": "mysql", "cockroachdb": "postgresql"}.get(backend, backend)
    if family == "sqlite":
        path = url.database or ""
        if path.startswith("file:") and query.get("uri", "").lower() in ("true", "1", "yes", "on"):
            path = unquote(urlsplit(path).path)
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
