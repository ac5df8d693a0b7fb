"""Keys, ids, owners and tokens."""

from storeproof.suites.kit.inputs import is_text

MAX_BYTES = 256


def check_names(**names: str) -> None:
    for what, name in names.items():
        if not is_text(name, controls=False) or not name.strip():
            raise ValueError(f"{what} must be text that is not blank and has no control characters")
        if len(name.encode()) > MAX_BYTES:
            raise ValueError(f"{what} must be at most {MAX_BYTES} bytes of UTF-8")


def check_trimmed_names(**names: str) -> None:
    """For contracts that also refuse whitespace at either end."""
    check_names(**names)
    for what, name in names.items():
        if name != name.strip():
            raise ValueError(f"{what} must not start or end with whitespace")


BAD_NAMES = {
    "empty": "",
    "blank": "  ",
    "nul": "a\0b",
    "newline": "a\nb",
    "delete": "a\x7fb",
    "one-byte-over": "x" * (MAX_BYTES + 1),
    "over-in-bytes-only": "é" * (MAX_BYTES // 2 + 1),
}
"""For clauses, by test id. Each breaks one rule."""

UNTRIMMED_NAMES = {"leading-space": " a", "trailing-space": "a ", "no-break-space": "a\u00a0"}

LOOKALIKES = [
    *["a", "A", "e", "é", "e\u0301", "ß", "ss"],
    *["a/b", "a?b", "a_b", "a%b", "a%2Fb", "a\\b", "a'b", "[a]", "..", "🔑", "🔒"],
    *["x" * MAX_BYTES, "x" * (MAX_BYTES - 1) + "y", "é" * (MAX_BYTES // 2)],
]
"""Valid names that a collation, an escaping scheme or a short column would confuse."""


def own_words(concepts: str) -> list[str]:
    """Valid names that a store may also use in its keys or paths, alone or beside the name "a".

    `concepts` are the contract's own words. The first few are the likeliest to name a part.
    """
    words = concepts.split()
    joined = [f"a{mark}{word}" for mark, word in zip(":/:", words, strict=False)]
    usual = "id key index meta lock seq all default null None a.lock a.tmp a.json"
    return list(dict.fromkeys([*words, *joined, *usual.split()]))
