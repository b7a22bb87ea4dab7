"""Signed reports and proofs, checked by us and by tools that we did not write."""

import base64
import json
import os
import shutil
from pathlib import Path

import msgspec
import pytest
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st
from securesystemslib.dsse import Envelope as TheirEnvelope
from securesystemslib.exceptions import VerificationError
from securesystemslib.signer import SSlibKey
from tlog_scales.signing import Vkey
from tlog_scales.tlog import Checkpoint, InclusionProof
from tlog_scales.utils import sha256

import eventlog
from eventlog.chain.keys import SecretKey
from eventlog.events import DatasetDeclared, Note, ShardsHeldOut
from eventlog.host.keystore import default_key
from eventlog.reports import envelope
from eventlog.reports.document import Document
from eventlog.reports.pages import render_page
from tests.forge import ADMIN, Forged
from tests.reports.example import add_shards, train
from tests.support import IS_LONG, shared

STRANGER = SecretKey.generate("stranger")
FUZZING = settings(
    max_examples=5_000 if IS_LONG else 150,
    derandomize=True,
    database=None,
    deadline=None,
    suppress_health_check=[HealthCheck.function_scoped_fixture],
)


@pytest.fixture
def key(log):
    """Makes a log with a checkpoint, and its report and a proof. Gives the signer's key."""
    add_shards(log, "d", 4)
    log.fail(log.claim("a", "d").claim, "oom")
    train(log, "a", "d", 2, 10)
    log.report("a").write("report.md")
    log.report("a").write("signed", "intoto")
    Path("proof").write_text(log.prove(2), encoding="utf-8")
    return str(log.public_key())


@pytest.fixture
def outside(key, workspace, tmp_path, monkeypatch):
    """A stranger with the files, and no log."""
    shutil.copytree(workspace, tmp_path / "copy", ignore=shutil.ignore_patterns(".evlog"))
    monkeypatch.chdir(tmp_path / "copy")
    monkeypatch.setenv("EVLOG_HOME", str(tmp_path / "stranger"))


def write_signed(document, secret):
    Path("forged").write_bytes(msgspec.json.encode(envelope.sign(document, secret, secret.public)))


@pytest.mark.parametrize("file", ["signed", "report.md", "report.md.intoto.json", "proof"])
def test_a_stranger_needs_only_the_key(evlog, key, outside, file):
    result = evlog(f"verify {file} --json --trust", key).json
    assert (result["ok"], result["trusted"], result["in_log"]) == (True, True, False)
    assert "signer unchecked" not in evlog(f"verify {file} --trust", key).out
    assert "signer unchecked" in evlog(f"verify {file}").out
    evlog(f"verify {file} --trust", STRANGER.public, status=1)
    evlog(f"verify {file} --trust", "0" * 64, status=2)
    evlog(f"verify {file} --accept", status=2)


@pytest.mark.parametrize("file", ["signed", "proof"])
@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16"])
def test_files_as_windows_saves_them(evlog, key, outside, file, encoding):
    text = Path(file).read_text("utf-8")
    text = json.dumps(json.loads(text), indent=4, sort_keys=True) if file == "signed" else text
    Path(file).write_text(text + "\n", encoding, newline="\r\n")
    evlog(f"verify {file} --trust", key)


def test_an_envelope_may_be_one_long_line_up_to_a_limit(evlog, key, outside):
    Path("signed").write_text(Path("signed").read_text().strip() + " " * (17 << 20))
    evlog("verify signed --trust", key)
    os.truncate("signed", 10**9)
    assert "limit of 1 GB" in evlog("verify signed", status=2).err


def test_the_model_must_be_the_one_described(evlog, key, outside):
    assert "ckpt holds these weights" in evlog("verify signed --model ckpt").out
    shutil.copy("report.md", "ckpt/README.md")
    assert "README.md is not part" in evlog("verify signed --model ckpt").out
    Path("ckpt/adapter.bin").write_text("more")
    assert "adapter.bin is not in" in evlog("verify signed --model ckpt", status=1).err
    Path("ckpt/model.safetensors").write_text("other")
    Path("ckpt/config.json").unlink()
    error = evlog("verify signed --model ckpt", status=1).err
    assert "model.safetensors differs" in error
    assert "config.json is missing" in error
    evlog("verify proof --model ckpt", status=2)


