"""Tells how a JSON file was written, and writes another the same way."""

import json
import re
from typing import Any

from eventlog.events import JsonStyle

_STRING = r'"(?:[^"\\]++|\\.)*+"'


def detect_style(text: str) -> JsonStyle:
    """The `json.dump` options that best explain `text`, which starts with its first brace."""
    newline = "\r\n" if "\r\n" in text else "\n"
    body = text.rstrip(" \t\r\n")
    bare = re.sub(_STRING, '""', body.replace("\r\n", "\n"))
    indent = re.match(r"\{\n([ \t]{0,64})", bare)
    colon = re.search(r"[ \t]{0,8}:[ \t]{0,8}", bare)
    comma = re.search(r"[ \t]{0,8},[ \t]{0,8}" + ("" if indent else r"\n?"), bare)
    return JsonStyle(
        indent=indent[1] if indent else None,
        comma=comma[0] if comma else "," if indent else ", ",
        colon=colon[0] if colon else ": ",
        ascii=body.isascii() and "\x7f" not in body,
        newline=newline,
        end=text[len(body) :][:64],
    )


def dump(document: Any, style: JsonStyle) -> bytes:
    text = _dump(document, style, "" if style.indent is None else "\n")
    return (text.replace("\n", style.newline) + style.end).encode(errors="backslashreplace")


def _dump(value: Any, style: JsonStyle, margin: str) -> str:
    """As `json.dumps`, which with an indent is too slow for long lists of shards."""
    if not value or not isinstance(value, dict | list):
        return json.dumps(value, ensure_ascii=style.ascii)
    inner = margin + (style.indent or "")
    separator = style.comma + inner
    if isinstance(value, dict):
        members = (
            _dump(k, style, "") + style.colon + _dump(v, style, inner) for k, v in value.items()
        )
        return "{" + inner + separator.join(members) + margin + "}"
    if set(map(type, value)) == {int}:
        return "[" + inner + separator.join(map(str, value)) + margin + "]"
    return "[" + inner + separator.join(_dump(item, style, inner) for item in value) + margin + "]"
