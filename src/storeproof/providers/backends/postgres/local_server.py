"""A throwaway PostgreSQL server from the binaries on this machine."""

import os
import shutil
from pathlib import Path

from storeproof.problems import ProviderError
from storeproof.providers.api.base import Settings
from storeproof.providers.servers.local import LocalServer, StartFailed
from storeproof.systems import IS_WINDOWS, program_folders

FOLDERS = (
    "/usr/lib/postgresql/*/bin",
    "/usr/pgsql-*/bin",
    "/usr/local/pgsql/bin",
    "/opt/homebrew/opt/postgresql*/bin",
    "/usr/local/opt/postgresql*/bin",
    "/Applications/Postgres.app/Contents/Versions/*/bin",
    "/Library/PostgreSQL/*/bin",
    "$ProgramFiles/PostgreSQL/*/bin",
)
_SERVER_SETTINGS = (
    *("listen_addresses=127.0.0.1", "unix_socket_directories=", "max_connections=300"),
    *("fsync=off", "full_page_writes=off", "max_prepared_transactions=20"),
    *("password_encryption=scram-sha-256", "min_wal_size=80MB", "max_wal_size=1GB"),
    # A killed server would leave POSIX shared memory behind; these files go with the folder.
    f"dynamic_shared_memory_type={'windows' if IS_WINDOWS else 'mmap'}",
)


class LocalPostgres(LocalServer):
    product = "PostgreSQL"
    stop_signal = "SIGQUIT"
    variables = ("PG",)

    @classmethod
    def find(cls, settings: Settings) -> "LocalPostgres":
        return cls(Path(shutil.which("postgres", path=_binaries(settings)) or ""))

    def initialise(self, data: Path) -> None:
        """Leaves the superuser with no password, so that nobody can log in until it has one."""
        command = [self.program.with_stem("initdb"), "-D", data, "-U", "postgres", "--no-sync"]
        command += ["--encoding=UTF8", "--auth=reject", "--wal-segsize=1"]
        for locale in ("C.UTF-8", "en_US.UTF-8", "C"):
            try:
                self.run([*command, f"--locale={locale}"], data.parent)
                break
            except StartFailed as failure:
                if locale == "C" or "locale" not in str(failure):
                    raise
        (data / "pg_hba.conf").write_text("host all all 127.0.0.1/32 scram-sha-256\n")

    def prepare(self, folder: Path, port: int, password: str) -> list[str]:
        settings = ["-D", str(folder / "data"), *(f"--{one}" for one in _SERVER_SETTINGS)]
        alter = f"ALTER ROLE postgres PASSWORD '{password}'\n"
        quiet = ["--exit_on_error=on", "--log_min_error_statement=panic"]
        self.run([self.program, "--single", *settings, *quiet, "postgres"], folder, alter)
        return [str(self.program), *settings, "-p", str(port)]

    def url(self, port: int, password: str) -> str:
        return f"postgresql://postgres:{password}@127.0.0.1:{port}/postgres?sslmode=disable"


def installed_folders() -> list[str]:
    """Lists the usual places that hold PostgreSQL's programs on this machine, newest first."""
    return program_folders(*FOLDERS)


def _binaries(settings: Settings) -> Path:
    for folder in (*os.get_exec_path(), *installed_folders()):
        if initdb := shutil.which("initdb", path=folder):
            real = Path(initdb).resolve().parent
            if shutil.which("postgres", path=real):
                return real
    raise ProviderError(
        "start-failed",
        f"{settings.variable} is local, but PostgreSQL's initdb and postgres were not found.",
        "Install the server (apt install postgresql, brew install postgresql), or put its bin "
        "folder on the PATH.",
    )
