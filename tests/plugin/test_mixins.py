"""What each mixin of a suite declares counts, in whatever order they are listed."""

import pytest

SUITE = """
    from storeproof import Suite, clause

    class Tx:
        capabilities = {{"tx": "has transactions"}}
        hooks = {{"tx": "transaction"}}
        variants = {{"api": {{"sync": (), "async": ()}}}}
        @classmethod
        def check_claims(cls, supports): ...
        def test_api(self, store, api): assert api

    class Raw:
        capabilities = {{"raw": "can be dumped", "odd": "makes no sense"}}
        hooks = {{"raw": "dump"}}
        variants = {{"size": {{"small": (), "large": ()}}}}
        @classmethod
        def check_claims(cls, supports):
            if "odd" in supports:
                raise ValueError("Drop odd.")
        def dump(self): raise NotImplementedError
        def test_size(self, store, size): assert size

    class Both({bases}, Suite[list]): ...

    class TestIt(Both):
        providers = ["memory"]
        supports = ["raw", "odd"]
        def create(self, db): return []
"""


@pytest.mark.parametrize("bases", ["Tx, Raw", "Raw, Tx"])
def test_hooks_variants_and_checks_of_every_mixin_count(project, bases):
    project.write("test_it.py", SUITE.format(bases=bases))

    run = project.pytest()

    assert run.codes == {"missing-hook", "bad-declaration"}
    assert [(r["outcome"], r["cases"]) for r in run.clauses()] == [("passed", 2)] * 2
