"""`training_usage.json`: which shards each run has used, in the layout that was imported."""

import json
from collections.abc import Iterator
from typing import Any

from eventlog.errors import CheckFailed
from eventlog.events import JsonStyle
from eventlog.shardset import ShardSet, format_shards, parse_shards, shard_number
from eventlog.state.ledger import HOLDOUT, Layout, Ledger, nfc, spells_holdout
from eventlog.state.view import claimed_by_run

Slot = tuple[str, str]
"""A dataset, and a run or `holdout`."""
Listing = dict[Slot, ShardSet]
Document = dict[str, Any]

_BLANK = {
    "version": 1,
    "description": "Shards that are consumed, planned, claimed or held out. Written by evlog.",
    "usage": {},
    "notes": "",
}


def listing_of(ledger: Ledger) -> Listing:
    """What the registry lists: its readers plan from whatever is not here."""
    claimed, listing = claimed_by_run(ledger), {}
    for name, dataset in ledger.datasets.items():
        claims = claimed.get(name, {})
        for run in sorted(
            {*dataset.consumed, *claims}, key=lambda run: (ledger.runs[run].seq, run)
        ):
            listing[name, run] = dataset.consumed.get(run, ShardSet()) | claims.get(run, ShardSet())
        if held_out := dataset.held_out - dataset.unlisted:
            listing[name, HOLDOUT] = held_out
    return listing


def newest_layout(ledger: Ledger) -> Layout:
    if ledger.registries:
        return ledger.layouts[ledger.registries.max()]
    return Layout(json.dumps(_BLANK), [], JsonStyle(end="\n"))


def registry_document(ledger: Ledger) -> Document:
    layout, listing = newest_layout(ledger), listing_of(ledger)
    document = unpack(layout)
    usage = document["usage"]
    homes: dict[Slot, tuple[Document, str]] = {}
    unplaced = dict(listing)
    for slot, holder, key in slots(usage, layout.run_first):
        listed = listing.get(slot, ShardSet())
        holder[key] = _only(holder[key], listed)
        homes.setdefault(slot, (holder, key))
        if slot in unplaced:
            unplaced[slot] = unplaced[slot] - shards_in(holder[key])
    outer_keys = {nfc(key): key for key in usage}
    runs_first = {nfc(key) for key in layout.run_first}
    all_run_first = bool(usage) and len(runs_first) == len(usage)
    for (dataset, run), shards in unplaced.items():
        if not shards:
            continue
        if (dataset, run) in homes:
            holder, key = homes[dataset, run]
        else:
            outer, key = (run, dataset) if all_run_first or run in runs_first else (dataset, run)
            holder = usage.setdefault(outer_keys.get(outer, outer), {})
        old = holder.get(key, [])
        holder[key] = list(shards | ShardSet(old)) if _is_plain(old) else [*old, *shards]
    return document


def slots(usage: Document, run_first: list[str]) -> Iterator[tuple[Slot, Document, str]]:
    """Each list in `usage`: whose it is, the object that holds it, and its key there."""
    runs = set(run_first)
    for outer, holder in usage.items():
        for inner in holder:
            dataset, run = (inner, outer) if outer in runs else (outer, inner)
            yield (nfc(dataset), slot_name(run)), holder, inner


def slot_name(key: str) -> str:
    """A key as a run's name, where any usual spelling of `holdout` is that slot."""
    return HOLDOUT if spells_holdout(key) else nfc(key)


def listing_in(document: Document, run_first: list[str]) -> Listing:
    listing: Listing = {}
    for slot, holder, key in slots(document["usage"], run_first):
        listing[slot] = listing.get(slot, ShardSet()) | shards_in(holder[key])
    return listing


def shards_in(items: list[Any]) -> ShardSet:
    return ShardSet(items if _is_plain(items) else map(shard_number, items))


def pack(document: Document) -> str:
    """A registry as `RegistryDescribed.document`: each plain list becomes a string of ranges."""
    usage = {
        outer: {k: format_shards(v, None) if _is_plain(v) else v for k, v in holder.items()}
        for outer, holder in document["usage"].items()
    }
    return json.dumps({**document, "usage": usage}, separators=(",", ":"))


def unpack(layout: Layout) -> Document:
    try:
        document: Document = json.loads(layout.document)
        for _, holder, key in slots(document["usage"], []):
            items = holder[key]
            holder[key] = list(parse_shards(items)) if isinstance(items, str) else [*items]
    except (ValueError, TypeError, LookupError, AttributeError, RecursionError):
        raise CheckFailed(
            "a registry.described event does not hold a registry",
            "Another program wrote it. `evlog replay --json` still gives the state.",
        ) from None
    return document


def _only(items: list[Any], listed: ShardSet) -> list[Any]:
    """The items that are still listed, in the order and spelling that they had."""
    if _is_plain(items):
        return list(ShardSet(items) & listed)
    return [item for item in items if shard_number(item) in listed]


def _is_plain(items: list[Any]) -> bool:
    """Whether a list is whole numbers in rising order, as evlog itself would write it."""
    if set(map(type, items)) - {int}:
        return False
    return not items or (0 <= min(items) <= max(items) < 2**32 and list(ShardSet(items)) == items)
