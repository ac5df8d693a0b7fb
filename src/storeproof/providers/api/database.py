"""What a test is given."""

from __future__ import annotations

import shutil
import tempfile
import threading
from collections.abc import Callable
from pathlib import Path
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from sqlalchemy import Engine
    from sqlalchemy.ext.asyncio import AsyncEngine

    from storeproof.providers.api.namespace import Namespace


class Database:
    """One test's clean storage on one provider."""

    def __init__(self, namespace: Namespace) -> None:
        self.provider: str = namespace.provider.settings.name
        self.shared: dict[Any, Any] = {}
        """Lives for one test: where handles of an in-memory store keep what they share."""
        self._namespace = namespace
        self._path: Path | None = None
        self._path_lock = threading.Lock()
        self._on_step: Callable[[str], None] | None = None

    @property
    def engine(self) -> Engine:
        return self._namespace.engine

    @property
    def async_engine(self) -> AsyncEngine:
        return self._namespace.async_engine

    @property
    def url(self) -> str:
        """The address for `sqlalchemy.create_engine`."""
        return self._namespace.url

    @property
    def async_url(self) -> str:
        """The address for `sqlalchemy.ext.asyncio.create_async_engine`."""
        return self._namespace.async_url

    @property
    def dsn(self) -> str:
        """The driver's own form of the address; on SQLite, the file's path."""
        return self._namespace.dsn

    @property
    def path(self) -> Path:
        """A folder that starts empty."""
        with self._path_lock:
            if self._path is None:
                self._path = Path(tempfile.mkdtemp(prefix="storeproof-files-"))
            return self._path

    def step(self, label: str) -> None:
        """Marks a point where `interleave` may switch actors and `crash` may strike."""
        if self._on_step is not None:
            self._on_step(label)

    def _forget(self) -> None:
        self.shared.clear()
        if self._path is not None:
            shutil.rmtree(self._path, ignore_errors=True)
            self._path = None

    def __repr__(self) -> str:
        return f"<Database on {self.provider}>"
