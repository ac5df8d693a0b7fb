from pathlib import Path

import pytest

SCENARIOS = Path(__file__).with_name("scenarios")


@pytest.fixture
def scenarios(project):
    """Copies a module of scenarios into the project, as its tests."""

    def copy(name, as_name=None):
        source = (SCENARIOS / f"{name}.py").read_text(encoding="utf-8")
        project.write(as_name or f"test_{name}.py", source)

    copy("accounts", "accounts.py")
    return copy
