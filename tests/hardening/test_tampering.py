"""Whoever controls a store changes it. `verify` names the first bad event; nothing is misled."""

import json
import random
import re

import pytest

from eventlog.chain.head import Commit
from eventlog.stores import open_store
from tests.forge import ADMIN, STRANGER, WRITER, sample
from tests.support import IS_LONG

GOOD = sample().lines
OTHER = sample(nonce="1" * 32).lines
SEQ_AT = {at: json.loads(line)["seq"] for at, line in enumerate(GOOD) if b'"seq"' in line}
START_AT = {at: json.loads(GOOD[at - 1])["commit"] for at in range(len(GOOD)) if at not in SEQ_AT}
CHANGES = {
    "seq": lambda old: old + 1,
    "type": lambda old: "x.other",
    "data": lambda old: {**old, "meta": {}},
    "time": lambda old: "2020-01-01T00:00:00Z",
    "signer": lambda old: ADMIN.signer if old != ADMIN.signer else WRITER.signer,
    "commit": lambda old: old + 100,
    "parent": lambda old: "f" * 64,
}


def replaced(at, *lines, count=1):
    return [*GOOD[:at], *lines, *GOOD[at + count :]]


def cases():
    """Each name, the lines after tampering, and the first bad event."""
    for at, seq in SEQ_AT.items():
        event = json.loads(GOOD[at])
        for field, change in CHANGES.items():
            line = json.dumps(event | {field: change(event[field])}, separators=(",", ":"))
            yield f"change {field} of {seq}", replaced(at, line.encode()), seq
        yield f"drop {seq}", replaced(at), seq
        yield f"repeat {seq}", replaced(at, GOOD[at], GOOD[at]), seq + 1
        yield f"splice {seq}", replaced(at, OTHER[at]), seq
        if at + 1 in SEQ_AT:
            yield f"swap {seq}", replaced(at, GOOD[at + 1], GOOD[at], count=2), seq
    for at, start in START_AT.items():
        seal, size = GOOD[at], SEQ_AT[at - 1] + 1
        signature = seal[:-20] + (b"A" if seal[-20:-19] != b"A" else b"B") + seal[-19:]
        yield f"drop seal {start}", replaced(at), start
        yield f"repeat seal {start}", replaced(at, seal, seal), size
        yield f"splice seal {start}", replaced(at, OTHER[at]), start
        yield f"move seal {start}", replaced(at, GOOD[1] if start else GOOD[-1]), start
        yield (
            f"resize seal {start}",
            replaced(at, seal.replace(b"\\n%d\\n" % size, b"\\n99\\n")),
            start,
        )
        yield f"change signature {start}", replaced(at, signature), start
    grant = ("key.added", {"key": STRANGER.public, "role": "admin"})
    revoke = ("key.revoked", {"key": WRITER.public, "reason": "gone"})
    yield "unknown key", sample().note_by(STRANGER).lines, 8
    yield "revoked key", sample().commit(ADMIN, revoke).note_by(WRITER).lines, 9
    yield "non-admin key", sample().commit(WRITER, grant).note_by(STRANGER).lines, 8
    yield (
        "forged grant",
        sample().commit(ADMIN, grant, sealed_by=STRANGER).note_by(STRANGER).lines,
        8,
    )


CASES = {name: (lines, seq) for name, lines, seq in cases()}
ONLY_MEMORY_SHOWS = {"cut the tail": (GOOD[:-2], 7), "swap the log": (OTHER, 0)}
ON_STORES = [*CASES] if IS_LONG else [*random.Random(0).sample([*CASES], 4), "forged grant"]


def named_event(result):
    return int(re.search(r"event (\d+)", result.err)[1])


def plant(url, lines):
    """Stores check nothing, so any bytes can be put there."""
    commits, events = [], []
    for line in [*lines, b""]:
        if line.startswith(b'{"seal"') or (events and not line):
            start = commits[-1].size if commits else 0
            commits.append(
                Commit(start, start + max(1, len(events)), b"".join(events), line and line + b"\n")
            )
            events = []
        else:
            events.append(line + b"\n")
    store = open_store(url)
    store.create()
    with store.lock():
        store.append(commits)
    store.close()


def views(evlog, where):
    commands = ("replay --json", "status --json", "log --json", "why d --json", "export")
    return [evlog(command, "--log", where, status=None) for command in commands]


def assert_nothing_is_misled(results, good):
    for result, expected in zip(results, good, strict=True):
        assert (result.status, result.out) in ((1, ""), (0, expected.out))


@pytest.mark.parametrize("name", CASES)
def test_an_export(evlog, tmp_path, name):
    file, (lines, seq) = tmp_path / "log.jsonl", CASES[name]
    file.write_bytes(b"\n".join([*GOOD, b""]))
    good = views(evlog, file)
    file.write_bytes(b"\n".join([*lines, b""]))
    assert named_event(evlog("verify", file, status=1)) == seq
    assert_nothing_is_misled(views(evlog, file), good)
    if "seal" not in name and "signature" not in name:
        evlog("replay --json --log", file, status=1)
    evlog("clone", file, tmp_path / "clone", status=1)
    assert not (tmp_path / "clone").exists()


@pytest.mark.parametrize("name", [*ON_STORES, *ONLY_MEMORY_SHOWS])
def test_a_store_with_a_warm_cache_and_with_none(
    evlog, store_url, empty_store, monkeypatch, tmp_path, name
):
    lines, seq = (CASES | ONLY_MEMORY_SHOWS)[name]
    plant(store_url, GOOD)
    good = views(evlog, store_url)
    assert {result.status for result in good} == {0}
    empty_store()
    plant(store_url, lines)
    for _ in range(1 if name in ONLY_MEMORY_SHOWS else 2):
        assert named_event(evlog("verify --log", store_url, status=1)) == seq
        assert_nothing_is_misled(views(evlog, store_url), good)
        monkeypatch.setenv("EVLOG_HOME", str(tmp_path / "blank"))


def test_every_cut_of_an_export_is_caught_by_its_seal(evlog, tmp_path):
    whole, file, seal = sample(), tmp_path / "log.jsonl", tmp_path / "seal"
    seal.write_text(whole.note, "utf-8")
    for length in range(0, len(whole.export), 1 if IS_LONG else 97):
        file.write_bytes(whole.export[:length])
        evlog("verify", file, "--head", seal, status=1)
