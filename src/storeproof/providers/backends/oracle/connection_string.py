"""Oracle: URLs, Easy Connect, descriptors, JDBC and ODP.NET."""

import inspect
import re
from contextlib import suppress
from typing import Any

from sqlalchemy import URL

from storeproof.providers.connection_strings import keywords, urls
from storeproof.providers.connection_strings.options import (
    BadConnectionString,
    Option,
    port_number,
    unrecognised,
)

_EXAMPLE = "user/password@host:1521/service"
_EASY_CONNECT_TLS = {"sslserverdnmatch", "sslservercertdn", "walletlocation", "usesni"}
_ADO = {
    **dict.fromkeys(("userid", "uid", "user"), "user"),
    **dict.fromkeys(("password", "pwd"), "password"),
    **dict.fromkeys(("datasource", "dbq"), "dsn"),
    "walletlocation": "wallet_location",
    "tnsadmin": "config_dir",
    "dbaprivilege": "mode",
}


def parse(value: str) -> URL:
    if jdbc := re.match(r"jdbc:oracle:(thin|oci):", value, re.IGNORECASE):
        return _from_easy_connect(value[jdbc.end() :])
    if not re.match(r"tcps?://", value) and urls.is_url(value, "Oracle"):
        return _from_url(urls.read(value))
    if re.match(r"[\w ]+=", value):
        return _from_ado(keywords.read(value))
    if not re.search(r"[/@(]", value):
        raise unrecognised(_EXAMPLE)
    return _from_easy_connect(value)


def place(url: URL) -> tuple[str | None, int | None, str | None]:
    """The first host, its port if one is named, and the service or SID."""
    if "dsn" not in url.query:
        return url.host, url.port, str(url.query.get("service_name") or url.database or "") or None
    dsn = str(url.query["dsn"])
    found = _connect_params(dsn, str(url.query.get("config_dir", "")))
    host, port, service = (
        field[0] if isinstance(field, list) else field
        for field in (found.host, found.port, found.service_name or found.sid)
    )
    return host, port if port != 1521 or "1521" in dsn else None, service


def _from_url(url: urls.Url) -> URL:
    host, port = url.only_host()
    query = {}
    for option in url.options:
        if option.name != "service_name" and option.name not in _driver_arguments():
            if option.key in ("encoding", "nencoding"):
                continue
            raise option.refused("oracledb")
        query[option.name] = option.value
    user, password = query.pop("user", url.user), query.pop("password", url.password)
    if "dsn" in query:
        return _with_dsn(user, password, query.pop("dsn"), query)
    if url.database and "service_name" in query:
        raise BadConnectionString(
            "names both a SID, as its path, and a service_name", "Keep one of them."
        )
    if not host:
        raise BadConnectionString("names no host", "Add one.")
    if re.search(r"[()=]", f"{host}{url.database}{query.get('service_name')}"):
        raise BadConnectionString("has a bracket or = in its host or service", "Remove it.")
    if not (url.database or "service_name" in query):
        if port:
            raise BadConnectionString("names no service", "Add /?service_name=NAME.")
        return _with_dsn(user, password, host, query)
    if any(option.is_tls or option.key == "protocol" for option in url.options):
        # SQLAlchemy always writes PROTOCOL=TCP, whatever the options say.
        protocol, service = query.pop("protocol", "tcps"), query.pop("service_name", None)
        target = f"SERVICE_NAME={service}" if service else f"SID={url.database}"
        dsn = _descriptor(protocol, host, port_number(port) or 1521, target)
        return _with_dsn(user, password, dsn, query)
    _check_login(user, password)
    return URL.create(
        "oracle+oracledb", user, password, host, port_number(port), url.database, query
    )


def _from_ado(given: list[Option]) -> URL:
    found = {}
    for option in given:
        if option.key in _ADO:
            found[_ADO[option.key]] = option.value
        elif option.is_tls or not re.search(
            rf"{keywords.POOLING.pattern}|^(validateconnection|selftuning|provider|driver)$",
            option.key,
        ):
            raise option.refused("oracledb")
    if not found.get("dsn"):
        raise BadConnectionString("has no Data Source", "Add Data Source=host:1521/service.")
    return _with_dsn(found.pop("user", None), found.pop("password", None), found.pop("dsn"), found)


def _from_easy_connect(value: str) -> URL:
    import oracledb

    query = {}
    if mode := re.search(r"\s+as\s+(sys\w+)$", value, re.IGNORECASE):
        value, query["mode"] = value[: mode.start()], mode[1].upper()
    user = password = None
    dsn = value
    if "@" in value:
        user, password, dsn = oracledb.ConnectParams().parse_dsn_with_credentials(value)
    if password and len(password) > 1 and password[0] == password[-1] == '"':
        password = password[1:-1]
    # JDBC also takes the login as options.
    address, _, rest = (dsn or "").partition("?")
    pairs = [piece.partition("=") for piece in rest.split("&") if piece]
    login = {name.lower(): text for name, _, text in pairs if name.lower() in ("user", "password")}
    kept = "&".join("".join(pair) for pair in pairs if pair[0].lower() not in login)
    dsn = f"{address}?{kept}" if kept else address
    return _with_dsn(user or login.get("user"), password or login.get("password"), dsn, query)


def _with_dsn(user: str | None, password: str | None, dsn: str, query: dict[str, str]) -> URL:
    _check_login(user, password)
    if old := re.fullmatch(r"([\w.-]+):(\w+):([\w$#.]+)", dsn):
        dsn = _descriptor("tcp", old[1], port_number(old[2]), f"SID={old[3]}")
    if port := re.match(r"(?:\w+:(?=//))?(?://)?[\w.-]+:([^/?,]+)", dsn):
        port_number(port[1])
    for name, text in re.findall(r"[?&]([\w.]+)=([^&]*)", dsn):
        option = Option(name, text)
        if option.key == "tnsadmin":
            query["config_dir"] = text
            dsn = re.sub(r"[?&]$", "", re.sub(rf"(?<=[?&]){re.escape(name)}=[^&]*&?", "", dsn))
        elif option.is_tls and option.key not in _EASY_CONNECT_TLS and name[:4] != "pyo.":
            raise option.refused("oracledb")
    _connect_params(dsn, query.get("config_dir", ""))
    return URL.create("oracle+oracledb", user, password, query=query | {"dsn": dsn})


def _descriptor(protocol: str, host: str, port: int | None, target: str) -> str:
    if protocol.lower() not in ("tcp", "tcps"):
        raise BadConnectionString("has a protocol that is not known", "Use tcp or tcps.")
    address = f"(ADDRESS=(PROTOCOL={protocol})(HOST={host})(PORT={port}))"
    return f"(DESCRIPTION={address}(CONNECT_DATA=({target})))"


def _connect_params(dsn: str, config_dir: str) -> Any:
    import oracledb

    found = oracledb.ConnectParams(config_dir=config_dir or None)
    if dsn and dsn.count("(") == dsn.count(")"):
        with suppress(oracledb.Error, ValueError):
            found.parse_connect_string(dsn)
            if found.host:
                return found
    raise BadConnectionString(
        "has an address that is not Easy Connect, a descriptor or a known alias",
        f"Write it like {_EXAMPLE}. For an alias, set TNS_ADMIN to the folder of tnsnames.ora.",
    )


def _check_login(user: str | None, password: str | None) -> None:
    if not (user and password):
        raise BadConnectionString("has no user and password", f"Add them, as in {_EXAMPLE}.")


def _driver_arguments() -> set[str]:
    import oracledb

    return set(inspect.signature(oracledb.connect).parameters)
