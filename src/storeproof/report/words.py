"""Explains each of our own words that the page uses."""

WORDS = {
    "passed": "It ran and passed, and reached this database if it uses one.",
    "FAILED": "It ran here and failed.",
    "no database": "It passed, but used no database anywhere, so it says nothing of a backend.",
    "unsupported": "It did not run here. The project skips it on purpose, or it needs a "
    "capability that this implementation does not claim.",
    "needs interleave": "It must pause callers between statements, which is not claimed for this "
    "implementation.",
    "not covered": "This provider was not available, so nothing ran on it.",
    "out of scope": "The project's settings leave it out on purpose.",
    "known failure": "It failed, as the project has declared that it would.",
    "unproven": "It passed, but nothing shows that it used this database, or it hid an error.",
    "not run": "It was expected here, but was filtered out, skipped with no declaration, or lost.",
    "unobserved": "The project has declared that Storeproof cannot see this store at work.",
    "no test here": "None of these tests is meant for this provider.",
    "strict run": "A run, as in CI, that fails if anything expected did not run.",
    "local run": "A run that shows what did not run, and does not fail for it.",
    "shard run": "One of several jobs, which `storeproof check` judges together.",
    "provider": "A backend that tests run on, such as postgres.",
    "clause": "A test of a suite that every implementation of an interface must pass.",
    "capability": "An optional part of an interface, which an implementation may claim.",
    "enrolment": "A class that runs a suite on one implementation.",
    "baseline": "A committed file of the coverage that the project has accepted.",
    "searches": "Tests that run again for each order of their callers' steps, or each crash point.",
    "crash point": "A place between two statements at which a test kills the caller.",
    "preemption": "A switch to another caller while the first could have gone on.",
    "conflict": "Two callers use one table, and one writes to it or both lock it.",
    "experimental": "Storeproof itself has never been run on this product.",
    "never mattered": "No test had rows for which this change to the SQL alters the result.",
    "unnoticed": "This change to the SQL altered a result, and the test passed even so.",
    "advice": "A finding of a weak kind, which is often harmless.",
}
