"""Imports a registry: all of it the first time, and after that what was edited."""

from collections.abc import Sequence
from datetime import datetime
from functools import partial
from itertools import zip_longest
from typing import Any

from msgspec import Struct

from eventlog.errors import BadInput
from eventlog.events import (
    JsonStyle,
    RegistryDescribed,
    ShardsConsumed,
    ShardsHeldOut,
    ShardsReleased,
)
from eventlog.events.base import named
from eventlog.importers.adoption import Adoption
from eventlog.importers.nesting import Nesting, find_nesting
from eventlog.importers.notes import holdouts_in_notes, unread_holdouts
from eventlog.masking import mask_known
from eventlog.projections import registry
from eventlog.projections.files import meaning_of
from eventlog.projections.registry import Document, Listing
from eventlog.shardset import ShardSet, shard_number
from eventlog.state.checks import check_run_name
from eventlog.state.ledger import HOLDOUT, Layout, Ledger
from eventlog.text import count_of, quoted, shorten

_TEXT_AN_EVENT = 16_000
_NAMES_AN_EVENT = 20
_NONE = ShardSet()


class Version(Struct, frozen=True):
    """The registry as it once stood."""

    document: Document
    listing: Listing


def version_of(ledger: Ledger) -> Version:
    return Version(registry.registry_document(ledger), registry.listing_of(ledger))


def checked_registry(document: Document) -> Document:
    """The document with secrets masked, if `usage` has the shape of a registry."""
    usage = document["usage"]
    if not isinstance(usage, dict):
        raise _misshapen("usage", "an object")
    for outer, holder in usage.items():
        if not isinstance(holder, dict):
            raise _misshapen(f"usage[{outer!r}]", "an object")
        for inner, items in holder.items():
            where = f"usage[{outer!r}][{inner!r}]"
            if not isinstance(items, list):
                raise _misshapen(where, "a list of shard numbers")
            try:
                shard_number(max(registry.shards_in(items), default=0))
            except BadInput as error:
                raise BadInput(f"{where}: {error.message}", error.hint) from None
    return {key: value if key == "usage" else _masked(value) for key, value in document.items()}


def adopt_registry(
    adoption: Adoption,
    document: Document,
    style: JsonStyle,
    written: Sequence[Version] = (),
    before: Version | None = None,
    is_edit: bool = False,
) -> Version:
    """Record how a registry differs from the version that it was made from.

    That is `before`, in a repository. Otherwise it is the nearest among the newest state, the
    `written` versions of this very file, and those imported earlier. `is_edit` says that it is
    the workspace's own file, and known to be edited by hand.
    """
    ledger = adoption.ledger
    named_here = {*map(registry.slot_name, document["usage"])}.union(*document["usage"].values())
    given = [name for name in adoption.options.datasets if before is None or name in named_here]
    nesting = find_nesting(document["usage"], ledger, given)
    new = Version(document, registry.listing_in(document, nesting.run_first))
    if before is None:
        adoption.reading += _describe(new, nesting)
    current = registry.listing_of(ledger)
    base = before or _base(adoption, new, written)
    if ledger.registries and meaning_of(base.document) == meaning_of(document):
        if before is None and (lacking := _missing(current, new.listing)):
            adoption.reading.append(f"it is an older copy: the log also has {_listed(lacking)}")
        if before is None and (extra := _missing(new.listing, current)):
            adoption.reading.append(f"it is an older copy: the log took back {_listed(extra)}")
        return new
    if removed := _missing(_shared(base.listing, current), new.listing):
        _remove(adoption, removed, in_history=before is not None)
    for name in nesting.datasets:
        adoption.dataset(name)
    added = _missing(_missing(new.listing, base.listing), current)
    if not (is_edit or adoption.options.prune):
        added = _without_echoes(adoption, added)
    # Holdouts go first, so that a shard listed as both is reported as consumed against the rule.
    for (dataset, run), shards in sorted(added.items(), key=lambda item: item[0][1] != HOLDOUT):
        if run == HOLDOUT:
            adoption.write(ShardsHeldOut(dataset, list(shards)))
        else:
            check_run_name(ledger, run)
            adoption.write(ShardsConsumed(dataset, list(shards), run))
    _hold_out_by_notes(adoption, new, base)
    previous = registry.newest_layout(ledger) if ledger.registries else None
    merged = _merged(ledger, document, base.document)
    _describe_layout(adoption, merged, nesting.run_first, style)
    if previous and not (written or before or adoption.options.prune):
        old_notes = registry.unpack(previous).get("notes")
        if not base.document and old_notes and merged.get("notes", old_notes) != old_notes:
            adoption.warn("its notes replace the earlier ones, which `evlog replay --at` still has")
        _keep_other_keys(adoption, previous, merged)
    return new


