"""Reads what a suite and its enrolments declare, and refuses wiring that could hide a clause."""

import inspect
from collections.abc import Callable, Collection, Iterable, Iterator, Mapping
from dataclasses import dataclass, field
from typing import Any, get_args, get_origin
from unittest import TestCase

from storeproof.coverage_gate.record import Clause, Key
from storeproof.declarations.data_fingerprint import data_fingerprint
from storeproof.declarations.fingerprint import fingerprint
from storeproof.declarations.handles import class_name
from storeproof.declarations.source import asserts_something, function_of, is_redefinition
from storeproof.declarations.suite import (
    DEFINED,
    SQL,
    KnownFailure,
    Label,
    Suite,
    label_of,
    names,
    promise_of,
    tests_of,
)
from storeproof.problems import Problem, choices, problem
from storeproof.providers.lifecycle.schema import hashable, is_schema
from storeproof.providers.registry import Registry

SuiteClass = type[Suite[Any]]
FIXED = ("store", "open_store", "fresh_store", "db", "variants")
"""What an enrolment may not replace, besides the clauses and the helpers that assert."""


@dataclass(frozen=True)
class ClauseSpec:
    clause: str
    needs: tuple[str, ...]
    fingerprint: str
    data: str
    note: str = ""
    promise: str = ""
    source: tuple[str, int] = ("", 0)

    @classmethod
    def of(cls, name: str, function: object, owner: type | None, data: bool = True) -> "ClauseSpec":
        label = label_of(function) or Label()
        hashes = fingerprint(function, owner), data_fingerprint(function, owner) if data else ""
        written = function_of(function)
        source = (
            (written.__code__.co_filename, written.__code__.co_firstlineno) if written else ("", 0)
        )
        promise = promise_of(name.rpartition(".")[2], written or function)
        return cls(label.id or name, label.needs, *hashes, label.note, promise, source)


@dataclass
class EnrolmentSpec:
    """An enrolment, or a module's plain tests, with every name resolved."""

    key: Key
    providers: list[str] = field(default_factory=list)
    tests: dict[str, ClauseSpec] = field(default_factory=dict)
    schema: object = None
    supports: dict[str, frozenset[str]] = field(default_factory=dict)
    known_failures: list[tuple[KnownFailure, list[str]]] = field(default_factory=list)
    unobserved: str = ""
    contract: str = ""
    plain: bool = False
    existing: bool = False
    """Whether these are plain tests of an existing suite, which use the application's database."""
    problems: list[Problem] = field(default_factory=list)

    def refuse(self, code: str, cause: str, cure: str) -> None:
        self.problems.append(problem(code, f"{self.key.enrolment} {cause}", cure))

    def add_test(self, name: str, function: object, owner: type | None) -> None:
        self.tests[name] = ClauseSpec.of(name, function, owner)
        if is_redefinition(function):
            cause = f"has two tests named {name}, and Python keeps only the last."
            self.refuse("overridden-clause", cause, "Give each a name of its own.")

    def clauses(self, shorten: Callable[[str], str]) -> dict[str, Clause]:
        """Gives the clauses as the record holds them.

        `shorten` makes a file's path fit to be shown.
        """
        merged: dict[str, Clause] = {}
        for _, test in sorted(self.tests.items()):
            earlier = merged.get(test.clause, Clause(""))
            needs = tuple(sorted({*earlier.needs, *test.needs}))
            merged[test.clause] = Clause(
                f"{earlier.fingerprint} {test.fingerprint}".strip(),
                needs,
                f"{earlier.data or ''} {test.data}".strip(),
                f"{earlier.promise} {test.promise}".strip(),
                earlier.source or f"{shorten(test.source[0])}:{test.source[1]}",
            )
        return merged

    def read(self, given: Mapping[str, Any], registry: Registry) -> None:
        """Takes the declarations that an enrolment and the marker have in common."""
        self.providers = self.provider_names(given["providers"], registry)
        if not self.providers and not self.problems:
            cure = 'Give it `providers`, such as ["memory"] or SQL.'
            self.refuse("no-providers", "names no provider, so it runs nowhere.", cure)
        if is_schema(given["schema"]):
            self.schema = hashable(given["schema"])
        else:
            cure = "Use a MetaData (such as Base.metadata), alembic(path) or a function of `db`."
            self.refuse("bad-declaration", f"has {given['schema']!r} as its schema.", cure)
        if given["unobserved"] is not None:
            self.unobserved = self.reason(given["unobserved"], "unobserved")
        failures = given["known_failures"]
        for failure in failures if isinstance(failures, list | tuple | set) else [failures]:
            self._read_failure(failure, registry)

    def provider_names(self, given: Any, registry: Registry) -> list[str]:
        resolved = []
        for name in self.names(given, "providers"):
            if name in SQL:
                resolved += registry.sql_names()
            elif name in registry.entries:
                resolved.append(name)
            else:
                cure = choices(name, registry.entries)
                self.refuse("unknown-provider", f"names an unknown provider, {name}.", cure)
        return list(dict.fromkeys(resolved))

    def names(self, given: Any, what: str) -> tuple[str, ...]:
        if given is None:
            return ()
        if isinstance(given, Iterable):
            items: Iterable[Any] = names(given)
            listed = [name for one in items for name in (one if one is SQL else [one])]
            if all(isinstance(name, str) for name in listed):
                return tuple(sorted(listed) if isinstance(given, set | frozenset) else listed)
        self.refuse("bad-declaration", f"has {given!r} as its {what}.", "Use a list of names.")
        return ()

    def check_known_clauses(self, ids: Iterable[str]) -> None:
        known = set(ids)
        for failure, _ in self.known_failures:
            if failure.clause not in known:
                cause = f"has a known failure of an unknown clause, {failure.clause}."
                self.refuse("unknown-clause", cause, choices(failure.clause, known))

    def _read_failure(self, failure: object, registry: Registry) -> None:
        if not isinstance(failure, KnownFailure):
            cure = 'Write each as KnownFailure("ID", on="provider", reason="why").'
            self.refuse("bad-declaration", f"has {failure!r} among its known_failures.", cure)
            return
        raises = failure.raises if isinstance(failure.raises, tuple) else (failure.raises,)
        if failure.raises and not all(isinstance(error, type) for error in raises):
            cure = "Use an exception class, or a tuple of them."
            self.refuse("bad-declaration", f"has a known failure that raises {raises!r}.", cure)
        elif self.reason(failure.reason, f"the known failure of {failure.clause}"):
            on = self.providers if failure.on is None else self.provider_names(failure.on, registry)
            self.known_failures.append((failure, on))

    def reason(self, reason: object, what: str) -> str:
        if isinstance(reason, str) and reason.strip():
            return reason
        self.refuse("bad-declaration", f"gives no reason for {what}.", "Say why, in words.")
        return ""


