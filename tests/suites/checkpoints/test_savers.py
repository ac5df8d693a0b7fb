"""The shipped savers under LangGraph itself, and in what the contract leaves open."""

import asyncio
import operator
from typing import Annotated, TypedDict

import pytest
from langgraph.channels.delta import DeltaChannel
from langgraph.checkpoint.base import empty_checkpoint
from langgraph.checkpoint.conformance import checkpointer_test, validate
from langgraph.graph import START, StateGraph
from langgraph.types import Command, interrupt

from storeproof import SQL
from storeproof.suites.checkpoints.memory import MemoryCheckpointSaver
from storeproof.suites.checkpoints.sql import PAGE, SqlCheckpointSaver, metadata

pytestmark = pytest.mark.storeproof(
    suite="Checkpoint savers under LangGraph", schema=metadata, providers=["memory", *SQL]
)

THREAD = {"configurable": {"thread_id": "one"}}


@pytest.fixture
def saver(provider_db):
    if provider_db.provider == "memory":
        return MemoryCheckpointSaver()
    return SqlCheckpointSaver(provider_db.engine)


class State(TypedDict):
    topic: str
    log: Annotated[list, operator.add]


class Review(TypedDict):
    topic: str
    answer: str


def reviewed_graph(saver):
    inner = StateGraph(Review)
    inner.add_node("ask", lambda state: {"answer": interrupt(f"publish {state['topic']}?")})
    review = inner.add_edge(START, "ask").compile()
    outer = StateGraph(State).add_sequence(
        [
            ("write", lambda state: {"log": [f"wrote {state['topic']}"]}),
            ("review", lambda state: {"log": [review.invoke({"topic": state["topic"]})["answer"]]}),
        ]
    )
    return outer.add_edge(START, "write").compile(checkpointer=saver)


@pytest.mark.parametrize("api", ["sync", "async"])
def test_a_graph_runs_with_a_subgraph_an_interrupt_and_a_fork(saver, api):
    def run(given, config):
        # Compiled afresh, so that only the saver can carry the state.
        graph = reviewed_graph(saver)
        if api == "sync":
            return graph.invoke(given, config)
        return asyncio.run(graph.ainvoke(given, config))

    graph = reviewed_graph(saver)
    paused = run({"topic": "cats"}, THREAD)
    assert [one.value for one in paused["__interrupt__"]] == ["publish cats?"]
    namespaces = {one.config["configurable"]["checkpoint_ns"] for one in saver.list(THREAD)}
    assert {ns.partition(":")[0] for ns in namespaces} == {"", "review"}
    assert run(Command(resume="yes"), THREAD) == {"topic": "cats", "log": ["wrote cats", "yes"]}
    original = graph.get_state(THREAD)

    [start] = [state for state in graph.get_state_history(THREAD) if state.next == ("write",)]
    fork = graph.update_state(start.config, {"topic": "dogs"})
    assert [one.value for one in run(None, fork)["__interrupt__"]] == ["publish dogs?"]
    assert run(Command(resume="no"), THREAD) == {"topic": "dogs", "log": ["wrote dogs", "no"]}
    assert graph.get_state(original.config).values == original.values


def joined(items, batches):
    return [*items, *(item for batch in batches for item in batch)]


class Deltas(TypedDict):
    log: Annotated[list, DeltaChannel(joined, snapshot_frequency=5)]


def test_a_delta_channel_survives_pruning_and_copying(saver):
    builder = StateGraph(Deltas).add_node("count", lambda state: {"log": [len(state["log"])]})
    graph = builder.add_edge(START, "count").compile(checkpointer=saver)

    for _ in range(4):
        graph.invoke({"log": ["in"]}, THREAD)
        saver.prune(["one"])
    saver.copy_thread("one", "two")

    log = graph.get_state({"configurable": {"thread_id": "two"}}).values["log"]
    assert log == ["in", 1, "in", 3, "in", 5, "in", 7]
    assert 1 < len(list(saver.list(THREAD))) < 12


def test_langgraphs_own_conformance_package_passes(saver):
    @checkpointer_test(name=type(saver).__name__)
    async def registered():
        yield saver

    results = asyncio.run(validate(registered)).results.values()

    assert [failure for result in results for failure in result.failures] == []
    assert sum(result.tests_passed for result in results) == 81


def put(saver, thread="one", ns="", id="1", **values):
    config = {"configurable": {"thread_id": thread, "checkpoint_ns": ns}}
    return saver.put(config, empty_checkpoint() | {"id": id, "channel_values": values}, {}, {})


def test_a_page_may_end_among_checkpoints_that_share_an_id(saver):
    stored = [put(saver, f"thread {n % 7}", f"ns {n}") for n in range(PAGE + 3)]

    listed = [one.config for one in saver.list(None)]

    assert sorted(listed, key=repr) == sorted(stored, key=repr)


def test_a_copy_overwrites_nothing_in_its_target(saver):
    for thread in ("one", "two"):
        saver.put_writes(put(saver, thread, a=thread), [("a", thread)], "task")
    put(saver, "one", id="2", a="later")

    saver.copy_thread("one", "two")
    saver.copy_thread("two", "two")

    later, first = saver.list({"configurable": {"thread_id": "two"}})
    assert later.checkpoint["channel_values"] == {"a": "later"}
    assert first.checkpoint["channel_values"] == {"a": "two"}
    assert first.pending_writes == [("task", "a", "two")]


def test_a_copy_adds_what_differs_from_its_target_in_any_part_of_the_key(saver):
    def write(thread, ns, id, task, values):
        saver.put_writes(put(saver, thread, ns, id), [("a", value) for value in values], task)

    write("two", "", "1", "task", ["kept"])
    for ns, id, task in (
        ("", "1", "task"),
        ("", "1", "other"),
        ("", "2", "task"),
        ("n", "1", "task"),
    ):
        write("one", ns, id, task, ["first", "second"])

    saver.copy_thread("one", "two")

    listed = saver.list({"configurable": {"thread_id": "two"}})
    values = [sorted(value for *_, value in one.pending_writes) for one in listed]
    both = ["first", "second"]
    assert sorted(values) == [["first", "kept", "second", "second"], both, both]


def test_bad_arguments_are_refused_and_delete_nothing(saver):
    stored = put(saver, "o")

    with pytest.raises(TypeError, match=r"such as \['one'\]"):
        saver.prune("one", strategy="delete")
    with pytest.raises(TypeError, match="run_ids"):
        saver.delete_for_runs("run")
    with pytest.raises(ValueError, match="keep_latest"):
        saver.prune(["o"], strategy="everything")
    with pytest.raises(ValueError, match="checkpoint_id"):
        put(saver, id="x" * 257)

    assert [one.config for one in saver.list(None)] == [stored]
