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
