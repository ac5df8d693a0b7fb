"""Observes what a build reads, and whether it does anything that a copy would not repeat."""

import os
import sys
from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass, field
from functools import partial
from importlib.util import source_from_cache
from typing import Any
from unittest.mock import patch

from storeproof import realtime
from storeproof.observe.callers import frames, is_other_tool
from storeproof.observe.dispatch import is_own_work, own_work
from storeproof.observe.guard import file_steps
from storeproof.providers.kept_schemas import modules
from storeproof.providers.kept_schemas.inputs import (
    EVERY_VARIABLE,
    Inputs,
    has_changed_since,
    is_input,
    is_library,
    kind,
    listing,
)

_STARTS_A_PROCESS = "subprocess.Popen", "os.system", "os.posix_spawn", "os.fork", "os.spawn"
_CHANGES_A_FILE = "os.remove", "os.rename", "os.symlink", "os.link", "os.truncate"
_NO_FILES = "/dev/", "/proc/", "/sys/", os.devnull
_READ_BY_C = "TZ", "LANG", "LC_", "PG", "MYSQL_"
"""How the variables begin that a driver or Python reads without `os.environ`."""


@dataclass
class Build:
    inputs: Inputs = field(default_factory=Inputs)
    doubt: str = ""
    """What it did that no copy would repeat, such as that it started a process."""
    port: int | None = None
    """That of the provider's server."""
    seen: dict[tuple[Callable[[str], object], str], object] = field(default_factory=dict)
    """What each look at the disk gave at the time."""


