"""How long matrix.html takes to open in Chromium, with 1,000 and with 100,000 results."""

import shutil
import tempfile
import time
from pathlib import Path

from selenium import webdriver

from storeproof.coverage_gate.record import Clause, Enrolment, ProviderState, Record, Result
from storeproof.report.files import write_report

PROVIDERS = ["sqlite", "postgres", "mysql", "mariadb"]


def record_of(files):
    """Each file has 50 tests on each provider."""
    clauses = {f"test_number_{n}": Clause("f", source=f"test_it.py:{n}") for n in range(50)}
    names = [f"test_{number}" for number in range(files)]
    return Record(
        verdict="pass",
        providers=[ProviderState(name, "ready", name) for name in PROVIDERS],
        enrolments=[Enrolment(name, name, name, PROVIDERS, clauses, plain=True) for name in names],
        results=[
            Result(name, name, test, provider, "passed", "", name, seconds=0.012)
            for name in names
            for test in clauses
            for provider in PROVIDERS
        ],
    )


options = webdriver.ChromeOptions()
options.add_argument("--headless")
options.add_argument("--no-sandbox")
service = webdriver.ChromeService(shutil.which("chromedriver"))
with tempfile.TemporaryDirectory() as folder, webdriver.Chrome(options, service) as browser:
    seconds = {}
    for files in 5, 500:
        write_report(Path(folder), record_of(files))
        turns = []
        for _ in range(3):
            browser.get("about:blank")
            began = time.perf_counter()
            browser.get(Path(folder, "matrix.html").as_uri())
            browser.execute_async_script("requestAnimationFrame(() => setTimeout(arguments[0]))")
            turns.append(time.perf_counter() - began)
        seconds[files] = max(turns)
        print(f"{files * 200} results: {seconds[files]:.2f} s, the slowest of three")
    print(f"Ratio: {seconds[500] / seconds[5]:.1f}")
