"""What a run's weights hold: a chain of steps, along which checkpoints point."""

from collections.abc import Iterator

from eventlog.shardset import ShardSet
from eventlog.state.ledger import (
    ByDataset,
    Checkpoint,
    Ledger,
    Run,
    Step,
    add_shards,
    remove_shards,
)


def extend(ledger: Ledger, run: Run, step: Step) -> None:
    """Add a step whose `previous` is the run's tip."""
    run.tip = ledger.step_count = ledger.step_count + 1
    ledger.steps[run.tip] = step
    if run.partial or step.kind == "partial":
        _track_partial(run.partial, step)


def steps_back(ledger: Ledger, tip: int, until: int = 0) -> Iterator[Step]:
    """The steps after `until` up to `tip`, newest first."""
    while tip > until:
        step = ledger.steps[tip]
        yield step
        tip = step.previous


def steps_to(ledger: Ledger, tip: int) -> list[Step]:
    """One run's steps up to `tip`, oldest first."""
    return list(steps_back(ledger, tip))[::-1]


def partial_at(ledger: Ledger, tip: int) -> ByDataset:
    """The shards that a run was still training on, in the weights that end at `tip`."""
    partial: ByDataset = {}
    for step in steps_to(ledger, tip):
        _track_partial(partial, step)
    return partial


def newest_checkpoint(ledger: Ledger, run: Run) -> Checkpoint | None:
    """The run's newest checkpoint that no rollback has abandoned."""
    surviving = run.checkpoints - ledger.abandoned
    return ledger.checkpoints[surviving.max()] if surviving else None


def _track_partial(partial: ByDataset, step: Step) -> None:
    if step.kind == "partial":
        add_shards(partial, step.dataset, step.shards)
    elif step.dataset in partial:
        remove_shards(partial, step.dataset, ShardSet(step.shards))
