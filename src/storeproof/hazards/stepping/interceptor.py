"""Turns a driver's operations, and `db.step`, into steps of the actor that sent them."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from functools import partial

from storeproof.concurrency.awaitables import running_loop
from storeproof.hazards.actor.attempt import ActorStopped
from storeproof.hazards.actor.environment import Environment
from storeproof.hazards.actor.running import RunningActor, current_actor
from storeproof.hazards.stepping.division import divided
from storeproof.hazards.stepping.model import Step
from storeproof.observe.callers import hides_parameters, is_connection_set_up, source_line
from storeproof.observe.dispatch import Send, intercepting
from storeproof.observe.drivers import install
from storeproof.observe.operations import Operation, Sending, TrackedConnection, WouldWait
from storeproof.observe.patching import forget_fetches
from storeproof.problems import count_of, summarize

Claim = Callable[[], RunningActor | None]
"""Says whose a step on the test's database is, when its thread is no actor's."""

MAX_VALUES_LENGTH = 2000
_CHANGING = ("INSERT", "UPDATE", "DELETE", "MERGE", "REPLACE", "CREATE", "ALTER", "DROP")
_claims: list[Claim] = []


@contextmanager
def taking_steps(environment: Environment, claim: Claim = lambda: None) -> Iterator[None]:
    install()
    _claims.append(claim)
    try:
        with intercepting("step", partial(_intercept, environment, claim)):
            yield
    finally:
        _claims.remove(claim)
        forget_fetches()


def actor_for_mark() -> RunningActor | None:
    return current_actor() or (_claims[-1]() if _claims else None)


def mark(label: str) -> None:
    """Takes the step of a call of `db.step`."""
    __tracebackhide__ = True
    if actor := actor_for_mark():
        actor.take_marked(Step("mark", str(label), line=source_line()))


def _intercept(environment: Environment, claim: Claim, send: Send, operation: Operation) -> Sending:
    __tracebackhide__ = True
    connection = operation.connection
    is_open = connection.has_transaction()
    if operation.kind in ("rollback", "close") and not is_open:
        return send(operation)
    commits_changes = operation.kind == "commit" and connection.has_changed
    if not commits_changes and operation.statement.verb not in _CHANGING and is_connection_set_up():
        return send(operation)
    actor = current_actor()
    if actor is None and not connection.is_closed():
        actor = claim() if environment.namespace.is_reached_by(connection) else None
    if actor is None:
        return send(operation)
    if actor.divides_calls and operation.kind == "statement":
        return divided(partial(_as_step, actor), send, operation, actor.note_limit)
    return _as_step(actor, send, operation)


def _as_step(actor: RunningActor, send: Send, operation: Operation) -> Sending:
    __tracebackhide__ = True
    connection, step = operation.connection, _step_for(actor, operation)
    connection.loop = running_loop() if connection.is_async else None
    if connection not in actor.connections:
        is_ours = not connection.is_closed() and actor.environment.namespace.is_reached_by(
            connection
        )
        actor.connections[connection] = is_ours
        if is_ours and step.kind != "rollback":
            yield from _identify(actor.environment, connection)
    step.is_elsewhere = not actor.connections[connection]

    def send_and_note() -> Sending:
        __tracebackhide__ = True
        operation.is_step, operation.no_wait = True, step.no_wait
        step.was_open = connection.is_open
        if operation.kind == "commit" and connection.has_called_function:
            yield from _ask_whether_it_wrote(connection)
        try:
            yield from send(operation)
        except WouldWait:
            raise
        except Exception as error:
            step.result, step.failed = summarize(error), True
            raise
        step.leaves_open = connection.is_open
        step.changed, step.durable = operation.changed, operation.durable
        if _locked_several_rows(operation):
            actor.note_limit(
                "a statement locked several rows, in an order that a search cannot vary"
            )
        if operation.rowcount >= 0:
            step.result = count_of(operation.rowcount, "row")

    try:
        yield from actor.take(step, send_and_note)
    except ActorStopped:
        # An ORM may close the connection, but the server would free its locks only later.
        yield from connection.abort()
        raise


def _ask_whether_it_wrote(connection: TrackedConnection) -> Sending:
    """Asks the server whether the transaction has written.

    PostgreSQL numbers a transaction at its first write. Elsewhere the doubt stays.
    """
    if connection.family == "postgresql" and connection.can_be_asked() and connection.is_open:
        sql = "SELECT count(txid_current_if_assigned())"
        with suppress(Exception):
            connection.has_called_function = int((yield partial(connection.run, sql))) > 0


def _locked_several_rows(operation: Operation) -> bool:
    """Says whether the statement locked several rows in no set order.

    Two such statements can deadlock, and a search switches only between statements.
    """
    connection = operation.connection
    if not operation.statement.locks_in_no_order or connection.reports_busy:
        return False
    return "many" not in operation.method and connection.count_rows(operation) > 1


def _step_for(actor: RunningActor, operation: Operation) -> Step:
    connection, statement = operation.connection, operation.statement
    was_prepared = actor.prepared == (connection, operation.sql)
    actor.prepared = (connection, operation.sql) if operation.kind == "prepare" else None
    step = Step("statement", operation.sql, "", connection, statement.verb, source_line())
    step.statement = statement
    if operation.kind in ("statement", "prepare"):
        step.private = statement.effect == "private" or was_prepared
        step.may_write = statement.may_write
        if not hides_parameters():
            step.values = (
                repr(operation.params)[:MAX_VALUES_LENGTH] if _has_values(operation) else ""
            )
            operation.rows = step.rows if statement.verb == "SELECT" else None
        return step
    step.kind = "commit" if operation.kind == "commit" else "rollback"
    step.text = step.verb = step.kind.upper()
    # A transaction that has only read holds nothing, unless readers block writers, as on SQLite.
    blocks_writers = connection.reports_busy and connection.is_open and connection.has_read
    step.private = not (connection.has_locked or blocks_writers)
    step.may_write = step.kind == "commit" and connection.may_have_written
    return step


def _has_values(operation: Operation) -> bool:
    """Says whether the operation's values can be shown.

    The repr of an iterator has an address, and no values.
    """
    return (isinstance(operation.params, tuple | list | dict) and bool(operation.params)) or (
        isinstance(operation.params, str | bytes | int | float)
    )


def _identify(environment: Environment, connection: TrackedConnection) -> Sending:
    """Learns the server's number for the connection. That means nothing on another server."""
    locks = environment.namespace.locks
    with suppress(Exception):
        if connection.session is None:
            connection.session = locks.session_from_driver(connection)
            if connection.session is None and locks.session_query:
                was_open = connection.is_open
                connection.session = int((yield partial(connection.run, locks.session_query)))
                if not was_open:
                    # It is for the actor's own statement to take the transaction's snapshot.
                    yield connection.roll_back
