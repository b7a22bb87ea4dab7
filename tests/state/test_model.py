"""Every operation, in any order, against a naive model.

The two promises: no shard is handed out twice in a pass, and none is lost.
"""

import json
import os
import shutil
import tempfile
from dataclasses import replace
from datetime import timedelta
from pathlib import Path

import pytest
from hypothesis import HealthCheck, Phase, settings
from hypothesis import strategies as st
from hypothesis.stateful import RuleBasedStateMachine, invariant, precondition, rule

import eventlog
from eventlog import NoneFreeYet, NotEnoughShards, Refused, events
from tests.state.naive import ALL, COUNT, Hold, Naive
from tests.support import IS_LONG

NAMES = ("a", "b")
datasets = st.sampled_from(("a", "a", "a", "b"))
runs = st.sampled_from(("r1", "r1", "r2"))
shards = st.integers(0, COUNT - 1)
picks = st.integers(0, 50)


def attempt(call, *args, **options):
    try:
        return call(*args, **options)
    except (Refused, NoneFreeYet, NotEnoughShards):
        return None


class Machine(RuleBasedStateMachine):
    def __init__(self):
        super().__init__()
        self.folder = Path(tempfile.mkdtemp(dir=os.environ["EVLOG_HOME"]))
        self.log = eventlog.init(self.folder)
        self.log.append(*(events.DatasetDeclared(name, COUNT) for name in NAMES))
        self.model = Naive(NAMES)
        self.checkpoints = []
        self.touched = set()
        for run in ("r1", "r2"):
            self.log.start(run)
            self.checkpoints.append((f"{run}@start", run, self.model.now(), (set(), set())))
        self.log.write_files()
        self.abandoned = set()
        self.plan_ids = {}
        self.states = {}

    def teardown(self):
        try:
            self.drain()
            for size, state in self.states.items():
                assert self.log.replay(at=size - 1) == state
            self.log.verify()
        finally:
            self.log.close()
            shutil.rmtree(self.folder)

    def drain(self):
        """Nothing is lost: once all is finished, the pass has dealt with every usable shard."""
        for run in ("r1", "r2"):
            for name in NAMES:
                self.log.append(events.ShardsReady(name, list(ALL)))
                while got := attempt(self.log.claim, run, name):
                    self.log.done(got.claim)
        for claim, held in self.log.state().claims.items():
            if not held.plan:
                self.log.done(claim)
        ledger = self.log.read(lambda ledger: ledger)
        for dataset in ledger.datasets.values():
            accounted = (dataset.now.spent, dataset.now.passed, dataset.held_out, dataset.claimed)
            assert set().union(*accounted) == ALL

    def open_claims(self):
        return sorted({hold.claim for hold in self.model.holds if hold.claim})

    def end(self, claim):
        holds = [hold for hold in self.model.holds if hold.claim == claim]
        plan = self.plan_ids.get(claim)
        self.model.end(holds, plan in self.last.claims)

    def plan_id(self, run):
        claims = self.last.claims
        return next((key for key, each in claims.items() if each.plan and each.run == run), None)

    @rule(
        run=runs,
        name=datasets,
        passes=st.sampled_from((None, 3)),
        worker=st.sampled_from((None, None, "w")),
        expires=st.sampled_from((False, False, True)),
    )
    def claim(self, run, name, passes, worker, expires):
        model, before = self.model, self.last.claims
        lease = timedelta(microseconds=1) if expires else None
        got = attempt(self.log.claim, run, name, passes=passes, worker=worker, lease=lease)
        after = self.log.state()
        ended = [key for key in before if key not in after.claims]
        for claim in ended:
            assert claim in self.abandoned or (before[claim].worker, before[claim].run) == (
                "w",
                run,
            )
            self.end(claim)
        if after.datasets[name].pass_ > model.data[name].number:
            assert passes
            assert not model.free(name) | model.claimed(name)
            model.wrap(name)
        usable = model.ready(name) - model.data[name].held_out
        planned = {s: hold for s, hold in model.planned(run, name).items() if s in usable}
        offered = planned or model.free(name)
        if got is None:
            assert not offered
            return
        assert got.shard in {*planned, *model.free(name)}
        assert ended or got.shard == min(offered)
        source = planned.get(got.shard)
        model.holds.discard(source)
        model.holds.add(
            Hold(run, name, got.shard, got.claim, bool(source and source.reuse), bool(source))
        )
        self.plan_ids[got.claim] = next(
            (key for key, each in after.claims.items() if each.plan and each.run == run), None
        )
        self.touched.add((run, name))
        if expires:
            self.abandoned.add(got.claim)

    @rule(run=runs, name=datasets, count=st.integers(1, 3))
    def plan(self, run, name, count):
        plan = self.plan_id(run)
        had = self.log.read(
            lambda ledger: set(ledger.claims[plan].total.get(name, ())) if plan else set()
        )
        unused = sorted(self.model.free(name) - self.model.used(name) - had)
        planned = attempt(self.log.plan, run, {name: count})
        if planned is None:
            assert len(unused) < count - len(had)
            return
        added = list(planned.added.get(name, ()))
        assert added == unused[: max(0, count - len(had))]
        self.reserve(run, name, added, reuse=False)

    @rule(run=runs, name=datasets, shard=shards)
    def plan_reuse(self, run, name, shard):
        if planned := attempt(self.log.plan, run, {name: [shard]}, reuse="ablation"):
            assert shard not in self.model.data[name].held_out
            self.reserve(run, name, planned.added.get(name, ()), reuse=True)

    def reserve(self, run, name, added, reuse):
        self.model.holds |= {Hold(run, name, shard, None, reuse) for shard in added}
        if added:
            self.touched.add((run, name))

    @precondition(lambda self: self.open_claims())
    @rule(pick=picks, outcome=st.sampled_from(("done", "done", "saved", "fail")))
    def finish_claim(self, pick, outcome):
        claim = self.open_claims()[pick % len(self.open_claims())]
        [hold] = [hold for hold in self.model.holds if hold.claim == claim]
        if outcome == "fail":
            self.log.fail(claim, "crashed")
            self.end(claim)
            with pytest.raises(Refused, match="late finish"):
                self.log.done(claim)
        else:
            self.finish(claim, hold, outcome == "saved", None)

    @precondition(lambda self: any(hold.claim is None for hold in self.model.holds))
    @rule(pick=picks, outcome=st.sampled_from(("done", "saved", "fail")))
    def finish_plan(self, pick, outcome):
        planned = sorted((h for h in self.model.holds if h.claim is None), key=str)
        hold = planned[pick % len(planned)]
        plan = self.plan_id(hold.run)
        if outcome == "fail":
            self.log.fail(plan, "abandoned")
            self.model.end([each for each in planned if each.run == hold.run], False)
        else:
            self.finish(plan, hold, outcome == "saved", {hold.dataset: [hold.shard]})

    def finish(self, claim, hold, is_saved, part):
        model = self.model
        assert hold.reuse or hold.shard not in model.spent(hold.dataset)
        ended = self.log.done(claim, shards=part, step=model.now() if is_saved else None)
        assert self.log.done(claim, shards=part).repeated
        model.holds.remove(hold)
        model.consume(hold.run, hold.dataset, hold.shard, hold.reuse)
        if is_saved:
            self.saved(ended.checkpoint, hold.run)

    @rule(run=runs)
    def checkpoint(self, run):
        self.saved(self.log.checkpoint(run, step=self.model.now()).checkpoint, run)

    def saved(self, label, run):
        model = self.model
        partial = {
            (run, d, s) for d, each in self.log.state().runs[run].partial.items() for s in each
        }
        holds = {(run, h.dataset, h.shard): h for h in model.holds if h.run == run}
        assert {key for key, hold in holds.items() if hold.claim} <= partial
        assert partial <= model.partial | holds.keys()
        model.partial |= partial
        self.checkpoints.append((label, run, model.now(), model.held_by(run)))

    @rule(pick=picks)
    def rollback(self, pick):
        label, run, tick, held = self.checkpoints[pick % len(self.checkpoints)]
        self.log.rollback(label, "diverged")
        self.checkpoints = [c for c in self.checkpoints if c[1] != run or c[2] <= tick]
        names = {name for each, name in self.touched if each == run}
        self.model.roll_back(run, tick, held, names)

    @rule(name=datasets, to=st.integers(0, COUNT))
    def move(self, name, to):
        model, cursor = self.model, self.last.datasets[name].cursor
        last = max(ALL - model.data[name].held_out, default=None)
        may_wrap = to == 0 and not model.claimed(name) and model.free(name) <= {last}
        moved = attempt(self.log.append, events.CursorMoved(name, to))
        assert bool(moved) == (to >= cursor or may_wrap)
        if to >= cursor:
            model.data[name].passed[-1] |= model.untaken(name) & set(range(cursor, to))
        elif moved:
            model.wrap(name)

    @rule(name=datasets, to=shards)
    def reset(self, name, to):
        model, cursor = self.model, self.last.datasets[name].cursor
        number = model.data[name].number
        reopens = number > 1 and cursor == 0 and model.is_untouched(name)
        cursor = COUNT if reopens else cursor
        span = set(range(to, cursor))
        blocked = span & (model.spent(name, number - reopens) | model.claimed(name))
        done = attempt(self.log.reset, name, to, "never trained")
        assert bool(done) == (to <= cursor and not blocked)
        if done:
            if reopens:
                model.reopen(name)
            assert done.shards == model.data[name].passed[-1] & span
            model.data[name].passed[-1] -= span

    @rule(run=runs, name=datasets, shard=shards)
    def consume(self, run, name, shard):
        model = self.model
        holds = {h for h in model.holds if (h.dataset, h.shard) == (name, shard)}
        is_anothers = any(hold.run != run and not hold.reuse for hold in holds)
        is_allowed = shard not in model.spent(name) | model.data[name].held_out and not is_anothers
        assert (
            bool(attempt(self.log.append, events.ShardsConsumed(name, [shard], run))) == is_allowed
        )
        if is_allowed:
            model.holds -= {hold for hold in holds if hold.run == run}
            model.consume(run, name, shard)

    @rule(name=datasets, shard=shards)
    def release(self, name, shard):
        data = self.model.data[name]
        is_holdout = shard in data.held_out
        done = attempt(
            self.log.append, events.ShardsReleased(name, [shard], "wrong", holdout=is_holdout)
        )
        data.held_out.discard(shard)
        assert bool(done) == (is_holdout or self.model.release(name, shard))

    @rule(
        name=datasets,
        shard=shards,
        change=st.sampled_from(("ready", "ready", "unready", "hold out")),
    )
    def mark(self, name, shard, change):
        data = self.model.data[name]
        if change == "ready":
            listed = {shard} if data.ready is not None else ALL - {shard}
            self.log.append(events.ShardsReady(name, sorted(listed)))
            data.ready, data.unready = (data.ready or set()) | listed, data.unready - listed
        elif change == "unready":
            self.log.append(events.ShardsUnready(name, [shard], "corrupt"))
            data.unready.add(shard)
        else:
            in_use = self.model.used(name) | {
                h.shard for h in self.model.holds if h.dataset == name
            }
            done = attempt(self.log.append, events.ShardsHeldOut(name, [shard]))
            assert bool(done) == (shard not in in_use)
            data.held_out |= {shard} - in_use

    @rule(name=datasets, adopt=st.booleans())
    def hand_edit(self, name, adopt):
        model, path = self.model, self.folder / "training_usage.json"
        if not (free := model.free(name)):
            return
        run, document = f"hand-{model.now()}", json.loads(path.read_text())
        document["usage"].setdefault(name, {})[run] = [max(free)]
        path.write_text(json.dumps(document))
        with pytest.raises(Refused, match="edited by hand"):
            self.log.claim("r1", name)
        if adopt:
            self.log.import_(path)
            model.consume(run, name, max(free))
        else:
            self.log.write_files(force=True)

    @rule(lose_cache=st.booleans())
    def reopen(self, lose_cache):
        self.log.close()
        if lose_cache:
            shutil.rmtree(Path(os.environ["EVLOG_HOME"], "cache"))
        self.log = eventlog.open(self.folder)

    @invariant()
    def agrees_with_the_model(self):
        self.last = state = self.log.state()
        self.states[state.size] = state
        model = self.model
        model.holds = {
            hold
            if self.plan_ids.get(hold.claim) in state.claims
            else replace(hold, from_plan=False)
            for hold in model.holds
        }
        for name, dataset in state.datasets.items():
            assert dataset.pass_ == model.data[name].number
            assert dataset.passed == model.data[name].passed[-1]
            assert dataset.free == len(model.free(name))
            consumed = {(run, shard) for run, each in dataset.consumed.items() for shard in each}
            assert consumed == {(use.run, use.shard) for use in model.uses if use.dataset == name}
            claimed = {(run, shard) for run, each in dataset.claimed.items() for shard in each}
            assert claimed == {
                (hold.run, hold.shard) for hold in model.holds if hold.dataset == name
            }

    @invariant()
    def no_shard_is_held_twice(self):
        for name in NAMES:
            held = [h.shard for h in self.model.holds if h.dataset == name and not h.reuse]
            assert len(held) == len(set(held))
            assert not set(held) & (self.model.spent(name) | self.model.data[name].passed[-1])

    @invariant()
    def no_free_shard_is_behind_the_cursor(self):
        """Scripts that follow the cursor would never reach it."""
        for name, dataset in self.log.state().datasets.items():
            assert dataset.cursor <= min(self.model.free(name), default=COUNT)

    @invariant()
    def the_files_are_current(self):
        assert set(self.log.status().files.values()) == {"current"}


TestMachine = Machine.TestCase
TestMachine.settings = settings(
    max_examples=500 if IS_LONG else 40,
    stateful_step_count=60,
    deadline=None,
    derandomize=not IS_LONG,
    phases=[Phase.generate],
    suppress_health_check=list(HealthCheck),
)
