"""Commands that check a log, and that let others check it."""

import sys
from contextlib import AbstractContextManager, nullcontext
from typing import Annotated

import typer

import eventlog
from eventlog.cli.options import Chosen, Group, Json, Where, open_log
from eventlog.cli.output import say_json, show
from eventlog.errors import BadInput, CheckFailed, StoreError
from eventlog.text import count_of

group = Group("Check")


@group.command(
    "evlog verify",
    "evlog verify export.jsonl --trust PUBLICKEY --head seal.txt",
    "evlog verify report.html --trust PUBLICKEY --model weights/",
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
    model: Annotated[
        str | None, typer.Option(metavar="PATH", help="Weights that a report must describe.")
    ] = None,
    as_json: Json = False,
    where: Where = None,
) -> None:
    """Check every event and seal, and name the first bad one. Or check a proof or a report."""
    from eventlog.reports.kinds import kind_of

    kind = "log" if file is None else kind_of(file)
    if model is not None and kind != "report":
        raise BadInput("--model goes with a report", "evlog verify REPORT --model PATH")
    if file is None or kind == "log":
        return _verify_log(file or where, head, trust, accept, data, as_json)
    if head is not None or accept or data:
        raise BadInput(f"--head, --accept and --data are for a log, and {file} is a {kind}")
    with _log_at_hand(where) as log:
        if kind == "proof":
            from eventlog.host.userfiles import decode_text, read_file

            checked = eventlog.verify_proof(decode_text(read_file(file)), trust=trust, log=log)
        else:
            checked = eventlog.verify_report(file, trust=trust, model=model, log=log)
        if log is not None and not checked.in_log and _is_named(where):
            raise CheckFailed(f"the {kind} is of another log, {checked.identity[:12]}")
    return show(checked, as_json)


def _is_named(where: str | None) -> bool:
    return bool(where or Chosen.log)


def _log_at_hand(where: str | None) -> AbstractContextManager[eventlog.Log | None]:
    """Proofs and reports need no log, so one that --log does not name may be out of reach."""
    try:
        log = open_log(where)
        log.newest_head()
    except (BadInput, StoreError):
        if _is_named(where):
            raise
        return nullcontext()
    return log


def _verify_log(
    where: str | None, head: str | None, trust: str | None, accept: bool, data: bool, as_json: bool
) -> None:
    from msgspec import to_builtins

    from eventlog.host.userfiles import read_file

    note = None if head is None else read_file(head).decode(errors="replace")
    with open_log(where) as log:
        try:
            passed = log.verify(trust=trust, head=note, accept=accept)
        except CheckFailed as error:
            if as_json:
                say_json({"ok": False, "error": error.message, "seq": getattr(error, "seq", None)})
            raise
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
