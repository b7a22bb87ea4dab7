import base64

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from eventlog.chain.merkle import prove_inclusion, root_of
from eventlog.chain.proof import Proof
from eventlog.chain.seal import Seal
from eventlog.errors import CheckFailed
from eventlog.events.codec import decode_data
from tests.forge import ADMIN, WRITER, Forged
from tests.support import IS_LONG

NOTE = ("note", {"text": "hello"})


def proof_of(forged, seq):
    leaves = forged.leaves
    path = prove_inclusion(seq, len(leaves), lambda start, end: root_of(leaves[start:end]))
    line = [line for line in forged.lines if not line.startswith(b'{"seal"')][seq]
    return Proof(line, seq, path, Seal.parse(forged.note))


def with_notes(count, **options):
    forged = Forged()
    forged.commit(ADMIN, *[NOTE] * count, **options)
    return forged


TEXT = str(proof_of(with_notes(6), 3))


def test_the_text_is_a_tlog_proof():
    forged = with_notes(1)
    line, sibling = (base64.b64encode(raw).decode() for raw in (forged.lines[2], forged.leaves[0]))
    expected = f"c2sp.org/tlog-proof@v1\nextra {line}\nindex 1\n{sibling}\n\n{forged.note}"
    assert str(proof_of(forged, 1)) == expected


@pytest.mark.parametrize("count", range(1, 10))
def test_every_leaf_of_every_small_tree(count):
    forged = with_notes(count)
    for seq in range(count + 1):
        assert Proof.parse(str(proof_of(forged, seq))).check(decode_data).seq == seq


def test_no_character_can_change_unnoticed():
    for at, mark in enumerate(TEXT):
        try:
            proof = Proof.parse(TEXT[:at] + ("B" if mark == "A" else "A") + TEXT[at + 1 :])
            proof.check(decode_data)
        except CheckFailed:
            continue
        assert proof.seal != Proof.parse(TEXT).seal, at


def test_the_index_must_be_the_events_own():
    with pytest.raises(CheckFailed, match="its index is 1, and its event is number 7"):
        proof_of(with_notes(1, seq=7), 1).check(decode_data)


def test_the_seal_must_be_by_the_events_signer():
    with pytest.raises(CheckFailed, match="not by the key that the event names"):
        proof_of(with_notes(1, sealed_by=WRITER), 1).check(decode_data)


def test_a_leaf_that_is_no_event():
    with pytest.raises(CheckFailed, match="holds no event"):
        proof_of(with_notes(1, rewrite=lambda _: b"\xff["), 1).check(decode_data)


@pytest.mark.parametrize(
    "text", [TEXT[:-1], TEXT + "\n", " " + TEXT, TEXT.replace("index 3", "index 03"), ""]
)
def test_parsing_is_strict(text):
    with pytest.raises(CheckFailed):
        Proof.parse(text)


@settings(max_examples=20_000 if IS_LONG else 300, derandomize=True, database=None, deadline=None)
@given(st.integers(0, len(TEXT)), st.integers(0, 60), st.text(max_size=50))
def test_any_text_gives_the_same_event_or_our_error(start, length, filling):
    try:
        record = Proof.parse(TEXT[:start] + filling + TEXT[start + length :]).check(decode_data)
    except CheckFailed:
        return
    assert (record.seq, record.data.text) == (3, "hello")
