"""Decides which stores, and which of the things that they give out, are async."""

import inspect
from collections.abc import Iterator
from functools import lru_cache, partial
from types import CodeType
from typing import Any

_SPECIAL = ("__aenter__", "__aiter__", "__await__")


def is_async(value: object) -> bool:
    if isinstance(value, partial) or inspect.isfunction(value) or inspect.ismethod(value):
        return _is_async_function(value)
    kind: type = type(value)
    return bool(_async_methods(kind))


def is_data(value: object, from_sync_store: bool) -> bool:
    """Whether a value is a result to look at despite its async methods, as a Django model is."""
    kind: type = type(value)
    if _has_sync_twins(kind):
        return from_sync_store or _defines(kind, "__eq__")
    return from_sync_store and (_defines(kind, "__str__") or _defines(kind, "__lt__"))


def _defines(kind: type, name: str) -> bool:
    return getattr(kind, name) is not getattr(object, name)


def may_hand_out(store: type, part: object) -> bool:
    """Says whether an async store's part is async too.

    A part that works both ways, as a Django manager does, is async if the store uses it so.
    """
    kind: type = type(part)
    if not _has_sync_twins(kind):
        return True
    methods = dict(_methods(store))
    codes = filter(None, (getattr(inspect.unwrap(m), "__code__", None) for m in methods.values()))
    used = {name for code in codes for name in _names(code)}
    only_forwards = "__getattr__" in methods or all(name.startswith("_") for name in methods)
    return only_forwards or not used.isdisjoint(_async_methods(kind))


def _names(code: CodeType) -> Iterator[str]:
    yield from code.co_names
    for constant in code.co_consts:
        if isinstance(constant, CodeType):
            yield from _names(constant)
        elif isinstance(constant, str):
            yield constant


def _methods(kind: type) -> Iterator[tuple[str, Any]]:
    for cls in kind.__mro__[:-1]:
        for name, value in vars(cls).items():
            if inspect.isfunction(value) or isinstance(value, staticmethod | classmethod):
                yield name, getattr(value, "__func__", value)


@lru_cache(1024)
def _async_methods(kind: type) -> frozenset[str]:
    return frozenset(n for n, m in _methods(kind) if n in _SPECIAL or _is_async_function(m))


@lru_cache(1024)
def _has_sync_twins(kind: type) -> bool:
    """Whether each public async method has a plain one beside it, as `asave` has `save`."""
    names = _async_methods(kind)
    plain = {name for name, _ in _methods(kind)} - names
    twins = [
        {name.removeprefix("a"), name.removeprefix("async_"), name.removesuffix("_async")}
        for name in names
        if not name.startswith("_")
    ]
    return bool(twins) and "__await__" not in names and all(one & plain for one in twins)


def _is_async_function(function: Any) -> bool:
    return any(
        inspect.iscoroutinefunction(one) or inspect.isasyncgenfunction(one)
        for one in (function, inspect.unwrap(function))
    )
