"""The story of a dataset, or of one shard."""

from collections.abc import Iterator
from itertools import groupby
from typing import Any

import msgspec
from msgspec import Struct, field

from eventlog.audit.history import History, shards_in, time_of
from eventlog.audit.holders import Holder, holders_of
from eventlog.audit.incidents import Reset, Signed, evidence_lines, reset_in
from eventlog.audit.readable import Readable
from eventlog.audit.standing import MEANINGS, known_shards, standing
from eventlog.cache.index import Entry, Index
from eventlog.errors import BadInput
from eventlog.events import (
    ClaimFailed,
    CursorMoved,
    CursorReset,
    RunFailed,
    RunRolledBack,
    ShardsReturned,
)
from eventlog.events.base import named
from eventlog.log.core import LogCore
from eventlog.shardset import ShardSet, format_shards, shard_number, span
from eventlog.state.checks import require_dataset
from eventlog.state.ledger import Dataset
from eventlog.state.view import Shards
from eventlog.text import count_of, quoted, shorten

_MOST_LINES, _MOST_RESETS, _MOST_RUNS, _MOST_EVIDENCE = 20, 10, 8, 4
_ROUTINE = {
    "artifact.stored": "files stored or marked ready",
    "shards.ready": "files stored or marked ready",
    "shards.claimed": "claimed and consumed",
    "shards.consumed": "claimed and consumed",
    "shards.partial": "claimed and consumed",
    "claim.renewed": "claimed and consumed",
}


class Moment(Signed, frozen=True, kw_only=True):
    """One event of a timeline."""

    type: str
    summary: str
    run: str | None
    shards: Shards
    """Those of the story's shards that it is about."""
    routine: str | None
    """What to call a row of such events, if they need not be told one by one."""


class Story(Struct, Readable, frozen=True):
    """`resets` and `timeline` are oldest first. `str` tells it in about a screenful."""

    dataset: str
    shard: int | None
    count: int | None
    cursor: int
    pass_: int = field(name="pass")
    state: str | None
    """Where the one shard stands in this pass."""
    states: dict[str, Shards]
    claimed: dict[str, Shards]
    consumed: dict[str, Shards]
    held_by: list[Holder]
    resets: list[Reset]
    timeline: list[Moment]
    earlier: int
    """How many events before `timeline` a limit left out."""

    def to_dict(self) -> dict[str, Any]:
        document: dict[str, Any] = msgspec.to_builtins(self, enc_hook=list)
        return document

    def lines(self) -> Iterator[str]:
        yield from self._standing() if self.shard is None else self._shard_standing()
        yield ""
        yield from self._resets()
        yield ""
        yield from self._timeline()

    def _standing(self) -> Iterator[str]:
        count = "shard count not declared" if self.count is None else count_of(self.count, "shard")
        yield f"{self.dataset}: {count}, pass {self.pass_}, cursor at {self.cursor}"
        yield from (f"  {MEANINGS[state]}: {shards}" for state, shards in self.states.items())
        runs = [f"  {run} has consumed {shards}" for run, shards in self.consumed.items()]
        runs += [f"  {run} has claimed or planned {shards}" for run, shards in self.claimed.items()]
        yield from _at_most(runs, _MOST_RUNS)

    def _shard_standing(self) -> Iterator[str]:
        name, meaning = f"{self.dataset}/{self.shard}", MEANINGS[self.state or "free"]
        yield f"{name} is {meaning} in pass {self.pass_}. The cursor is at {self.cursor}."
        yield from (f"  {run} has it in an open claim or plan." for run in self.claimed)
        yield from _at_most([f"  {_holding(holder)}" for holder in self.held_by], _MOST_RUNS)
        if not self.held_by:
            yield "  No run is recorded as having trained on it."

    def _resets(self) -> Iterator[str]:
        what = "" if self.shard is None else " voided it"
        if not self.resets:
            yield f"No reset{what}." if what else "No resets."
            return
        newest = f", the newest {_MOST_RESETS}" * (len(self.resets) > _MOST_RESETS)
        yield f"{count_of(len(self.resets), 'reset')}{what}{newest}:"
        for reset in self.resets[-_MOST_RESETS:]:
            voided = named(self.dataset, reset.shards) if reset.shards else "nothing"
            move = f"cursor {reset.from_} → {reset.to}"
            yield f"  #{reset.seq} {move}, voiding {voided}; cause: {reset.cause}"
            yield f"      {shorten(reset.reason, 400)}"
            for line in evidence_lines(reset.evidence)[:_MOST_EVIDENCE]:
                yield f"      | {shorten(line, 200)}"
            yield f"      {reset.when}, {reset.who}"

    def _timeline(self) -> Iterator[str]:
        rows: list[list[Moment]] = []
        is_long = len(self.timeline) > _MOST_LINES
        for (routine, _), group in groupby(self.timeline, lambda m: (m.routine, _author(m))):
            moments = list(group)
            is_folded = routine and is_long and len(moments) > 2
            rows += [moments] if is_folded else [[moment] for moment in moments]
        yield "Timeline:" if rows else "No event names it."
        if hidden := self.earlier + sum(map(len, rows[:-_MOST_LINES])):
            command = f"evlog log --dataset {quoted(self.dataset)}"
            yield f"  … {count_of(hidden, 'earlier event')} (`{command}`)"
        for row in rows[-_MOST_LINES:]:
            first, last = row[0], row[-1]
            time = "" if first.time is None else f"{first.time:%Y-%m-%d %H:%M} "
            what = shorten(first.summary, 200)
            if last is not first:
                shards = Shards.union(moment.shards for moment in row)
                what = f"{len(row):,} events to #{last.seq}, {first.routine}: {shards or 'none'}"
            yield f"  #{first.seq:<4} {time}{_author(first)}: {what}"


