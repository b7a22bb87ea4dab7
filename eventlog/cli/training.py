"""Commands for job scripts."""

from collections import Counter
from typing import TYPE_CHECKING, Annotated, Any

import typer

import eventlog
from eventlog.chain.values import InvalidJson, parse_json
from eventlog.cli.options import (
    CHECKPOINT_HELP,
    Config,
    DatasetName,
    Evidence,
    Group,
    Json,
    Lease,
    Passes,
    Preview,
    Reason,
    Resume,
    RunName,
    Seed,
    Where,
    Worker,
    open_log,
)
from eventlog.cli.output import shards_text, show
from eventlog.errors import BadInput
from eventlog.shardset import format_shards
from eventlog.text import count_of

if TYPE_CHECKING:
    from eventlog.training.planning import NamedShards
    from eventlog.training.rollback import RolledBack

group = Group("Train")

ClaimId = Annotated[str, typer.Argument(metavar="CLAIM", help="As `claim` or `plan` printed it.")]
RunArgument = Annotated[str, typer.Argument(metavar="RUN", help="The run's name.")]
Step = Annotated[int | None, typer.Option(metavar="N", min=0, help="The training step reached.")]
Tokens = Annotated[int | None, typer.Option(metavar="N", min=0, help="Tokens seen so far.")]
Position = Annotated[
    str | None, typer.Option(metavar="JSON", help="The data loader's position, if it has one.")
]


@group.command(
    "evlog add speech data/*.tar",
    "evlog add speech out.tar --shard 3 --stage vq --uri hf://datasets/lab/speech/3.tar",
)
def add(
    dataset: DatasetName,
    files: Annotated[
        list[str] | None, typer.Argument(metavar="FILE...", help="Files, or folders of them.")
    ] = None,
    shard: Annotated[int | None, typer.Option(metavar="N", help="One file's number.")] = None,
    split: Annotated[
        str | None, typer.Option(metavar="NAME", help="Not shards, but a split such as val.")
    ] = None,
    stage: Annotated[
        str | None, typer.Option(metavar="NAME", help="Such as vq. Each is numbered from 0.")
    ] = None,
    uri: Annotated[
        str | None, typer.Option("--uri", metavar="URI", help="Where the file was uploaded.")
    ] = None,
    no_ready: Annotated[bool, typer.Option("--no-ready", help="Not yet for training.")] = False,
    manifest: Annotated[
        str | None, typer.Option(metavar="FILE", help="Paths with digests that are known already.")
    ] = None,
    as_json: Json = False,
    where: Where = None,
) -> None:
    """Hash files, and record them as a dataset's shards."""
    with open_log(where) as log:
        added = log.add(
            dataset,
            *files or (),
            manifest=manifest,
            shard=shard,
            split=split,
            stage=stage,
            uri=uri,
            ready=not no_ready,
        )
    total = (
        "an undeclared number of shards"
        if added.shards is None
        else count_of(added.shards, "shard")
    )
    lines = [f"{added.dataset} has {total}"]
    for change, count in Counter(file.change for file in added.files).items():
        numbers = format_shards(
            f.shard for f in added.files if f.change == change and f.shard is not None
        )
        noun = "shard" if numbers.isdigit() else "shards"
        lines.append(f"  {change}: {count_of(count, 'file')}, as {split or f'{noun} {numbers}'}")
    show(added, as_json, lines)


@group.command("evlog start v5 --resume v4@3800 --config train.yaml --seed 7")
def start(
    run: RunArgument,
    resume: Resume = None,
    config: Config = None,
    seed: Seed = None,
    as_json: Json = False,
    where: Where = None,
) -> None:
    """Record a run's start. A first plan or claim does so too."""
    with open_log(where) as log:
        started = log.start(run, resume=resume, config=config, seed=seed)
    lines = [
        f"{started.run} started" + (f" from {started.resumed_from}" if started.resumed_from else "")
    ]
    show(
        started, as_json, lines + (_rolled_back(started.rolled_back) if started.rolled_back else [])
    )


@group.command(
    "evlog plan web=10 code=2 --run v5",
    'evlog plan --like v4@3800 --run v4b --reuse "seed ablation"',
)
def plan(
    run: RunName,
    wanted: Annotated[
        list[str] | None,
        typer.Argument(metavar="DATASET=COUNT...", help="Or named shards: DATASET:21-30"),
    ] = None,
    like: Annotated[
        str | None, typer.Option(metavar="CHECKPOINT", help="The shards in these weights.")
    ] = None,
    reuse: Annotated[
        str | None, typer.Option(metavar="REASON", help="Why used shards are wanted again.")
    ] = None,
    preview: Preview = False,
    as_json: Json = False,
    where: Where = None,
) -> None:
    """Reserve unused shards for a run: all or none.

    A run has one plan. Asking again returns it, topped up if you ask for more.
    """
    from eventlog.training.planning import parse_request

    with open_log(where) as log:
        planned = log.plan(
            run, parse_request(wanted or ()), like=like, reuse=reuse, preview=preview
        )
    total = count_of(sum(map(len, planned.shards.values())), "shard")
    title = f"Plan {planned.claim} holds" if planned.claim else "The plan would hold"
    rows = [f"  {name}: {shards}" for name, shards in planned.shards.items()]
    show(planned, as_json, [f"{title} {total} for {planned.run}", *rows])


@group.command("evlog claim speech --run v5 --worker $SLURM_ARRAY_TASK_ID --json")
def claim(
    dataset: DatasetName,
    run: RunName,
    worker: Worker = None,
    lease: Lease = None,
    passes: Passes = None,
    as_json: Json = False,
    where: Where = None,
) -> None:
    """Take one shard. It is consumed only by `done`."""
    with open_log(where) as log:
        got = log.claim(run, dataset, worker=worker, lease=lease, passes=passes)
    lines = [f"Claim {got.claim}: {got.dataset}/{got.shard} for {got.run}, in pass {got.pass_}"]
    show(got, as_json, lines + ([f"  {got.path}"] if got.path else []))


