"""LangGraph's own savers, with no hook."""

from langgraph.checkpoint.base import empty_checkpoint
from langgraph.checkpoint.postgres import PostgresSaver
from langgraph.checkpoint.postgres.aio import AsyncPostgresSaver
from langgraph.checkpoint.sqlite import SqliteSaver
from langgraph.checkpoint.sqlite.aio import AsyncSqliteSaver

from storeproof import Suite

THREAD = {"configurable": {"thread_id": "t", "checkpoint_ns": ""}}
SYNC = {"sqlite": SqliteSaver, "postgres": PostgresSaver}
ASYNC = {"sqlite": AsyncSqliteSaver, "postgres": AsyncPostgresSaver}


def schema(db):
    with SYNC[db.provider].from_conn_string(db.dsn) as saver:
        saver.setup()


class SaverSuite(Suite[object]):
    providers = ["sqlite", "postgres"]
    schema = staticmethod(schema)

    def latest(self, saver):
        found = getattr(saver, f"{self.prefix}get_tuple")(THREAD)
        return found.checkpoint["channel_values"]["items"] if found else []

    def put(self, saver, items):
        versions = {"items": "".join(items)}
        checkpoint = empty_checkpoint()
        checkpoint.update(channel_values={"items": items}, channel_versions=versions)
        getattr(saver, f"{self.prefix}put")(THREAD, checkpoint, {}, versions)

    def test_caught_two_runs_extend_one_thread(self, store, interleave):
        interleave(*(lambda s, x=x: self.put(s, [*self.latest(s), x]) for x in "ab"))
        assert sorted(self.latest(store)) == ["a", "b"]

    def test_ok_a_checkpoint_is_read_whole(self, store, interleave):
        writer, reader = interleave(lambda s: self.put(s, ["a"]), self.latest, preemptions=1)
        assert writer.ok and reader.value in ([], ["a"])

    def test_ok_a_crash_leaves_it_whole_or_absent(self, store, crash):
        crash(lambda saver: self.put(saver, ["a"]))
        assert self.latest(store) in ([], ["a"])


class TestSync(SaverSuite):
    prefix = ""

    def create(self, db):
        with SYNC[db.provider].from_conn_string(db.dsn) as saver:
            saver.setup()
            yield saver


class TestAsync(SaverSuite):
    prefix = "a"

    async def create(self, db):
        async with ASYNC[db.provider].from_conn_string(db.dsn) as saver:
            await saver.setup()
            yield saver
