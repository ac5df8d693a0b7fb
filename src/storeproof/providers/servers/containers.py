"""A throwaway server in a container, through testcontainers."""

import os
import re
import threading
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from typing import Any

from storeproof.problems import ProviderError, one_line
from storeproof.providers.api.base import Settings
from storeproof.providers.api.optional_packages import OptionalPackage
from storeproof.providers.servers.readiness import log_tail, new_password, wait_until

ENGINE_SECONDS = 8
READY_SECONDS = 300
TESTCONTAINERS = OptionalPackage("testcontainers.core.container", "testcontainers", "docker")
_reaper_lock = threading.Lock()


@dataclass(frozen=True)
class Image:
    """A server's container image.

    In its texts, `{password}`, `{host}` and `{port}` are filled in.
    """

    name: str
    port: int
    environment: Mapping[str, str]
    url: str
    ready_line: str = ""
    """Awaited in the log before the first login, where early logins would lock the account."""
    licence: str = ""
    """What the user accepts by setting ACCEPT_EULA=Y."""


def is_asked_for(value: str) -> bool:
    return bool(re.match(r"docker(:|$)", value, re.IGNORECASE))


@contextmanager
def serve(settings: Settings, image: Image, answers: Callable[[str], bool]) -> Iterator[str]:
    name, password = _image_name(settings, image), new_password()
    environment = {key: text.format(password=password) for key, text in image.environment.items()}
    if image.licence:
        environment["ACCEPT_EULA"] = check_licence(settings, image)
    container = _container(settings, name).with_envs(**environment)
    try:
        try:
            host, port = _start(container, image.port)
        except Exception as error:
            said = one_line(str(error).replace(password, "***"))
            cause = f"The container of {settings.name}, {name}, did not start: {said}."
            cure = f"Check the image's name, and that `docker pull {name}` works."
            raise ProviderError("start-failed", cause, cure) from None
        url = image.url.format(password=password, host=host, port=port)
        running = container.get_wrapped_container()

        def log() -> str:
            return str(running.logs().decode(errors="replace").replace(password, "***"))

        def settled() -> bool:
            running.reload()
            if running.status != "running":
                return True
            return (not image.ready_line or image.ready_line in log()) and answers(url)

        if not wait_until(settled, READY_SECONDS, pause=0.25) or running.status != "running":
            raise ProviderError(
                "start-failed",
                f"The container of {settings.name}, {name}, never took a login. "
                f"It said: {log_tail(log())}",
                f"Use an image that listens on {image.port} and reads {', '.join(environment)}.",
            )
        yield url
    finally:
        with suppress(Exception):  # The engine itself may be what failed.
            container.stop()


def _image_name(settings: Settings, image: Image) -> str:
    _, colon, name = settings.value.partition(":")
    if colon and not re.fullmatch(r"\w[\w./:@-]*", name := name.strip().removeprefix("//")):
        raise ProviderError(
            "bad-connection-string",
            f"{settings.variable} has no image's name after docker:.",
            f"Write docker, or for example docker:{image.name}.",
        )
    return name or image.name


def check_licence(settings: Settings, image: Image) -> str:
    answer = os.environ.get("ACCEPT_EULA", "").strip()
    if answer.casefold() not in ("y", "yes"):
        raise ProviderError(
            "licence-not-accepted",
            f"The container of {settings.name} runs only under {image.licence}.",
            "If you accept it, set ACCEPT_EULA=Y. Storeproof never accepts it for you.",
        )
    return answer


def _container(settings: Settings, name: str) -> Any:
    module = TESTCONTAINERS.load(f"{settings.variable}=docker")
    try:
        # A client of its own, because this time-out would be too short for creating a container.
        module.DockerClient(timeout=ENGINE_SECONDS).client.close()
        return module.DockerContainer(name)
    except Exception as error:
        reason = re.findall(r"\w+Error\(\d+, '([^']*)'|(timed out)", str(error))
        raise ProviderError(
            "no-container-engine",
            f"{settings.variable} asks for a container, but no Docker engine answers: "
            f"{''.join(reason[-1]) if reason else one_line(error)}.",
            "Start Docker or Podman (DOCKER_HOST names its socket), or use a connection string.",
        ) from None


def _start(container: Any, port: int) -> tuple[str, int]:
    module = TESTCONTAINERS.load("docker")
    client = container.get_docker_client()
    on_this_machine = client.get_connection_mode().name == "docker_host" and client.host() in (
        "localhost",
        "127.0.0.1",
    )
    container.ports[f"{port}/tcp"] = ("127.0.0.1", None) if on_this_machine else None
    if not module.c.ryuk_disabled:
        # Two threads would each start the reaper, under one name.
        with _reaper_lock:
            module.Reaper.get_instance()
    container.start()
    try:
        host = "127.0.0.1" if on_this_machine else container.get_container_host_ip()
        return host, int(container.get_exposed_port(port))
    except Exception:
        log = container.get_wrapped_container().logs().decode(errors="replace")
        raise RuntimeError(f"it stopped, and said: {log_tail(log)}") from None