@group.command("evlog checkpoint v5 ckpt/ --step 1800")
def checkpoint(
    run: RunArgument,
    path: Annotated[
        str | None,
        typer.Argument(metavar="[PATH]", help="The weights. Without them, you only assert it."),
    ] = None,
    step: Step = None,
    tokens: Tokens = None,
    position: Position = None,
    training: Annotated[
        list[str] | None,
        typer.Option(metavar="DATASET:SHARDS", help="The open shards begun. Default: all."),
    ] = None,
    as_json: Json = False,
    where: Where = None,
) -> None:
    """Record weights that are whole on disk."""
    if path is None and step is None:
        raise BadInput(
            "a checkpoint needs a PATH, a --step or both", "For example: ckpt/ --step 1800"
        )
    with open_log(where) as log:
        saved = log.checkpoint(
            run, path, step=step, tokens=tokens, position=_json(position), training=_named(training)
        )
    lines = [
        f"Checkpoint {saved.checkpoint}"
        + (f", sha256 {saved.digest[:12]}" if saved.digest else ", asserted")
    ]
    show(
        saved,
        as_json,
        lines + [f"  holds in part: {shards_text(saved.partial)}"] * bool(saved.partial),
    )


@group.command(
    "evlog done c57-9f2c --checkpoint ckpt/ --step 5700", "evlog done c60-01ab --shards web:31-33"
)
def done(
    claim: ClaimId,
    shards: Annotated[
        list[str] | None,
        typer.Option(metavar="DATASET:SHARDS", help="Only this part of a plan."),
    ] = None,
    checkpoint: Annotated[
        str | None, typer.Option(metavar="PATH", help="The weights that hold the shards.")
    ] = None,
    step: Step = None,
    tokens: Tokens = None,
    position: Position = None,
    as_json: Json = False,
    where: Where = None,
) -> None:
    """Consume a claim's shards. It is safe to repeat."""
    with open_log(where) as log:
        ended = log.done(
            claim,
            checkpoint,
            shards=_named(shards),
            step=step,
            tokens=tokens,
            position=_json(position),
        )
    before = " already; nothing was written" * ended.repeated
    lines = [f"{shards_text(ended.shards)} consumed by {ended.run}{before}"]
    lines += [f"  checkpoint {ended.checkpoint}"] * bool(ended.checkpoint)
    show(
        ended,
        as_json,
        lines + [f"  left in the plan: {shards_text(ended.left)}"] * bool(ended.left),
    )


@group.command('evlog fail c57-9f2c --reason "out of memory" --evidence job.log')
def fail(
    claim: ClaimId,
    reason: Reason,
    evidence: Evidence = None,
    as_json: Json = False,
    where: Where = None,
) -> None:
    """End a claim or plan, and offer its shards again."""
    with open_log(where) as log:
        ended = log.fail(claim, reason, evidence=evidence)
    lines = [f"Claim {ended.claim} has ended" + (f" (cause: {ended.cause})" if ended.cause else "")]
    show(ended, as_json, lines + _given_back(ended.run, ended.freed, ended.kept))


@group.command('evlog rollback v5@1800 --reason "loss diverged"')
def rollback(
    checkpoint: Annotated[
        str, typer.Argument(metavar="CHECKPOINT", help=f"{CHECKPOINT_HELP} RUN@start undoes all.")
    ],
    reason: Reason,
    as_json: Json = False,
    where: Where = None,
) -> None:
    """Go back to a checkpoint, and offer the later shards again."""
    with open_log(where) as log:
        rolled_back = log.rollback(checkpoint, reason)
    show(rolled_back, as_json, _rolled_back(rolled_back))


@group.command("evlog diagnose slurm-2743269.out")
def diagnose(
    logfile: Annotated[str, typer.Argument(metavar="LOGFILE", help="A training job's output.")],
    as_json: Json = False,
) -> None:
    """Tell why a job stopped, and how far it had trained."""
    found = eventlog.diagnose(logfile)
    step = (
        ""
        if found.step is None
        else f" (step {found.step}" + (f" of {found.total})" if found.total else ")")
    )
    lines = [f"Cause:    {found.cause}", f"Progress: {found.progress}{step}"]
    lines += ["Evidence:", *(f"  {line}" for line in found.evidence)] if found.evidence else []
    show(found, as_json, lines + ([found.advice] if found.advice else []))


def _rolled_back(result: "RolledBack") -> list[str]:
    lines = [f"{result.run} is back at {result.checkpoint}"]
    lines += [f"  ended: {', '.join(result.claims)}"] * bool(result.claims)
    return lines + _given_back(result.run, result.freed, result.kept)


def _given_back(run: str, freed: dict[str, Any], kept: dict[str, Any]) -> list[str]:
    lines = [f"  offered again: {shards_text(freed)}"] * bool(freed)
    return lines + [f"  kept in the plan of {run}: {shards_text(kept)}"] * bool(kept)


def _named(words: list[str] | None) -> "NamedShards | None":
    from eventlog.training.planning import parse_request

    request = parse_request(words or ())
    named = {name: shards for name, shards in request.items() if not isinstance(shards, int)}
    if len(named) < len(request):
        raise BadInput("shards are named here, not counted", "Write DATASET:31-33.")
    return named or None


def _json(text: str | None) -> Any:
    try:
        return None if text is None else parse_json(text)
    except InvalidJson:
        return text
