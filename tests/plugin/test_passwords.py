"""No report or log that pytest writes holds a password."""

from xml.etree import ElementTree

import pytest

PASSWORD = "Zq7xWk-Jv9yHn"
TESTS = """
    import logging, os, pytest, warnings

    URL = os.environ["STOREPROOF_POSTGRES"]
    log = logging.getLogger("app")
    log.warning("importing for %s", URL)
    warnings.warn(URL)
    pytestmark = pytest.mark.storeproof(providers=["memory"])

    def test_logs(provider_db, caplog, record_testsuite_property):
        record_testsuite_property("url", URL)
        log.warning("connecting to %s", URL, exc_info=ValueError(URL))
        assert URL in caplog.text

    @pytest.mark.parametrize("url", [URL, "other"])
    def test_named_after_it(provider_db, agree, url):
        agree(1)

    @pytest.mark.skipif(not hasattr(pytest, "Subtests"), reason="new in pytest 9")
    def test_subtests(provider_db, request):
        with request.getfixturevalue("subtests").test(URL, url=URL):
            print(URL)
            log.warning(URL)
            assert False
"""


@pytest.fixture
def leaky(project):
    project.env(STOREPROOF_POSTGRES=f"postgresql://app:{PASSWORD}@127.0.0.1:1/closed")
    project.write("test_it.py", TESTS)
    return project


@pytest.mark.parametrize(
    "options",
    [["-n2"], ["--log-cli-level=INFO", "--setup-show", "--debug=debug.log"]],
    ids=" ".join,
)
def test_reports_logs_and_xml_are_scrubbed(leaky, options):
    files = "--log-file=file.log", "--junitxml=junit.xml"

    run = leaky.pytest("-v", "-rA", "-o", "junit_logging=all", *files, *options)

    assert run.outcomes(clause="test_logs") == {"passed"}
    written = {f.name: f.read_text() for f in leaky.path.iterdir() if f.suffix in (".log", ".xml")}
    written |= {f.name: f.read_text() for f in leaky.path.glob(".pytest_cache/v/cache/*")}
    written["matrix.html"] = (leaky.path / "storeproof-report/matrix.html").read_text("utf-8")
    assert "-n2" in options or "app:***@" in written["nodeids"]  # xdist keeps no such list.
    assert PASSWORD[:6] not in "".join([run.output, str(run.record), *written.values()])
    assert all(
        "app:***@" in text for text in (run.output, written["file.log"], written["junit.xml"])
    )
    assert ElementTree.parse(leaky.path / "junit.xml").find("*/testcase") is not None


def test_stepwise_keeps_no_password_of_an_id(project, postgres):
    project.env(STOREPROOF_POSTGRES=postgres)
    failing = f"@pytest.mark.parametrize('url', [{postgres!r}])\ndef test_it(provider_db, url): 1/0"
    project.write("test_it.py", "import pytest", failing)

    project.pytest("--stepwise")

    assert ":***@" in (project.path / ".pytest_cache/v/cache/stepwise").read_text()


@pytest.mark.parametrize(
    "ending",
    ["pytest.exit(URL)", "raise KeyboardInterrupt(URL)", "log.error(URL); os._exit(3)"],
)
def test_so_is_a_run_that_ends_early(leaky, ending):
    leaky.configure()
    leaky.write("test_it.py", TESTS, f"def test_ends(provider_db): {ending}")

    run = leaky.pytest("-k", "ends", "--full-trace", "--log-file=file.log")

    assert run.verdict == "unfinished"
    assert PASSWORD[:6] not in run.output + (leaky.path / "file.log").read_text()


@pytest.mark.parametrize("workers", ["-n0", "-n1"])
def test_so_is_the_password_of_a_server_that_the_run_started(project, postgres, workers):
    project.env(STOREPROOF_POSTGRES="local")
    test = "def test_it(provider_db): logging.warning(provider_db.url)"
    project.write("test_it.py", "import logging", test)

    run = project.pytest("-k", "postgres", "--log-cli-level=INFO", "-rP", workers)

    assert "://postgres:***@" in run.output
    assert "://postgres:Sp9_" not in run.output
