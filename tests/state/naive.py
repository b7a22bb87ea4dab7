"""The rules of the manual in plain sets and lists, with no thought for speed."""

from collections import defaultdict
from dataclasses import dataclass, field

COUNT = 4
ALL = frozenset(range(COUNT))


@dataclass
class Data:
    passed: list = field(default_factory=lambda: [set()])
    started: list = field(default_factory=lambda: [0])
    ready: set | None = None
    unready: set = field(default_factory=set)
    held_out: set = field(default_factory=set)

    @property
    def number(self):
        return len(self.passed)


@dataclass(frozen=True)
class Use:
    run: str
    dataset: str
    shard: int
    in_pass: int | None
    tick: int


@dataclass(frozen=True)
class Hold:
    """A shard in a claim or, if `claim` is None, in its run's plan."""

    run: str
    dataset: str
    shard: int
    claim: str | None
    reuse: bool = False
    from_plan: bool = False


class Naive:
    def __init__(self, names):
        self.data = {name: Data() for name in names}
        self.uses = []
        self.holds = set()
        self.partial = set()
        self.released_since = defaultdict(set)
        """Uses that were released, but that a rollback put back in a run's weights."""
        self.tick = 0

    def now(self):
        self.tick += 1
        return self.tick

    def spent(self, name, number=None):
        number = number or self.data[name].number
        return {u.shard for u in self.uses if (u.dataset, u.in_pass) == (name, number)}

    def used(self, name):
        return {use.shard for use in self.uses if use.dataset == name}

    def claimed(self, name):
        return {hold.shard for hold in self.holds if hold.dataset == name and not hold.reuse}

    def ready(self, name):
        data = self.data[name]
        return (ALL if data.ready is None else data.ready) - data.unready

    def untaken(self, name):
        data = self.data[name]
        return ALL - data.held_out - data.passed[-1] - self.spent(name) - self.claimed(name)

    def free(self, name):
        return self.untaken(name) & self.ready(name)

    def planned(self, run, name):
        return {h.shard: h for h in self.holds if (h.run, h.dataset, h.claim) == (run, name, None)}

    def wrap(self, name):
        data = self.data[name]
        data.passed[-1] |= self.free(name)
        data.passed.append(set())
        data.started.append(self.now())

    def is_untouched(self, name):
        return not (self.data[name].passed[-1] or self.spent(name) or self.claimed(name))

    def reopen(self, name):
        self.data[name].passed.pop()
        self.data[name].started.pop()

    def consume(self, run, name, shard, outside_passes=False):
        number = None if outside_passes else self.data[name].number
        self.uses.append(Use(run, name, shard, number, self.now()))
        self.partial.discard((run, name, shard))
        if not outside_passes:
            self.data[name].passed[-1].discard(shard)

    def end(self, holds, plan_is_open):
        """A failure: what came from the plan or is partly in the weights goes to the plan."""
        for hold in holds:
            self.holds.remove(hold)
            if (hold.from_plan and plan_is_open) or (
                hold.run,
                hold.dataset,
                hold.shard,
            ) in self.partial:
                reuse = hold.reuse
                if twin := self.planned(hold.run, hold.dataset).get(hold.shard):
                    self.holds.remove(twin)
                    reuse = reuse and twin.reuse
                self.holds.add(Hold(hold.run, hold.dataset, hold.shard, None, reuse))

    def release(self, name, shard):
        """Undo the shard's newest use. Returns False if it has none."""
        data = self.data[name]
        holds = {hold for hold in self.holds if (hold.dataset, hold.shard) == (name, shard)}
        uses = [use for use in self.uses if (use.dataset, use.shard) == (name, shard)]
        if holds:
            self.holds -= holds
            struck = holds
        elif shard in data.passed[-1]:
            data.passed[-1].remove(shard)
            return True
        else:
            newest = max((use.in_pass or 0 for use in uses), default=None)
            struck = [use for use in uses if (use.in_pass or 0) == newest]
            self.uses = [use for use in self.uses if use not in struck]
        self.partial -= {(each.run, name, shard) for each in struck}
        return bool(struck)

    def held_by(self, run):
        """What a checkpoint saved now would hold: whole shards with their passes, and partial."""
        whole = {(u.dataset, u.shard, u.in_pass) for u in self.uses if u.run == run}
        return whole | self.released_since[run], {each for each in self.partial if each[0] == run}

    def roll_back(self, run, tick, held, datasets):
        whole, partial = held
        undone = [
            u for u in self.uses if u.run == run and (u.dataset, u.shard, u.in_pass) not in whole
        ]
        datasets = datasets | {use.dataset for use in undone}
        holds = {hold for hold in self.holds if hold.run == run}
        self.uses = [use for use in self.uses if use not in undone]
        self.holds -= holds
        self.partial = {each for each in self.partial if each[0] != run} | partial
        self.released_since[run] = set()
        self.released_since[run] = whole - self.held_by(run)[0]
        for name in datasets:
            while self.data[name].started[-1] > tick and self.is_untouched(name):
                self.reopen(name)
        given = [(u.dataset, u.shard, u.in_pass is None) for u in undone]
        given += [(hold.dataset, hold.shard, hold.reuse) for hold in holds]
        for name, shard, reuse in sorted(given):
            is_open = reuse or shard in self.untaken(name)
            if (run, name, shard) in partial and is_open and shard not in self.planned(run, name):
                self.holds.add(Hold(run, name, shard, None, reuse))
