"""Scripts that use the Python handles under the wrapper. They have no key."""

from pathlib import Path

import pytest

import eventlog
from eventlog.events import DatasetDeclared
from tests.wrapper.scripts import consumed, events, eventually, is_untouched

OPEN = """
import eventlog
os.environ["EVLOG_HOME"] = os.path.abspath("no-keys")
run = eventlog.open().run("r", seed=3)
"""


def test_the_script_gets_the_wrappers_shard_and_reports_its_steps(log, wrap):
    code = """
for shard in run.claims("d"):
    assert str(shard.index) == os.environ["EVLOG_SHARD"]
    save()
    assert run.checkpoint("ckpt", step=shard.index * 10 + 5).partial == {"d": [shard.index]}
    save()
    shard.done("ckpt", step=shard.index * 10 + 10, tokens=99, position=[1])
"""
    wrap(OPEN + code, "d --checkpoint ckpt --all")
    saved = events(log, "checkpoint.saved")
    assert [each["step"] for each in saved] == [5, 10, 15, 20, 25, 30]
    assert (saved[-1]["tokens"], saved[-1]["position"]) == (99, [1])
    assert (consumed(log), len(events(log, "shards.claimed"))) == ([0, 1, 2], 3)
    assert events(log, "run.started")[-1]["provenance"]["seed"] == 3


@pytest.mark.parametrize(
    "code",
    [
        "with run.claim('d') as shard: shard.done()",
        "with run.claim('d') as shard: save(); shard.done('ckpt')\nsys.exit(1)",
        "with run.claim('d') as shard: save()",
        "try:\n with run.claim('d'): save(); 1 / 0\nexcept ZeroDivisionError: pass",
        "run.claim('other')",
        "run.plan({'d': 1})",
        "eventlog.open().run('other')",
    ],
)
def test_script_and_wrapper_must_both_see_success(log, wrap, code):
    wrap(OPEN + code, status=1)
    assert consumed(log) == []


def test_a_script_may_try_again_after_its_own_failure(log, wrap):
    code = (
        "run.claim('d').fail('batch too large')\nwith run.claim('d') as s: save(); s.done('ckpt')"
    )
    wrap(OPEN + code)
    assert consumed(log) == [0]


@pytest.mark.parametrize(("then", "step"), [("", 4), ("save('ckpt/final.pt')", 5)])
def test_the_step_is_that_of_the_newest_weights(log, wrap, then, step):
    code = f"save('ckpt/4.pt'); run.checkpoint('ckpt/4.pt', step=4); {then}"
    code += "\nprint('step 5/5 loss 1.0')"
    assert wrap(OPEN + code).json["attempts"][0]["step"] == step


def test_a_refused_report_is_the_scripts_error(log, wrap):
    wrap(OPEN + "run.start(resume='nobody'); save()", status=1)
    assert "nobody" in "".join(events(log, "claim.failed")[0]["evidence"]["lines"])
    assert is_untouched(log)


def test_part_of_a_plan_is_finished_before_a_crash(log, wrap):
    log.plan("r", {"d": 3})
    code = "plan = run.plan(); save(); plan.done('ckpt', shards={'d': [0]}); sys.exit(1)"
    wrap(OPEN + code, "--plan --checkpoint ckpt", status=1)
    assert (consumed(log), log.state().datasets["d"].claimed) == ([0], {"r": [1, 2]})


def test_only_the_parts_that_the_script_finished_are_consumed(log, wrap):
    log.plan("r", {"d": 3})
    code = "plan = run.plan(); save(); plan.done(shards={'d': [1]})"
    [attempt] = wrap(OPEN + code, "--plan --checkpoint ckpt").json["attempts"]
    assert (attempt["shards"], attempt["kept"]) == ({"d": [1]}, {"d": [0, 2]})
    assert (consumed(log), log.state().datasets["d"].claimed) == ([1], {"r": [0, 2]})


def test_a_part_waits_for_the_upload(log, wrap):
    log.plan("r", {"d": 3})
    code = "plan = run.plan(); save(); plan.done('ckpt', shards={'d': [0]})"
    wrap(OPEN + code, "--plan --checkpoint ckpt --upload false", status=1)
    assert consumed(log) == []


def test_training_goes_on_while_the_store_is_away(spawn, tmp_path, monkeypatch):
    monkeypatch.setenv("EVLOG_RETRY_SECONDS", "0.1")
    store, away, shared = tmp_path / "store", tmp_path / "away", tmp_path / "shared"
    with eventlog.init(shared, store.as_uri()) as log:
        log.append(DatasetDeclared(dataset="d", shards=1))
        code = """
print("up"); wait_for("gone")
save(); run.checkpoint("ckpt", step=1)
print("went on"); wait_for("back")
save()
"""
        process = spawn(OPEN + code, f"d --checkpoint ckpt --lease 2s --log {shared}")
        assert process.stdout.readline() == b"up\n"
        store.rename(away)
        Path("gone").touch()
        assert process.stdout.readline() == b"went on\n"
        away.rename(store)
        eventually(lambda: events(log, "checkpoint.saved"))
        Path("back").touch()
        assert (process.wait(), consumed(log)) == (0, [0])
