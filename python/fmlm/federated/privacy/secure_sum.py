"""Pairwise masks that cancel in the sum over a group of sites.

After Bonawitz et al., "Practical Secure Aggregation for Privacy-Preserving Machine Learning",
without its recovery from lost sites: no fit goes on without one.
"""

import os
from collections.abc import Iterable
from contextlib import suppress
from pathlib import Path

import numpy as np

from fmlm._extras import needs_extra
from fmlm.network import Array

with needs_extra("privacy"):
    from cryptography.hazmat.primitives import hashes, serialization
    from cryptography.hazmat.primitives.asymmetric.x25519 import X25519PrivateKey, X25519PublicKey
    from cryptography.hazmat.primitives.ciphers import Cipher, algorithms
    from cryptography.hazmat.primitives.kdf.hkdf import HKDF


def public_key(path: str | os.PathLike[str]) -> str:
    """The text that other owners list among their ``peers``, for the private key in a file.

    If there is no such file, a new key is written to it, readable by its owner alone.

    Examples
    --------
    >>> from fmlm.federated import public_key
    >>> len(public_key("north.key"))
    64
    """
    with (
        suppress(FileExistsError),
        open(path, "xb", opener=lambda name, flags: os.open(name, flags, 0o600)) as file,
    ):
        file.write(
            X25519PrivateKey.generate().private_bytes(
                serialization.Encoding.PEM,
                serialization.PrivateFormat.PKCS8,
                serialization.NoEncryption(),
            )
        )
    return _text(_read(path))


class Peers:
    """A site's secret with each other member of its group."""

    def __init__(self, path: str | os.PathLike[str], peers: Iterable[str]) -> None:
        private = _read(path)
        self.own = _text(private)
        self._secrets = {}
        for peer in peers:
            try:
                public = X25519PublicKey.from_public_bytes(bytes.fromhex(peer))
                self._secrets[public.public_bytes_raw().hex()] = private.exchange(public)
            except ValueError:
                raise ValueError(f"peers must come from public_key(), got {peer!r}") from None
        self._secrets.pop(self.own, None)
        self.group = sorted([self.own, *self._secrets])

    def mask(self, occasion: str, size: int) -> Array:
        """Integers that add up to zero, modulo 2⁶⁴, over members with one group and occasion."""
        info, mask = repr((self.group, occasion, size)).encode(), np.zeros(size, np.uint64)
        for peer, secret in self._secrets.items():
            key = HKDF(hashes.SHA256(), 32, None, info).derive(secret)
            # The key serves this occasion alone, so the nonce can be fixed.
            cipher = Cipher(algorithms.ChaCha20(key, bytes(16)), None).encryptor()
            stream = np.frombuffer(cipher.update(bytes(8 * size)), "<u8")
            mask = mask + stream if self.own < peer else mask - stream
        return mask


def _read(path: str | os.PathLike[str]) -> X25519PrivateKey:
    with suppress(ValueError, TypeError):
        key = serialization.load_pem_private_key(Path(path).read_bytes(), None)
        if isinstance(key, X25519PrivateKey):
            return key
    raise ValueError(f"{os.fspath(path)!r} holds no X25519 key; public_key() makes one")


def _text(private: X25519PrivateKey) -> str:
    return private.public_key().public_bytes_raw().hex()
