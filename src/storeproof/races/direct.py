"""Direct calls: finds the call that a statement is part of, and rebuilds one as it begins."""

import inspect
import re
from collections.abc import Iterator
from itertools import takewhile
from types import CellType, FrameType, FunctionType

from storeproof.findings.places import Place, Places, function_name
from storeproof.observe.callers import frames
from storeproof.races.answers import Answer, of_value
from storeproof.races.caller import Replay, commit_the_rest, commit_the_rest_async

_RUNS_OTHERS = re.compile(
    r"(asyncio|threading|concurrent|unittest|_pytest|pluggy|anyio|trio|asgiref|storeproof)(\.|$)"
)
_HALF_OF_A_BLOCK = "__enter__", "__exit__", "__aenter__", "__aexit__", "__next__", "__anext__"
_GENERATOR = inspect.CO_GENERATOR | inspect.CO_ASYNC_GENERATOR
_PASSES_ON = "save", "asave", "delete", "adelete"
_FLUSH = "sqlalchemy.orm.session", "_flush"


class Stacks:
    """Reads the present stack."""

    def __init__(self, places: Places) -> None:
        self._places = places
        self._files: dict[object, tuple[str, bool]] = {}
        """For each code object: its file in the project, and whether it is the tests'."""

    def begin_test(self, file: str, test_class: type) -> None:
        if (file, test_class) != (self._places.test_file, self._places.test_class):
            self._places.test_file, self._places.test_class = file, test_class
            self._files.clear()

    def place(self) -> Place | None:
        """Gives the line that decided to send the statement.

        A flush's listeners and an override of `save` serve many callers, so their caller counts.
        """
        found: Place | None = None
        fallback: Place | None = None
        for frame in _frames_of_the_test():
            code, (file, is_test) = frame.f_code, self._file_of(frame)
            if (frame.f_globals.get("__name__"), code.co_name) == _FLUSH:
                found, fallback = None, fallback or found
            elif file and not is_test and not found:
                here = Place(
                    file, frame.f_lineno, function_name(code.co_qualname), code.co_filename
                )
                if code.co_name in _PASSES_ON and _is_a_model(frame):
                    fallback = here
                else:
                    found = here
            elif is_test and (found or fallback):
                break
        return found or fallback

    def call(self) -> FrameType | None:
        """Gives the frame that test code called on its way to the application.

        The application's own first frame would leave out a decorator such as `atomic`.
        """
        called: FrameType | None = None
        is_above_application = False
        for frame in _frames_of_the_test():
            file, is_test = self._file_of(frame)
            if is_test or _RUNS_OTHERS.match(frame.f_globals.get("__name__", "")):
                is_above_application = False
            elif file or is_above_application:
                called, is_above_application = frame, True
        if called and (called.f_code.co_flags & _GENERATOR or not called.f_back):
            return None
        return None if called and called.f_code.co_name in _HALF_OF_A_BLOCK else called

    def _file_of(self, frame: FrameType) -> tuple[str, bool]:
        code = frame.f_code
        if code not in self._files:
            file = self._places.file_name(code.co_filename, frame.f_globals.get("__name__", ""))
            self._files[code] = file, bool(file) and self._places.is_test_code(file, frame)
        return self._files[code]


def entry_of(frame: FrameType) -> str:
    """Names a frame's function, and the line that called it."""
    code, back = frame.f_code, frame.f_back
    site = f"{back.f_code.co_filename}:{back.f_lineno}" if back else ""
    return f"{code.co_name} {code.co_filename}:{code.co_firstlineno} from {site}"


def replay_of(frame: FrameType) -> Replay:
    """Rebuilds the function and its arguments from a frame that has not run yet."""
    code, values = frame.f_code, dict(frame.f_locals)
    cells = tuple(
        CellType(values[name]) if name in values else CellType() for name in code.co_freevars
    )
    function = FunctionType(code, frame.f_globals, closure=cells)
    names, rest, keywords, _ = inspect.getargvalues(frame)
    args = [values[name] for name in names[: code.co_argcount]] + list(values[rest] if rest else ())
    kwargs = {name: values[name] for name in names[code.co_argcount :]}
    kwargs |= values[keywords] if keywords else {}

    async def run_async() -> Answer:
        return await commit_the_rest_async(of_value(await function(*args, **kwargs)))

    def run() -> Answer:
        return commit_the_rest(of_value(function(*args, **kwargs)))

    is_async = inspect.iscoroutinefunction(function)
    return Replay(
        "A direct call",
        run_async if is_async else run,
        is_request=False,
        arguments=(*args, *kwargs.values()),
    )


def _frames_of_the_test() -> Iterator[FrameType]:
    """Stops at pytest, since a project's own script may be running that."""
    return takewhile(lambda f: f.f_globals.get("__name__") != "_pytest.runner", frames())


def _is_a_model(frame: FrameType) -> bool:
    return hasattr(type(frame.f_locals.get("self")), "_meta")
