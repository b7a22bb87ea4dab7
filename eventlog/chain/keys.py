"""Named Ed25519 keys and their text forms, as in C2SP signed notes."""

import os
import re
from binascii import a2b_base64, b2a_base64
from functools import cached_property
from hashlib import sha256

from cryptography.exceptions import InvalidSignature
from cryptography.hazmat.primitives.asymmetric.ed25519 import Ed25519PrivateKey, Ed25519PublicKey
from msgspec import Struct

from eventlog.errors import BadInput

SECRET_PREFIX = "PRIVATE+KEY+"
_ED25519 = b"\x01"
_NAME = r"[A-Za-z0-9._@-]{1,64}"


def to_base64(raw: bytes) -> str:
    return b2a_base64(raw, newline=False).decode()


def from_base64(text: str) -> bytes:
    """Decode base64, raising ValueError unless `text` is the one canonical spelling."""
    raw = a2b_base64(text)
    if to_base64(raw) != text:
        raise ValueError("not canonical base64")
    return raw


def check_key_name(name: str) -> None:
    if not re.fullmatch(_NAME, name):
        raise BadInput(
            "that cannot be a key's name", "Use 1 to 64 letters, digits and the marks . _ @ -"
        )


class PublicKey(Struct, frozen=True, dict=True):
    name: str
    raw: bytes

    @classmethod
    def parse(cls, text: str) -> "PublicKey":
        # Messages never quote the text: it may be a secret key given by mistake.
        if SECRET_PREFIX in text:
            raise BadInput(
                "that is a secret key, and a public key is needed",
                "`evlog key show` prints the public key.",
            )
        name, key_id, raw = _split(text, "public")
        return _checked(cls(name, raw), key_id)

    @cached_property
    def id(self) -> bytes:
        return sha256(self.name.encode() + b"\n" + _ED25519 + self.raw).digest()[:4]

    @cached_property
    def signer(self) -> str:
        """`name+keyid`, as it stands in an event."""
        return f"{self.name}+{self.id.hex()}"

    def verifies(self, message: bytes, signature: bytes) -> bool:
        try:
            Ed25519PublicKey.from_public_bytes(self.raw).verify(signature, message)
        except InvalidSignature:
            return False
        return True

    def __str__(self) -> str:
        return f"{self.signer}+{to_base64(_ED25519 + self.raw)}"


class SecretKey:
    """A signing key. Only `reveal` gives the secret; `str` and `repr` never do."""

    def __init__(self, name: str, seed: bytes) -> None:
        check_key_name(name)
        self._private = Ed25519PrivateKey.from_private_bytes(seed)
        self.public = PublicKey(name, self._private.public_key().public_bytes_raw())

    @classmethod
    def generate(cls, name: str) -> "SecretKey":
        return cls(name, os.urandom(32))

    @classmethod
    def parse(cls, text: str) -> "SecretKey":
        if not text.startswith(SECRET_PREFIX):
            raise BadInput("that is not a secret key", f"A secret key starts with {SECRET_PREFIX}")
        name, key_id, seed = _split(text.removeprefix(SECRET_PREFIX), "secret")
        key = cls(name, seed)
        _checked(key.public, key_id)
        return key

    def sign(self, message: bytes) -> bytes:
        return self._private.sign(message)

    def reveal(self) -> str:
        seed = to_base64(_ED25519 + self._private.private_bytes_raw())
        return f"{SECRET_PREFIX}{self.public.signer}+{seed}"

    def __repr__(self) -> str:
        return f"<SecretKey {self.public.signer}>"


def _split(text: str, kind: str) -> tuple[str, str, bytes]:
    try:
        name, key_id, encoded = text.split("+", 2)
        raw = from_base64(encoded)
    except ValueError:
        raw = b""
    if len(raw) != 33 or not raw.startswith(_ED25519):
        raise BadInput(
            f"that is not a whole {kind} key", "Copy all of it: the form is NAME+KEYID+BASE64."
        )
    check_key_name(name)
    return name, key_id, raw[1:]


def _checked(key: PublicKey, key_id: str) -> PublicKey:
    if key.id.hex() != key_id:
        raise BadInput("the key's id does not match its name and bytes", "Copy the key again.")
    return key
