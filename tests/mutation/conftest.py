import pytest

from storeproof.mutation.model import load_mutants


@pytest.fixture
def mutate(project):
    """Runs the command. Its result has `found`, and `statuses` by (function, change)."""

    def run(*arguments):
        done = project.storeproof("mutate", *arguments)
        done.found = load_mutants(project.path / "storeproof-report")
        mutants = done.found.mutants if done.found else []
        done.statuses = {(mutant.function, mutant.change): mutant.status for mutant in mutants}
        return done

    return run
