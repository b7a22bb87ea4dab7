"""Reserving shards for a run, all or nothing."""

import os
import re
from collections.abc import Iterable, Mapping, Sequence

from msgspec import Struct

from eventlog.errors import BadInput, NoneFreeYet, NotEnoughShards, Refused
from eventlog.events.base import named
from eventlog.host.feedback import notice
from eventlog.log.core import LogCore
from eventlog.shardset import MAX_SHARDS, ShardSet, parse_shards, shard_number
from eventlog.state import checks
from eventlog.state.ledger import ByDataset, Dataset, Ledger, Run, add_shards, nfc
from eventlog.state.transaction import Transaction
from eventlog.state.view import Shards, frozen
from eventlog.state.weights import find_weights, shards_of, uses_in
from eventlog.text import count_of, shorten
from eventlog.training.locations import locate_shard
from eventlog.training.plans import plan_of, put_in_plan, unfinished
from eventlog.training.starting import starter

Request = Mapping[str, int | str | Iterable[int]]
"""By dataset: a count, or named shards as a list or as `21-30`."""
NamedShards = Mapping[str, str | Iterable[int]]


class Planned(Struct, frozen=True):
    """A run's open plan. `claim` is None in a preview."""

    claim: str | None
    run: str
    shards: dict[str, Shards]
    """All that is left to finish."""
    added: dict[str, Shards]
    """What this request reserved."""


def parse_request(words: Sequence[str]) -> Request:
    """Read `DATASET=COUNT` and `DATASET:21-30`."""
    request: dict[str, int | ShardSet] = {}
    for word in words:
        match = re.fullmatch(r"(.+)(?:=(\d{1,30})|:([^:=]+))", word)
        if not match:
            raise BadInput(
                f"{shorten(word, 60)!r} is neither DATASET=COUNT nor DATASET:SHARDS",
                "For example: web=10, or web:21-30",
            )
        name, old = match[1], request.get(match[1])
        if old is not None and (isinstance(old, int) or match[2]):
            raise BadInput(f"{name} is named twice", "Give each dataset once.")
        request[name] = int(match[2]) if match[2] else parse_shards(match[3]) | (old or ShardSet())
    return request


def as_shards(shards: str | Iterable[int]) -> ShardSet:
    if isinstance(shards, str):
        return parse_shards(shards)
    if isinstance(shards, ShardSet):
        return shards
    return ShardSet(shard_number(int(s) if hasattr(s, "__index__") else s) for s in shards)


def by_dataset(shards: NamedShards | None) -> ByDataset | None:
    return None if shards is None else {nfc(name): as_shards(each) for name, each in shards.items()}


def plan(
    log: LogCore,
    run: str,
    request: Request | None = None,
    *,
    like: str | None = None,
    reuse: str | None = None,
    preview: bool = False,
) -> Planned:
    """A run has one plan. Asking again returns it, topped up where the request is for more."""
    if bool(request) == (like is not None):
        raise BadInput("a plan needs datasets, or else --like", "For example: web=10 code=2")
    wanted = _shards_like(log, like) if like is not None else _parsed(request or {})
    if reuse is not None:
        checks.require_reason(reuse, "reuse")
        if any(isinstance(each, int) for each in wanted.values()):
            raise BadInput("--reuse goes with named shards, not a count", "For example: web:21-30")
    get_run = starter(log, run)

    def work(transaction: Transaction) -> Planned:
        ledger = transaction.ledger
        if tracker := log.tracker():
            tracker.refuse_hand_edits(ledger, "no shard is handed out")
        owner = get_run(transaction)
        added: ByDataset = {}
        for name, each in wanted.items():
            dataset = checks.require_dataset(ledger, name)
            shards = _choose(ledger, owner, dataset, each, reuse)
            put_in_plan(transaction, owner, dataset.name, shards, reuse)
            add_shards(added, dataset.name, shards)
        if (open_plan := plan_of(ledger, owner)) is None:
            raise BadInput("this plan asks for no shards", "Give a count above 0.")
        left = frozen(unfinished(ledger, open_plan))
        return Planned(None if preview else open_plan.id, owner.name, left, frozen(added))

    planned = log.preview(work) if preview else log.write(work)
    if planned.added != planned.shards:
        notice(
            f"{planned.run} has an open plan already" + (", now topped up" * bool(planned.added))
        )
    return planned


