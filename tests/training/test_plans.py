"""Plans, checkpoints, resuming and rolling back."""

import subprocess

import pytest

from eventlog import BadInput, Refused
from eventlog.events import DatasetDeclared, ShardsReleased
from eventlog.state.weights import find_weights, shards_of, uses_in
from eventlog.wrapper.outset import fresh_weights


@pytest.fixture(autouse=True)
def datasets(log):
    log.append(DatasetDeclared("web", 60), DatasetDeclared("code", 4))


def train(log, run, step, dataset="code", checkpoint=None, **options):
    got = log.claim(run, dataset, **options)
    log.done(got.claim, checkpoint, step=step)
    return got.shard


def in_weights(log, text):
    found = log.read(lambda ledger: shards_of(uses_in(ledger, find_weights(ledger, text))))
    return {name: list(shards) for name, shards in found.items()}


def test_a_plan_is_all_or_nothing_and_a_preview_is_nothing(log, evlog):
    evlog("plan web=10 code=5 --run r", status=5)
    assert evlog("plan web=2 --run r --preview --json").json["shards"] == {"web": [0, 1]}
    assert log.state().size == log.verify().size == 3


def test_asking_again_returns_the_open_plan_as_it_is_finished_in_parts(evlog):
    plan = evlog("plan web=4 code=1 --run r --json").json
    evlog(f"done {plan['claim']} --shards web:0-1")
    assert "not in claim" in evlog(f"done {plan['claim']} --shards web:9", status=3).err
    again = evlog("plan web=4 code=1 --run r --json").json
    assert (again["claim"], again["shards"]) == (plan["claim"], {"web": [2, 3], "code": [0]})
    assert evlog("plan web=5 --run r --json").json["added"] == {"web": [4]}


def test_a_crash_keeps_a_plan_that_checkpoints_hold_and_a_rollback_frees_it(log):
    log.done(log.plan("v5", {"web": 3}).claim, step=100)
    plan = log.plan("v5", {"web": 19, "code": 2})
    for step in range(200, 2000, 100):
        log.checkpoint("v5", step=step)
    assert log.fail(plan.claim, "crashed").kept == plan.shards
    assert log.plan("other", {"web": 1, "code": 1}, preview=True).shards == {
        "web": [22],
        "code": [2],
    }
    assert log.rollback("v5@1000", "bad loss").kept == plan.shards
    assert log.rollback("v5@100", "bad data").freed == plan.shards
    assert log.plan("other", {"web": 19, "code": 2}).shards == plan.shards


def test_only_a_release_frees_a_shard_that_weights_hold_in_part(log):
    got = log.claim("r", "code")
    log.checkpoint("r", step=5)
    log.fail(got.claim, "crashed")
    assert log.state().datasets["code"].free == 3
    log.append(ShardsReleased("code", [0], "it had read nothing yet"))
    assert log.claim("other", "code").shard == 0


def test_a_checkpoint_holds_the_claimed_shards_of_a_plan_and_not_the_waiting_ones(log):
    log.plan("r", {"web": 5})
    train(log, "r", 10, "web")
    log.claim("r", "web")
    assert log.checkpoint("r", step=15).partial == {"web": [1]}
    log.plan("streamed", {"web": 5})
    assert log.checkpoint("streamed", step=5, training={"web": "5-6"}).partial == {"web": [5, 6]}


def test_reuse_blocks_no_one_and_moves_no_cursor(log, evlog):
    train(log, "r", 1)
    assert "--reuse" in evlog("plan code:0-1 --run ablation", status=3).err
    plan = evlog("plan code:0-1 --run ablation --reuse 'new seed' --json").json
    evlog("done", plan["claim"])
    assert log.state().datasets["code"].cursor == 1
    assert train(log, "r", 2) == 1


def test_a_plan_like_a_checkpoint_refuses_changed_content(log, evlog, workspace):
    (workspace / "a").write_text("first")
    log.add("files", "a")
    train(log, "r", 1, "files")
    like = "plan --like r@1 --run again --reuse repeat --preview --json"
    assert evlog(like).json["shards"] == {"files": [0]}
    (workspace / "a").write_text("second")
    assert "files/0 has changed" in evlog(like, status=3).err
    log.add("files", "a")
    (workspace / "a").unlink()
    assert "files/0 has changed" in evlog(like, status=3).err


