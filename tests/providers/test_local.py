import os
import signal
from contextlib import ExitStack
from pathlib import Path

import pytest
from sqlalchemy.exc import OperationalError

from storeproof.providers.backends.postgres import local_server
from storeproof.providers.lifecycle.startup import check_alive, start_providers
from storeproof.providers.redact import Redactor
from tests.providers.backends import entry_for, eventually, execute, provider_for
from tests.providers.throwaway import waiting_run
from tests.support.servers import missing


@pytest.fixture
def binaries():
    try:
        local_server._binaries(entry_for("postgres", "local").settings)
    except Exception:
        missing("PostgreSQL is not installed")


def test_a_local_server_lives_until_cleanup(binaries, monkeypatch):
    monkeypatch.setenv("PGPORT", "1")
    said = []
    with ExitStack() as cleanup:
        [entry] = start_providers([entry_for("postgres", "local")], cleanup, said.append)
        url = provider_for("postgres", entry.settings.value).base
        [(folder,)] = execute(url, "SHOW data_directory")

        assert execute(url, "SHOW listen_addresses") == [("127.0.0.1",)]
        assert Redactor([entry])(url.password) == "***"
        assert check_alive(entry) == entry
        assert said[0] == "starting postgres (local)" and entry.server in said[-1]

    assert check_alive(entry).problem.code == "unreachable"
    assert not Path(folder).parent.exists()
    assert signal.getsignal(signal.SIGTERM) == signal.SIG_DFL


@pytest.mark.parametrize("ending", [signal.SIGINT, signal.SIGTERM, signal.SIGKILL])
def test_the_server_goes_however_the_run_ends(binaries, project, ending):
    with waiting_run(project, "local") as run:
        assert eventually((project.path / "url").exists)
        url = (project.path / "url").read_text()
        [(folder,)] = execute(url, "SHOW data_directory")

        os.killpg(run.pid, ending)

        assert run.wait(100) != 0
    assert eventually(lambda: not Path(folder).parent.exists())
    with pytest.raises(OperationalError):
        execute(url, "SELECT 1")


def test_absent_binaries_are_one_problem(monkeypatch, tmp_path):
    monkeypatch.setenv("PATH", str(tmp_path))
    monkeypatch.setattr(local_server, "FOLDERS", ())
    with ExitStack() as cleanup:
        [entry] = start_providers([entry_for("postgres", "local")], cleanup, print)
    assert entry.problem.code == "start-failed"
    assert "apt install postgresql" in entry.problem.message
