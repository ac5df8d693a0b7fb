from pathlib import Path

from tests.support.faults import assert_caught, each_plant


@each_plant(Path(__file__).with_name("planted.py"), count=22)
def test_the_fault_in_the_rules_is_caught(request, plant):
    assert_caught(request, plant)


@each_plant(Path(__file__).with_name("planted_sql.py"), count=6)
def test_the_fault_in_the_transactions_is_caught(request, plant):
    assert_caught(request, plant)


def test_locking_a_settings_row_that_may_not_exist_is_caught(project, postgres):
    project.env(STOREPROOF_POSTGRES=postgres)
    project.write("test_planted.py", Path(__file__).with_name("planted_postgres.py").read_text())

    run = project.pytest("--tb=line", "-k", "JOB-QUEUE-02 or JOB-QUEUE-12 or JOB-QUEUE-13")

    assert run.outcomes(clause="JOB-QUEUE-02") == {"passed"}, run.output
    for clause in "JOB-QUEUE-12", "JOB-QUEUE-13":
        [result] = run.results(clause=clause)
        assert result["outcome"] == "failed"
        assert result["reason"].startswith(("AssertionError", "assert")), result["reason"]
