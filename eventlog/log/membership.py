"""Adding, revoking and rotating the keys that may sign a log."""

import os

from eventlog.chain.keyring import Member
from eventlog.chain.keys import PublicKey
from eventlog.errors import BadInput, Refused
from eventlog.events import KeyAdded, KeyRevoked
from eventlog.host import keystore
from eventlog.host.feedback import notice
from eventlog.log.core import LogCore


def members(log: LogCore) -> list[Member]:
    return list(log.newest_head().keyring.members.values())


def add_key(log: LogCore, key: PublicKey | str, admin: bool, name: str | None) -> Member:
    public = key if isinstance(key, PublicKey) else keystore.read_public_key(key, name)
    log.write(
        lambda transaction: transaction.add(KeyAdded(str(public), "admin" if admin else "writer"))
    )
    return _member(log, str(public))


def revoke_key(log: LogCore, key: PublicKey | str, reason: str) -> Member:
    public = _member(log, str(key)).key
    log.write(lambda transaction: transaction.add(KeyRevoked(str(public), reason)))
    return _member(log, str(public))


def rotate_key(log: LogCore) -> Member:
    """Replace the user's key in one commit. The old secret is kept: other logs may need it."""
    head = log.newest_head()
    old_secret, old = log.signing_key(head)
    if head.keyring.members[old.signer].role != "admin":
        raise Refused(
            f"only an admin may add or revoke keys, and {old.signer} is a writer",
            "Make a key with `evlog key new NAME`. Ask an admin to add it and to revoke this one.",
        )
    new = keystore.new_key(old.name)  # saved first, so that a crash cannot lock the user out
    events = (
        KeyAdded(str(new.public), "admin"),
        KeyRevoked(str(old), f"rotated to {new.public.signer}"),
    )
    log.write(lambda transaction: transaction.add(*events))
    if log.key_source is not None or os.environ.get("EVLOG_KEY"):
        log.key_source = new
        notice(
            f"the key that you gave is revoked: from now on, set EVLOG_KEY={keystore.key_path(new)}"
        )
    elif keystore.secret_keys()[0].public == old_secret.public:
        keystore.make_default(new)
    return _member(log, str(new.public))


def own_key(log: LogCore) -> PublicKey:
    try:
        return log.signing_key(log.newest_head())[1]
    except Refused:
        return keystore.default_key(log.key_source).public


def _member(log: LogCore, text: str) -> Member:
    """By public key, `name+keyid`, key id or, if that is enough, name."""
    known = members(log)
    if text.count("+") > 1 or text.startswith("ssh-") or os.path.isfile(text):
        raw = keystore.read_public_key(text).raw
        found = [member for member in known if member.key.raw == raw]
    else:
        found = [m for m in known if text in (m.key.signer, m.key.name, m.key.id.hex())]
        found = [member for member in found if member.revoked is None] or found[-1:]
    if len(found) > 1:
        choices = ", ".join(member.key.signer for member in found)
        raise BadInput(f"several keys are called {text}: {choices}", "Name one as NAME+KEYID.")
    if not found:
        raise BadInput("this log has no such key", "`evlog key list` shows its keys.")
    return found[0]
