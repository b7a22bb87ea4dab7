"""The command that wraps a training script."""

import os
import sys
from typing import TYPE_CHECKING, Annotated

import typer

from eventlog.cli.options import (
    Config,
    Group,
    Json,
    Lease,
    Passes,
    Resume,
    RunName,
    Seed,
    Where,
    Worker,
    open_log,
)
from eventlog.cli.output import say_json, shards_text
from eventlog.text import count_of, printable

if TYPE_CHECKING:
    from eventlog.wrapper import Attempt

group = Group("Train")


@group.command(
    "evlog run speech --run v5 --checkpoint ckpt/ --all -- torchrun train.py --data {path}",
    "evlog run --plan --run v5 --checkpoint ckpt/ -- python train.py {plan}",
)
def run(
    run: RunName,
    words: Annotated[
        list[str] | None,
        typer.Argument(
            metavar="DATASET -- COMMAND...",
            help="In the command, {shard}, {shard:05}, {path}, {plan}, {dataset}, {run} "
            "and {checkpoint} are filled in.",
        ),
    ] = None,
    checkpoint: Annotated[
        str | None,
        typer.Option(metavar="PATH", help="The file or folder that the command must write."),
    ] = None,
    trust_exit_status: Annotated[
        bool, typer.Option("--trust-exit-status", help="Take exit status 0 as proof of training.")
    ] = False,
    plan: Annotated[
        bool, typer.Option("--plan", help="No DATASET: give the command the run's whole plan.")
    ] = False,
    every: Annotated[
        bool, typer.Option("--all", help="Go on until no shard is left, or one fails.")
    ] = False,
    stall: Annotated[
        str | None,
        typer.Option(metavar="TIME", help="End a command that prints nothing for e.g. 20m."),
    ] = None,
    upload: Annotated[
        str | None,
        typer.Option(metavar="CMD", help="Run after training. It must succeed too."),
    ] = None,
    max_attempts: Annotated[
        int | None, typer.Option(metavar="N", help="Quarantine a shard that has failed N times.")
    ] = None,
    worker: Worker = None,
    lease: Lease = None,
    passes: Passes = None,
    resume: Resume = None,
    config: Config = None,
    seed: Seed = None,
    as_json: Json = False,
    where: Where = None,
) -> None:
    """Claim a shard, run a command on it, and consume it only if that trained."""
    dataset, command = _split(words or [], plan)
    with open_log(where) as log:
        wrapped = log.wrap(
            command,
            run=run,
            dataset=dataset,
            plan=plan,
            checkpoint=checkpoint,
            trust_exit_status=trust_exit_status,
            all=every,
            stall=stall,
            upload=upload,
            max_attempts=max_attempts,
            worker=worker,
            lease=lease,
            passes=passes,
            resume=resume,
            config=config,
            seed=seed,
            keep_stdout_clear=as_json,
            on_attempt=lambda attempt: _tell(*_describe(attempt, run)),
        )
    if wrapped.stopped:
        _tell(f"evlog: trained {count_of(len(wrapped.attempts), 'shard')}; {wrapped.stopped}")
    if as_json:
        say_json(wrapped)
    raise typer.Exit(wrapped.status)


def _split(words: list[str], is_plan: bool) -> tuple[str | None, list[str]]:
    return (None, words) if is_plan or not words else (words[0], words[1:])


def _describe(attempt: "Attempt", run: str) -> list[str]:
    shards = shards_text(attempt.shards)
    if attempt.outcome == "consumed":
        step = "" if attempt.step is None else f", step {attempt.step}"
        saved = f" (checkpoint {attempt.checkpoint}{step})" if attempt.checkpoint else ""
        lines = [f"evlog: {shards} consumed by {run}{saved}"]
    else:
        lines = [f"evlog: {shards} not consumed: {attempt.reason}", f"  cause: {attempt.cause}"]
        lines += [f"  {attempt.advice}"] * bool(attempt.advice)
        lines += [f"  output: {attempt.output}"] * bool(attempt.output)
    if attempt.quarantined:
        lines.append(f"  quarantined, until a shards.ready event: {shards}")
    elif attempt.freed:
        lines.append(f"  offered again: {shards_text(attempt.freed)}")
    lines += [f"  kept in the plan of {run}: {shards_text(attempt.kept)}"] * bool(attempt.kept)
    if attempt.outcome == "unknown":
        lines.append(f"The outcome is unknown, so claim {attempt.claim} stays open.")
    if attempt.done_command:
        lines += [
            "If it did train to the end, and the weights are safe:",
            f"  {attempt.done_command}",
        ]
    if attempt.fail_command:
        lines += [
            "If not, put the earlier weights back, and free the shard:",
            f"  {attempt.fail_command}",
        ]
    return lines


def _tell(*lines: str) -> None:
    """Never wrapped, since a line may be a command to copy. A closed pipe stops no training."""
    try:
        print(*map(printable, lines), sep="\n", file=sys.stderr, flush=True)
    except OSError:
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stderr.fileno())
