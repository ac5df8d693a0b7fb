"""Bringing providers up, with the real drivers against listeners of our own."""

import re
import socket
import subprocess
import sys
import threading
from contextlib import ExitStack

import pytest
from sqlalchemy import make_url

from storeproof import Provider
from storeproof.providers.lifecycle import startup
from storeproof.providers.lifecycle.startup import check_alive, start_providers
from tests.providers.backends import entry_for, server

VALUES = {
    "postgres": "postgresql://app:Zq7xWk@127.0.0.1:{}/conf",
    "mariadb": "mariadb://app:Zq7xWk@127.0.0.1:{}/conf",
    "sqlserver": "Server=127.0.0.1,{};User Id=app;Password=Zq7xWk;Encrypt=True",
    "oracle": "app/Zq7xWk@127.0.0.1:{}/conf",
}


def up(*entries):
    with ExitStack() as cleanup:
        return start_providers(entries, cleanup, lambda line: None)


def at(name, port):
    if name == "sqlserver":
        pyodbc = pytest.importorskip("pyodbc", exc_type=ImportError)
        if not any("SQL Server" in driver for driver in pyodbc.drivers()):
            pytest.skip("Microsoft's ODBC driver is not installed")
    return entry_for(name, VALUES[name].format(port))


@pytest.fixture
def closed_port():
    with socket.socket() as bound:
        bound.bind(("127.0.0.1", 0))
        yield bound.getsockname()[1]


@pytest.fixture
def silent_port():
    with socket.create_server(("127.0.0.1", 0)) as listener:
        yield listener.getsockname()[1]


@pytest.mark.parametrize("name", VALUES)
def test_a_closed_port_is_one_short_problem(name, closed_port, monkeypatch):
    # The ODBC driver keeps trying until its time-out.
    monkeypatch.setattr("storeproof.providers.backends.sqlserver.provider.CONNECT_SECONDS", 1)
    [found] = up(at(name, closed_port))

    assert (found.status, found.problem.code) == ("error", "unreachable")
    assert len(found.problem.message.splitlines()) == 2
    assert "Zq7xWk" not in found.problem.message
    assert "Invalid" not in found.problem.message  # As ODBC says of a keyword or its value.


@pytest.mark.parametrize("name", VALUES)
def test_a_silent_server_meets_the_deadline(name, silent_port, monkeypatch):
    monkeypatch.setattr(startup, "ANSWER_SECONDS", 0.3)
    entry = at(name, silent_port)

    for found in (*up(entry), check_alive(entry)):
        assert found.problem.code == "unreachable"
        assert "did not answer" in found.problem.message


def test_a_hung_driver_does_not_keep_the_process_alive(silent_port):
    script = (
        "from storeproof.providers.lifecycle import startup; startup.ANSWER_SECONDS = 0.3\n"
        "from storeproof.cli import main; main(['providers'])"
    )
    environ = {"STOREPROOF_ORACLE": VALUES["oracle"].format(silent_port)}
    done = subprocess.run(
        [sys.executable, "-c", script], env=environ, cwd="/", capture_output=True, timeout=100
    )
    assert done.returncode == 1
    assert b"did not answer" in done.stderr and b"Traceback" not in done.stderr


@pytest.mark.parametrize("name", ["postgres", "mariadb"])
def test_a_wrong_password_is_reported_without_it(name):
    url = make_url(server(name)).set(password="Zq7xWk").render_as_string(hide_password=False)
    [found] = up(entry_for(name, url))
    assert found.problem.code == "unreachable"
    assert "password" in found.reason and "Zq7xWk" not in found.problem.message


@pytest.mark.parametrize(
    ("name", "value", "module"),
    [
        *((name, VALUES[name].format(1), module) for name, module in zip(
            VALUES, ["psycopg", "pymysql", "pyodbc", "oracledb"], strict=True)),
        ("postgres", "local", "psycopg"),
        ("postgres", "docker", "testcontainers.core.container"),
    ],
)  # fmt: skip
def test_a_missing_driver_names_the_extra_and_the_package(name, value, module, monkeypatch):
    monkeypatch.setitem(sys.modules, module, None)
    [found] = up(entry_for(name, value))
    assert found.problem.code == "missing-driver"
    assert f"storeproof[{'docker' if value == 'docker' else name}]" in found.problem.message
    assert f"pip install '{module.split('.')[0]}" in found.problem.message.lower()


def test_an_absent_odbc_driver_is_a_missing_driver(closed_port):
    [found] = up(entry_for("sqlserver", f"Driver=Absent;{VALUES['sqlserver'].format(closed_port)}"))
    assert found.problem.code == "missing-driver"
    assert "ODBC Driver 18" in found.problem.message


def test_no_container_engine_is_one_problem(tmp_path, monkeypatch):
    monkeypatch.setenv("DOCKER_HOST", f"unix://{tmp_path}/none")
    [found] = up(entry_for("postgres", "docker"))
    assert found.problem.code == "no-container-engine"


def test_the_user_accepts_the_sql_server_licence(monkeypatch):
    monkeypatch.delenv("ACCEPT_EULA", raising=False)
    [found] = up(entry_for("sqlserver", "docker"))
    assert found.problem.code == "licence-not-accepted"


def test_no_starting_thread_imports_a_dialect_or_a_driver(closed_port):
    script = """if True:
        import sys, threading
        def note(event, arguments):
            if event == "import" and threading.current_thread() is not threading.main_thread():
                print("imported", arguments[0])
        sys.addaudithook(note)
        from storeproof.cli import main; main(["providers"])
    """
    environ = {
        f"STOREPROOF_{n.upper()}": VALUES[n].format(closed_port)
        for n in ("postgres", "mariadb", "oracle")
    }
    done = subprocess.run(
        [sys.executable, "-c", script], env=environ, cwd="/", capture_output=True, text=True
    )
    assert done.stdout.count("unreachable") == 3
    assert not re.findall(r"imported (sqlalchemy|psycopg|pymysql|oracledb)", done.stdout)


class Meeting(Provider):
    """Answers only once another of its kind is being asked too."""

    barrier = threading.Barrier(2)
    create = dsn = wipe = drop = None

    def identify(self):
        if "://" in self.settings.value:
            raise RuntimeError(f"cannot open {self.settings.value}")
        return f"Meeting {self.barrier.wait(5)}"


def test_providers_are_asked_side_by_side():
    entries = [entry_for(name, "x", kind=f"{__name__}:Meeting") for name in ("one", "two")]
    assert {found.server for found in up(*entries)} == {"Meeting 0", "Meeting 1"}


def test_any_error_of_a_users_provider_becomes_a_scrubbed_problem():
    [found] = up(entry_for("mine", "mine://app:Zq7xWk@db", kind=f"{__name__}:Meeting"))
    assert found.problem.code == "unreachable"
    assert "RuntimeError: cannot open mine://app:***@db" in found.problem.message
