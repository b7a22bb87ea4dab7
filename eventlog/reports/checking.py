"""Checking a proof or a signed report. No log is needed, and with one more can be checked."""

import os
import re
from collections.abc import Iterator
from json import detect_encoding
from typing import Any

import msgspec
from msgspec import Struct

from eventlog.audit.history import History
from eventlog.audit.readable import Readable
from eventlog.cache.index import Index
from eventlog.chain.keyring import Keyring
from eventlog.chain.keys import PublicKey
from eventlog.chain.proof import Proof
from eventlog.chain.seal import Seal
from eventlog.errors import BadInput, CheckFailed, WrongHistory
from eventlog.events.codec import decode_data, summary_of
from eventlog.host.hashing import hash_weights
from eventlog.host.keystore import read_public_key
from eventlog.host.userfiles import json_start
from eventlog.log.core import LogCore
from eventlog.log.history import replay
from eventlog.reports.building import build
from eventlog.reports.document import Document
from eventlog.reports.envelope import Envelope
from eventlog.reports.kinds import SIGNED_SUFFIX
from eventlog.text import count_of, shorten

MAX_REPORT_BYTES = 10**9
_UNCHECKED = "signer unchecked: pass --trust with the public key that you expect"
_PAPERS = (".md", ".html", ".htm", SIGNED_SUFFIX)
"""Files that may have joined the weights since they were saved, such as this very report."""


class Checked(Struct, Readable):
    """A proof or report that passed. `checks` says what was checked, and `notes` what was not."""

    kind: str
    about: str
    identity: str
    size: int
    signer: str
    trusted: bool
    """Whether `signer` is the key that the caller named."""
    in_log: bool = False
    """Whether it was also checked against its log."""
    checks: list[str] = []
    notes: list[str] = []
    event: dict[str, Any] | None = None

    def to_dict(self) -> dict[str, Any]:
        return {"ok": True, **msgspec.to_builtins(self)}

    def lines(self) -> Iterator[str]:
        by = f"signed by {self.signer}" if self.trusted else f"signer unchecked ({self.signer})"
        yield f"OK: {self.kind} of {self.about}"
        yield f"  from log {self.identity[:12]} at {count_of(self.size, 'event')}, {by}"
        yield from (f"  checked: {check}" for check in self.checks)
        yield from (f"  note: {note}" for note in self.notes)


def check_proof(text: str, trust: str | None, log: LogCore | None) -> Checked:
    trusted = _trusted_key(trust)
    proof = Proof.parse("".join(f"{line.strip()}\n" for line in text.strip().splitlines()))
    record, seal = proof.check(decode_data), proof.seal
    about = f"event {record.seq} ({record.type}): {shorten(summary_of(record.data), 300)}"
    result = Checked("proof", about, seal.identity, seal.size, seal.signer, trusted is not None)
    result.event = msgspec.json.decode(proof.line)
    result.checks.append("the event is under the seal's root, and names the seal's key as signer")
    if trusted is None:
        result.notes.append(_UNCHECKED)
    elif seal.is_by(PublicKey(seal.signature.name, trusted.raw)):
        result.checks.append("the key that --trust names signed the seal")
    else:
        raise CheckFailed(
            f"the proof's seal was not signed by {trusted.signer}",
            f"Do not rely on it. It claims to be by {seal.signer}.",
        )
    if log is not None and _is_its_log(log, result):
        log.query(lambda index: _require_seal(index, seal, "proof"))
        result.checks.append("the log here holds this event and this seal, so the key was valid")
    else:
        result.notes.append("only the log shows that the key was valid and the commit accepted")
    return result


def check_report(path: str, trust: str | None, model: str | None, log: LogCore | None) -> Checked:
    trusted = _trusted_key(trust)
    text, page = _read(path)
    envelope = Envelope.parse(text)
    signer = envelope.signer(trusted)
    document, predicate = envelope.statement()
    seal = _seal_of(document)
    about = document.of or "the whole log"
    result = Checked("report", about, seal.identity, seal.size, signer.signer, trusted is not None)
    if trusted is None:
        result.checks.append("it is signed by the key that it names itself")
        result.notes.append(_UNCHECKED)
    else:
        result.checks.append("the key that --trust names signed it")
    if page is not None:
        _check_page(path, page, document)
        result.checks.append("the page shows exactly what was signed")
    if model is not None:
        _check_model(model, document, result)
    elif document.checkpoint and document.checkpoint.files:
        result.notes.append("no weights were checked: pass --model")
    if log is not None and _is_its_log(log, result):
        log.query(lambda index: _require_seal(index, seal, "report"))
        _check_membership(log.newest_head().keyring, signer, result)
        _recompute(log, document, predicate)
        result.checks.append(f"recomputed from the first {seal.size:,} events here, it is the same")
    else:
        result.notes.append("it was not recomputed: that needs its log")
    return result


def _trusted_key(trust: str | None) -> PublicKey | None:
    if trust is not None and re.fullmatch(r"(?i)\s*(evlog/)?[0-9a-f]{64}\s*", trust):
        raise BadInput(
            "for a proof or a report, --trust takes the signer's public key, not a log's identity",
            "The signer gets it from `evlog key show`.",
        )
    return None if trust is None else read_public_key(trust)


