"""matrix.html, in Chromium."""

import json
import shutil

import msgspec
import pytest
from selenium import webdriver
from selenium.webdriver import ActionChains, Keys

from storeproof.coverage_gate.record import Change, Key, Record
from storeproof.coverage_gate.rules import judge
from storeproof.findings.file import findings_file
from storeproof.mutation.model import Mutant, Mutants
from storeproof.problems import problem
from storeproof.report.files import publish_findings, write_report
from tests.coverage_gate.records import EXISTING, case, record
from tests.report import shop
from tests.report.shop import MARKUP
from tests.support.servers import missing


class Page:
    def __init__(self, browser, folder):
        self.browser, self.folder = browser, folder
        self.script = browser.execute_script

    def open(self, judged=None, address=""):
        if judged:
            write_report(self.folder, judged)
        self.browser.get("about:blank")
        self.browser.get((self.folder / "matrix.html").as_uri() + address)

    def texts(self, selector):
        found = "[...document.querySelectorAll(arguments[0])].filter(e => e.checkVisibility())"
        return self.script(f"return {found}.map(e => e.innerText.trim())", selector)

    def click(self, selector):
        self.browser.find_element("css selector", selector).click()

    def press(self, *keys, on=None):
        if on:
            self.script("document.querySelector(arguments[0]).focus()", on)
        ActionChains(self.browser).send_keys(*keys).perform()

    def paste(self, text):
        typed = "search.value = arguments[0]; search.dispatchEvent(new Event('input'))"
        self.script(f"const search = document.getElementById('search'); {typed}", text)
        return self.texts("#matches th a")

    def resize(self, width):
        size = {"width": width, "height": 700, "deviceScaleFactor": 1, "mobile": width < 500}
        self.browser.execute_cdp_cmd("Emulation.setDeviceMetricsOverride", size)


@pytest.fixture
def page(tmp_path):
    if not (driver := shutil.which("chromedriver")):
        missing("Debian's chromium and chromium-driver are not installed")
    options = webdriver.ChromeOptions()
    for argument in "--headless", "--no-sandbox", "--disable-dev-shm-usage":
        options.add_argument(argument)
    with webdriver.Chrome(options, webdriver.ChromeService(driver)) as browser:
        yield Page(browser, tmp_path)


def test_a_reviewer_can_use_it(page):
    """One test, since each xdist worker that got a part would start a browser."""
    page.resize(1200)
    findings_stand_alone_and_name_their_test_and_line(page)
    page.open(shop.failed_run())
    failures_are_shown_by_cause(page)
    search_takes_what_is_pasted(page)
    each_view_survives_reload_and_back(page)
    a_cell_opens_at_its_top_and_names_each_case(page)
    a_timeline_can_be_read_and_replayed_by_keyboard(page)
    it_fits_a_phone(page)
    assert page.script("return performance.getEntriesByType('resource')") == []
    for name in "races.json", "mutants.json":
        (page.folder / name).unlink()
    partial_unfinished_and_baseline_reports_say_what_they_are(page)
    a_large_report_shows_its_worst_rows_and_finds_the_rest(page)
    assert page.browser.get_log("browser") == []


def findings_stand_alone_and_name_their_test_and_line(page):
    mutants = [
        Mutant("5e6f", "store.py", 4, "rename", "skip_write", MARKUP, status, "save()", test="t.py")
        for status in ("unnoticed", "killed")
    ]
    (page.folder / "mutants.json").write_bytes(msgspec.json.encode(Mutants(mutants=mutants)))
    (page.folder / "races.json").write_text(json.dumps(findings_file([shop.RACE], True)))
    publish_findings(page.folder, "races", None)
    page.open()

    assert "findings only" in page.texts("h1")[0]
    assert page.texts(".finding h3") == ["shop.py:26 in take 1a2b3c4d", "store.py:4 in rename 5e6f"]
    assert page.texts(".finding pre") == ["save(n - 1)", "save()"]
    assert page.texts(".finding a") == [shop.RACE.test, "t.py"]
    assert page.texts(".finding b code") == ["n", "a"]


def failures_are_shown_by_cause(page):
    assert page.texts("#about") == ["shop · 2026-03-01 14:05 UTC"]
    assert page.texts(".cause h3")[:2] == [
        "40 tests failed on sqlite and postgres at shop.py:10 in add",
        "2 tests failed on postgres at views.py:7",
    ]
    assert page.texts(".cause:first-of-type .reason > p:first-child") == [
        "sqlite: no such column: a",
        "postgres: test_adds[0] is too long",
    ]
    assert "clause-failed" not in page.texts("body")[0]
    page.press(Keys.ENTER, on="header .word")
    assert page.texts(".meaning") == [
        "(A run that shows what did not run, and does not fail for it.)"
    ]


def search_takes_what_is_pasted(page):
    assert page.paste("test_takes") == ["test_takes"]
    assert page.texts("#matches .cell") == ["passed", "passed"] and page.texts(".cause") == []
    for pasted, tests in {
        "FAILED tests/test_stock.py::test_adds[31] - DataErr...": ["test_adds[31]"],
        "C:\\work\\shop\\tests\\test_reports.py": ["test_page[a]", "test_page[b]"],
        "test_reports.py test_page[b] on postgres,": ["test_page[b]"],
        "tests/test_leases.py::test_frees[d]": ["test_frees"],
        "views.py:7": ["test_page[a]", "test_page[b]"],
        "no/such/file.txt": [],
        "1a2b3c4d": [],
    }.items():
        assert page.paste(pasted) == tests, pasted
    assert page.texts(".finding h3") == ["shop.py:26 in take 1a2b3c4d"]
    assert [len(page.paste(text)) for text in ("failed", "failed sqlite", "postgres")] == [
        44,
        41,
        44,
    ]


