"""How the state changed between two events."""

from collections.abc import Iterator

from msgspec import Struct, field

from eventlog.log.core import LogCore
from eventlog.log.history import Ref, replay, resolve
from eventlog.state.view import DatasetState, Shards, view
from eventlog.text import printable

_NUMBERS = {
    "shards": "shards",
    "cursor": "cursor",
    "pass_": "pass",
    "reset_count": "resets",
    "uri": "uri",
}
_SETS = ("ready", "unready", "held_out", "passed")
_NOTHING = DatasetState(None, 0, 1, None, Shards(), Shards(), Shards(), {}, {}, None, None, 0, [])


class Change(Struct, frozen=True, omit_defaults=True):
    """One field of a dataset: a value that changed, or shards that came and went."""

    field_: str = field(name="field")
    run: str | None = None
    old: int | str | None = None
    new: int | str | None = None
    added: Shards | None = None
    removed: Shards | None = None

    def __str__(self) -> str:
        what = self.field_.replace("_", " ") + (f" by {self.run}" if self.run else "")
        if self.added is None and self.removed is None:
            return f"{what}: {'unknown' if self.old is None else self.old} → {self.new}"
        signed = (("+", self.added), ("-", self.removed))
        return f"{what}: " + "  ".join(f"{sign}{shards}" for sign, shards in signed if shards)


class Diff(Struct, frozen=True):
    from_: int = field(name="from")
    to: int
    datasets: dict[str, list[Change]]

    def __str__(self) -> str:
        lines = [
            f"From event {self.from_} to event {self.to}"
            + (":" if self.datasets else ", no dataset changed.")
        ]
        for name, changes in self.datasets.items():
            lines += [name + " (declared)" * (not changes), *(f"  {change}" for change in changes)]
        return "\n".join(map(printable, lines))


def diff(log: LogCore, old: Ref, new: Ref) -> Diff:
    first, last, newest = log.query(
        lambda index: (resolve(index, old), resolve(index, new), view(index.ledger))
    )
    before, after = (
        newest if s == newest.size - 1 else view(replay(log, s)) for s in (first, last)
    )
    datasets = {}
    for name in {**before.datasets, **after.datasets}:
        was, now = before.datasets.get(name), after.datasets.get(name)
        changes = list(_changes(was or _NOTHING, now or _NOTHING))
        if changes or was is None:
            datasets[name] = changes
    return Diff(first, last, datasets)


def _changes(old: DatasetState, new: DatasetState) -> Iterator[Change]:
    for attribute, name in _NUMBERS.items():
        if getattr(old, attribute) != getattr(new, attribute):
            yield Change(name, old=getattr(old, attribute), new=getattr(new, attribute))
    for name in _SETS:
        yield from _moved(name, None, getattr(old, name), getattr(new, name))
    for name, was, now in (
        ("consumed", old.consumed, new.consumed),
        ("claimed", old.claimed, new.claimed),
    ):
        for run in {**was, **now}:
            yield from _moved(name, run, was.get(run), now.get(run))


def _moved(name: str, run: str | None, old: Shards | None, new: Shards | None) -> Iterator[Change]:
    old, new = old or Shards(), new or Shards()
    if old != new:
        yield Change(name, run, added=Shards(new - old), removed=Shards(old - new))
