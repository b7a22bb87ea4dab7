"""Copies between stores, and stores that were cut, forked or edited."""

import pytest

import eventlog
from eventlog.chain.keys import SecretKey
from eventlog.chain.seal import Seal
from eventlog.errors import DamagedLog, WrongHistory
from tests.servers import STORES
from tests.stores.commits import History, exported, note

SHARED = [kind for kind in STORES if kind not in ("sqlite", "git-http")]


@pytest.fixture
def replace(store_url, empty_store):
    """`replace(history)` swaps what the store holds, as its administrator could."""

    def replace(history):
        empty_store()
        history.put(store_url, singly=True)

    return replace


@pytest.mark.parametrize("store_kind", SHARED)
@pytest.mark.parametrize(
    ("added", "what"), [(0, "rolled back"), (2, "forked"), (4, "forked")], ids=str
)
def test_another_history_is_reported_with_both_seals(store_url, replace, added, what):
    seen = History().add(3)
    other = seen.branch(2).add(added, text="other")
    with eventlog.open(seen.put(store_url, singly=True)) as warm:
        warm.state()
        replace(other)
        with eventlog.open(store_url) as fresh:
            for attempt in (warm.state, fresh.verify, lambda: fresh.append(note("no"))):
                with pytest.raises(WrongHistory, match=what) as raised:
                    attempt()
                for history in (seen, other):
                    assert str(Seal.parse(history.heads[-1].note)) in raised.value.hint


@pytest.mark.parametrize("store_kind", SHARED)
def test_an_edited_event_is_named(store_url):
    history = History().add(2).add(text="true").add(2)
    commit = history.commits[3]
    edited = commit.events.replace(b'"true"', b'"lies"')
    history.commits[3] = type(commit)(commit.start, commit.size, edited, commit.seal)
    with eventlog.open(history.put(store_url)) as log:
        for attempt in (log.verify, log.state):
            with pytest.raises(DamagedLog) as raised:
                attempt()
            assert raised.value.seq == 3


def test_a_log_passes_through_every_store_unchanged(new_store, tmp_path):
    history = History().add(230).add(1, events=150).add(3)
    source = history.put(new_store("sqlite"))
    for kind in (*STORES[1:], "sqlite"):
        target = new_store(kind)
        with eventlog.clone(source, tmp_path / kind, url=target) as copy:
            assert exported(copy) == history.export()
            assert copy.workspace.settings.store == target
        source = target


def test_push_sends_only_what_is_new_and_can_switch(log, store_url):
    log.append(note("a"), note("b"))
    assert log.push(store_url).added == 3
    log.append(note("c"))
    assert log.push(store_url, switch=True).added == 3  # with the leaving and the arrival
    log.append(note("d"))
    with eventlog.open(store_url) as shared, eventlog.open() as workspace:
        assert shared.head() == workspace.head() == log.head()
        assert shared.state().size == 7


def test_a_store_that_was_left_takes_no_more_writes(store_url, new_store, workspace):
    key = SecretKey.generate("mover")
    with eventlog.init(workspace, url=store_url, key=key) as log:
        log.push(new_store("directory"), switch=True)
        log.push(store_url)
    with (
        eventlog.open(store_url, key=key) as old,
        pytest.raises(eventlog.StoreError, match="moved"),
    ):
        old.append(note("fork"))


def test_push_never_rewrites_another_log(log, store_url):
    history = History().add(1)
    history.put(store_url)
    with pytest.raises(WrongHistory, match="another log"):
        log.push(store_url)
    with eventlog.open(store_url) as other:
        assert exported(other) == history.export()