def _parsed(request: Request) -> dict[str, int | ShardSet]:
    wanted: dict[str, int | ShardSet] = {}
    for name, each in request.items():
        if isinstance(each, Iterable):
            wanted[nfc(name)] = as_shards(each)
        elif not hasattr(each, "__index__") or not 0 <= each <= MAX_SHARDS:
            raise BadInput(f"the count for {name} is not a whole number from 0 to {MAX_SHARDS:,}")
        else:
            wanted[nfc(name)] = int(each)
    return wanted


def _choose(
    ledger: Ledger, run: Run, dataset: Dataset, wanted: int | ShardSet, reuse: str | None
) -> ShardSet:
    open_plan = plan_of(ledger, run)
    had = open_plan.total.get(dataset.name, ShardSet()) if open_plan else ShardSet()
    if isinstance(wanted, int):
        return _lowest_unused(dataset, max(0, wanted - len(had)), had)
    shards = checks.require_shards(dataset, wanted) - had
    checks.refuse_holdouts(dataset, shards)
    if waiting := shards - dataset.only_ready(shards):
        raise NoneFreeYet(f"{named(dataset.name, waiting)} is not ready", _READY_HINT)
    if reuse is None and (taken := shards - (dataset.free() - dataset.ever_consumed())):
        raise Refused(
            f"{named(dataset.name, taken)} was used already, or is claimed",
            "To train on it again on purpose, add --reuse REASON.",
        )
    return shards


_READY_HINT = "`evlog add`, or a shards.ready event, makes shards ready."


def _lowest_unused(dataset: Dataset, count: int, had: ShardSet) -> ShardSet:
    checks.require_count(dataset)
    unused = dataset.remaining() - dataset.claimed - dataset.ever_consumed() - had
    free = dataset.only_ready(unused)
    if len(free) >= count:
        return free[:count] if count else ShardSet()
    short = f"{dataset.name} has {count_of(len(free), 'unused shard')} free, not {count:,}"
    if len(unused) >= count:
        raise NoneFreeYet(f"{short}; {len(unused) - len(free):,} more are not ready", _READY_HINT)
    raise NotEnoughShards(
        short, "Plan fewer, add data, or name used shards with DATASET:SHARDS --reuse REASON."
    )


def _shards_like(log: LogCore, checkpoint: str) -> dict[str, int | ShardSet]:
    """The shards in some weights, if each is still what was trained on: in the log and on disk."""
    from eventlog.host.hashing import hash_files

    def look(
        ledger: Ledger,
    ) -> tuple[ByDataset, list[tuple[str, int, str, str | None, str | None]]]:
        uses, digests = uses_in(ledger, find_weights(ledger, checkpoint)), []
        for use in uses:
            dataset = ledger.datasets[use.dataset]
            if trained := locate_shard(log, ledger, dataset, use.shard, use.claimed)[1]:
                now = locate_shard(log, ledger, dataset, use.shard)
                digests.append((use.dataset, use.shard, trained, *now))
        return shards_of(uses), digests

    shards, digests = log.read(look)
    paths = sorted({path for *_, path, _ in digests if path and os.path.isfile(path)})
    on_disk = {path: hashed.sha256 for path, hashed in zip(paths, hash_files(paths), strict=True)}
    changed: ByDataset = {}
    for dataset, shard, trained, path, recorded in digests:
        if not trained == recorded == on_disk.get(path or "", recorded):
            add_shards(changed, dataset, [shard])
    if changed:
        raise Refused(
            f"{', '.join(named(*item) for item in changed.items())} has changed "
            f"since {checkpoint} trained on it",
            "Put the old content back and `evlog add` it, or name the shards with DATASET:SHARDS.",
        )
    return dict(shards)
