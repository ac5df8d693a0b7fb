"""Optional packages, and what to say when one is absent."""

from dataclasses import dataclass
from importlib import import_module
from typing import Any

from storeproof.problems import ProviderError, one_line


@dataclass(frozen=True)
class OptionalPackage:
    module: str
    package: str
    extra: str = ""

    def load(self, needed_by: str) -> Any:
        try:
            return import_module(self.module)
        except ImportError as error:
            cause = (
                f"{needed_by} needs {self.package}, which cannot be imported: {one_line(error)}."
            )
            extra = f"Install the extra storeproof[{self.extra}], or" if self.extra else "Run"
            cure = f"{extra}: pip install '{self.package}'"
            if "libodbc" in str(error):
                cure = "Install unixODBC and Microsoft's ODBC Driver 18 for SQL Server."
            raise ProviderError("missing-driver", cause, cure) from None
