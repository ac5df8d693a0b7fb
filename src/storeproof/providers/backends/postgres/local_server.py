"""A throwaway PostgreSQL server from the binaries on this machine."""

import glob
import json
import os
import re
import shutil
import socket
import stat
import subprocess
import sys
import tempfile
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any

from storeproof.problems import ProviderError
from storeproof.providers.api.base import Settings
from storeproof.providers.servers.readiness import log_tail, new_password, wait_until

FOLDERS = (
    "/usr/lib/postgresql/*/bin",
    "/usr/pgsql-*/bin",
    "/usr/local/pgsql/bin",
    "/opt/homebrew/opt/postgresql*/bin",
    "/usr/local/opt/postgresql*/bin",
    "/Applications/Postgres.app/Contents/Versions/*/bin",
)
_SERVER_SETTINGS = (
    *("listen_addresses=127.0.0.1", "unix_socket_directories=", "max_connections=300"),
    *("fsync=off", "full_page_writes=off", "max_prepared_transactions=20"),
    # A killed server would leave POSIX shared memory behind; these files go with the folder.
    "dynamic_shared_memory_type=mmap",
)


class _Failed(Exception):
    pass


@contextmanager
def serve(settings: Settings, answers: Callable[[str], bool]) -> Iterator[str]:
    binaries = _binaries(settings)
    for tries_left in (2, 1, 0):
        try:
            with _server(binaries, answers) as url:
                yield url
                return
        except _Failed as failure:
            # Another process may take the port between our choosing it and the server's binding.
            if not (tries_left and "could not" in str(failure) and "socket" in str(failure)):
                raise ProviderError(
                    "start-failed",
                    f"{settings.variable} is local, but PostgreSQL in {binaries} said: {failure}",
                    "Correct that, or use docker or a connection string."
                    + (" Under root it runs as the user nobody." if _account() else ""),
                ) from None


def _binaries(settings: Settings) -> Path:
    installed = [folder for pattern in FOLDERS for folder in glob.glob(pattern)]
    installed.sort(key=lambda folder: [int(n) for n in re.findall(r"\d+", folder)], reverse=True)
    for folder in (*os.get_exec_path(), *installed):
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


def _account() -> dict[str, Any]:
    """Gives the account to run the server as. PostgreSQL refuses to run as root."""
    if not hasattr(os, "geteuid") or os.geteuid() != 0:
        return {}
    import pwd

    nobody = pwd.getpwnam("nobody")
    return {"user": nobody.pw_uid, "group": nobody.pw_gid, "extra_groups": []}


@contextmanager
def _folder(account: dict[str, Any]) -> Iterator[Path]:
    parent = Path(tempfile.gettempdir()).resolve()
    if account and not all(p.stat().st_mode & stat.S_IXOTH for p in (parent, *parent.parents)):
        parent = Path("/tmp")
    folder = Path(tempfile.mkdtemp(prefix="storeproof-postgres-", dir=parent))
    try:
        if account:
            os.chown(folder, account["user"], account["group"])
        yield folder
    finally:
        shutil.rmtree(folder, ignore_errors=True)


@contextmanager
def _server(binaries: Path, answers: Callable[[str], bool]) -> Iterator[str]:
    account, password = _account(), new_password()
    environ = {name: text for name, text in os.environ.items() if not name.startswith("PG")}
    # Its own session keeps Ctrl-C from it, so that workers can still tidy up.
    apart: dict[str, Any] = {"env": environ | {"LC_ALL": "C"}, "start_new_session": True}
    with _folder(account) as folder, tempfile.TemporaryFile() as log:
        _initdb(binaries, folder, password, apart | account)
        with socket.create_server(("127.0.0.1", 0)) as free:
            port = free.getsockname()[1]
        command = [str(binaries / "postgres"), "-D", str(folder / "data"), "-p", str(port)]
        command += [f"--{setting}" for setting in _SERVER_SETTINGS]
        script = Path(__file__).with_name("supervisor.py")
        supervisor = subprocess.Popen(
            [sys.executable, "-I", "-S", script, folder, json.dumps(account), *command],
            stdin=subprocess.PIPE,
            stdout=log,
            stderr=log,
            cwd=folder,
            **apart,
        )
        try:
            url = f"postgresql://postgres:{password}@127.0.0.1:{port}/postgres?sslmode=disable"
            up = wait_until(lambda: supervisor.poll() is not None or answers(url), 60, pause=0.05)
            if not up or supervisor.poll() is not None:
                log.seek(0)
                raise _Failed(log_tail(log.read().decode(errors="replace")))
            yield url
        finally:
            # Closing is not enough while a process that a test forked has the pipe too.
            with suppress(subprocess.TimeoutExpired):
                supervisor.communicate(b"\n", timeout=30)


def _initdb(binaries: Path, folder: Path, password: str, options: dict[str, Any]) -> None:
    secret = folder / "password"
    secret.write_text(password)
    secret.chmod(0o644)  # The folder is private, and may belong to another user.
    command = [str(binaries / "initdb"), "-D", str(folder / "data"), "-U", "postgres", "--no-sync"]
    command += ["--encoding=UTF8", "--auth=scram-sha-256", f"--pwfile={secret}"]
    for locale in ("C.UTF-8", "en_US.UTF-8", "C"):
        try:
            done = subprocess.run(
                [*command, f"--locale={locale}"],
                stdin=subprocess.DEVNULL,
                capture_output=True,
                cwd=folder,
                timeout=300,
                **options,
            )
        except (OSError, subprocess.TimeoutExpired) as error:
            raise _Failed(error) from None
        if b"locale" not in done.stderr or done.returncode == 0:
            break
    secret.unlink()
    if done.returncode:
        raise _Failed(log_tail(done.stderr.decode(errors="replace")))