def test_the_command_on_the_page_works(evlog, key, outside):
    [command] = [line for line in Path("report.md").read_text().splitlines() if "THIS-FILE" in line]
    values = {"evlog": "", "THIS-FILE": "report.md", "PUBLICKEY": key, "WEIGHTS": "ckpt"}
    assert "holds these weights" in evlog(" ".join(values.get(w, w) for w in command.split())).out


def test_a_report_of_no_files_vouches_for_no_model(log, evlog, key):
    log.report().write("whole.intoto.json")
    signed = json.loads(Path("whole.intoto.json").read_text())
    statement = json.loads(base64.b64decode(signed["payload"]))
    assert statement["subject"][0]["digest"] == {"sha256": log.newest_head().tree.root().hex()}
    evlog("verify whole.intoto.json --model ckpt", status=1)


def test_an_edited_page_or_payload_fails(evlog, key, outside):
    Path("report.md").write_text(Path("report.md").read_text().replace("2 shards", "1 shard"))
    assert "is not the page" in evlog("verify report.md", status=1).err
    signed = json.loads(Path("signed").read_text())
    payload = base64.b64decode(signed["payload"]).replace(b'"d":[0,1]', b'"d":[0,2]')
    signed["payload"] = base64.b64encode(payload).decode()
    Path("signed").write_text(json.dumps(signed))
    evlog("verify signed", status=1)
    evlog("verify signed --trust", key, status=1)


def test_an_unsigned_report_is_not_passed(log, evlog, key):
    log.report("a").write("plain.json")
    assert "is not signed" in evlog("verify plain.json", status=2).err


def test_it_is_recomputed_at_its_own_seal_after_the_log_has_grown(log, evlog, key):
    log.report(against=None).write("whole.html")
    log.report("a", against="a@start").write("against.md")
    train(log, "a", "d", 1, 20)
    log.rollback("a@start", "all of it")
    log.append(ShardsHeldOut("d", [0]), DatasetDeclared("e"))
    log.rotate_key()
    for file in ("signed", "whole.html", "against.md"):
        text = evlog(f"verify {file}").out
        assert "recomputed from" in text
        assert "revoked later" in text
        assert "signer unchecked" in text
    assert "the log here holds this event" in evlog("verify proof").out


def test_the_log_exposes_a_false_report_that_is_well_signed(log, evlog, key):
    true = log.report("a").document
    write_signed(msgspec.structs.replace(true, shards={"d": [0]}), default_key())
    assert eventlog.verify_report("forged", trust=key).trusted
    assert "differs in shards" in evlog("verify forged --trust", key, status=1).err
    write_signed(true, STRANGER)
    assert "never a key of this log" in evlog("verify forged", status=1).err
    log.add_key(STRANGER.public)
    log.revoke_key(STRANGER.public, "stolen")
    write_signed(log.report("a").document, STRANGER)
    assert "had been revoked" in evlog("verify forged", status=1).err


@pytest.mark.parametrize("file", ["signed", "proof"])
def test_another_log_at_hand(evlog, key, tmp_path, monkeypatch, workspace, file):
    eventlog.init(tmp_path / "other").close()
    evlog(f"verify {file} --log", tmp_path / "other", status=1)
    monkeypatch.chdir(tmp_path / "other")
    assert "is another one" in evlog("verify", workspace / file).out


def test_a_copy_that_was_cut_or_forked(log, evlog, tmp_path, monkeypatch):
    secret = default_key()
    eventlog.clone(".", tmp_path / "fork").close()
    log.append(Note("true"))
    log.report().write("signed", "intoto")
    monkeypatch.setenv("EVLOG_HOME", str(tmp_path / "forker"))
    with eventlog.open(tmp_path / "fork", key=secret) as fork:
        with pytest.raises(eventlog.WrongHistory, match="it has 1 here"):
            eventlog.verify_report("signed", log=fork)
        fork.append(Note("false"))
        with pytest.raises(eventlog.WrongHistory, match="not in this log"):
            eventlog.verify_report("signed", log=fork)


