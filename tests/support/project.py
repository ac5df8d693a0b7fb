"""Runs pytest and the command in a scratch project, as a user would."""

import json
import os
import sys
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from textwrap import dedent

import msgspec

from storeproof.coverage_gate.clauses import by_clause, fold
from storeproof.coverage_gate.record import Result

REPOSITORY = Path(__file__).parents[2]
QUICK_EXIT = str(Path(__file__).with_name("quick_exit"))


@dataclass
class Run:
    exit: int
    output: str
    record: dict | None
    matrix: str | None

    @property
    def verdict(self):
        return self.record["verdict"]

    @property
    def codes(self):
        return {problem["code"] for problem in self.record["problems"]}

    def message(self, code):
        return "\n".join(p["message"] for p in self.record["problems"] if p["code"] == code)

    def results(self, **where):
        return [r for r in self.record["results"] if where.items() <= r.items()]

    def clauses(self, **where):
        """Like `results`, with one for all the cases of a clause on a provider."""
        results = msgspec.convert(self.record["results"], list[Result])
        folded = msgspec.to_builtins([fold(cases) for cases in by_clause(results).values()])
        return [one for one in folded if where.items() <= one.items()]

    def outcomes(self, **where):
        return {result["outcome"] for result in self.results(**where)}

    def by_provider(self, clause):
        found = self.clauses(clause=clause)
        return {r["provider"]: r["outcome"] for r in found if r["outcome"] != "unavailable"}


class Project:
    def __init__(self, pytester, monkeypatch):
        self.path = pytester.path
        self._pytester = pytester
        self._monkeypatch = monkeypatch
        for name in list(os.environ):
            if name.startswith(("STOREPROOF_", "GITHUB_", "PYTEST_XDIST")) or name == "CI":
                monkeypatch.delenv(name)
        cache = self.path.with_name(f"{self.path.name}-cache")
        # Each project has a cache of its own, but for the compiled page, which is the same in all.
        page, link = self.path.with_name("compiled-page"), cache / "storeproof" / "page"
        page.mkdir(exist_ok=True)
        link.parent.mkdir(parents=True, exist_ok=True)
        with suppress(OSError):
            link.symlink_to(page)
        self.env(COLUMNS="")  # readline sets it for children, where os.environ does not show it.
        # Loading every plugin that the development environment has would double each run's time.
        self.env(
            PYTEST_DISABLE_PLUGIN_AUTOLOAD="1",
            PYTEST_PLUGINS="storeproof.plugin,xdist.plugin",
            PYTHONPATH=os.pathsep.join(filter(None, [os.environ.get("PYTHONPATH"), QUICK_EXIT])),
            XDG_CACHE_HOME=str(cache),
            WIN_PD_OVERRIDE_LOCAL_APPDATA=str(cache),
        )

    def env(self, **variables):
        """Sets variables for later runs. None unsets one."""
        for name, value in variables.items():
            if value is None:
                self._monkeypatch.delenv(name, raising=False)
            else:
                self._monkeypatch.setenv(name, value)

    def write(self, name, *parts):
        file = self.path / name
        file.parent.mkdir(parents=True, exist_ok=True)
        file.write_text("\n".join(map(dedent, parts)), encoding="utf-8")
        return file

    def configure(self, *lines):
        self.write("pyproject.toml", "[tool.pytest.ini_options]", "[tool.storeproof]", *lines)

    def pytest(self, *arguments, out="storeproof-report"):
        """Name any other plugin that the run needs, as in `-p pytest_asyncio.plugin`."""
        return self.run(sys.executable, "-m", "pytest", *arguments, out=out)

    def storeproof(self, *arguments, out="storeproof-report"):
        return self.run(sys.executable, "-m", "storeproof", *arguments, out=out)

    def run(self, *command, out="storeproof-report"):
        """`out` is the folder to read the record and the matrix from."""
        done = self._pytester.run(*map(str, command), timeout=600)
        return self.read(int(done.ret), "\n".join([*done.outlines, *done.errlines]), out)

    def read(self, exit, output, out="storeproof-report"):
        record, matrix = self.path / out / "record.json", self.path / out / "matrix.md"
        return Run(
            exit=exit,
            output=output,
            record=json.loads(record.read_bytes()) if record.is_file() else None,
            matrix=matrix.read_text(encoding="utf-8") if matrix.is_file() else None,
        )
