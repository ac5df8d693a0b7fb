"""Takes passwords out of everything that pytest writes: reports, the terminal, logs and XML."""

import os
from collections.abc import Callable, Generator
from contextlib import suppress
from pathlib import Path
from typing import Any
from warnings import WarningMessage
from xml.etree import ElementTree

import pytest

from storeproof.problems import escape_surrogates
from storeproof.providers.redact import Redactor

Redact = Callable[[str], str]
Report = pytest.TestReport | pytest.CollectReport


class Redaction:
    """Reports are scrubbed for whichever plugin reads them, and output for what is no report."""

    def __init__(self, config: pytest.Config) -> None:
        self.redact = Redactor([])
        if config.pluginmanager.has_plugin("terminalreporter"):
            writer: Any = config.get_terminal_writer()
            write = writer.write
            writer.write = lambda msg, **markup: write(self.redact(msg), **markup)
        logs = [config.getoption("debug", None)]
        if plugin := config.pluginmanager.get_plugin("logging-plugin"):
            # Not a filter, which would change the records that `caplog` gives to tests.
            handler, format = plugin.log_file_handler, plugin.log_file_handler.format
            handler.format = lambda record: self.redact(format(record))
            logs.append(handler.baseFilename)
        here, xml = config.invocation_params.dir, config.getoption("xmlpath", None)
        self._logs = [here / log for log in logs if log]
        self._xml = here / os.path.expanduser(os.path.expandvars(xml)) if xml else None

    @pytest.hookimpl(wrapper=True, tryfirst=True)
    def pytest_runtest_logreport(self, report: pytest.TestReport) -> Generator[None]:
        """Not when the report is made: a subtest's gets its captured output afterwards."""
        self._redact_report(report)
        return (yield)

    @pytest.hookimpl(wrapper=True, tryfirst=True)
    def pytest_collectreport(self, report: pytest.CollectReport) -> Generator[None]:
        self._redact_report(report)
        return (yield)

    @pytest.hookimpl(tryfirst=True)
    def pytest_warning_recorded(self, warning_message: WarningMessage) -> None:
        text = str(warning_message.message)
        if (redacted := self._clean(text)) != text:
            warning_message.message = redacted

    def redact_files(self) -> None:
        """For test ids, a suite's properties, and lines logged before the passwords were known."""
        for log in filter(Path.is_file, self._logs):
            text = log.read_bytes().decode(errors="surrogateescape")
            if (redacted := self.redact(text)) != text:
                log.write_bytes(redacted.encode(errors="surrogateescape"))
        if self._xml and self._xml.is_file():
            with suppress(ElementTree.ParseError):  # pytest did not get as far as writing it.
                _redact_xml(self._xml, self.redact)

    def _clean(self, text: str) -> str:
        """xdist cannot send a surrogate."""
        return escape_surrogates(self.redact(text))

    def _redact_report(self, report: Report) -> None:
        fields = vars(report)
        for name in "longrepr", "sections", "user_properties", "wasxfail":
            if fields.get(name):
                fields[name] = _redacted(fields[name], self._clean, set())
        if subtest := fields.get("context"):
            # It is frozen, and building another would quote its values once more.
            for name in "msg", "kwargs":
                if value := getattr(subtest, name, None):
                    object.__setattr__(subtest, name, _redacted(value, self._clean, set()))


def _redact_xml(file: Path, redact: Redact) -> None:
    tree, changed = ElementTree.parse(file), False
    for element in tree.iter():
        before = element.text, element.attrib
        element.text, element.attrib = _redacted(before, redact, set())
        changed |= before != (element.text, element.attrib)
    if changed:
        tree.write(file, encoding="utf-8", xml_declaration=True)


def _redacted(value: Any, redact: Redact, seen: set[int]) -> Any:
    """Keeps the traceback's structure, which colours, --tb styles and IDEs all rely on."""
    if isinstance(value, str):
        return redact(value)
    if type(value) in (list, tuple):
        return type(value)(_redacted(item, redact, seen) for item in value)
    if type(value) is dict:
        return {key: _redacted(item, redact, seen) for key, item in value.items()}
    if hasattr(value, "toterminal") and id(value) not in seen:
        seen.add(id(value))
        for name, part in vars(value).items():
            if name not in ("style", "path", "filename"):
                vars(value)[name] = _redacted(part, redact, seen)
    return value
