import sys

import pytest

from storeproof.declarations.scan import scan

STORES = """
    import abc
    from typing import Protocol

    class Cache(Protocol):
        def get(self, key): ...

    class Wider(Cache, Protocol):
        def put(self, key): ...

    class Abstract(Cache, abc.ABC):
        @abc.abstractmethod
        def connect(self): ...

    class Matches:
        async def get(self, key, default=None): ...

        class Nested:
            def get(self, *arguments): ...

    class TakesNoKey:
        def get(self): ...
"""


@pytest.fixture
def search(project):
    project.write("shop/__init__.py", "from shop.stores import Matches")
    project.write("shop/__main__.py", "raise SystemExit")
    project.write("shop/stores.py", STORES)
    project.write("shop/optional.py", "import sys\nsys.exit('no driver')")
    sys.path.insert(0, str(project.path))

    def run(*exempt):
        found, problems = scan(
            ["shop"], dict.fromkeys(exempt, "why"), lambda: {sys.modules["shop.stores"].Cache: "S"}
        )
        return [one.name for one in found], [problem.code for problem in problems]

    return run


def test_it_finds_the_concrete_classes_that_fit(search):
    assert search() == (
        ["shop.stores.Matches", "shop.stores.Matches.Nested"],
        ["scan-import-failed"],
    )


def test_a_class_or_a_module_may_be_exempt(search):
    assert search("shop.optional", "shop.stores.Matches.Nested") == (["shop.stores.Matches"], [])
    assert search("shop.optional", "shop.stores") == ([], [])


@pytest.mark.parametrize("name", ["shop.stores.Gone", "shop.stores.TakesNoKey", "shop.store"])
def test_an_exemption_that_excuses_nothing_is_stale(search, name):
    assert search("shop.optional", name)[1] == ["stale-exemption"]
