"""Reads where a database's command-line client will connect, and what it will send.

The options are those of each client's own manual. `sqlcmd` and `sqlplus` have never run here.
"""

import configparser
import os
import re
import subprocess
from collections import defaultdict
from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, field, replace
from pathlib import Path
from urllib.parse import parse_qsl, unquote

from storeproof.observe.dispatch import own_work
from storeproof.observe.guard.file_steps import sqlite_path
from storeproof.observe.locations import DEFAULT_PORTS, Location, location_in_text

MAX_SCRIPT_BYTES = 1 << 20
"""Of a script, only this much is read. A dump names its database in its first lines."""
ASK_SECONDS = 10

# The short options that take a value.
_POSTGRES = {
    "psql": "cdfFhLopPRTUv",
    "pg_dump": "deEfFhjnNpStTUZ",
    "pg_dumpall": "dEfhlpSU",
    "pg_restore": "dfFhIjLnNpPStTU",
    "pgbench": "bcDfFhIjLMpPRstTU",
    "vacuumdb": "dhjnNpPtU",
    "reindexdb": "dhijpStU",
    "clusterdb": "dhptU",
    "createdb": "DEhlOpSTU",
    "dropdb": "hpU",
    "createuser": "acghmpUv",
    "dropuser": "hpU",
}
_MYSQL = {
    **dict.fromkeys(("mysql", "mariadb"), "DehPSu"),
    **dict.fromkeys(("mysqldump", "mariadb-dump"), "hPrSTuw"),
    **dict.fromkeys(("mysqladmin", "mariadb-admin"), "chiPSu"),
    **dict.fromkeys(("mysqlimport", "mariadb-import", "mysqlcheck", "mariadb-check"), "hPSu"),
}
_LONG_WITH_VALUE = {
    *("command", "dbname", "file", "host", "port", "username", "set", "variable", "pset", "output"),
    *("format", "jobs", "schema", "table", "exclude-table", "exclude-schema", "encoding", "role"),
    *("owner", "template", "locale", "maintenance-db", "field-separator", "log-file", "compress"),
    *("user", "database", "execute", "socket", "protocol", "default-character-set", "result-file"),
}
_SERVER_TOOLS = {
    "createdb": "CREATE DATABASE",
    "dropdb": "DROP DATABASE",
    "createuser": "CREATE ROLE",
    "dropuser": "DROP ROLE",
}
_SQLITE_WITH_VALUE = ("cmd", "init", "separator", "nullvalue", "newline", "vfs", "mmap", "maxsize")
_ONLY_PRINTS = {"--version", "-version", "-V", "--help", "-help", "-?", "--print-defaults"}


@dataclass
class Command:
    """One program, as it is about to be started."""

    program: str
    arguments: Sequence[str]
    environ: Mapping[str, str]
    folder: str
    stdin: int | None = None

    @property
    def name(self) -> str:
        return os.path.basename(self.program).lower().removesuffix(".exe")

    def script(self, files: Sequence[str] = ()) -> str:
        """Reads the start of each of those files, or else of standard input if that is a file."""
        parts = []
        for name in files:
            with suppress(OSError), open(os.path.join(self.folder, name), "rb") as file:
                # Reading a pipe would take its text away from the client.
                parts.append(file.read(MAX_SCRIPT_BYTES) if file.seekable() else b"")
        if not files and self.stdin is not None and hasattr(os, "pread"):
            with suppress(OSError):
                parts.append(os.pread(self.stdin, MAX_SCRIPT_BYTES, 0))
        return b";\n".join(parts).decode(errors="replace")


@dataclass
class ClientCall:
    program: str
    location: Location
    sql: str = ""
    sends_only_sql: bool = False
    """Whether `sql` is all that it will send."""
    others: list[Location] = field(default_factory=list)
    """The databases that it also opens, as by psql's `\\connect`."""
    asker: Callable[[str], list[str]] | None = None
    """Gives the command that prints a query's answer, from the same server and login."""
    command: Command | None = None

    @own_work()
    def ask(self, sql: str) -> str:
        if self.asker is None or self.command is None:
            raise LookupError("this client cannot be asked")
        return subprocess.run(
            self.asker(sql),
            env=self.command.environ,
            cwd=self.command.folder,
            stdin=subprocess.DEVNULL,
            capture_output=True,
            text=True,
            check=True,
            timeout=ASK_SECONDS,
        ).stdout


def call_of(command: Command) -> ClientCall | None:
    """Reads where a client connects and what it sends.

    It gives None for a program that is no client, or that will not connect.
    """
    reader = READERS.get(command.name)
    if reader is None or not _ONLY_PRINTS.isdisjoint(command.arguments):
        return None
    call = reader(command)
    return call and replace(call, command=command)


