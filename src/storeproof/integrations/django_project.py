"""Django: reads the `django` key, and finds the project's settings and its test command."""

import os
import shlex
import sys
from pathlib import Path

from storeproof.problems import StoreproofError

VARIABLE = "DJANGO_SETTINGS_MODULE"


class DjangoProject:
    """What `django` names: a settings module, or a script with its arguments."""

    def __init__(self, key: str, root: Path) -> None:
        self._root = root
        self.script = _script_in(key, root)
        self.named_module = "" if self.script else key
        self.module = os.environ.get(VARIABLE) or self.named_module
        """The variable comes first, as it does for manage.py and pytest-django."""
        self._is_hidden = False
        homes = manage_py_folders(root, self.module) if self.module else []
        self._home = next(iter(homes + manage_py_folders(root, self.named_module)), root)

    @property
    def command(self) -> tuple[list[str], Path]:
        """The command line that runs the project's tests, and the folder to run it in."""
        if not self.script:
            return [str(self._home / "manage.py"), "test"], self._home
        file = Path(self.script[0])
        if file.name == "manage.py":
            return [str(file), *(self.script[1:] or ["test"])], file.parent
        return self.script, self._root

    def set_environment(self) -> None:
        """Names the settings module to Django, and makes it importable as manage.py would."""
        if self._is_hidden or self.module:
            os.environ[VARIABLE] = "" if self._is_hidden else self.module
        folders = dict.fromkeys(map(str, [self._home, self._root]))
        sys.path[:0] = [folder for folder in folders if folder not in sys.path]

    def hide_settings(self, is_hidden: bool) -> None:
        """Keeps pytest-django from loading the settings, since the command may prepare for them."""
        if self._is_hidden:
            os.environ.pop(VARIABLE, None)
        self._is_hidden = is_hidden
        self.set_environment()


def _script_in(key: str, root: Path) -> list[str]:
    """Splits a key such as "runtests.py --fast". It gives nothing for a module's name."""
    try:
        name, *arguments = shlex.split(key.replace("\\", "\\\\"))
    except ValueError as error:
        cause = f"`django` in [tool.storeproof.app] cannot be read: {error}."
        raise StoreproofError("bad-config", cause, "Close each quotation mark.") from None
    if not name.endswith(".py") and "/" not in name:
        return []
    if not (root / name).is_file():
        raise StoreproofError(
            "bad-config",
            f"`django` in [tool.storeproof.app] names the script {name}, which is not in {root}.",
            'Give its path from there, or name a settings module, as in "mysite.settings".',
        )
    return [str(root / name), *arguments]


def manage_py_folders(root: Path, settings: str) -> list[Path]:
    """Finds the folders of manage.py that hold this settings module.

    manage.py has its own folder on the import path.
    """
    module = settings.replace(".", "/")
    found = [file.parent for up in ("", "*/", "*/*/") for file in root.glob(f"{up}manage.py")]
    found = found if module else []
    return [one for one in found if (one / f"{module}.py").is_file() or (one / module).is_dir()]
