"""MySQL and MariaDB: URLs, JDBC and ADO.NET."""

import re
import ssl

from sqlalchemy import URL

from storeproof.providers.connection_strings import keywords, urls
from storeproof.providers.connection_strings.options import (
    BadConnectionString,
    Option,
    fold,
    port_number,
    unrecognised,
    wrong_engine,
)

_ENGINE = "MySQL or MariaDB"
_PYMYSQL = (
    *("host", "port", "database", "user", "password", "charset", "collation", "sql_mode"),
    *("unix_socket", "init_command", "read_default_file", "read_default_group", "local_infile"),
    *("connect_timeout", "read_timeout", "write_timeout", "client_flag", "bind_address"),
    *("program_name", "ssl_ca", "ssl_capath", "ssl_cert", "ssl_key", "ssl_cipher"),
)
_PYMYSQL_ONLY = ("ssl_disabled", "ssl_check_hostname", "program_name", "bind_address")
_NAMES = {
    **{fold(name): name for name in _PYMYSQL},
    **dict.fromkeys(("server", "datasource", "address", "addr"), "host"),
    **dict.fromkeys(("initialcatalog", "db"), "database"),
    **dict.fromkeys(("username", "userid", "uid"), "user"),
    **dict.fromkeys(("pwd", "passwd"), "password"),
    **dict.fromkeys(("cacertificatefile", "serversslcert"), "ssl_ca"),
    "socket": "unix_socket",
}
_MODES = {
    **dict.fromkeys(("disabled", "disable", "none"), "disabled"),
    **dict.fromkeys(("preferred", "prefer"), "preferred"),
    **dict.fromkeys(("required", "require", "trust"), "required"),
    "verify_ca": "verify-ca",
    **dict.fromkeys(("verify_identity", "verify-full"), "verify-full"),
}
_STRENGTH = ("disabled", "preferred", "required", "verify-ca", "verify-full")
# What each switch asks for when it is on, and when it is off.
_SWITCHES = {
    **dict.fromkeys(("ssl", "tls", "usessl"), ("required", "disabled")),
    "requiressl": ("required", None),
    "ssldisabled": ("disabled", None),
    **dict.fromkeys(("sslverifycert", "verifyservercertificate"), ("verify-ca", None)),
    **dict.fromkeys(("sslverifyidentity", "sslcheckhostname"), ("verify-full", "required")),
}
_NOT_OURS = re.compile(
    r"publickeyretrieval|timezone|encoding|characterset|unicode|datetime|uservariables|guid"
    r"|tinyint|treattiny|compress|^(parsetime|driver|applicationname|allowmultiqueries)$"
)
_SQL_SERVER = {"trustedconnection", "multipleactiveresultsets", "trustservercertificate"}


def parse(value: str) -> URL:
    if urls.is_url(value, _ENGINE) and "://" in value:
        url = urls.read(value)
        fields = (*url.only_host(), url.database, url.user, url.password)
        given = [Option(*pair) for pair in zip(_PYMYSQL, fields, strict=False) if pair[1]]  # type: ignore[arg-type]
        # JDBC counts these in milliseconds.
        is_jdbc = value.lower().startswith("jdbc:")
        given += [o for o in url.options if not (is_jdbc and o.key.endswith("timeout"))]
    elif "=" in value and not re.match(r"[^=]*[@:]", value):
        given = keywords.read(value)
        if _SQL_SERVER & {option.key for option in given}:
            raise wrong_engine("SQL Server", _ENGINE)
    else:
        raise unrecognised("mysql://user:password@host:3306/database")
    found = _translate(given)
    if not re.fullmatch(r"[\w.:%-]*", found.get("host", "")):
        raise BadConnectionString(
            "has a host that is not one name or address", "Give the port its own key."
        )
    if with_port := re.fullmatch(r"([^:]+):(\w+)", found.get("host", "")):
        found["host"], found["port"] = with_port.groups()
    if "password" in found and "user" not in found:
        raise BadConnectionString("has a password but no user", "Add the user.")
    return URL.create(
        "mysql+pymysql",
        found.pop("user", None),
        found.pop("password", None),
        found.pop("host", None),
        port_number(found.pop("port", None)),
        found.pop("database", None),
        found,
    )


def _translate(given: list[Option]) -> dict[str, str]:
    found: dict[str, str] = {}
    modes: list[str | None] = []
    for option in given:
        key = option.key
        if key == "sslmode" or (key in ("ssl", "tls") and fold(option.value) in _MODES):
            modes.append(option.choice(_MODES))
        elif key in _SWITCHES:
            modes.append(_SWITCHES[key][not option.flag()])
        elif key in _NAMES:
            found[_NAMES[key]] = option.value
        elif option.is_tls or not (_NOT_OURS.search(key) or keywords.POOLING.search(key)):
            raise option.refused("PyMySQL")
    found = {name: text for name, text in found.items() if text}
    asked = [mode for mode in modes if mode]
    return found | (_tls(max(asked, key=_STRENGTH.index), found) if asked else {})


def _tls(mode: str, found: dict[str, str]) -> dict[str, str]:
    """Gives the TLS options in the only spellings that survive a URL.

    PyMySQL gets the others as text, so ssl_disabled=false would turn TLS off, and
    ssl_verify_cert=true would discard ssl_ca.
    """
    if mode == "disabled":
        if any(name.startswith("ssl_") for name in found):
            raise BadConnectionString(
                "turns TLS off and also gives TLS options", "Remove one or the other."
            )
        return {"ssl_disabled": "true"}
    if mode == "preferred":
        return {}
    settings = {"ssl_check_hostname": str(mode == "verify-full").lower()}
    if mode != "required" and not {"ssl_ca", "ssl_capath"} & found.keys():
        # With no authority named, PyMySQL checks nothing.
        system = ssl.get_default_verify_paths()
        if system.cafile:
            settings["ssl_ca"] = system.cafile
        elif system.capath:
            settings["ssl_capath"] = system.capath
        else:
            raise BadConnectionString(
                "asks to check the certificate against nothing", "Add ssl_ca=FILE."
            )
    return settings


def for_mysqlclient(url: URL, password: str | None) -> URL:
    """Rewrites a URL for mysqlclient.

    That driver sends a password as UTF-8, and has one option for how much TLS is demanded.
    """
    query = {name: text for name, text in url.query.items() if name not in _PYMYSQL_ONLY}
    if "ssl_disabled" in url.query:
        query["ssl_mode"] = "DISABLED"
    elif "ssl_check_hostname" in url.query:
        checks_authority = {"ssl_ca", "ssl_capath"} & query.keys()
        query["ssl_mode"] = "VERIFY_CA" if checks_authority else "REQUIRED"
        if url.query["ssl_check_hostname"] == "true":
            query["ssl_mode"] = "VERIFY_IDENTITY"
    return url.set(password=password, query=query)
