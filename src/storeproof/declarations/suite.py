"""What a user writes: a suite, its clauses, and an enrolment's declarations."""

from __future__ import annotations

import inspect
from collections.abc import Callable, Collection, Iterable, Mapping
from dataclasses import KW_ONLY, dataclass
from typing import TYPE_CHECKING, Any, ClassVar, Generic, TypeVar

import pytest

if TYPE_CHECKING:
    from storeproof.providers.api.database import Database

Store = TypeVar("Store")
Test = TypeVar("Test", bound=Callable[..., Any])


class _Providers(tuple[str, ...]):
    """Joins a list or a tuple on either side, as in `["memory"] + SQL`."""

    def __add__(self, other: Iterable[str]) -> _Providers:  # type: ignore[override]
        return _Providers([*self, *other])

    def __radd__(self, other: Iterable[str]) -> _Providers:
        return _Providers([*other, *self])


SQL = _Providers(["<SQL>"])
"""Every SQL provider of the registry. Add others with `["memory", *SQL]`."""


@dataclass(frozen=True)
class Label:
    id: str | None = None
    needs: tuple[str, ...] = ()
    note: str = ""


def clause(
    id: str | None = None, *, needs: str | Iterable[str] = (), note: str = ""
) -> Callable[[Test], Test]:
    """Gives a test an id, the capabilities it needs, and a note for its failures to carry.

    Tests that share an id are one clause.
    """
    if not isinstance(id, str | None):
        raise TypeError('@clause needs its parentheses, as in @clause("CNT-01").')

    def decorate(test: Test) -> Test:
        test.__dict__["storeproof_clause"] = Label(id, names(needs), note)
        return test

    return decorate


def label_of(test: object) -> Label | None:
    label = getattr(getattr(test, "__func__", test), "storeproof_clause", None)
    return label if isinstance(label, Label) else None


def promise_of(name: str, test: object) -> str:
    """What a clause promises, in a sentence: its docstring's first paragraph, or its name."""
    if test.__doc__:
        return " ".join(inspect.cleandoc(test.__doc__).split("\n\n")[0].split())
    return name.removeprefix("test").replace("_", " ").strip().capitalize() + "."


def names(given: str | Iterable[str]) -> tuple[str, ...]:
    return (given,) if isinstance(given, str) else tuple(given)


@dataclass(frozen=True)
class KnownFailure:
    """A clause that is declared to fail. It still runs, and fails the gate once it passes."""

    clause: str
    _: KW_ONLY
    reason: str
    on: str | Iterable[str] | None = None
    """Providers; by default, all of the enrolment's."""
    raises: type[BaseException] | tuple[type[BaseException], ...] | None = None
    """Any other exception is an ordinary failure."""
    case: str | None = None
    """The id of one parametrised case, without the provider."""
    flaky: bool = False
    """Passing does not fail the gate, and earns no tick."""


def tests_of(cls: type) -> dict[str, object]:
    """A class's own clauses, by method name."""
    return {
        name: value
        for name, value in vars(cls).items()
        if label_of(value)
        or (name.startswith("test") and inspect.isfunction(getattr(value, "__func__", value)))
    }


DEFINED: dict[type[Suite[Any]], dict[str, object]] = {}
"""Every subclass, with its clauses as they were written. pytest sees only those it can collect."""


class Suite(Generic[Store]):
    """A contract for `Store`. Its test methods are the clauses.

    A subclass that defines `create(self, db, **options)` is an enrolment: one implementation, on
    some providers. A suite that defines the fixture `store_options` passes those to `create`.
    """

    capabilities: ClassVar[Mapping[str, str]] = {}
    """The optional parts of the contract, each with what it means."""
    sql_capabilities: ClassVar[Collection[str]] = ()
    """Those that a cell on a SQL provider has with no claim, unless its store is `unobserved`."""
    hooks: ClassVar[Mapping[str, str | Collection[str]]] = {}
    """For a capability, the methods that an enrolment must define to claim it."""
    variants: ClassVar[Mapping[str, Mapping[str, str | Collection[str]]]] = {}
    """For an argument of clauses or fixtures, its values, each with the capabilities it needs.

    A clause runs once for each value that the cell can take, and is unsupported if there is none.
    """

    providers: ClassVar[Collection[str]] = ()
    schema: ClassVar[Any] = None
    supports: ClassVar[Collection[str] | Mapping[str, Collection[str]]] = ()
    known_failures: ClassVar[Collection[KnownFailure]] = ()
    unobserved: ClassVar[str | None] = None
    """Why Storeproof cannot see this implementation reach its database."""

    pytestmark = [pytest.mark.usefixtures("_storeproof")]

    def __init_subclass__(cls, **options: Any) -> None:
        super().__init_subclass__(**options)
        DEFINED[cls] = {n: t for base in reversed(cls.__mro__) for n, t in tests_of(base).items()}

    @classmethod
    def check_claims(cls, supports: frozenset[str]) -> None:
        """Raises ValueError, with the cure, if a cell's capabilities make no sense together."""

    # These are the class's fixtures so that a project's own `store` or `db` cannot stand in.

    @pytest.fixture
    def store(self, _storeproof: Any) -> Store:
        store: Store = _storeproof.store()
        return store

    @pytest.fixture
    def open_store(self, _storeproof: Any) -> Callable[..., Store]:
        """Opens another handle on the same storage."""
        opener: Callable[..., Store] = _storeproof.open_store
        return opener

    @pytest.fixture
    def fresh_store(self, _storeproof: Any) -> Callable[..., Store]:
        """Closes every handle, cleans the storage and opens it again, as a property test needs."""
        opener: Callable[..., Store] = _storeproof.fresh_store
        return opener

    @pytest.fixture
    def db(self, request: pytest.FixtureRequest, _storeproof: Any) -> Database:
        """The test's database.

        It also does what pytest-django's `db` does, for the fixtures that ask for that one.
        """
        _storeproof.enable_django(request)
        database: Database = _storeproof.db
        return database