def _read(path: str) -> tuple[str, str | None]:
    """The envelope's text and, if `path` is a page, the page's."""
    text = _text_of(path)
    if (start := json_start(text)) is not None and '"payloadType"' in text:
        return text[start:].rstrip().removesuffix("```"), None
    if not os.path.isfile(path + SIGNED_SUFFIX):
        raise BadInput(
            f"{path} is not signed, and there is no {path + SIGNED_SUFFIX} beside it",
            "Ask for that file, or write one with `evlog report --format intoto`.",
        )
    return _text_of(path + SIGNED_SUFFIX), text


def _text_of(path: str) -> str:
    """An envelope is one line, which may be far longer than other files' lines may be."""
    if not os.path.isfile(path):
        raise BadInput(f"there is no file {path}", "Check the path.")
    if os.path.getsize(path) >= MAX_REPORT_BYTES:
        raise BadInput(f"{path} is past the limit of 1 GB a report", "Check that it is one.")
    with open(path, "rb") as file:
        content = file.read()
    return content.decode(detect_encoding(content), errors="replace")


def _seal_of(document: Document) -> Seal:
    source = document.log
    try:
        seal, key = Seal.parse(source.seal), PublicKey.parse(source.key)
    except BadInput as error:
        raise CheckFailed(f"the report's seal cannot be read: {error.message}") from None
    stated = seal.is_of(source.identity), seal.size, seal.root.hex()
    if stated != (True, source.size, source.root) or not seal.size or not seal.is_by(key):
        raise CheckFailed("the report's seal is not valid", "Do not rely on it.")
    return seal


def _check_page(path: str, page: str, document: Document) -> None:
    from eventlog.reports.pages import render_page

    form = "html" if page.lstrip().startswith("<") else "md"
    if page.replace("\r\n", "\n").strip() != render_page(document, form).strip():
        raise CheckFailed(
            f"{path} is not the page that its signed report gives",
            "It was edited, or written by another release of evlog. "
            f"The signed report can be checked alone: evlog verify {path + SIGNED_SUFFIX}",
        )


def _check_model(path: str, document: Document, result: Checked) -> None:
    described = document.checkpoint
    if described is None or described.digest is None:
        raise CheckFailed(
            "the report gives no digest of any weights, so --model cannot be checked",
            "Ask for a report of a checkpoint that was recorded with its files.",
        )
    digest, files = hash_weights(path)
    if digest != described.digest:
        extra = [name for name in files if name not in described.files]
        problems = [f"{name} is not in the report" for name in extra if not name.endswith(_PAPERS)]
        problems += [
            f"{name} {'differs' if name in files else 'is missing'}"
            for name, expected in described.files.items()
            if files.get(name) != expected
        ]
        if problems or not described.files:
            raise CheckFailed(
                f"{path} does not hold the weights of {described.name}: {'; '.join(problems[:5])}",
                "The report says nothing about these weights.",
            )
        result.notes += [f"{name} is not part of the checkpoint" for name in extra]
    result.checks.append(f"{path} holds these weights ({count_of(len(described.files), 'file')})")


def _is_its_log(log: LogCore, result: Checked) -> bool:
    identity = log.newest_head().identity
    result.in_log = identity == result.identity
    if not result.in_log:
        result.notes.append(f"the log here, {identity[:12]}, is another one")
    return result.in_log


def _require_seal(index: Index, seal: Seal, kind: str) -> None:
    if seal.size > index.size:
        raise WrongHistory(
            f"the {kind} is from {seal.size:,} events of this log, and it has {index.size:,} here",
            f"This copy is old or was cut. Update it, or check the {kind} outside the workspace.",
        )
    if index.seal_of(seal.size - 1) != seal:
        raise WrongHistory(
            f"the {kind}'s seal is not in this log: it is forged, or from a fork of the log",
            f"  the {kind}: {seal}\n  the log:   {index.seal_of(seal.size - 1)}",
        )


def _check_membership(keyring: Keyring, signer: PublicKey, result: Checked) -> None:
    member = keyring.find(signer.raw)
    if member is None or (member.revoked is not None and member.revoked < result.size):
        raise CheckFailed(
            f"the report's signer, {signer.signer}, "
            + ("was never a key of this log" if member is None else "had been revoked"),
            "Do not rely on it. `evlog key list` shows who may sign.",
        )
    result.signer = member.key.signer
    result.checks.append("its signer was a key of the log")
    if member.revoked is not None:
        result.notes.append(f"that key was revoked later, at event {member.revoked}")


def _recompute(log: LogCore, document: Document, predicate: bytes) -> None:
    ledger = replay(log, document.log.size - 1)
    against = document.against.checkpoint if document.against else None
    try:
        again = log.query(lambda index: build(History(index, ledger), document.of, against))
    except BadInput as error:
        raise CheckFailed(f"the log does not give this report: {error.message}") from None
    if msgspec.json.encode(again) != predicate:
        fields = [f for f in again.__struct_fields__ if getattr(again, f) != getattr(document, f)]
        raise CheckFailed(
            f"the log does not give this report: it differs in {', '.join(fields) or 'form'}",
            "Do not rely on it, unless another release of evlog made it: check it with that one.",
        )
