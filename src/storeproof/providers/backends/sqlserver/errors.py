"""SQL Server: what an error of pyodbc or of mssql-python says."""

import re


def has_number(error: BaseException, *numbers: int) -> bool:
    """Says whether the server gave it one of these numbers.

    pyodbc writes the number after each message. One elsewhere may be a value, as of a duplicate
    key.
    """
    said = str(error.args[-1]) if error.args else ""
    found = map(int, re.findall(r"\((\d+)\)(?: \(SQL\w+\)|; \[|$)", said))
    return not {getattr(error, "native_error", None), *found}.isdisjoint(numbers)


def state_of(error: BaseException) -> str:
    """Gives its SQLSTATE, such as 08S01."""
    return str(getattr(error, "sqlstate", None) or next(iter(error.args), ""))
