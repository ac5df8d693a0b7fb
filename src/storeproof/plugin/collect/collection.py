"""Crosses tests with providers, and works out everything that is expected of the run."""

import sys
from collections import defaultdict
from collections.abc import Iterable, Iterator
from dataclasses import replace
from pathlib import Path

import pytest
from msgspec import structs

from storeproof.coverage_gate.record import (
    NOT_COLLECTED,
    NOT_SELECTED,
    OTHER_PROCESS,
    Enrolment,
    Key,
    encodable,
)
from storeproof.coverage_gate.tally import Expected, Plan
from storeproof.declarations.enrolment import (
    EnrolmentSpec,
    SuiteClass,
    contract_of,
    declare,
    is_enrolment,
    suite_of,
    variants_of,
)
from storeproof.declarations.scan import scan
from storeproof.declarations.source import forget_sources
from storeproof.declarations.suite import DEFINED
from storeproof.plugin.collect import validation
from storeproof.plugin.collect.markers import Markers, name_of
from storeproof.plugin.collect.out_of_scope import OutOfScope
from storeproof.plugin.collect.rewriting import rewrite_asserts
from storeproof.plugin.collect.uncollected import skipped_files, unselected_files
from storeproof.plugin.pytest_private import uncount_collected
from storeproof.plugin.run import Run
from storeproof.plugin.target import EXPECTED, Target, parameters, target_of
from storeproof.problems import Problem, problem


