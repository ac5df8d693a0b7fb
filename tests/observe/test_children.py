"""Every process of a run is guarded, from its first import to its exit."""

import shutil
import sys

import pytest

from tests.observe.test_guard import assert_as_named
from tests.providers.backends import execute
from tests.support.servers import missing, require_driver

APP = ("[tool.storeproof.app]", 'env = { DATABASE_URL = "{dsn}" }')
JOBS = """
    import os, sqlite3, sys

    def purge():
        sqlite3.connect("developer.db", isolation_level=None).execute("DELETE FROM precious")

    def work(path=None):
        connection = sqlite3.connect(path or os.environ["DATABASE_URL"])
        connection.execute("CREATE TABLE IF NOT EXISTS t (n)")

    def remove(): os.remove("developer.db")
    def purge_at_exit(): __import__("atexit").register(purge)

    def serve():
        for _ in sys.stdin:
            work()
            print(flush=True)

    if __name__ == "__main__":
        globals()[sys.argv[1]](*sys.argv[2:])
"""
HEAD = """
    import multiprocessing, os, sqlite3, subprocess, sys
    import pytest

    def run(*command, **options):
        return subprocess.run(command, capture_output=True, text=True, **options)

    def shell(line, **options):
        return run(line, shell=True, **options)
"""


def require(program):
    if not shutil.which(program):
        missing(f"{program} is not installed")


def test_python_children(project, developers):
    theirs = developers("sqlite")
    project.configure(*APP)
    project.write("jobs.py", JOBS)
    project.write(
        "test_it.py",
        HEAD,
        """
        import jobs

        def job(*arguments, **options): return run(sys.executable, "jobs.py", *arguments, **options)

        def by(method, target):
            child = multiprocessing.get_context(method).Process(target=target)
            child.start()
            child.join()

        @pytest.fixture(scope="module")
        def server():
            pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE}
            with subprocess.Popen([sys.executable, "jobs.py", "serve"], **pipes) as child:
                yield child

        def test_refused_subprocess(): job("purge")
        def test_refused_with_no_environment(): job("purge", env={})
        def test_refused_shell(): shell(f"{sys.executable} -E jobs.py purge || true")
        def test_refused_system(): os.system(f"{sys.executable} jobs.py purge")
        def test_refused_file_step(): job("remove")
        def test_refused_at_the_childs_exit(): job("purge_at_exit")

        def test_refused_grandchild():
            command = [sys.executable, "jobs.py", "purge"]
            run(sys.executable, "-c", f"import subprocess; subprocess.run({command}, env={{}})")

        @pytest.mark.parametrize("method", ["spawn", "fork", "forkserver"])
        def test_refused_multiprocessing(method): by(method, jobs.purge)

        @pytest.mark.parametrize("method", ["spawn", "fork"])
        def test_a_childs_statement_is_evidence(method): by(method, jobs.work)

        @pytest.mark.parametrize("again", range(2))
        def test_a_lasting_child_is_evidence_in_each_test(server, again):
            server.stdin.write(b"\\n"), server.stdin.flush(), server.stdout.readline()

        def test_files_that_children_made():
            job("work", "by_python.db", check=True)
            shell("cp developer.db by_shell.db", check=True)
            jobs.work("by_parent.db")
            for name in "by_python.db", "by_shell.db", "by_parent.db":
                jobs.work(name), job("work", name, check=True), os.remove(name)
            jobs.work()

        def test_a_child_that_freezes_its_objects_ends_quietly():
            script = "import atexit, gc, jobs; atexit.register(gc.freeze); jobs.work()"
            assert run(sys.executable, "-c", script).stderr == ""

        def test_an_ordinary_child_loads_no_guard():
            script = "import sys; open('log', 'w'); print({'asyncio', 'wrapt'} & set(sys.modules))"
            assert run(sys.executable, "-c", script).stdout == "set()\\n"
            assert shell("echo $A", env={"A": "b"}).stdout == "b\\n"
            assert run("env", env={"A": "b"}).stdout == "A=b\\n"
            jobs.work()
        """,
    )

    run = project.storeproof("run", "--tb=short")

    assert_as_named(run)
    assert theirs.is_intact
    assert "In a child process: DELETE at " in run.message("foreign-database")


def test_children_of_other_tests_are_left_alone_under_plain_pytest(project, developers):
    developers("sqlite")
    project.configure('providers = ["sqlite"]')
    project.write("jobs.py", JOBS)
    project.write(
        "test_it.py",
        HEAD,
        """
        def test_refused_ours(provider_db): run(sys.executable, "jobs.py", "purge")
        def test_ours(provider_db): run(sys.executable, "jobs.py", "work", provider_db.dsn)
        def test_ordinary(): run(sys.executable, "jobs.py", "purge", check=True)
        """,
    )

    run = project.pytest("-n1")

    assert_as_named(run)
    assert "2 failed, 2 passed" in run.output


