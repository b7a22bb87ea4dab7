"""What every store promises, as `eventlog.stores.base` words it."""

import os
from concurrent.futures import ThreadPoolExecutor

import pytest

import eventlog
from eventlog.stores import Conflict, Unavailable
from tests.stores.commits import History, append, note, notes, read


def test_a_new_store_is_empty(store):
    assert read(store) == b""


def test_creating_again_changes_nothing(store, connect):
    history = History().add(2)
    append(store, *history.commits)
    again = connect(store.url)
    again.create()
    assert read(again) == history.export()
    assert (again.url, again.location) == (store.url, store.location)


def test_two_stores_of_a_kind_are_apart(store, store_kind, new_store, connect):
    other = connect(History().add(3).put(new_store(store_kind)))
    assert read(store) == b""
    assert other.location != store.location


@pytest.mark.parametrize("singly", [True, False], ids=["singly", "at once"])
def test_reading_starts_at_the_seal_of_any_head(store_url, connect, singly):
    history = History().add(2).add(1, events=3).add(1, events=250, text="ខ្មែរ\\\r").add(2)
    store = connect(history.put(store_url, singly=singly))
    for count, head in enumerate(history.heads):
        assert read(store, head) == history.after(count)


def test_a_long_log_is_read_from_anywhere(store_url, connect):
    history = History().add(2_100)
    store = connect(history.put(store_url))
    for count in (0, 1, 99, 100, 101, 1_234, 2_100, 2_101):
        assert read(store, history.heads[count]) == history.after(count)


def test_commits_of_many_megabytes(store_url, connect):
    history = History().add(1, events=90, text="b" * 60_000).add(1).add(1, 40, "c" * 60_000)
    store = connect(history.put(store_url, singly=True))
    for count, head in enumerate(history.heads):
        assert read(store, head) == history.after(count)


def test_a_head_past_the_end_gives_nothing(store):
    history = History().add(3)
    append(store, *history.commits[:2])
    assert read(store, history.heads[4]) == b""


def test_a_head_of_another_history_is_not_confirmed(store):
    history = History().add(3)
    append(store, *history.commits)
    fork = history.branch(2).add(text="other")
    assert fork.commits[-1].seal not in read(store, fork.heads[-1])


@pytest.mark.parametrize("shared", [1, 2, 3])
def test_a_taken_position_is_a_conflict(store, connect, shared):
    history = History().add(3)
    append(store, *history.commits)
    with pytest.raises(Conflict):
        append(connect(store.url), history.branch(shared).add(text="late").commits[-1])
    assert read(store) == history.export()


def test_a_writer_that_has_fallen_behind_conflicts_and_can_go_on(store, connect):
    history = History().add(2)
    append(store, history.commits[0])
    slow = connect(store.url)
    assert read(slow) == history.branch(1).export()
    append(store, *history.commits[1:])
    with pytest.raises(Conflict):
        append(slow, history.branch(1).add(events=5, text="late").commits[-1])
    append(slow, history.add().commits[-1])
    assert read(store) == history.export()


def test_no_gap_can_be_left(store):
    history = History().add(2)
    append(store, history.commits[0])
    with pytest.raises(Conflict):
        append(store, history.commits[2])
    assert read(store) == history.branch(1).export()


def test_one_of_many_racers_wins(store, connect):
    history = History()
    append(store, *history.commits)
    rivals = [history.branch(1).add(events=n + 1, text=f"racer {n}") for n in range(8)]
    stores = [connect(store.url) for _ in rivals]
    for each in stores:
        read(each)

    def race(each, rival):
        try:
            append(each, rival.commits[-1])
        except (Conflict, Unavailable):
            return []
        return [rival.export()]

    with ThreadPoolExecutor(8) as pool:
        winners = [export for won in pool.map(race, stores, rivals) for export in won]
    assert winners == [read(store)]


def test_it_works_after_close_and_after_an_abandoned_read(store):
    history = History().add(300)
    append(store, *history.commits[:-1])
    next(store.read(history.heads[0]))
    store.close()
    store.close()
    append(store, history.commits[-1])
    assert read(store) == history.export()


@pytest.mark.filterwarnings("ignore:.*fork.*:DeprecationWarning")
def test_parent_and_child_both_write_after_a_fork(store_url):
    with eventlog.init(store_url) as log:
        log.append(note("before"))
        if not (child := os.fork()):
            try:
                log.append(note("child"))
            finally:
                os._exit(0)
        log.append(note("parent"))
        os.waitpid(child, 0)
        log.append(note("after"))
    assert sorted(notes(store_url)) == ["after", "before", "child", "parent"]
