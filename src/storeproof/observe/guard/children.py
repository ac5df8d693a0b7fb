"""Prepares each process that a test starts, and refuses one that is pointed at foreign data.

A Python child only needs the guard's variable. Any other program cannot be watched, so its
environment leads to the lent database or to none, and a database's own client is checked before it
starts. A shell script finds such a client by its name, so the PATH begins with a folder of
stand-ins, each of which has its arguments checked and then runs the real one.
"""

import inspect
import os
import shlex
import shutil
import subprocess
import sys
import tempfile
from collections import defaultdict
from collections.abc import Callable, Mapping
from contextlib import suppress
from dataclasses import replace
from functools import cached_property, wraps
from pathlib import Path
from typing import Any

from storeproof import systems
from storeproof.observe import reversing
from storeproof.observe.dispatch import own_work
from storeproof.observe.guard import clients, shell
from storeproof.observe.guard.access import KnownDatabases
from storeproof.observe.guard.clients import ClientCall, Command
from storeproof.observe.guard.scratch import begin_unwatched, unwatched
from storeproof.observe.guard.shared_files import VARIABLE
from storeproof.observe.locations import Location, location_in_text
from storeproof.observe.operations import activity

DJANGO_VARIABLE = "_STOREPROOF_DJANGO"
STAND_INS = "storeproof-clients"
_LIBPQ = ("PGHOST", "PGHOSTADDR", "PGPORT", "PGDATABASE", "PGSERVICE", "PGUSER", "PGPASSWORD")
_MYSQL = ("MYSQL_HOST", "MARIADB_HOST", "MYSQL_TCP_PORT", "MYSQL_UNIX_PORT", "MYSQL_PWD")
_LOGIN = ("PGUSER", "PGPASSWORD", "MYSQL_PWD")
_CHECK_CLIENT = "from storeproof.observe.guard.children import check_client; check_client()"