def _without_echoes(adoption: Adoption, added: Listing) -> Listing:
    """Leave out what the log once listed and then took back, such as a failed claim."""
    slots = [slot for slot in added if slot[1] == HOLDOUT or slot[1] in adoption.ledger.runs]
    echoes = _shared(added, {slot: adoption.first_hand.once_listed(*slot) for slot in slots})
    if committed := adoption.origin.time:
        # A commit that came after the taking back is somebody's word that it did train.
        since = partial(
            adoption.first_hand.taken_back_since, written=datetime.fromisoformat(committed)
        )
        echoes = _shared(echoes, {slot: since(slot[0]) for slot in echoes})
    elif echoes:
        adoption.warn(
            f"it lists {_listed(echoes)}, which the log has since taken back, so that was left "
            "out. If the log is wrong, append shards.consumed or shards.held_out"
        )
    return _missing(added, echoes)


def _keep_other_keys(adoption: Adoption, previous: Layout, document: Document) -> None:
    """A file with fewer keys, such as a list of one run's shards, erases no notes."""
    whole = registry.unpack(previous)
    if whole.keys() - document.keys():
        texts = {key: value for key, value in document.items() if key != "usage"}
        _describe_layout(adoption, whole | texts, previous.run_first, previous.style)


def _base(adoption: Adoption, new: Version, written: Sequence[Version]) -> Version:
    ledger, prune = adoption.ledger, adoption.options.prune
    newest, nothing = version_of(ledger), Version({}, {})
    if not (ledger.registries or written or prune):
        return nothing
    known = [newest, *written]
    for seq in list(ledger.registries)[:-65:-1]:
        document = registry.unpack(ledger.layouts[seq])
        known.append(
            Version(document, registry.listing_in(document, ledger.layouts[seq].run_first))
        )
    meaning = meaning_of(new.document)
    if same := [version for version in known if meaning_of(version.document) == meaning]:
        return newest if prune else same[0]
    related = [v for v in known if written or not new.listing or _shared(v.listing, new.listing)]
    return min(related or [nothing], key=lambda version: _distance(version.listing, new.listing))


def _distance(one: Listing, other: Listing) -> int:
    return sum(len(one.get(slot, _NONE) ^ other.get(slot, _NONE)) for slot in one.keys() | other)


def _missing(listing: Listing, in_other: Listing) -> Listing:
    return {slot: rest for slot, s in listing.items() if (rest := s - in_other.get(slot, _NONE))}


def _shared(listing: Listing, other: Listing) -> Listing:
    return {slot: both for slot, s in listing.items() if (both := s & other.get(slot, _NONE))}


def _listed(listing: Listing) -> str:
    entries = [f"{named(dataset, shards)} of {run}" for (dataset, run), shards in listing.items()]
    return ", ".join(entries[:3]) + (f" and {len(entries) - 3:,} more" if entries[3:] else "")