def each_view_survives_reload_and_back(page):
    def view():
        box = page.script("return [search.value, notable.checked]")
        return box, page.texts("#matches th a"), page.texts("dialog h3")

    page.open()
    views = [view()]
    page.press("test_t", on="#search")
    views.append(view())
    page.press(Keys.TAB, Keys.SPACE)
    views.append(view())
    page.click("#matches th a")
    assert view() == (["test_t", True], ["test_two_buyers"], ["test_two_buyers"])
    views.append(view())

    page.browser.refresh()
    while views:
        assert view() == views.pop()
        page.browser.back()


def a_cell_opens_at_its_top_and_names_each_case(page):
    page.open()
    page.click("#grid a[href*='test_stock.py&on=postgres']")
    assert page.texts("dialog .outcome")[::41] == ["FAILED", "passed"]
    page.script("document.querySelector('dialog').scrollTop = 900")
    page.press(Keys.ESCAPE)
    page.click("#grid a[href*='test_stock.py&on=sqlite']")
    assert page.script("return document.querySelector('dialog').scrollTop") == 0
    assert "Sent by: shop.py:10 in add" in page.texts("dialog article")[0]
    outside = ActionChains(page.browser)
    outside.w3c_actions.pointer_action.move_to_location(3, 3).click()
    outside.perform()
    assert page.texts("dialog") == [] and page.script("return location.hash") == ""

    page.click("#grid a[href*='TestSql&on=sqlite']")
    assert [text.split() for text in page.texts("dialog .case")[:2]] == [
        ["tests/test_leases.py::test_frees[c]", "(FAILED)", "KeyError:", "c"],
        ["tests/test_leases.py::test_frees[d]", "(FAILED)", "ValueError:", "x"],
    ]
    assert page.texts("dialog .word") == ["needs interleave"]
    page.click("#close")
    page.click("#differences a[href*='test_two_buyers']")
    assert page.texts("dialog .outcome") == ["passed", "FAILED"]


def a_timeline_can_be_read_and_replayed_by_keyboard(page):
    assert page.texts(".sentence")[0].startswith("B's UPDATE on stock at shop.py:26 ran between")
    assert page.texts(".step")[0] == "30 queries of the catalog"
    read, write, _ = page.texts(".named")
    assert "result: (2,)" in read and "parameters: (1,)" in write
    assert "preemption" in page.texts("dialog .word")
    assert page.texts(".step")[-1] == " ".join(MARKUP.split())
    assert page.script("return document.images.length") == 0

    page.press(Keys.ENTER, on="dialog .copy")
    page.browser.set_permissions("clipboard-read", "granted")
    assert page.script("return navigator.clipboard.readText()") == shop.REPLAY


def it_fits_a_phone(page):
    page.resize(360)
    beyond = """
        const shown = [...document.querySelectorAll("body *")].filter(e => e.checkVisibility());
        return shown.filter(e => e.getBoundingClientRect().right > 360).map(e => e.outerHTML)
    """
    assert page.script(beyond) == []
    page.open(address="#open=table-gaps,table-providers,words")
    assert len(page.texts("details[open]")) == 3 and page.script(beyond) == []
    assert page.script("return document.documentElement.scrollWidth") == 360
    page.resize(1200)


def partial_unfinished_and_baseline_reports_say_what_they_are(page):
    partial = shop.selection()
    partial.changes = [Change("gained", "test_new"), Change("lost", "test_old", since="main")]
    page.open(partial, "#at=changes")
    assert page.texts(".verdict") == ["PARTIAL"]
    assert page.texts("#grid .cell") == ["! 1 passed, 1 not run", "✓ 1 passed"]
    assert page.texts(".problem b") == ["not-run", "not-run"]
    assert page.texts("#changes td")[:2] == ["lost since main, and accepted", "test_old"]
    assert page.script("return document.activeElement.id") == "changes"

    crash = problem("unfinished", "pytest never reached its end.", f"It ended:\n| {MARKUP}")
    page.open(Record(verdict="unfinished", problems=[crash]), "#row=gone&q=")
    assert page.texts("#tests") == ["This report has no such test."]
    page.click("#close")
    assert page.texts(".verdict") == ["UNFINISHED"]
    assert page.texts(".quoted") == MARKUP.splitlines()[:1]


def a_large_report_shows_its_worst_rows_and_finds_the_rest(page):
    keys = [Key(f"test_{n}", f"test_{n}.py", f"test_{n}.py") for n in range(100, 350)]
    results = [case("test_it", key=key) for key in keys]
    reasons = [f"{letter}Error" for letter in "ABCDEFG"]
    results += [case(f"test_{why}", outcome="failed", key=keys[-1], reason=why) for why in reasons]
    page.open(judge(record(*results, enrolment=EXISTING)))

    assert page.texts("#grid tbody th")[0] == "test_349.py"
    assert (page.texts("#shown"), len(page.texts(".cause"))) == (["200 of 250 rows"], 5)
    page.click("#more")
    page.click("#more-causes")
    page.browser.refresh()
    assert (len(page.texts("#grid tbody tr")), len(page.texts(".cause"))) == (250, 7)
    assert page.paste("test_348.py") == ["test_it"]


def test_an_older_page_does_not_outlive_its_record(tmp_path):
    write_report(tmp_path, shop.selection())

    write_report(tmp_path, Record(verdict="unfinished"))

    assert not (tmp_path / "matrix.html").exists()
