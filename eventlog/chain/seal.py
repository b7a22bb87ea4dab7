"""Seals: a C2SP checkpoint (origin, size, root) inside a C2SP signed note."""

import re

from msgspec import Struct

from eventlog.chain.keys import PublicKey, SecretKey, from_base64, to_base64
from eventlog.errors import BadInput

SEAL_START = b'{"seal":"'
_SEAL_END = b'"}'
_ORIGIN = "evlog/"
_SIGNATURE_LINE = r"— ([^\s+]+) (\S+)"
_CHECKPOINT = r"(\S+)\n(0|[1-9][0-9]{0,18})\n(\S+)\n"


class Signature(Struct, frozen=True):
    name: str
    key_id: bytes
    value: bytes

    def is_by(self, key: PublicKey, text: str) -> bool:
        return (self.name, self.key_id) == (key.name, key.id) and key.verifies(
            text.encode(), self.value
        )


class Seal(Struct, frozen=True):
    """One key's statement that a log's first `size` events have this Merkle root."""

    origin: str
    size: int
    root: bytes
    signature: Signature

    @classmethod
    def parse(cls, note: str) -> "Seal":
        """Read a note strictly. A witness's further signatures are passed over."""
        text, signatures = parse_note(note)
        match = re.fullmatch(_CHECKPOINT, text)
        if not match or len(root := _decoded(match[3])) != 32:
            raise _malformed("its text is not an origin, a size and a root")
        return cls(match[1], int(match[2]), root, signatures[0])

    @classmethod
    def from_line(cls, line: bytes) -> "Seal":
        """Read a stored seal line, which has exactly one spelling and one signature."""
        note = line[len(SEAL_START) : -len(_SEAL_END)].replace(b"\\n", b"\n")
        seal = cls.parse(note.decode(errors="replace"))
        if seal_line(seal.note) != line:
            raise _malformed("it is not written in the one allowed way")
        return seal

    @property
    def identity(self) -> str:
        return self.origin.removeprefix(_ORIGIN)

    @property
    def signer(self) -> str:
        return f"{self.signature.name}+{self.signature.key_id.hex()}"

    @property
    def text(self) -> str:
        return _text(self.origin, self.size, self.root)

    @property
    def note(self) -> str:
        signature = self.signature
        return _note(self.text, signature.name, signature.key_id + signature.value)

    def is_of(self, identity: str) -> bool:
        return self.origin == _ORIGIN + identity

    def is_by(self, key: PublicKey) -> bool:
        return self.signature.is_by(key, self.text)

    def __str__(self) -> str:
        return (
            f"log {self.identity[:12]}, {self.size} events, "
            f"root {to_base64(self.root)}, sealed by {self.signer}"
        )


def sign_note(identity: str, size: int, root: bytes, key: SecretKey, public: PublicKey) -> str:
    """Seal a tree. `public` is `key` under the name that the log knows it by."""
    text = _text(_ORIGIN + identity, size, root)
    return _note(text, public.name, public.id + key.sign(text.encode()))


def seal_line(note: str) -> bytes:
    """The line that stores a note, without its newline."""
    return SEAL_START + note.encode().replace(b"\n", b"\\n") + _SEAL_END


def parse_note(note: str) -> tuple[str, list[Signature]]:
    """Split a signed note into its text and its signatures."""
    text, gap, rest = note.rpartition("\n\n")
    if not gap or not rest.endswith("\n") or not note.replace("\n", "").isprintable():
        raise _malformed("it is not lines of text, a blank line and a signature")
    signatures = []
    for line in rest[:-1].split("\n"):
        match = re.fullmatch(_SIGNATURE_LINE, line)
        if not match or len(raw := _decoded(match[2])) < 5:
            raise _malformed("a signature line is malformed")
        signatures.append(Signature(match[1], raw[:4], raw[4:]))
    return text + "\n", signatures


def _text(origin: str, size: int, root: bytes) -> str:
    return f"{origin}\n{size}\n{to_base64(root)}\n"


def _note(text: str, name: str, signed: bytes) -> str:
    return f"{text}\n— {name} {to_base64(signed)}\n"


def _decoded(text: str) -> bytes:
    try:
        return from_base64(text)
    except ValueError:
        raise _malformed("its base64 is not canonical") from None


def _malformed(why: str) -> BadInput:
    return BadInput(f"not a seal: {why}", "`evlog head` prints a seal; keep it exactly as printed.")
