"""Each rule's refusal names the cause and the way forward."""

import pytest


@pytest.fixture
def append(log, evlog):
    evlog("append dataset.declared dataset=d shards=6")
    return lambda words, status=0: evlog(f"append {words}", status=status)


def dataset(log):
    return log.state().datasets["d"]


@pytest.mark.parametrize(
    ("setup", "words", "expected"),
    [
        ([], "cursor.moved dataset=dd to=1", "Did you mean 'd'"),
        ([], "cursor.moved dataset=d to=7", "has 6 shards"),
        ([], "cursor.moved dataset=d to=1 auto=true", "set by evlog"),
        ([], "cursor.moved dataset=d to=0 wrap=true", "pass is not over"),
        (["cursor.moved dataset=d to=3"], "cursor.moved dataset=d to=1", "evlog reset d --to 1"),
        (["cursor.moved dataset=d to=4"], "cursor.moved dataset=d to=0", "pass is not over"),
        (
            ["cursor.moved dataset=d to=3"],
            "cursor.reset dataset=d to=0 'reason= '",
            "needs a reason",
        ),
        ([], "cursor.reset dataset=d to=2 reason=x", "a reset goes back"),
        (
            ["cursor.moved dataset=d to=3", "shards.consumed dataset=d shards=1 run=r"],
            "cursor.reset dataset=d to=0 reason=x",
            "evlog rollback",
        ),
        (
            ["shards.held_out dataset=d shards=5"],
            "shards.consumed dataset=d shards=4-5 run=r",
            "d/5 is held out",
        ),
        (
            ["shards.held_out dataset=d shards=5"],
            "shards.released dataset=d shards=5 reason=x",
            "holdout=true",
        ),
        (
            ["shards.held_out dataset=d shards=5"],
            "dataset.declared dataset=d shards=5",
            "shard 5 is in use",
        ),
        (
            ["shards.consumed dataset=d shards=0 run=r"],
            "shards.consumed dataset=d shards=0 run=s",
            "reuse=REASON",
        ),
        (
            ["shards.consumed dataset=d shards=0 run=r"],
            "shards.held_out dataset=d shards=0",
            "consumed by r",
        ),
        (["shards.consumed dataset=d shards=0 run=r"], "dataset.declared dataset=r", "is a run"),
        ([], "shards.consumed dataset=d shards=0 run=d", "is a dataset"),
        ([], "shards.consumed dataset=d shards=0 run=holdout", "no run may be called"),
        ([], "shards.consumed dataset=d shards=0 run=r claim=c1", "no open claim"),
        ([], "shards.ready dataset=d shards=5-6", "there is no d/6"),
        ([], "shards.released dataset=d shards=0 reason=x", "nothing to release"),
        ([], "run.started run=r", "`evlog start` writes them"),
    ],
)
def test_refusals(log, append, setup, words, expected):
    for each in setup:
        append(each)
    before = log.state()
    assert expected in append(words, status=3).err
    assert log.state() == before


def test_a_move_to_zero_from_the_last_shard_wraps_and_a_reset_can_undo_it(log, append):
    append("cursor.moved dataset=d to=5")
    assert "new pass" in append("cursor.moved dataset=d to=0").out
    assert (dataset(log).pass_, dataset(log).free) == (2, 6)
    assert log.reset("d", 5, "shard 5 crashed").shards == [5]
    assert (dataset(log).pass_, dataset(log).cursor, dataset(log).passed) == (1, 5, [0, 1, 2, 3, 4])


def test_reuse_lifts_only_the_refusal_of_a_second_use(log, append):
    append("shards.consumed dataset=d shards=0 run=r")
    append("shards.consumed dataset=d shards=0-1 run=s reuse=ablation")
    assert dataset(log).consumed == {"r": [0], "s": [0, 1]}
    assert log.claim("t", "d").shard == 2


def test_a_cursor_in_use_follows_consumption_and_release(log, append):
    append("shards.consumed dataset=d shards=0 run=r")
    assert log.show().type == "shards.consumed"
    append("cursor.moved dataset=d to=2")
    append("shards.consumed dataset=d shards=2 run=r")
    assert (dataset(log).cursor, log.show().data.auto) == (3, True)
    append("shards.released dataset=d shards=0 reason=mistake")
    assert (dataset(log).cursor, dataset(log).passed) == (0, [1])


def test_a_release_undoes_only_the_newest_use(log, append):
    append("shards.consumed dataset=d shards=0-5 run=r")
    log.done(log.claim("r", "d", passes=2).claim)
    append("shards.released dataset=d shards=0 reason=mistake")
    assert (dataset(log).consumed["r"], dataset(log).free) == (range(6), 6)


def test_only_deleting_the_newest_file_takes_a_shard_off_the_ready_list(log, append):
    append("artifact.stored dataset=d shard=0 stage=processed path=raw/0.tar")
    append("artifact.stored dataset=d shard=0 stage=vq path=vq/0.tar")
    append("shards.ready dataset=d shards=0-1")
    append("artifact.deleted path=raw/0.tar reason=space")
    assert dataset(log).ready == [0, 1]
    append("artifact.deleted path=vq/0.tar reason=corrupt")
    assert dataset(log).ready == [1]


def test_shards_are_ready_until_there_is_a_list(log, append):
    append("shards.unready dataset=d shards=2 reason=corrupt")
    assert (dataset(log).ready, dataset(log).free) == (None, 5)
    append("shards.ready dataset=d shards=")
    assert (dataset(log).ready, dataset(log).free) == ([], 0)


def test_a_refusal_late_in_a_commit_leaves_no_trace(log, append):
    from eventlog import Refused
    from eventlog.events import CursorMoved

    before = log.state()
    with pytest.raises(Refused, match="event 2 of 2"):
        log.append(CursorMoved("d", 3), CursorMoved("d", 1))
    assert log.state() == before == log.replay()


def test_a_release_must_say_which_of_two_runs(log, evlog):
    evlog("append dataset.declared dataset=two shards=3")
    evlog("append shards.consumed dataset=two shards=2 run=v1")
    evlog("append shards.consumed dataset=two shards=2 run=v2 reuse=ablation")
    release = "append shards.released dataset=two shards=2 reason=x"
    assert "run=NAME" in evlog(release, status=3).err
    evlog(f"{release} run=v2")
    assert log.state().datasets["two"].consumed == {"v1": [2]}


def test_a_cursor_that_stands_on_a_holdout_is_pointed_out(log, evlog):
    evlog("append dataset.declared dataset=two shards=3")
    assert not evlog("append cursor.moved dataset=two to=1").err
    assert "to=2" in evlog("append shards.held_out dataset=two shards=1").err


def test_a_short_hash_stays_text(log, evlog):
    evlog("append x.run sha=1234e56 lr=1e-4")
    assert log.show().data == {"sha": "1234e56", "lr": 0.0001}
