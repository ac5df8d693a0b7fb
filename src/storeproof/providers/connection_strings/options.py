"""Connection strings as people paste them, each turned into one SQLAlchemy URL.

No message here repeats a piece of the value: when parsing goes wrong, any piece may be password.
"""

import re
from collections.abc import Mapping
from typing import NamedTuple, TypeVar

T = TypeVar("T")

_TLS = re.compile(r"ssl|tls|cert|encrypt|trust|wallet|keystore|channelbinding|revocation")
_PASSWORD = re.compile(r"(password|passwd|pwd)$")
_FLAGS = dict.fromkeys(("true", "yes", "on", "1"), True) | dict.fromkeys(
    ("false", "no", "off", "0"), False
)


class BadConnectionString(Exception):
    """A value that cannot be read.

    `cause` finishes a sentence that starts with the variable's name.
    """

    def __init__(self, cause: str, cure: str) -> None:
        super().__init__(cause, cure)
        self.cause, self.cure = cause, cure


class Option(NamedTuple):
    name: str
    value: str
    after_password: bool = False
    """Whether it could be the tail of a password that holds a separator."""

    @property
    def key(self) -> str:
        return fold(self.name)

    @property
    def is_tls(self) -> bool:
        return bool(_TLS.search(self.key))

    def flag(self) -> bool:
        return self.choice(_FLAGS)

    def choice(self, meanings: Mapping[str, T]) -> T:
        """Gives what the option's value means.

        `meanings` has each value as its own product spells it, which a refusal repeats.
        """
        for spelling, meaning in meanings.items():
            if fold(spelling) == fold(self.value):
                return meaning
        cure = f"Use one of: {', '.join(meanings)}."
        raise BadConnectionString(f"gives {self.name} a value that is not known", cure)

    def refused(self, driver: str) -> BadConnectionString:
        if not re.fullmatch(r"[A-Za-z][\w .-]*", self.name):
            cure = "Check its start and its separators, and quote or percent-encode the password."
            return BadConnectionString("has a piece that is not key=value", cure)
        if self.is_tls and not re.search(r"\d", self.name):
            return BadConnectionString(
                f"has the TLS option {self.name}, which cannot be passed on to {driver}",
                f"Say the same in {driver}'s own options, or remove it. It is never ignored.",
            )
        if self.after_password:
            return BadConnectionString(
                f"has an option after the password that {driver} does not know",
                "Remove the option. If it is part of the password, quote or percent-encode that.",
            )
        return BadConnectionString(
            f"has the option {self.name}, which {driver} does not know", "Remove it."
        )


def fold(name: str) -> str:
    """Gives a key's plain form.

    Every family of strings spells the same key with its own case, spaces and underscores.
    """
    return re.sub(r"[\s_-]", "", name).casefold()


def options(pairs: list[tuple[str, str]]) -> list[Option]:
    first = next((i for i, (name, _) in enumerate(pairs) if _PASSWORD.search(fold(name))), None)
    return [Option(*pair, first is not None and i > first) for i, pair in enumerate(pairs)]


def port_number(text: object) -> int | None:
    if text is None or text == "":
        return None
    if not re.fullmatch(r"[0-9]{1,5}", str(text).strip()) or not 0 < int(str(text)) < 65536:
        raise bad_port()
    return int(str(text))


def bad_port() -> BadConnectionString:
    return BadConnectionString(
        "has a port that is not a number from 1 to 65535",
        "Correct the port. In a URL, percent-encode any @ : / ? or # of the password.",
    )


def wrong_engine(found: str, wanted: str) -> BadConnectionString:
    return BadConnectionString(
        f"holds a connection string for {found}, not for {wanted}",
        f"Give it one for {wanted}, and move this one to its own provider's variable.",
    )


def unrecognised(example: str) -> BadConnectionString:
    return BadConnectionString(
        "holds no connection string that Storeproof can read",
        f"Write it like {example}, or as docker or docker:IMAGE.",
    )
