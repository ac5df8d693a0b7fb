"""Starts the pytest processes of `storeproof mutate`, and passes their events to the ledger."""

import os
from collections.abc import Sequence

import msgspec
from msgspec.structs import replace

from storeproof.commands.show import progress
from storeproof.launch.launcher import Child, Launcher
from storeproof.launch.protocol import Stopped, Task
from storeproof.mutation import events
from storeproof.mutation.ledger import Ledger
from storeproof.problems import StoreproofError


class MutationRuns:
    def __init__(
        self,
        launcher: Launcher,
        job: events.Mutations,
        advice: str,
        arguments: Sequence[str],
        ledger: Ledger,
    ) -> None:
        self._launcher = launcher
        self._job = job
        self._advice = advice
        self._arguments = arguments
        self._ledger = ledger
        self._mutants_of: dict[Child, set[str]] = {}
        launcher.on_event = self._note

    def record(self, provider: str) -> None:
        """Runs every test once, unbroken, to see which mutants each reaches."""
        child = self._start(provider, self._job)
        with progress(f"Recording tests{provider and f' on {provider}'}") as bar:

            def show() -> None:
                total = sum(e.tests for e in child.events if isinstance(e, events.Collected))
                bar(sum(isinstance(e, events.Outcome) for e in child.events), total)

            list(self._launcher.as_they_end(show))
        if events.Ended() not in child.events:
            raise child.unfinished()

    def rerun(self, provider: str, workers: int) -> None:
        """Reruns tests with mutants. A child that ends early is replaced by a new one."""
        if not (names := sorted(self._ledger.due(provider))):
            return
        for index in range(workers):
            self._start_reruns(provider, set(names[index::workers]))
        label = f"Rerunning tests for {len(names)} mutants{provider and f' on {provider}'}"
        with progress(label) as bar:
            for child in self._launcher.as_they_end(
                lambda: bar(len(names) - len(self._ledger.due(provider)), len(names))
            ):
                self._check(child)
                self._start_reruns(provider, self._mutants_of.pop(child))

    def _note(self, child: Child, event: events.AnyEvent) -> None:
        if isinstance(event, Stopped):
            raise StoreproofError(event.problem.code, event.problem.cause, event.problem.cure)
        self._ledger.add(child.provider, event)

    def _check(self, child: Child) -> None:
        """Blames a child's death on its last mutant, and stops if a file was left damaged."""
        results = events.Tried, events.LeftOut, events.Doubted
        if not (found := [event for event in child.events if isinstance(event, results)]):
            raise child.unfinished()
        last = found[-1]
        has_died = isinstance(last, events.Tried) and last.status is None
        if isinstance(last, events.Tried) and has_died:
            self._ledger.add(child.provider, replace(last, status="runaway"))
        files = list(filter(os.path.isfile, self._ledger.lasting.values()))
        if files and (has_died or events.Damaged() in child.events):
            cause = f"What a mutant did to {files[0]}, which the tests made, could not be undone."
            cure = (
                "Delete that file. Have the tests make it under tmp_path, or remove it at the end."
            )
            raise StoreproofError("unsafe-to-mutate", cause, cure)

    def _start_reruns(self, provider: str, names: set[str]) -> None:
        if reruns := self._ledger.reruns(provider, names):
            careful = {test for name, test in self._ledger.doubted if name == provider}
            child = self._start(provider, replace(self._job, reruns=reruns, careful=careful))
            self._mutants_of[child] = names

    def _start(self, provider: str, job: events.Mutations) -> Child:
        task = Task(
            "storeproof.plugin.tasks.mutating:Mutating",
            msgspec.to_builtins(job),
            self._advice,
            may_skip_migrations=True,
        )
        return self._launcher.start(self._arguments, provider, task=task, events=events.AnyEvent)
