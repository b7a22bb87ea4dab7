"""Between events and JSON: decoding what is stored, and validating what is to be written."""

import os
import re
import unicodedata
from collections.abc import Callable, Mapping, Sequence
from functools import lru_cache
from typing import Any

import msgspec
from msgspec import structs

from eventlog.chain.lines import Imported, Record, Unreadable
from eventlog.chain.values import check_value
from eventlog.errors import BadInput
from eventlog.events.base import TYPES, Custom, Event
from eventlog.masking import find_secret, mask, mask_known, may_hold_secret
from eventlog.shardset import MAX_SHARDS, ShardSet
from eventlog.text import did_you_mean, is_printable, shorten

AnyEvent = Event | Custom

_DATA_DEPTH = 2
_MOST_DECODERS = 1_000
_NAME_FIELDS = ("dataset", "run")
_CAPTURED_FIELDS = ("evidence", "provenance", "uri")
_MAX_IMPORTED_TEXT = 4_000


class _Decoders(dict[str, Callable[[bytes], Any]]):
    """Decoders by type, built on first use: a command meets few of the types."""

    def __missing__(self, type_name: str) -> Callable[[bytes], Any]:
        is_custom = type_name.startswith("x.")
        decode = (
            _decode_object if is_custom else msgspec.json.Decoder(event_class(type_name)).decode
        )
        if len(self) < _MOST_DECODERS:
            self[type_name] = decode
        return decode


def _as_json(value: object) -> object:
    if isinstance(value, range | ShardSet):
        if len(value[: MAX_SHARDS + 1] if isinstance(value, range) else value) > MAX_SHARDS:
            raise BadInput(f"a dataset has at most {MAX_SHARDS:,} shards", "Check the range.")
        return list(value)
    if isinstance(value, os.PathLike):
        return os.fspath(value)
    if hasattr(value, "tolist"):  # NumPy and torch values
        return value.tolist()
    raise TypeError(f"a {type(value).__name__} is not a JSON value")


_decoders = _Decoders()
_decode_object = msgspec.json.Decoder(dict[str, Any]).decode
_encode = msgspec.json.Encoder(enc_hook=_as_json).encode


def event_class(type_name: str) -> type[Event]:
    if type_name not in TYPES:
        raise BadInput(
            f"{shorten(type_name, 60)!r} is not a known event type",
            f"{did_you_mean(type_name, TYPES)}`evlog types` lists them. Your own start with `x.`",
        )
    return TYPES[type_name]


def decode_data(records: list[Record]) -> None:
    """Give stored events their data: typed or, for `x.*`, a plain object."""
    for record in records:
        data = record.data = _decoders[record.type](record.data)
        if type(data) is dict:
            check_value(data, "data", _DATA_DEPTH)
        elif data.meta is not None:
            check_value(data.meta, "meta", _DATA_DEPTH + 1)


def summary_of(data: object) -> str:
    """What a stored event says, in a line."""
    if isinstance(data, Event):
        return data.summary()
    return "(written by a newer evlog)" if isinstance(data, Unreadable) else _encode(data).decode()


def from_mapping(item: object) -> AnyEvent:
    """The event that `{"type": …, "data": {…}}` describes."""
    if not (
        isinstance(item, Mapping)
        and item.keys() == {"type", "data"}
        and isinstance(item["type"], str)
        and isinstance(item["data"], dict)
    ):
        raise BadInput(
            'an event is an object with just a "type" and a "data" object',
            'For example: {"type": "note", "data": {"text": "hello"}}',
        )
    type_name, data = item["type"], item["data"]
    if type_name.startswith("x."):
        return Custom(type_name, data)
    try:
        return msgspec.convert(data, event_class(type_name))
    except (msgspec.ValidationError, UnicodeError) as error:
        raise _invalid(type_name, error) from None


