"""The side of a run that starts servers, receives every test's results, and reports the gate."""

import shutil
import time
from contextlib import ExitStack
from typing import Any

import msgspec
import pytest

from storeproof.coverage_gate.record import ProviderState, Record, Result, encodable
from storeproof.coverage_gate.rules import FAILED, judge, uncovered
from storeproof.coverage_gate.tally import Plan, Tally
from storeproof.observe.guard.scratch import KeptScratch
from storeproof.plugin.at_exit import own_journal, stack_until_exit
from storeproof.plugin.execute.outcomes import read_phase
from storeproof.plugin.output import terminal
from storeproof.plugin.output.redaction import Redact
from storeproof.plugin.process_guard import GUARD
from storeproof.plugin.run import Run
from storeproof.plugin.settings import write_or_stop
from storeproof.plugin.xdist_channel import PROVIDERS, fetch, post
from storeproof.problems import Problem, problem
from storeproof.providers.allowed import allowed_databases
from storeproof.providers.lifecycle.handoff import sweep, updates_for
from storeproof.providers.lifecycle.startup import start_providers
from storeproof.report.commit import head_of
from storeproof.report.files import publish, write
from storeproof.report.judging import judge_in, with_accepted
from storeproof.report.model import Report
from storeproof.report.text import fatal_problems

GATE = "storeproof::coverage_gate"


