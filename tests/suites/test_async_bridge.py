"""Nothing async that a store gives out reaches a synchronous clause without being run."""

import asyncio
import subprocess
import sys
from contextlib import asynccontextmanager, closing
from contextvars import ContextVar
from dataclasses import dataclass
from functools import partial
from types import SimpleNamespace

import anyio
import pytest

from storeproof.declarations.handles import Handles
from storeproof.problems import StoreproofError

OPEN = ContextVar("open", default=None)


class Writer:
    def __init__(self, store):
        self.store = store

    async def put(self, value):
        await self.store.put(value)


class Store:
    def __init__(self):
        self.values, self.log = [], []
        self.writer = Writer(self)
        self.put_zero = partial(self.put, 0)

    async def put(self, value):
        await asyncio.sleep(0)
        (self.values if OPEN.get() is None else OPEN.get()).append(value)

    async def writers(self):
        return [self.writer]

    def fenced(self):
        return self.writer

    async def through(self, writer, value):
        await writer.put(value)

    @property
    async def size(self):
        return len(self.values)

    async def scan(self):
        with anyio.CancelScope():
            try:
                for value in self.values:
                    yield value
            finally:
                self.log.append("scan closed")

    @asynccontextmanager
    async def transaction(self):
        pending = []
        token = OPEN.set(pending)
        with anyio.CancelScope():
            try:
                yield self
            finally:
                OPEN.reset(token)
        self.values += pending

    async def call(self, callback):
        result = callback()
        return await result if asyncio.iscoroutine(result) else result

    async def wait(self):
        try:
            await asyncio.Event().wait()
        finally:
            self.log.append("cancelled")

    async def __call__(self):
        return "called"

    def __len__(self):
        return len(self.values)


@pytest.fixture
def opened():
    made = []

    def opened(create, awaitable=False):
        made.append(Handles(create, shared=False, awaitable=awaitable))
        return made[-1].open({})

    yield opened
    for handles in made:
        handles.close()


async def create_async():
    return Store()


def test_every_way_to_a_coroutine_runs_it(opened):
    store = opened(Store)

    store.put_zero()
    store.writer.put(1)
    store.fenced().put(2)
    store.writers()[0].put(3)
    store.through(store.fenced(), 4)

    assert list(store.scan()) == [0, 1, 2, 3, 4]
    assert (store.size, len(store), store()) == (5, 5, "called")
    assert isinstance(store, Store)
    assert store.fenced() == store.writer


def test_a_facade_with_no_async_method_of_its_own_is_bridged(opened):
    @dataclass(slots=True)
    class Facade:
        inner: Store

        def put(self, value):
            return self.inner.put(value)

    store = opened(lambda: Facade(Store()))

    assert store.put(1) is None
    assert store.inner.values == [1]


def test_a_synchronous_store_is_left_as_it_is(opened):
    assert type(opened(lambda: {"a": 1})) is dict


def test_so_is_one_that_holds_a_handle_which_is_bridged_already(opened):
    service = SimpleNamespace(inner=opened(Store))

    assert opened(lambda: service) is service


def test_a_with_block_is_one_task_from_entry_to_exit(opened):
    store = opened(Store)

    with store.transaction() as inside:
        inside.put(1)
        with store.transaction():
            store.put(2)
        assert store.values == [2]
    with pytest.raises(KeyError), store.transaction():
        store.put(3)
        raise KeyError
    store.put(4)

    assert store.values == [2, 1, 4]


def test_a_stream_that_is_left_early_is_closed(opened):
    store = opened(Store)
    store.put(1)
    store.put(2)

    with closing(store.scan()) as values:
        assert next(values) == 1

    assert store.log == ["scan closed"]


def test_a_callback_may_await_the_store_but_not_block_its_loop(opened):
    store = opened(Store)

    async def callback():
        await store.put(1)

    store.call(callback)
    assert store.values == [1]
    with pytest.raises(StoreproofError, match="async-callback"):
        store.call(lambda: store.put(2))


