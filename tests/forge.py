"""Writes format 1 without evlog, so that tests can make logs that evlog would refuse to."""

import base64
import hashlib
import json

from cryptography.hazmat.primitives.asymmetric.ed25519 import Ed25519PrivateKey


def b64(raw):
    return base64.b64encode(raw).decode()


class Key:
    def __init__(self, name, seed=None):
        self.name, self.seed = name, seed or hashlib.sha256(name.encode()).digest()
        self.private = Ed25519PrivateKey.from_private_bytes(self.seed)
        raw = b"\x01" + self.private.public_key().public_bytes_raw()
        self.id = hashlib.sha256(name.encode() + b"\n" + raw).digest()[:4]
        self.signer = f"{name}+{self.id.hex()}"
        self.public = f"{self.signer}+{b64(raw)}"
        self.secret = f"PRIVATE+KEY+{self.signer}+" + b64(b"\x01" + self.seed)


def root(leaves):
    if len(leaves) == 1:
        return leaves[0]
    split = 1
    while split * 2 < len(leaves):
        split *= 2
    return hashlib.sha256(b"\x01" + root(leaves[:split]) + root(leaves[split:])).digest()


ADMIN, WRITER, STRANGER = Key("admin"), Key("writer"), Key("stranger")


class Forged:
    def __init__(self, nonce="0" * 32):
        self.lines, self.leaves = [], []
        self.commit(ADMIN, ("log.created", {"format": 1, "key": ADMIN.public, "nonce": nonce}))

    def commit(self, key, *events, rewrite=lambda line: line, sealed_by=None, **envelope):
        """`rewrite` changes each line before it is hashed; `envelope` adds or replaces fields."""
        start = len(self.leaves)
        for type_name, data in events:
            event = {
                "seq": len(self.leaves),
                "type": type_name,
                "data": data,
                "time": "2026-08-08T12:00:00.000001Z",
                "signer": key.signer,
                "commit": start,
                "parent": self.leaves[-1].hex() if self.leaves else "0" * 64,
            }
            line = rewrite(json.dumps(event | envelope, separators=(",", ":")).encode())
            self.lines.append(line)
            self.leaves.append(hashlib.sha256(b"\x00" + line).digest())
        key = sealed_by or key
        text = f"evlog/{self.leaves[0].hex()}\n{len(self.leaves)}\n{b64(root(self.leaves))}\n"
        self.note = f"{text}\n— {key.name} {b64(key.id + key.private.sign(text.encode()))}\n"
        self.lines.append(b'{"seal":"%b"}' % self.note.replace("\n", "\\n").encode())
        return self

    def note_by(self, key, text="hello", **options):
        return self.commit(key, ("note", {"text": text}), **options)

    @property
    def export(self):
        return b"".join(line + b"\n" for line in self.lines)


def sample(nonce="0" * 32):
    """Eight events in five commits, by two signers."""
    return (
        Forged(nonce)
        .commit(
            ADMIN,
            ("dataset.declared", {"dataset": "d", "shards": 6}),
            ("shards.ready", {"dataset": "d", "shards": [0, 1, 2]}),
            ("key.added", {"key": WRITER.public, "role": "writer"}),
        )
        .commit(WRITER, ("cursor.moved", {"dataset": "d", "to": 1}))
        .commit(WRITER, ("cursor.moved", {"dataset": "d", "to": 2}), ("note", {"text": "six"}))
        .commit(ADMIN, ("x.eval", {"loss": 1.5}))
    )
