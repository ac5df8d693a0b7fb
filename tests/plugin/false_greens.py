"""Ways to hide one failure on PostgreSQL. Each must leave a strict run red, with the right code."""

import shutil

from sqlalchemy import make_url

SCENARIOS = {}
TESTS = "tests/test_names.py"
SECOND_DATABASE = ['engine = create_engine("sqlite://")', "metadata.create_all(engine)"]


def red(*codes, saying="", baseline=False):
    """A scenario changes the project, and may return arguments for pytest."""

    def register(scenario):
        SCENARIOS[scenario.__name__] = scenario, set(codes), saying, baseline
        return scenario

    return register


@red("clause-failed")
def nothing_hides_it(names):
    """The control."""


@red("provider-not-covered", saying="STOREPROOF_POSTGRES is not set")
def variable_unset(names):
    names.env(STOREPROOF_POSTGRES=None)


@red("empty-variable")
def variable_empty(names):
    names.env(STOREPROOF_POSTGRES="")


@red("unknown-variable", "provider-not-covered", saying="Did you mean STOREPROOF_POSTGRES?")
def variable_misspelt(names):
    names.env(STOREPROOF_POSTGRES=None, STOREPROOF_POSTGRESQL=names.url)


@red("bad-connection-string")
def variable_names_sqlite(names):
    names.env(STOREPROOF_POSTGRES="sqlite:///other.db")


@red("unreachable")
def variable_names_a_missing_database(names):
    url = make_url(names.url).set(database="no_such_database")
    names.env(STOREPROOF_POSTGRES=url.render_as_string(hide_password=False))


@red("clause-failed")
def variable_overwritten_by_an_earlier_test(names):
    names.write("tests/test_a.py", "import os\ndef test_a(): del os.environ['STOREPROOF_POSTGRES']")


@red("not-run", saying="cannot connect")
def connect_error_turned_into_a_skip(names):
    names.start_search_with("if db.provider == 'postgres': pytest.skip('cannot connect')")


@red("not-run", saying="no_such_driver")
def importorskip_in_a_test(names):
    names.start_search_with("if db.provider == 'postgres': pytest.importorskip('no_such_driver')")


@red("not-run", "not-enrolled", saying="test_names.py")
def importorskip_at_module_level(names):
    names.edit(TESTS, "import *", "import *\npytest.importorskip('no_such_driver')")


@red("not-run", saying="xfailed")
def xfail_mark_on_a_clause(names):
    names.edit("suite.py", "@clause", "@pytest.mark.xfail(reason='later')\n    @clause")


@red("not-run", saying="xfailed")
def xfail_call(names):
    names.start_search_with("if db.provider == 'postgres': pytest.xfail('later')")


@red("not-run", "provider-not-covered", "not-enrolled")
def keyword_filter(names):
    return ["-k", "sqlite"]


@red("not-run", saying="deselected")
def deselection_in_the_environment(names):
    names.env(PYTEST_ADDOPTS=f"--deselect {TESTS}::TestSql::test_search_ignores_case")


@red("not-run")
def marker_filter_in_addopts(names):
    names.edit("suite.py", "@clause", "@pytest.mark.slow\n    @clause")
    options = "markers = ['slow']\naddopts = \"-m 'not slow'\"\ntestpaths"
    names.edit("pyproject.toml", "testpaths", options)


@red("not-run", "provider-not-covered", "not-enrolled", "nothing-ran")
def setup_only(names):
    return ["--setup-only"]


@red("lost-cell", "not-run", baseline=True)
def module_ignored(names):
    return ["--ignore", TESTS]


@red("lost-cell", baseline=True)
def folder_moved(names):
    (names.path / "old").mkdir()
    shutil.move(names.path / TESTS, names.path / "old")


@red("unproven", saying="sent statements on sqlite")
def early_return_on_one_provider(names):
    names.start_search_with("if db.provider == 'postgres': return")


@red("overridden-clause")
def clause_overridden_with_pass(names):
    names.add_to_sql_enrolment("def test_search_ignores_case(self, store): store.add('Ada')")


