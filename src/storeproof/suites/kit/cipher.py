"""Encryption at rest: the seam, and a real cipher for it."""

import os
from typing import Protocol

from storeproof import StoreproofError
from storeproof.suites.kit.errors import Unreadable
from storeproof.suites.kit.secret import Secret

_NONCE_BYTES = 12


class Cipher(Protocol):
    """Owns keys, algorithm and nonces. To a store, a blob is opaque bytes."""

    def encrypt(self, plaintext: bytes, context: bytes) -> bytes:
        """Authenticated encryption, bound to the context."""

    def decrypt(self, blob: bytes, context: bytes) -> bytes:
        """Raises, with any exception, on a wrong key, an altered blob or another context."""


class AesGcmCipher:
    """A blob is a random nonce, the ciphertext and the tag. Use a key for under 2**32 blobs."""

    def __init__(self, key: bytes) -> None:
        """`key` is 16, 24 or 32 random bytes."""
        try:
            from cryptography.hazmat.primitives.ciphers.aead import AESGCM
        except ImportError:
            cause = "AesGcmCipher needs the package cryptography, which is not installed."
            cure = "Install the extra storeproof[crypto], or: pip install cryptography"
            raise StoreproofError("missing-extra", cause, cure) from None
        self._aes = AESGCM(key)

    def encrypt(self, plaintext: bytes, context: bytes) -> bytes:
        nonce = os.urandom(_NONCE_BYTES)
        return nonce + self._aes.encrypt(nonce, plaintext, context)

    def decrypt(self, blob: bytes, context: bytes) -> bytes:
        return self._aes.decrypt(blob[:_NONCE_BYTES], blob[_NONCE_BYTES:], context)


def throwaway_cipher() -> AesGcmCipher:
    """Its key is kept nowhere else, so it suits only what ends with the process."""
    return AesGcmCipher(os.urandom(32))


class Sealer:
    """How a store uses its cipher: each blob is bound to `<family>:<id>`."""

    def __init__(self, cipher: Cipher, family: str) -> None:
        if cipher is None:
            raise ValueError("a cipher is required, such as AesGcmCipher(key)")
        self._cipher = cipher
        self._family = family

    def seal(self, id: str, secret: Secret) -> bytes:
        return self._cipher.encrypt(secret.expose(), self._context(id))

    def open(self, id: str, blob: bytes | None) -> Secret:
        if blob is None:
            raise Unreadable
        try:
            return Secret(self._cipher.decrypt(blob, self._context(id)))
        except Exception as error:
            # The cipher's own words could quote a key or a plaintext.
            raise Unreadable(f"{Unreadable.meaning} ({type(error).__name__})") from None

    def _context(self, id: str) -> bytes:
        return f"{self._family}:{id}".encode()
