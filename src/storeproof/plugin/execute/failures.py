"""Says where a test failed: the application's line, and the statement that its database refused."""

import ast
import linecache
import os
import re
import traceback
import warnings
from collections.abc import Callable, Iterator
from contextlib import suppress
from functools import lru_cache
from pathlib import Path
from types import FrameType
from typing import NamedTuple

import pytest

from storeproof.coverage_gate.record import Failure
from storeproof.findings.places import Place, Places, function_name
from storeproof.observe.callers import frames, is_application
from storeproof.observe.dispatch import own_work
from storeproof.observe.errors import follows_earlier_error
from storeproof.observe.operations import Operation
from storeproof.observe.sql.shorten import shortened
from storeproof.plugin.execute.outcomes import causes
from storeproof.problems import one_line, summarize, without_colours
from storeproof.systems import command_line, relative_path

MAX_REMEMBERED = 200
MAX_SQL_READ = 20_000
MAX_DETAILS = 8
MAX_LINE = 200
MAX_CODE_LINES = 8
_HIDE = "__tracebackhide__"


class _Refused(NamedTuple):
    """A driver's error. The error itself is not kept, since its frames hold connections open."""

    kind: type
    connection: int
    sql: str
    error: str
    place: Place | None


class Failures:
    def __init__(self, root: Path, redact: Callable[[str], str]) -> None:
        self._places = Places(root)
        self._redact = redact
        self._refused: dict[int, _Refused] = {}
        """By the error's `id()`. It outlasts a test, as the error of a wider fixture does."""

    def begin(self, item: pytest.Item) -> None:
        self._places.test_file = str(item.path)
        self._places.test_class = getattr(item, "cls", None) or object

    @own_work()
    def note(self, operation: Operation, error: BaseException) -> None:
        """Notes who is sending a statement that has failed.

        The traceback may not show it, as when a thread or a task sends it.
        """
        with suppress(Exception):  # The application must get the driver's error, and no other.
            self._note(operation, error)

    def _note(self, operation: Operation, error: BaseException) -> None:
        connection, sql = id(operation.connection), operation.sql or operation.kind.upper()
        earlier = (one for one in reversed(self._refused.values()) if one.connection == connection)
        if follows_earlier_error(error) and (first := next(earlier, None)):
            refused = first._replace(kind=type(error))
        else:
            stack = [(frame, frame.f_lineno) for frame in frames()]
            place = self._places.of(sql)[0] or self._innermost(stack)
            refused = _Refused(type(error), connection, sql, summarize(error), place)
        self._refused.pop(id(error), None)
        self._refused[id(error)] = refused
        if len(self._refused) > MAX_REMEMBERED:
            self._refused.pop(next(iter(self._refused)), None)

    @own_work()
    def describe(self, item: pytest.Item, error: BaseException, replay_options: str) -> Failure:
        failure = Failure()
        # The test may have removed the working folder, or still have `os` mocked.
        with suppress(Exception):
            failure.replay = self._redact(replay_command(item, replay_options))
            self._fill_in(failure, item, error)
        return failure

    def _fill_in(self, failure: Failure, item: pytest.Item, error: BaseException) -> None:
        stack = [*traceback.walk_tb(error.__traceback__)][::-1]
        in_test = [one for one in stack if one[0].f_code.co_filename == str(item.path)]
        test_place, place = self._innermost(in_test[-1:]), self._innermost(stack)
        if refused := next(self._refusals(error), None):
            failure.statement = shown_statement(self._redact(refused.sql))
            failure.error = one_line(self._redact(refused.error))
            place = refused.place or place
        else:
            lines = without_colours(self._redact(_message(error))).strip().splitlines()[1:]
            failure.details = [line[:MAX_LINE] for line in lines if line.strip()][:MAX_DETAILS]
        if place:
            failure.source, failure.function = f"{place.file}:{place.line}", place.function
            failure.code = self._redact(_code_at(place.path, place.line))[:MAX_LINE]
        if test_place:
            failure.test_source = f"{test_place.file}:{test_place.line}"

    def _refusals(self, error: BaseException) -> Iterator[_Refused]:
        for link in causes(error):
            if (refused := self._refused.get(id(link))) and refused.kind is type(link):
                yield refused

    def _innermost(self, stack: list[tuple[FrameType, int]]) -> Place | None:
        """Gives the project's innermost line, or else a library's, as for an installed suite."""
        of_library = None
        for frame, line in stack:
            module, code = frame.f_globals.get("__name__") or "", frame.f_code
            if _HIDE in code.co_varnames or _HIDE in frame.f_globals:
                continue
            function = function_name(code.co_qualname)
            if file := self._places.file_name(code.co_filename, module):
                return Place(file, line, function, code.co_filename)
            if not of_library and is_application(module) and os.path.isfile(code.co_filename):
                depth = module.count(".") + 1 + code.co_filename.endswith("__init__.py")
                file = "/".join(Path(code.co_filename).parts[-depth:])
                of_library = Place(file, line, function, code.co_filename)
        return of_library


def replay_command(item: pytest.Item, options: str, program: str = "pytest") -> str:
    path = relative_path(item.path, item.config.invocation_params.dir)
    node = command_line(f"{path}::{item.nodeid.partition('::')[2]}")
    return f"{program} {node}{options}"


def shown_statement(sql: str) -> str:
    return one_line(shortened(re.sub(r"\s+", " ", sql[:MAX_SQL_READ]).strip()))


@lru_cache(maxsize=256)
def _code_at(path: str, line: int) -> str:
    """Gives the line with those that it continues, since by itself it may be only `).all()`."""
    lines, spans = linecache.getlines(path), [(line, line)]
    with (
        suppress(SyntaxError, ValueError, RecursionError),
        warnings.catch_warnings(action="ignore"),
    ):
        for node in ast.walk(ast.parse("".join(lines))):
            is_block = hasattr(node, "body") or hasattr(node, "cases")
            if isinstance(node, ast.expr | ast.stmt) and not is_block:
                if node.lineno <= line <= (last := node.end_lineno or node.lineno):
                    spans.append((node.lineno, last))
    # The nodes come outermost first. Of a long one, only a part would be shown.
    first, last = next((one for one in spans[1:] if one[1] - one[0] < MAX_CODE_LINES), spans[0])
    return " ".join(text.strip() for text in lines[first - 1 : last])


def _message(error: BaseException) -> str:
    try:
        return str(error)
    except Exception:
        return ""
