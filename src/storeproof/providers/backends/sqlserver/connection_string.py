"""SQL Server: URLs, JDBC, ADO.NET and ODBC."""

import re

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

_ENGINE = "SQL Server"
_SWITCHES = ("TrustServerCertificate", "MultiSubnetFailover", "MARS_Connection")
_TEXTS = ("HostnameInCertificate", "ServerCertificate", "ApplicationIntent", "ColumnEncryption")
_NAMES = {
    **{fold(name): name for name in (*_SWITCHES, *_TEXTS, "Language", "ServerSPN", "APP")},
    **{name: name for name in ("driver", "dsn", "server", "port", "database", "user", "password")},
    **dict.fromkeys(("datasource", "address", "addr", "networkaddress", "servername"), "server"),
    **dict.fromkeys(("initialcatalog", "databasename"), "database"),
    **dict.fromkeys(("userid", "uid", "username"), "user"),
    "pwd": "password",
    "portnumber": "port",
    "instancename": "instance",
    "applicationname": "APP",
    "workstationid": "WSID",
    "failoverpartner": "Failover_Partner",
    "multipleactiveresultsets": "MARS_Connection",
    "columnencryptionsetting": "ColumnEncryption",
}
_ENCRYPT = {
    **dict.fromkeys(("yes", "true", "mandatory"), "yes"),
    **dict.fromkeys(("no", "false", "optional"), "no"),
    "strict": "strict",
}
_NOT_OURS = re.compile(
    r"^(provider|charset|replication|typesystemversion|transactionbinding|selectmethod"
    r"|sendstringparametersasunicode|sendtimeasdatetime|responsebuffering|schema)$"
)


def parse(value: str) -> URL:
    """Reads a connection string. Without a driver in the string, the URL has none either."""
    if urls.is_url(value, _ENGINE):
        if re.match(r"jdbc:sqlserver://|sqlserver://[^@?/]*;", value, re.IGNORECASE):
            server, _, rest = value.partition("://")[2].partition(";")
            server = re.sub(r":(\w*)$", r",\1", server)
            return _url([Option("server", server), *keywords.read(rest)], is_odbc=False)
        return _from_url(urls.read(value))
    if "=" not in value:
        raise unrecognised("Server=host,1433;Database=master;User Id=user;Password=password")
    given = keywords.read(value)
    keys = {option.key for option in given}
    if "host" in keys or "sslmode" in keys:
        raise wrong_engine("PostgreSQL or MySQL", _ENGINE)
    return _url(given, is_odbc=bool({"driver", "dsn"} & keys))


def _from_url(url: urls.Url) -> URL:
    if inner := [option for option in url.options if option.key == "odbcconnect"]:
        others = [option for option in url.options if option not in inner]
        return _url(keywords.read(inner[-1].value) + others, is_odbc=True)
    # In host,port the comma comes from ODBC, and starts no second host.
    pieces = (piece for host in url.hosts for piece in host if piece)
    fields = {"server": ",".join(pieces), "database": url.database, "user": url.user}
    fields |= {"password": url.password} if url.user else {"trustedconnection": "yes"}
    given = [Option(name, text) for name, text in fields.items() if text] + url.options
    keys = {option.key for option in given}
    if not keys & {"database", "dsn"}:
        raise BadConnectionString(
            "names no database, so SQLAlchemy would take its host for an ODBC data source",
            "Add one, such as /master. For a data source, write ?dsn=NAME and no host.",
        )
    if not url.user and keys & {"user", "uid", "userid", "authentication"}:
        given.remove(Option("trustedconnection", "yes"))
    return _url(given, is_odbc=True)


def _translate(given: list[Option], is_odbc: bool) -> dict[str, str]:
    found: dict[str, str] = {}
    free_tds = any(o.key == "driver" and "tds" in fold(o.value) for o in given)
    for option in given:
        key, name = option.key, _NAMES.get(option.key)
        if free_tds and option.is_tls and key != "trustedconnection":
            if key != "encryption":
                raise option.refused("FreeTDS")
            found["Encryption"] = option.value
        elif key == "encrypt":
            found["Encrypt"] = option.choice(_ENCRYPT)
        elif key in ("integratedsecurity", "trustedconnection"):
            if fold(option.value) == "sspi" or option.flag():
                found["Trusted_Connection"] = "yes"
        elif key == "authentication":
            found["authentication"] = _authentication(option)
        elif name in _SWITCHES:
            found[name] = "yes" if option.flag() else "no"
        elif name:
            found[name] = option.value
        elif option.is_tls:
            # The driver would only warn of a keyword that it does not know, and carry on.
            raise option.refused("the ODBC driver")
        elif _NOT_OURS.search(key) or keywords.POOLING.search(key):
            continue
        elif is_odbc and re.fullmatch(r"\w+", option.name):
            found[option.name] = option.value
        else:
            raise option.refused("the ODBC driver")
    return {name: text for name, text in found.items() if text}


def _authentication(option: Option) -> str:
    if fold(option.value) == "activedirectorydefault":
        raise BadConnectionString(
            "asks for Active Directory Default, which the ODBC driver does not have",
            "Use Active Directory Managed Identity, Active Directory Service Principal, "
            "or a SQL login.",
        )
    is_managed = fold(option.value) == "activedirectorymanagedidentity"
    return "ActiveDirectoryMsi" if is_managed else option.value.replace(" ", "")


def _url(given: list[Option], is_odbc: bool) -> URL:
    found = _translate(given, is_odbc)
    if "dsn" in found:
        # SQLAlchemy would put a host in place of the data source.
        host, port = None, None
        if "server" in found:
            found["Server"] = found.pop("server")
    else:
        host, port = _server(found)
    user, password = found.pop("user", None), found.pop("password", None)
    if found.pop("Trusted_Connection", None):
        user = password = None  # SQLAlchemy writes the keyword when there is no user.
    elif not (user or {"authentication", "dsn"} & found.keys()):
        raise BadConnectionString(
            "has no login", "Add User Id and Password, or Integrated Security=true."
        )
    database = found.pop("database", "master")
    return URL.create("mssql+pyodbc", user, password, host, port, database, found)


def _server(found: dict[str, str]) -> tuple[str, int | None]:
    host, _, port = re.sub(r"(?i)^tcp:", "", found.pop("server", "")).partition(",")
    port, host = found.pop("port", port), host.strip()
    if not host:
        raise BadConnectionString("names no server", "Add Server=host,port.")
    if re.fullmatch(r"[^:]+:[0-9]+", host) or re.search(r"[/@?]", host):
        raise BadConnectionString("has a server that ODBC cannot read", "Write it as host,port.")
    host = re.sub(r"(?i)^(\.|\(local\))(?=\\|$)", "localhost", host)
    if instance := found.pop("instance", None):
        host += f"\\{instance}"
    return host, port_number(port)