class Controller:
    def __init__(self, run: Run) -> None:
        write_or_stop(run.paths.out, Record(verdict="unfinished", mode=run.mode))
        self._run = run
        self._project, self._registry = run.resolved
        self.entries = dict(self._registry.entries)
        self.tally = Tally()
        self._errors: list[Problem] = []
        self._report: Report | None = None
        self._started = False
        self._collected: int | None = None
        self._cleanup = ExitStack()
        run.config.add_cleanup(self._cleanup.close)
        self._cleanup.callback(shutil.rmtree, run.channel, ignore_errors=True)
        if run.has_own_journal:
            kept = run.at_start.kept or KeptScratch(run.paths.project)
            own_journal(run.journal, kept, run.paths.out, stack_until_exit())

    def start(self) -> None:
        if self._started:
            return
        self._started = True
        if self._run.app:
            found = list(self._run.app.entries.values())
        else:
            say = terminal.printer(self._run.config)
            found = start_providers(self.entries.values(), self._cleanup, say)
        self.entries = {entry.name: entry for entry in found}
        self._run.redaction.redact.add(found)
        self._cleanup.callback(self._sweep)
        self._cleanup.callback(self._drop_shared_templates)

    def join(self, worker: str) -> None:
        self.tally.expect(fetch(self._run.channel, worker, Plan))
        self.start()
        post(self._run.channel, PROVIDERS, updates_for(self.entries.values(), self._registry))

    def pytest_runtest_logstart(self) -> None:
        """Counts the gate in the progress figure."""
        if self._collected is None:
            self._collected = self._run.session.testscollected
        self._run.session.testscollected = self._collected + (not self._run.is_part)

    def pytest_runtest_logreport(self, report: pytest.TestReport) -> None:
        if refusal := getattr(report, "storeproof_refusal", None):
            self._errors.append(msgspec.convert(refusal, Problem))
        if phase := read_phase(report):
            self.tally.add(phase)
            if phase.refusal:
                self._errors.append(phase.refusal)
            if phase.provider_error:
                name, why = phase.provider_error
                if self.entries[name].status == "ready":
                    self.entries[name] = self.entries[name].failed(why)

    @pytest.hookimpl(optionalhook=True)
    def pytest_testnodedown(self, node: Any, error: object) -> None:
        if error:
            cause = f"The xdist worker {node.gateway.id} died."
            self._errors.append(
                problem("worker-died", cause, "Find the test that ends its process.")
            )

    def finish(self, session: pytest.Session, error: BaseException | None) -> None:
        began = time.time()
        # Stopping at the first failure, or for an error in collection, is an orderly end.
        orderly = error is None or (
            isinstance(error, session.Failed | KeyboardInterrupt)
            and type(error) is not KeyboardInterrupt
            and session.testsfailed > 0
        )
        if orderly:
            self.start()
        else:
            cause = f"The run was ended early, by {type(error).__name__}."
            self._errors.append(problem("unfinished", cause, "Let it run to its end."))
        record = self._judge()
        if not orderly:
            record.verdict = "unfinished"
        summary = None if self._run.is_part else self._run.environ.get("GITHUB_STEP_SUMMARY")
        self._report = publish(self._run.paths.out, record, summary)
        if self._run.is_part:
            if 0 < (self._run.config.option.maxfail or 0) <= session.testsfailed:
                write(self._run.paths.out / "stopped", b"")
        elif type(error) is not KeyboardInterrupt:
            self._report_gate(session, self._report.record, began)

    def _judge(self) -> Record:
        plan, results = self.tally.close()
        if guard := self._run.config.stash.get(GUARD, None):
            self._errors += guard.take_refusals()
        config = self._project.config
        named = {name for enrolment in plan.enrolments for name in enrolment.providers}
        shown = [
            entry
            for name, entry in self.entries.items()
            if (entry.listed and (entry.sql or not self._run.app))
            or entry.is_set
            or name in named
            or name in config.require
        ]
        errors = [*self._registry.problems, *(e.problem for e in shown if e.problem)]
        redact = self._run.redaction.redact
        for clause in (c for e in plan.enrolments for c in e.clauses.values()):
            clause.promise = redact(clause.promise)
        for result in results:
            _redact_case_names(result, redact)
        record = Record(
            verdict="unfinished",
            mode=self._run.mode,
            commit=head_of(self._project.root) or self._run.environ.get("GITHUB_SHA", ""),
            providers=[
                ProviderState(
                    e.name,
                    e.status,
                    e.server,
                    redact(e.reason),
                    e.is_set,
                    sorted(self.tally.drivers[e.name]),
                    e.support == "experimental",
                    sorted(self.tally.working_lines[e.name]),
                )
                for e in shown
            ],
            results=results,
            enrolments=plan.enrolments,
            require=config.require,
            implementations=plan.implementations,
            exempt=config.exempt,
            out_of_scope=config.out_of_scope,
            allow={
                str(where): why
                for where, why in allowed_databases(config.allow, self._project.root).items()
            },
            collected=plan.collected,
            uncollected={file: redact(reason) for file, reason in plan.uncollected.items()},
            errors=[
                Problem(p.code, redact(p.message)) for p in errors + plan.errors + self._errors
            ],
            omissions=[Problem(p.code, redact(p.message)) for p in plan.omissions],
        )
        record = encodable(record)
        if self._run.is_part:
            # Evidence is weighed once, when every provider's results are in.
            judged = judge(msgspec.structs.replace(record, mode="shard"))
            return msgspec.structs.replace(record, verdict=judged.verdict)
        # What the command line requires is required of this very run, in any mode.
        record = with_accepted(record, self._project)
        if self._run.required:
            record.errors += uncovered(judge(record), self._run.required)
        return judge_in(self._project, record, self._run.environ)

    def _report_gate(self, session: pytest.Session, record: Record, began: float) -> None:
        """Sends the gate through pytest as one more test."""
        fatal = fatal_problems(record)
        # Tests that pytest has shown as failed need no second failure to say so.
        if session.testsfailed and all(one.code == FAILED for one in fatal):
            fatal = []
        hook, location = session.config.hook, ("storeproof", None, "coverage_gate")
        hook.pytest_runtest_logstart(nodeid=GATE, location=location)
        for when in "setup", "call", "teardown":
            failed = bool(fatal) and when == "call"
            report = pytest.TestReport(
                GATE,
                location,
                keywords={},
                outcome="failed" if failed else "passed",
                longrepr="\n".join(map(str, fatal)) if failed else None,
                when=when,
                start=began,
                stop=began,
            )
            hook.pytest_runtest_logreport(report=report)
        hook.pytest_runtest_logfinish(nodeid=GATE, location=location)
        if not self._collected:
            # Counting the gate would hide "no tests collected" from the exit code.
            session.testscollected = 0

    def pytest_terminal_summary(self, terminalreporter: pytest.TerminalReporter) -> None:
        if self._run.is_part:
            return
        report = self._report or Report(Record(verdict="unfinished", mode=self._run.mode))
        terminal.show(terminalreporter, report, self._run.paths.out)

    @property
    def green(self) -> bool:
        return self._report is not None and self._report.record.green

    def _drop_shared_templates(self) -> None:
        """The worker that made one leaves it, since another may still need it."""
        if not self._run.channel.is_dir():
            return
        from storeproof.providers.lifecycle.copy_store import shared_templates
        from storeproof.providers.sql.provider import SqlProvider

        for entry in self.entries.values():
            try:
                for template in shared_templates(self._run.channel, entry.name):
                    provider = entry.provider_class()(entry.settings)
                    if isinstance(provider, SqlProvider):
                        provider.drop_template(template)
            except Exception:
                terminal.warn_left_behind(entry.name)

    def _sweep(self) -> None:
        """Removes what a worker that died could not."""
        if any(one.code in ("worker-died", "unfinished") for one in self._errors):
            for name in sweep((e for e in self.entries.values() if e.server), self._run.id):
                terminal.warn_left_behind(name)


def _redact_case_names(result: Result, redact: Redact) -> None:
    """A test may be parametrised with a connection string."""
    if result.case:
        result.test, result.case = redact(result.test), redact(result.case)
    result.agreed = result.agreed and {redact(case): v for case, v in result.agreed.items()}