def why(log: LogCore, name: str, shard: int | None, limit: int | None) -> Story:
    number = None if shard is None else shard_number(shard)
    return log.query(lambda index: _story(index, name, number, limit))


def _story(index: Index, name: str, shard: int | None, limit: int | None) -> Story:
    history = History(index)
    ledger = history.ledger
    dataset = require_dataset(ledger, name, BadInput)
    if shard is None:
        shards, seqs = known_shards(ledger, dataset), index.of_dataset(dataset.name)
    else:
        shards, seqs = ShardSet([shard]), index.of_shard(dataset.name, shard)
        if not seqs and shard not in dataset.all_shards():
            raise BadInput(
                f"there is no {dataset.name}/{shard}",
                f"The dataset has {count_of(dataset.count or 0, 'shard')}, numbered from 0.",
            )
    earlier = 0 if limit is None else max(len(seqs) - limit, 0)
    entries = list(history.load(seqs if shard is not None else ShardSet(seqs[earlier:])))
    told = entries if shard is None else entries[earlier:]
    resets = history.load(seqs & index.of_type(CursorReset.TYPE))
    states = standing(ledger, dataset, shards)
    claimed: dict[str, ShardSet] = {}
    for claim in ledger.claims_on(dataset.name):
        claimed[claim.run] = claimed.get(claim.run, ShardSet()) | claim.shards[dataset.name]
    return Story(
        dataset.name,
        shard,
        dataset.count,
        dataset.cursor,
        dataset.now.number,
        None if shard is None else next(iter(states)),
        _within(states, shards),
        _within(claimed, shards),
        _within(dataset.consumed, shards),
        [] if shard is None else holders_of(history, shard, entries),
        [reset_in(entry) for entry in resets],
        [_moment(history, entry, dataset, shards) for entry in told],
        earlier,
    )


def _within(sets: dict[str, ShardSet], shards: ShardSet) -> dict[str, Shards]:
    return {key: Shards(each & shards) for key, each in sets.items() if each.intersect(shards)}


def _moment(history: History, entry: Entry, dataset: Dataset, shards: ShardSet) -> Moment:
    event, before = entry.data, entry.subject.cursor or 0
    touched = shards_in(entry, dataset.name)
    summary, routine = entry.summary(), _ROUTINE.get(entry.type)
    if isinstance(event, CursorReset):
        summary = f"cursor reset {before} → {event.to}, voiding {format_shards(touched) or 'none'}"
    elif isinstance(event, ClaimFailed | RunFailed) and isinstance(event.evidence, Struct):
        summary += f" [{evidence_lines(event.evidence)[0]}]"
    elif isinstance(event, ShardsReturned):
        rollbacks = history.seqs(RunRolledBack) & span(entry.commit, entry.seq)
        summary += "".join(f", as {each.summary()}" for each in history.load(rollbacks))
    elif isinstance(event, CursorMoved) and not event.wrap:
        if event.auto:
            routine = _ROUTINE["shards.claimed"]
        elif event.to < before:
            summary = f"cursor moved back {before} → {event.to}, with no reason given"
        else:
            routine = "handed out by cursor moves"
            summary = (
                f"cursor {before} → {event.to}, handing out {format_shards(touched) or 'none'}"
            )
    return Moment(
        seq=entry.seq,
        time=time_of(entry),
        signer=entry.signer,
        imported=entry.imported,
        type=entry.type,
        summary=summary,
        run=entry.subject.run,
        shards=Shards(touched & shards),
        routine=routine,
    )


def _author(moment: Moment) -> str:
    if moment.imported is None:
        return moment.signer.partition("+")[0]
    return f"{moment.imported.author} (imported)" if moment.imported.author else "imported"


def _holding(holder: Holder) -> str:
    if holder.now is None:
        text = f"{holder.run} trained on it, but that was rolled back or released."
    else:
        through = f", through {holder.through}" if holder.through else ""
        text = f"{holder.run} holds it{' in part' * (holder.now == 'partial')}{through}."
    names = [name + " (in part)" * (name in holder.in_part) for name in holder.checkpoints]
    if len(names) > 3:
        text += f" In {holder.checkpoint_count:,} checkpoints, {names[0]} to {names[-1]}."
    elif names:
        text += f" In {', '.join(names)}."
    elif holder.now is not None:
        text += " No checkpoint with it is recorded."
    return text + (f" Abandoned: {', '.join(holder.abandoned[-3:])}." if holder.abandoned else "")


def _at_most(lines: list[str], most: int) -> list[str]:
    hidden = len(lines) - most
    return lines if hidden <= 0 else [*lines[:most], f"  … and {hidden:,} more (see --json)"]