def validate(events: Sequence[Any], *, captured: bool = False) -> list[AnyEvent]:
    """Each event as a reader would decode it, with names in NFC and no secret in it.

    A secret is refused, unless it is in a captured field or the events are `captured`.
    """
    checked: list[AnyEvent] = []
    given: list[Event | dict[str, Any]] = []
    encoded = []
    data: Event | dict[str, Any]
    for event in events:
        if isinstance(event, Event) or isinstance(event := _as_event(event), Event):
            type_name, data = event.TYPE, event
            if event.meta is not None:
                check_value(event.meta, "meta", _DATA_DEPTH + 1)
        else:
            type_name, data = _custom_type(str(event.type)), event.data
            check_value(data, "data", _DATA_DEPTH)
        try:
            raw = _encode(data)
            decoded = _decoders[type_name](raw)
        except (TypeError, ValueError, OverflowError, msgspec.MsgspecError) as error:
            _check_fields(data)
            raise _invalid(type_name, error) from None
        checked.append(decoded if data is event else Custom(type_name, decoded))
        given.append(data)
        encoded.append(raw)
    # One look at the whole batch rules out each of the rarer kinds of work.
    text = b"\n".join(encoded).decode()
    if ":null" in text:  # which is how NaN is encoded
        for data in given:
            _check_fields(data)
    if not text.isascii():
        checked = [_in_nfc(each) if isinstance(each, Event) else each for each in checked]
    if may_hold_secret(text):
        return [
            _without_secrets(event, captured) if may_hold_secret(raw.decode()) else event
            for event, raw in zip(checked, encoded, strict=True)
        ]
    return checked


def validate_origin(origin: Imported) -> Imported:
    """An imported fact's origin, masked and cut to fit beside its event."""
    return Imported(*[text and captured_text(text) for text in structs.astuple(origin)])


def request_digest_input(events: Sequence[AnyEvent]) -> bytes:
    """Bytes that are equal for equal requests, whatever the order of their fields."""
    pairs = [(e.TYPE, e) if isinstance(e, Event) else (e.type, e.data) for e in events]
    return msgspec.json.encode(pairs, order="sorted")


def captured_text(text: str) -> str:
    """Text taken from a file or a program: masked, and cut to a length that fits an event."""
    return shorten(mask(text.encode(errors="replace").decode()), _MAX_IMPORTED_TEXT)


def _as_event(item: object) -> AnyEvent:
    return item if isinstance(item, Custom) else from_mapping(item)


@lru_cache(maxsize=_MOST_DECODERS)
def _custom_type(type_name: str) -> str:
    if not (
        type_name.startswith("x.")
        and 2 < len(type_name) <= 200
        and is_printable(type_name)
        and not (len(type_name) > 20 and find_secret(type_name))
    ):
        raise BadInput("a custom event's type is `x.` and a short name", "For example: x.eval")
    return type_name


def _check_fields(data: Event | dict[str, Any]) -> None:
    """Name the field that holds what JSON cannot, since the encoder does not."""
    if isinstance(data, Event):
        for field, value in structs.asdict(data).items():
            if isinstance(value, str | int | float):
                check_value(value, field, _DATA_DEPTH + 1)


def _invalid(type_name: str, error: Exception) -> BadInput:
    fields = TYPES[type_name].__struct_fields__ if type_name in TYPES else ()
    message = re.sub(r" - at `\$\.?(.*)`", r" in `\1`", shorten(mask(str(error)), 200))
    if f"{MAX_SHARDS}" in message:
        message += f" (the limit is {MAX_SHARDS:,} shards a dataset)"
    unknown = re.search(r"unknown field `(.*?)`", message)
    suggestion = did_you_mean(unknown[1], fields) if unknown else ""
    return BadInput(
        f"bad {type_name} event: {message[0].lower()}{message[1:]}",
        f"{suggestion}`evlog types {type_name}` shows its fields." if fields else None,
    )


def _in_nfc(event: Event) -> Event:
    names = {field: getattr(event, field, None) for field in _NAME_FIELDS}
    return structs.replace(
        event, **{f: unicodedata.normalize("NFC", name) for f, name in names.items() if name}
    )


def _without_secrets(event: AnyEvent, captured: bool) -> AnyEvent:
    if isinstance(event, Custom):
        _scrub(event.data, "data", captured)
        return event
    fields = {
        field: _scrub(value, field, captured or field in _CAPTURED_FIELDS)
        for field, value in msgspec.to_builtins(event).items()
    }
    return msgspec.convert(fields, type(event))


def _scrub(value: Any, field: str, captured: bool) -> Any:
    if isinstance(value, dict):
        return {_scrub(k, field, captured): _scrub(v, field, captured) for k, v in value.items()}
    if isinstance(value, list | tuple):
        return [_scrub(item, field, captured) for item in value]
    if not isinstance(value, str) or not (kind := find_secret(value)):
        return value
    if captured:
        return mask_known(value)
    raise BadInput(
        f"`{field}` holds what looks like {kind}, and nothing can be taken out of a log later",
        "Leave the secret out.",
    )
