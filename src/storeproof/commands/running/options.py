"""Reads the options for pytest that also change what `storeproof run` prints."""

import re
from collections.abc import Sequence
from itertools import pairwise

_FLAGS = re.compile(r"-([lqsvx]+)(?:[kmnrpcoW].*)?", re.S)
"""Short options run together, as in `-xvs`. The last may take a value."""


def is_verbose(arguments: Sequence[str]) -> bool:
    return "v" in _flags(arguments) or any(
        re.fullmatch(r"--verbose|--verbosity(=[1-9]\d*)?", one) for one in arguments
    )


def needs_terminal(arguments: Sequence[str]) -> bool:
    given = {*arguments, *map("=".join, pairwise(arguments))}
    asking = {"--capture=no", "--capture=tee-sys", "--pdb", "--trace"}
    return "s" in _flags(arguments) or not asking.isdisjoint(given)


def _flags(arguments: Sequence[str]) -> str:
    return "".join(found[1] for found in map(_FLAGS.fullmatch, arguments) if found)
