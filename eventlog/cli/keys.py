"""`evlog key`. A secret key is never printed."""

from typing import Annotated, Any

import typer

import eventlog
from eventlog.chain.keyring import Member
from eventlog.cli.options import Group, Json, Reason, Where, open_log
from eventlog.cli.output import show, tell
from eventlog.errors import BadInput, StoreError
from eventlog.host.keystore import key_path

group = Group(None)


def _described(member: Member) -> dict[str, Any]:
    key = member.key
    facts = {"role": member.role, "added": member.added, "revoked": member.revoked}
    return {"key": str(key), "name": key.name, "signer": key.signer, **facts}


def _line(member: Member) -> str:
    revoked = "" if member.revoked is None else f", revoked at event {member.revoked}"
    return f"{member.key.signer}  {member.role}, added at event {member.added}{revoked}"


@group.command("evlog key show", name="show")
def show_key(as_json: Json = False, where: Where = None) -> None:
    """Print your public key."""
    try:
        with open_log(where) as log:
            key = log.public_key()
    except (BadInput, StoreError):
        key = eventlog.public_key()
    show({"key": str(key), "name": key.name, "signer": key.signer}, as_json, [str(key)])


@group.command("evlog key new notebook")
def new(
    name: Annotated[str, typer.Argument(metavar="NAME", help="A person or a machine.")],
    as_json: Json = False,
) -> None:
    """Make a key, and print its public half. No key is overwritten."""
    key = eventlog.new_key(name)
    public, path = key.public, key_path(key)
    show({"key": str(public), "signer": public.signer, "file": path}, as_json, [str(public)])
    tell(
        f"The secret is in {path}",
        "On another machine, set EVLOG_KEY to that file's text.",
        "To let it sign an existing log, an admin runs `evlog key add PUBLICKEY`.",
    )


@group.command(
    "evlog key add notebook+18561337+AQWZ…", "evlog key add ~/.ssh/id_ed25519.pub --admin"
)
def add(
    key: Annotated[str, typer.Argument(metavar="PUBLICKEY", help="Its text, or its file.")],
    admin: Annotated[bool, typer.Option("--admin", help="Let it add and revoke keys.")] = False,
    name: Annotated[
        str | None, typer.Option("--name", metavar="NAME", help="For an OpenSSH key.")
    ] = None,
    as_json: Json = False,
    where: Where = None,
) -> None:
    """Let a key sign this log."""
    with open_log(where) as log:
        member = log.add_key(key, admin=admin, name=name)
    show(_described(member), as_json, [_line(member)])


@group.command('evlog key revoke notebook --reason "notebook retired"')
def revoke(
    key: Annotated[str, typer.Argument(metavar="KEY", help="A name, NAME+KEYID or public key.")],
    reason: Reason,
    as_json: Json = False,
    where: Where = None,
) -> None:
    """Stop a key from signing. Its earlier events stay valid."""
    with open_log(where) as log:
        member = log.revoke_key(key, reason)
    show(_described(member), as_json, [_line(member)])


@group.command("evlog key rotate")
def rotate(as_json: Json = False, where: Where = None) -> None:
    """Replace your key with a new one, in one commit."""
    with open_log(where) as log:
        member = log.rotate_key()
    show(_described(member), as_json, [_line(member)])


@group.command("evlog key list", name="list")
def list_keys(as_json: Json = False, where: Where = None) -> None:
    """List the log's keys."""
    with open_log(where) as log:
        members = log.keys()
    show({"keys": [_described(member) for member in members]}, as_json, map(_line, members))
