"""PostgreSQL: URLs, JDBC, libpq's keywords and Npgsql's."""

import re
from contextlib import suppress

from sqlalchemy import URL

from storeproof.providers.connection_strings import keywords, urls
from storeproof.providers.connection_strings.options import (
    BadConnectionString,
    Option,
    fold,
    options,
    port_number,
    unrecognised,
    wrong_engine,
)

_ENGINE = "PostgreSQL"
_EXAMPLE = "postgresql://user:password@host:5432/database"
_BASIC = ("host", "port", "dbname", "user", "password")
_SYNONYMS = {
    **dict.fromkeys(("server", "datasource"), "host"),
    **dict.fromkeys(("database", "db"), "dbname"),
    **dict.fromkeys(("username", "userid", "uid"), "user"),
    **dict.fromkeys(("pwd", "psw"), "password"),
    "sslcertificate": "sslcert",
    "rootcertificate": "sslrootcert",
    "targetsessionattributes": "target_session_attrs",
}
_MODES = {
    mode: mode for mode in ("disable", "allow", "prefer", "require", "verify-ca", "verify-full")
}
_SCHEMA = ("schema", "currentschema", "searchpath")
_NOT_OURS = re.compile(
    r"^(includeerrordetail|logparameters|multiplexing|noresetonclose|pgbouncer|supa|stringtype"
    r"|timezone|encoding|targetservertype|loadbalancehosts|integratedsecurity|driver)$"
)
_SQL_SERVER = {"initialcatalog", "trustedconnection", "multipleactiveresultsets", "encrypt"}


def parse(value: str) -> URL:
    if urls.is_url(value, _ENGINE):
        given = _from_url(value)
    elif "=" not in value:
        raise unrecognised(f"{_EXAMPLE}, as local")
    elif not _is_libpq(value):
        given = keywords.read(value)
        if _SQL_SERVER & {option.key for option in given}:
            raise wrong_engine("SQL Server", _ENGINE)
    else:
        given = _from_libpq(value)
    return _url(_translate(given, jdbc=value.lower().startswith("jdbc:")))


def _is_libpq(value: str) -> bool:
    """Says whether the value is in libpq's keyword form.

    libpq cannot be asked: to it a semicolon is a letter, so all of Npgsql's would be a host.
    """
    spaced = re.search(r"[^;\s]\s+(host|port|dbname|user|password|sslmode)\s*=", value)
    return bool(re.match(r"[a-z_]+\s*=", value) and (spaced or ";" not in value))


def _from_url(value: str) -> list[Option]:
    if "://" not in value:
        raise unrecognised(_EXAMPLE)
    url = urls.read(value)
    hosts, ports = (",".join(column) for column in zip(*url.hosts, strict=True))
    fields = zip(
        _BASIC,
        (hosts, ports.strip(",") and ports, url.database, url.user, url.password),
        strict=True,
    )
    given = [Option(name, field) for name, field in fields if field]
    # SQLAlchemy's way to name several hosts is to repeat the key.
    if several := [option.value for option in url.options if option.name == "host"]:
        given.append(Option("host", ",".join(several)))
    return given + [option for option in url.options if option.name != "host"]


def _from_libpq(value: str) -> list[Option]:
    from psycopg import Error
    from psycopg.conninfo import conninfo_to_dict

    with suppress(Error):
        return options([(name, str(text)) for name, text in conninfo_to_dict(value).items()])
    raise BadConnectionString(
        "has key=value pairs that libpq cannot read",
        "Use libpq's keywords, and put a value that holds a space in single quotes.",
    )


def _translate(given: list[Option], jdbc: bool) -> dict[str, str]:
    found: dict[str, str] = {}
    implied_mode = None
    for option in given:
        key = option.key
        if key == "ssl" and fold(option.value) not in map(fold, _MODES):
            # To the JDBC driver, ssl=true also means that the certificate is checked.
            implied_mode = ("verify-full" if jdbc else "require") if option.flag() else "disable"
        elif key in ("ssl", "sslmode"):
            found["sslmode"] = option.choice(_MODES)
        elif key == "trustservercertificate":
            option.flag()  # Npgsql 8 ignores it too: sslmode alone decides what is checked.
        elif key == "channelbinding":
            found["channel_binding"] = option.value.lower()
        elif key in _SCHEMA:
            path = re.sub(r"[\\ ]", r"\\\g<0>", option.value)
            found["options"] = f"{found.get('options', '')} -csearch_path={path}".strip()
        elif name := _SYNONYMS.get(key) or _libpq_name(key):
            joined = f"{found.get(name, '')} {option.value}".strip()
            found[name] = joined if name == "options" else option.value
        elif option.is_tls or not (_NOT_OURS.search(key) or keywords.POOLING.search(key)):
            raise option.refused("libpq")
    return ({"sslmode": implied_mode} if implied_mode else {}) | found


def _libpq_name(key: str) -> str | None:
    if key in _BASIC:
        return key
    from psycopg.pq import Conninfo

    names = (option.keyword.decode() for option in Conninfo.get_defaults())
    return next((name for name in names if fold(name) == key), None)


def _url(found: dict[str, str]) -> URL:
    hosts, ports = found.pop("host", "").split(","), found.pop("port", "").split(",")
    if len(ports) == 1:
        ports *= len(hosts)
    if len(ports) != len(hosts):
        raise BadConnectionString(
            "has more or fewer ports than hosts", "Give one port, or one for each."
        )
    for i, host in enumerate(hosts):
        if with_port := re.fullmatch(r"(?:tcp://)?([^:/]+):(\w+)", host):
            hosts[i], ports[i] = with_port.groups()
    numbers = [port_number(port) for port in ports]
    simple = len(hosts) == 1 and re.fullmatch(r"[\w.:%-]+", hosts[0])
    if not simple:
        found["host"] = ",".join(hosts)
        found["port"] = ",".join(str(number or 5432) for number in numbers) if any(numbers) else ""
    user, password = found.pop("user", None), found.get("password")
    if user:  # A URL has no room for a password without a user.
        found.pop("password", None)
    return URL.create(
        "postgresql+psycopg",
        user,
        password if user else None,
        hosts[0] if simple else None,
        numbers[0] if simple else None,
        found.pop("dbname", None),
        {name: text for name, text in found.items() if text},
    )