def _remove(adoption: Adoption, removed: Listing, in_history: bool) -> None:
    if in_history and not adoption.options.prune:
        adoption.warn(
            f"the registry lost {_listed(removed)}, which stays used. "
            "To free it, import the registry file with --prune --reason TEXT"
        )
        return
    reason = adoption.reason_to_prune(_listed(removed), "this registry")
    while removed:  # a release takes back one use, and a run may have several
        for (dataset, run), shards in removed.items():
            holder = None if run == HOLDOUT else run
            adoption.write(ShardsReleased(dataset, list(shards), reason, holder, run == HOLDOUT))
        removed = _shared(removed, registry.listing_of(adoption.ledger))


def _hold_out_by_notes(adoption: Adoption, new: Version, base: Version) -> None:
    datasets = adoption.ledger.datasets
    before = holdouts_in_notes(base.document, datasets)
    for name, noted in holdouts_in_notes(new.document, datasets).items():
        if shards := noted - before.get(name, _NONE) - datasets[name].held_out:
            reason = "named in the registry's notes"
            adoption.write(ShardsHeldOut(name, list(shards), reason, unlisted=True))
            numbers = named("", shards)[1:]
            adoption.warn(
                f"only the notes say that {named(name, shards)} is held out. evlog holds it out, "
                "but scripts that read `usage` will not. To list it there: "
                f"evlog append shards.held_out dataset={quoted(name)} shards={numbers}"
            )
    old = unread_holdouts(base.document, datasets)
    for clause in unread_holdouts(new.document, datasets):
        if clause not in old:
            adoption.warn(
                f"the notes say {shorten(clause, 80)!r}, which names no shard of a known dataset. "
                "To hold one out: evlog append shards.held_out dataset=NAME shards=N"
            )


def _merged(ledger: Ledger, edited: Document, base: Document) -> Document:
    """The edited file, but with the newest text wherever the edit left the text alone."""
    newest = registry.unpack(registry.newest_layout(ledger))
    untouched = [key for key in base if key != "usage" and base[key] == edited.get(key)]
    return edited | {key: newest[key] for key in untouched if key in newest and key in edited}


def _describe_layout(
    adoption: Adoption, document: Document, runs: list[str], style: JsonStyle
) -> None:
    text = registry.pack(document)
    texts = [text[at : at + _TEXT_AN_EVENT] for at in range(0, len(text), _TEXT_AN_EVENT)]
    names = [runs[at : at + _NAMES_AN_EVENT] for at in range(0, len(runs), _NAMES_AN_EVENT)]
    for number, (part, run_first) in enumerate(zip_longest(texts, names)):
        adoption.write(RegistryDescribed(part or "", run_first or [], style, continues=number > 0))


def _describe(new: Version, nesting: Nesting) -> list[str]:
    consumed = {slot: s for slot, s in new.listing.items() if slot[1] != HOLDOUT}
    held_out = {slot: s for slot, s in new.listing.items() if slot[1] == HOLDOUT and s}
    runs = list(dict.fromkeys(run for _, run in consumed))
    lines = [
        f"{count_of(len(names), kind)}: {shorten(', '.join(names), 300)}"
        for kind, names in (("dataset", nesting.datasets), ("run", runs))
    ]
    if nesting.run_first:
        lines.append(f"nested run first: {shorten(', '.join(nesting.run_first), 300)}")
    if nesting.evidence:
        lines.append(f"told apart by {', and by '.join(nesting.evidence)}")
    lines.append(f"{count_of(sum(map(len, consumed.values())), 'shard')} consumed")
    if held_out:
        lines.append("held out: " + ", ".join(named(d, s) for (d, _), s in held_out.items()))
    return lines


def _masked(value: Any) -> Any:
    if isinstance(value, dict):
        return {mask_known(key): _masked(item) for key, item in value.items()}
    if isinstance(value, list):
        return list(map(_masked, value))
    return mask_known(value) if isinstance(value, str) else value


def _misshapen(where: str, expected: str) -> BadInput:
    return BadInput(
        f"{where} is not {expected}",
        'A registry looks like {"usage": {"DATASET": {"RUN": [0, 1]}}}, or has RUN outside.',
    )