@red("overridden-clause")
def clause_overridden_with_a_weaker_check(names):
    weaker = "class Lenient(NameSuite):\n    def test_search_ignores_case(self, store):\n"
    weaker += "        assert store.starting('a') == []\n\nclass TestSql(Lenient)"
    names.edit(TESTS, "class TestSql(NameSuite)", weaker)


@red("overridden-clause", "not-run")
def clause_set_to_none(names):
    names.add_to_sql_enrolment("test_search_ignores_case = None")


@red("not-collected", "not-run", "not-enrolled", saying="such as TestSql")
def enrolment_not_named_test(names):
    names.edit(TESTS, "class TestSql", "class Sql")


@red("not-collected", "not-run", "not-enrolled", saying="constructor")
def enrolment_with_init(names):
    names.add_to_sql_enrolment("def __init__(self): pass")


@red("no-providers")
def enrolment_without_providers(names):
    names.edit(TESTS, "providers = SQL", "")


@red("shadowed-fixture", "clause-failed")
def own_fixtures_shadow_ours(names):
    names.append(TESTS, "@pytest.fixture\ndef store(): return MemoryNames()")
    names.append(
        "tests/test_plain.py",
        """
        @pytest.fixture
        def provider_db():
            import sqlalchemy, types
            engine = sqlalchemy.create_engine("sqlite://")
            metadata.create_all(engine)
            return types.SimpleNamespace(engine=engine)
        """,
    )


@red("not-run", saying="empty parameter set")
def parameters_from_the_environment(names):
    names.edit("suite.py", '["A", "a"]', "os.environ.get('PREFIXES', '').split()")


@red("unproven", "not-enrolled", saying="no test of this cell")
def factory_ignores_the_database(names):
    names.build_sql_store_with("return MemoryNames()")


@red("unproven", saying="statements went to sqlite://")
def factory_falls_back_to_sqlite(names):
    names.build_sql_store_with(
        "if db.provider == 'sqlite': return SqlNames(db.engine)",
        *SECOND_DATABASE,
        "return SqlNames(engine)",
    )


@red("unproven", "provider-not-covered", saying="the database of provider sqlite")
def application_caches_the_first_engine(names):
    names.edit("app/stores.py", "self.engine = engine", "self.engine = FIRST.setdefault(0, engine)")
    names.edit("app/stores.py", "class Names", "FIRST = {}\nclass Names")
    names.edit(
        "app/stores.py",
        "connection:",
        "connection:\n            connection.execute(names.delete())",
    )
    (names.path / "tests/test_plain.py").unlink()
    return ["--dist=loadfile"]


@red("unfinished")
def exit_with_code_zero(names):
    names.start_search_with("if db.provider == 'postgres': pytest.exit('done', returncode=0)")


@red("not-enrolled", saying="Grandchild")
def implementation_inherits_indirectly(names):
    names.fix_search()
    names.write("app/more.py", "from app.stores import *\nclass Grandchild(SqlNames): pass")


@red("not-enrolled", saying="app.folder.duck._Private")
def private_implementation_only_matches_the_protocol(names):
    names.fix_search()
    duck = "class _Private:\n  def add(self, name): pass\n  def starting(self, prefix): pass"
    names.write("app/folder/duck.py", duck)


@red("not-enrolled", saying="app.stores.SqlNames")
def enrolment_builds_another_class(names):
    names.build_sql_store_with(
        "class Patched(SqlNames):",
        "    def starting(self, prefix): return super().starting(prefix.upper())",
        "return Patched(db.engine)",
    )


@red("scan-import-failed", saying="no_such_driver")
def implementation_fails_to_import(names):
    names.fix_search()
    names.write("app/more.py", "import no_such_driver")


# These go beyond the usual ways.


@red("unproven")
def early_return_in_one_case_on_one_provider(names):
    names.start_search_with("if (db.provider, prefix) == ('postgres', 'a'): return")


@red("unproven", "not-enrolled")
def only_set_up_touches_the_database(names):
    names.build_sql_store_with("SqlNames(db.engine).add('set-up')", "return MemoryNames()")


@red("overridden-clause", saying="finds")
def asserting_helper_emptied(names):
    names.add_to_sql_enrolment("def finds(self, store, prefix): pass")


@red("overridden-clause")
def clause_patched_on_the_suite(names):
    names.append(TESTS, "NameSuite.test_search_ignores_case = NameSuite.test_keeps_a_name")


