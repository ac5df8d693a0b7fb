"""Keeps a server's newly initialised data folder, since a copy is much quicker than another.

The folders are in the user's cache. One appears there by a rename, so it is whole or absent, and it
never changes afterwards. Without a cache that can be written, each run initialises its own.
"""

import os
import shutil
import tempfile
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path

from filelock import FileLock
from platformdirs import user_cache_path

MAX_KEPT = 4
LOCK_SECONDS = 30


def fill(data: Path, key: str, initialise: Callable[[Path], None]) -> None:
    """Makes `data` a copy of the folder that is kept under `key`, or initialises and keeps it."""
    try:
        with _lock():
            shutil.copytree(_home() / key, data, symlinks=True, copy_function=shutil.copy)
            os.utime(_home() / key)
        return
    except OSError:
        shutil.rmtree(data, ignore_errors=True)
    initialise(data)
    with suppress(OSError), _lock():
        _keep(data, key)


def discard(key: str) -> bool:
    """Removes a kept folder, and says whether there was one."""
    with suppress(OSError), _lock():
        _remove(_home() / key)
        return True
    return False


def _keep(data: Path, key: str) -> None:
    folders = [one for one in _home().iterdir() if one.is_dir()]
    for cut_short in (one for one in folders if one.name.startswith(".")):
        shutil.rmtree(cut_short)
    kept = sorted((one for one in folders if not one.name.startswith(".")), key=os.path.getmtime)
    for oldest in kept[: 1 - MAX_KEPT]:
        _remove(oldest)
    with tempfile.TemporaryDirectory(prefix=".", dir=_home()) as partial:
        shutil.copytree(data, Path(partial, key), symlinks=True, copy_function=shutil.copy)
        Path(partial, key).rename(_home() / key)


def _remove(folder: Path) -> None:
    """Renames it first, so that a removal that is cut short leaves no part under its key."""
    with tempfile.TemporaryDirectory(prefix=".", dir=_home()) as going:
        folder.rename(Path(going, folder.name))


def _home() -> Path:
    return user_cache_path("storeproof", appauthor=False) / "servers"


def _lock() -> FileLock:
    _home().mkdir(mode=0o700, parents=True, exist_ok=True)
    return FileLock(_home() / "lock", timeout=LOCK_SECONDS)
