"""What differs between systems. `ci/test-portable` runs these on each."""

import os
import re
import shlex
import sqlite3
import subprocess
import sys
import threading
import time
import tomllib

import pytest
from sqlalchemy import URL, make_url

from storeproof import systems
from storeproof.observe.guard import shell
from storeproof.observe.guard.clients import Command
from storeproof.observe.guard.file_steps import sqlite_path
from storeproof.observe.guard.shared_files import Lines
from storeproof.providers.allowed import allowed_databases
from storeproof.providers.connection_strings.urls import url_text
from tests.providers.backends import eventually


@pytest.mark.parametrize(
    ("word", "written"),
    [
        ("tests/test_a.py::test_b", "tests/test_a.py::test_b"),
        ("t.py::test[a b-$x]", "'t.py::test[a b-$x]'"),
        ("@a,b", "'@a,b'"),
        ("t.py::test[it's]", '''"t.py::test[it's]"'''),
        ("t.py::test[it’s]", '"t.py::test[it’s]"'),
    ],
)
def test_a_command_has_one_form_for_a_posix_shell_and_powershell(word, written):
    assert systems.command_line("pytest", word) == f"pytest {written}"
    assert shlex.split(written) == [word]


def test_a_word_with_no_common_form_is_written_for_this_system(monkeypatch):
    monkeypatch.setattr(systems, "IS_WINDOWS", True)
    assert systems.command_line("it's $x") == "'it''s $x'"
    monkeypatch.setattr(systems, "IS_WINDOWS", False)
    assert shlex.split(systems.command_line("it's $x")) == ["it's $x"]


@pytest.mark.parametrize(
    ("line", "commands"),
    [
        (r'DEL /F /Q "my data\dev.db"', [["rm", r"my data\dev.db"]]),
        (r"if exist a#.db erase a#.db & rd /s/q data", [["rm", "a#.db"], ["rm", "data"]]),
        (r"copy /Y it's.db %db%", [["cp", "it's.db", r"C:\dev.db"]]),
        (r"echo x> dev.db", [[">", "dev.db"], ["echo", "x"]]),
        (
            r'call sqlite3.exe %DB% "DELETE FROM t"',
            [["sqlite3.exe", r"C:\dev.db", "DELETE FROM t"]],
        ),
    ],
)
def test_a_line_of_cmd_is_read(line, commands):
    found = shell.commands_in(Command("cmd.exe", ["/c", line], {"DB": r"C:\dev.db"}, "."))

    assert [[one.program, *one.arguments] for one in found] == commands


def test_paths_survive_a_uri_and_a_url(tmp_path):
    file = tmp_path / "a b" / "test.db"
    text = url_text(URL.create("sqlite", database=r"C:\Users\me\test.db"))

    assert os.path.normpath(sqlite_path(f"{file.as_uri()}?mode=rw")) == str(file)
    assert systems.relative_path(file, tmp_path) == "a b/test.db"
    assert text == r"sqlite:///C:\Users\me\test.db"
    assert make_url(text).database == r"C:\Users\me\test.db"


def test_the_newest_program_folder_comes_first(tmp_path, monkeypatch):
    for version in "9.6", "17", "10":
        (tmp_path / version / "bin").mkdir(parents=True)
    monkeypatch.setenv("ProgramFiles", str(tmp_path))

    found = systems.program_folders("$ProgramFiles/*/bin", "$Unset/*/bin")

    assert [os.path.basename(os.path.dirname(one)) for one in found] == ["17", "10", "9.6"]


def test_lines_that_processes_append_at_once_all_arrive(tmp_path):
    path = str(tmp_path / "é lines")
    script = (
        "import sys; from storeproof.observe.guard.shared_files import Lines; print(flush=True)\n"
        "input(); [Lines(sys.argv[1]).append(b'x' * 50) for _ in range(500)]"
    )
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE}
    writers = [subprocess.Popen([sys.executable, "-c", script, path], **pipes) for _ in range(3)]
    for writer in writers:
        writer.stdout.readline()
    for writer in writers:
        os.write(writer.stdin.fileno(), b"\n")
    for writer in writers:
        writer.communicate()

    assert Lines(path).news() == [b"x" * 50] * 1500
    Lines(str(tmp_path / "gone" / "lines")).append(b"is passed over")


