"""The part of a run that starts servers, receives every test's results, and makes the record."""

import shutil
import time
from collections.abc import Callable
from contextlib import ExitStack
from typing import Any

import msgspec
import pytest

from storeproof import realtime
from storeproof.coverage_gate.record import ProviderState, Record, Result, encodable
from storeproof.coverage_gate.tally import Plan, Tally
from storeproof.launch.protocol import PROVIDERS, Channel
from storeproof.observe.guard.guard import Guard
from storeproof.observe.guard.journal import Journal, Remark
from storeproof.plugin.execute.outcomes import read_phase
from storeproof.plugin.output import terminal
from storeproof.plugin.output.redaction import Redact
from storeproof.plugin.run import Run
from storeproof.plugin.settings import write_or_stop
from storeproof.problems import Problem, problem
from storeproof.providers.allowed import allowed_databases
from storeproof.providers.lifecycle.created import remove_created
from storeproof.providers.lifecycle.handoff import Entries, sweep, updates_for
from storeproof.providers.lifecycle.startup import start_providers
from storeproof.report.commit import head_of


class Controller:
    """Gathers a run's record. A subclass decides what becomes of it."""

    def __init__(
        self, run: Run, guard: Callable[[], Guard | None], started: Entries | None = None
    ) -> None:
        """`started` is given for an existing suite, whose servers were needed before pytest was."""
        self._run = run
        self._guard = guard
        self._already_started = started
        self.entries: Entries = {}
        self.tally = Tally()
        self._errors: list[Problem] = []
        self._judged: Record | None = None
        self._started = False
        self._cleanup = ExitStack()

    def register(self) -> None:
        """Marks the run as unfinished until it ends, and starts to receive pytest's reports."""
        run = self._run
        write_or_stop(run.paths.out, Record(verdict="unfinished", mode=run.gate))
        self._project, self._registry = run.resolved
        self.entries = dict(self._registry.entries)
        run.config.add_cleanup(self._cleanup.close)
        self._cleanup.callback(shutil.rmtree, run.folder, ignore_errors=True)
        run.config.pluginmanager.register(self, "storeproof-controller")

    def start(self) -> None:
        """Starts and identifies the servers, the first time that it is called."""
        if self._started:
            return
        self._started = True
        if self._already_started:
            found = list(self._already_started.values())
        else:
            say = terminal.printer(self._run.config)
            found = start_providers(self.entries.values(), self._cleanup, say)
            self._cleanup.callback(lambda: remove_created(self._journal, found))
        self.entries = {entry.name: entry for entry in found}
        self._run.redaction.redact.add(found)
        self._cleanup.callback(self._sweep)
        self._cleanup.callback(self._drop_shared_templates)

    @property
    def _journal(self) -> Journal:
        guard = self._guard()
        return guard.databases.journal if guard else self._run.journal

    def join(self, worker: str) -> None:
        """Takes the plan of an xdist worker that has collected, and tells it of the servers."""
        channel = Channel(self._run.folder)
        self.tally.expect(channel.get(worker, Plan))
        self.start()
        channel.put(PROVIDERS, updates_for(self.entries.values(), self._registry))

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
        self._conclude(session, self._record(), None if orderly else error)

    def _conclude(
        self, session: pytest.Session, record: Record, error: BaseException | None
    ) -> None:
        """Gives the record its verdict and publishes it. `error` is what cut the run short."""
        raise NotImplementedError

    def _record(self) -> Record:
        plan, results = self.tally.close()
        if guard := self._guard():
            self._errors += guard.take_refusals()
        config = self._project.config
        named = {name for enrolment in plan.enrolments for name in enrolment.providers}
        shown = [
            entry
            for name, entry in self.entries.items()
            if (entry.listed and (entry.sql or not self._already_started))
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
            mode=self._run.gate,
            commit=head_of(self._project.root) or self._run.environ.get("GITHUB_SHA", ""),
            project=self._project.root.name,
            ended_at=time.strftime("%Y-%m-%d %H:%M", time.gmtime(realtime.timestamp())),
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
                    sorted(self.tally.dialects[e.name]),
                    e.name in (*(config.providers or ()), *config.provider),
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
            remarks=list(dict.fromkeys(redact(one.text) for one in self._journal.read(Remark))),
            collected=plan.collected,
            uncollected={file: redact(reason) for file, reason in plan.uncollected.items()},
            errors=[
                Problem(p.code, redact(p.message)) for p in errors + plan.errors + self._errors
            ],
            omissions=[Problem(p.code, redact(p.message)) for p in plan.omissions],
        )
        return encodable(record)

    @property
    def green(self) -> bool:
        return self._judged is not None and self._judged.green

    def _drop_shared_templates(self) -> None:
        """Drops the copies of schemas that workers left on servers for each other."""
        if not self._run.folder.is_dir():
            return
        from storeproof.providers.lifecycle.copy_store import shared_templates
        from storeproof.providers.sql.provider import SqlProvider

        for entry in self.entries.values():
            try:
                for template in shared_templates(self._run.folder, entry.name):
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
    """Takes passwords out of a result's names, since a parameter may be a connection string."""
    if result.case:
        result.test, result.case = redact(result.test), redact(result.case)
    result.agreed = result.agreed and {redact(case): v for case, v in result.agreed.items()}
