"""The tests that a laptop leaves to CI: long tables of variations, each in a process of its own.

Every part of the product keeps some tests on a laptop. `ci/test --exhaustive` runs them all.
"""

import re

_EXHAUSTIVE = re.compile(
    "|".join(
        [
            # The larger contracts, each planted fault, and the suites on other people's stores.
            r"suites/(?!leases/)\w+/test_(faults|suite|enrolling|raw_drivers|psycopg2)",
            r"suites/(user_tasks|jobs|continuations|checkpoints|audit|outbox)/test_enrolments",
            r"examples/test_langgraph",
            r"test_docs.py::test_every_python_block",
            # Each false green, and each way to leave a test out.
            r"plugin/test_false_greens.py::test_the_run_is_red",
            r"plugin/test_(left_out|other_plugins|monorepo|frozen_clock)",
            r"plugin/test_false_alarms.py::.*-n",
            # Each driver, each isolation level, and the less common scenarios.
            r"observe/test_conformance.py::(?!.*\[(sqlite3|psycopg)\])",
            r"hazards/test_(isolation|reduction.py::test_on_a_database)",
            r"hazards/test_scenarios.py::.*\[(?!orders|crashes)",
            r"mutation/test_drivers",
            r"races/test_planted.py::.*\[(?!django)",
            r"commands/test_kept_schemas.py::test_no_edit",
            r"observe/test_(children|ownership)",
            # Each released format, and each way for a run or a test to leave something behind.
            r"commands/test_(released_files|demo|baseline|verdicts)",
            r"providers/(test_clean|test_operators_data|reset/test_(leftovers|copies))",
        ]
    )
)


def is_exhaustive(item):
    return _EXHAUSTIVE.match(item.nodeid.removeprefix("tests/")) is not None
