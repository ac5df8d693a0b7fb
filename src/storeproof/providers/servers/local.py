"""Runs a throwaway server from the binaries on this machine, for a variable that says `local`."""

import hashlib
import json
import os
import shutil
import socket
import stat
import subprocess
import sys
import tempfile
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any, ClassVar

from storeproof.problems import ProviderError
from storeproof.providers.api.base import Settings
from storeproof.providers.servers import kept_folders
from storeproof.providers.servers.readiness import log_tail, new_password, wait_until
from storeproof.systems import OWN_SESSION, unprivileged_account

START_SECONDS = 60
TRIES = 3


class StartFailed(Exception):
    """Holds the end of what the program said."""


class LocalServer(ABC):
    """One product's part: its programs and their arguments. `serve` does the rest."""

    product: ClassVar[str]
    stop_signal: ClassVar[str]
    """One that ends the server at once, since its data is about to be deleted."""
    variables: ClassVar[tuple[str, ...]]
    """The prefixes of the variables that would configure the programs."""

    def __init__(self, program: Path) -> None:
        self.program = program

    @classmethod
    @abstractmethod
    def find(cls, settings: Settings) -> "LocalServer":
        """Looks for the server's program, or raises `ProviderError`."""

    @abstractmethod
    def initialise(self, data: Path) -> None:
        """Creates a data folder. It is kept for later runs, so it must hold no password."""

    @abstractmethod
    def prepare(self, folder: Path, port: int, password: str) -> list[str]:
        """Arranges for `folder / "data"` to take the password, and gives the server's command."""

    @abstractmethod
    def url(self, port: int, password: str) -> str: ...

    def run(self, command: Sequence[object], folder: Path, input: str = "") -> None:
        """Runs one of the product's programs to its end, as the server's own user."""
        try:
            done = subprocess.run(
                list(map(str, command)),
                input=input.encode(),
                capture_output=True,
                cwd=folder,
                timeout=300,
                **self._apart | unprivileged_account(),
            )
        except (OSError, subprocess.TimeoutExpired) as error:
            raise StartFailed(error) from None
        if done.returncode:
            raise StartFailed(log_tail((done.stderr or done.stdout).decode(errors="replace")))

    @contextmanager
    def serve(self, settings: Settings, answers: Callable[[str], bool]) -> Iterator[str]:
        """Gives the server's URL, and removes the server and its data after the block."""
        for attempt in range(1, TRIES + 1):
            try:
                with self._server(answers) as url:
                    yield url
                    return
            except StartFailed as failure:
                # The kept folder may be damaged, or another process may have taken the port.
                was_kept = kept_folders.discard(self._key)
                is_about_port = "socket" in str(failure) or "in use" in str(failure)
                if attempt == TRIES or not (is_about_port or (was_kept and attempt == 1)):
                    raise ProviderError(
                        "start-failed",
                        f"{settings.variable} is local, but {self.product} in "
                        f"{self.program.parent} said: {failure}",
                        "Correct that, or use docker or a connection string."
                        + (
                            " Under root it runs as the user nobody."
                            if unprivileged_account()
                            else ""
                        ),
                    ) from None

    @property
    def _apart(self) -> dict[str, Any]:
        """Options that give a process its own session, so that Ctrl-C leaves time to tidy up."""
        environ = {k: text for k, text in os.environ.items() if not k.startswith(self.variables)}
        return {"env": environ | {"LC_ALL": "C"}, **OWN_SESSION}

    @property
    def _key(self) -> str:
        """Names the kept folder after all that decides its content, the time zone included."""
        found, recipe = self.program.stat(), Path(sys.modules[type(self).__module__].__file__ or "")
        zone = os.environ.get("TZ"), os.path.realpath("/etc/localtime")
        parts = str(self.program), found.st_size, found.st_mtime_ns, zone, recipe.read_bytes()
        return f"{self.product.lower()}-{hashlib.sha256(ascii(parts).encode()).hexdigest()[:16]}"

    @contextmanager
    def _server(self, answers: Callable[[str], bool]) -> Iterator[str]:
        account, password = unprivileged_account(), new_password()
        with _folder(self.product, account) as folder, tempfile.TemporaryFile() as log:
            kept_folders.fill(folder / "data", self._key, self.initialise)
            for path in folder.rglob("*") if account else ():
                os.chown(path, account["user"], account["group"], follow_symlinks=False)
            with socket.create_server(("127.0.0.1", 0)) as free:
                port = free.getsockname()[1]
            command = self.prepare(folder, port, password)
            script = [sys.executable, "-I", "-S", str(Path(__file__).with_name("supervisor.py"))]
            supervisor = subprocess.Popen(
                [*script, str(folder), json.dumps(account), self.stop_signal, *command],
                stdin=subprocess.PIPE,
                stdout=log,
                stderr=log,
                cwd=folder,
                **self._apart,
            )
            try:
                url = self.url(port, password)
                is_up = wait_until(
                    lambda: supervisor.poll() is not None or answers(url), START_SECONDS, 0.02
                )
                if not is_up or supervisor.poll() is not None:
                    log.seek(0)
                    said = log.read().decode(errors="replace").replace(password, "***")
                    raise StartFailed(log_tail(said))
                yield url
            finally:
                # Closing is not enough while a process that a test forked has the pipe too.
                with suppress(subprocess.TimeoutExpired):
                    supervisor.communicate(b"\n", timeout=30)


def is_asked_for(value: str) -> bool:
    return value.casefold() == "local"


@contextmanager
def _folder(product: str, account: dict[str, Any]) -> Iterator[Path]:
    parent = Path(tempfile.gettempdir()).resolve()
    if account and not all(p.stat().st_mode & stat.S_IXOTH for p in (parent, *parent.parents)):
        parent = Path("/tmp")
    folder = Path(tempfile.mkdtemp(prefix=f"storeproof-{product.lower()}-", dir=parent))
    try:
        if account:
            os.chown(folder, account["user"], account["group"])
        yield folder
    finally:
        shutil.rmtree(folder, ignore_errors=True)
