import logging
from contextlib import ExitStack

import pytest

from tests.providers.reset.modes import pool_in

pytest.register_assert_rewrite("tests.providers.reset.shop")

from tests.providers.reset.shop import Bench, Shop  # noqa: E402


@pytest.fixture(scope="session")
def _benches():
    with ExitStack() as stack:
        made = {}

        def bench(mode):
            if mode not in made:
                made[mode] = Bench(stack.enter_context(pool_in(mode)), Shop())
            return made[mode]

        yield bench


@pytest.fixture
def bench(_benches, mode, caplog):
    """The shop in the given `mode`, shared between tests as a worker's database is."""
    caplog.set_level(logging.DEBUG, "storeproof.reset")
    bench = _benches(mode)
    yield bench
    bench.pool.reset(bench.schema)
    bench.workspace.close_idle()


@pytest.fixture
def pool(mode, caplog):
    caplog.set_level(logging.DEBUG, "storeproof.reset")
    with pool_in(mode) as pool:
        yield pool