class Collection:
    takes_every_test = False
    """Whether a test is expected to run even if it asks for none of Storeproof's fixtures."""

    def __init__(self, run: Run) -> None:
        self._run = run
        self._project, self._registry = run.resolved
        self._enrolled: dict[SuiteClass, EnrolmentSpec] = {}
        self._plain: list[EnrolmentSpec] = []
        self._items: list[pytest.Item] = []
        self._errors: list[Problem] = []
        self._markers = Markers(self._project, self._registry)
        self._out_of_scope = OutOfScope(self._project)
        forget_sources()

    def admits(self, collector: pytest.Class) -> bool:
        """Whether pytest should look for tests in this subclass of Suite."""
        cls = collector.obj
        if not is_enrolment(cls) or (not cls.providers and validation.is_base(cls)):
            return False
        if cls not in self._enrolled:
            self._declare(cls, collector.getmodpath())
            rewrite_asserts(cls, self._run.config)
        return bool(self._enrolled[cls].providers) and not validation.is_unittest(cls)

    def parametrize(self, metafunc: pytest.Metafunc) -> None:
        definition = metafunc.definition
        if metafunc.cls in self._enrolled:
            spec, name = self._enrolled[metafunc.cls], definition.name
            # pytest may be configured to find tests by names that we do not look for.
            if name not in spec.tests:
                spec.add_test(name, metafunc.function, metafunc.cls)
            self._errors += validation.shadowed_hazards(metafunc, suite_of(metafunc.cls))
        elif plain := self._declare_plain(definition):
            spec, name = plain, name_of(definition)
        else:
            return
        targets = [Target(spec, name, self._registry.entries[p]) for p in spec.providers]
        variants = {} if spec.plain else variants_of(metafunc.cls)
        axes = {name: axis for name, axis in variants.items() if name in metafunc.fixturenames}
        cases = [case for target in targets for case in parameters(target, [*axes.values()])]
        metafunc.parametrize(["_storeproof", *axes], cases, indirect=["_storeproof"])

    def _declare_plain(self, definition: pytest.Function) -> EnrolmentSpec | None:
        self._plain.append(self._markers.declare(definition, self._relative(definition.path)))
        return self._plain[-1]

    def _runs_suites_on(self, provider: str) -> bool:
        """Says whether this process is the one that runs enrolments on the provider."""
        return True

    def _why_not_collected(self, provider: str) -> str:
        return NOT_COLLECTED

    def _end(self, session: pytest.Session) -> Iterable[Problem]:
        """Gives the problems that show only when collection is over."""
        return validation.unparametrised(session.items, self._run.shadowed, self._run.paths.has_app)

    def made(self, items: list[pytest.Item]) -> None:
        """Sees every item, before a node id, --lf or any hook can take one away."""
        for item in items:
            if EXPECTED in item.stash:
                continue
            if target := target_of(item):
                case = getattr(item, "callspec").id[len(target.entry.name) + 1 :]  # noqa: B009
                item.stash[EXPECTED] = target.expected(item.nodeid, case)
                item.extra_keyword_matches.add(target.test.clause)
                self._items.append(item)
                if not target.spec.plain:
                    self._errors += validation.parametrised_away(item)

    def collected(self, nodes: Iterable[object]) -> None:
        """Sees what a collector has found. Only an existing suite has a use for that."""

    def route(self, selected: list[pytest.Item]) -> None:
        """Takes out the tests that are for other providers, once every hook has marked them."""
        self._collect_skipped_classes()
        self.made(selected)
        wanted: dict[int, set[str]] = defaultdict(set)
        dropped = set()
        for item in self._items:
            target = target_of(item)
            assert target is not None
            if target.spec.plain:
                providers = self._markers.route(item, target.spec)
                item.stash[EXPECTED].unobserved = self._markers.unobserved(item, target.spec)
                wanted[id(target.spec)].update(providers)
                if target.entry.name not in providers:
                    dropped.add(item)
            elif not self._runs_suites_on(target.entry.name):
                item.stash[EXPECTED].absence = OTHER_PROCESS
        for spec in self._plain:
            spec.providers = [p for p in spec.providers if p in wanted.get(id(spec), [p])]
        self._items = [item for item in self._items if item not in dropped]
        dropped.update(i for i in self._items if i.stash[EXPECTED].absence == OTHER_PROCESS)
        if dropped:
            self._run.config.hook.pytest_deselected(items=[i for i in selected if i in dropped])
            selected[:] = [item for item in selected if item not in dropped]
        # If no other test is left, the skips say why, and pytest's exit code stays 0.
        if kept := [item for item in selected if not self._is_for_unset_provider(item)]:
            uncount_collected(self._run.config, len(selected) - len(kept))
            selected[:] = kept

    def _is_for_unset_provider(self, item: pytest.Item) -> bool:
        """Says whether the test's provider is unset.

        Such a test stays in the plan, so the record has it as unavailable.
        """
        target, required = target_of(item), (*self._project.config.require, *self._run.required)
        return bool(target and target.entry.status == "unset" and target.entry.name not in required)

    def plan(self, session: pytest.Session) -> Plan:
        self._collect_skipped_classes()
        self.made(session.items)
        plan = Plan()
        config = self._project.config
        plan.implementations, plan.omissions = scan(config.scan, config.exempt, self._contracts)
        plan.omissions += self._out_of_scope.problems()
        self._errors += self._uncollected_classes()
        self._errors += self._end(session)
        self._errors += validation.asserts_disabled()
        for item in self._items:
            item.stash[EXPECTED].out_of_scope = self._out_of_scope.reason(
                item.path, item.iter_markers()
            )
        plan.enrolments = self._enrolments()
        plan.expected = self._expected(session)
        ours = {item.path for item in self._items}
        # Another shard, which only reads a file, may take it for one with tests of ours.
        whole = self._run.modules.keys() - {
            collector.path for collector, _ in self._run.failed_collectors
        }
        plan.collected = sorted(map(self._relative, ours | whole))
        skipped = dict(skipped_files(self._run, self.takes_every_test))
        plan.uncollected = self._uncollected_files(session, skipped)
        self._errors += validation.ignored_tables(ours | skipped.keys(), self._run.paths)
        everyone = [*self._enrolled.values(), *self._plain]
        self._errors += validation.stray_known_failures(everyone, self._plain, plan.expected)
        problems = [problem for spec in everyone for problem in spec.problems]
        plan.errors = list(dict.fromkeys(problems + self._errors))
        return encodable(plan)

    def _declare(self, cls: SuiteClass, name: str) -> None:
        file = _file_of(cls)
        ours = (
            file and file.is_relative_to(self._project.root) and "site-packages" not in file.parts
        )
        module = self._relative(file) if file and ours else cls.__module__
        spec = declare(cls, name, module, self._registry)
        if any(other.key == spec.key for other in self._enrolled.values()):
            spec.key = spec.key._replace(enrolment=f"{name} ({len(self._enrolled)})")
        self._enrolled[cls] = spec

    def _collect_skipped_classes(self) -> None:
        """Collects the classes that pytest passed over.

        A node id makes pytest pass over a module's other classes, whose tests are still due.
        """
        for collector in self._run.classes:
            if collector not in self._run.opened:
                collector.ihook.pytest_make_collect_report(collector=collector)

    def _suites(self) -> list[SuiteClass]:
        return [cls for cls in DEFINED if cls not in self._run.at_start.suites]

    def _contracts(self) -> dict[type, str]:
        suites = [suite_of(cls) for cls in [*self._suites(), *self._enrolled]]
        return {found: s.__name__ for s in reversed(suites) if (found := contract_of(s))}

    def _uncollected_classes(self) -> Iterator[Problem]:
        collected = {item.cls for item in self._items if isinstance(item, pytest.Function)}
        for cls in self._suites():
            # A module that raised, or skipped itself, part of the way down has no file any more.
            if cls in collected or validation.is_base(cls) or cls.__module__ not in sys.modules:
                continue
            if not is_enrolment(cls):
                yield from validation.without_create(cls)
                continue
            was_offered = cls in self._enrolled
            if was_offered or _file_of(cls) in self._run.modules or cls.providers:
                if not was_offered:
                    self._declare(cls, cls.__name__)
                # One from a helper module may be meant for a file that this run leaves out.
                if was_offered or _file_of(cls) in self._run.modules:
                    validation.refuse_uncollected(cls, self._enrolled[cls])

    def _enrolments(self) -> list[Enrolment]:
        groups: dict[Key, list[EnrolmentSpec]] = defaultdict(list)
        for spec in [*self._enrolled.values(), *self._plain]:
            groups[spec.key].append(spec)
        enrolments = []
        for key, group in sorted(groups.items()):
            whole = replace(group[0], tests={n: t for one in group for n, t in one.tests.items()})
            providers = list(dict.fromkeys(name for one in group for name in one.providers))
            enrolments.append(
                Enrolment(
                    *key,
                    providers,
                    whole.clauses(self._shown),
                    whole.contract,
                    whole.plain,
                    "" if whole.plain else whole.unobserved,
                    existing=whole.existing,
                )
            )
        return enrolments

    def _expected(self, session: pytest.Session) -> list[Expected]:
        for item in session.items:
            if EXPECTED in item.stash:
                item.stash[EXPECTED].absence = "the run ended before it"
        expected = [item.stash[EXPECTED] for item in self._items]
        made = {(one.key, one.function, one.provider) for one in expected}
        elsewhere: dict[tuple[Key, str], list[Expected]] = defaultdict(list)
        for one in expected if self.takes_every_test else ():
            elsewhere[one.key, one.function].append(one)
        for spec in [*self._enrolled.values(), *self._plain]:
            for name in spec.tests:
                for provider in spec.providers:
                    if (spec.key, name, provider) not in made:
                        target = Target(spec, name, self._registry.entries[provider])
                        expected += self._uncollected(target, elsewhere[spec.key, name])
        return sorted({one.id: one for one in expected}.values(), key=lambda one: one.id)

    def _uncollected(self, target: Target, on_this_provider: list[Expected]) -> list[Expected]:
        """Gives what is expected of a test that was not collected.

        An existing suite is expected to have the same tests in each provider's process.
        """
        key = target.spec.key
        names = [key.module, *([] if target.spec.plain else [key.enrolment]), target.name]
        whole = target.expected("::".join([names[0], *(n.replace(".", "::") for n in names[1:])]))
        whole.out_of_scope = self._out_of_scope.reason(key.module)
        like = on_this_provider if target.spec.plain and on_this_provider else [whole]
        absence = self._why_not_collected(target.entry.name)
        changes = {"provider": whole.provider, "gap": whole.gap, "absence": absence}
        return [structs.replace(one, is_collected=False, **changes) for one in like]

    def _uncollected_files(
        self, session: pytest.Session, skipped: dict[Path, pytest.CollectReport]
    ) -> dict[str, str]:
        unselected = unselected_files(self._run, session, self.takes_every_test)
        files = dict.fromkeys(unselected, NOT_SELECTED)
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

    def _shown(self, file: str) -> str:
        """Gives a file's name for the record.

        An installed file is named from its package, since the rest differs between machines.
        """
        shown = self._relative(Path(file)).rpartition("site-packages/")[2]
        return "/".join(Path(shown).parts[-3:]) if Path(shown).is_absolute() else shown

    def _relative(self, file: Path) -> str:
        root = self._project.root
        return (file.relative_to(root) if file.is_relative_to(root) else file).as_posix()


def _file_of(cls: type) -> Path | None:
    file = getattr(sys.modules.get(cls.__module__), "__file__", None)
    return Path(file) if file else None
