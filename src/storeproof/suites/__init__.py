"""The contracts that Storeproof ships, and their kit."""

_CRYPTO = ("crypto", "cryptography")
EXTRAS = {
    "checkpoints": ("langgraph", "langgraph-checkpoint"),
    **dict.fromkeys(("continuations", "credentials", "suspensions", "user_tasks"), _CRYPTO),
}
"""For each suite that needs an extra: the extra's name, and the package that it installs."""
