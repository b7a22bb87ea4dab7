"""Commands that show the log and its state."""

import sys
from typing import TYPE_CHECKING, Annotated

import orjson
import typer

from eventlog.cli.options import REF_HELP, Group, Json, Where, open_log
from eventlog.cli.output import paint, say, say_json, show, tell, terminal_width
from eventlog.errors import BadInput, CheckFailed
from eventlog.events import TYPES
from eventlog.events.codec import event_class
from eventlog.events.fields import field_kinds
from eventlog.text import count_of, printable, shorten

if TYPE_CHECKING:
    from eventlog.cache.index import Entry

group = Group("See the state")

_A_SCREENFUL = 40
Date = Annotated[str | None, typer.Option(metavar="DATE", help="Such as 2027-01-31, in UTC.")]


@group.command("evlog status")
def status(as_json: Json = False, where: Where = None) -> None:
    """Show datasets, runs, open claims and hand edits."""
    with open_log(where) as log:
        show(log.status(), as_json)


@group.command(
    "evlog replay", "evlog replay --at HEAD~3 --json", "evlog replay --at 2027-01-01 --out old/"
)
def replay(
    out: Annotated[
        str | None, typer.Option(metavar="DIR", help="Write there, and not in the workspace.")
    ] = None,
    at: Annotated[
        str | None, typer.Option(metavar="REF", help=f"Stop just after this event. {REF_HELP}")
    ] = None,
    check: Annotated[
        bool, typer.Option("--check", help="Write nothing; exit 1 if a file is not up to date.")
    ] = False,
    force: Annotated[bool, typer.Option("--force", help="Discard hand edits.")] = False,
    as_json: Annotated[
        bool, typer.Option("--json", help="Print the state as JSON, and write no file.")
    ] = False,
    where: Where = None,
) -> None:
    """Rebuild the registry, cursor and ready files from the log."""
    if as_json and not check and (out is not None or force):
        raise BadInput(
            "--json prints the state and writes no file", "Drop --json, or the other option."
        )
    with open_log(where) as log:
        if as_json and not check:
            return say_json(log.replay(at))
        files = log.check_files(out, at=at) if check else log.write_files(out, at=at, force=force)
    show({"files": files}, as_json, [f"{how:<10}{path}" for path, how in files.items()])
    if check and (behind := [path for path, how in files.items() if how != "current"]):
        raise CheckFailed(
            f"the log does not match {count_of(len(behind), 'state file')}",
            "`evlog replay` writes them. `evlog import FILE` adopts a hand edit.",
        )
    return None


@group.command("evlog log -n 20", "evlog log --type cursor.reset --dataset speech", name="log")
def list_events(
    types: Annotated[
        list[str] | None,
        typer.Option("--type", metavar="TYPE", help="Only this type. May hold * or be repeated."),
    ] = None,
    dataset: Annotated[
        str | None, typer.Option(metavar="NAME", help="Only this dataset's.")
    ] = None,
    run: Annotated[str | None, typer.Option(metavar="NAME", help="Only this run's.")] = None,
    since: Date = None,
    until: Date = None,
    limit: Annotated[
        int | None, typer.Option("--max-count", "-n", min=0, metavar="N", help="Only the newest N.")
    ] = None,
    reverse: Annotated[bool, typer.Option("--reverse", help="Oldest first.")] = False,
    follow: Annotated[
        bool, typer.Option("--follow", "-f", help="Oldest first, then wait for new events.")
    ] = False,
    as_json: Json = False,
    where: Where = None,
) -> None:
    """List events, newest first."""
    width = None if as_json else terminal_width()
    is_cut_short = limit is None and width is not None and not reverse
    with open_log(where) as log:
        entries = log.events(
            type=types or (),
            dataset=dataset,
            run=run,
            since=since,
            until=until,
            limit=_A_SCREENFUL if is_cut_short else limit,
            newest_first=not (reverse or follow),
            follow=follow,
        )
        count = 0
        for count, entry in enumerate(entries, 1):  # noqa: B007
            say_json(entry) if as_json else _say_event(entry, width)
            if follow:
                sys.stdout.flush()
    if is_cut_short and count == _A_SCREENFUL:
        tell(f"(the newest {count}; use -n N for more, or pipe into a pager)")


def _say_event(entry: "Entry", width: int | None) -> None:
    author = "imported" if entry.imported else entry.signer.partition("+")[0]
    start = f"{entry.seq:>4} {entry.id[:8]}"
    facts = printable(f"{entry.happened:%Y-%m-%d %H:%M} {author:<8} {entry.type:<16}")
    summary = shorten(entry.summary(), 500)
    if width is None or len(start) + len(facts) + len(summary) + 2 <= width:
        sys.stdout.write(f"{paint(start, 'yellow')} {paint(facts, 'dim')} {printable(summary)}\n")
    else:
        sys.stdout.write(f"{paint(start, 'yellow')} {paint(facts.rstrip(), 'dim')}\n")
        say(f"     {summary}")


@group.command("evlog show HEAD", "evlog show 37 --json", name="show")
def show_event(
    ref: Annotated[str, typer.Argument(metavar="[REF]", help=REF_HELP)] = "HEAD",
    as_json: Json = False,
    where: Where = None,
) -> None:
    """Show one event in full."""
    with open_log(where) as log:
        entry = log.show(ref)
    if as_json:
        return say_json(entry)
    stored = entry.to_dict()
    say(f"event {entry.seq} {entry.id}", colour="yellow")
    facts = {
        "Type": entry.type,
        "Signer": entry.signer,
        "Time": f"{entry.time:%Y-%m-%d %H:%M:%S} UTC",
        "Commit": f"starts at event {entry.commit}",
        "Request": stored.get("idempotency", {}).get("key"),
    } | {f"Imported {name}": text for name, text in stored.get("imported", {}).items()}
    say(*(f"{name + ':':<8} {text}" for name, text in facts.items() if text))
    say("", f"    {entry.summary()}", "")
    for name, value in stored["data"].items():
        say(f"{name} = {value if isinstance(value, str) else orjson.dumps(value).decode()}")
    return None


@group.command("evlog diff HEAD~5", "evlog diff 2027-01-01 2027-01-31")
def diff(
    old: Annotated[str, typer.Argument(metavar="REF", help=REF_HELP)],
    new: Annotated[str, typer.Argument(metavar="[REF]", help="The later event.")] = "HEAD",
    as_json: Json = False,
    where: Where = None,
) -> None:
    """Show how the state changed between two events."""
    with open_log(where) as log:
        show(log.diff(old, new), as_json)


@group.command("evlog types", "evlog types cursor.reset")
def types(
    name: Annotated[str | None, typer.Argument(metavar="[TYPE]", help="One type.")] = None,
    as_json: Json = False,
) -> None:
    """List the event types and their fields."""
    from msgspec.structs import fields

    described, lines = {}, []
    for kind in [event_class(name)] if name else TYPES.values():
        about = (kind.__doc__ or "").partition("\n")[0]
        optional = [field.name for field in fields(kind) if not field.required]
        kinds = field_kinds(kind)
        described[kind.TYPE] = {"about": about, "fields": kinds, "optional": optional}
        written_by = f" (written by `{kind.WRITTEN_BY}`)" if kind.WRITTEN_BY else ""
        lines += [kind.TYPE + written_by, f"    {about}"]
        if name:
            lines += [f"  {f:<18}{k}{', optional' * (f in optional)}" for f, k in kinds.items()]
    show(described, as_json, lines)