class Children:
    def __init__(
        self, databases: KnownDatabases, root: str, check: Callable[[ClientCall], None]
    ) -> None:
        self.lent_address: Callable[[], Mapping[str, str]] = dict
        """Gives the test's database in the variables of libpq or MySQL."""
        self.lent_variables: dict[str, str] = {}
        """Those that `env` sets."""
        self.before_start: Callable[[], None] = lambda: None
        self.after_start: Callable[[subprocess.Popen[Any]], None] = lambda _: None
        self._databases = databases
        self._root = root
        self._check = check
        self._developers: dict[str, set[str]] = defaultdict(set)
        self.note_developers_variables()

    def note_developers_variables(self) -> None:
        """Takes the present values for the shell's or a .env file's, and not a test's choice."""
        for name, value in os.environ.items():
            self._developers[name].add(value)

    def prepare(self, command: Command, variable: str) -> Mapping[str, str]:
        """Checks the command, and gives its environment. A blank `variable` means no guard."""
        __tracebackhide__ = True
        activity.unusual += 1
        self.before_start()
        is_client = command.name in clients.READERS
        if variable and not _only_prints_its_environment(command):
            environ = {**command.environ, VARIABLE: variable}
            if reverses := os.environ.get(reversing.VARIABLE):
                environ[reversing.VARIABLE] = reverses
            # It holds a password, so a program whose environment was emptied does not get it.
            may_be_django = _is_our_python(command) or "DJANGO_SETTINGS_MODULE" in environ
            if may_be_django and (django := os.environ.get(DJANGO_VARIABLE)):
                environ[DJANGO_VARIABLE] = django
            call = self._call_of(command) if is_client else None
            if call is None or self._is_foreign(call.location):
                self._replace_addresses(environ)
            needs_stand_ins = "PATH" in environ and not is_client and not _is_our_python(command)
            if needs_stand_ins and systems.HAS_SHELL_SCRIPTS and self._stand_ins:
                environ["PATH"] = self._stand_ins + os.pathsep + _real_path(environ)
            command = replace(command, environ=environ)
        for inner in shell.commands_in(command):
            shell.check_file_steps(inner)
            # A stand-in sees a shell's words once they are expanded.
            is_written_out = not any("$" in word or "`" in word for word in inner.arguments)
            has_stand_in = (
                STAND_INS in inner.environ.get("PATH", "") and os.sep not in inner.program
            )
            if inner is command or (is_written_out and not has_stand_in):
                self.check_client(inner)
        return command.environ

    def check_client(self, command: Command) -> None:
        __tracebackhide__ = True
        if call := self._call_of(command):
            self._check(call)

    def _call_of(self, command: Command) -> ClientCall | None:
        """Reads a client's call.

        It gives None for any other program, and for a script that the project has put in a client's
        place.
        """
        if command.name not in clients.READERS or not (program := find_program(command)):
            return None
        real = os.path.realpath(program)
        is_in_project = bool(self._root) and Path(real).is_relative_to(self._root)
        if is_in_project or real in self._databases.journal.made:
            with suppress(OSError), open(real, "rb") as file:
                if file.read(2) == b"#!":
                    return None
        return clients.call_of(replace(command, program=program))

    def _replace_addresses(self, environ: dict[str, str]) -> None:
        for name, lent in self.lent_variables.items():
            if environ.get(name, lent) != lent and environ[name] in self._developers[name]:
                if self._is_foreign(location_in_text(environ[name])):
                    environ[name] = lent
        postgres, mysql = clients.postgres_location(environ, {}), clients.mysql_location(environ)
        for names, location in (_LIBPQ, postgres), (_MYSQL, mysql):
            chosen = {n for n in names if n in environ and environ[n] not in self._developers[n]}
            theirs = set(names).intersection(environ) - chosen
            if theirs.difference(_LOGIN) and self._is_foreign(location):
                lent_address = {
                    n: v for n, v in self.lent_address().items() if n[:2] == names[0][:2]
                }
                # What the provider's own address leaves out, it takes from these too.
                for name in theirs & {"PGSERVICE"} if lent_address else theirs:
                    del environ[name]
                environ.update({n: v for n, v in lent_address.items() if n not in chosen})

    @own_work()
    def _is_foreign(self, location: Location | None) -> bool:
        """Says whether it is foreign, which a lent database's name on another server is too."""
        if location is None:
            return False
        access = self._databases.of(location)
        server = self._databases.server_of(access) if access.namespace else None
        is_astray = server is not None and not location.is_on_server_of(server.location)
        return access.kind == "foreign" or is_astray

    @cached_property
    def _stand_ins(self) -> str:
        """The folder of stand-ins, which is made once in a run.

        Blank if this machine has no client.
        """
        folder = Path(self._databases.journal.folder, STAND_INS)
        with suppress(OSError):  # Another process was first, or the run has ended.
            if not folder.exists():
                new = Path(tempfile.mkdtemp(dir=folder.parent))
                check = shlex.join([sys.executable, "-P", "-c", _CHECK_CLIENT])
                for name in clients.READERS:
                    if shutil.which(name, path=_real_path(os.environ)):
                        script = f'#!/bin/sh\nreal=$({check} {name} "$@") && exec "$real" "$@"\n'
                        (new / name).write_bytes(os.fsencode(script))
                        (new / name).chmod(0o700)
                new.rename(folder)
        return str(folder) if folder.is_dir() else ""

    def start(
        self, child: "subprocess.Popen[Any]", command: Command, start: Callable[[], None]
    ) -> None:
        """Starts the child.

        Until a program that is not watched has ended, any new file may be the run's.
        """
        __tracebackhide__ = True
        is_watched = VARIABLE in command.environ and _is_our_python(command)
        note_end: Callable[[], None] = (
            (lambda: None) if is_watched else begin_unwatched(self._databases.journal)
        )
        try:
            start()
        except BaseException:
            note_end()
            raise
        vars(child)["_storeproof_note_end"] = note_end
        self.after_start(child)

    def run_in_shell(self, command: Command, variable: str, system: Callable[[], int]) -> int:
        """Runs `os.system` with the child's environment.

        That function takes none, so the process's own is changed meanwhile.
        """
        __tracebackhide__ = True
        earlier, environ = dict(os.environ), self.prepare(command, variable)
        _set_environment(environ)
        try:
            with unwatched(self._databases.journal):
                return system()
        finally:
            _set_environment(earlier)


def find_program(command: Command) -> str | None:
    """Gives the program's path, which is never that of a stand-in."""
    program = command.program
    if os.path.basename(os.path.dirname(program)) == STAND_INS:
        program = os.path.basename(program)
    elif os.path.dirname(program):
        program = os.path.join(command.folder, program)
    return shutil.which(program, path=_real_path(command.environ))


def _only_prints_its_environment(command: Command) -> bool:
    """Says whether it is `env` or `printenv`, which are left alone.

    A test may compare its output with the variables that it gave.
    """
    is_printer = command.name == "printenv" or (command.name == "env" and not command.arguments)
    return is_printer and VARIABLE not in command.environ


