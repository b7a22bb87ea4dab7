"""Checks on an imported registry: its layout, and what its notes say."""

from collections.abc import Iterator

from eventlog.audit.findings import Occurrence, check
from eventlog.audit.history import History, shards_in
from eventlog.audit.notes import counts_in
from eventlog.events import ShardsHeldOut
from eventlog.projections.registry import Listing, listing_in, listing_of, newest_layout, unpack
from eventlog.shardset import ShardSet, span
from eventlog.state.ledger import HOLDOUT, nfc
from eventlog.text import count_of


@check("holdout-only-in-notes")
def unlisted_holdouts(history: History) -> Iterator[Occurrence]:
    for name, dataset in history.ledger.datasets.items():
        for entry in history.entries(ShardsHeldOut, dataset=name) if dataset.unlisted else ():
            if shards := shards_in(entry, name) & dataset.unlisted:
                yield Occurrence(
                    severity="warning",
                    message="Only the registry's notes say that {shards} is held out. "
                    "A script that reads the lists would train on it.",
                    advice="evlog append shards.held_out dataset={dataset} shards={numbers}",
                    dataset=name,
                    shards=shards,
                    events=[entry.seq],
                )


@check("notes-disagree")
def notes_disagree(history: History) -> Iterator[Occurrence]:
    """Notes that were true of the file, or are true of the log by now, are no finding."""
    ledger = history.ledger
    if not ledger.registries:
        return
    layout = newest_layout(ledger)
    document = unpack(layout)
    then, now = listing_in(document, layout.run_first), listing_of(ledger)
    runs = {run for _, run in then} - {HOLDOUT}
    for said in counts_in(document.get("notes"), runs, ledger.datasets):
        listed = _count(now, said.run, said.dataset)
        if said.count not in (listed, _count(then, said.run, said.dataset)):
            yield Occurrence(
                severity="warning",
                message='The notes give {run} {said} ("{words}"), and the registry lists {listed}.',
                advice="If shards are missing from the list, append shards.consumed for them. "
                "If the notes are wrong, correct them and import the file again.",
                facts={
                    "run": said.run,
                    "said": count_of(said.count, "shard")
                    + f" of {said.dataset}" * bool(said.dataset),
                    "words": said.words,
                    "listed": listed,
                },
                dataset=said.dataset,
                topic=f"{said.run} {said.count}",
                events=[ledger.registries.max()],
                since=0,
            )


def _count(listing: Listing, run: str, dataset: str | None) -> int:
    return sum(len(s) for (d, r), s in listing.items() if r == run and dataset in (None, d))


@check("mixed-layout")
def mixed_layout(history: History) -> Iterator[Occurrence]:
    ledger = history.ledger
    layout = newest_layout(ledger)
    keys, run_first = unpack(layout)["usage"], {nfc(key) for key in layout.run_first}
    if not 0 < len(run_first) < len(keys):
        return
    seen: dict[str, ShardSet] = {}
    missed: dict[str, ShardSet] = {}
    entries = 0
    for (name, run), shards in listing_of(ledger).items():
        side = missed if run in run_first else seen
        side[name] = side.get(name, ShardSet()) | shards
        entries += len(shards) * (run in run_first)
    repeats = []
    for name, shards in missed.items():
        unlisted = span(0, shards.max() + 1) - seen.get(name, ShardSet()) if shards else shards
        if unlisted and unlisted.min() in shards:
            repeats.append(f"{name}/{unlisted.min()}")
    yield Occurrence(
        severity="warning",
        message="The registry nests {datasets} by dataset and {runs} by run. "
        "A script that reads usage[dataset] misses {entries}{repeats}.",
        advice="Plan with `evlog plan`, which reads both. Or nest the file one way, and import it.",
        facts={
            "datasets": count_of(len(keys) - len(run_first), "key"),
            "runs": len(run_first),
            "entries": count_of(entries, "shard"),
            "repeats": f", and would hand out {', '.join(repeats[:5])} again" * bool(repeats),
        },
        topic=repr(sorted(run_first)),
        events=[ledger.registries.max()],
        since=0,
    )