@pytest.mark.parametrize("decorate", [lambda create: create, asynccontextmanager])
def test_an_async_create_is_left_in_the_task_that_entered_it(decorate):
    ended = []

    async def create():
        async with anyio.create_task_group():
            yield Store()
        ended.append(True)

    with closing(Handles(decorate(create), shared=False, awaitable=False)) as handles:
        store = handles.open({})
        store.put(1)

    assert ended == [True]
    with pytest.raises(StoreproofError, match="closed-store"):
        store.put(2)


def test_a_background_task_that_fails_is_reported_when_the_store_closes():
    async def create():
        async def fail():
            raise KeyError

        async with asyncio.TaskGroup() as tasks:
            store = Store()
            store.failing = tasks.create_task(fail())
            yield store

    handles = Handles(create, shared=False, awaitable=False)
    handles.open({}).put(1)

    with pytest.raises(ExceptionGroup):
        handles.close()


def test_an_async_test_awaits_a_store_that_lives_on_another_loop(opened):
    store = opened(create_async, awaitable=True)

    async def body():
        async with store.transaction():
            await store.put(1)
            await (await store.writers())[0].put(2)
            assert store.values == []
        waiting = asyncio.ensure_future(store.wait())
        await asyncio.sleep(0)
        await store.size
        waiting.cancel()
        async with asyncio.timeout(60):
            while "cancelled" not in store.log:
                await store.size
        return [value async for value in store.scan()]

    assert asyncio.run(body()) == [1, 2]


def test_a_store_that_is_stuck_in_a_thread_does_not_keep_the_process_alive():
    script = """if True:
        import asyncio, threading
        from storeproof.concurrency.loop import LoopThread
        started = threading.Event()
        loop = LoopThread()
        loop.submit(asyncio.to_thread(lambda: started.set() or threading.Event().wait()))
        started.wait()
        loop.close()
    """
    assert subprocess.run([sys.executable, "-c", script], timeout=120).returncode == 0


DJANGO = """
    import django, pytest
    from django.conf import settings

    settings.configure(INSTALLED_APPS=["django.contrib.auth", "django.contrib.contenttypes"])
    django.setup()
    from django.contrib.auth.models import Group
    from storeproof.declarations.handles import Handles

    class Groups:
        def __init__(self): self.groups = Group.objects
        def make(self, name): return self.groups.model(name=name)
        def all(self): return [self.make("admins")]

    class Facade(Groups):
        def add_none(self): return self.groups.abulk_create([])

    class AsyncGroups(Groups):
        async def make(self, name): return Group(name=name)
        async def all(self): return [Group(name="admins")]

    @pytest.mark.parametrize("kind", [Groups, Facade, AsyncGroups])
    def test_it(kind):
        store = Handles(kind, shared=False, awaitable=False).open({})

        assert (type(store) is kind) == (kind is Groups)
        assert {type(store.make("admins")), type(store.all()[0])} == {Group}
        assert kind is not Facade or store.add_none() == []
"""


def test_a_django_manager_makes_no_store_async_and_a_model_is_never_wrapped(project):
    project.write("test_it.py", DJANGO)

    assert "3 passed" in project.pytest().output


@dataclass(order=True)
class Row:
    name: str

    def __str__(self):
        return self.name

    async def reload(self):
        return self.name


def test_a_synchronous_store_with_an_async_part_gives_its_data_as_it_is(opened):
    class Rows:
        def __init__(self):
            self.client = Store()

        def make(self, name):
            return Row(name)

        def writer(self):
            return self.client.writer

    store = opened(Rows)

    assert type(store.make("a")) is Row
    assert store.writer().put(1) is None


def test_what_must_be_wrapped_still_prints_and_sorts(opened):
    class Rows:
        async def all(self):
            return [Row("b"), Row("a")]

    rows = sorted(opened(Rows).all())

    assert [(str(row), f"{row}", row.reload()) for row in rows] == [("a",) * 3, ("b",) * 3]
