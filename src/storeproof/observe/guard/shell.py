"""Finds the programs in a shell's command line, and the files that they would remove or overwrite.

It reads only what is written out. A word with a variable in it is passed over. A line of Windows'
`cmd` is translated, so that its `del` and `copy` are checked as `rm` and `cp` are.
"""

import glob
import os
import re
import shlex
import subprocess
from collections.abc import Iterator
from dataclasses import replace

from storeproof.observe.guard import file_steps
from storeproof.observe.guard.clients import Command

_SHELLS = ("sh", "bash", "dash", "zsh", "ksh")
_RUNS_THE_REST = ("env", "exec", "command", "time", "nohup", "then", "else", "do", "if", "!", "{")
_REMOVERS = ("rm", "unlink", "shred", "rmdir")
_BUILT_INTO_CMD = {
    **dict.fromkeys(("del", "erase", "rd", "rmdir"), "rm"),
    **dict.fromkeys(("move", "ren", "rename"), "mv"),
    **dict.fromkeys(("cd", "chdir", "pushd"), "cd"),
    "copy": "cp",
    "call": "command",
}


def commands_in(command: Command) -> Iterator[Command]:
    """Yields the command itself, or those of its line if it is a shell that is given one."""
    if (line := _line_of(command)) is not None:
        folder = command.folder
        for words in line:
            if words[0] != "cd":
                yield from _unwrapped(words, replace(command, folder=folder, stdin=None))
            elif len(words) == 2 and "$" not in words[1]:
                folder = os.path.join(folder, os.path.expanduser(words[1]))
            else:
                return
    elif command.name in _RUNS_THE_REST:
        yield from _unwrapped(list(command.arguments), command)
    else:
        yield command


def _line_of(command: Command) -> Iterator[list[str]] | None:
    """Gives the commands that follow a shell's `-c`, or the `/c` of `cmd`."""
    is_cmd = command.name == "cmd"
    flag = r"/[cCkK]" if is_cmd else r"-[a-z]*c[a-z]*"
    flags = [at for at, one in enumerate(command.arguments) if re.fullmatch(flag, one)]
    rest = command.arguments[flags[0] + 1 :] if flags else ()
    if rest and is_cmd:
        return _cmd_commands(subprocess.list2cmdline(rest) if rest[1:] else rest[0], command)
    return _simple_commands(rest[0]) if rest and command.name in _SHELLS else None


def _cmd_commands(line: str, outer: Command) -> Iterator[list[str]]:
    """Splits a line of `cmd` into commands, in the words of a POSIX shell."""
    environ = {name.upper(): value for name, value in outer.environ.items()}
    line = re.sub(r"%(\w+)%", lambda found: environ.get(found[1].upper(), found[0]), line)
    for words in _simple_commands(line, is_cmd=True):
        if [word.lower() for word in words[:2]] == ["if", "exist"]:
            words = words[3:]
        if words and (name := _BUILT_INTO_CMD.get(words[0].lower().lstrip("@"))):
            switch = "" if name == "command" else r"(/[a-zA-Z](:\S+)?)+|/-[yY]"
            words = [name, *(word for word in words[1:] if not re.fullmatch(switch, word))]
        if words:
            yield words


def _unwrapped(words: list[str], outer: Command) -> Iterator[Command]:
    environ = dict(outer.environ)
    while words and (words[0] in _RUNS_THE_REST or re.match(r"\w+=", words[0])):
        name, sign, value = words.pop(0).partition("=")
        environ.update({name: value} if sign else {})
    if words:
        yield from commands_in(
            replace(outer, program=words[0], arguments=words[1:], environ=environ)
        )


def _simple_commands(line: str, is_cmd: bool = False) -> Iterator[list[str]]:
    """Splits a shell's line into commands.

    Each redirection of output comes as a command of its own, such as `[">", "out.db"]`.
    """
    lexer = shlex.shlex(line.partition("<<")[0], posix=True, punctuation_chars="();<>|&\n")
    lexer.whitespace, lexer.whitespace_split = " \t", True
    if is_cmd:  # There a backslash is part of a path.
        lexer.escape, lexer.escapedquotes, lexer.quotes, lexer.commenters = "^", "", '"', ""
    words: list[str] = []
    try:
        for word in lexer:
            if not word or word.strip("();<>|&\n"):
                words.append(word)
            elif "<" in word or ">" in word:
                words = words[:-1] if words and words[-1] in "012" else words
                target = next(lexer, "")
                if "<" not in word and not word.endswith("&"):
                    yield [">>" if ">>" in word else ">", target]
            elif words:
                yield words
                words = []
    except ValueError:  # A quote is not closed, so the shell will run none of the rest.
        return
    if words:
        yield words


def check_file_steps(command: Command) -> None:
    """Has each file checked that `rm`, `mv`, `cp` or a redirection is about to harm."""
    __tracebackhide__ = True
    name = command.name
    if name not in (*_REMOVERS, "mv", "cp", "truncate", "tee", ">", ">>"):
        return
    operands = [one for one in command.arguments if not one.startswith("-")]
    paths = [path for one in operands for path in _expanded(one, command.folder)]
    if name in ("mv", "cp") and len(paths) > 1:
        *paths, target = paths
        for source in paths:
            inside = os.path.join(target, os.path.basename(source))
            file_steps.step(file_steps.OVERWRITE, inside if os.path.isdir(target) else target)
    appends = name == ">>" or (name == "tee" and "-a" in command.arguments)
    verb = file_steps.APPEND if appends else file_steps.OVERWRITE
    verb = file_steps.REMOVE if name in _REMOVERS else file_steps.MOVE if name == "mv" else verb
    for path in paths if name != "cp" else ():
        file_steps.step(verb, path)


def _expanded(word: str, folder: str) -> list[str]:
    if "$" in word or "`" in word:
        return [""]
    name = os.path.expanduser(word)
    found = (
        [name] if os.path.lexists(os.path.join(folder, name)) else glob.glob(name, root_dir=folder)
    )
    return [os.path.join(folder, one) for one in found or [name]]
