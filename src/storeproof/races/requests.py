"""Requests through the test clients of Django, Flask and Starlette, and httpx's ASGI transport.

Each is caught where it is plain data, with its cookies and before any redirect is followed. A
forked caller has its own copy of the unread body, so it can simply send the request again.
"""

import inspect
from collections.abc import Callable, Iterable
from contextlib import AbstractContextManager, nullcontext
from functools import partial
from importlib import import_module
from typing import Any

from wrapt import register_post_import_hook, wrap_function_wrapper

from storeproof.races.answers import Answer, of_response
from storeproof.races.caller import Replay, commit_the_rest, commit_the_rest_async

Watch = Callable[[Replay], AbstractContextManager[None]]
Send = Callable[..., Any]


def watch_requests(watch: Watch) -> None:
    """Patches the clients, for good, to enter `watch` around each request."""
    for module, method, replay_of in _CLIENTS:
        register_post_import_hook(partial(_patch, watch, method, replay_of), module)


def _patch(watch: Watch, method: str, replay_of: Callable[..., Replay], module: Any) -> None:
    def around(send: Send, client: Any, args: Any, kwargs: Any) -> Any:
        __tracebackhide__ = True
        replay = replay_of(send, client, *args, *kwargs.values())

        async def awaited() -> Any:
            __tracebackhide__ = True
            with watch(replay):
                return await send(*args, **kwargs)

        if inspect.iscoroutinefunction(send):
            return awaited()
        with watch(replay):
            return send(*args, **kwargs)

    wrap_function_wrapper(module, method, around)


def _of_django(send: Send, handler: Any, request: dict[str, Any]) -> Replay:
    def answer(response: Any) -> Answer:
        body = b"" if response.streaming else response.content
        return of_response(response.status_code, response.get("Location"), body)

    async def run_async() -> Answer:
        return answer(await send(request))

    if "REQUEST_METHOD" in request:
        return Replay(_label(request), lambda: answer(send(request)), is_request=True)
    return Replay(f"{request['method']} {request['path']}", run_async, is_request=True)


def _of_wsgi(send: Send, app: Any, environ: dict[str, Any], start_response: object) -> Replay:
    def run() -> Answer:
        started: list[Any] = []
        chunks: Iterable[bytes] = send(environ, lambda *given: started.extend(given[:2]))
        body = b"".join(chunks)
        getattr(chunks, "close", lambda: None)()
        location = next((v for name, v in started[1] if name.lower() == "location"), None)
        return commit_the_rest(of_response(int(started[0][:3]), location, body))

    return Replay(_label(environ), run, is_request=True)


def _of_starlette(send: Send, transport: Any, request: Any) -> Replay:
    def run() -> Answer:
        # The client's own portal is a thread of the parent's.
        with import_module("anyio.from_thread").start_blocking_portal() as portal:
            transport.portal_factory = lambda: nullcontext(portal)
            response = send(request)
            answer = _of_httpx(response, response.read())
            return Answer(*portal.call(commit_the_rest_async, answer))

    return Replay(f"{request.method} {request.url.path}", run, is_request=True)


def _of_asgi(send: Send, transport: Any, request: Any) -> Replay:
    async def run() -> Answer:
        response = await send(request)
        return await commit_the_rest_async(_of_httpx(response, await response.aread()))

    return Replay(f"{request.method} {request.url.path}", run, is_request=True)


def _of_httpx(response: Any, body: bytes) -> Answer:
    return of_response(response.status_code, response.headers.get("location"), body)


def _label(environ: dict[str, Any]) -> str:
    return f"{environ.get('REQUEST_METHOD')} {environ.get('PATH_INFO')}"


_CLIENTS: list[tuple[str, str, Callable[..., Replay]]] = [
    ("django.test.client", "ClientHandler.__call__", _of_django),
    ("django.test.client", "AsyncClientHandler.__call__", _of_django),
    ("django.core.handlers.wsgi", "WSGIHandler.__call__", _of_wsgi),
    ("flask.app", "Flask.__call__", _of_wsgi),
    ("starlette.testclient", "_TestClientTransport.handle_request", _of_starlette),
    ("httpx", "ASGITransport.handle_async_request", _of_asgi),
    ("httpx2", "ASGITransport.handle_async_request", _of_asgi),
]