@pytest.mark.parametrize(
    "command", [("pytest", "--storeproof-provider", "sqlite", "-n1"), ("storeproof", "run")]
)
def test_a_plugin_and_an_exit_function_get_the_lent_address(project, developers, command):
    theirs = developers("sqlite")
    project.env(DATABASE_URL=theirs.url.database, PYTEST_ADDOPTS="-p testing -W error")
    project.configure(*APP, 'hook = "point:at"')
    project.write("point.py", "def at(db): global given; given = db.dsn")
    project.write(
        "testing.py",
        """
        import atexit, os, point, sqlite3

        def renew():
            script = "DROP TABLE IF EXISTS precious; CREATE TABLE precious (n)"
            connection = sqlite3.connect(os.environ["DATABASE_URL"])
            connection.executescript(script), connection.close()

        assert point.given
        renew(), atexit.register(renew)
        """,
    )
    project.write("test_it.py", "import testing", "def test_it(): testing.renew()")

    run = getattr(project, command[0])(*command[1:])

    assert (run.exit, run.verdict, theirs.is_intact) == (0, "pass", True), run.output
    assert "Traceback" not in run.output


@pytest.mark.parametrize(
    "command", [("pytest", "--storeproof-provider=sqlite"), ("storeproof", "run", "-n1")]
)
def test_a_refusal_after_the_last_test_fails_the_run(project, developers, command):
    theirs = developers("sqlite")
    project.configure(*APP)
    project.write("jobs.py", JOBS)
    project.write("test_it.py", "import jobs", "def test_it(): jobs.work(), jobs.purge_at_exit()")

    run = getattr(project, command[0])(*command[1:])

    assert (run.exit, run.verdict, run.codes) == (1, "fail", {"foreign-database"}), run.output
    assert theirs.is_intact


def test_a_django_child_gets_the_lent_databases(project, developers):
    theirs = developers("sqlite")
    project.env(PYTEST_ADDOPTS="-p pytest_django.plugin")
    project.configure("[tool.storeproof.app]", 'django = "settings"')
    project.write(
        "settings.py",
        """
        SECRET_KEY, INSTALLED_APPS = "x", ["django.contrib.contenttypes"]
        DATABASES = {
            alias: {"ENGINE": "django.db.backends.sqlite3", "NAME": name}
            for alias, name in {"default": "developer.db", "logs": "absent.db"}.items()
        }
        """,
    )
    project.write(
        "test_it.py",
        HEAD,
        """
        from django.db import connections

        SCRIPT = "from django.db import connections as c; c[%r].cursor().execute(%r)"

        @pytest.mark.django_db(transaction=True, databases="__all__")
        @pytest.mark.parametrize("alias", ["default", "logs"])
        def test_it(alias):
            script = SCRIPT % (alias, "CREATE TABLE made (n)")
            run(sys.executable, "-m", "django", "shell", "-c", script, check=True)
            assert "made" in connections[alias].introspection.table_names()
        """,
    )

    assert_as_named(project.storeproof("run"))
    assert theirs.is_intact and not (project.path / "absent.db").exists()


def test_postgres_clients_and_variables(project, developers):
    require("psql")
    theirs = developers("postgres")
    url = theirs.url.set(drivername="postgresql").render_as_string(hide_password=False)
    login = {"PGUSER": theirs.url.username, "PGPASSWORD": theirs.url.password}
    project.env(THEIRS=url, DATABASE_URL=url, PGDATABASE=theirs.url.database, **login)
    project.env(PGHOST=theirs.url.host, PGPORT=str(theirs.url.port))
    project.configure('providers = ["postgres"]', *APP)
    project.write("purge.sh", 'psql "$THEIRS" -c "DELETE FROM precious"')
    project.write("dump.sql", f"\\connect {theirs.url.database}", "DELETE FROM precious;")
    project.write(
        "test_it.py",
        HEAD,
        """
        import psycopg, shutil

        LENT, THEIRS, NAME = (os.environ[name] for name in ("DATABASE_URL", "THEIRS", "PGDATABASE"))
        PURGE, NEW = "DELETE FROM precious", f"{NAME}_new"
        os.environ["DATABASE_URL"] = THEIRS  # As load_dotenv(override=True) does.

        def test_refused_url(): run("psql", THEIRS, "-Xc", PURGE)
        def test_refused_name(): run(shutil.which("psql"), "-d", NAME, "-c", PURGE)
        def test_refused_script(): run("sh", "purge.sh")
        def test_refused_path_in_a_shell(): shell(f"{shutil.which('psql')} {NAME} -c '{PURGE}'")
        def test_refused_connect(): run("psql", LENT, "-f", "dump.sql")
        def test_refused_input(): shell("psql < dump.sql")
        def test_refused_drop(): run("psql", LENT, "-c", f"DROP DATABASE {NAME}")
        def test_refused_dropdb(): run("dropdb", "--if-exists", NAME)

        def test_the_variables_lead_to_the_lent_database():
            run("psql", "-Xc", "CREATE TABLE precious (n int)", check=True)
            assert os.system(f"psql -Xc '{PURGE}'") == 0
            assert shell("echo $DATABASE_URL $PGDATABASE").stdout.count("storeproof_") >= 2

        def test_a_database_that_a_client_made():
            run("dropdb", "--if-exists", NEW, check=True), shell(f"createdb {NEW}", check=True)
            with psycopg.connect(LENT, dbname=NEW) as made, psycopg.connect(LENT) as lent:
                made.execute("SELECT 1"), lent.execute("CREATE TABLE t (n int)")
            run("dropdb", NEW, check=True)

        def test_a_stand_in_of_the_tests_own(tmp_path):
            (tmp_path / "psql").write_text("#!/bin/sh\\necho fake")
            (tmp_path / "psql").chmod(0o700)
            environ = {**os.environ, "PATH": f"{tmp_path}:{os.environ['PATH']}"}
            assert shell("psql production", env=environ).stdout == "fake\\n"
            run("psql", "--version", check=True), run("psql", "-c", "CREATE TABLE u ()", check=True)
        """,
    )

    run = project.storeproof("run", "--tb=short")

    assert_as_named(run)
    assert theirs.is_intact and theirs.url.password not in run.output


