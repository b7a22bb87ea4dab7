"""Commands that answer for the past: why, audit, report, shards, prove and sql."""

import sys
from collections.abc import Iterable, Sequence
from enum import StrEnum
from typing import Annotated

import typer

from eventlog.cli.options import (
    CHECKPOINT_HELP,
    REF_HELP,
    DatasetName,
    Group,
    Json,
    Output,
    Where,
    open_log,
)
from eventlog.cli.output import say, say_json, show, tell
from eventlog.errors import BadInput, CheckFailed
from eventlog.text import count_of, printable

group = Group("Audit")

Csv = Annotated[bool, typer.Option("--csv", help="Print the result as CSV.")]

_EVENTS_TOLD = 2_000
_COLOURS = {"error": "red", "warning": "yellow", "info": "cyan", "acknowledged": "dim"}


class Format(StrEnum):
    md = "md"
    html = "html"
    json = "json"
    intoto = "intoto"


@group.command("evlog why speech", "evlog why speech 0")
def why(
    dataset: DatasetName,
    shard: Annotated[
        int | None, typer.Argument(metavar="[SHARD]", help="A shard's number.")
    ] = None,
    as_json: Json = False,
    where: Where = None,
) -> None:
    """Tell what happened to a dataset or a shard, and which weights hold it."""
    with open_log(where) as log:
        show(log.why(dataset, shard, limit=None if as_json else _EVENTS_TOLD), as_json)


@group.command("evlog audit", 'evlog audit --ack 3f9c01d2ab --reason "checked by hand"')
def audit(
    ack: Annotated[
        list[str] | None,
        typer.Option(metavar="ID", help="Accept this finding, with a signed event."),
    ] = None,
    reason: Annotated[
        str | None, typer.Option(metavar="TEXT", help="Why it can be accepted.")
    ] = None,
    data: Annotated[
        bool, typer.Option("--data", help="Hash every shard file, however large.")
    ] = False,
    as_json: Json = False,
    where: Where = None,
) -> None:
    """List what needs attention. Exits 1 while an error or warning is unacknowledged."""
    if bool(ack) == (reason is None):
        raise BadInput("--ack and --reason go together", "evlog audit --ack ID --reason TEXT")
    with open_log(where) as log:
        if ack and reason is not None:
            for finding in (log.acknowledge(each, reason, data=data) for each in ack):
                show(finding, as_json, [f"Acknowledged {finding.code} [{finding.id}]."])
            return
        result = log.audit(data=data)
    if as_json:
        say_json(result)
    else:
        for line in result.lines():
            say(line, colour=_COLOURS.get(line.partition(" ")[0]))
    if count := sum(finding.is_open for finding in result.findings):
        sys.stdout.flush()
        raise CheckFailed(
            f"{count_of(count, 'finding')} to settle",
            "Put each right, or accept it: evlog audit --ack ID --reason TEXT",
        )


@group.command("evlog report v5 -o report.html", "evlog report v5@5800 --against v4")
def report(
    checkpoint: Annotated[
        str | None,
        typer.Argument(metavar="[CHECKPOINT]", help=f"{CHECKPOINT_HELP} Default: the whole log."),
    ] = None,
    form: Annotated[
        Format | None, typer.Option("--format", help="Default: by the file's name, or else md.")
    ] = None,
    output: Output = None,
    against: Annotated[
        str | None, typer.Option(metavar="CHECKPOINT", help="Add how these weights differ.")
    ] = None,
    as_json: Json = False,
    where: Where = None,
) -> None:
    """Describe exactly what is in a checkpoint's weights, and what is not known."""
    if as_json and form not in (None, Format.json):
        raise BadInput(f"--json and --format {form} disagree", "Give one of them.")
    form = Format.json if as_json else form
    with open_log(where) as log:
        made = log.report(checkpoint, against=against)
        if output is None or output == "-":
            sys.stdout.write(made.render(form or Format.md))
        else:
            tell(*(f"Wrote {path}" for path in made.write(output, form)))


@group.command("evlog shards v5 > files.txt", "evlog shards v5@5800 --own --json")
def shards(
    checkpoint: Annotated[str, typer.Argument(metavar="CHECKPOINT", help=CHECKPOINT_HELP)],
    own: Annotated[bool, typer.Option("--own", help="Leave out the runs it resumed from.")] = False,
    as_csv: Csv = False,
    as_json: Json = False,
    where: Where = None,
) -> None:
    """List the files that weights were trained on, in order, for a data loader."""
    from msgspec.structs import astuple

    from eventlog.reports.shardlist import TrainedFile

    with open_log(where) as log:
        listed = log.shards(checkpoint, own=own)
    if as_json:
        say_json(listed)
    elif as_csv:
        _say_csv(TrainedFile.__struct_fields__, map(astuple, listed.files))
    else:
        sys.stdout.writelines(f"{printable(line)}\n" for line in listed.lines())
    tell(*listed.cautions())


@group.command("evlog prove 37 -o reset.proof")
def prove(
    ref: Annotated[str, typer.Argument(metavar="REF", help=REF_HELP)],
    output: Output = None,
    as_json: Json = False,
    where: Where = None,
) -> None:
    """Write a proof of one event, which anyone can check without the log."""
    from eventlog.audit.saving import save

    with open_log(where) as log:
        proof = log.prove(ref)
        if output is not None and output != "-":
            save(log, output, proof.encode())
            tell(f"Wrote {output}")
        elif not as_json:
            sys.stdout.write(proof)
    if as_json:
        say_json({"proof": proof})


@group.command(
    'evlog sql "select cause, count(*) from resets group by cause"', "evlog sql --save tables.db"
)
def sql(
    query: Annotated[
        str | None,
        typer.Argument(
            metavar="[QUERY]", help="Over events, shards, uses, resets, runs and checkpoints."
        ),
    ] = None,
    save: Annotated[
        str | None, typer.Option(metavar="FILE", help="Write the tables as a SQLite database.")
    ] = None,
    as_csv: Csv = False,
    as_json: Json = False,
    where: Where = None,
) -> None:
    """Run a read-only query. With none, list the tables."""
    from eventlog.audit.tables import columns_by_table

    if query is None and save is None:
        tables = columns_by_table()
        return show(tables, as_json, [f"{name}: {', '.join(tables[name])}" for name in tables])
    with open_log(where) as log:
        result = None if query is None else log.sql(query)
        if save is not None:
            counts = log.save_tables(save)
            tell(f"Wrote {save}: {', '.join(f'{n:,} {name}' for name, n in counts.items())}")
    if result is None:
        return say_json(counts) if as_json else None
    if as_json:
        return say_json(result.records())
    if as_csv:
        return _say_csv(result.columns, result.rows)
    sys.stdout.write(f"{result}\n")
    return None


def _say_csv(columns: Sequence[str], rows: Iterable[Sequence[object]]) -> None:
    import csv

    writer = csv.writer(sys.stdout, lineterminator="\n")
    writer.writerow(map(_inert, columns))
    writer.writerows(map(_inert, row) for row in rows)


def _inert(cell: object) -> object:
    """A spreadsheet takes a cell that starts with one of these marks for a formula."""
    if not isinstance(cell, str):
        return cell
    text = printable(cell)
    return f"'{text}" if text.lstrip().startswith(("=", "+", "-", "@")) else text
