"""Logs that a valid key signed, but that format 1 may or may not allow."""

import json

import pytest

from eventlog import DamagedLog, NewerLog
from eventlog.chain import reader
from eventlog.chain.head import Head
from eventlog.chain.lines import Unreadable
from eventlog.events.codec import decode_data
from tests.forge import ADMIN, STRANGER, WRITER, Forged, Key, sample


@pytest.fixture(params=[False, True], ids=["last seals", "every seal"])
def read(request):
    def read(log):
        stretches = reader.authenticate([log.export], Head(), decode_data, every_seal=request.param)
        return [record for stretch in stretches for record in stretch.records]

    return read


def nested(depth):
    return {"a": nested(depth - 1)} if depth > 1 else {}


def added(key, role="writer"):
    return "key.added", {"key": key.public, "role": role}


def revoked(key):
    return "key.revoked", {"key": key.public, "reason": "gone"}


@pytest.mark.parametrize(
    "rewrite",
    [
        lambda line: json.dumps(json.loads(line), sort_keys=True).encode(),
        lambda line: line.replace(b"hello", b"\\u0068ello"),
        lambda line: line.replace(b".000001Z", b"Z"),
        lambda line: line + b"\r",
    ],
)
def test_field_order_and_spelling_are_free(read, rewrite):
    assert read(sample().note_by(WRITER, rewrite=rewrite))[-1].data.text == "hello"


def test_the_limits_themselves_are_allowed(read):
    log = sample().commit(WRITER, ("x.deep", nested(63)), ("x.big", {"n": 2**53 - 1}))
    log.note_by(WRITER, rewrite=lambda line: line.replace(b"hello", b"h" * (65_540 - len(line))))
    assert len(log.lines[-2]) == 65_535
    assert len(read(log)) == 11


@pytest.mark.parametrize(
    "spoil",
    [
        lambda log: log.note_by(
            WRITER, rewrite=lambda line: line.replace(b'{"text', b'{"text":"","text')
        ),
        lambda log: log.note_by(
            WRITER, rewrite=lambda line: line.replace(b'{"seq', b'{"seq":8,"seq')
        ),
        lambda log: log.note_by(WRITER, rewrite=lambda line: line.replace(b"hello", b"\xff")),
        lambda log: log.note_by(WRITER, "\ud800"),
        lambda log: log.note_by(WRITER, "h" * 65_535),
        lambda log: log.note_by(WRITER, time="yesterday"),
        lambda log: log.note_by(WRITER, commit=7),
        lambda log: log.note_by(WRITER, seq=8.0),
        lambda log: log.commit(WRITER, ("x.deep", nested(64))),
        lambda log: log.commit(WRITER, ("note", {"text": "", "meta": nested(63)})),
        lambda log: log.commit(WRITER, ("x.big", {"n": 2**53})),
        lambda log: log.commit(WRITER, ("x.nan", {"n": float("nan")})),
        lambda log: log.commit(WRITER, ("x.list", [])),
        lambda log: log.note_by(STRANGER),
        lambda log: log.note_by(WRITER, sealed_by=ADMIN),
        lambda log: log.commit(STRANGER, added(STRANGER)).note_by(STRANGER),
        lambda log: log.commit(ADMIN, added(STRANGER), sealed_by=STRANGER).note_by(STRANGER),
        lambda log: log.commit(WRITER, added(STRANGER)),
        lambda log: log.commit(WRITER, revoked(ADMIN)),
        lambda log: log.commit(ADMIN, revoked(ADMIN)),
        lambda log: log.commit(ADMIN, added(WRITER, "admin")),
        lambda log: log.commit(ADMIN, added(Key("again", seed=WRITER.seed))),
        lambda log: log.commit(
            ADMIN, ("log.created", {"format": 1, "key": ADMIN.public, "nonce": ""})
        ),
    ],
)
def test_what_the_format_forbids_is_named(read, spoil):
    with pytest.raises(DamagedLog) as damage:
        read(spoil(sample()))
    assert damage.value.seq == 8


def test_validity_goes_by_position(read):
    log = sample().commit(ADMIN, revoked(WRITER))
    assert len(read(log)) == 9
    with pytest.raises(DamagedLog, match=r"event 9: .* revoked at event 8"):
        read(log.note_by(WRITER))


def test_a_key_cannot_sign_past_its_own_revocation(read):
    log = Forged().commit(ADMIN, added(WRITER, "admin"), revoked(ADMIN), ("note", {"text": ""}))
    with pytest.raises(DamagedLog, match="event 3"):
        read(log)


@pytest.mark.parametrize(
    "extend",
    [
        lambda log: log.commit(WRITER, ("shards.teleported", {"dataset": "d"})),
        lambda log: log.commit(WRITER, ("cursor.moved", {"dataset": "d", "to": 3, "speed": 2})),
        lambda log: log.note_by(WRITER, colour="red"),
    ],
)
def test_what_a_newer_release_wrote_verifies_but_is_unreadable(read, extend):
    assert isinstance(read(extend(sample()))[-1].data, Unreadable)


def test_a_newer_format_is_not_called_damage(read):
    log = Forged()
    log.lines, log.leaves = [], []
    log.commit(ADMIN, ("log.created", {"format": 2, "key": ADMIN.public, "nonce": ""}))
    with pytest.raises(NewerLog):
        read(log)


@pytest.mark.parametrize("chunk_bytes", range(330, 1200, 37))
def test_commits_longer_than_a_chunk_read_alike(read, monkeypatch, chunk_bytes):
    log = sample().commit(WRITER, *[("note", {"text": str(n)}) for n in range(20)]).note_by(ADMIN)
    whole = read(log)
    monkeypatch.setattr(reader, "_CHUNK_BYTES", chunk_bytes)
    assert read(log) == whole
    del log.lines[-3:]
    with pytest.raises(DamagedLog, match="event 8: the log ends before its commit is sealed"):
        read(log)
