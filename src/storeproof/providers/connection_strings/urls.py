"""URLs, with the checks that `sqlalchemy.make_url` leaves out."""

import re
from dataclasses import dataclass
from urllib.parse import parse_qsl, unquote

from sqlalchemy import URL, make_url

from storeproof.providers.connection_strings.options import (
    BadConnectionString,
    Option,
    bad_port,
    options,
    wrong_engine,
)

ENGINES = {
    **dict.fromkeys(("postgres", "postgresql", "pgsql", "cockroachdb"), "PostgreSQL"),
    **dict.fromkeys(("mysql", "mysql2", "mariadb"), "MySQL or MariaDB"),
    **dict.fromkeys(("mssql", "sqlserver"), "SQL Server"),
    "oracle": "Oracle",
    "sqlite": "SQLite",
    "redis": "Redis",
    "mongodb": "MongoDB",
}
_PLAIN = re.compile(r"%(28|29|2C|2F|3A|3D|5C)")
_ORACLE_ADDRESS = re.compile(r"(?<=[?&])(dsn|config_dir)=[^&]*")
_SCHEME = re.compile(r"jdbc:(\w+):|(\w+)(?:\+(\w+))?://", re.IGNORECASE)
_HOST = r"(?:\[[^\]/?@]+\]|[^\[\]/?@:,]*)(?::[0-9]*)?"
_URL = re.compile(
    rf"""(?P<login>[^:/?]*(?::[^@]*)?@)??
    (?P<hosts>{_HOST}(?:,{_HOST})*) (?P<path>/[^?@]*)? (?:\?(?P<query>(?:[\w.%+-]+=.*)?))?""",
    re.VERBOSE,
)


@dataclass(frozen=True)
class Url:
    user: str | None
    password: str | None
    hosts: list[tuple[str, str]]
    """Each host with its port. Either may be empty."""
    database: str | None
    options: list[Option]

    def only_host(self) -> tuple[str, str]:
        if len(self.hosts) > 1:
            raise BadConnectionString(
                "names several hosts, and the driver takes one", "Keep the primary."
            )
        return self.hosts[0]


def is_url(value: str, engine: str) -> bool:
    """Whether it has a scheme. It raises if that is another engine's."""
    scheme = _SCHEME.match(value)
    if scheme and (found := ENGINES.get((scheme[1] or scheme[2]).lower())) != engine:
        raise wrong_engine(found or "another kind of server", engine)
    return bool(scheme)


def named_driver(value: str) -> str | None:
    scheme = _SCHEME.match(value)
    return scheme[3] if scheme else None


def url_text(url: URL) -> str:
    """Writes a URL, password included, with no `%` that it can do without.

    Alembic's `set_main_option` refuses one, and SQLAlchemy would encode a Windows path's `C:\\` and
    the address in an Oracle `dsn`.
    """
    text = url.render_as_string(hide_password=False)
    if url.get_backend_name() == "sqlite":
        return text.replace("%3A", ":").replace("%5C", "\\")
    # Only the address: a secret that is half decoded would not be found for redaction.
    return _ORACLE_ADDRESS.sub(
        lambda found: _PLAIN.sub(lambda code: unquote(code[0]), found[0]), text
    )


def read(value: str) -> Url:
    # make_url takes the first @ anywhere for the end of the password, and reads only one host,
    # so the parts are found here and it gets only the login and the path to decode.
    rest = value.partition("://")[2]
    parts = _URL.fullmatch(rest)
    if parts is None:
        if rest.partition(":")[2].count("@") > 1:
            raise BadConnectionString(
                "has more than one @ before the host", "Write a password's @ as %40."
            )
        if re.search(r":[^/?@]*[^/?@0-9]", rest.rpartition("@")[2]):
            raise bad_port()
        raise BadConnectionString(
            "is not a well-formed URL", "Percent-encode any @ : / ? or # in its parts."
        )
    url = make_url(f"x://{parts['login'] or ''}host")
    if re.search(r"\s", parts["hosts"]) or re.search(r"[\r\n]", rest):
        raise BadConnectionString("has a line break, or a space in its host", "Remove it.")
    hosts = [re.fullmatch(r"\[?(.*?)\]?(?::([0-9]*))?", host) for host in parts["hosts"].split(",")]
    return Url(
        url.username or None,
        url.password,
        [(unquote(host[1]), host[2] or "") for host in hosts if host],
        unquote(parts["path"] or "")[1:] or None,
        _query(parts["query"] or ""),
    )


def _query(text: str) -> list[Option]:
    if any(piece and "=" not in piece for piece in text.split("&")):
        raise BadConnectionString(
            "has an option that is not key=value", "Write a password's & as %26."
        )
    return options(parse_qsl(text, keep_blank_values=True))
