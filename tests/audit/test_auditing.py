"""Ids, grouping and acknowledgements."""

import pytest

from eventlog.audit import auditing
from eventlog.events import CursorMoved, CursorReset, DatasetDeclared, Note, ShardsConsumed
from tests.audit.helpers import adopt, found, only

CODE = "unconfirmed-training"


@pytest.fixture(autouse=True)
def passed(log):
    log.append(DatasetDeclared("d", 5000), CursorMoved("d", 2))


def test_an_id_lasts_while_the_log_grows_and_shrinks_the_finding(log):
    first = only(log, CODE).id
    log.append(Note("later"), CursorMoved("d", 4), ShardsConsumed("d", [0, 1], "a"))
    assert (only(log, CODE).id, only(log, CODE).shards) == (first, [2, 3])


def test_acknowledging_is_a_signed_event_that_ends_the_failure(log, evlog):
    [finding] = evlog("audit --json", status=1).json["findings"]
    assert finding.keys() >= {"id", "code", "severity", "dataset", "shards", "events", "message"}
    for _ in range(2):
        evlog("audit --reason checked --ack", finding["id"])
    assert [e.data.finding for e in log.events(type="finding.acknowledged")] == [finding["id"]]
    assert f"Accepted by {log.public_key().signer}" in evlog("audit").out
    assert "checked" in evlog("report").out


def test_a_new_occurrence_after_an_acknowledgement_is_a_new_finding(log):
    old = log.acknowledge(only(log, CODE).id, "they trained")
    log.append(CursorMoved("d", 3))
    assert [(f.id == old.id, f.shards, f.is_open) for f in found(log, CODE)] == [
        (True, [0, 1], False),
        (False, [2], True),
    ]
    new = found(log, CODE)[1].id
    log.append(ShardsConsumed("d", [0, 1], "a"))
    assert only(log, CODE).id == new


def test_what_happens_during_an_acknowledgement_is_not_covered(log, monkeypatch):
    seen = log.audit()
    log.append(CursorMoved("d", 3))
    with monkeypatch.context() as patch:
        patch.setattr(auditing, "audit", lambda *_: seen)
        log.acknowledge(seen.findings[0].id, "looked at 0 and 1")
    assert [f.shards for f in found(log, CODE) if f.is_open] == [[2]]


@pytest.mark.parametrize(
    "words", ["--ack 0123456789 --reason x", "--ack '' --reason x", "--ack abcd", "--reason x"]
)
def test_a_bad_acknowledgement_writes_nothing(log, evlog, words):
    evlog(f"audit {words}", status=2)
    assert log.state().size == 3


def test_an_acknowledgement_needs_a_reason(log, evlog):
    evlog("audit --reason ' ' --ack", only(log, CODE).id, status=3)


def test_a_big_log_gives_few_findings(log):
    for shard in range(2, 300):
        adopt(log, CursorMoved("d", shard + 1), CursorReset("d", shard, "oom"))
        adopt(log, *(ShardsConsumed("d", [shard], run) for run in "ab"))
    assert len(log.audit().findings) < 30
    assert len(only(log, "consumed-twice").shards) == 298
    assert {s for f in found(log, "reset") for s in f.shards} == set(range(2, 300))


def test_several_findings_are_acknowledged_at_once(log, evlog):
    for name in ("one", "two"):
        evlog(f"append dataset.declared dataset={name} shards=4")
        evlog(f"append cursor.moved dataset={name} to=2")
    ids = [each.id for each in log.audit().findings if each.is_open]
    assert len(ids) > 1
    evlog("audit --reason known", *(word for each in ids for word in ("--ack", each)))
    assert log.audit().ok
