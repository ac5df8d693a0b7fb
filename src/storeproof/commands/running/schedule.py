"""Runs the providers side by side, and gives the results that they would have in turn.

Suites often share a file or a port, so a test may fail only because another provider's pytest ran
beside it. Such tests are therefore tried again alone. If each ends as it did, the first results
stand. If not, the whole provider runs again alone: a test that passes by itself may still fail
after the tests that come before it.
"""

import json
from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path

from storeproof.commands.running.display import Display
from storeproof.commands.running.options import needs_terminal
from storeproof.commands.running.output import Output
from storeproof.commands.running.parts import ends_of, not_passed, part_of
from storeproof.commands.show import say
from storeproof.config import Project
from storeproof.coverage_gate.merge import Part
from storeproof.launch.launcher import Child, Launcher
from storeproof.launch.protocol import LastFailed, NeedsMore, ReachedMaxfail, Share
from storeproof.problems import StoreproofError, abbreviate
from storeproof.systems import usable_cores
from storeproof.writing import write


class Schedule:
    def __init__(
        self, launcher: Launcher, project: Project, arguments: Sequence[str], output: Output
    ) -> None:
        assert launcher.servers
        self._launcher = launcher
        self._project = project
        self._arguments = arguments
        self._names = launcher.servers.names
        self._output = output
        self._display = Display(output.is_verbose)
        self._has_terminal = needs_terminal(arguments)
        self._children: dict[str, Child] = {}
        """Each provider's latest child."""
        self._parts: dict[str, Part] = {}

    def run(self, *, in_turn: bool) -> list[Part]:
        """Gives a part for each provider, but for those that `-x` has stopped."""
        is_cut_short = True
        try:
            if not (in_turn or self._has_terminal) and self._run_side_by_side(cores_each=1):
                for name in self._finished():
                    self._judge_alone(name)
            for name in self._names:
                if name not in self._parts and not self._has_reached_maxfail():
                    self._run_alone(name)
            is_cut_short = False
        finally:
            self._launcher.stop()
            self._display.erase()
            self._write_last_failed()
            children = [self._children[name] for name in self._names if name in self._children]
            self._output.finish(children, is_cut_short)
        return [self._parts[name] for name in self._finished()]

    def _finished(self) -> list[str]:
        return [name for name in self._names if name in self._parts]

    def _has_reached_maxfail(self) -> bool:
        return any(ReachedMaxfail() in self._children[name].events for name in self._parts)

    def _run_side_by_side(self, cores_each: int) -> bool:
        """Runs as many at once as the cores allow. Gives False, with none run, if that is one."""
        cores = usable_cores()
        at_once = min(len(self._names), cores // cores_each) if cores_each else 1
        if at_once < 2:
            self._has_terminal |= not cores_each
            return False
        share = Share(len(self._names), cores // at_once)
        waiting = list(self._names)  # SQLite is first and quickest, so it starts last.

        def start_next() -> None:
            name = waiting.pop()
            self._children[name] = self._start(name, share)

        for _ in range(at_once):
            start_next()
        for child in self._launcher.as_they_end(self._draw):
            if needs := [one for one in child.events if isinstance(one, NeedsMore)]:
                self._parts.clear()
                self._stop_the_rest()
                return self._run_side_by_side(needs[0].cores)
            self._parts[child.provider] = part_of(child, self._output)
            if self._has_reached_maxfail():
                self._stop_the_rest()
            elif waiting:
                start_next()
        self._display.erase()
        return True

    def _stop_the_rest(self) -> None:
        """Ends and forgets the children that have no part."""
        for name in self._children.keys() - self._parts.keys():
            self._children.pop(name).terminate()
        self._launcher.stop()
        self._display.erase()

    def _judge_alone(self, name: str) -> None:
        first = self._parts[name]
        doubted = not_passed(first, list(self._parts.values()), self._project)
        if first.record.errors:
            say(f"{name} met an error beside another provider, so it runs again alone.")
        elif doubted:
            count = f"{len(doubted)} {'test' if len(doubted) == 1 else 'tests'}"
            say(f"{count} did not pass on {name} beside another provider: trying again alone.")
            if self._end_the_same_alone(name, doubted):
                return
        else:
            return
        self._run_alone(name)
        second = self._parts[name]
        if second.record.verdict == "unfinished":
            return
        still = set(not_passed(second, list(self._parts.values()), self._project))
        cured = [test for test in doubted if test not in still]
        if cured or (first.record.errors and not second.record.errors):
            second.record.remarks.append(
                f"On {name}, {abbreviate(cured, 3) or 'pytest'} failed beside another provider "
                "and passed alone, and the run alone counts. If the tests share a file or a port, "
                "in_turn = true in [tool.storeproof.app] saves that second run."
            )

    def _end_the_same_alone(self, name: str, tests: list[str]) -> bool:
        """Tries those tests by themselves, unless running the whole provider costs little more."""
        first = ends_of(self._parts[name])
        if 2 * len(tests) > len(first):
            return False
        child = self._start(name, Share(len(self._names), only=tests))
        list(self._launcher.as_they_end(lambda: self._display.draw([child])))
        self._display.erase()
        second = ends_of(part_of(child, self._output))
        return all(test in second and second[test] == first.get(test) for test in tests)

    def _run_alone(self, name: str) -> None:
        if self._has_terminal:
            self._output.heading(name)
        share = Share(len(self._names), has_terminal=self._has_terminal)
        child = self._children[name] = self._start(name, share)
        if self._has_terminal or self._output.is_verbose:
            list(self._launcher.as_they_end(lambda: self._output.follow(child)))
        else:
            list(self._launcher.as_they_end(lambda: self._display.draw([child])))
        self._display.erase()
        self._parts[name] = part_of(child, self._output)
        if NeedsMore() in child.events:
            self._has_terminal = True
            self._run_alone(name)

    def _start(self, name: str, share: Share) -> Child:
        arguments = [*self._display.arguments, *self._arguments]
        return self._launcher.start(arguments, name, share=share, environ=self._display.variables)

    def _draw(self) -> None:
        self._display.draw([self._children[name] for name in self._names if name in self._children])

    def _write_last_failed(self) -> None:
        """Leaves in pytest's cache each test that failed on any provider, for `--lf`."""
        lists: dict[str, dict[str, bool]] = {}
        for child in self._children.values():
            for last in [one for one in child.events if isinstance(one, LastFailed)][-1:]:
                lists.setdefault(last.file, {}).update(dict.fromkeys(last.tests, True))
        for file, tests in lists.items():
            with suppress(StoreproofError):  # pytest too goes on without its cache.
                write(Path(file), json.dumps(tests, indent=2).encode())
