"""matrix.html, in Chromium."""

import shutil

import msgspec
import pytest
from selenium import webdriver
from selenium.webdriver import ActionChains, Keys

from storeproof.coverage_gate.record import (
    Clause,
    Enrolment,
    ProviderState,
    Record,
    Result,
    Timeline,
    TimelineEvent,
)
from storeproof.coverage_gate.rules import judge
from storeproof.mutation.model import Mutant, Mutants
from storeproof.report.files import write_report
from tests.support.servers import missing

MARKUP = "</script><img src=x onerror=alert(1)><!-- {{ 7 * 7 }}"
BOTH = ["sqlite", "postgres"]


def record():
    steps = [TimelineEvent(0, "SELECT n", is_conflict=True), TimelineEvent(1, MARKUP)]
    clauses = {"test_adds": Clause("f", promise="Nothing is lost.", source="test_stock.py:12")}
    files = ["test_stock.py", MARKUP]
    results = [
        Result("g" + file, file, "test_adds", provider, "passed", "", file, seconds=0.25)
        for file in files
        for provider in BOTH
    ]
    results[1].outcome, results[1].reason = "failed", MARKUP
    results[1].timeline = Timeline("Order 3", ["A", "B"], steps, "pytest --storeproof-replay=AB")
    return Record(
        verdict="unfinished",
        providers=[ProviderState(name, "ready", MARKUP) for name in BOTH],
        enrolments=[Enrolment("g" + f, f, f, BOTH, clauses, plain=True) for f in files],
        results=results,
    )


@pytest.fixture(scope="module")
def browser():
    if not (driver := shutil.which("chromedriver")):
        missing("Debian's chromium and chromium-driver are not installed")
    options = webdriver.ChromeOptions()
    for argument in "--headless", "--no-sandbox", "--disable-dev-shm-usage":
        options.add_argument(argument)
    with webdriver.Chrome(options, webdriver.ChromeService(driver)) as browser:
        yield browser


def test_a_reviewer_can_use_it(browser, tmp_path):
    """One test, since each xdist worker that got a part would start a browser."""
    mutants = [
        Mutant("1a", "store.py", 4, "rename", "", MARKUP, s) for s in ("unnoticed", "killed")
    ]
    (tmp_path / "mutants.json").write_bytes(msgspec.json.encode(Mutants(mutants=mutants)))
    write_report(tmp_path, judge(record()))
    browser.get((tmp_path / "matrix.html").as_uri())

    def texts(selector):
        found = browser.find_elements("css selector", selector)
        return [element.text for element in found if element.is_displayed()]

    assert texts("#grid button") == ["✓ 1 passed", "✗ 1 FAILED", "✓ 1 passed", "✓ 1 passed"]

    assert texts("li") == [f"store.py:4 in rename: {MARKUP}. (unnoticed, 1a)"]

    search = browser.find_element("id", "search")
    search.send_keys("no such test")
    assert texts("#grid button") == []
    search.send_keys(Keys.BACKSPACE * 12, Keys.TAB, Keys.SPACE)
    assert texts("#grid button") == ["✓ 1 passed", "✗ 1 FAILED"]

    ActionChains(browser).send_keys(Keys.TAB, Keys.TAB, Keys.ENTER).perform()
    [test] = texts("dialog article")
    for said in "FAILED", "Nothing is lost.", "test_stock.py:12", "0.25 s", "passed on sqlite":
        assert said in test
    assert texts(".lanes td") == ["[conflict] SELECT n", "", "", MARKUP]
    assert browser.find_elements("css selector", "img") == []
    ActionChains(browser).send_keys(Keys.ESCAPE).perform()
    assert texts("dialog") == []

    phone = {"width": 360, "height": 700, "deviceScaleFactor": 1, "mobile": True}
    browser.execute_cdp_cmd("Emulation.setDeviceMetricsOverride", phone)
    assert browser.execute_script("return document.documentElement.scrollWidth") == 360
    assert browser.execute_script("return performance.getEntriesByType('resource')") == []
    assert browser.get_log("browser") == []


def test_an_older_page_does_not_outlive_its_record(tmp_path):
    write_report(tmp_path, judge(record()))

    write_report(tmp_path, Record(verdict="unfinished"))

    assert not (tmp_path / "matrix.html").exists()
