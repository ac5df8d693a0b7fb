"""A proxy for any object, which reports each call before and after it is made."""

import inspect
from collections.abc import Awaitable, Callable
from functools import cache, wraps
from typing import Any, Protocol

from storeproof.proxies import ObjectProxy

_CALLS = ("__call__", "__getitem__", "__setitem__", "__delitem__", "__contains__")


class Call(Protocol):
    def before(self) -> None: ...

    def after(self, result: object) -> None: ...

    def failed(self, error: Exception) -> None: ...


Begin = Callable[["Proxy", str, tuple[Any, ...], dict[str, Any]], Call]


def is_method(name: str, value: object) -> bool:
    public = name in _CALLS or not name.startswith("_")
    return public and callable(value) and not isinstance(value, type)


def proxy_for(store: object, begin: Begin) -> "Proxy":
    names = (*_CALLS, "__aiter__", "__aenter__", "__aexit__")
    proxy = _class_with(tuple(name for name in names if hasattr(type(store), name)))(store)
    proxy._self_begin = begin
    return proxy


class Proxy(ObjectProxy):
    _self_begin: Begin

    def __getattr__(self, name: str) -> Any:
        value = getattr(self.__wrapped__, name)
        return _reporting(self, name, value) if is_method(name, value) else value

    def __enter__(self) -> Any:
        entered = self.__wrapped__.__enter__()
        return self if entered is self.__wrapped__ else entered

    def __repr__(self) -> str:
        return f"faulty({self.__wrapped__!r})"


@cache
def _class_with(special: tuple[str, ...]) -> type[Proxy]:
    """Makes a proxy class with these special methods.

    Python looks for special methods on the class, so each set of them needs a class.
    """

    async def enter(proxy: Proxy) -> Any:
        entered = await proxy.__wrapped__.__aenter__()
        return proxy if entered is proxy.__wrapped__ else entered

    def forward(name: str) -> Callable[..., Any]:
        return lambda proxy, /, *args, **kwargs: proxy.__getattr__(name)(*args, **kwargs)

    return type("Proxy", (Proxy,), {n: enter if n == "__aenter__" else forward(n) for n in special})


def _reporting(proxy: Proxy, name: str, method: Callable[..., Any]) -> Callable[..., Any]:
    @wraps(method)
    def call(*args: Any, **kwargs: Any) -> Any:
        __tracebackhide__ = True
        this = proxy._self_begin(proxy, name, args, kwargs)
        this.before()
        try:
            result = method(*args, **kwargs)
        except Exception as error:
            this.failed(error)
            raise
        if inspect.isawaitable(result) and not hasattr(result, "__aenter__"):
            return _completed(this, result)
        this.after(result)
        return result

    @wraps(method)
    async def call_async(*args: Any, **kwargs: Any) -> Any:
        __tracebackhide__ = True
        return await call(*args, **kwargs)

    return call_async if inspect.iscoroutinefunction(method) else call


async def _completed(call: Call, pending: Awaitable[Any]) -> Any:
    __tracebackhide__ = True
    try:
        result = await pending
    except Exception as error:
        call.failed(error)
        raise
    call.after(result)
    return result
