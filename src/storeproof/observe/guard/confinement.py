"""Stricter limits, for code that is being given wrong results on purpose, as by a mutant.

Confined code may not remove or overwrite any file that the run did not create. Nor may it send
anything to a server, unless that is a provider's, the run's own or one under `allow`.
"""

import os
import socket
import ssl
from collections.abc import Callable
from contextlib import suppress
from functools import cache, wraps
from pathlib import Path
from typing import Any, Literal

from storeproof.observe.callers import EndsThreadQuietly
from storeproof.observe.dispatch import connections, is_own_work
from storeproof.observe.guard import file_steps
from storeproof.observe.guard.access import KnownDatabases
from storeproof.observe.guard.journal import Created, Lent, Listening, Stopped
from storeproof.observe.guard.reports import Reports

Mode = Literal["", "noting", "refusing", "refusing servers"]
_SQL_SOCKETS = (".s.PGSQL.", "mysql", "mariadb")


class Confined(EndsThreadQuietly):
    """Stops a forbidden step. It is a BaseException, so that a retry loop cannot catch it."""


class Confinement:
    def __init__(self, databases: KnownDatabases, reports: Reports) -> None:
        self.steps: list[str] = []
        """The forbidden steps that were noted or refused, each in a few words."""
        self.is_prepared = False
        self._databases = databases
        self._reports = reports
        self._mode: Mode = ""
        self._mode_file = Path(f"{reports.prefix}.confined")

    def prepare(self) -> None:
        """Patches sockets for confinement.

        It must come before the application opens a socket or starts a child.
        """
        self.is_prepared = True
        _patch_sockets(self)

    def set_mode(self, mode: Mode) -> None:
        """Switches confinement for this process and its children.

        `noting` lets each step through, and so shows what a test does when it is unbroken.
        `refusing servers` leaves files to the guard.
        """
        if mode != self._mode:
            self._mode = mode
            self._mode_file.write_text(mode, encoding="ascii")

    def check_file(self, verb: str, path: str) -> None:
        """Checks a step on a path that the run did not create. Adding to a log loses nothing."""
        __tracebackhide__ = True
        if verb != file_steps.APPEND and (mode := self._current_mode()) in ("noting", "refusing"):
            if verb != file_steps.OVERWRITE or os.path.getsize(path):
                self._forbid(mode, f"{verb.lower()} file:{path}")

    def check_server(self, host: str, port: int | None) -> None:
        __tracebackhide__ = True
        if (mode := self._current_mode()) and not self._may_reach(host, port):
            address = f"[{host}]" if ":" in host else host
            self._forbid(mode, f"sending to tcp://{address}:{port}")

    def check_socket(self, connection: socket.socket, peer: Any) -> None:
        __tracebackhide__ = True
        if is_own_work() or not (mode := self._current_mode()):
            return
        try:
            own, peer = connection.getsockname(), peer or connection.getpeername()
        except OSError:
            return
        if isinstance(peer, tuple):
            if Listening(own[1]) not in self._databases.journal.read(Listening):
                self.check_server(*peer[:2])
        elif isinstance(peer, str) and peer and not any(name in peer for name in _SQL_SOCKETS):
            if not self._databases.may_change_file(os.path.realpath(peer)):
                self._forbid(mode, f"sending to file:{peer}")

    def note_bound(self, connection: socket.socket) -> None:
        address, journal = connection.getsockname(), self._databases.journal
        if isinstance(address, tuple):
            journal.append(Listening(address[1]))
        elif isinstance(address, str) and address:
            journal.made.add(os.path.realpath(address))

    def _may_reach(self, host: str, port: int | None) -> bool:
        """Says whether the application may send to this address.

        A SQL server needs no limit here, since the guard reads what is sent to it.
        """
        journal, addresses = self._databases.journal, _addresses(host)
        if "localhost" in addresses and port and Listening(port) in journal.read(Listening):
            return True
        servers = [
            *self._databases.allowed,
            *(lent.server.location for lent in journal.read(Lent) if lent.server),
            *(created.location for created in journal.read(Created)),
            *(at for one in connections() if one.is_located for at in one.locations),
        ]
        return any(
            server.port in (None, port) and addresses & _addresses(server.host)
            for server in set(servers)
            if server.family not in ("sqlite", "file")
        )

    def _current_mode(self) -> str:
        if self.is_prepared and self._databases.is_child:
            with suppress(OSError):
                return self._mode_file.read_text(encoding="ascii")
        return self._mode

    def _forbid(self, mode: str, step: str) -> None:
        __tracebackhide__ = True
        self.steps.append(step)
        if self._databases.is_child:
            self._reports.send(Stopped(step))
        if mode != "noting":
            raise Confined(f"Storeproof stopped this process from {step}.")


@cache
def _addresses(host: str) -> frozenset[str]:
    found = {host.casefold()}
    with suppress(OSError, UnicodeError):
        if host and not host.startswith("/"):
            found.update(str(info[4][0]) for info in socket.getaddrinfo(host, None))
    is_local = not host or host.startswith("/") or {"127.0.0.1", "::1", "0.0.0.0"} & found
    return frozenset(found | {"localhost"} if is_local else found)


def _patch_sockets(confinement: Confinement) -> None:
    """Patches the sending methods of sockets, for good.

    Python has an audit event for a new connection, but none for one in a pool.
    """

    def checked(send: Callable[..., Any], has_address: bool) -> Callable[..., Any]:
        @wraps(send)
        def check_first(connection: socket.socket, *args: Any, **kwargs: Any) -> Any:
            __tracebackhide__ = True
            confinement.check_socket(connection, args[-1] if has_address else None)
            return send(connection, *args, **kwargs)

        return check_first

    bind = socket.socket.bind

    @wraps(bind)
    def bind_and_note(connection: socket.socket, address: Any) -> None:
        bind(connection, address)
        confinement.note_bound(connection)

    socket.socket.bind = bind_and_note  # type: ignore[method-assign,assignment]
    names = ("send", "sendall", "sendto", "sendmsg", "sendfile")
    for owner, name in [*((socket.socket, name) for name in names), (ssl.SSLSocket, "send")]:
        if hasattr(owner, name):
            setattr(owner, name, checked(getattr(owner, name), name == "sendto"))
