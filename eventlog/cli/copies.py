"""Commands that copy a log."""

import os
import sys
from typing import TYPE_CHECKING, Annotated

import typer

import eventlog
from eventlog.cli.options import Chosen, Group, Json, Output, Where, open_log
from eventlog.cli.output import show, tell
from eventlog.text import count_of, quoted

if TYPE_CHECKING:
    from eventlog.chain.head import Head
    from eventlog.log.verifying import Verification

group = Group("Share a log")

Source = Annotated[str, typer.Argument(metavar="SOURCE", help="A workspace, an export or a URL.")]
To = Annotated[
    str | None, typer.Option("--to", metavar="URL", help="Keep the copy in this shared store.")
]


@group.command("evlog export -o log.jsonl", "evlog export --salvage -o valid.jsonl")
def export(
    output: Output = None,
    salvage: Annotated[
        bool, typer.Option("--salvage", help="Save the valid start of a damaged log.")
    ] = False,
    as_json: Annotated[
        bool, typer.Option("--json", help="An export is JSON Lines already.")
    ] = False,
    where: Where = None,
) -> None:
    """Print the whole log, verified, as JSON Lines."""
    from eventlog.host.disk import output_file

    with open_log(where) as log:
        if output is None:
            size = log.export(sys.stdout.buffer, salvage=salvage)
        else:
            with output_file(output) as file:
                size = log.export(file, salvage=salvage)
    if salvage or output:
        tell(f"Exported {count_of(size, 'valid event')}.")


@group.command("evlog clone s3://bucket/logs/speech speech", "evlog clone log.jsonl copy")
def clone(
    source: Source,
    folder: Annotated[
        str | None, typer.Argument(metavar="[DIR]", help="Default: named after the source.")
    ] = None,
    to: To = None,
    as_json: Json = False,
) -> None:
    """Verify a log, and make a workspace with its own copy."""
    folder = folder or _named_after(source)
    with eventlog.clone(source, folder, url=to) as log:
        try:
            head: Head | Verification = log.newest_head()
        except eventlog.NewerLog:  # it was copied whole, though this release cannot fold it
            head = log.verify()
    result = {"identity": head.identity, "size": head.size, "folder": os.path.abspath(folder)}
    size = count_of(head.size, "event")
    show(result, as_json, [f"Cloned log {head.identity[:12]}, {size}, into {folder}"])


def _named_after(source: str) -> str:
    name = source.partition("?")[0].rstrip("/").rpartition("/")[2].rpartition("@")[2]
    return os.path.splitext(name)[0].strip(".") or "evlog"


@group.command(
    "evlog push git+https://github.com/lab/data", "evlog push file:///shared/log --switch"
)
def push(
    url: Annotated[str, typer.Argument(metavar="URL", help="The mirror. It is made if need be.")],
    switch: Annotated[
        bool, typer.Option("--switch", help="Have this workspace write there from now on.")
    ] = False,
    as_json: Json = False,
    where: Where = None,
) -> None:
    """Bring a mirror up to date. It is never rewritten."""
    with open_log(where) as log:
        copied = log.push(url, switch=switch)
    lines = [f"{copied.url} holds {count_of(copied.size, 'event')}, {copied.added:,} of them new"]
    show(
        copied,
        as_json,
        lines
        + ["This workspace now writes there. Other workspaces follow with the same command."]
        * switch,
    )


@group.command("evlog restore s3://bucket/mirror", "evlog restore valid.jsonl --accept")
def restore(
    source: Source,
    to: To = None,
    accept: Annotated[
        bool, typer.Option("--accept", help="Adopt it even if it lacks events that you have seen.")
    ] = False,
    as_json: Json = False,
    where: Where = None,
) -> None:
    """Replace a damaged log with a good copy, keeping the old one."""
    copied = eventlog.restore(source, where or Chosen.log or ".", url=to, accept=accept)
    lines = [f"Restored {count_of(copied.size, 'event')} to {copied.url}"]
    if to:
        url = quoted(copied.url)
        lines.append(f"Before it writes, each other workspace runs: evlog restore {url} --to {url}")
    show(copied, as_json, lines)
