"""Commands that start a log and add to it."""

import os
from typing import Annotated

import typer

import eventlog
from eventlog.cli.appending import append_words
from eventlog.cli.options import (
    Chosen,
    DatasetName,
    Evidence,
    Group,
    Json,
    Preview,
    Reason,
    Where,
    open_log,
)
from eventlog.cli.output import show, tell
from eventlog.events.base import named
from eventlog.stores import is_url

group = Group("Keep the log")


@group.command("evlog init", "evlog init s3://bucket/logs/speech")
def init(
    url: Annotated[
        str | None,
        typer.Argument(metavar="[URL]", help="A shared store. Default: inside .evlog/"),
    ] = None,
    as_json: Json = False,
    where: Where = None,
) -> None:
    """Make this folder a workspace, with a new log.

    A URL that holds a log already is joined.
    """
    if url is not None and is_url(url):
        log = eventlog.init(".", url)
    else:
        log = eventlog.init(url or where or Chosen.log or os.environ.get("EVLOG_LOG") or ".")
    with log:
        status = log.status()
    result = {"identity": status.identity, "store": status.store, "size": status.state.size}
    show(result, as_json, [f"Log {status.identity[:12]} is in {status.store}"])
    if not as_json and not status.state.datasets:
        tell("Next: `evlog import FILE` for records you have, or `evlog add DATASET FILE...`")


@group.command(
    "evlog append cursor.moved dataset=speech to=3",
    "evlog append shards.ready dataset=speech shards=0-4,7",
    "evlog append events.jsonl --idempotency-key job-17",
)
def append(
    words: Annotated[
        list[str],
        typer.Argument(
            metavar="TYPE FIELD=VALUE... | FILE",
            help='One event, or a file (or -) of lines like {"type": …, "data": {…}}.',
        ),
    ],
    idempotency_key: Annotated[
        str | None, typer.Option(metavar="KEY", help="A repeat returns the first result.")
    ] = None,
    expect_size: Annotated[
        int | None, typer.Option(metavar="N", help="Refuse unless the log holds N events.")
    ] = None,
    as_json: Json = False,
    where: Where = None,
) -> None:
    """Append events as one signed commit: all or none.

    `evlog types` lists the types and their fields.
    """
    append_words(words, where or Chosen.log, idempotency_key, expect_size, as_json)


@group.command('evlog reset speech --to 0 --reason "never trained" --evidence job.log')
def reset(
    dataset: DatasetName,
    to: Annotated[int, typer.Option(metavar="N", help="The first shard that never trained.")],
    reason: Reason,
    evidence: Evidence = None,
    as_json: Json = False,
    where: Where = None,
) -> None:
    """Move a cursor back over shards that never trained."""
    with open_log(where) as log:
        done = log.reset(dataset, to, reason, evidence=evidence)
    freed = (
        f"{named(done.dataset, done.shards)} is free again" if done.shards else "no shard was freed"
    )
    cause = f" (cause: {done.cause})" if done.cause else ""
    show(done, as_json, [f"[{done.seq}] {done.dataset} cursor reset to {to}; {freed}{cause}"])


@group.command(
    "evlog import training_usage.json",
    "git log --format=%s > history.txt; evlog import history.txt",
    "evlog import ../data-repo --preview",
    name="import",
)
def import_(
    source: Annotated[
        str,
        typer.Argument(
            metavar="FILE|REPO",
            help="A registry, a history, a cursor or ready file, or a git repository.",
        ),
    ],
    dataset: Annotated[
        list[str] | None,
        typer.Option(metavar="NAME", help="A name that is a dataset. May be repeated."),
    ] = None,
    oldest_first: Annotated[
        bool, typer.Option("--oldest-first", help="The history's first line is its oldest.")
    ] = False,
    rules: Annotated[
        str | None, typer.Option(metavar="FILE", help="Your own patterns for history lines.")
    ] = None,
    prune: Annotated[
        bool, typer.Option("--prune", help="Also adopt removals. Needs --reason.")
    ] = False,
    reason: Annotated[str | None, typer.Option(metavar="TEXT", help="Why, in a few words.")] = None,
    preview: Preview = False,
    as_json: Json = False,
    where: Where = None,
) -> None:
    """Adopt the records that you kept by hand.

    Importing again adds only what is new.
    """
    with open_log(where) as log:
        imported = log.import_(
            source,
            datasets=dataset or (),
            oldest_first=oldest_first,
            rules=rules,
            prune=prune,
            reason=reason,
            preview=preview,
        )
    show(imported, as_json)
