"""Each code: what raises it, and what puts it right."""

import os
import time
from datetime import UTC, datetime, timedelta
from pathlib import Path

import pytest

from eventlog.audit.auditing import findings_in
from eventlog.audit.checks import files
from eventlog.audit.findings import LOCAL_CHECKS, LOG_CHECKS, Here
from eventlog.audit.history import History
from eventlog.events import (
    ArtifactDeleted,
    ArtifactStored,
    CursorMoved,
    DatasetDeclared,
    ShardsConsumed,
    ShardsHeldOut,
    ShardsReleased,
)
from eventlog.training import failing, finishing
from tests.audit.helpers import adopt, found, import_registry, only
from tests.reports.example import add_shards, save_weights, tell_story, train
from tests.support import ROOT


@pytest.fixture
def d(log):
    add_shards(log, "d", 4)


def troubles(log):
    return [(f.code, f.message) for f in log.audit().findings if f.severity != "info"]


def test_a_busy_healthy_log_has_no_error_or_warning(log, evlog, d):
    log.append(ShardsHeldOut("d", [3]))
    log.fail(log.claim("a", "d").claim, "out of memory")
    claim = log.claim("a", "d").claim
    log.checkpoint("a", save_weights("w", "1"), step=10)
    log.done(claim, "w", step=10)
    first = train(log, "a", "d", 1, 20).checkpoint
    train(log, "a", "d", 1, 30)
    log.rollback(first, "diverged")
    train(log, "a", "d", 1, 30)
    log.fail(log.claim("a", "d", passes=2).claim, "again, but in another pass")
    train(log, "a", "d", 1, 40)
    log.start("b", resume="a")
    log.checkpoint("b", "ckpt", step=0)
    log.done(log.plan("b", {"d": [0, 1]}, reuse="ablation").claim, save_weights("b", "b"))
    log.done(log.plan("twin", like="b", reuse="deterministic re-run").claim, "b")
    log.append(ShardsConsumed("d", [0], "c", reuse="on purpose"))
    log.plan("open", {"d": [2]}, reuse="later")
    log.claim("a", "d", lease="1h")
    Path("d/001.tar").rename("d/moved.tar")
    log.add("d", "d/moved.tar")
    assert troubles(log) == []
    assert evlog("audit --json").json["ok"]


def test_the_example_is_healthy(log):
    tell_story(log)
    assert troubles(log) == []


def test_repeated_failure_lasts_until_the_shard_trains(log, d):
    log.append(CursorMoved("d", 1))
    log.reset("d", 0, "hung")
    assert not found(log, "repeated-failure")
    log.fail(log.claim("a", "d").claim, "{oom}")
    before = only(log, "repeated-failure")
    assert (before.severity, before.shards, len(before.events)) == ("warning", [0], 2)
    assert "2 times" in before.message
    assert "{oom}" in before.message
    train(log, "a", "d", 1, 1)
    after = only(log, "repeated-failure")
    assert (after.id, after.severity) == (before.id, "info")


def test_a_rewind_is_found_and_a_wrap_is_not(log, d):
    adopt(log, CursorMoved("d", 3), CursorMoved("d", 0))
    assert not found(log, "unexplained-rewind")
    adopt(log, CursorMoved("d", 2), CursorMoved("d", 1))
    assert only(log, "unexplained-rewind").shards == [1]


def test_unconfirmed_training_shrinks_as_shards_are_accounted_for(log, d):
    log.append(CursorMoved("d", 3))
    log.reset("d", 2, "never trained")
    assert only(log, "unconfirmed-training").shards == [0, 1]
    log.append(ShardsConsumed("d", [0], "a"))
    assert only(log, "unconfirmed-training").shards == [1]
    log.append(ShardsConsumed("d", [1], "a"))
    assert not found(log, "unconfirmed-training")
    finishing.done(log, log.claim("a", "d").claim, exit_status_only=True)
    assert only(log, "unconfirmed-training").severity == "info"


def test_deleted_while_ready(log, d):
    log.append(ArtifactStored("d/001.vq", "d", 1, stage="vq"), ArtifactDeleted("tidy", "d/001.tar"))
    assert not found(log, "deleted-while-ready")
    log.append(ArtifactDeleted("corrupt", "d/002.tar"))
    assert (only(log, "deleted-while-ready").shards, troubles(log)[0][0]) == (
        [2],
        "deleted-while-ready",
    )
    Path("d/002.tar").write_text("rebuilt")
    log.add("d", "d/002.tar")
    assert only(log, "deleted-while-ready").severity == "info"


def test_changed_after_use(log, d):
    def rewrite(name, text):
        Path(name).write_text(text)
        log.add("d", name)

    train(log, "a", "d", 1, 1)
    rewrite("d/001.tar", "not used yet")
    assert not found(log, "changed-after-use")
    rewrite("d/000.tar", "other")
    assert only(log, "changed-after-use").shards == [0]
    rewrite("d/000.tar", "d 0")
    assert not found(log, "changed-after-use")