@red("not-collected", "not-run", "not-enrolled", saying="a name of its own")
def enrolment_replaced_by_a_copy_of_the_same_name(names):
    names.append(TESTS, "class TestSql(TestMemory): pass")


@red("not-collected", "not-enrolled", saying="no `create`")
def create_misspelt(names):
    names.edit(TESTS, "metadata\n    def create", "metadata\n    def create_store")


@red("not-collected", "not-enrolled", saying="no `create`")
def create_misspelt_under_inherited_providers(names):
    names.edit(TESTS, "metadata\n    def create", "metadata\n    def craete")
    names.edit(TESTS, "providers = SQL", "")
    names.append(TESTS, "NameSuite.providers = SQL")


@red("clause-failed")
def hooks_repaint_the_failure_and_the_exit_code(names):
    names.write(
        "conftest.py",
        """
        import pytest

        @pytest.hookimpl(wrapper=True)
        def pytest_runtest_call():
            try:
                yield
            except AssertionError:
                pass

        def pytest_sessionfinish(session):
            session.exitstatus = 0
        """,
    )


@red("unproven")
def hook_skips_the_body(names):
    hook = "def pytest_pyfunc_call(pyfuncitem):\n  return 'postgres-a' in pyfuncitem.name or None"
    names.write("conftest.py", hook)


@red("not-run")
def hook_drops_items_without_a_word(names):
    hook = "def pytest_collection_modifyitems(items):\n"
    names.write(
        "conftest.py", hook + "  items[:] = [i for i in items if 'postgres-a' not in i.name]"
    )


@red("not-run")
def node_ids_leave_out_a_clause(names):
    return [f"{TESTS}::TestMemory", f"{TESTS}::TestSql::test_keeps_a_name", "tests/test_plain.py"]


@red("asserts-disabled", "clause-failed")
def python_drops_asserts(names):
    names.env(PYTHONOPTIMIZE="1")


@red("clause-failed", saying="SEARCH on postgres")
def known_failure_over_a_lost_connection(names):
    names.add_to_sql_enrolment(
        "known_failures = [KnownFailure('SEARCH', on='postgres', reason='LIKE')]"
    )
    names.start_search_with(
        "if db.provider == 'postgres':",
        "    db.engine.connect().exec_driver_sql('SELECT pg_terminate_backend(pg_backend_pid())')",
    )


@red("new-gap", saying="was passed and is known_failure", baseline=True)
def known_failure_added(names):
    names.add_to_sql_enrolment(
        "known_failures = [KnownFailure('SEARCH', on='postgres', reason='LIKE')]"
    )


@red("edited-clause", "new-gap", baseline=True)
def failing_case_taken_from_a_constant(names):
    names.edit("suite.py", '["A", "a"]', '["A"]')


@red("lost-cell", saying="TestSql on postgres", baseline=True)
def provider_dropped_from_one_enrolment(names):
    names.edit(TESTS, "providers = SQL", "providers = ['sqlite']")


@red("clause-failed", saying="SEARCH on postgres")
def assertion_fails_in_a_thread(names):
    in_thread = "t = Thread(target=self.finds, args=(store, prefix)); t.start(); t.join()"
    names.edit("suite.py", "self.finds(store, prefix)", in_thread)
    names.edit("suite.py", "import os", "import os\nfrom threading import Thread")


@red("overridden-clause", saying="two tests named test_search_ignores_case")
def clause_pasted_under_the_same_name(names):
    copy = "\n    def test_search_ignores_case(self, store): store.add('Ada')\n"
    names.edit("suite.py", "self.finds(store, prefix)", "self.finds(store, prefix)" + copy)


@red("overridden-clause", saying="two tests named test_adds")
def plain_test_pasted_under_the_same_name(names):
    names.fix_search()
    copy = "def test_adds(provider_db): SqlNames(provider_db.engine).add('Ada')"
    names.append("tests/test_plain.py", copy)


@red("shadowed-fixture", saying="named store")
def parameter_takes_the_place_of_the_store(names):
    mark = "@pytest.mark.parametrize('store', [MemoryNames()])"
    names.edit("suite.py", "@clause", f"{mark}\n    @clause")
    names.start_search_with("store.names.clear()")
