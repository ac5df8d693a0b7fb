"""Says what to try after a guess, and which of its parts the tests were seen to need."""

from collections.abc import Iterator
from dataclasses import replace

from storeproof.adoption.events import ChoseEngine, Read, StartedProcess
from storeproof.adoption.guess import Guess, Variable
from storeproof.adoption.reading import Reading
from storeproof.adoption.seen import Seen


def revisions(guess: Guess, seen: Seen, reading: Reading) -> Iterator[Guess]:
    """Yields the guesses that could do better, the likeliest first."""
    is_server = seen.provider != "sqlite"
    is_astray, names = seen.is_astray, seen.unused_variables
    if new := {n: reading.variables.address(n) for n in names if n not in guess.variables}:
        yield replace(guess, variables=guess.variables | new)
    has_old_file = any(t.refusal and "sqlite:///" in t.refusal.cause for t in seen.tests)
    if is_server and (any(test.has_own_engine for test in seen.tests) or has_old_file):
        yield replace(guess, redirect=True)
    is_failing = bool(seen.error or seen.collection_errors) or len(seen.failed) > len(seen.worked)
    if is_failing and len(guess.schemas) > 1:
        yield replace(guess, schemas=guess.schemas[1:])
    if is_astray and (is_failing or seen.failed):
        yield from _other_forms(guess, seen)
    if is_astray and is_server and reading.has_postgres_driver and not guess.django:
        yield replace(guess, has_libpq_variables=True)
    if is_failing and not seen.worked:
        yield from (replace(guess, django=guess.django[n:]) for n in range(1, len(guess.django)))
    if is_failing or is_astray:
        # Django would then run another backend's settings, and seem to work.
        if guess.selectors and not guess.django:
            yield replace(guess, selectors={})
        for name in _read(guess, seen) if len(guess.variables) > 1 else ():
            yield replace(guess, variables={n: v for n, v in guess.variables.items() if n != name})


def revisions_on_sqlite(guess: Guess, seen: Seen) -> Iterator[Guess]:
    """Yields the guesses that differ only on SQLite, once that on the server is settled."""
    has_own = any(variable.on_sqlite is not None for variable in guess.variables.values())
    if has_own and (len(seen.failed) > len(seen.worked) or not seen.reached):
        lent = {name: replace(one, on_sqlite=None) for name, one in guess.variables.items()}
        yield replace(guess, variables=lent)


def pruned(guess: Guess, runs: list[Seen]) -> Guess:
    """Takes out what the tests were seen not to use."""
    if not any(seen.reached or seen.worked for seen in runs):
        return guess
    read = {one.name for seen in runs for one in seen.all(Read)}
    if any(seen.all(StartedProcess) for seen in runs):
        read |= {*guess.variables, *guess.selectors}
    is_whole, tried = all(seen.is_whole for seen in runs), {seen.provider for seen in runs}

    def is_needed(name: str, variable: Variable) -> bool:
        is_unsure = not is_whole or variable.only not in ("", *tried)
        return name in read or (variable.is_in_tests and is_unsure) or _is_untried(variable, tried)

    selectors = {name: values for name, values in guess.selectors.items() if name in read}
    for seen in runs:
        if seen.provider == "postgres" and any(map(_is_of_sqlite, seen.all(ChoseEngine))):
            selectors = {n: values for n, values in selectors.items() if "postgres" not in values}
    is_raw = "postgres" not in tried or any(test.is_raw for seen in runs for test in seen.tests)
    return replace(
        guess,
        variables={n: one for n, one in guess.variables.items() if is_needed(n, one)},
        selectors=selectors,
        has_libpq_variables=guess.has_libpq_variables and (is_raw or not is_whole),
    )


def _other_forms(guess: Guess, seen: Seen) -> Iterator[Guess]:
    """Yields the guess with each other form of the address, in all places and then in each."""
    names = [name for name in _read(guess, seen) if len(guess.variables[name].values) > 1]
    groups = [names, *([name] for name in names)] if len(names) > 1 else [names] * len(names)
    for group in groups:
        for skipped in range(1, min(len(guess.variables[name].values) for name in group)):
            moved = {
                name: replace(one, values=(*one.values[skipped:], *one.values[:skipped]))
                for name, one in guess.variables.items()
                if name in group
            }
            yield replace(guess, variables=guess.variables | moved)
    if seen.provider == "postgres":
        yield from (replace(guess, args=guess.args[n:]) for n in range(1, len(guess.args)))


def _read(guess: Guess, seen: Seen) -> list[str]:
    read = {one.name for one in seen.all(Read)}
    return [name for name in guess.variables if name in read or seen.all(StartedProcess)]


def _is_untried(variable: Variable, tried: set[str]) -> bool:
    """Says whether it is for PostgreSQL alone, which the trial had to do without."""
    return variable.only == "postgres" and "postgres" not in tried


def _is_of_sqlite(chosen: ChoseEngine) -> bool:
    return "sqlite" in chosen.engine
