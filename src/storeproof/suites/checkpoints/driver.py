"""The saver as clauses use it."""

from collections.abc import Callable, Iterable, Sequence
from typing import Any

from langchain_core.runnables import RunnableConfig
from langgraph.checkpoint.base import CheckpointTuple

from storeproof.hazards import Race
from storeproof.suites.checkpoints.apis import APIS, Api, Listing
from storeproof.suites.checkpoints.deadlines import Blocked
from storeproof.suites.checkpoints.drafts import CHILD, TASK, THREAD, Draft, at, copied
from storeproof.suites.checkpoints.views import assert_same, brief
from storeproof.suites.kit.clauses.base import all_succeed

Survey = dict[str, object]


class Driver:
    def __init__(self, api: Api, race: Race) -> None:
        self._race = race
        self.api = api
        self.call = api.call
        self._versions: list[Any] = [None]

    def but(self, *, handle: Any = None, api: str = "", deadline: float = 0) -> "Driver":
        """On another handle, through the other API or with another deadline."""
        kind, now = APIS[api] if api else type(self.api), self.api
        handle = now.handle if handle is None else handle
        other = Driver(kind(handle, now.workers, deadline or now.deadline), self._race)
        other._versions = self._versions
        return other

    def next_version(self, current: object) -> Any:
        ask = self.api.saver.get_next_version
        return self.api.plain("get_next_version", lambda: ask(current, None))

    def version(self, number: int) -> Any:
        """The same in every thread and namespace, where values kept by version could collide."""
        while len(self._versions) <= number:
            self._versions.append(self.next_version(self._versions[-1]))
        return self._versions[number]

    def draft(
        self,
        number: int,
        values: dict[str, Any] | None = None,
        *,
        parent: Draft | None = None,
        thread: object = THREAD,
        ns: str = "",
        emptied: Iterable[str] = (),
        metadata: dict[str, Any] | None = None,
    ) -> Draft:
        """`values` are the channels that change. An `emptied` one gets a version but no value."""
        if parent:
            thread, ns = parent.thread, parent.ns
        if values is None:
            # Some savers keep primitives in one place and other values in another.
            label = ascii([thread, ns, number])
            values = {"items": [label], "text": label}
        new = dict.fromkeys([*values, *emptied], self.version(number))
        held = (parent.values if parent else {}) | values
        return Draft(
            thread,
            ns,
            number,
            parent.number if parent else None,
            {name: value for name, value in held.items() if name in values or name not in new},
            (parent.versions if parent else {}) | new,
            new,
            {"source": "loop", "step": number, "parents": {}} | (metadata or {}),
        )

    def put(self, draft: Draft) -> Draft:
        __tracebackhide__ = True
        self.call("put", *draft.arguments())
        return draft

    def add(self, number: int, values: dict[str, Any] | None = None, **options: Any) -> Draft:
        __tracebackhide__ = True
        return self.put(self.draft(number, values, **options))

    def write(
        self, draft: Draft, writes: Sequence[tuple[str, Any]], task: str = TASK, **path: str
    ) -> None:
        __tracebackhide__ = True
        self.call("put_writes", draft.config, copied(list(writes)), task, **path)
        draft.writes += [(task, channel, value) for channel, value in writes]

    def chain(self, numbers: Iterable[int], **options: Any) -> list[Draft]:
        """Each the child of the last."""
        drafts: list[Draft] = []
        for number in numbers:
            drafts.append(self.add(number, parent=drafts[-1] if drafts else None, **options))
        return drafts

    def history(
        self, thread: object = THREAD, namespaces: Iterable[str] = ("", CHILD), length: int = 2
    ) -> list[Draft]:
        """In each namespace, a chain with the same ids, a write on each and a carried value."""
        drafts: list[Draft] = []
        for ns in namespaces:
            parent = None
            for number in range(1, length + 1):
                label = ascii([thread, ns, number])
                values = {"items": [label]} | ({} if parent else {"carried": [label]})
                parent = self.add(number, values, parent=parent, thread=thread, ns=ns)
                self.write(parent, [("items", f"write on {label}")])
                drafts.append(parent)
        return drafts

    def get(self, config: RunnableConfig) -> CheckpointTuple | None:
        __tracebackhide__ = True
        found: CheckpointTuple | None = self.call("get_tuple", config)
        return found

    def read(self, draft: Draft) -> CheckpointTuple:
        __tracebackhide__ = True
        if (found := self.get(draft.config)) is None:
            raise AssertionError(f"get_tuple gave None for a stored checkpoint: {draft.config}")
        return found

    def listing(self, config: RunnableConfig | None, **options: Any) -> Listing:
        __tracebackhide__ = True
        unset = {"filter": None, "before": None, "limit": None}
        return self.api.listing(config, **unset | options)

    def survey(self, drafts: Sequence[Draft]) -> Survey:
        """What each way of reading shows of these checkpoints and their namespaces."""
        seen: Survey = {_name(draft): brief(self.get(draft.config)) for draft in drafts}
        for place in dict.fromkeys((draft.thread, draft.ns) for draft in drafts):
            seen[f"latest of {place}"] = brief(self.get(at(*place)))
            seen[f"list of {place}"] = [brief(found) for found in self.listing(at(*place))]
        return seen

    def assert_holds(
        self, kept: Sequence[Draft], gone: Sequence[Draft] = (), when: str = ""
    ) -> None:
        """Their namespaces hold `kept` and nothing else."""
        __tracebackhide__ = True
        assert_same(self.survey([*kept, *gone]), holding(kept, gone), when)

    def together(self, *actors: Callable[[], object]) -> None:
        """Runs them at once on the one saver, as LangGraph does. Each call has its own deadline."""
        all_succeed(self._race(*(lambda _, actor=actor: actor() for actor in actors)))


def holding(kept: Sequence[Draft], gone: Sequence[Draft] = ()) -> Survey:
    """What a survey of `kept` and `gone` should show."""
    due: Survey = {_name(draft): None for draft in gone} | {_name(d): brief(d) for d in kept}
    for place in dict.fromkeys((draft.thread, draft.ns) for draft in [*kept, *gone]):
        here = sorted((d for d in kept if (d.thread, d.ns) == place), key=lambda d: -d.number)
        due[f"latest of {place}"] = brief(here[0]) if here else None
        due[f"list of {place}"] = [brief(draft) for draft in here]
    return due


def refusal(action: Callable[[], object], kind: type[Exception] = Exception) -> Exception | None:
    """What `action` raised, if anything. Blocking is no refusal."""
    __tracebackhide__ = True
    try:
        action()
    except Blocked:
        raise
    except kind as error:
        return error
    return None


def _name(draft: Draft) -> str:
    return f"checkpoint {draft.number} of {draft.thread, draft.ns}"