def test_mysql_clients_and_drivers(project, developers):
    require("mariadb"), require_driver("mariadb")
    theirs = developers("mariadb")
    project.env(THEIRS=theirs.text, MYSQL_HOST="127.0.0.1", MYSQL_TCP_PORT="1", MYSQL_PWD="theirs")
    project.configure('providers = ["mariadb"]', "[tool.storeproof.app]", 'env = { URL = "{url}" }')
    project.write(
        "test_it.py",
        HEAD,
        """
        import asyncio, asyncmy, mariadb, mysql.connector
        from sqlalchemy import create_engine, make_url

        LENT, THEIRS = make_url(os.environ["URL"]), make_url(os.environ["THEIRS"])
        USER, NAME, PURGE = f"-u{LENT.username}", THEIRS.database, "DELETE FROM precious"

        def address(url): return url.translate_connect_args(username="user")

        def test_refused_client(): run("mariadb", USER, NAME, "-e", PURGE)
        def test_refused_use(): shell(f"mariadb {USER} {LENT.database} -e 'USE {NAME}; {PURGE}'")
        def test_refused_admin(): run("mariadb-admin", USER, "-f", "drop", NAME)
        def test_refused_mariadb(): mariadb.connect(**address(THEIRS))
        def test_refused_asyncmy(): asyncio.run(asyncmy.connect(**address(THEIRS)).__aenter__())

        @pytest.mark.parametrize("use_pure", [False, True])
        def test_refused_change_of_database(use_pure):
            mysql.connector.connect(**address(LENT), use_pure=use_pure).database = NAME

        @pytest.mark.parametrize("driver", ["mysqlconnector", "mariadbconnector"])
        def test_refused_raw_connection(driver):
            engine = create_engine(THEIRS.set(drivername=f"mariadb+{driver}"))
            engine.raw_connection().cursor().execute(PURGE)

        def test_a_client():
            assert not run("mariadb", USER, LENT.database, "-eCREATE TABLE t (n int)").stderr

        def test_mariadb():
            mariadb.connect(**address(LENT)).cursor().execute("CREATE TABLE u (n int)")
            mysql.connector.connect(**address(LENT)).cmd_query("DROP TABLE u")
        """,
    )

    assert_as_named(project.storeproof("run", "--tb=short"))
    assert theirs.is_intact


def test_drivers_that_are_only_checked_as_they_connect(project, developers):
    """The SQL Server drivers are refused before they look for a server, so none is needed."""
    theirs = developers("sqlite")
    project.configure(*APP)
    project.write(
        "test_it.py",
        """
        import os, apsw, mssql_python, pymssql

        def test_refused_apsw(): apsw.Connection("developer.db").execute("DELETE FROM precious")
        def test_refused_pymssql(): pymssql.connect("127.0.0.1:1", "sa", "x", "shop")
        def test_refused_mssql_python(): mssql_python.connect("Server=127.0.0.1,1;Database={shop}")

        def test_apsw():
            for path in "new.db", ":memory:", os.environ["DATABASE_URL"]:
                apsw.Connection(path).execute("CREATE TABLE t (n)")
        """,
    )

    run = project.pytest("--storeproof-provider=sqlite")

    assert_as_named(run)
    assert run.message("foreign-database").count("it is for mssql://127.0.0.1:1/shop,") == 2
    assert execute(theirs.url, "SELECT n FROM precious") == [(1,)]


def test_a_process_outside_any_run_imports_nothing(project):
    script = "import sys; print([name for name in sys.modules if 'storeproof' in name])"
    assert project.run(sys.executable, "-c", script).output == "[]"
