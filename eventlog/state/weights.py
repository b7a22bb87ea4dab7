"""Naming a set of weights, and listing the shards that are in them."""

import re

from msgspec import Struct

from eventlog.errors import BadInput
from eventlog.state.checks import require_run
from eventlog.state.ledger import ByDataset, Checkpoint, Ledger, Run, add_shards, nfc
from eventlog.state.lineage import newest_checkpoint, steps_to
from eventlog.text import shorten


class Weights(Struct, frozen=True):
    """A checkpoint or, with none, a run as it stood at `tip` (0 is its start)."""

    run: Run
    checkpoint: Checkpoint | None
    tip: int

    def __str__(self) -> str:
        return label(self.checkpoint) if self.checkpoint else self.run.name


class Use(Struct, frozen=True, gc=False):
    """One time that a run trained on one shard."""

    run: str
    dataset: str
    shard: int
    claimed: int
    """The `seq` at which it was handed out, which fixes the version that was trained on."""
    seq: int
    partial: bool
    reuse: str | None
    in_pass: int | None


def label(checkpoint: Checkpoint) -> str:
    return f"{checkpoint.run}@#{checkpoint.seq}"


def find_weights(ledger: Ledger, text: str) -> Weights:
    """Read `RUN`, `RUN@STEP`, `RUN@#seq`, `RUN@start` or a digest."""
    if run := ledger.runs.get(nfc(text)):
        newest = newest_checkpoint(ledger, run)
        return Weights(run, newest if newest and newest.tip == run.tip else None, run.tip)
    if digest := re.fullmatch(r"(?:sha256:)?([0-9a-f]{8,64})", text.lower()):
        return _only(
            ledger, _with_digest(ledger, digest[1]), text, "`evlog status` lists the runs."
        )
    name, at, where = text.rpartition("@")
    run = require_run(ledger, name if at else text)
    matches: list[Checkpoint] = []
    if re.fullmatch("#[0-9]{1,9}", where) and int(where[1:]) in run.checkpoints:
        matches = [ledger.checkpoints[int(where[1:])]]
    elif re.fullmatch("[0-9]{1,16}", where):
        saved = map(ledger.checkpoints.__getitem__, run.checkpoints)
        matches = [checkpoint for checkpoint in saved if checkpoint.step == int(where)]
    if where == "start" or (where == "0" and not matches):
        return Weights(run, None, 0)
    return _only(ledger, matches, text, checkpoints_hint(ledger, run))


def checkpoints_hint(ledger: Ledger, run: Run) -> str:
    newest = [ledger.checkpoints[seq] for seq in list(run.checkpoints)[-6:]]
    return "Choose one of: " + ", ".join(
        [f"{run.name}@start", *(_choice(ledger, c) for c in newest)]
    )


def ancestry(ledger: Ledger, weights: Weights) -> list[Weights]:
    """The chain of resumed runs, from the first to `weights` itself."""
    chain = [weights]
    while (parent := chain[-1].run.parent) and all(w.run.name != parent.run for w in chain):
        checkpoint = ledger.checkpoints.get(parent.checkpoint or 0)
        chain.append(Weights(ledger.runs[parent.run], checkpoint, parent.tip))
    return chain[::-1]


def uses_in(ledger: Ledger, weights: Weights, *, own: bool = False) -> list[Use]:
    """Each use of a shard in these weights, in claim order. `own` leaves out resumed runs."""
    return [
        use
        for link in ([weights] if own else ancestry(ledger, weights))
        for use in sorted(
            _own_uses(ledger, link), key=lambda use: (use.claimed, use.partial, use.seq)
        )
    ]


def shards_of(uses: list[Use]) -> ByDataset:
    shards: ByDataset = {}
    for use in uses:
        add_shards(shards, use.dataset, [use.shard])
    return shards


def _own_uses(ledger: Ledger, weights: Weights) -> list[Use]:
    """Finishing a shard completes its partial use, and a release strikes its newest use."""
    by_shard: dict[tuple[str, int], list[Use]] = {}
    for step in steps_to(ledger, weights.tip):
        for shard in dict.fromkeys(step.shards):
            uses = by_shard.setdefault((step.dataset, shard), [])
            was_partial = bool(uses) and uses[-1].partial
            if step.kind == "released":
                del uses[-1:]
                continue
            if was_partial:
                uses.pop()
            how = (step.kind == "partial", step.reuse, step.in_pass)
            uses.append(Use(weights.run.name, step.dataset, shard, step.claimed, step.seq, *how))
    return [use for uses in by_shard.values() for use in uses]


def _with_digest(ledger: Ledger, prefix: str) -> list[Checkpoint]:
    table = ledger.checkpoints_by_digest
    digests = [prefix] if len(prefix) == 64 else [d for d in table if d.startswith(prefix)]
    return [ledger.checkpoints[seq] for digest in digests for seq in table.get(digest) or ()]


def _only(ledger: Ledger, matches: list[Checkpoint], text: str, hint: str) -> Weights:
    distinct: list[Checkpoint] = []
    for checkpoint in matches:
        if distinct and _records_again(ledger, distinct[-1], checkpoint):
            distinct.pop()
        distinct.append(checkpoint)
    if not distinct:
        raise BadInput(f"there is no checkpoint {shorten(text, 80)}", hint)
    if len(distinct) > 1:
        raise BadInput(
            f"{text} could mean {len(distinct)} checkpoints",
            "Choose one of: " + ", ".join(_choice(ledger, c) for c in distinct[-10:]),
        )
    [checkpoint] = distinct
    return Weights(ledger.runs[checkpoint.run], checkpoint, checkpoint.tip)


def _records_again(ledger: Ledger, earlier: Checkpoint, later: Checkpoint) -> bool:
    """Weights are often recorded twice: as they are saved, and with their folder on finishing."""
    is_same_step = (earlier.run, earlier.step) == (later.run, later.step)
    is_same_branch = (earlier.seq in ledger.abandoned) == (later.seq in ledger.abandoned)
    return is_same_step and is_same_branch and {*earlier.files.values()} <= {*later.files.values()}


def _choice(ledger: Ledger, checkpoint: Checkpoint) -> str:
    facts = [] if checkpoint.step is None else [f"step {checkpoint.step}"]
    facts += ["abandoned"] * (checkpoint.seq in ledger.abandoned)
    return label(checkpoint) + (f" ({', '.join(facts)})" if facts else "")