def test_steps_repeat_after_a_rollback_and_abandoned_weights_keep_their_contents(log):
    for step in (10, 20, 30):
        train(log, "r", step)
    abandoned = log.state().runs["r"].checkpoint
    assert log.start("r", resume="r@10").rolled_back.freed == {"code": [1, 2]}
    train(log, "r", 20, "web")
    with pytest.raises(BadInput, match=r"(?s)could mean 2.*abandoned"):
        in_weights(log, "r@20")
    assert in_weights(log, abandoned) == {"code": [0, 1, 2]}
    assert in_weights(log, "r") == {"code": [0], "web": [0]}
    for call in (lambda: log.start("s", resume=abandoned), lambda: log.rollback(abandoned, "undo")):
        with pytest.raises(Refused, match="abandoned"):
            call()


def test_a_resumed_run_holds_its_parents_weights_and_pins_them(log):
    for step in (10, 20, 30):
        train(log, "base", step)
    log.start("tuned", resume="base@20")
    train(log, "tuned", 25, "web")
    assert in_weights(log, "tuned@25") == {"code": [0, 1], "web": [0]}
    size = log.state().size
    log.start("tuned", resume="base@20")
    assert log.state().size == size
    with pytest.raises(Refused, match="trained already"):
        log.start("tuned", resume="base@30")
    with pytest.raises(Refused, match="tuned resumed from"):
        log.rollback("base@10", "diverged")
    assert log.rollback("base@20", "diverged").freed == {"code": [2]}


@pytest.mark.parametrize(("others", "expected"), [(False, (1, 3)), (True, (2, 0))])
def test_a_rollback_restores_the_pass_unless_others_have_used_the_next(log, others, expected):
    for step in range(1, 6):
        train(log, "r", step, passes=2)
    if others:
        train(log, "other", 1)
    log.rollback("r@3", "diverged")
    dataset = log.state().datasets["code"]
    assert (dataset.pass_, dataset.cursor) == expected
    assert dataset.consumed["r"] == [0, 1, 2]


def test_weights_older_than_the_logs_newest_are_refused(log, workspace):
    weights = workspace / "model.pt"
    for step in (1, 2):
        weights.write_text(f"step {step}")
        train(log, "r", step, checkpoint=weights)
    fresh_weights(log, "model.pt", "r")
    weights.write_text("step 1")
    with pytest.raises(Refused, match=r"evlog rollback 'r@#\d+'"):
        fresh_weights(log, "model.pt", "r")
    log.rollback("r@1", "lost the disk")
    fresh_weights(log, "model.pt", "r")
    weights.write_text("step 2")
    with pytest.raises(Refused, match="abandoned"):
        fresh_weights(log, "model.pt", "r")


def test_a_checkpoint_of_many_files_is_found_by_its_digest(log, workspace):
    (workspace / "ckpt").mkdir()
    for number in range(1200):
        (workspace / "ckpt" / f"rank-{number}.pt").write_text(str(number))
    log.start("r")
    saved = log.checkpoint("r", "ckpt/", step=1)
    found = log.read(lambda ledger: find_weights(ledger, saved.digest[:10]).checkpoint)
    assert (found.seq, found.path, len(found.files)) == (saved.seq, "ckpt", 1200)


def test_a_start_records_what_a_reproduction_needs(log, workspace, monkeypatch):
    def git(*words):
        identity = ["-c", "user.name=t", "-c", "user.email=t@example.org"]
        return subprocess.check_output(["git", *identity, *words], text=True).strip()

    (workspace / "train.yaml").write_text("lr: 1")
    log.write_files()
    git("init", "-q"), git("add", "-A"), git("commit", "-qm", "start")
    log.claim("earlier", "web")
    monkeypatch.setenv("WORLD_SIZE", "8")
    facts = log.start("r", config="train.yaml", seed=2**63).provenance
    assert (facts.code_commit, facts.code_dirty) == (git("rev-parse", "HEAD"), False)
    assert (facts.seed, facts.world_size, facts.config_path) == (str(2**63), 8, "train.yaml")
    (workspace / "train.yaml").write_text("lr: 2")
    later = log.start("r").provenance
    assert (later.code_dirty, later.seed) == (True, facts.seed)
    assert later.config_sha256 != facts.config_sha256


def test_a_plan_finished_in_parts_keeps_its_order(log):
    log.append(DatasetDeclared("in-order", 4))
    claim = log.plan("p", {"in-order": 4}).claim
    log.checkpoint("p", step=5)
    log.done(claim, shards={"in-order": [0, 1]}, step=10)
    assert [use.shard for use in log.report("p").document.uses] == [0, 1, 2, 3]


def test_a_finish_that_was_rolled_back_is_not_repeated(log, evlog):
    log.append(DatasetDeclared("once", 4))
    claim = log.claim("p", "once").claim
    log.done(claim)
    log.rollback("p@start", "diverged")
    assert "taken back" in evlog("done", claim, status=3).err
