import os
import signal
from contextlib import ExitStack
from pathlib import Path

import pytest
from sqlalchemy.exc import OperationalError

from storeproof.providers.backends.postgres import local_server
from storeproof.providers.lifecycle.startup import check_alive, start_providers
from storeproof.providers.redact import Redactor
from storeproof.providers.servers import kept_folders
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


@pytest.mark.parametrize(("name", "superuser"), [("postgres", "postgres"), ("mariadb", "root")])
def test_each_start_is_clean_even_from_a_damaged_folder(name, superuser, monkeypatch, tmp_path):
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path))
    passwords = []

    def start():
        with ExitStack() as cleanup:
            [entry] = start_providers([entry_for(name, "local")], cleanup, print)
            if entry.problem and "found" in entry.problem.cause:
                missing(f"{name} is not installed")
            url = provider_for(name, entry.settings.value).base
            execute(url, "CREATE TABLE only_once (id int)")
            for password in "", *passwords:
                with pytest.raises(OperationalError):
                    execute(url.set(username=superuser, password=password), "SELECT 1")
            passwords.append(url.password)
        return [file for file in tmp_path.glob("*/servers/*/**/*") if file.is_file()]

    kept = start()
    inodes = [file.stat().st_ino for file in kept]
    assert [file.stat().st_ino for file in start()] == inodes
    assert not any(passwords[0].encode() in file.read_bytes() for file in kept)

    for file in kept:
        file.write_bytes(b"")
    assert any(file.stat().st_size for file in start())


def test_only_the_latest_folders_are_kept_and_none_in_part(monkeypatch, tmp_path):
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path / "cache"))
    home = tmp_path / "cache/storeproof/servers"
    (home / ".cut-short").mkdir(parents=True)
    for number in range(kept_folders.MAX_KEPT + 2):
        kept_folders.fill(tmp_path / f"data{number}", f"key{number}", Path.mkdir)
        os.utime(home / f"key{number}", (number, number))

    assert sorted(one.name for one in home.iterdir()) == ["key2", "key3", "key4", "key5", "lock"]
