"""Says what a trial saw, and the cure where the tests did not reach the lent database."""

from collections import Counter
from collections.abc import Iterator, Sized
from importlib.util import find_spec

from storeproof.adoption.events import Blocked, ChoseEngine, Tried
from storeproof.adoption.seen import Seen
from storeproof.config import Config
from storeproof.problems import abbreviate, one_line

_REDIRECT = "Set redirect = true in [tool.storeproof.app], which gives such an engine the provider."
_STAYS_ON_SQLITE = (
    "Such a test is `unproven` on a server. Have it take its address from a variable, and name "
    "that in `env`; or accept it, if it is meant for SQLite."
)


def describe(runs: list[Seen], config: Config) -> list[str]:
    """Gives a line for each provider, and below it those on what went wrong."""
    lines: list[str] = []
    earlier: list[str] = []
    for seen in runs:
        details = list(_details(seen, config))
        if not any(one.reached for one in runs):
            details += _cure(seen, config)
        is_repeated = len(details) > 1 and details == earlier
        lines.append(f"{seen.provider}: {_headline(seen)}")
        lines += ["  The same as above."] if is_repeated else [f"  {line}" for line in details]
        earlier = details
    return lines


def _headline(seen: Seen) -> str:
    total = seen.collected.tests if seen.collected else 0
    if seen.error:
        return f"pytest ended before the first test, with: {seen.error}."
    if not seen.tests and seen.is_cut_short:
        return "no test ended in the time, so nothing was seen."
    if not seen.tests:
        return "pytest ended during the first test." if total else "pytest collected no test."
    counts = f"{len(seen.reached)} of {len(seen.tests)} sampled tests"
    drivers = sorted({driver for test in seen.reached for driver in test.drivers})
    through = f", through {abbreviate(drivers)}" if drivers else ""
    database = "SQLite" if seen.provider == "sqlite" else "the lent database"
    rest = f" The suite has {total}." if total > len(seen.tests) else ""
    return f"{counts} reached {database}{through}.{rest}"


def _details(seen: Seen, config: Config) -> Iterator[str]:
    app = config.app.on(seen.provider)
    unused = [name for name in seen.unused_variables if name not in app.env]
    if errors := seen.collection_errors:
        yield f"{_count(errors, 'file')} could not be collected, as in {one_line(errors[0])}."
        yield "Install what is missing, or leave it out with --ignore in `args`."
    if refused := [test.refusal for test in seen.tests if test.refusal]:
        yield f"The guard stopped {_count(refused, 'test')}: {refused[0].cause}"
        yield from [] if unused else refused[0].cure.splitlines()[:1]
    if failed := [test for test in seen.failed if not test.refusal]:
        yield f"{_count(failed, 'test')} failed, as {_commonest(failed)}."
    if elsewhere := [test for test in seen.tests if test.elsewhere]:
        first = elsewhere[0]
        yield f"{_count(elsewhere, 'test')} used another database, as {first.elsewhere}."
        can_redirect = not app.redirect and any(test.has_own_engine for test in elsewhere)
        yield from [_REDIRECT] if can_redirect else [] if unused else [_STAYS_ON_SQLITE]
    if unused:
        yield f'The tests read {unused[0]}, which `env` does not set. Try {unused[0]} = "{{url}}".'
    if steps := [one.step for one in seen.all(Blocked)]:
        yield f"The trial kept the tests from {abbreviate(steps, 2)}. `storeproof run` does not."
    engines = [one.engine for one in seen.all(ChoseEngine)]
    if seen.provider != "sqlite" and any("sqlite" in engine for engine in engines):
        yield (
            "Django's settings chose SQLite, and only their ENGINE and address were replaced. If "
            "a variable chooses the backend, set it in `env` of "
            f"[tool.storeproof.app.provider.{seen.provider}]."
        )


def _cure(seen: Seen, config: Config) -> Iterator[str]:
    """Says what to do where no test reached any provider, unless the details have."""
    app, failed = config.app.on(seen.provider), seen.failed
    if any(test.refusal or test.elsewhere for test in seen.tests):
        return
    if app.django and not find_spec("pytest_django"):
        yield "Run `pip install pytest-django`, and then `storeproof init` again."
    elif seen.error or failed or not (seen.tests or seen.is_cut_short):
        yield "Make `pytest` run by itself first, and then run `storeproof init` again."
    elif seen.is_cut_short:
        yield "Name quick tests that use the database, as in `storeproof init tests/test_db.py`."
    elif skipped := [test for test in seen.tests if test.outcome == "skipped"]:
        yield f"{_count(skipped, 'test')} skipped, as {_commonest(skipped)}."
        yield app.advice
    elif seen.tests:
        yield f"None sent a statement. {app.advice}"


def _commonest(tests: list[Tried]) -> str:
    """Names a test with the reason that most of them have."""
    reason = Counter(test.reason for test in tests).most_common(1)[0][0]
    test = next(test for test in tests if test.reason == reason)
    return f"{test.test}: {one_line(reason)}" if reason else test.test


def _count(things: Sized, noun: str) -> str:
    number = len(things)
    return f"{number} {noun}{'s' * (number != 1)}"
