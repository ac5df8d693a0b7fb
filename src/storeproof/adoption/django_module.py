"""Finds the settings with which a Django project runs its tests."""

import os
import re
from pathlib import Path

from storeproof.adoption.sources import Sources, read

_NAMED = re.compile(
    r"""(?:DJANGO_SETTINGS_MODULE["']?\]?\s*[,=:]|--ds[= ]|--settings[= ])\s*["']?(\w[\w.]*)"""
)
_CONFIGURES = "settings.configure("
_PYTEST_FILES = ("pytest.ini", "pytest.toml", "pyproject.toml", "setup.cfg")
_SCRIPT = re.compile(r"(run_?tests?|test_?runner|quicktest|load_tests|runtests_\w+)\.py")


def find_settings(sources: Sources) -> tuple[str, ...]:
    """Gives the candidates for `django`, the likeliest first, and none for another project.

    A blank stands for a conftest that configures Django by itself. What pytest is given comes
    before what a script or manage.py uses.
    """
    files = sorted(sources.everything, key=lambda file: (file not in sources.code, len(file.parts)))
    texts = {file: sources.everything[file] for file in files}
    found = [name for file in _PYTEST_FILES for name in _NAMED.findall(read(Path(file)))]
    found += _NAMED.findall(read(Path("tox.ini")).partition("[pytest]")[2].partition("\n[")[0])
    conftests = [text for file, text in sources.code.items() if file.name == "conftest.py"]
    found += [""] * any(_CONFIGURES in text for text in conftests)
    found += [name for text in conftests for name in _NAMED.findall(text)]
    if "django" in sources.imported and (given := os.environ.get("DJANGO_SETTINGS_MODULE")):
        found.append(given)
    for file, text in sources.code.items():
        if _SCRIPT.fullmatch(file.name) and len(file.parts) <= 2:
            named = [] if _CONFIGURES in text else _NAMED.findall(text)
            found += [*named, file.as_posix()] if named or _CONFIGURES in text else []
    found += _NAMED.findall(read(Path("tox.ini")))
    # These may be for a deployment, unless their name says otherwise.
    found += [name for name in _NAMED.findall(sources.set_up) if "test" in name]
    managers = [file for file in files if file.name == "manage.py" and len(file.parts) <= 3]
    modules = [file for file in files if re.search("(?m)^INSTALLED_APPS", texts[file])]
    modules.sort(key=lambda file: "test" not in str(file))
    for is_own in (True, False) if "django" in sources.imported else (True,):
        for file in (one for one in managers if (one in sources.code) == is_own):
            found += sorted(_NAMED.findall(texts[file]), key=lambda name: "test" not in name)
        found += [_module(file) for file in modules if (file in sources.code) == is_own]
    return tuple(dict.fromkeys(found))


def _module(file: Path) -> str:
    parts = file.with_suffix("").parts
    return ".".join(parts[parts[0] == "src" :]).removesuffix(".__init__")