def is_suite(value: object) -> bool:
    return issubclass(type(value), type) and Suite in getattr(value, "__mro__", ())


def is_enrolment(cls: type) -> bool:
    create = getattr(cls, "create", None)
    return callable(create) and not getattr(create, "__isabstractmethod__", False)


def suite_of(cls: SuiteClass) -> SuiteClass:
    """The nearest ancestor that is no enrolment and that brings clauses."""
    suites = [base for base in cls.__mro__ if base in DEFINED and not is_enrolment(base)]
    for base in suites:
        if all(DEFINED[base].keys() != DEFINED.get(parent, {}).keys() for parent in base.__bases__):
            return base
    # A suite may have a `create` of its own, as a placeholder.
    eldest = [base for base in reversed(cls.__mro__) if DEFINED.get(base)]
    return next(iter(eldest or suites), cls)


def contract_of(cls: type) -> type | None:
    for base in cls.__mro__:
        for generic in vars(base).get("__orig_bases__", ()):
            for argument in get_args(generic) if is_suite(get_origin(generic)) else ():
                contract = get_origin(argument) or argument
                if isinstance(contract, type) and contract not in (object, Any):
                    return contract
    return None


def declare(cls: SuiteClass, name: str, module: str, registry: Registry) -> EnrolmentSpec:
    suite, contract = suite_of(cls), contract_of(cls)
    spec = EnrolmentSpec(Key(suite.__name__, name, module))
    spec.contract = class_name(contract) if contract else ""
    written = {n: t for base in cls.__mro__ for n, t in DEFINED.get(base, {}).items()}
    for method, test in written.items():
        spec.add_test(method, test, cls)
    settings = ("providers", "schema", "known_failures", "unobserved")
    spec.read({name: getattr(cls, name) for name in settings}, registry)
    spec.check_known_clauses(test.clause for test in spec.tests.values())
    _read_capabilities(cls, spec, registry)
    for method in _overridden(cls, suite, written):
        cure = "Remove the override. Declare a difference with a capability or a KnownFailure."
        spec.refuse("overridden-clause", f"replaces or removes {method} of its suite.", cure)
    if not written:
        cure = "Give the suite methods whose names start with test_."
        spec.refuse("no-clauses", "has no clauses, so it proves nothing.", cure)
    if issubclass(cls, TestCase):
        cause = "is a unittest.TestCase, which pytest cannot run once per provider."
        spec.refuse("unittest", cause, "Remove TestCase from its bases, and use plain asserts.")
    return spec


