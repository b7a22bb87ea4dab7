"""What a report says."""

import hashlib
import subprocess
import sys
from pathlib import Path

import pytest

from eventlog.events import ArtifactDeleted, DatasetDeclared, ShardsConsumed, ShardsHeldOut
from eventlog.training import finishing
from tests.audit.helpers import adopt
from tests.reports.example import add_shards, tell_story, train


def test_after_a_rollback_each_checkpoint_lists_its_own_shards(log, evlog):
    abandoned, newest = tell_story(log)
    old, new = (evlog("report --format json", name).json for name in (abandoned, "tuned"))
    assert (old["shards"], old["partial"]) == ({"speech": list(range(29))}, {})
    assert new["shards"] == {"speech": [*range(24), *range(25, 33)]}
    assert new["partial"] == {"speech": [32]}
    assert (old["checkpoint"]["abandoned"], new["checkpoint"]["abandoned"]) == (True, False)
    assert (new["of"], new["step"], new["tokens"]) == (newest, 31500, 31500 * 4096)
    assert [(r["name"], r["launches"][0]["provenance"]["seed"]) for r in new["runs"]] == [
        ("base", 7),
        ("tuned", 11),
    ]
    assert [len(new[key]) for key in ("failures", "resets", "rollbacks")] == [1, 2, 1]
    assert new["uses"][0]["sha256"] == hashlib.sha256(b"speech 0").hexdigest()
    assert new["holdout"]["statement"] == "No held-out shard is in these weights."
    assert new["log"]["seal"] == log.head()
    assert "A rollback abandoned" in evlog("report", abandoned).out
    assert evlog("report tuned@start --json").json["shards"] == {"speech": list(range(16))}


def test_claim_order_times_seen_and_what_is_not_known(log):
    log.append(DatasetDeclared("d", 3))
    first, second = (log.claim("a", "d").claim for _ in range(2))
    log.done(second)
    finishing.done(log, first, exit_status_only=True)
    log.append(ShardsConsumed("d", [0], "a", reuse="again"))
    log.start("b", resume="a")
    document = log.report("b").document
    assert [(use.shard, use.times_seen, use.basis) for use in document.uses] == [
        (0, 2, "exit-status"),
        (1, 1, "claim"),
        (0, 2, "asserted"),
    ]
    assert {each.code for each in document.unknown} >= {
        *("no-checkpoint", "no-digest", "asserted", "exit-status"),
        *("unknown-parent", "asserted-parent", "self-reported"),
    }


@pytest.mark.parametrize("form", ["md", "html", "json"])
def test_a_trained_holdout_is_said_plainly(log, form):
    adopt(log, ShardsConsumed("d", [0, 1], "a"), ShardsHeldOut("d", [1]))
    text = log.report("a").render(form)
    assert "Held-out shards are in these weights" in text
    assert "No held-out" not in text
    assert "contamina" not in text


def test_against(log, evlog):
    add_shards(log, "d", 4)
    log.start("a", seed=1)
    train(log, "a", "d", 3, 30)
    Path("d/001.tar").write_text("changed")
    log.add("d", "d/001.tar")
    log.start("b", seed=2)
    log.append(*(ShardsConsumed("d", [n], "b", reuse="ablation") for n in (2, 1, 2, 3)))
    other = evlog("report b --against a --json").json["against"]
    lists = ("common", "only_here", "only_there", "other_content", "other_times")
    assert [other[key]["d"] for key in lists] == [[1, 2], [3], [0], [1], [2]]
    assert not other["same_order"]
    assert {"what": "seed", "here": "2", "there": "1"} in other["settings"]
    assert "Only in b: d/3" in evlog("report b --against a").out
    evlog("report --against a", status=2)


def test_the_same_log_gives_the_same_bytes_anywhere(log, evlog, tmp_path):
    tell_story(log)
    evlog("report tuned -o here.html")
    with open(tmp_path / "export.jsonl", "wb") as export:
        log.export(export)
    elsewhere = {"EVLOG_HOME": str(tmp_path / "stranger"), "LC_ALL": "C", "TZ": "Asia/Phnom_Penh"}
    for words in ("tuned --format md", "--format json", "tuned -o there.html"):
        there = evlog.process(f"--log export.jsonl report {words}", env=elsewhere, cwd=tmp_path)
        assert there.out == evlog(f"report {words}").out
    assert "not signed" in there.err
    assert (tmp_path / "there.html").read_bytes() == Path("here.html").read_bytes()
    assert Path("here.html.intoto.json").exists()
    assert not (tmp_path / "there.html.intoto.json").exists()


def test_shards_lists_the_files_as_trained(log, evlog, workspace):
    add_shards(log, "d", 4)
    train(log, "a", "d", 2, 1)
    log.start("b", resume="a")
    train(log, "b", "d", 2, 2)
    Path("d/000.tar").rename("d/moved.tar")
    Path("d/001.tar").write_text("changed")
    log.add("d", "d/moved.tar", "d/001.tar")
    log.append(ArtifactDeleted("tidy", "d/003.tar"))
    result = evlog("shards b")
    paths = [str(workspace / f"d/{name}.tar") for name in ("moved", "001", "002", "003")]
    assert result.out.splitlines() == paths
    assert "2 shards changed or deleted" in result.err
    assert evlog("shards b --own").out.splitlines() == paths[2:]
    changed = evlog("shards b --json").json["files"][1]
    assert (changed["sha256"], changed["changed"]) == (hashlib.sha256(b"d 1").hexdigest(), True)
    assert len(evlog("shards b --csv").out.splitlines()) == 5


def test_shards_with_a_template_or_no_location(log, evlog):
    log.append(DatasetDeclared("d", 2, "hf://x/{shard:03}.tar"), DatasetDeclared("e"))
    log.append(ShardsConsumed("d", [1], "a"), ShardsConsumed("e", [7], "a"))
    result = evlog("shards a")
    assert result.out == "hf://x/001.tar\ne/7\n"
    assert "No location" in result.err


def test_only_sql_loads_sqlite_utils(log):
    script = (
        "import sys, eventlog; log = eventlog.open(); log.audit(); log.report().render('html');"
        "log.prove(0); assert 'sqlite_utils' not in sys.modules"
    )
    subprocess.run([sys.executable, "-c", script], check=True)


def test_a_report_never_replaces_a_file_of_its_checkpoint(log, evlog, workspace):
    (workspace / "card").mkdir()
    (workspace / "card/README.md").write_text("ours")
    log.start("carded"), log.checkpoint("carded", "card", step=1)
    assert "on record" in evlog("report carded -o card/README.md", status=2).err
    evlog("report carded -o card/DATA.md")
