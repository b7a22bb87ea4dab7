"""Which runs and checkpoints hold one shard, found from that shard's own events."""

from bisect import bisect_left
from collections.abc import Iterator
from itertools import pairwise

from msgspec import Struct

from eventlog.audit.history import History
from eventlog.cache.index import Entry
from eventlog.events import RunRolledBack, ShardsConsumed, ShardsPartial, ShardsReleased
from eventlog.shardset import span
from eventlog.state.ledger import Ledger, Run, SeqSet

_MOST_NAMED = 20


class Holder(Struct, frozen=True):
    """A run whose weights hold a shard, or did."""

    run: str
    now: str | None
    """`whole` or `partial` in its newest state, or None if that was taken back."""
    through: str | None
    """The run that trained on it, if this one only resumed from such weights."""
    checkpoints: list[str]
    """The first surviving one that holds it, and the newest few."""
    checkpoint_count: int
    abandoned: list[str]
    """Likewise, of those that a rollback left behind."""
    in_part: list[str]
    """Those of `checkpoints` that hold it only in part."""


class _Hold(Struct, frozen=True):
    """How a run's own training holds the shard, from event `since` on."""

    since: int = 0
    times: int = 0
    partial: bool = False

    @property
    def how(self) -> str | None:
        return "whole" if self.times else "partial" if self.partial else None


def holders_of(history: History, shard: int, entries: list[Entry]) -> list[Holder]:
    """`entries` are the shard's events. The cost does not depend on how much else was trained."""
    ledger = history.ledger
    uses: dict[str, list[Entry]] = {}
    for entry in entries:
        if isinstance(entry.data, ShardsConsumed | ShardsPartial):
            uses.setdefault(entry.subject.run or "", []).append(entry)
    releases = [entry for entry in entries if isinstance(entry.data, ShardsReleased)]
    holds = {
        name: _holds(history, name, own, [e for e in releases if _strikes(history, e, name, shard)])
        for name, own in uses.items()
    }
    inherited = _inherited(ledger, holds)
    return [
        _holder(ledger, run, holds.get(name, [_Hold()]), inherited.get(name))
        for name, run in ledger.runs.items()
        if name in holds or name in inherited
    ]


def _holds(history: History, run: str, uses: list[Entry], releases: list[Entry]) -> list[_Hold]:
    later = span(uses[0].seq, history.size)
    rollbacks = history.load(history.seqs(RunRolledBack, run=run) & later)
    holds = [_Hold()]
    for entry in sorted([*uses, *releases, *rollbacks], key=lambda entry: entry.seq):
        times, partial = holds[-1].times, holds[-1].partial
        match entry.data:
            case ShardsConsumed():
                times, partial = times + 1, False
            case ShardsPartial():
                partial = True
            case ShardsReleased():
                times, partial = times if partial else max(times - 1, 0), False
            case RunRolledBack(checkpoint=target):
                then = _at(holds, target or 0)
                times, partial = then.times, then.partial
        holds.append(_Hold(entry.seq, times, partial))
    return holds


def _at(holds: list[_Hold], seq: int) -> _Hold:
    return holds[bisect_left(holds, seq + 1, key=lambda hold: hold.since) - 1]


def _strikes(history: History, release: Entry, run: str, shard: int) -> bool:
    """Whether a release took the shard out of this run's weights. Only its steps can tell."""
    steps, numbers = history.ledger.steps, range(1, history.ledger.step_count + 1)
    first = bisect_left(numbers, release.seq, key=lambda number: steps[number].seq)
    for step in map(steps.__getitem__, numbers[first:]):
        if step.seq != release.seq:
            break
        if shard in step.shards:
            while step.kind == "released" and step.previous:
                step = steps[step.previous]
            if history.index.entry(step.seq).subject.run == run:
                return True
    return False


def _inherited(ledger: Ledger, holds: dict[str, list[_Hold]]) -> dict[str, tuple[str, str]]:
    """For each run that resumed from weights with the shard in them: how, and from whom."""
    children: dict[str, list[tuple[str, int]]] = {}
    for run in ledger.runs.values():
        if run.parent is not None:
            children.setdefault(run.parent.run, []).append((run.name, run.parent.seq))
    inherited: dict[str, tuple[str, str]] = {}
    waiting = list(holds)
    for name in waiting:
        for child, seq in children.get(name, ()):
            how = _at(holds[name], seq).how if name in holds else None
            found = (how, name) if how else inherited.get(name)
            if found and child not in inherited:
                inherited[child] = found
                waiting.append(child)
    return inherited


def _holder(
    ledger: Ledger, run: Run, holds: list[_Hold], inherited: tuple[str, str] | None
) -> Holder:
    holding = run.checkpoints if inherited else SeqSet.union(SeqSet(), *_spans(holds, ledger.size))
    holding = holding & run.checkpoints
    surviving = holding - ledger.abandoned
    how, through = inherited or (None, None)
    if holds[-1].how and (holds[-1].times or how is None):
        how, through = holds[-1].how, None
    abandoned = _names(run, holding - surviving)
    names, inherited_how = _names(run, surviving), inherited and inherited[0]
    in_part = [
        name
        for name in names
        if "whole" not in (inherited_how, _at(holds, int(name.rpartition("#")[2])).how)
    ]
    return Holder(run.name, how, through, names, len(surviving), abandoned, in_part)


def _spans(holds: list[_Hold], size: int) -> Iterator[SeqSet]:
    for hold, following in pairwise([*holds, _Hold(size)]):
        if hold.how:
            yield span(hold.since, following.since)


def _names(run: Run, seqs: SeqSet) -> list[str]:
    if len(seqs) > _MOST_NAMED:
        seqs = seqs[:1] | seqs[1 - _MOST_NAMED :]
    return [f"{run.name}@#{seq}" for seq in seqs]
