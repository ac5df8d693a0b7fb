import pkgutil
import re
from collections import Counter
from graphlib import TopologicalSorter
from pathlib import Path

import grimp

import storeproof
from storeproof.observe.callers import ENGINE

SOURCE = Path(storeproof.__file__).parent


def test_no_modules_import_each_other_in_a_circle():
    """Also not inside a function or for type checking, where a circle could hide."""
    graph = grimp.build_graph("storeproof", cache_dir=None)
    # The top of the package only names modules, to load them on first use.
    modules = graph.modules - {"storeproof"}
    imports = {module: graph.find_modules_directly_imported_by(module) for module in modules}

    assert set(TopologicalSorter(imports).static_order()) >= modules


def test_the_engine_knows_its_own_parts_and_no_contract():
    parts = {module.name for module in pkgutil.iter_modules(storeproof.__path__)}
    naming = [
        file.relative_to(SOURCE).as_posix()
        for file in SOURCE.rglob("*.py")
        if file.relative_to(SOURCE).parts[0] != "suites"
        if re.search(r"storeproof\W{1,2}suites", file.read_text(encoding="utf-8"))
    ]

    assert parts - ENGINE == {"suites"}
    assert naming == ["commands/demo.py"]


def test_no_folder_of_the_source_is_crowded():
    sizes = Counter(file.parent for file in SOURCE.rglob("*.py") if file.name != "__init__.py")

    assert [folder for folder, size in sizes.items() if size > 16] == []


def test_windows_can_hold_every_file():
    """It takes a name such as nul.py for a device, so the module would be missing."""
    names = {path.name for folder in (SOURCE, Path(__file__).parent) for path in folder.rglob("*")}
    refused = r'(?i)^(nul|con|aux|prn|com\d|lpt\d)(\.|$)|[<>:"|?*]'

    assert [name for name in names if re.search(refused, name) and name[-4:] != ".pyc"] == []