class Watcher:
    """Watches from before the project is imported, since a module may read a file as it loads."""

    def __init__(self, is_ours: Callable[[str], bool]) -> None:
        """`is_ours` knows the paths of the run itself, such as a lent SQLite file."""
        self._environ = dict(os.environ)
        self.search_path: list[str] = []
        self._is_ours = is_ours
        self._began = realtime.timestamp()
        self._at_start: set[str] | None = None
        self._read_by: dict[str, Inputs] = defaultdict(Inputs)
        """By the name of the project's module that was running, before the build."""
        self._build: Build | None = None

    @contextmanager
    def watching(self) -> Iterator[None]:
        variables = type(os.environ)
        get, iterate = variables.__getitem__, variables.__iter__

        def get_noted(environ: Any, name: str) -> Any:
            self._read_variable(name)
            return get(environ, name)

        def iterate_noted(environ: Any) -> Any:
            self._read_variable(EVERY_VARIABLE)
            return iterate(environ)

        events: dict[str, Callable[..., None]] = {"open": self._open}
        events |= dict.fromkeys(("os.listdir", "os.scandir"), self._list)
        with (
            file_steps.listening(events),
            patch.multiple(variables, __getitem__=get_noted, __iter__=iterate_noted),
        ):
            yield

    def environs(self) -> list[Mapping[str, str]]:
        """Gives the variables as they were when the watch began, and as they are now."""
        return [self._environ, dict(os.environ)]

    def note_started(self) -> None:
        """Notes, the first time, that the project has started and that tests are imported next."""
        if self._at_start is None:
            self._at_start, self.search_path = set(modules.project_files()), list(sys.path)

    def known_modules(self, others: Iterable[str]) -> set[str]:
        """Gives the project's modules that count before the build has run, with these `others`."""
        self.note_started()
        assert self._at_start is not None
        loaded = modules.project_files()
        return self._at_start | modules.setting_up_tests(loaded) | (loaded.keys() & set(others))

    @contextmanager
    def building(self, build: Build, known: set[str]) -> Iterator[None]:
        """Fills in `build` with what the block reads and does."""
        assert self._at_start is not None
        before, used = modules.project_files(), known - self._at_start
        of_tests = {name: file for name, file in before.items() if name not in self._at_start}
        events: dict[str, Callable[..., None]] = {"socket.connect": self._connect}
        events |= dict.fromkeys(_STARTS_A_PROCESS, lambda *_: self._doubt("started a process"))
        events |= dict.fromkeys(_CHANGES_A_FILE, self._change)
        events["os.mkdir"] = lambda path, *_: None if os.path.isdir(path) else self._change(path)
        with ExitStack() as stack:
            stack.enter_context(file_steps.listening(events))
            stack.enter_context(modules.noting_use(of_tests.keys() - used, used))
            for name in "stat", "access":
                stack.enter_context(patch.object(os, name, partial(self._ask, getattr(os, name))))
            sys.meta_path.insert(0, self)
            stack.callback(sys.meta_path.remove, self)
            self._build = build
            try:
                yield
            finally:
                self._build = None
        left_out = of_tests.keys() - modules.with_imports(used, of_tests)
        self._complete(build, left_out)

    def find_spec(self, name: str, path: Sequence[str] | None, target: object = None) -> None:
        """Notes where an import looks, since a module that appears there would change it."""
        for folder in sys.path if path is None else path:
            place = os.path.abspath(os.path.join(folder, name.rpartition(".")[2]))
            for candidate in place, f"{place}.py", os.path.join(place, "__init__.py"):
                self._look_for(candidate)

    @own_work()
    def _complete(self, build: Build, left_out: set[str]) -> None:
        inputs = build.inputs
        inputs.files |= {f for name, f in modules.loaded_files().items() if name not in left_out}
        inputs.variables |= {name for name in os.environ if name.startswith(_READ_BY_C)}
        for name in self._read_by.keys() - left_out:
            inputs.add(self._read_by[name])
        changed = [path for (look, path), found in build.seen.items() if look(path) != found]
        changed += [path for path in inputs.files if has_changed_since(path, self._began)]
        if changed:
            build.doubt = build.doubt or f"read {changed[0]}, which changed during this run"

    def _inputs(self) -> Inputs | None:
        """Gives the list that a read belongs in, or None if it is not the project's."""
        if is_own_work():
            return None
        if self._build:
            return self._build.inputs
        for frame in frames():
            file = frame.f_globals.get("__file__")
            if isinstance(file, str) and not is_library(file):
                name = frame.f_globals.get("__name__", "")
                return None if name == "__main__" else self._read_by[name]
            if frame.f_globals.get("__name__", "").startswith("_pytest."):
                break
        return None

    def _path(self, given: object) -> str | None:
        if not isinstance(given, str | bytes | os.PathLike):
            return None
        path = os.path.abspath(os.fsdecode(given))
        return None if path.startswith(_NO_FILES) or self._is_ours(path) else path

    def _read_variable(self, name: str | bytes) -> None:
        if isinstance(name, str | bytes) and is_input(text := os.fsdecode(name)):
            if inputs := self._inputs():
                inputs.variables.add(text)

    def _open(self, given: object, mode: object, flags: int) -> None:
        if not (path := self._path(given)):
            return
        if flags & file_steps.CHANGES:
            return self._change(path)
        if "__pycache__" in path:
            if not path.endswith(".pyc") or "-pytest-" in path:
                return
            path = source_from_cache(path)
        # Before the build, modules count by being loaded.
        if self._build or not (path.endswith(".py") and is_library(path)):
            if inputs := self._inputs():
                inputs.files.add(path)

    def _list(self, given: object) -> None:
        # Python lists each folder of the import path. `find_spec` notes what it looks for there.
        callers = (frame.f_globals.get("__name__", "") for frame in frames())
        if "importlib" in next((one for one in callers if not one.startswith("storeproof.")), ""):
            return
        path = self._path("." if given is None else given)
        if path and "__pycache__" not in path and (inputs := self._inputs()):
            inputs.folders.add(path)
            self._remember(listing, path)

    def _ask(self, ask: Callable[..., object], path: object, *args: Any, **kwargs: Any) -> object:
        self._look_for(path)
        return ask(path, *args, **kwargs)

    def _look_for(self, given: object) -> None:
        path = self._path(given)
        if path and not is_library(path) and "__pycache__" not in path:
            if self._build and (inputs := self._inputs()):
                inputs.paths.add(path)
                self._remember(kind, path)

    def _remember(self, look: Callable[[str], object], path: str) -> None:
        if self._build and (look, path) not in self._build.seen:
            with own_work():
                self._build.seen[look, path] = look(path)

    def _change(self, given: object, *_: object) -> None:
        if self._build and (path := self._path(given)) and "__pycache__" not in path:
            if not is_other_tool():
                self._doubt(f"wrote to {path}")

    def _connect(self, socket: object, address: Any) -> None:
        is_tcp = isinstance(address, tuple)
        if self._build and (address[1] != self._build.port if is_tcp else "mysql" not in address):
            self._doubt("connected to another server")

    def _doubt(self, what: str) -> None:
        if self._build and not is_own_work():
            self._build.doubt = self._build.doubt or what
