"""A copy of a built database, from which a namespace is filled without running its schema."""

import msgspec

COPY_SUFFIX = "_copy"
"""A copy on a server is named after the namespace that it was made of, then this and a number."""


class NoCopy(Exception):
    """A copy could differ from the built database, so the schema runs again instead."""


class Copy(msgspec.Struct, frozen=True):
    template: str | None = None
    """A marked database on the server, which someone has to drop."""
    statements: list[str] = []
    files: dict[str, bytes] = {}
    is_portable: bool = True
    """False if it names the namespace that it was made of."""
