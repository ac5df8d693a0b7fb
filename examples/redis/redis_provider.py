"""Redis as a provider: a namespace is a key prefix."""

from urllib.parse import urldefrag

from redis import ConnectionError, Redis, TimeoutError

from storeproof import Address, Provider, Settings

MARKS = "storeproof:namespaces"
"""A set of the prefixes that we made."""


def connect(dsn: str) -> tuple[Redis, str]:
    """A client, and the prefix that every key must have."""
    url, prefix = urldefrag(dsn)
    return Redis.from_url(url, socket_connect_timeout=5, socket_timeout=30), prefix


class RedisProvider(Provider):
    def __init__(self, settings: Settings) -> None:
        super().__init__(settings)
        self._redis, _ = connect(settings.value)
        self._holders: dict[str, Redis] = {}

    def address(self) -> Address:
        given = self._redis.get_connection_kwargs()
        return Address(given.get("host"), given.get("port"), passwords=(given.get("password", ""),))

    def identify(self) -> str:
        info = self._redis.info("server")
        name = info.get("server_name", "redis")
        return f"{name.title()} {info[f'{name}_version']}"

    def create(self, namespace: str) -> None:
        # The named connection closes when the worker dies, and that is what `leftovers` looks for.
        holder = self._holders[namespace] = Redis.from_url(self.settings.value)
        holder.client_setname(namespace)
        if self._keys(namespace):
            raise ValueError(f"someone else has keys that start with {namespace}:")
        self._redis.sadd(MARKS, namespace)

    def dsn(self, namespace: str) -> str:
        return f"{self.settings.value}#{namespace}:"

    def wipe(self, namespace: str) -> None:
        if self._redis.sismember(MARKS, namespace) and (keys := self._keys(namespace)):
            self._redis.delete(*keys)

    def drop(self, namespace: str) -> None:
        self.wipe(namespace)
        self._redis.srem(MARKS, namespace)
        if holder := self._holders.pop(namespace, None):
            holder.close()

    def leftovers(self) -> list[str]:
        marked = {name.decode() for name in self._redis.smembers(MARKS)}
        return sorted(marked - {client["name"] for client in self._redis.client_list()})

    def digest(self, namespace: str) -> object:
        return {key: self._redis.dump(key) for key in self._keys(namespace)}

    def write_sample(self, namespace: str) -> None:
        self._redis.incr(f"{namespace}:sample")

    def is_lost(self, error: BaseException) -> bool:
        return isinstance(error, ConnectionError | TimeoutError)

    def _keys(self, namespace: str) -> list[bytes]:
        return list(self._redis.scan_iter(f"{namespace}:*", count=1000))