def _overridden(cls: SuiteClass, suite: SuiteClass, written: dict[str, object]) -> Iterator[str]:
    mixed_in = {name: test for base in cls.__mro__ for name, test in tests_of(base).items()}
    for name, test in (mixed_in | written).items():
        if inspect.getattr_static(cls, name, None) is not test:
            yield name
    # An emptied helper weakens every clause that calls it, and another `store` is another store.
    for name in dict.fromkeys(name for base in suite.__mro__[:-1] for name in vars(base)):
        theirs = inspect.getattr_static(suite, name)
        if name not in written and inspect.getattr_static(cls, name) is not theirs:
            if name in FIXED or asserts_something(theirs):
                yield name


def _read_capabilities(cls: SuiteClass, spec: EnrolmentSpec, registry: Registry) -> None:
    offered = {
        name
        for base in cls.__mro__
        if base in suite_of(cls).__mro__ or not is_enrolment(base)
        for name in vars(base).get("capabilities", ())
    }
    claims = cls.supports if isinstance(cls.supports, Mapping) else {None: cls.supports}
    named = {need for test in spec.tests.values() for need in test.needs}
    for on, given in claims.items():
        claimed = frozenset(spec.names(given, "supports"))
        named |= claimed
        for provider in spec.providers if on is None else spec.provider_names(on, registry):
            spec.supports[provider] = spec.supports.get(provider, frozenset()) | claimed
    implied = {n for base in cls.__mro__ for n in names(vars(base).get("sql_capabilities", ()))}
    named |= implied
    for provider in spec.providers:
        if registry.entries[provider].sql and not spec.unobserved:
            spec.supports[provider] = spec.supports.get(provider, frozenset()) | implied
    for name in sorted(named - offered):
        cause = f"names {name}, which is not among the capabilities of {spec.key.suite}."
        spec.refuse("unknown-capability", cause, choices(name, offered))
    checks = [vars(base)["check_claims"] for base in cls.__mro__ if "check_claims" in vars(base)]
    for claimed in {spec.supports.get(name, frozenset()) for name in spec.providers}:
        for base, capability, hooks in _inherited(cls, "hooks"):
            for hook in names(hooks) if capability in claimed else ():
                if _lacks(cls, hook, base):
                    cause = f"claims {capability}, but has no method {hook}."
                    spec.refuse("missing-hook", cause, f"Define {hook}, or drop the claim.")
        for check in checks:
            try:
                check.__get__(None, cls)(claimed)
            except ValueError as error:
                cause = "claims capabilities that its suite refuses."
                spec.refuse("bad-declaration", cause, str(error))


def variants_of(cls: SuiteClass) -> dict[str, dict[str, str | Collection[str]]]:
    merged: dict[str, dict[str, str | Collection[str]]] = {}
    for _, argument, values in _inherited(cls, "variants"):
        for value, needs in values.items():
            merged.setdefault(argument, {}).setdefault(value, needs)
    return merged


def _inherited(cls: SuiteClass, table: str) -> Iterator[tuple[type, str, Any]]:
    """The entries of `hooks` or `variants` in every base, where Python would read only the first.

    A suite may replace an entry of its own ancestors', but not one of another mixin's.
    """
    entries = [(b, k, v) for b in cls.__mro__ for k, v in vars(b).get(table, {}).items()]
    for base, key, value in entries:
        heirs = (b for b, k, _ in entries if k == key and base in b.__mro__[1:])
        if all(is_enrolment(heir) and heir is not suite_of(cls) for heir in heirs):
            yield base, key, value


def _lacks(cls: SuiteClass, hook: str, declarer: type) -> bool:
    """Says whether the enrolment lacks a hook.

    A suite may declare a hook, for its signature; that is not the enrolment's own.
    """
    method = getattr(cls, hook, None)
    suites = [suite_of(cls), *([] if is_enrolment(declarer) else [declarer])]
    return not callable(method) or any(method is getattr(suite, hook, None) for suite in suites)