def test_a_child_can_clean_up_when_it_is_interrupted_and_terminated(tmp_path):
    script = """if True:
        import signal, sys, threading, time
        from storeproof import systems
        signal.signal(signal.SIGINT, signal.default_int_handler)
        signal.signal(signal.SIGTERM, lambda *_: sys.exit(7))
        systems.receive_termination(sys.argv[1])
        try:
            threading.Timer(0.01, systems.interrupt_main_thread).start()
            time.sleep(60)
        except KeyboardInterrupt:
            print("interrupted", flush=True)
        for _ in range(3000): time.sleep(0.01)
    """
    with subprocess.Popen(
        [sys.executable, "-c", script, tmp_path], stdout=subprocess.PIPE
    ) as child:
        assert child.stdout.readline().strip() == b"interrupted"
        systems.terminate(child, tmp_path)
        assert child.wait(30) == 7


@pytest.mark.skipif(sys.platform == "darwin", reason="macOS is not asked")
def test_a_thread_that_works_inside_c_is_told_from_one_that_waits():
    database, lock = sqlite3.connect(":memory:", check_same_thread=False), threading.Lock()

    def work():
        with pytest.raises(sqlite3.OperationalError):
            database.execute(
                "WITH c AS (SELECT 1 UNION ALL SELECT * FROM c) SELECT count(*) FROM c"
            )

    def stands_still(thread):
        first = systems.thread_activity(thread.native_id)
        time.sleep(0.05)
        return first[0] and first == systems.thread_activity(thread.native_id)

    working, waiting = threading.Thread(target=work), threading.Thread(target=lock.acquire)
    with lock:
        working.start()
        waiting.start()
        try:
            assert eventually(lambda: stands_still(waiting) and not stands_still(working))
        finally:
            database.interrupt()
    working.join()
    database.close()


def test_the_guard_stops_this_systems_shell_and_children(project):
    with sqlite3.connect(project.path / "dev.db") as theirs:
        theirs.execute("CREATE TABLE precious AS SELECT 1 AS n")
    theirs.close()
    project.configure("[tool.storeproof.app]", 'env = { DATABASE_URL = "{url}" }')
    project.write(
        "harm.py", "import sqlite3; sqlite3.connect('dev.db').execute('DROP TABLE precious')"
    )
    project.write(
        "test_it.py",
        """
        import os, pathlib, sqlite3, subprocess, sys
        REMOVE = "del /q" if os.name == "nt" else "rm -f"
        LINE = subprocess.list2cmdline([sys.executable, "harm.py"])

        def test_refused_shell(): subprocess.run(f"{REMOVE} .{os.sep}dev.db", shell=True)
        def test_refused_system(): os.system("echo x > dev.db")
        def test_refused_python(): subprocess.run(LINE, shell=os.name != "nt")
        def test_refused_uri():
            uri = pathlib.Path("dev.db").resolve().as_uri()
            sqlite3.connect(uri, uri=True).execute("DELETE FROM precious")

        def test_own(tmp_path):
            assert "%" not in os.environ["DATABASE_URL"]
            own = sqlite3.connect((tmp_path / "own.db").as_uri(), uri=True)
            own.execute("CREATE TABLE t (n)")
            own.close()
            subprocess.run(f"{REMOVE} own.db", shell=True, check=True, cwd=tmp_path)
        """,
    )

    run = project.pytest("--storeproof-provider=sqlite")

    assert "1 passed, 4 FAILED" in run.output and "FAILED test_it.py::test_own" not in run.output
    assert run.message("foreign-database").count("dev.db") >= 4
    offered = tomllib.loads(re.search(r"allow = {.*}", run.output)[0])["allow"]
    assert [one.database for one in allowed_databases(offered, project.path)] == [
        os.path.realpath(project.path / "dev.db")
    ]
    with sqlite3.connect(project.path / "dev.db") as theirs:
        assert theirs.execute("SELECT n FROM precious").fetchall() == [(1,)]
    theirs.close()


@pytest.mark.skipif(systems.has_fork(), reason="this system has fork")
def test_what_needs_fork_says_so(project):
    project.configure("[tool.storeproof.app]", 'env = { DATABASE_URL = "{url}" }')
    project.write(
        "test_it.py",
        """
        def test_it(interleave):
            interleave(lambda: 1, lambda: 2, processes=True)
        """,
    )

    for run in project.storeproof("races"), project.pytest("--storeproof-provider=sqlite"):
        assert run.exit != 0
        assert re.search(r"no-fork: .* this system has no fork\.\s+(E +)?.*WSL", run.output)
