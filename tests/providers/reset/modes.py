"""The ways in which a namespace is kept, each of which the reset treats differently."""

from contextlib import ExitStack, closing, contextmanager

from storeproof.providers.lifecycle.namespace_cache import NamespaceCache
from tests.providers.backends import in_mode, new_name, provider_for, server
from tests.support.servers import ENVIRON

MYSQL = ["mysql"] if ENVIRON.get("STOREPROOF_MYSQL") else []
"""CI has no MySQL, so it joins only where its variable is set."""
PRODUCTS = ["sqlite", "postgres-superuser", "mariadb", *MYSQL]
POSTGRES = ["postgres-superuser", "postgres", "postgres-disposable"]
EVERYWHERE = ["sqlite", *POSTGRES, "mariadb", "mariadb-disposable", *MYSQL]


@contextmanager
def pool_in(mode, **table):
    with ExitStack() as stack:
        if mode == "sqlite":
            provider = provider_for("sqlite", "", **table)
        elif mode in ("postgres-superuser", "mysql"):
            name = mode.split("-")[0]
            provider = provider_for(name, server(name), **table)
        else:
            login = stack.enter_context(in_mode(mode))
            provider = provider_for(login.name, login.value, **login.table | table)
        yield stack.enter_context(closing(NamespaceCache(provider, new_name)))
