"""Who may sign, at one position in a log."""

from typing import Any

from msgspec import Struct, structs

from eventlog.chain.keys import PublicKey
from eventlog.chain.values import parse_json
from eventlog.errors import BadInput, NewerLog, Refused

FORMAT = 1
KEY_TYPES = frozenset({"log.created", "key.added", "key.revoked"})


class Member(Struct, frozen=True):
    key: PublicKey
    role: str
    added: int
    revoked: int | None = None


class Keyring(Struct, frozen=True):
    """Every key that was ever added, by `name+keyid`, in order."""

    members: dict[str, Member] = {}

    def find(self, raw: bytes) -> Member | None:
        """The member with these public bytes, under whatever name."""
        for member in self.members.values():
            if member.key.raw == raw:
                return member
        return None

    def check_signer(self, signer: str) -> None:
        member = self.members.get(signer)
        if member is None:
            raise Refused(f"the key {signer} was never added to this log")
        if member.revoked is not None:
            raise Refused(
                f"the key {signer} was revoked at event {member.revoked}",
                "Make another with `evlog key new NAME`, and have an admin add it.",
            )

    def after(self, line: bytes) -> "Keyring":
        """The keyring after an event of one of the `KEY_TYPES`, if that event is allowed."""
        event = parse_json(line)
        seq, signer, data = event["seq"], event["signer"], event["data"]
        if event["type"] == "log.created":
            return self._created(seq, signer, data)
        if self.members[signer].role != "admin":
            raise Refused(
                f"only an admin may add or revoke keys, and {signer} is a writer",
                "Ask an admin; `evlog key list` shows who they are.",
            )
        if event["type"] == "key.added":
            return self._added(seq, _key_in(data), data.get("role"))
        return self._revoked(seq, _key_in(data))

    def _created(self, seq: int, signer: str, data: dict[str, Any]) -> "Keyring":
        if seq != 0:
            raise Refused("only event 0 may be log.created")
        version = data.get("format")
        if type(version) is not int or version < FORMAT:
            raise BadInput("it names no valid format")
        if version > FORMAT:
            raise NewerLog(
                f"this log has format {version}: it was written by a newer evlog", "Upgrade evlog."
            )
        key = _key_in(data)
        if key.signer != signer:
            raise Refused("it is not signed by the key that it names")
        return self._added(0, key, "admin")

    def _added(self, seq: int, key: PublicKey, role: object) -> "Keyring":
        if role not in ("admin", "writer"):
            raise BadInput("a key's role is admin or writer")
        if known := self.members.get(key.signer) or self.find(key.raw):
            raise Refused(
                f"this key was already added as {known.key.signer}, at event {known.added}",
                "A key is added only once. Make another with `evlog key new NAME`.",
            )
        return Keyring({**self.members, key.signer: Member(key, str(role), seq)})

    def _revoked(self, seq: int, key: PublicKey) -> "Keyring":
        member = self.members.get(key.signer)
        if member is None or member.key != key or member.revoked is not None:
            raise Refused(
                f"{key.signer} is not a valid key of this log", "`evlog key list` shows them."
            )
        members = {**self.members, key.signer: structs.replace(member, revoked=seq)}
        if not any(each.role == "admin" and each.revoked is None for each in members.values()):
            raise Refused(
                f"{key.signer} is the last admin, and cannot be revoked",
                "Add another with `evlog key add PUBLICKEY --admin`, or use `evlog key rotate`.",
            )
        return Keyring(members)


def _key_in(data: dict[str, Any]) -> PublicKey:
    return PublicKey.parse(str(data.get("key")))
