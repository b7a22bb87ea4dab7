"""Reads the JSON Lines that `evlog append FILE` takes."""

import re
from itertools import islice
from json import detect_encoding
from typing import Any

from eventlog.chain.values import InvalidJson, parse_json
from eventlog.chain.writer import MAX_COMMIT_EVENTS, too_many_events
from eventlog.errors import BadInput
from eventlog.events import Custom
from eventlog.events.codec import AnyEvent, from_mapping, validate
from eventlog.host.feedback import Progress
from eventlog.host.userfiles import read_file
from eventlog.shardset import parse_shards, shard_number


def read_events(path: str) -> list[AnyEvent]:
    """One event a line. A file that is one JSON object or array, over many lines, works too."""
    name, content = "standard input" if path == "-" else path, read_file(path)
    try:
        text = content.decode(detect_encoding(content))
    except UnicodeDecodeError as error:
        line = content.count(b"\n", 0, error.start) + 1
        raise BadInput(
            f"{name}, line {line}: not valid Unicode text", "Save it as UTF-8."
        ) from None
    del content
    pattern = r"(?s)\S.*" if re.match(r"\s*(\[|\{\s*[\r\n])", text) else r"\S[^\r\n]*"
    spans = [match.span() for match in islice(re.finditer(pattern, text), MAX_COMMIT_EVENTS + 1)]
    if len(spans) > MAX_COMMIT_EVENTS:
        raise too_many_events()
    events: list[AnyEvent] = []
    with Progress("Reading events", len(spans)) as progress:
        for start, end in spans:
            try:
                events += _events_in(text[start:end])
            except BadInput as error:
                line = text.count("\n", 0, start) + 1
                if isinstance(error, InvalidJson):
                    line += error.cause.lineno - 1
                    error.message = (
                        f"not valid JSON at column {error.cause.colno}: {error.cause.msg}"
                    )
                raise BadInput(f"{name}, line {line}: {error.message}", error.hint) from None
            progress.advance()
    return events


def _events_in(line: str) -> list[AnyEvent]:
    value = parse_json(line)
    events = [
        from_mapping(_with_plain_shards(item))
        for item in (value if isinstance(value, list) else [value])
    ]
    for event in events:
        if isinstance(event, Custom) or event.meta:
            validate([event])  # here, so that the error names the line
    return events


def _with_plain_shards(item: Any) -> Any:
    """Spreadsheets and scripts save shard 3 as "3" or 3.0, and people type "0-4"."""
    data = item.get("data") if isinstance(item, dict) else None
    if not isinstance(data, dict) or str(item.get("type")).startswith("x."):
        return item
    for field in data.keys() & {"shard", "shards", "to"}:
        value, is_list = data[field], field == "shards" and item.get("type") != "dataset.declared"
        try:
            if isinstance(value, str | float):
                data[field] = list(parse_shards(str(value))) if is_list else shard_number(value)
            elif is_list and isinstance(value, list) and set(map(type, value)) - {int}:
                data[field] = list(map(shard_number, value))
        except BadInput as error:
            raise BadInput(f"`{field}`: {error.message}", error.hint) from None
    return item
