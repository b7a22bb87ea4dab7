"""Commands that check a log, and that let others check it."""

import sys
from typing import Annotated

import typer

from eventlog.cli.options import Group, Json, Where, open_log
from eventlog.cli.output import say_json, show
from eventlog.errors import CheckFailed
from eventlog.text import count_of

group = Group("Check")


@group.command(
    "evlog verify",
    "evlog verify export.jsonl --trust PUBLICKEY --head seal.txt",
    "evlog verify --data",
)
def verify(
    file: Annotated[
        str | None,
        typer.Argument(metavar="[FILE]", help="An export, a proof or a signed report."),
    ] = None,
    head: Annotated[
        str | None, typer.Option(metavar="SEALFILE", help="A seal that the log must extend.")
    ] = None,
    trust: Annotated[
        str | None, typer.Option(metavar="ID|PUBLICKEY", help="Whose it must be.")
    ] = None,
    accept: Annotated[
        bool, typer.Option("--accept", help="Adopt a deliberate restore as the true history.")
    ] = False,
    data: Annotated[
        bool, typer.Option("--data", help="Also look for missing or changed shard files.")
    ] = False,
    as_json: Json = False,
    where: Where = None,
) -> None:
    """Check every event and seal, and name the first bad one."""
    from msgspec import to_builtins

    from eventlog.host.userfiles import read_file

    note = None if head is None else read_file(head).decode(errors="replace")
    with open_log(file or where) as log:
        passed = log.verify(trust=trust, head=note, accept=accept)
        files = log.verify_data() if data else None
    size = f"{count_of(passed.size, 'event')} in {count_of(passed.commits, 'commit')}"
    lines = [f"OK: log {passed.identity[:12]}, {size}"]
    lines += [f"  checked: {check}" for check in passed.checks]
    lines += [f"  note: {text}" for text in passed.notes]
    result = {"ok": not (files and files.problems), **to_builtins(passed)}
    if files is not None:
        result["data"] = files
        lines.append(
            f"Data: {count_of(files.checked, 'file')} hashed, "
            f"{files.no_digest:,} with no digest, {files.elsewhere:,} not on this machine"
        )
        for each in files.problems:
            part = each.split if each.shard is None else each.shard
            lines.append(f"  {each.problem}: {each.path} ({each.dataset}/{part})")
    show(result, as_json, lines)
    if files is not None and files.problems:
        raise CheckFailed(
            f"{count_of(len(files.problems), 'file')} missing or changed",
            "Put it back; or `evlog add` the new content or place; or append artifact.deleted.",
        )


@group.command("evlog head > seal.txt", name="head")
def print_head(as_json: Json = False, where: Where = None) -> None:
    """Print the newest seal, for `verify --head` elsewhere."""
    with open_log(where) as log:
        head = log.newest_head()
    if as_json:
        root = head.tree.root().hex()
        say_json({"identity": head.identity, "size": head.size, "root": root, "note": head.note})
    else:
        sys.stdout.write(head.note)
