"""Takes passwords out of everything that pytest writes: reports, the terminal, logs and XML."""

import os
from collections.abc import Callable, Generator
from contextlib import suppress
from pathlib import Path
from typing import Any
from warnings import WarningMessage
from xml.etree import ElementTree

import pytest

from storeproof.plugin.pytest_private import filter_output, filter_report
from storeproof.problems import change_texts, escape_surrogates
from storeproof.providers.redact import Redactor

Redact = Callable[[str], str]


class Redaction:
    """Redacts each report before any plugin reads it, and all other output as it is written."""

    def __init__(self, config: pytest.Config) -> None:
        self.redact = Redactor([])
        logs = filter_output(config, self.redact)
        here, xml = config.invocation_params.dir, config.getoption("xmlpath", None)
        self._logs = [here / log for log in logs]
        self._xml = here / os.path.expanduser(os.path.expandvars(xml)) if xml else None

    @pytest.hookimpl(wrapper=True, tryfirst=True)
    def pytest_runtest_logreport(self, report: pytest.TestReport) -> Generator[None]:
        """Redacts a report as it is logged.

        A subtest's gets its captured output only after it is made.
        """
        filter_report(report, self._clean)
        return (yield)

    @pytest.hookimpl(wrapper=True, tryfirst=True)
    def pytest_collectreport(self, report: pytest.CollectReport) -> Generator[None]:
        filter_report(report, self._clean)
        return (yield)

    @pytest.hookimpl(tryfirst=True)
    def pytest_warning_recorded(self, warning_message: WarningMessage) -> None:
        text = str(warning_message.message)
        if (redacted := self._clean(text)) != text:
            warning_message.message = redacted

    @pytest.hookimpl(wrapper=True, tryfirst=True)
    def pytest_sessionfinish(self, session: pytest.Session) -> Generator[None]:
        """Redacts pytest's cache, since a test's id may hold a connection string."""
        if cache := getattr(session.config, "cache", None):
            store = cache.set

            def store_redacted(key: str, value: Any) -> None:
                is_pytests = key.startswith("cache/")
                store(key, change_texts(value, self.redact) if is_pytests else value)

            cache.set = store_redacted
        return (yield)

    def redact_files(self) -> None:
        """Redacts the finished logs and XML.

        They hold test ids, a suite's properties, and lines logged before the passwords were known.
        """
        for log in filter(Path.is_file, self._logs):
            text = log.read_bytes().decode(errors="surrogateescape")
            if (redacted := self.redact(text)) != text:
                log.write_bytes(redacted.encode(errors="surrogateescape"))
        if self._xml and self._xml.is_file():
            with suppress(ElementTree.ParseError):  # pytest did not get as far as writing it.
                _redact_xml(self._xml, self.redact)

    def _clean(self, text: str) -> str:
        """Redacts text, and escapes surrogates, which xdist cannot send."""
        return escape_surrogates(self.redact(text))


def _redact_xml(file: Path, redact: Redact) -> None:
    tree, changed = ElementTree.parse(file), False
    for element in tree.iter():
        before = element.text, element.attrib
        element.text = element.text and redact(element.text)
        element.attrib = {name: redact(value) for name, value in element.attrib.items()}
        changed |= before != (element.text, element.attrib)
    if changed:
        tree.write(file, encoding="utf-8", xml_declaration=True)
