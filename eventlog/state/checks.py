"""Checks that many rules share."""

from collections.abc import Iterable

from eventlog.errors import BadInput, EvlogError, Refused
from eventlog.events.base import named
from eventlog.shardset import ShardSet, span
from eventlog.state.ledger import Claim, Dataset, Ledger, Run, nfc, spells_holdout
from eventlog.text import count_of, did_you_mean, is_printable, quoted, shorten

MAX_NAME_LENGTH = 200


def require_dataset(ledger: Ledger, name: str, error: type[EvlogError] = Refused) -> Dataset:
    dataset = ledger.datasets.get(name) or ledger.datasets.get(nfc(name))
    if dataset is None:
        raise error(
            f"no dataset is called {shorten(name, 80)!r}",
            did_you_mean(name, ledger.datasets)
            + f"To declare it: {declare_command(shorten(name, MAX_NAME_LENGTH))}",
        )
    return dataset


def require_run(ledger: Ledger, name: str) -> Run:
    run = ledger.runs.get(nfc(name))
    if run is None:
        raise BadInput(
            f"no run is called {shorten(name, 80)!r}",
            did_you_mean(name, ledger.runs) + "`evlog status` lists the runs.",
        )
    return run


def require_count(dataset: Dataset) -> int:
    if dataset.count is None:
        raise Refused(
            f"the number of shards in {dataset.name} is not known",
            f"Declare it: {declare_command(dataset.name)}",
        )
    return dataset.count


def declare_command(name: str) -> str:
    return f"evlog append dataset.declared dataset={quoted(name)} shards=COUNT"


def require_shards(dataset: Dataset, shards: Iterable[int], may_be_empty: bool = False) -> ShardSet:
    members = ShardSet(shards)
    if not members:
        if not may_be_empty:
            raise BadInput("no shards are named", "Write them like shards=0-4,7.")
    elif dataset.count is not None and members.max() >= dataset.count:
        raise Refused(
            f"there is no {named(dataset.name, members - span(0, dataset.count))}: "
            f"the dataset has {count_of(dataset.count, 'shard')}, numbered from 0",
            f"If it has grown: {declare_command(dataset.name)}",
        )
    return members


def require_reason(reason: str, what: str) -> None:
    if not reason.strip():
        raise Refused(f"{what} needs a reason", "Say in a few words what happened.")


def check_dataset_name(ledger: Ledger, name: str) -> None:
    if name not in ledger.datasets:
        _check_new_name(name, "dataset", "run" if name in ledger.runs else None)


def check_run_name(ledger: Ledger, name: str) -> None:
    if name not in ledger.runs:
        _check_new_name(name, "run", "dataset" if name in ledger.datasets else None)


def _check_new_name(name: str, kind: str, taken_by: str | None) -> None:
    if not name.strip() or len(name) > MAX_NAME_LENGTH or not is_printable(name):
        raise BadInput(
            f"{shorten(name, 60)!r} cannot be a {kind}'s name",
            f"A name is 1 to {MAX_NAME_LENGTH} printable characters.",
        )
    if spells_holdout(name) and kind == "run":
        raise Refused(
            "no run may be called `holdout`: the registry lists held-out shards under that name",
            "To hold shards out: evlog append shards.held_out dataset=NAME shards=0-4",
        )
    if taken_by:
        raise Refused(
            f"{name!r} is a {taken_by}, so it cannot be a {kind} too", "Choose another name."
        )


def refuse_holdouts(dataset: Dataset, shards: ShardSet) -> None:
    if dataset.held_out.intersect(shards):
        raise Refused(
            f"{named(dataset.name, dataset.held_out & shards)} is held out",
            "Train on other shards. If the holdout is wrong, append shards.released with "
            "holdout=true and a reason.",
        )


def claims_over(ledger: Ledger, dataset: Dataset, shards: ShardSet) -> list[Claim]:
    """The open claims and plans that keep any of these shards from others."""
    if not dataset.claimed.intersect(shards):
        return []
    return [c for c in ledger.claims_on(dataset.name) if reserved(c, dataset).intersect(shards)]


def reserved(claim: Claim, dataset: Dataset) -> ShardSet:
    """A claim's shards, less those that it reuses, since reuse blocks no one."""
    return claim.shards.get(dataset.name, ShardSet()) - claim.reused.get(dataset.name, ShardSet())


def held_by(claim: Claim, dataset: Dataset, shards: ShardSet) -> str:
    verb = "planned for" if claim.is_plan else "claimed by"
    held = named(dataset.name, claim.shards[dataset.name] & shards)
    return f"{held} is {verb} {claim.run} (claim {claim.id})"


def consumed_by(dataset: Dataset, by_run: dict[str, ShardSet], shards: ShardSet) -> str:
    uses = [(run, held & shards) for run, held in by_run.items() if held.intersect(shards)]
    return "; ".join(f"{named(dataset.name, held)} was consumed by {run}" for run, held in uses[:3])