class _Options:
    """Reads options as getopt does. One that is not known is taken for a flag."""

    def __init__(self, arguments: Sequence[str], with_value: str, attached: str = "") -> None:
        """An option in `attached` takes the rest of its word, and never the next word."""
        self.operands: list[str] = []
        self._values: dict[str, list[tuple[int, str]]] = defaultdict(list)
        rest = iter(arguments)
        for place, argument in enumerate(rest):
            if argument == "--":
                self.operands += rest
            elif argument.startswith("--"):
                name, sign, value = argument[2:].partition("=")
                if not sign and name in _LONG_WITH_VALUE:
                    value = next(rest, "")
                self._values[name].append((place, value))
            elif argument.startswith("-"):
                for index, letter in enumerate(argument[1:], 2):
                    value = argument[index:] if letter in with_value + attached else ""
                    if letter in with_value and not value:
                        value = next(rest, "")
                    self._values[letter].append((place, value))
                    if letter in with_value + attached:
                        break
            else:
                self.operands.append(argument)

    def all(self, *names: str) -> list[str]:
        return [value for _, value in sorted(v for name in names for v in self._values[name])]

    def last(self, *names: str) -> str:
        return next(reversed(self.all(*names)), "")


def postgres_location(environ: Mapping[str, str], given: Mapping[str, str]) -> Location:
    """Where libpq connects: by the keywords that are given, then a service, then its variables."""
    found = dict(given)
    if service := given.get("service") or environ.get("PGSERVICE"):
        services = configparser.ConfigParser(interpolation=None)
        with suppress(configparser.Error, UnicodeError):
            services.read(environ.get("PGSERVICEFILE") or os.path.expanduser("~/.pg_service.conf"))
        found = (
            dict(services[service] if services.has_section(service) else {"dbname": "?"}) | found
        )
    variables = {"host": "PGHOST", "port": "PGPORT", "dbname": "PGDATABASE", "user": "PGUSER"}
    value = {key: found.get(key) or environ.get(name, "") for key, name in variables.items()}
    host = value["host"] or found.get("hostaddr") or environ.get("PGHOSTADDR", "")
    database = value["dbname"] or value["user"] or environ.get("USER", "")
    return _on_server("postgresql", database, host.partition(",")[0], value["port"])


def _libpq_keywords(dbname: str) -> dict[str, str]:
    """Reads libpq's keywords from a database's name, which may be a URI or `key=value` pairs."""
    if uri := re.match(
        r"postgres(?:ql)?://(?:([^/?:]*)(?::[^/]*)?@)?([^/?]*)/?([^?]*)\??(.*)", dbname
    ):
        host, port = re.split(r":(?=\d*$)|$", uri[2].partition(",")[0], maxsplit=1)
        parts = {"user": uri[1] or "", "host": host.strip("[]"), "port": port, "dbname": uri[3]}
        return {key: unquote(part) for key, part in parts.items() if part} | dict(parse_qsl(uri[4]))
    pairs = re.findall(r"(\w+)\s*=\s*(?:'((?:[^'\\]|\\.)*)'|(\S*))", dbname)
    return {key: quoted or bare for key, quoted, bare in pairs} or {"dbname": dbname}


def _read_postgres(command: Command) -> ClientCall | None:
    name, options = command.name, _Options(command.arguments, _POSTGRES[command.name])
    dbname, operand = options.last("d", "dbname"), next(iter(options.operands), "")
    sql, files = ";\n".join(options.all("c", "command")), options.all("f", "file")
    if name in _SERVER_TOOLS:
        dbname = options.last("maintenance-db") or "postgres"
        target = (operand or command.environ.get("PGDATABASE", "%s")).replace('"', '""')
        sql = f'{_SERVER_TOOLS[name]} "{target}"'
    elif name == "pg_restore":
        if not dbname:
            return None
        # It drops whichever database the archive names.
        replaces = options.all("C", "create") and options.all("c", "clean")
        sql = "DROP DATABASE %s" if replaces else ""
    elif name == "psql" and options.all("l", "list"):
        return None
    else:
        dbname, sql = dbname or operand, sql if name == "psql" else ""
    given = {"host": options.last("h", "host"), "port": options.last("p", "port")}
    given["user"] = options.last("U", "username")
    given = {key: value for key, value in (given | _libpq_keywords(dbname)).items() if value}
    location = postgres_location(command.environ, given)
    if name == "pg_dumpall" or (name.endswith("db") and options.all("a", "all")):
        location = replace(location, database="")
    is_whole = bool(sql) and name != "pg_restore" and not files
    if name == "psql" and not is_whole:
        sql += f";\n{command.script([file for file in files if file != '-'])}"
    others = [
        postgres_location(command.environ, given | _libpq_keywords(target.strip("\"';")))
        for target in re.findall(r"\\c(?:onnect)?[ \t]+(?:-reuse\S+[ \t]+)?(\S+)", sql)
        if target != "-"
    ]
    login = [f"--{key}={given[key]}" for key in ("host", "port") if key in given]
    login += [f"--username={given['user']}"] if "user" in given else []
    psql = str(Path(command.program).with_name("psql"))

    def asker(query: str) -> list[str]:
        return [psql, "-XAtw", *login, f"--dbname={dbname}", "-c", query]

    # A line that begins with a backslash is psql's own, and ends what came before it.
    sql = re.sub(r"(?m)^[ \t]*\\.*", ";", sql)
    return ClientCall(name, location, sql, is_whole, others, asker)


