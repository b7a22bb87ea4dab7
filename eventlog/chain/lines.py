"""An event's line: its envelope, and how it is read and written."""

from collections.abc import Callable, Iterable
from datetime import datetime
from typing import TYPE_CHECKING, Annotated, Any

import msgspec
from msgspec import Meta, Struct

from eventlog.chain.values import check_value, parse_json
from eventlog.errors import BadInput

MAX_LINE_BYTES = 65_535
NO_PARENT = "0" * 64

# `data` is decoded raw, then replaced by whatever the caller's `DecodeData` makes of it.
if TYPE_CHECKING:
    Data = Any
else:
    Data = msgspec.Raw

DecodeData = Callable[[list["Record"]], None]
"""Replaces each record's raw data, or raises BadInput or msgspec's ValidationError."""


class Idempotency(Struct, frozen=True, forbid_unknown_fields=True):
    key: str
    request: str


class Imported(Struct, frozen=True, omit_defaults=True, forbid_unknown_fields=True):
    """Where a fact was taken from. evlog vouches for the copy, not for the fact."""

    source: str
    text: str | None = None
    ref: str | None = None
    author: str | None = None
    time: str | None = None


class Record(Struct, gc=False, omit_defaults=True, forbid_unknown_fields=True):
    """An event in its envelope."""

    seq: int
    type: str
    data: Data
    time: Annotated[datetime, Meta(tz=True)]
    signer: str
    commit: int
    parent: str
    idempotency: Idempotency | None = None
    imported: Imported | None = None


class Unreadable(Struct, frozen=True):
    """Stands for the data of an event that verifies, but that this release cannot interpret."""

    why: str


_encoder = msgspec.json.Encoder()
encode_record = _encoder.encode
_decode_record = msgspec.json.Decoder(Record).decode
_ENVELOPE = ("seq", "type", "data", "time", "signer", "commit", "parent")


def parse_line(line: bytes, decode_data: DecodeData) -> Record:
    """Read one event line, raising BadInput if format 1 does not allow it."""
    if len(line) > MAX_LINE_BYTES:
        raise BadInput(f"its line is longer than {MAX_LINE_BYTES:,} bytes")
    records = _parse_own_spelling([line], decode_data)
    return records[0] if records else _parse_any_spelling(line, decode_data)


def parse_lines(lines: list[bytes], decode_data: DecodeData) -> Iterable[Record]:
    """`parse_line` on each, quicker. A bad line raises only when its turn comes."""
    fits = max(map(len, lines), default=0) <= MAX_LINE_BYTES
    records = _parse_own_spelling(lines, decode_data) if fits else None
    return records or (parse_line(line, decode_data) for line in lines)


def _parse_own_spelling(lines: list[bytes], decode_data: DecodeData) -> list[Record] | None:
    """Lines that are their own re-encoding have no duplicate key or odd value to look for."""
    try:
        records = list(map(_decode_record, lines))
        decode_data(records)
        return records if _encoder.encode_lines(records) == b"\n".join([*lines, b""]) else None
    except (ValueError, BadInput, RecursionError, msgspec.MsgspecError):
        return None


def _parse_any_spelling(line: bytes, decode_data: DecodeData) -> Record:
    try:
        fields = parse_json(line.decode())
    except UnicodeDecodeError:
        raise BadInput("its line is not UTF-8") from None
    if not isinstance(fields, dict) or not isinstance(fields.get("data"), dict):
        raise BadInput("its line is not an event")
    check_value(fields, "", 1)
    try:
        record = _decode_record(encode_record({k: fields[k] for k in _ENVELOPE if k in fields}))
    except msgspec.ValidationError as error:
        raise BadInput(f"its envelope is malformed: {error}") from None
    try:
        record = _decode_record(encode_record(fields))
        decode_data([record])
    except (BadInput, msgspec.ValidationError) as error:
        record.data = Unreadable(str(error).splitlines()[0])
    return record
