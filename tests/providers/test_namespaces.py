"""What `providers --verify` cannot try on a user's server, or tries in only one form."""

import secrets
from concurrent.futures import ThreadPoolExecutor

import pytest
from sqlalchemy import NullPool, create_engine, inspect, text
from sqlalchemy.exc import DBAPIError

from storeproof.problems import StoreproofError
from tests.providers.backends import MODES, eventually, execute, in_mode, new_name

TABLE = "CREATE TABLE things (n INTEGER)"


@pytest.fixture(scope="module", params=MODES)
def backend(request):
    with in_mode(request.param) as found:
        yield found


def tables(url):
    return inspect(create_engine(url, poolclass=NullPool)).get_table_names()


def test_two_runs_at_once_never_see_each_other(backend):
    def run(number):
        with backend.namespace() as (provider, name):
            execute(provider.url(name), TABLE, f"INSERT INTO things VALUES ({number})")
            return execute(provider.url(name), "SELECT n FROM things")

    with ThreadPoolExecutor() as threads:
        assert list(threads.map(run, range(3))) == [[(0,)], [(1,)], [(2,)]]


def test_wipe_ends_a_leaked_transaction_and_removes_everything(backend):
    with backend.namespace() as (provider, name):
        url = provider.url(name)
        execute(
            url,
            "CREATE TABLE parent (n INTEGER PRIMARY KEY)",
            "CREATE TABLE child (n INTEGER, FOREIGN KEY (n) REFERENCES parent (n))",
            "CREATE VIEW both_of_them AS SELECT n FROM child",
        )
        leaked = create_engine(url, poolclass=NullPool).connect()
        leaked.execute(text("INSERT INTO parent VALUES (1)"))

        provider.wipe(name)

        assert tables(url) == []
        assert inspect(create_engine(url, poolclass=NullPool)).get_view_names() == []
        with pytest.raises(DBAPIError) as caught:
            leaked.execute(text("INSERT INTO parent VALUES (2)"))
        assert provider.is_lost(caught.value)
        assert provider.is_lost(caught.value.orig)
        leaked.invalidate()


def test_an_error_in_a_statement_is_no_lost_connection(backend):
    with backend.namespace() as (provider, name):
        url = provider.url(name)
        execute(url, "CREATE TABLE one (n INTEGER PRIMARY KEY)", "INSERT INTO one VALUES (1)")
        for statement in ("INSERT INTO one VALUES (1)", "SELECT * FROM absent", "SELECT FROM,"):
            with pytest.raises(DBAPIError) as caught:
                execute(url, statement)
            assert not provider.is_lost(caught.value)
            assert not provider.is_lost(caught.value.orig)


def test_the_operators_table_of_the_same_name_is_untouched(backend):
    table = f"things_{secrets.token_hex(4)}"
    create = f"CREATE TABLE {table} (n INTEGER)"
    execute(backend.given, create, f"INSERT INTO {table} VALUES (42)")
    try:
        if backend.table.get("disposable"):
            with pytest.raises(StoreproofError, match=f"not-empty.*{table}"):
                backend.provider().create(new_name())
        else:
            with backend.namespace() as (provider, name):
                with pytest.raises(DBAPIError):
                    execute(provider.url(name), f"DELETE FROM {table}")
                execute(provider.url(name), create, f"DELETE FROM {table}")
                provider.wipe(name)
        assert execute(backend.given, f"SELECT n FROM {table}") == [(42,)]
    finally:
        execute(backend.given, f"DROP TABLE {table}")


def test_only_an_engine_on_the_namespace_is_owned(backend):
    with backend.namespace() as (provider, name):
        url = provider.url(name)
        assert provider.owns(name, provider.locate(url))
        assert provider.owns(
            name, provider.locate(url.set(drivername=f"{url.get_backend_name()}+another"))
        )
        assert not provider.owns(name, provider.locate(url.set(drivername="sqlite")))
        if backend.table.get("disposable"):
            assert not provider.owns(name, provider.locate(url.set(database="another")))
            assert not provider.owns(name, provider.locate(url.set(port=1)))
        else:
            assert not provider.owns(name, provider.locate(backend.given))


def test_what_a_killed_run_leaves_stays_until_it_is_dropped(backend):
    name, provider = backend.kill_a_run(), backend.provider()
    if backend.table.get("disposable"):
        with pytest.raises(StoreproofError, match="storeproof clean --yes"):
            provider.create(new_name())
    else:
        with backend.namespace() as (later, other):
            assert tables(later.url(other)) == []
    url = provider.url(name)

    with create_engine(url, poolclass=NullPool).connect() as visitor:
        assert visitor.execute(text("SELECT n FROM orphan")).all() == []
        if backend.name == "sqlserver" and not backend.table.get("disposable"):
            # This login cannot see the visitor, so it is the server that refuses.
            assert provider.drop(name) is False
            assert visitor.execute(text("SELECT n FROM orphan")).all() == []
        else:
            assert name not in provider.leftovers()
    assert eventually(lambda: name in provider.leftovers())
    provider.drop(name)

    assert name not in provider.leftovers()
    if backend.name == "sqlserver" and backend.table.get("disposable"):
        execute(url, "DROP TABLE orphan")  # Its mark has no fingerprint, so the table is kept.
    with pytest.raises(DBAPIError):
        execute(url, "SELECT n FROM orphan")


def test_a_run_resets_between_tests_and_shows_no_password(backend, project):
    backend.configure(project)
    project.write(
        "test_it.py",
        """
        import pytest
        from sqlalchemy import make_url, text

        @pytest.mark.parametrize("turn", range(3))
        def test_starts_clean(provider_db, turn):
            with provider_db.engine.begin() as connection:
                connection.execute(text("CREATE TABLE things (n INTEGER)"))

        def test_tells_all(provider_db):
            url, dsn = provider_db.url, provider_db.dsn
            password = make_url(url).password
            print(url, dsn, password)
            assert url + dsn == password
        """,
    )

    run = project.pytest("--showlocals", "--junitxml=junit.xml")

    assert run.outcomes(clause="test_starts_clean") == {"passed"}
    assert run.outcomes(clause="test_tells_all") == {"failed"}
    assert "***" in run.output
    files = [project.path / "junit.xml", *(project.path / "storeproof-report").iterdir()]
    everything = run.output + "".join(file.read_text() for file in files if file.is_file())
    for password in backend.provider().address().passwords:
        assert password[:6] not in everything
