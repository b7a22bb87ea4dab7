import random
from contextlib import suppress

import pytest

from eventlog.cache.index import Index
from eventlog.errors import EvlogError
from eventlog.events import (
    CursorMoved,
    CursorReset,
    DatasetDeclared,
    ShardsConsumed,
    ShardsReleased,
)
from eventlog.state.weights import label
from tests.audit.helpers import adopt
from tests.reports.example import tell_story


def test_a_shards_story(log, evlog):
    abandoned, newest = tell_story(log)
    story = evlog("why speech 2 --json").json
    assert [(r["from"], r["to"], r["cause"]) for r in story["resets"]] == [(4, 0, "hydra-override")]
    assert story["state"] == "consumed"
    assert [(h["run"], h["through"]) for h in story["held_by"]] == [
        ("base", None),
        ("tuned", "base"),
    ]
    seqs = [moment["seq"] for moment in story["timeline"]]
    assert seqs == sorted(seqs)
    assert log.public_key().signer in evlog("why speech 2").out
    text = evlog("why speech 24").out
    assert "is not ready" in text
    assert "the loss diverged" in text
    assert f"rolled back or released. Abandoned: {abandoned}" in text
    assert f"tuned holds it in part. In {newest}" in evlog("why speech 32").out
    assert len(evlog("why speech").out.splitlines()) < 45


def test_a_reset_shows_its_evidence_and_gets_a_cause(log, evlog, workspace):
    (workspace / "job.log").write_text("torch.OutOfMemoryError: CUDA out of memory. Tried\n")
    log.append(DatasetDeclared("d", 3), CursorMoved("d", 1))
    log.reset("d", 0, "crashed", evidence="job.log")
    log.append(CursorMoved("d", 1), CursorReset("d", 0, "hit the time limit\x1b[2J"))
    assert [reset.cause for reset in log.why("d", 0).resets] == ["out-of-memory", "time-limit"]
    text = evlog("why d 0").out
    assert "| job.log, sha256" in text
    assert "CUDA out of memory" in text
    assert "\x1b" not in text + str(log.why("d"))


def test_an_imported_fact_keeps_its_own_time_and_author(log, evlog):
    adopt(log, DatasetDeclared("d", 1), author="Dara", time="2025-03-04T05:06:07+02:00")
    assert "2025-03-04 03:06 Dara (imported): d declared" in evlog("why d").out


@pytest.mark.parametrize("words", ["e", "d 3", "d 99999999999", "d -- -1"])
def test_what_is_not_there(log, evlog, words):
    log.append(DatasetDeclared("d", 3))
    evlog(f"why {words}", status=2)


def test_a_shards_story_reads_only_its_own_events(log, monkeypatch):
    log.append(DatasetDeclared("d", 100_000))
    log.append(*(ShardsConsumed("d", range(n, n + 100), "a") for n in range(0, 100_000, 100)))
    loaded, entry = [], Index.entry
    monkeypatch.setattr(Index, "entry", lambda self, seq: loaded.append(seq) or entry(self, seq))
    assert [moment.seq for moment in log.why("d", 1024).timeline] == loaded == [12]


@pytest.mark.parametrize("seed", range(6))
def test_holders_agree_with_the_weights(log, seed):
    chance, runs = random.Random(seed), ["a", "b"]
    log.append(DatasetDeclared("d", 4))

    def saved():
        return log.read(lambda ledger: [label(ledger.checkpoints[s]) for s in ledger.checkpoints])

    for step in range(70):
        run, claims = chance.choice(runs), list(log.state().claims) or ["none"]
        with suppress(EvlogError):
            match chance.randrange(12):
                case 0 | 1 | 2:
                    log.claim(run, "d", passes=9)
                case 3 | 4 | 5:
                    log.done(chance.choice(claims))
                case 6 | 7 | 8:
                    log.checkpoint(run, step=step)
                case 9:
                    log.rollback(chance.choice([*saved(), f"{run}@start"]), "back")
                case 10:
                    log.append(ShardsReleased("d", [chance.randrange(4)], "wrong"))
                case 11:
                    runs.append(log.start(f"r{step}", resume=chance.choice([run, *saved()])).run)
    for shard in range(4):
        holders = log.why("d", shard).held_by

        def holding(names, shard=shard):
            return {name for name in names if shard in log.shards(name).shards.get("d", [])}

        assert {n for h in holders for n in h.checkpoints + h.abandoned} == holding(saved())
        assert {h.run for h in holders if h.now} == holding(log.state().runs)


def test_a_checkpoint_that_holds_a_shard_in_part_is_marked(log, evlog):
    evlog("append dataset.declared dataset=parts shards=2")
    claim = log.claim("p", "parts").claim
    early, whole = log.checkpoint("p", step=5).checkpoint, log.done(claim, step=9).checkpoint
    assert f"In {early} (in part), {whole}." in evlog("why parts 0").out
