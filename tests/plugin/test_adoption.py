"""What a project meets as it moves its own tests onto `provider_db`."""


def test_a_wider_fixture_that_asks_for_provider_db_gets_both_cures(project):
    project.write(
        "test_scope.py",
        """
        import pytest
        @pytest.fixture(scope="module")
        def engine(provider_db): return provider_db.engine
        def test_it(engine): pass
        """,
    )

    run = project.pytest()

    assert run.exit == 1
    assert all(words in run.output for words in ("wider-scope", "function scope", "storeproof run"))


def test_one_hook_routes_tests_to_providers(project, postgres):
    project.env(STOREPROOF_POSTGRES=postgres)
    project.write(
        "conftest.py",
        """
        import pytest
        def pytest_collection_modifyitems(items):
            for item in items:
                if "json" in item.name:
                    item.add_marker(pytest.mark.storeproof(providers=["postgres"]))
        """,
    )
    project.write(
        "test_routed.py",
        """
        def send(db, sql):
            with db.engine.connect() as connection: connection.exec_driver_sql(sql)
        def test_json(provider_db): send(provider_db, "CREATE TABLE t (value jsonb)")
        def test_plain(provider_db): send(provider_db, "CREATE TABLE t (n int)")
        """,
    )

    run = project.pytest("--storeproof-gate=strict")

    assert (run.exit, run.verdict) == (0, "pass")
    assert [result["provider"] for result in run.results(clause="test_json")] == ["postgres"]


def test_a_suites_db_also_serves_the_fixtures_of_pytest_django(project):
    project.write(
        "settings.py",
        """
        SECRET_KEY = "x"
        INSTALLED_APPS = ["django.contrib.contenttypes", "django.contrib.auth"]
        DATABASES = {"default": {"ENGINE": "django.db.backends.sqlite3", "NAME": ":memory:"}}
        """,
    )
    project.write(
        "test_users.py",
        """
        from storeproof import Suite
        class Lists(Suite):
            def test_user(self, admin_user, db): assert admin_user.pk and db.provider == "memory"
        class TestList(Lists):
            providers = ["memory"]
            def create(self, db): return []
        """,
    )

    run = project.pytest("-p", "pytest_django.plugin", "--ds=settings")

    assert (run.exit, run.outcomes()) == (0, {"passed"})
