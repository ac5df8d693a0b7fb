"""Keeps a copy of what each schema built, and shares it between the workers of a run."""

import hashlib
import logging
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path

import msgspec
from filelock import FileLock

from storeproof.providers.lifecycle.schema import shared_key
from storeproof.providers.sql.namespace import SqlNamespace
from storeproof.providers.sql.provider import SqlProvider
from storeproof.providers.sql.reset import Copy

MAX_COPIES = 32
log = logging.getLogger("storeproof.reset")


class Copies:
    """A worker drops its own templates. A shared one outlives it: see `shared_templates`."""

    def __init__(self, provider: SqlProvider, shared_folder: Path | None) -> None:
        self._provider = provider
        self._folder = shared_folder
        self._copies: dict[object, Copy | None] = {}
        """By schema, oldest first. None where the schema has to run each time."""
        self._own_templates: set[str] = set()

    def build(self, schema: object, namespace: SqlNamespace, populate: Callable[[], None]) -> None:
        if schema not in self._copies:
            if len(self._copies) >= MAX_COPIES:
                self._drop(self._copies.pop(next(iter(self._copies))))
            if self._build_first(schema, namespace, populate):
                return
        if copy := self._copies[schema]:
            try:
                namespace.load_copy(copy)
                return
            except Exception as error:
                log.info("%s runs its schema, as the copy failed: %s", self._name, error)
                self._copies[schema] = None
        namespace.build(populate)

    def close(self) -> None:
        while self._own_templates:
            self._provider.drop_template(self._own_templates.pop())

    @property
    def _name(self) -> str:
        return self._provider.settings.name

    def _build_first(
        self, schema: object, namespace: SqlNamespace, populate: Callable[[], None]
    ) -> bool:
        """Builds the schema for all workers, or gives False if another has run it already."""
        key = self._folder and shared_key(schema, self._provider.url(namespace.name))
        if not self._folder or not key:
            self._build_and_save(schema, namespace, populate)
            return True
        self._folder.mkdir(mode=0o700, exist_ok=True)
        file = self._folder / f"{_prefix(self._name)}{_hashed(key)}.copy"
        with FileLock(file.with_suffix(".lock")):
            if file.exists():
                self._copies[schema] = _read(file)
                return False
            copy = self._build_and_save(schema, namespace, populate)
            shared = copy if copy and copy.is_portable else None
            with suppress(OSError):
                file.with_suffix(".part").write_bytes(msgspec.msgpack.encode(shared))
                file.with_suffix(".part").replace(file)
                self._own_templates -= {shared and shared.template}
        return True

    def _build_and_save(
        self, schema: object, namespace: SqlNamespace, populate: Callable[[], None]
    ) -> Copy | None:
        namespace.build(populate)
        copy = None
        try:
            copy = namespace.save_copy()
        except Exception as error:
            log.info("%s has no copy of this schema: %s", self._name, error)
        if copy and copy.template:
            self._own_templates.add(copy.template)
        self._copies[schema] = copy
        return copy

    def _drop(self, copy: Copy | None) -> None:
        if copy and copy.template and copy.template in self._own_templates:
            self._provider.drop_template(copy.template)
            self._own_templates.remove(copy.template)


def shared_templates(folder: Path, provider_name: str) -> list[str]:
    """Lists the copies that workers left on a server, which the controller drops at the end."""
    copies = map(_read, folder.glob(f"{_prefix(provider_name)}*.copy"))
    return [copy.template for copy in copies if copy and copy.template]


def _read(file: Path) -> Copy | None:
    copy: Copy | None = msgspec.msgpack.decode(file.read_bytes(), type=Copy | None)
    return copy


def _prefix(provider_name: str) -> str:
    return f"{_hashed(provider_name)}-"


def _hashed(text: str) -> str:
    return hashlib.sha256(ascii(text).encode()).hexdigest()[:32]