def test_no_proof_is_made_over_a_bad_seal(tmp_path, evlog):
    forged = Forged()
    forged.commit(ADMIN, ("note", {"text": "a"}))
    seal = forged.lines[-1]
    forged.lines[-1] = seal[:-20] + (b"B" if seal[-20:-19] == b"A" else b"A") + seal[-19:]
    forged.commit(ADMIN, ("note", {"text": "b"}))
    (tmp_path / "export").write_bytes(b"\n".join([*forged.lines, b""]))
    evlog("prove 1 --log", tmp_path / "export", status=1)


def test_securesystemslib_accepts_the_envelope(log, key):
    signed = json.loads(Path("signed").read_text())
    keyid = signed["signatures"][0]["keyid"]
    theirs = TheirEnvelope.from_dict(signed)

    def as_theirs(public):
        return [SSlibKey(keyid, "ed25519", "ed25519", {"public": public.raw.hex()})]

    assert list(theirs.verify(as_theirs(log.public_key()), 1)) == [keyid]
    with pytest.raises(VerificationError):
        theirs.verify(as_theirs(STRANGER.public), 1)
    statement = json.loads(theirs.payload)
    assert statement["_type"] == "https://in-toto.io/Statement/v1"
    assert statement["predicate"] == json.loads(log.report("a").render("json"))
    assert statement["subject"] == [
        {"name": name, "digest": {"sha256": sha256(Path("ckpt", name).read_bytes()).hex()}}
        for name in ("config.json", "model.safetensors")
    ]


def test_the_dsse_vector():
    vector = json.loads(shared("vectors/dsse/pae.json").read_text())
    encoded = envelope.pre_authenticate(vector["payloadType"], vector["payload"].encode())
    assert encoded.decode() == vector["pae"]


def test_tlog_scales_accepts_seals_and_paths(log):
    for count in (1, 300, 2, 500):
        log.append(*[Note("n")] * count)
    for seq in (0, 1, 2, 255, 256, 301, 302, 511, 512, 803):
        head, _, note = log.prove(seq).partition("\n\n")
        _, extra, index, *hashes = head.split("\n")
        seal = Checkpoint.from_text(note)
        seal.verify(Vkey.from_string(str(log.public_key())))
        line = base64.b64decode(extra.removeprefix("extra "))
        path = InclusionProof(seq, seal.size, [base64.b64decode(each) for each in hashes])
        path.check(sha256(b"\0" + line), seal.root_hash)
        assert (index, line) == (f"index {seq}", log.show(seq).line)


@FUZZING
@given(start=st.integers(0, 9000), length=st.integers(0, 9000), filling=st.binary(max_size=20))
def test_any_bytes_give_the_same_report_or_our_error(key, start, length, filling):
    content = Path("signed").read_bytes()
    Path("fuzzed").write_bytes(content[:start] + filling + content[start + length :])
    try:
        checked = eventlog.verify_report("fuzzed", trust=key)
    except eventlog.EvlogError:
        return
    assert checked == eventlog.verify_report("signed", trust=key)


VALUES = st.sampled_from(
    [None, True, -1, 0, 3, 9_999_999, 2**70, "", "a", "0-9999999", "\x1b", [], {}]
)


@FUZZING
@given(data=st.data())
def test_any_signed_statement_gives_a_result_or_our_error(log, key, data):
    """Anyone can sign with a key of their own, so what is inside must be read with care too."""
    document = log.report("a", against="a@start").to_dict()
    holder = document
    while True:
        place = data.draw(
            st.sampled_from(list(holder) if isinstance(holder, dict) else range(len(holder)))
        )
        if not (
            isinstance(holder[place], dict | list)
            and holder[place]
            and data.draw(st.integers(0, 9))
        ):
            break
        holder = holder[place]
    holder[place] = data.draw(VALUES)
    try:
        changed = msgspec.convert(document, Document)
    except msgspec.ValidationError:
        return
    write_signed(changed, default_key())
    try:
        for form in ("md", "html"):
            render_page(changed, form)
        eventlog.verify_report("forged", model="ckpt", log=log)
    except eventlog.EvlogError:
        return
    against = changed.against and changed.against.checkpoint
    assert changed == log.report(changed.of, against=against).document
