def test_the_demo_runs_whatever_project_it_is_started_in(project):
    project.write("conftest.py", "raise SystemExit(3)")
    project.configure('require = ["oracle"]', 'scan = ["nowhere"]')

    run = project.storeproof("demo")

    assert (run.exit, run.verdict) == (0, "pass")
    assert {r["provider"] for r in run.results(outcome="passed")} >= {"memory", "sqlite"}
    assert "sqlserver (STOREPROOF_SQLSERVER is not set; experimental)" in run.matrix
    assert "LeaseSuite" in run.output


def test_the_demo_fails_on_an_empty_variable(project):
    project.env(STOREPROOF_POSTGRES="")

    run = project.storeproof("demo", "--out", "elsewhere", out="elsewhere")

    assert (run.exit, run.codes) == (1, {"empty-variable"})


def test_the_demo_stops_at_a_closed_port(project):
    project.env(STOREPROOF_POSTGRES="postgresql://app:Fake-pw1@127.0.0.1:1/none")

    run = project.storeproof("demo")

    assert (run.exit, run.verdict, run.codes) == (1, "fail", {"unreachable"})
    assert "Fake-pw1" not in run.output + run.matrix


def test_an_unknown_suite_gets_the_nearest_name(project):
    run = project.storeproof("demo", "lease")

    assert run.exit == 1
    assert "Did you mean leases?" in run.output