def test_consumed_twice_and_holdout_consumed(log, d):
    adopt(log, ShardsConsumed("d", [0, 1], "a"), ShardsConsumed("d", [1, 2], "b"))
    adopt(log, ShardsHeldOut("d", [2]))
    assert [(f.code, f.severity, f.shards) for f in log.audit().findings] == [
        ("consumed-twice", "error", [1]),
        ("holdout-consumed", "error", [2]),
    ]
    log.append(ShardsReleased("d", [1, 2], "a copy-and-paste slip", run="b"))
    assert troubles(log) == []


def test_the_registrys_findings_go_when_put_right(log, evlog):
    usage = {"web": {"base": [0, 1]}, "x-ft2": {"web": [2]}}
    import_registry(evlog, usage, "base: 2 shards. ft-2 used 3 shards. holdout: web/9")
    assert sorted(code for code, _ in troubles(log)) == [
        "holdout-only-in-notes",
        "mixed-layout",
        "notes-disagree",
    ]
    evlog(only(log, "holdout-only-in-notes").advice.removeprefix("evlog "))
    log.append(ShardsConsumed("web", [3, 4], "x-ft2"), ShardsConsumed("web", [5], "base"))
    assert [f.code for f in log.audit().findings] == ["mixed-layout"]


def test_gap(log, d):
    log.append(ShardsConsumed("d", [0, 3], "a"))
    assert only(log, "gap").shards == [1, 2]
    log.plan("b", {"d": 2})
    assert not found(log, "gap")


def test_stale_claim_and_late_finish(log, evlog, d):
    claim = log.claim("a", "d", lease=timedelta(milliseconds=1)).claim
    time.sleep(0.01)
    assert claim in only(log, "stale-claim").message
    assert not log.report().document.findings
    log.done(log.claim("b", "d").claim)
    assert troubles(log) == []
    evlog("done", claim, status=3)
    assert only(log, "late-finish").shards == [0]


def test_a_claim_with_no_lease_is_stale_after_days(log, d):
    log.claim("a", "d")

    def codes(days):
        here = Here(log, datetime.now(UTC) + timedelta(days), False)
        return [f.code for f in log.query(lambda index: findings_in(History(index), here))]

    assert (codes(1), codes(4)) == ([], ["stale-claim"])


def test_an_unknown_outcome_is_stale_until_finished(log, d):
    claim = log.claim("a", "d").claim
    failing.record_failure(log, "a", failing.Failure("died while saving"), claim)
    assert [f.code for f in log.report().document.findings] == ["stale-claim"]
    log.done(claim)
    assert troubles(log) == []


def test_weights_that_did_not_change(log, d):
    first = train(log, "a", "d", 1, 1).checkpoint
    log.done(log.claim("a", "d").claim, "ckpt")
    assert only(log, "checkpoint-digest-reused").shards == [1]
    log.rollback(first, "nothing trained")
    assert troubles(log) == []
    log.start("b", resume=first)
    log.done(log.claim("b", "d").claim, save_weights("other", "new"))
    log.start("c", resume="b")
    log.done(log.claim("c", "d").claim, "other")
    assert [code for code, _ in troubles(log)] == ["checkpoint-digest-reused"]


def test_a_hand_edit_is_a_new_finding_each_time(log, d):
    log.write_files()
    Path("d__ready.json").write_text('{"done": [0]}')
    log.acknowledge(only(log, "file-drift").id, "testing")
    assert log.audit().ok
    Path("d__ready.json").write_text('{"done": [1]}')
    assert not log.audit().ok
    log.write_files(force=True)
    assert not found(log, "file-drift")


def test_shard_files_are_compared_by_size_and_hashed_within_a_budget(log, d, monkeypatch):
    os.unlink("d/000.tar")
    Path("d/001.tar").write_text("longer")
    Path("d/002.tar").write_text("d X")
    assert sorted(f.shards for f in found(log, "file-drift")) == [[0], [1, 2]]
    monkeypatch.setattr(files, "_HASHED_UNASKED", 0)
    assert sorted(f.shards for f in found(log, "file-drift")) == [[0], [1]]
    assert sorted(f.shards for f in log.audit(data=True).findings) == [[0], [1, 2]]


def test_a_machine_without_the_data_is_not_warned(log, d):
    Path("d").rename("gone")
    log.append(DatasetDeclared("far", 1), ArtifactStored("far.tar", "far", 0, uri="s3://b/0"))
    assert [(f.severity, f.dataset) for f in log.audit().findings] == [("info", "d")]


def test_the_manual_lists_every_code():
    manual = (ROOT / "docs/audit.md").read_text()
    assert [code for code, _ in LOG_CHECKS + LOCAL_CHECKS if f"| `{code}` |" not in manual] == []
