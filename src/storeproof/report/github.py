"""Writes failures and findings as the commands with which GitHub Actions annotates a line."""

import os
from collections.abc import Iterator, Mapping
from itertools import islice
from pathlib import Path

from storeproof.report.found import Found
from storeproof.report.model import Report
from storeproof.report.text import describe_cause, fatal_problems

MAX_ANNOTATIONS = 10
"""GitHub shows no more of one level for one step."""
MAX_MESSAGE = 4000
_IN_MESSAGE = str.maketrans({"%": "%25", "\r": "%0D", "\n": "%0A"})
_IN_PROPERTY = _IN_MESSAGE | str.maketrans({":": "%3A", ",": "%2C"})
_Annotation = tuple[str, str, str]
"""A file and line, a title, and a message."""


def annotations(report: Report, root: Path, environ: Mapping[str, str]) -> list[str]:
    """Gives a run's failures, and the problems that fail it. It gives none outside GitHub."""

    def found() -> Iterator[_Annotation]:
        for cause in report.causes:
            lines = (line.removeprefix("  ") for line in describe_cause(cause)[1:])
            yield cause.failure.source, cause.title, "\n".join(lines)
        swallowed = [one.swallowed.source for one in report.record.results if one.swallowed]
        for one in filter(report.problems.__contains__, fatal_problems(report.record)):
            places = (place for place in swallowed if f" at {place}," in one.cause)
            yield next(places, ""), one.code, one.message

    return _commands("error", found(), root, environ)


def annotations_of_findings(found: Found, root: Path, environ: Mapping[str, str]) -> list[str]:
    def each() -> Iterator[_Annotation]:
        for one in found.serious:
            lines = [one.summary, f"{one.detail} {one.cure}".strip()]
            lines += [
                one.test and f"Test: {one.test}",
                one.replay and f"To replay it: {one.replay}",
            ]
            title = f"storeproof {found.command}: {one.kind} ({one.id})"
            yield f"{one.file}:{one.line}", title, "\n".join(filter(None, lines))

    return _commands("error" if found.command == "migrations" else "warning", each(), root, environ)


def _commands(
    level: str, found: Iterator[_Annotation], root: Path, environ: Mapping[str, str]
) -> list[str]:
    if environ.get("GITHUB_ACTIONS") != "true":
        return []
    checkout, commands = Path(environ.get("GITHUB_WORKSPACE") or root).resolve(), []
    for source, title, message in islice(found, MAX_ANNOTATIONS):
        file, _, line = source.rpartition(":")
        path, properties = root.resolve() / file, {}
        if os.path.isfile(path) and path.is_relative_to(checkout):
            properties = {"file": path.relative_to(checkout).as_posix(), "line": line}
        properties["title"] = title
        named = ",".join(f"{k}={v.translate(_IN_PROPERTY)}" for k, v in properties.items())
        commands.append(f"::{level} {named}::{message[:MAX_MESSAGE].translate(_IN_MESSAGE)}")
    return commands
