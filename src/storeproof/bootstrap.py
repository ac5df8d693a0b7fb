"""Starts the guard as the interpreter starts.

`storeproof.pth` calls `start` in a child process of a run, and in a process that has one of
Storeproof's options on its command line. No other process imports anything.

Most children never use a database. So this only watches for the import of a driver, the start of
another process, or a step on someone's SQLite file, and loads the guard at the first of those.
"""

from __future__ import annotations

import sys
from functools import cache, wraps
from importlib import import_module
from typing import TYPE_CHECKING, Any

from storeproof.observe.drivers import DRIVERS
from storeproof.observe.guard import file_steps
from storeproof.observe.guard.shared_files import Parent

if TYPE_CHECKING:
    from collections.abc import Callable
    from importlib.machinery import ModuleSpec
    from types import ModuleType

_USES_DATABASES = {name.partition(".")[0] for name in DRIVERS} | {"django"}
_after_import: dict[str, Callable[[Any], None]] = {}
_waiting: list[tuple[Parent, file_steps.Watcher]] = []
"""Has an item in a child whose guard is not loaded yet."""
_loaded: list[Any] = []


@cache  # Python reads a virtual environment's .pth files twice.
def start() -> None:
    _after_import["_pytest.config"] = _start_before_plugins
    sys.meta_path.insert(0, _Finder())
    if parent := Parent.from_environment():
        watcher = file_steps.Watcher(file_steps.MadeFiles(parent.folder), _check_file)
        file_steps.watch(watcher)
        _waiting.append((parent, watcher))
        _after_import["subprocess"] = _load_before_children
        if parent.may_confine or not _USES_DATABASES.isdisjoint(sys.modules):
            load_guard()
        elif "subprocess" in sys.modules:
            _load_before_children(sys.modules["subprocess"])


def load_guard() -> Any:
    """Gives the guard of a child process, and None in any other."""
    if _waiting:
        parent, watcher = _waiting.pop()
        guard, cleanup = import_module("storeproof.observe.guard.in_child").start(parent)
        _loaded[:] = guard, cleanup
        file_steps.unwatch(watcher)
        import_module("storeproof.integrations.django_settings").point_child(
            guard.databases, lambda: bool(_loaded)
        )
    return _loaded[0] if _loaded else None


def stop_being_a_child() -> None:
    """Drops the child's guard in a pytest process that gets its own databases, as a worker does."""
    if _waiting:
        file_steps.unwatch(_waiting.pop()[1])
    if _loaded:
        _loaded.pop().close()
        _loaded.clear()


def _check_file(verb: str, path: str) -> None:
    if next(file_steps.databases_at(path), None) and (guard := load_guard()):
        guard.check_file(verb, path)


def _load_before_children(subprocess: Any) -> None:
    start_child = subprocess.Popen.__init__

    @wraps(start_child)
    def load_first(child: Any, *args: Any, **kwargs: Any) -> None:
        is_first = bool(_waiting) and load_guard()
        # Loading has wrapped this function in the guard's own, which the first call has missed.
        (subprocess.Popen.__init__ if is_first else start_child)(child, *args, **kwargs)

    subprocess.Popen.__init__ = load_first


def _start_before_plugins(config_module: Any) -> None:
    """Patches pytest to start the mode before it imports `-p` plugins.

    It has no hook that early.
    """
    manager_class = config_module.PytestPluginManager
    import_plugins = manager_class.consider_preparse

    @wraps(import_plugins)
    def consider_preparse(manager: Any, args: Any, *, exclude_only: bool = False) -> None:
        if not exclude_only and any(str(arg).startswith("--storeproof-") for arg in args):
            startup = import_module("storeproof.plugin.startup")
            startup.before_plugins(manager.get_plugin("pytestconfig"), args)
        import_plugins(manager, args, exclude_only=exclude_only)

    manager_class.consider_preparse = consider_preparse


class _Finder:
    """Does what wrapt's import hooks do, without the 30 ms that importing wrapt would cost."""

    def find_spec(self, name: str, *where: Any) -> ModuleSpec | None:
        if name not in _after_import and not (_waiting and name in _USES_DATABASES):
            return None
        for finder in sys.meta_path[sys.meta_path.index(self) + 1 :]:
            if (spec := finder.find_spec(name, *where)) is not None:
                if spec.loader is not None:
                    spec.loader = _Loader(spec.loader)  # type: ignore[assignment]
                return spec
        return None


class _Loader:
    def __init__(self, loader: Any) -> None:
        self._loader = loader
        self._has_loaded_guard = False

    def __getattr__(self, name: str) -> Any:
        return getattr(self._loader, name)

    def create_module(self, spec: ModuleSpec) -> Any:
        """Loads the guard before the module is in `sys.modules`, where it would pass for whole."""
        if _waiting and spec.name in _USES_DATABASES:
            self._has_loaded_guard = bool(load_guard())
        return self._loader.create_module(spec)

    def exec_module(self, module: ModuleType) -> None:
        assert module.__spec__ is not None
        module.__loader__ = module.__spec__.loader = self._loader
        self._loader.exec_module(module)
        if self._has_loaded_guard:
            import_module("wrapt").notify_module_loaded(module)
        if action := _after_import.pop(module.__name__, None):
            action(module)
