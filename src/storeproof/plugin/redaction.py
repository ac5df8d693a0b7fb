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
from storeproof.providers.scrub import Scrubber

Scrub = Callable[[str], str]
Report = pytest.TestReport | pytest.CollectReport


class Redaction:
    """Reports are scrubbed for whichever plugin reads them, and output for what is no report."""

    def __init__(self, config: pytest.Config) -> None:
        self.scrub = Scrubber([])
        if config.pluginmanager.has_plugin("terminalreporter"):
            writer: Any = config.get_terminal_writer()
            write = writer.write
            writer.write = lambda msg, **markup: write(self.scrub(msg), **markup)
        logs = [config.getoption("debug", None)]
        if plugin := config.pluginmanager.get_plugin("logging-plugin"):
            # Not a filter, which would change the records that `caplog` gives to tests.
            handler, format = plugin.log_file_handler, plugin.log_file_handler.format
            handler.format = lambda record: self.scrub(format(record))
            logs.append(handler.baseFilename)
        here, xml = config.invocation_params.dir, config.getoption("xmlpath", None)
        self._logs = [here / log for log in logs if log]
        self._xml = here / os.path.expanduser(os.path.expandvars(xml)) if xml else None

    @pytest.hookimpl(wrapper=True, tryfirst=True)
    def pytest_runtest_logreport(self, report: pytest.TestReport) -> Generator[None]:
        """Not when the report is made: a subtest's gets its captured output afterwards."""
        self._scrub_report(report)
        return (yield)

    @pytest.hookimpl(wrapper=True, tryfirst=True)
    def pytest_collectreport(self, report: pytest.CollectReport) -> Generator[None]:
        self._scrub_report(report)
        return (yield)

    @pytest.hookimpl(tryfirst=True)
    def pytest_warning_recorded(self, warning_message: WarningMessage) -> None:
        text = str(warning_message.message)
        if (scrubbed := self._clean(text)) != text:
            warning_message.message = scrubbed

    def redact_files(self) -> None:
        """For test ids, a suite's properties, and lines logged before the passwords were known."""
        for log in filter(Path.is_file, self._logs):
            text = log.read_bytes().decode(errors="surrogateescape")
            if (scrubbed := self.scrub(text)) != text:
                log.write_bytes(scrubbed.encode(errors="surrogateescape"))
        if self._xml and self._xml.is_file():
            with suppress(ElementTree.ParseError):  # pytest did not get as far as writing it.
                _scrub_xml(self._xml, self.scrub)

    def _clean(self, text: str) -> str:
        """xdist cannot send a surrogate."""
        return escape_surrogates(self.scrub(text))

    def _scrub_report(self, report: Report) -> None:
        fields = vars(report)
        for name in "longrepr", "sections", "user_properties", "wasxfail":
            if fields.get(name):
                fields[name] = _scrubbed(fields[name], self._clean, set())
        if subtest := fields.get("context"):
            # It is frozen, and building another would quote its values once more.
            for name in "msg", "kwargs":
                if value := getattr(subtest, name, None):
                    object.__setattr__(subtest, name, _scrubbed(value, self._clean, set()))


def _scrub_xml(file: Path, scrub: Scrub) -> None:
    tree, changed = ElementTree.parse(file), False
    for element in tree.iter():
        before = element.text, element.attrib
        element.text, element.attrib = _scrubbed(before, scrub, set())
        changed |= before != (element.text, element.attrib)
    if changed:
        tree.write(file, encoding="utf-8", xml_declaration=True)


def _scrubbed(value: Any, scrub: Scrub, seen: set[int]) -> Any:
    """Keeps the traceback's structure, which colours, --tb styles and IDEs all rely on."""
    if isinstance(value, str):
        return scrub(value)
    if type(value) in (list, tuple):
        return type(value)(_scrubbed(item, scrub, seen) for item in value)
    if type(value) is dict:
        return {key: _scrubbed(item, scrub, seen) for key, item in value.items()}
    if hasattr(value, "toterminal") and id(value) not in seen:
        seen.add(id(value))
        for name, part in vars(value).items():
            if name not in ("style", "path", "filename"):
                vars(value)[name] = _scrubbed(part, scrub, seen)
    return value
