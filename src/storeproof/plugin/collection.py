"""Crosses tests with providers, and works out everything that is expected of the run."""

import sys
from collections import defaultdict
from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path

import pytest

from storeproof.coverage_gate.encodable import encodable
from storeproof.coverage_gate.enrolment import (
    Declared,
    SuiteClass,
    contract_of,
    declare,
    is_enrolment,
    suite_of,
    variants_of,
)
from storeproof.coverage_gate.record import NOT_SELECTED, Enrolment, Key
from storeproof.coverage_gate.scan import scan
from storeproof.coverage_gate.source import forget_sources
from storeproof.coverage_gate.tally import Expected, Plan
from storeproof.plugin import wiring
from storeproof.plugin.markers import Markers
from storeproof.plugin.out_of_scope import OutOfScope
from storeproof.plugin.rewriting import rewrite_asserts
from storeproof.plugin.run import Run
from storeproof.plugin.target import EXPECTED, Target, parameters, target_of
from storeproof.plugin.uncollected import skipped_files, unselected_files
from storeproof.problems import Problem, problem
from storeproof.suites.suite import DEFINED


class Collection:
    def __init__(self, run: Run) -> None:
        self._run = run
        self._project, self._registry = run.resolved
        self._enrolled: dict[SuiteClass, Declared] = {}
        self._plain: list[Declared] = []
        self._items: list[pytest.Item] = []
        self._errors: list[Problem] = []
        self._markers = Markers(self._project, self._registry)
        self._out_of_scope = OutOfScope(self._project)
        forget_sources()

    def admits(self, collector: pytest.Class) -> bool:
        """Whether pytest should look for tests in this subclass of Suite."""
        cls = collector.obj
        if not is_enrolment(cls) or (not cls.providers and wiring.is_base(cls)):
            return False
        if cls not in self._enrolled:
            self._declare(cls, collector.getmodpath())
            rewrite_asserts(cls, self._run.config)
        return bool(self._enrolled[cls].providers) and not wiring.is_unittest(cls)

    def parametrize(self, metafunc: pytest.Metafunc) -> None:
        definition = metafunc.definition
        if metafunc.cls in self._enrolled:
            declared, name = self._enrolled[metafunc.cls], definition.name
            # pytest may be configured to find tests by names that we do not look for.
            if name not in declared.tests:
                declared.add_test(name, metafunc.function, metafunc.cls)
            self._errors += wiring.shadowed_hazards(metafunc, suite_of(metafunc.cls))
        else:
            name = definition.getmodpath()
            declared = self._markers.declare(definition, self._relative(definition.path))
            self._plain.append(declared)
        targets = [Target(declared, name, self._registry.entries[p]) for p in declared.providers]
        variants = {} if declared.plain else variants_of(metafunc.cls)
        axes = {name: axis for name, axis in variants.items() if name in metafunc.fixturenames}
        cases = [case for target in targets for case in parameters(target, [*axes.values()])]
        metafunc.parametrize(["_storeproof", *axes], cases, indirect=["_storeproof"])

    def made(self, items: list[pytest.Item]) -> None:
        """Sees every item, before a node id, --lf or any hook can take one away."""
        for item in items:
            if target := target_of(item):
                case = getattr(item, "callspec").id[len(target.entry.name) + 1 :]  # noqa: B009
                item.stash[EXPECTED] = target.expected(case)
                item.extra_keyword_matches.add(target.test.clause)
                self._items.append(item)
                if not target.declared.plain:
                    self._errors += wiring.parametrised_away(item)

    def plan(self, session: pytest.Session) -> Plan:
        self._open_passed_over()
        self.made([item for item in session.items if EXPECTED not in item.stash])
        plan = Plan()
        config = self._project.config
        plan.implementations, plan.omissions = scan(config.scan, config.exempt, self._contracts)
        plan.omissions += self._out_of_scope.problems()
        self._errors += self._uncollected_classes()
        self._errors += wiring.unparametrised(session.items, self._run.shadowed)
        self._errors += wiring.asserts_disabled()
        for item in self._items:
            self._markers.reread(item)
            item.stash[EXPECTED].out_of_scope = self._out_of_scope.reason(
                item.path, item.iter_markers()
            )
        plan.enrolments = self._enrolments()
        plan.expected = self._expected(session)
        ours = {item.path for item in self._items}
        # Another shard, which only reads a file, may take it for one with tests of ours.
        whole = self._run.modules.keys() - {collector.path for collector, _ in self._run.silent}
        plan.collected = sorted(map(self._relative, ours | whole))
        skipped = dict(skipped_files(self._run))
        plan.uncollected = self._uncollected_files(session, skipped)
        self._errors += wiring.ignored_tables(ours | skipped.keys(), self._run.places)
        everyone = [*self._enrolled.values(), *self._plain]
        self._errors += wiring.stray_known_failures(everyone, self._plain, plan.expected)
        problems = [problem for declared in everyone for problem in declared.problems]
        plan.errors = list(dict.fromkeys(problems + self._errors))
        return encodable(plan)

    def _declare(self, cls: SuiteClass, name: str) -> None:
        file = _file_of(cls)
        ours = (
            file and file.is_relative_to(self._project.root) and "site-packages" not in file.parts
        )
        module = self._relative(file) if file and ours else cls.__module__
        declared = declare(cls, name, module, self._registry)
        if any(other.key == declared.key for other in self._enrolled.values()):
            declared.key = declared.key._replace(enrolment=f"{name} ({len(self._enrolled)})")
        self._enrolled[cls] = declared

    def _open_passed_over(self) -> None:
        """A node id makes pytest pass over a module's other classes, whose tests are still due."""
        for collector in self._run.classes:
            if collector not in self._run.opened:
                collector.ihook.pytest_make_collect_report(collector=collector)

    def _suites(self) -> list[SuiteClass]:
        return [cls for cls in DEFINED if cls not in self._run.older_suites]

    def _contracts(self) -> dict[type, str]:
        suites = [suite_of(cls) for cls in [*self._suites(), *self._enrolled]]
        return {found: s.__name__ for s in reversed(suites) if (found := contract_of(s))}

    def _uncollected_classes(self) -> Iterator[Problem]:
        collected = {item.cls for item in self._items if isinstance(item, pytest.Function)}
        for cls in self._suites():
            # A module that raised, or skipped itself, part of the way down has no file any more.
            if cls in collected or wiring.is_base(cls) or cls.__module__ not in sys.modules:
                continue
            if not is_enrolment(cls):
                yield from wiring.without_create(cls)
                continue
            was_offered = cls in self._enrolled
            if was_offered or _file_of(cls) in self._run.modules or cls.providers:
                if not was_offered:
                    self._declare(cls, cls.__name__)
                # One from a helper module may be meant for a file that this run leaves out.
                if was_offered or _file_of(cls) in self._run.modules:
                    wiring.refuse_uncollected(cls, self._enrolled[cls])

    def _enrolments(self) -> list[Enrolment]:
        groups: dict[Key, list[Declared]] = defaultdict(list)
        for declared in [*self._enrolled.values(), *self._plain]:
            groups[declared.key].append(declared)
        enrolments = []
        for key, group in sorted(groups.items()):
            whole = replace(group[0], tests={n: t for one in group for n, t in one.tests.items()})
            providers = list(dict.fromkeys(name for one in group for name in one.providers))
            unobserved = next((one.unobserved for one in group if one.unobserved), "")
            enrolments.append(
                Enrolment(*key, providers, whole.clauses(), whole.contract, whole.plain, unobserved)
            )
        return enrolments

    def _expected(self, session: pytest.Session) -> list[Expected]:
        for item in session.items:
            if EXPECTED in item.stash:
                item.stash[EXPECTED].absence = "the run ended before it"
        expected = [item.stash[EXPECTED] for item in self._items]
        made = {(one.key, one.test, one.provider) for one in expected}
        for declared in [*self._enrolled.values(), *self._plain]:
            for name in declared.tests:
                for provider in declared.providers:
                    if (declared.key, name, provider) not in made:
                        missing = Target(
                            declared, name, self._registry.entries[provider]
                        ).expected()
                        missing.absence = "pytest did not collect it"
                        missing.out_of_scope = self._out_of_scope.reason(declared.key.module)
                        expected.append(missing)
        return sorted({one.id: one for one in expected}.values(), key=lambda one: one.id)

    def _uncollected_files(
        self, session: pytest.Session, skipped: dict[Path, pytest.CollectReport]
    ) -> dict[str, str]:
        files = dict.fromkeys(unselected_files(self._run, session), NOT_SELECTED)
        for file, report in skipped.items():
            files[file] = report.longrepr[2] if isinstance(report.longrepr, tuple) else "an error"
            if report.failed:
                cause = f"pytest could not collect {self._relative(file)}."
                self._errors.append(problem("not-collected", cause, "Fix the error shown above."))
        return {
            self._relative(file): reason
            for file, reason in files.items()
            if not self._out_of_scope.reason(file)
        }

    def _relative(self, file: Path) -> str:
        root = self._project.root
        return (file.relative_to(root) if file.is_relative_to(root) else file).as_posix()


def _file_of(cls: type) -> Path | None:
    file = getattr(sys.modules.get(cls.__module__), "__file__", None)
    return Path(file) if file else None
