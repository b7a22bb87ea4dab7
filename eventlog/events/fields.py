"""`FIELD=VALUE` words, read by the types that each event's class declares."""

from collections.abc import Sequence
from functools import cache
from typing import Any, get_args, get_origin

from eventlog.chain.values import InvalidJson, parse_json
from eventlog.errors import BadInput
from eventlog.events.base import Event, Part
from eventlog.events.codec import AnyEvent, event_class, from_mapping
from eventlog.masking import mask
from eventlog.shardset import parse_shards
from eventlog.text import shorten

_BOOLEANS = {"true": True, "yes": True, "1": True, "false": False, "no": False, "0": False}


def parse_fields(type_name: str, words: Sequence[str]) -> AnyEvent:
    """The event that `cursor.moved dataset=d to=3` describes."""
    kinds = {} if type_name.startswith("x.") else field_kinds(event_class(type_name))
    data: dict[str, Any] = {}
    for word in words:
        field, equals, text = word.partition("=")
        if not equals or not field:
            raise BadInput(
                f"{shorten(mask(word), 60)!r} is not FIELD=VALUE",
                'Quote a value that holds spaces: reason="ran out of memory"',
            )
        if field in data:
            raise BadInput(f"`{field}` is given twice", "Give each field once.")
        data[field] = _parse_value(field, text, kinds.get(field, "JSON"))
    return from_mapping({"type": type_name, "data": data})


@cache
def field_kinds(event_type: type[Event]) -> dict[str, str]:
    """What each field holds, in the words of the help: `text`, `number`, `shards` and so on."""
    annotations = {**event_type.__annotations__, **Event.__annotations__}
    return {field: _kind(field, annotations[field]) for field in event_type.__struct_fields__}


def _kind(field: str, annotation: Any) -> str:
    members = _members(annotation)
    if list in members:
        return "shards" if field == "shards" else "JSON"
    if any(m is dict or m is Any or (isinstance(m, type) and issubclass(m, Part)) for m in members):
        return "text or JSON" if str in members else "JSON"
    return "flag" if bool in members else "number" if int in members else "text"


def _members(annotation: Any) -> list[Any]:
    """The plain types that an annotation allows."""
    origin = get_origin(annotation)
    if origin in (list, dict):
        return [origin]
    return [m for part in get_args(annotation) for m in _members(part)] if origin else [annotation]


def _parse_value(field: str, text: str, kind: str) -> Any:
    if kind == "text" or (kind == "text or JSON" and not text.startswith("{")):
        return text
    if kind == "shards":
        return list(parse_shards(text))
    if kind == "flag":
        return _BOOLEANS.get(text.lower(), text)
    if kind == "number" and (digits := text.strip().removesuffix(".0")).isdecimal():
        return int(digits[:40])
    if kind == "JSON" and len(text) >= 7 and text.replace("e", "", 1).isdigit() and "e" in text:
        return text  # a short hash such as 1234e56
    try:
        return parse_json(text)
    except InvalidJson as error:
        if text.startswith(("{", "[")):
            raise BadInput(f"`{field}` is {error.message}", error.hint) from None
        return text