def mysql_location(environ: Mapping[str, str], host: str = "", port: str = "") -> Location:
    host = host or environ.get("MYSQL_HOST") or environ.get("MARIADB_HOST", "")
    return _on_server("mysql", "", host, port or environ.get("MYSQL_TCP_PORT", ""))


def _read_mysql(command: Command) -> ClientCall | None:
    name, options = command.name, _Options(command.arguments, _MYSQL[command.name], attached="p")
    server = mysql_location(command.environ, options.last("h", "host"), options.last("P", "port"))
    names, sql = options.operands[:1], ""
    if name in ("mysql", "mariadb"):
        names, sql = (
            names or options.all("D", "database")[-1:],
            ";".join(options.all("e", "execute")),
        )
    elif name.endswith("admin"):
        verb, target = [*options.operands, "", ""][:2]
        if verb in ("ping", "status", "version"):
            return None
        is_named = verb in ("create", "drop") and len(options.operands) == 2
        names, sql = [], f"{verb} DATABASE `{target}`" if is_named else "SHUTDOWN"
    elif options.all("B", "databases"):
        names = options.operands
    first, *others = [replace(server, database=one) for one in names or [""]]
    login = [one for one in command.arguments if re.match(r"--(no-)?defaults|--password=|-p.", one)]
    login += [f"--user={user}" for user in options.all("u", "user")[-1:]]
    login += [f"--socket={path}" for path in options.all("S", "socket")[-1:]]
    login += [f"--host={server.host}", f"--port={server.port}"] if server.host else []
    client = str(Path(command.program).with_name("mariadb" if "mariadb" in name else "mysql"))
    text = sql or (command.script() if name in ("mysql", "mariadb") else "")
    return ClientCall(name, first, text, bool(sql), others, lambda q: [client, *login, "-NBe", q])


def _read_sqlite(command: Command) -> ClientCall:
    operands, commands, rest = [], [], iter(command.arguments)
    for argument in rest:
        if not argument.startswith("-"):
            operands.append(argument)
        elif argument.lstrip("-") in _SQLITE_WITH_VALUE:
            commands.append(next(rest, ""))
    text = "\n".join([*commands, *operands[1:]] if operands[1:] else [*commands, command.script()])
    opened = re.findall(r"(?i)\bATTACH\s+(?:DATABASE\s+)?['\"]([^'\"]+)", text)
    opened += re.findall(r"(?m)^\.(?:open|backup|save)\s+(?:-\S+\s+)*['\"]?([^'\"\n]+)", text)
    paths = map(sqlite_path, [*(operands[:1] or [""]), *opened])
    first, *others = (Location("sqlite", p and os.path.join(command.folder, p)) for p in paths)
    return ClientCall(command.name, first, others=others)


def _read_sqlcmd(command: Command) -> ClientCall:
    options, environ = _Options(command.arguments, "SdQqUPiovlhtsw"), command.environ
    server = options.last("S", "server") or environ.get("SQLCMDSERVER", "")
    host, _, port = server.removeprefix("tcp:").partition(",")
    database = options.last("d", "database-name") or environ.get("SQLCMDDBNAME", "")
    sql = "\n".join(options.all("Q", "q")) or command.script(options.all("i"))
    return ClientCall(command.name, _on_server("mssql", database, host, port), sql)


def _read_sqlplus(command: Command) -> ClientCall:
    login = next((one for one in command.arguments if one[:1] not in "-@"), "")
    user, address = re.split(r"[/@]|$", login, maxsplit=1)[0], login.rpartition("@")[2]
    host, _, service = address.lstrip("/").partition("/") if "@" in login else ("", "", "")
    location = _on_server("oracle", user, *host.partition(":")[::2])
    return ClientCall(command.name, replace(location, service=service), command.script())


def _read_redis(command: Command) -> ClientCall:
    options = _Options(command.arguments, "hpsaunri")
    named = location_in_text(options.last("u")) or Location("redis")
    host, port = options.last("h") or named.host, options.last("p") or str(named.port or 6379)
    return ClientCall(command.name, _on_server("redis", "", host or "127.0.0.1", port))


def _on_server(family: str, database: str, host: str, port: str) -> Location:
    port = port.partition(",")[0]
    return Location(
        family, database, host, int(port) if port.isdecimal() else DEFAULT_PORTS.get(family)
    )


READERS: dict[str, Callable[[Command], ClientCall | None]] = {
    **dict.fromkeys(_POSTGRES, _read_postgres),
    **dict.fromkeys(_MYSQL, _read_mysql),
    "sqlite3": _read_sqlite,
    "sqlcmd": _read_sqlcmd,
    "sqlplus": _read_sqlplus,
    "redis-cli": _read_redis,
}
