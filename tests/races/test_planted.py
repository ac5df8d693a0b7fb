"""`storeproof races` finds each planted fault, and nothing in its corrected form."""

import json
import shutil
from pathlib import Path

import pytest

from tests.support.servers import live

PLANTED = Path(__file__).with_name("planted")
PLUGINS = {
    "django": "pytest_django.plugin",
    "fastapi": "pytest_asyncio.plugin",
    "flask": "pytester",
}
FAULTS = {
    ("accepted-twice", "test_join"),
    ("new-error", "test_card"),
    ("unfinished-retry", "test_pay"),
    ("lost-update", "test_earn"),
    ("duplicate-rows", "test_tag"),
}


def search(project, application, provider, *arguments):
    shutil.copytree(PLANTED / application, project.path, dirs_exist_ok=True)
    project.env(PYTEST_ADDOPTS=f"-p {PLUGINS[application]}")
    run = project.storeproof("races", *arguments)
    found = json.loads((project.path / "storeproof-report/races.json").read_text())
    assert found["finished"] and all(one["provider"] == provider for one in found["findings"])
    return run, found["findings"]


@pytest.mark.parametrize(
    ("application", "provider"),
    [("django", "postgres"), ("flask", "sqlite"), ("fastapi", "mariadb")],
)
def test_each_fault_is_found_and_no_corrected_form(application, provider, request):
    variable = f"STOREPROOF_{provider.upper()}"
    address = None if provider == "sqlite" else live(variable)
    project = request.getfixturevalue("project")
    project.env(**{variable: address})

    run, found = search(project, application, provider, "--fail-on-new")

    assert {(one["kind"], one["test"].rpartition("::")[2]) for one in found} == FAULTS, run.output
    assert run.exit == 1 and "NOT SEARCHED" not in run.output
    assert "In turn: 201, 409 and one new row" in run.output
    assert run.output.count("A Python lock was held") == (application == "django")
    project.env(FIXED="1")

    run, found = search(project, application, provider, "--fail-on-new")

    assert (run.exit, [one for one in found if not one["advice"]]) == (0, []), run.output
    assert "Finding nothing proves nothing" in run.output and "NOT SEARCHED" not in run.output
