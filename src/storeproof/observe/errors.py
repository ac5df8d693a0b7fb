"""Reads a driver's error: whether the database found fault with the statement itself."""

import re

_MYSQL_UNREADABLE = (1052, 1054, 1064, 1093, 1241)
_MYSQL_NOT_THE_STATEMENT = {
    *(1022, 1048, 1062, 1169, 1216, 1217, 1364, 1451, 1452, 1557, 1586, 1644, 3819, 4025),  # Rows
    *(1020, 1180, 1205, 1213, 1317, 1614, 1637, 1969, 3024, 3058, 3572),  # Locks and time-outs
    *(1040, 1044, 1045, 1053, 1142, 1143, 1153, 1227, 1792, 1927, 4031),  # Rights and sessions
}
_MYSQL_CLIENT = range(2000, 3000)
_ORACLE_INVALID = (*range(900, 1000), 1722, 1756, 1795, 1843, 1861, 2014, 6550, 12899, 22848)
_INVALID_STATES = ("0A", "21", "22", "3F", "42")
_NO_RIGHT = "42501"
_UNSENT = ("ProgrammingError", "DataError", "NotSupportedError")


def is_unreadable(error: BaseException) -> bool:
    """Whether the database could not understand the statement, whatever the rows are."""
    return (
        _state(error).startswith(("42", "0A"))
        or getattr(error, "sqlite_errorname", "") == "SQLITE_ERROR"
        or _number(error) in _MYSQL_UNREADABLE
    )


def is_invalid(error: BaseException, family: str) -> bool:
    """Whether the statement or one of its values was rejected.

    A constraint, a lock, a serialization failure, a missing right or a lost connection is not that.
    """
    if name := getattr(error, "sqlite_errorname", ""):
        return name in ("SQLITE_ERROR", "SQLITE_MISMATCH", "SQLITE_RANGE")
    number = _number(error)
    if family == "mysql" and number >= 1000:
        return number not in _MYSQL_NOT_THE_STATEMENT and number not in _MYSQL_CLIENT
    if family == "oracle" and number:
        return number in _ORACLE_INVALID
    if state := _state(error):
        return state.startswith(_INVALID_STATES) and state != _NO_RIGHT
    # The driver would not send it, as for a value of a type that it does not know.
    is_unsent = any(kind.__name__ in _UNSENT for kind in type(error).__mro__)
    return is_unsent and not re.search("closed|thread", str(error))


def follows_earlier_error(error: BaseException) -> bool:
    """Whether PostgreSQL refused only because an earlier statement has aborted the transaction."""
    return _state(error) == "25P02"


def _state(error: BaseException) -> str:
    first = error.args[0] if error.args else None
    state = getattr(error, "sqlstate", None) or getattr(error, "pgcode", None)
    if isinstance(first, dict):  # Of pg8000.
        state = first.get("C")
    elif type(error).__module__ == "pyodbc":
        state = first
    return state if isinstance(state, str) else ""


def _number(error: BaseException) -> int:
    first = error.args[0] if error.args else None
    number = getattr(error, "errno", None) or getattr(first, "code", first)
    return number if type(number) is int else 0
