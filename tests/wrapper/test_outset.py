"""What a command starts from: the right weights, and the recorded files."""

import shutil
from pathlib import Path

import pytest

from eventlog.events import ShardsUnready
from tests.wrapper.scripts import consumed


def doubts(log, run="r"):
    return [each.message for each in log.report(run).document.unknown if "start" in each.code]


def test_a_run_that_goes_on_from_its_own_weights_raises_no_doubt(log, wrap):
    assert "left off" not in wrap("save(); save('ckpt/train.log')", "d --checkpoint ckpt --all").err
    assert doubts(log) == []


@pytest.mark.parametrize("found", ["no weights", "weights that no checkpoint records", "other@#"])
def test_other_weights_are_pointed_out_and_reported(log, wrap, found):
    wrap("save()")
    if found == "no weights":
        shutil.rmtree("ckpt")
    elif found == "other@#":
        Path("ckpt/model.pt").write_text("theirs")
        log.done(log.claim("other", "d").claim, "ckpt")
    else:
        log.fail(wrap("save(); sys.exit(7)", status=7).json["attempts"][0]["claim"], "crashed")
    assert f"ckpt holds {found}" in wrap("save()").err
    [doubt] = doubts(log)
    assert f"began with {found}" in doubt


def test_resuming_never_abandons_the_weights_on_disk(log, wrap):
    first = wrap("save()").json["attempts"][0]["checkpoint"]
    wrap("save()")
    Path("ckpt/train.log").write_text("a line that came after the checkpoint was hashed")
    size = log.state().size
    refusal = wrap("save()", f"d --checkpoint ckpt --resume {first}", status=3)
    assert "nothing was rolled back" in refusal.err
    assert log.state().size == size
    wrap("save()", "d --checkpoint ckpt --resume r")
    assert consumed(log) == [0, 1, 2]


def test_a_changed_shard_is_not_trained_on(log, wrap, evlog):
    Path("a.tar").write_text("one")
    log.add("d", "a.tar")
    Path("a.tar").write_text("two")
    advice = wrap("save()", status=3).err.rpartition(": evlog ")[2]
    assert (consumed(log), log.state().claims) == ([], {})
    evlog(advice)
    wrap("save()")
    assert consumed(log) == [0]


def test_a_planned_shard_that_was_not_handed_out_is_not_in_the_weights(log, wrap):
    log.plan("r", {"d": 3})
    log.append(ShardsUnready("d", [1], "corrupt"))
    wrap("save()", "--plan --checkpoint ckpt")
    assert log.report("r").shards == {"d": [0, 2]}


def test_a_folder_that_lost_its_newest_save_is_older(log, wrap):
    keep_two = "n = int(sys.argv[1]); save(f'ckpt/{n}/w.pt'); n < 2 or os.remove('ckpt/0/w.pt')"
    attempts = wrap(keep_two, "d --checkpoint ckpt --all", "{shard}").json["attempts"]
    Path("ckpt/1/w.pt").rename("one")  # pruning an older save is fine
    wrap("save()", status=5)
    Path("one").rename("ckpt/1/w.pt")
    shutil.rmtree("ckpt/2")
    assert f"evlog rollback '{attempts[1]['checkpoint']}'" in wrap("save()", status=3).err


def test_two_runs_can_take_turns_in_one_folder(log, wrap):
    Path("ckpt").write_text("base")
    log.done(log.claim("base", "d").claim, "ckpt")
    log.start("other", resume="base")
    Path("ckpt").write_text("other")
    log.done(log.claim("other", "d").claim, "ckpt")
    Path("ckpt").write_text("base")
    assert "left off" not in wrap("save('ckpt')", "d --checkpoint ckpt --resume base").err


def test_a_trainer_that_exits_0_on_its_own_sigterm_has_not_finished(log, wrap):
    code = "print('step 5/8 loss 1.25'); save(); print('[rank: 0] Received SIGTERM: 15')"
    assert wrap(code, status=1).json["attempts"][0]["outcome"] == "unknown"


def test_a_folder_cut_back_to_a_save_in_mid_shard(log, wrap):
    claim = log.claim("r", "d").claim
    for step in (1, 2, 3):
        Path(f"ckpt/{step}").mkdir(parents=True)
        Path(f"ckpt/{step}/w.pt").write_text(f"step {step}")
        log.checkpoint("r", f"ckpt/{step}", step=step)
    log.done(claim, "ckpt", step=3)
    shutil.rmtree("ckpt/3")
    assert "(step 2), but the newest" in wrap("save()", status=3).err
    assert "left off" not in wrap("save()", "d --checkpoint ckpt --resume r@2").err


def test_a_frozen_base_alone_is_no_checkpoint(log, wrap):
    Path("ckpt").mkdir()
    Path("ckpt/base.pt").write_text("base")
    wrap("save('ckpt/adapter.pt')")
    Path("ckpt/adapter.pt").unlink()
    assert "only some files of" in wrap("save('ckpt/adapter.pt')").err
    log.rollback("r@start", "starting over")
    Path("ckpt/adapter.pt").unlink()
    assert "left off" not in wrap("save('ckpt/adapter.pt')").err
