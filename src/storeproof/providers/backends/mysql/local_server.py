"""A throwaway MySQL or MariaDB server from the binaries on this machine."""

import os
import shutil
from collections.abc import Iterator
from pathlib import Path

from storeproof.problems import ProviderError
from storeproof.providers.api.base import Settings
from storeproof.providers.servers.local import LocalServer
from storeproof.providers.servers.readiness import new_password
from storeproof.systems import IS_WINDOWS, program_folders

FOLDERS = (
    *("/usr/sbin", "/usr/libexec", "/usr/local/mysql/bin"),
    *(f"{home}/opt/m*/bin" for home in ("/opt/homebrew", "/usr/local")),
    *("$ProgramFiles/MySQL/MySQL Server */bin", "$ProgramFiles/MariaDB */bin"),
)
_SERVER_SETTINGS = (
    *("--bind-address=127.0.0.1", "--skip-name-resolve", "--max-connections=300"),
    *("--innodb-flush-log-at-trx-commit=0", "--innodb-doublewrite=0", "--skip-log-bin"),
    "--character-set-server=utf8mb4",
    *(["--console"] if IS_WINDOWS else []),
)


class LocalMySql(LocalServer):
    product = "MySQL"
    stop_signal = "SIGKILL"
    variables = ("MYSQL_", "MARIADB_")
    small_log = "--innodb-redo-log-capacity=8M"
    """The log is most of a new data folder, which every run copies."""
    own_settings: tuple[str, ...] = ("--mysqlx=OFF", *(["--no-monitor"] if IS_WINDOWS else []))
    """On Windows the server would otherwise be a second process, which outlives the first."""

    @classmethod
    def find(cls, settings: Settings) -> "LocalMySql":
        for program in _programs():
            # MariaDB installs itself under MySQL's name too.
            if (program.stem == "mariadbd") == (cls.product == "MariaDB"):
                return cls(program)
        raise ProviderError(
            "start-failed",
            f"{settings.variable} is local, but no server of {cls.product} was found.",
            f"Install it (apt install {cls.product.lower()}-server, brew install "
            f"{cls.product.lower()}), or put its bin folder on the PATH.",
        )

    def initialise(self, data: Path) -> None:
        """Leaves root with no password. It can log in only by the socket in the private folder."""
        options = [f"--datadir={data}", "--initialize-insecure", self.small_log]
        self.run([self.program, "--no-defaults", *options], data.parent)

    def prepare(self, folder: Path, port: int, password: str) -> list[str]:
        script = folder / "init.sql"
        script.write_text(
            f"CREATE USER storeproof@'127.0.0.1' IDENTIFIED BY '{password}';\n"
            "GRANT ALL ON *.* TO storeproof@'127.0.0.1' WITH GRANT OPTION;\n"
            "CREATE DATABASE test;\n",
            encoding="ascii",
        )
        script.chmod(0o644)  # The folder is private, and may belong to another user.
        places = [f"--datadir={folder / 'data'}", "--socket=socket", f"--tmpdir={folder}"]
        settings = [*_SERVER_SETTINGS, *self.own_settings, self.small_log, f"--port={port}"]
        return [str(self.program), "--no-defaults", *places, *settings, f"--init-file={script}"]

    def url(self, port: int, password: str) -> str:
        return f"mysql://storeproof:{password}@127.0.0.1:{port}/test"


class LocalMariaDb(LocalMySql):
    product = "MariaDB"
    small_log = "--innodb-log-file-size=8M"
    own_settings = ("--debug-no-sync",)

    def initialise(self, data: Path) -> None:
        beside = [str(self.program.parents[1] / name) for name in ("bin", "scripts")]
        path = os.pathsep.join([*beside, *os.get_exec_path()])
        install = shutil.which("mariadb-install-db", path=path) or "mariadb-install-db"
        options = ["--no-defaults", f"--datadir={data}", "--skip-test-db", "--skip-name-resolve"]
        options += [self.small_log, "--debug-no-sync"]
        if IS_WINDOWS:
            # There it is another program, whose root can log in over TCP. No one gets its password.
            options = [f"--datadir={data}", f"--password={new_password()}"]
        self.run([install, *options], data.parent)


def _programs() -> Iterator[Path]:
    installed = [folder for pattern in FOLDERS for folder in program_folders(pattern)]
    for folder in (*os.get_exec_path(), *installed):
        found = [shutil.which(name, path=folder) for name in ("mariadbd", "mysqld")]
        # On Windows, MariaDB's mysqld is no link that would show what it is.
        for program in list(filter(None, found))[: 1 if IS_WINDOWS else 2]:
            yield Path(program).resolve()
