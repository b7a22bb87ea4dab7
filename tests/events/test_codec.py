import json
import unicodedata

import pytest

from eventlog import BadInput, events
from eventlog.events import CursorMoved, Custom, DatasetDeclared, Note, ShardsReady
from eventlog.events.fields import parse_fields
from tests.forge import ADMIN
from tests.support import shared

TOKEN = "hf_" + "a1B2" * 9


def test_each_class_is_named_after_its_type():
    for type_name, kind in events.TYPES.items():
        assert getattr(events, type_name.title().replace(".", "").replace("_", "")) is kind


@pytest.mark.parametrize(
    ("event", "named"),
    [
        (CursorMoved("d", "3"), "`to`"),
        (CursorMoved("d", True), "`to`"),
        (CursorMoved("d", -1), "`to`"),
        (DatasetDeclared("d", float("nan")), "shards"),
        (DatasetDeclared("d", 10_000_001), "10,000,000"),
        (ShardsReady("d", range(10**11)), "10,000,000"),
        (Note("\ud800"), "text"),
        (Note("x" * 65_535), "65,535"),
        (Note("", meta={"loss": [float("inf")]}), r"meta.loss\[0\]"),
        (Custom("x.eval", {"tokens": 2**53}), "data.tokens"),
        (Custom("x.eval", {"raw": b"bytes"}), "data.raw"),
        (Custom("x.eval", {1: 2}), "keys are strings"),
        (Custom("eval", {}), "x."),
        ({"type": "cursor.moved", "data": {"dataset": "d", "too": 1}}, "Did you mean 'to'"),
        ({"type": "cursor.move", "data": {}}, "Did you mean 'cursor.moved'"),
        ("note", "an event is an object"),
    ],
)
def test_a_bad_event_is_refused_by_field_and_nothing_is_written(log, event, named):
    with pytest.raises(BadInput, match=named):
        log.append(Note("first"), event)
    assert log.state().size == log.verify().size == 1


@pytest.mark.parametrize(
    "secret", [ADMIN.secret, TOKEN, "postgresql://me:hunter2@db/x", "AKIA" + "A7" * 8]
)
@pytest.mark.parametrize(
    "holding",
    [Note, lambda text: Note("", meta={"a": [text]}), lambda text: Custom("x.env", {text: 1})],
)
def test_a_secret_in_a_typed_field_is_refused(log, secret, holding):
    with pytest.raises(BadInput, match="looks like") as refusal:
        log.append(holding(f"use {secret} here"))
    assert secret not in str(refusal.value)


def test_a_secret_in_captured_text_is_masked(log):
    log.append(
        DatasetDeclared("d", uri="https://me:hunter2@host/{shard}"),
        events.CursorReset("d", 0, "denied", evidence=f"401 for {TOKEN}"),
    )
    assert log.show(1).data.uri == "https://me:***@host/{shard}"
    assert log.show(2).data.evidence == "401 for ***"


def test_names_are_compared_in_nfc(log):
    log.append(DatasetDeclared(unicodedata.normalize("NFD", "café"), 3), CursorMoved("café", 1))
    assert {name: d.cursor for name, d in log.state().datasets.items()} == {"café": 1}


def test_a_long_list_is_split_within_one_commit(log):
    receipt = log.append(DatasetDeclared("d"), ShardsReady("d", range(0, 100_000, 2)))
    assert {event.commit for event in receipt.events} == {1}
    assert len(receipt.events) > 2
    assert log.replay().datasets["d"].ready == range(0, 100_000, 2)


@pytest.mark.parametrize(
    ("words", "event"),
    [
        (["cursor.moved", "dataset=007", "to=03"], CursorMoved("007", 3)),
        (["shards.ready", "dataset=d", "shards=0-2, 7"], ShardsReady("d", [0, 1, 2, 7])),
        (["shards.ready", "dataset=d", "shards=[]"], ShardsReady("d", [])),
        (["dataset.declared", "dataset=true", "shards=6"], DatasetDeclared("true", 6)),
        (["note", "text=a=b", 'meta={"k": 1}'], Note("a=b", meta={"k": 1})),
        (
            ["x.eval", "loss=1.5", "model=v4", "ok=true"],
            Custom("x.eval", {"loss": 1.5, "model": "v4", "ok": True}),
        ),
    ],
)
def test_words_are_read_by_their_fields_types(words, event):
    assert parse_fields(words[0], words[1:]) == event


def test_each_valid_json_value_is_kept_or_refused_for_a_limit(log, evlog, tmp_path):
    refused = []
    for path in sorted(shared("vectors/jsontestsuite").glob("y_*.json")):
        text = b" ".join(path.read_bytes().split(b"\n"))
        (tmp_path / "e.jsonl").write_bytes(b'{"type":"x.value","data":{"v":%b}}\n' % text)
        result = evlog("append", tmp_path / "e.jsonl", status=None)
        if result.status:
            assert "duplicate JSON key" in result.err
            refused.append(path.name)
        else:
            assert repr(evlog("show --json").json["data"]["v"]) == repr(json.loads(text))
    assert len(refused) == 2
    assert log.verify().size == 94