def _is_our_python(command: Command) -> bool:
    """Whether it is an interpreter of this environment, which will start a guard of its own."""
    program = find_program(command) if command.name.startswith("python") else None
    return program is not None and Path(program).parent == Path(sys.executable).parent


def check_client() -> None:
    """Checks a stand-in's arguments, and prints the real client's path unless they are refused."""
    from importlib import import_module

    command = Command(sys.argv[1], sys.argv[2:], os.environ, os.getcwd(), stdin=0)
    if guard := import_module("storeproof.bootstrap").load_guard():
        try:
            guard.children.check_client(command)
        except BaseException as refusal:
            sys.exit(str(refusal))
    sys.stdout.buffer.write(os.fsencode(find_program(command) or sys.exit(127)))


def _real_path(environ: Mapping[str, str]) -> str:
    folders = environ.get("PATH", os.defpath).split(os.pathsep)
    return os.pathsep.join(one for one in folders if os.path.basename(one) != STAND_INS)


def _set_environment(environ: Mapping[str, str]) -> None:
    for name in os.environ.keys() - environ.keys():
        del os.environ[name]
    os.environ.update({n: value for n, value in environ.items() if os.environ.get(n) != value})


def _command_of(given: Mapping[str, Any]) -> Command | None:
    """Reads the arguments of `Popen`.

    It gives None if they are wrong, which `Popen` will say itself.
    """
    try:
        args = given["args"]
        is_one = isinstance(args, str | bytes | os.PathLike)
        words = [os.fsdecode(word) for word in ([args] if is_one else args)]
        if given.get("shell"):
            words = systems.in_shell(words[0] if is_one else words)
        elif is_one:
            words = systems.words_of_command(words[0])
        program, *arguments = words
        environ = os.environ if given.get("env") is None else given["env"]
        environ = {os.fsdecode(name): os.fsdecode(value) for name, value in environ.items()}
        folder = os.path.abspath(os.fsdecode(given.get("cwd") or "."))
        stdin = given.get("stdin")
        with suppress(AttributeError, OSError):
            stdin = stdin.fileno()  # type: ignore[union-attr]
        program = os.fsdecode(given.get("executable") or program)
        return Command(program, arguments, environ, folder, stdin if type(stdin) is int else None)
    except (KeyError, TypeError, ValueError, OSError, AttributeError):
        return None


def patch(current: Callable[[], tuple[Children, str] | None]) -> None:
    """Patches `Popen` and `os.system`, for good.

    `current` gives the children of the guard in charge, and its variable.
    """
    popen: Any = subprocess.Popen
    start, system = popen.__init__, os.system
    names = list(inspect.signature(start).parameters)[1:]

    @wraps(start)
    def start_checked(child: Any, /, *args: Any, **kwargs: Any) -> None:
        __tracebackhide__ = True
        given, launcher = dict(zip(names, args, strict=False)) | kwargs, current()
        if launcher and not isinstance(given.get("args"), str | bytes | os.PathLike | list | tuple):
            given["args"] = list(given.get("args", ()))  # An iterator can be read only once.
        # An xdist worker is a process of the run itself, and takes its own databases.
        is_worker = sys._getframe(1).f_globals.get("__name__", "").startswith("execnet.")
        if not launcher or is_worker or not (command := _command_of(given)):
            return start(child, **given)  # type: ignore[no-any-return]
        children, variable = launcher
        command = replace(command, environ=children.prepare(command, variable))
        if variable:
            given["env"] = command.environ
        children.start(child, command, lambda: start(child, **given))

    def noting_the_end(method: Callable[..., Any]) -> Callable[..., Any]:
        @wraps(method)
        def noted(child: Any, *args: Any, **kwargs: Any) -> Any:
            __tracebackhide__ = True
            code = method(child, *args, **kwargs)
            if code is not None and (note_end := vars(child).pop("_storeproof_note_end", None)):
                note_end()
            return code

        return noted

    @wraps(system)
    def system_checked(command: Any) -> int:
        __tracebackhide__ = True
        launcher, read = current(), _command_of({"args": command, "shell": True})
        if not launcher or not read:
            return system(command)
        return launcher[0].run_in_shell(read, launcher[1], lambda: system(command))

    popen.__init__, os.system = start_checked, system_checked
    popen.wait, popen.poll = noting_the_end(popen.wait), noting_the_end(popen.poll)
