"""Finds the strings that the server runs as SQL. Every other string is data."""

from collections.abc import Iterator

from storeproof.observe.sql.tokens import Token, at, statements

UNKNOWN_PART = "%s"
"""Takes the place of what the server works out, such as a variable."""

_RUNS_AN_EXPRESSION = {
    "postgresql": {"EXECUTE"},
    "mysql": {"PREPARE", "EXECUTE"},
    "mssql": {"EXEC", "EXECUTE", "SP_EXECUTESQL"},
    "oracle": {"EXECUTE"},
}
_ENDS_EXPRESSION = {"USING", "INTO", "LOOP"}
_JOINS_TEXT = {"||", "+", ",", "(", ")", "N", "CONCAT"}
_ONLY_REPORTS = {"RAISE", "PRINT", "RAISERROR", "THROW", "SIGNAL"}


def sql_in_strings(tokens: list[Token], family: str) -> Iterator[str]:
    """Yields the body of a block or a routine, and the text that an EXECUTE is given.

    Where that text is in a variable, any other string of the same block may be its value.
    """
    if all(token.kind != "string" for token in tokens):
        return
    runs_variable, others = False, list[Token]()
    for statement in statements(tokens):
        if family == "postgresql" and (body := _body(statement)):
            yield body.unquoted
            continue
        expressions = list(_expressions(statement, family))
        for expression in expressions:
            if text := _text_of(expression):
                yield text
            else:
                runs_variable = True
        if not any(token.word in _ONLY_REPORTS for token in statement):
            read = {token.start for expression in expressions for token in expression}
            others += [t for t in statement if t.kind == "string" and t.start not in read]
    if runs_variable:
        # One that ends in a name may be the start of a longer name.
        ends = {token.start for token in tokens if token.word in ("||", "+")}
        for token in others:
            is_continued = not ends.isdisjoint(range(token.end, token.end + 3))
            yield token.unquoted + (UNKNOWN_PART if is_continued else "")


def _body(statement: list[Token]) -> Token | None:
    """Gives the body of PostgreSQL's `DO 'body'` or `CREATE FUNCTION ... AS 'body'`."""
    opening = [token.word for token in statement[:4]]
    is_routine = opening[0] == "CREATE" and ("FUNCTION" in opening or "PROCEDURE" in opening)
    for index, token in enumerate(statement if is_routine or opening[0] == "DO" else ()):
        before = at(statement, index - 1).word
        if token.kind == "string" and (before == "AS" if is_routine else before != "LANGUAGE"):
            return token
    return None


def _expressions(statement: list[Token], family: str) -> Iterator[list[Token]]:
    """Yields what follows each EXECUTE that takes SQL, and not the name of a procedure."""
    index, runners = 0, _RUNS_AN_EXPRESSION[family]
    while index < len(statement):
        token = statement[index]
        word = token.unquoted.upper() if token.is_name else ""
        following = at(statement, index + 1)
        index += 1
        if word not in runners:
            continue
        if word == "PREPARE":
            index += 2  # Its name, and FROM.
        elif following.word == "IMMEDIATE":
            index += 1
        elif word == "SP_EXECUTESQL":
            if at(statement, index + 1).word == "=":
                index += 2
        elif (family != "postgresql" and following.word != "(") or following.word in (
            "FUNCTION",
            "PROCEDURE",
            "ON",
        ):
            continue
        end = _end_of_expression(statement, index, family)
        yield statement[index:end]
        index = end


def _end_of_expression(statement: list[Token], index: int, family: str) -> int:
    depth = 0
    for end in range(index, len(statement)):
        token = statement[end]
        depth += (token.word == "(") - (token.word == ")")
        if depth <= 0 and (token.word in _ENDS_EXPRESSION or token.word == ","):
            return end
        # T-SQL takes one string, variable or bracket, and the next statement may follow at once.
        if depth <= 0 and family == "mssql" and token.word != "N":
            return end + 1
    return len(statement)


def _text_of(expression: list[Token]) -> str:
    """Joins an expression's strings, or gives a blank if it does not begin with one."""
    parts = [token for token in expression if token.word not in _JOINS_TEXT]
    if at(parts, 0).word == "FORMAT" and at(parts, 1).kind == "string":
        text = parts[1].unquoted
        if at(parts, 2).word == "CURRENT_DATABASE":
            text = text.replace("DATABASE %I", "DATABASE CURRENT", 1)
        return text
    if at(parts, 0).kind != "string":
        return ""
    pieces = []
    for token in parts:
        if token.kind == "string":
            pieces.append(token.unquoted)
        elif token.word in ("CURRENT_DATABASE", "DB_NAME"):
            pieces.append("CURRENT")
        elif token.word not in ("QUOTE_IDENT", "QUOTENAME"):
            pieces.append(UNKNOWN_PART)
    return "".join(pieces)
