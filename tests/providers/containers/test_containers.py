"""Against a real engine. ci/with-docker provides one, and the image postgres:local."""

import os
import signal
from contextlib import ExitStack

import pytest

from storeproof.providers.lifecycle.startup import start_providers
from tests.providers.backends import entry_for, eventually, execute, provider_for
from tests.providers.throwaway import waiting_run

IN_CI_ENGINE = bool(os.environ.get("WITH_DOCKER_INSIDE"))
IMAGE = "postgres:local" if IN_CI_ENGINE else "postgres:17"


@pytest.fixture
def containers():
    """Lists the containers of our image that this test has started."""
    if not (
        IN_CI_ENGINE or os.environ.get("DOCKER_HOST") or os.path.exists("/var/run/docker.sock")
    ):
        pytest.skip("no container engine: run these through ci/with-docker")
    import docker

    try:
        client = docker.from_env()
    except docker.errors.DockerException:
        if IN_CI_ENGINE:
            raise
        pytest.skip("the container engine does not answer")
    if os.environ.get("PYTEST_XDIST_WORKER") and not IN_CI_ENGINE:
        pytest.skip("these count the engine's containers, so they run without -n")

    def listed():
        return {found["Id"]: found for found in client.api.containers(all=True)}

    before = listed()
    yield lambda: [c for key, c in listed().items() if key not in before and c["Image"] == IMAGE]
    client.close()


def test_two_start_side_by_side_on_loopback_and_are_removed(containers):
    entries = [entry_for(name, f"docker:{IMAGE}", kind="postgres") for name in ("one", "two")]
    said = []
    with ExitStack() as cleanup:
        found = start_providers(entries, cleanup, said.append)

        assert [entry.server.split()[0] for entry in found] == ["PostgreSQL"] * 2
        assert [line.split()[0] for line in said[:2]] == ["starting"] * 2
        assert [port["IP"] for c in containers() for port in c["Ports"]] == ["127.0.0.1"] * 2
        for entry in found:
            execute(provider_for("postgres", entry.settings.value).base, "CREATE TABLE t (n int)")
    assert containers() == []


def test_workers_share_one_container(containers, project):
    project.configure('providers = ["postgres"]')
    project.env(STOREPROOF_POSTGRES=f"docker:{IMAGE}")
    project.write(
        "test_it.py",
        """
        import pathlib
        from sqlalchemy import text

        def test_notes_its_server(provider_db, worker_id):
            with provider_db.engine.begin() as connection:
                connection.execute(text("CREATE TABLE t (n int)"))
            pathlib.Path(f"{worker_id}.port").write_text(str(provider_db.engine.url.port))

        test_again = test_notes_its_server
        """,
    )

    run = project.pytest("-n", "2")

    assert run.verdict == "pass"
    first, second = (file.read_text() for file in project.path.glob("*.port"))
    assert first == second
    assert containers() == []


def test_the_demo_passes(containers, project):
    project.env(STOREPROOF_POSTGRES=f"docker:{IMAGE}")

    run = project.storeproof("demo")

    assert (run.exit, run.outcomes(provider="postgres")) == (0, {"passed"})
    assert containers() == []


@pytest.mark.parametrize("ending", [signal.SIGINT, signal.SIGTERM])
@pytest.mark.parametrize("moment", ["starting", "testing"])
def test_an_interrupted_run_removes_its_container(containers, project, moment, ending):
    with waiting_run(project, f"docker:{IMAGE}") as run:
        assert eventually(containers if moment == "starting" else (project.path / "url").exists)

        os.killpg(run.pid, ending)

        assert run.wait(100) != 0
    assert containers() == []


@pytest.mark.parametrize(
    ("name", "image", "says"),
    [("postgres", "Not/Valid", "did not start"), ("mariadb", IMAGE, "never took a login")],
    ids=["no such image", "another server"],
)
def test_a_container_that_fails_is_one_problem(containers, name, image, says, monkeypatch):
    monkeypatch.setattr("storeproof.providers.servers.containers.READY_SECONDS", 1)
    with ExitStack() as cleanup:
        [entry] = start_providers([entry_for(name, f"docker:{image}")], cleanup, print)
    assert entry.problem.code == "start-failed"
    assert says in entry.problem.message
    assert containers() == []
